"""Granting, renewing and revoking mirrorplane's access to a seed.

The access is a ServiceAccount on the seed, whose token is stored in a Secret in the hub.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from controlplane import audit
from controlplane.clusters.access import BINDING as BINDING
from controlplane.clusters.access import SHORTEST_TOKEN, HubAccount
from controlplane.clusters.access import ensure_namespace as ensure_namespace
from controlplane.clusters.connections import credentials_of
from controlplane.clusters.credentials import Credentials, credentials_secret_key
from controlplane.clusters.models import Cluster
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.errors import Problem
from controlplane.kube.client import Client, Scope
from controlplane.kube.errors import ApiError, Unreachable
from controlplane.kube.objects import SECRET, Object, ObjectKey, annotations_of, key_of, version_of
from controlplane.kube.objects import SERVICE_ACCOUNT as SERVICE_ACCOUNT
from controlplane.names import SYSTEM_NAMESPACE
from seeds.controllers.former_hubs import hub_of
from seeds.controllers.seed.options import ImportOptions
from seeds.events.watches import CREDENTIALS_SELECTOR, IMPORT_LABEL
from seeds.models import Seed
from seeds.rules.tokens import expiry_of

RENEW_AFTER = "mirrorplane.io/renew-after"


class SeedAccess(HubAccount):
    def grant(self) -> None:
        with self.granting():
            pass

    def token(self, like: Credentials, lifetime: timedelta | None = None) -> tuple[Credentials, datetime]:
        """New credentials for the same server as `like`, and when to renew them: half way to their expiry."""
        # The server may grant less than was asked. Its expiry timestamp is not used, as the seed's clock may differ.
        credentials, granted = self.issue(like, lifetime or settings.SEED_TOKEN_LIFETIME)
        return credentials, timezone.now() + granted / 2

    def revoke(self, like: Credentials, *, kept: bool = False) -> None:
        """Delete the ServiceAccount and then its binding. With `kept`, `like` is the user's own token.

        Deleting the account invalidates its tokens. But the API server caches a token's validity for 10 s after its
        first use, so a token that was made just now lasts for all the requests.
        """
        if not kept:
            self.remove(Client(self.token(like, SHORTEST_TOKEN)[0].connect()))
            return
        try:
            self.remove(Client(like.connect()))  # There is an account only if an earlier import made one.
        except ApiError as error:
            if error.code != 403:
                raise


def store_credentials(
    hub: Client,
    seed: str,
    credentials_secret: Object | None,
    credentials: Credentials,
    renew_after: datetime | None,
    options: ImportOptions | None = None,
) -> Object:
    """Write a seed's credentials into its Secret in the hub. Without `options`, the Secret keeps those that it has."""
    renewal = {RENEW_AFTER: renew_after.isoformat(timespec="seconds") if renew_after else None}
    annotations, data = renewal | (options.annotations if options else {}), credentials.secret_data()
    marks: Object = {"labels": {IMPORT_LABEL: "true"}, "annotations": annotations}
    if credentials_secret:
        changes = {"metadata": marks, "data": dict.fromkeys(credentials_secret.get("data", ())) | data}
        return hub.amend(SECRET, credentials_secret, changes)
    marks["annotations"] = {key: value for key, value in annotations.items() if value}
    secret = {"metadata": credentials_secret_key(seed)._asdict() | marks, "data": data}
    try:
        return hub.create(SECRET, secret)
    except ApiError as error:
        if not error.absent:
            raise
    ensure_namespace(hub, SYSTEM_NAMESPACE)
    return hub.create(SECRET, secret)


def renew_token(cluster: Cluster, context: ReconcileContext, credentials_secret: Object) -> datetime:
    """Use a seed's current token to get a new one, store the new one in the hub, and return when to renew it."""
    current = credentials_of(cluster.name)
    credentials, renew_after = SeedAccess(context.cluster(cluster.name), hub_of(current)).token(current)
    try:
        stored = store_credentials(context.cluster(), cluster.name, credentials_secret, credentials, renew_after)
    except Unreachable as error:
        raise Problem(str(error)) from None  # The hub is down. As `Unreachable`, it would be blamed on the seed.
    cluster.update(credentials_version=version_of(stored))
    note_expiry(Seed.objects.get(cluster=cluster), stored)
    return renew_after


def note_expiry(seed: Seed, credentials_secret: Object | None) -> None:
    expiry = expiry_of(Credentials.from_secret(credentials_secret).token if credentials_secret else "")
    seed.update(token_expires_at=expiry.at, token_warn_at=expiry.warn_at)


def renewal_time(credentials_secret: Object) -> datetime:
    try:
        return datetime.fromisoformat(annotations_of(credentials_secret)[RENEW_AFTER]).astimezone()
    except (KeyError, ValueError):
        return timezone.now()


def revoke_all(hub: Client, say: Callable[[str], None], **_: object) -> list[str]:
    """Revoke the access to every seed. Seeds are found by their Secrets in the hub, as the database may be lost."""
    failures = []
    for key in [key_of(item) for item in hub.metadata(Scope(SECRET, SYSTEM_NAMESPACE, selector=CREDENTIALS_SELECTOR))]:
        seed = key.name.removesuffix("-import")
        try:
            _revoke(hub, key)
        except Problem as problem:
            failures.append(f"the seed {seed} keeps our ServiceAccount: {problem}")
        else:
            audit.record(audit.COMMAND_LINE, "release", f"seed {seed}")
            say(f"removed our access from the seed {seed}")
    return failures


def _revoke(hub: Client, key: ObjectKey) -> None:
    if secret := hub.get(SECRET, key):
        credentials = Credentials.from_secret(secret)
        kept = ImportOptions.of(secret).keep_credentials
        SeedAccess(Client(credentials.connect()), hub_of(credentials)).revoke(credentials, kept=kept)
        hub.delete(SECRET, key, uid=secret["metadata"]["uid"])
