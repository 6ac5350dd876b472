"""A discovered cluster's credentials, in the form of an auto-import Secret that exists only in memory."""

from django.conf import settings

from controlplane.kube.client import Client
from controlplane.kube.objects import SECRET, Object, annotations_of
from seeds.controllers.seed.importing import KEEP_BOOTSTRAP_SECRET, OBSTACLE
from seeds.controllers.seed.options import ImportOptions
from seeds.models import Seed
from seeds.rules.discovery.formats import DISCOVERED_FROM, Access, Origin, access_in
from seeds.rules.discovery.standing import DiscoveryState
from seeds.rules.seed_view import dig


def bootstrap_secret(seed: Seed, hub: Client, credentials_secret: Object | None) -> Object | None:
    """What to import a discovered seed with, if it has no credentials yet or is to be imported again."""
    named = dig(seed.effective, "metadata", "annotations").get(DISCOVERED_FROM)
    if not (settings.DISCOVER and named):
        return None
    row = seed.discovered.filter(origin=named).exclude(state__in=(DiscoveryState.SKIPPED, DiscoveryState.GONE)).first()
    if not row or (credentials_secret and row.superseded_offer != seed.imported_offer):
        return None
    if seed.keeps_credentials or (credentials_secret and ImportOptions.of(credentials_secret).keep_credentials):
        return None  # The user chose the token. The other tool's would have other rights.
    origin = Origin.parse(row.origin)
    # Not through the read guard: the watch is the Discovery reconciler's, which enqueues the seed after a change.
    secret = Client(hub.connection).get(SECRET, origin.secret_key)
    if not secret:
        return None
    offer = as_secret(origin, access_in(origin.provider, secret), seed.imported_offer)
    # The options of the last import stay in force, so that a new import never widens mirrorplane's rights.
    offer["metadata"]["annotations"] |= annotations_of(credentials_secret) if credentials_secret else {}
    return offer


def as_secret(origin: Origin, access: Access, earlier_offer: str = "") -> Object:
    """It has the name of the other tool's Secret, for messages, but neither its uid nor its version.

    So no write that is meant for an auto-import Secret can match the real one. With `earlier_offer` in its uid, it
    counts as new to the import even if the same credentials were imported before.
    """
    marks = {"uid": f"discovered-{earlier_offer}", "resourceVersion": "1", "annotations": {KEEP_BOOTSTRAP_SECRET: ""}}
    metadata = origin.secret_key._asdict() | marks
    return {"metadata": metadata, "data": {"kubeconfig": access.kubeconfig}, OBSTACLE: access.obstacle}
