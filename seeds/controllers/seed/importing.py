"""Importing a seed: trading the bootstrap credentials in its auto-import Secret for mirrorplane's own."""

import contextlib
from datetime import datetime

from django.db import transaction

from controlplane import audit
from controlplane.clusters.access import BINDING, TokenRejected
from controlplane.clusters.credentials import BadCredentials, Credentials
from controlplane.clusters.hub import hub_uid, identify
from controlplane.clusters.models import Cluster
from controlplane.clusters.namespaces import ALL_NAMESPACES, Namespaces
from controlplane.engine.conditions import Condition
from controlplane.engine.db.locks import DECISIONS, exclusive
from controlplane.engine.models import WatchRequest
from controlplane.engine.watching.dynamic import retry_watches, set_watches
from controlplane.engine.workqueue.queue import mark_due
from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.kube.errors import ApiError, Unreachable
from controlplane.kube.objects import NAMESPACE, SECRET, Object, annotations_of, key_of, version_of
from controlplane.kube.permissions import forbidden_verbs
from controlplane.text import listed
from seeds.controllers.former_hubs import replaced_hubs
from seeds.controllers.registration import placement
from seeds.controllers.seed.credentials import SeedAccess, store_credentials
from seeds.controllers.seed.options import KEEP_CREDENTIALS, MIRRORS_ONLY, ImportOptions
from seeds.digests import keyed
from seeds.models import ControllerRegistration, ManagedSeed, ReleaseObject, Seed

KEEP_BOOTSTRAP_SECRET = "managedcluster-import-controller.open-cluster-management.io/keeping-auto-import-secret"
# A field that only a discovered cluster's Secret in memory has: why its credentials are refused, in its tool's words.
OBSTACLE = "obstacle"


class Duplicate(Problem):
    pass


class Replaced(Exception):
    """The seed's credentials now lead to another cluster. The old cluster's watches need a moment to end."""


_REASONS: dict[type[Problem], str] = {
    BadCredentials: "CredentialsRefused",
    TokenRejected: "TokenRejected",
    Duplicate: "DuplicateCluster",
    ApiError: "Refused",
}
# The reasons for which an import is not tried again.
FINAL_REASONS = frozenset(reason for error, reason in _REASONS.items() if issubclass(error, BadCredentials))


def bootstrap_digest(bootstrap_secret: Object) -> str:
    """Without options, this is the digest that earlier releases have stored."""
    annotations = annotations_of(bootstrap_secret)
    options = [[key, annotations[key]] for key in (MIRRORS_ONLY, KEEP_CREDENTIALS) if key in annotations]
    return keyed(bootstrap_secret["metadata"]["uid"], bootstrap_secret.get("data"), *options)


def accept(seed: Seed, hub: Client, bootstrap_secret: Object, credentials_secret: Object | None) -> Object:
    """Import with bootstrap credentials, and return the Secret that then holds mirrorplane's own."""
    if obstacle := bootstrap_secret.get(OBSTACLE):
        raise BadCredentials(obstacle)
    bootstrap = Credentials.from_secret(bootstrap_secret)
    # New credentials alone never widen a seed's rights.
    options = ImportOptions.of(bootstrap_secret, mirrors_only=is_for_mirrors_only(seed, credentials_secret))
    check_options(seed, options)
    client = Client(bootstrap.connect())
    uid = identify(client)
    refuse_duplicate(seed.name, uid)
    ours, renew_after = (
        (_kept(bootstrap, client), None) if options.keep_credentials else _traded(bootstrap, client, options)
    )
    # This may forget the seed's current cluster, so it comes after every step that the new cluster could refuse.
    _claim_cluster(seed, uid)
    credentials_secret = store_credentials(hub, seed.name, credentials_secret, ours, renew_after, options)
    attach(seed, uid, credentials_secret)
    _remove_accounts(seed, client, replaced_hubs(ours if options.keep_credentials else None))
    seed.update(imported_offer=bootstrap_digest(bootstrap_secret))
    audit.record(audit.SYSTEM, "import", seed, f"from the Secret {key_of(bootstrap_secret)}{options.remark}")
    return credentials_secret


def _kept(bootstrap: Credentials, client: Client) -> Credentials:
    if bootstrap.certificate:
        raise BadCredentials(f"it has a client certificate, which is never stored; {KEEP_CREDENTIALS} needs a token")
    if verbs := forbidden_verbs(client, NAMESPACE, ("list", "watch")):
        raise BadCredentials(f"its token may not {' or '.join(verbs)} namespaces; grant that, or give another token")
    return bootstrap


def _remove_accounts(seed: Seed, client: Client, hubs: list[str]) -> None:
    """The import has succeeded by now, so a failure is only recorded.

    Credentials for mirrors only may not even look for another account. `seed add` then removes it with the user's.
    """
    for access in (SeedAccess(client, uid) for uid in hubs):
        account = f"the ServiceAccount {access.account}, which is no longer used"
        try:
            if access.remove(client):
                audit.record(audit.SYSTEM, "import", seed, f"removed {account}")
        except Problem as problem:
            if not (isinstance(problem, ApiError) and problem.code == 403):
                audit.record(audit.SYSTEM, "import", seed, f"could not remove {account}: {problem}")


def _traded(bootstrap: Credentials, client: Client, options: ImportOptions) -> tuple[Credentials, datetime]:
    """A token of mirrorplane's own account that is known to work, and when to renew it."""
    access = SeedAccess(client, hub_uid())
    # `seed add --mirrors-only` has made the account, and supplies a token of that account, which may grant nothing.
    is_granted = options.mirrors_only and forbidden_verbs(client, BINDING, ["create"])
    with contextlib.nullcontext() if is_granted else access.granting(mirrors_only=options.mirrors_only):
        credentials, renew_after = access.token(bootstrap)
        access.try_out(credentials)
    return credentials, renew_after


def is_for_mirrors_only(seed: Seed | None, credentials_secret: Object | None) -> bool:
    """The stored Secret says so even to a new database. If its annotations can't be read, the narrower rights hold."""
    try:
        is_stored = bool(credentials_secret and ImportOptions.of(credentials_secret).mirrors_only)
    except BadCredentials:
        return True
    return is_stored or bool(seed and seed.mirrors_only)


def check_options(seed: Seed, options: ImportOptions) -> None:
    """Raise if the seed can't become one for mirrors only, or can't stop being one."""
    if options.mirrors_only and not seed.mirrors_only:
        _refuse_releases(seed)
    elif seed.mirrors_only and not options.mirrors_only:
        # While registrations skipped the seed, nothing stopped two of them from claiming one release on it.
        with exclusive(DECISIONS):
            _set_mirrors_only(Seed.objects.get(pk=seed.pk), False)
            placement.refuse_shared_releases()
            transaction.set_rollback(True)


def _set_mirrors_only(seed: Seed, mirrors_only: bool) -> None:
    if seed.update(mirrors_only=mirrors_only):
        for registration in ControllerRegistration.objects.filter(deletion_timestamp=None):
            placement.select(registration, [seed])
            mark_due(registration)


def _refuse_releases(seed: Seed) -> None:
    """With the rights for mirrors alone, a release could be neither maintained nor uninstalled."""
    if seed.managed_by and seed.managed_by.deployment_name:
        raise BadCredentials(f"the seed {seed} can't be for mirrors only while its ManagedSeed has a deploymentRef")
    if releases := [each for row in seed.installations.all() for each in row.placements]:
        raise BadCredentials(
            f"the seed {seed} can't be for mirrors only while it has releases ({listed(releases)}); "
            "first leave it out of their registrations' seedSelector"
        )


def discard(hub: Client, bootstrap_secret: Object) -> None:
    if KEEP_BOOTSTRAP_SECRET not in annotations_of(bootstrap_secret):
        hub.delete(
            SECRET,
            key_of(bootstrap_secret),
            uid=bootstrap_secret["metadata"]["uid"],
            version=version_of(bootstrap_secret),
        )


def recognise(seed: Seed, credentials_secret: Object) -> None:
    """Use a credentials Secret that the database doesn't know: the database is new, or the Secret was edited."""
    attach(
        seed,
        _claim_cluster(seed, identify(Client(Credentials.from_secret(credentials_secret).connect()))),
        credentials_secret,
    )


def attach(seed: Seed, uid: str, credentials_secret: Object) -> None:
    options = ImportOptions.of(credentials_secret)
    with exclusive(DECISIONS):
        seed.refresh_from_db(fields=["effective", "paused", "departure", "deletion_timestamp"])
        cluster, _ = Cluster.objects.get_or_create(name=seed.name, defaults={"uid": _claim_cluster(seed, uid)})
        if cluster.credentials_version != version_of(credentials_secret):
            retry_watches(seed.name)
        cluster.update(
            labels=dict(seed.view.labels),
            window=seed.view.window or "",
            paused=seed.paused,
            departure=seed.departure,
            credentials_version=version_of(credentials_secret),
        )
        seed.update(cluster=cluster, keeps_credentials=options.keep_credentials)
        _set_mirrors_only(seed, options.mirrors_only)
        set_watches(f"cluster:{seed.name}", [Namespaces.on(seed.name, ALL_NAMESPACES)])
        # If the cluster's watch is down, the watch records the success once it has reconnected.
        if cluster.synced:
            cluster.record_success()
        cluster.announce()


def detach(seed: Seed) -> None:
    """Forget the seed's cluster, and everything that mirrorplane put on that cluster."""
    with exclusive(DECISIONS):
        if cluster := seed.cluster:
            cluster.announce()  # Before the delete, which takes with it the rows that say what to enqueue.
            seed.update(cluster=None)
            cluster.delete()
        WatchRequest.objects.filter(cluster=seed.name).delete()
        ReleaseObject.objects.filter(installation__seed=seed).delete()
        seed.installations.update(
            target=None, begun=None, revision=None, urgent=False, hold="", landed=False, placed=[], applied="",
            helm_revision=0, conditions=[],
        )  # fmt: skip
        mark_due(seed.installations.all())
        mark_due(ManagedSeed.objects.filter(seed=seed))  # Its reconciler gives the gardenlet a target again.


def refusal(error: Problem, secret: Object) -> list[Condition]:
    """The conditions of a seed that a Secret failed to import."""
    cause = error.cause if isinstance(error, Unreachable) else _REASONS.get(type(error), "Failed")
    imported = Condition.of("Imported", False, cause, f"the Secret {key_of(secret)}: {error}")
    return [
        imported,
        *([Condition.of("Reachable", False, cause, str(error))] if isinstance(error, Unreachable) else []),
    ]


def refuse_duplicate(seed: str, uid: str) -> None:
    if other := Cluster.objects.filter(uid=uid).exclude(name=seed).first():
        raise Duplicate(f"that cluster is already {'the hub' if other.is_hub else f'the seed {other}'}")


def _claim_cluster(seed: Seed, uid: str) -> str:
    """Return `uid` if that cluster may be this seed. If the seed had another cluster, forget it and raise."""
    refuse_duplicate(seed.name, uid)
    if seed.cluster and seed.cluster.uid != uid:
        audit.record(audit.SYSTEM, "replace", seed, "it is another cluster now, so nothing is installed there yet")
        detach(seed)
        raise Replaced
    return uid
