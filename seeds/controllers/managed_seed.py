"""The ManagedSeed reconciler: it keeps the Seed as the ManagedSeed says, and assigns the gardenlet's revision.

It runs when the ManagedSeed, its Seed, its deployment or a Secret in `valuesFrom` changes, and once every sync period.

It writes only rows: the Seed's manifest, the ManagedSeed's conditions, and the gardenlet's installation and Revisions.
A gardenlet has no rollout, so a new revision is assigned at once.
"""

from django.conf import settings

from controlplane import audit
from controlplane.clusters.models import DeletionPolicy
from controlplane.engine.conditions import Condition
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.registry import Reconciler
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.limits import ConcurrencyLimit
from controlplane.engine.workqueue.queue import mark_due, rows_of
from controlplane.engine.workqueue.result import Again, Done, Result
from seeds.controllers import values_from
from seeds.controllers.registration import revisions
from seeds.controllers.registration.placement import set_deletion_policy
from seeds.events.watches import Inputs
from seeds.models import ControllerDeployment, ControllerInstallation, ManagedSeed, Seed
from seeds.rules.release_spec import GARDENLET, ReleaseSpec
from seeds.rules.seed_view import dig, seed_of


def reconcile(managed: ManagedSeed, context: ReconcileContext) -> Result:
    deployment, _ = revisions.look_up(managed.deployment_name)
    keys = gardenlet_spec_of(managed, deployment).secret_keys() if deployment else set()
    managed.update(secret_digests=values_from.current_digests(context, keys, managed.secret_digests))
    with exclusive(FLEET):
        current = rows_of(managed).select_related("seed").first()
        if not current or current.deletion_timestamp:
            return Done()  # The Seed's finalizer deletes the ManagedSeed too.
        _restore_seed(current, current.seed)
        _assign_gardenlet(current, current.seed)
    return Again(settings.SYNC_PERIOD)


RECONCILER = Reconciler(
    ManagedSeed, reconcile, reads=[Inputs], limits=lambda _row: [ConcurrencyLimit("seeds", settings.CONCURRENT_SEEDS)]
)


def _restore_seed(managed: ManagedSeed, seed: Seed) -> None:
    """Undo direct edits of the Seed. This writes the row itself, as `apply` would enqueue the ManagedSeed again."""
    if seed.update(manifest=seed_of(managed.manifest)):
        audit.record(audit.SYSTEM, "update", seed, "to what its ManagedSeed says")
    managed.report(Condition.of("SeedRegistered", True, "Registered", f"the Seed {seed} is as this says"))


def _assign_gardenlet(managed: ManagedSeed, seed: Seed) -> None:
    installation = seed.installations.filter(registration=None).select_related("target").first()
    if not managed.deployment_name:
        managed.update(conditions=[condition for condition in managed.conditions if condition["type"] != "Valid"])
        set_deletion_policy(
            [installation.pk] if installation and not installation.departure else [], DeletionPolicy.CLEAN
        )
        return
    deployment, valid = revisions.look_up(managed.deployment_name)
    installation = installation or ControllerInstallation.objects.create(seed=seed)
    changed = managed.report(valid) | installation.update(departure="")
    if deployment:
        latest, release_spec = installation.target or installation.begun, gardenlet_spec_of(managed, deployment)
        revision = revisions.next_revision(latest, None, deployment, release_spec, managed.secret_digests) or latest
        changed |= installation.update(target=revision)
    if changed:
        mark_due(installation, changed=True)


def gardenlet_spec_of(managed: ManagedSeed, deployment: ControllerDeployment) -> ReleaseSpec:
    gardenlet, (layer, inject) = dig(managed.manifest, "spec", "gardenlet"), revisions.base_layer(deployment)
    own = dig(gardenlet, "deployment") | {"config": dig(gardenlet, "config")}
    return ReleaseSpec([layer, {"values": own}], inject, *GARDENLET, {})
