"""The ControllerInstallation reconciler: keeps one Helm release on one seed at the revision that it should have.

It runs when a rollout gives the installation a target, when the release's records or objects change, when a Secret
that it waits for appears, and every SYNC_PERIOD. It writes the release and its objects on the seed, and the
installation's status and inventory in the database. It deletes the row once an unwanted release is uninstalled.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from controlplane.clusters.models import DeletionPolicy
from controlplane.clusters.namespaces import Namespaces
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.registry import Reconciler
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.limits import ConcurrencyLimit
from controlplane.engine.workqueue.queue import mark_due, rows_of
from controlplane.engine.workqueue.result import Again, Done, Result
from controlplane.kube.errors import Unreachable
from controlplane.rollout.windows import closed_until
from seeds.controllers import dependencies
from seeds.controllers.installation import adoption, recovery, uninstall
from seeds.controllers.installation.applier import Moved
from seeds.controllers.installation.context import InstallationContext, Stale
from seeds.controllers.installation.release import Installer
from seeds.controllers.installation.status import StatusReporter
from seeds.events.watches import HelmRecords, Inputs, ReleaseObjects, StoredValues
from seeds.helm.process import Interrupted
from seeds.models import ControllerInstallation, Seed

# So that one slow seed can't use up the concurrency limit that all seeds share.
_HELMS_PER_SEED = 3


def reconcile(installation: ControllerInstallation, context: ReconcileContext) -> Result:
    reporter = StatusReporter(installation)
    if installation.departure and not installation.placed:
        return _delete_row(installation)
    was_deferred = installation.deferred
    if _is_deferred(installation):
        reporter.idle("SeedAway", f"nothing is done there now: {installation.unavailable_reason}")
        return Done()
    if was_deferred:
        reporter.restart_clock()
    try:
        if installation.departure and _may_uninstall(installation):
            return Done() if _waits(installation, reporter) else _uninstall(installation, context, reporter)
        if installation.is_handed_back:
            return _hand_back(installation, context, reporter)
        return _install(installation, context, reporter)
    except (Stale, Moved, Interrupted):
        return Again()
    except Unreachable as error:
        assert installation.seed.cluster
        installation.update(deferred=True)
        installation.seed.cluster.record_failure(error)
        return Again(timedelta(seconds=30))


RECONCILER = Reconciler(
    ControllerInstallation,
    reconcile,
    reads=[HelmRecords, ReleaseObjects, Inputs, StoredValues, Namespaces],
    related=["registration", "seed__cluster", "seed__managed_by", "target", "begun"],
    limits=lambda row: [
        ConcurrencyLimit("helm", settings.CONCURRENT_SEEDS),
        ConcurrencyLimit(f"helm on {row.seed_id}", _HELMS_PER_SEED),
    ],
)


def _is_deferred(installation: ControllerInstallation) -> bool:
    """Whether the seed is unavailable. A seed that comes back enqueues the installations that are flagged `deferred`.

    The flag is stored before the seed is read again, so a seed that comes back in between is never missed.
    """
    if installation.unavailable_reason:
        installation.update(deferred=True)
        installation.seed = Seed.objects.select_related("cluster", "managed_by").get(pk=installation.seed_id)
    installation.update(deferred=bool(installation.unavailable_reason))
    return installation.deferred


def _may_uninstall(installation: ControllerInstallation) -> bool:
    """While the deployment is missing or broken, only a deletion uninstalls."""
    if installation.is_handed_back and installation.departure != DeletionPolicy.KEEP:
        return False  # The release is to be as it was found, and then it isn't mirrorplane's to uninstall.
    if not (registration := installation.registration):
        return True
    deleted = installation.seed.deletion_timestamp or registration.deletion_timestamp
    return bool(deleted) or registration.condition("Valid").is_true


def _install(installation: ControllerInstallation, context: ReconcileContext, reporter: StatusReporter) -> Result:
    now = timezone.now()
    start = _start_of_target(installation, now)
    if start and installation.approved:  # The approval is for the target, and not for the older revision in `begun`.
        reporter.approved(start)
        return Again(start)
    # Rollouts skip a deselected installation, so its target may be a revision that has since been rolled back.
    revision = installation.begun if start or installation.departure else installation.target
    if not revision:
        reporter.idle("WaitingForRollout", "its rollout has not reached it yet")
        return Again(start) if start else Done()
    if revision != installation.begun and _waits(installation, reporter):
        return Done()
    due_at = Installer(installation, context, reporter, revision).run()
    return Again(min(filter(None, (due_at, start, now + settings.SYNC_PERIOD))))


def _hand_back(installation: ControllerInstallation, context: ReconcileContext, reporter: StatusReporter) -> Result:
    if not installation.placed:
        reporter.idle("HandedBack", installation.message)
        return Done()
    retry_at = adoption.undo(InstallationContext(installation, context), reporter)
    return Again(retry_at) if retry_at else Again()


def _waits(installation: ControllerInstallation, reporter: StatusReporter) -> bool:
    """Whether `dependsOn` holds the installation. Storing a new hold enqueues the registration, which reviews it."""
    if wait := dependencies.wait_of(installation):
        reporter.waiting(*wait)
    return bool(wait)


def _start_of_target(installation: ControllerInstallation, now: datetime) -> datetime | None:
    """When the installation may begin on its target, if not now. Until then its current revision is maintained."""
    if installation.target_id == installation.begun_id or installation.urgent:
        return None
    start = max(now, installation.starts_at or now)
    start = closed_until(installation.seed.view.window, start) or start
    return start if start > now else None


def _uninstall(installation: ControllerInstallation, context: ReconcileContext, reporter: StatusReporter) -> Result:
    context.watch([HelmRecords.of(installation.seed.name)])
    on_seed = InstallationContext(installation, context)
    if cause := recovery.hold_for_uninstall(on_seed):
        reporter.held(cause.hold, cause.reason, cause.message)
        return Done()
    uninstall.remove_releases(on_seed)
    return _delete_row(installation)


def _delete_row(installation: ControllerInstallation) -> Result:
    with exclusive(FLEET):
        if installation.registration:
            mark_due(installation.registration)
        mark_due(Seed.objects.filter(pk=installation.seed_id).exclude(deletion_timestamp=None))
        if rows_of(installation).exclude(departure="").delete()[0]:
            return Done()
        # The seed was selected again while the release was being uninstalled.
        installation.update(placed=[], applied="", begun=None, revision=None)
    return Again()
