"""Bringing one release to one revision: finding out what state the release is in, and choosing the step to take."""

import re
from datetime import datetime

from django.conf import settings
from django.utils import timezone
from django.utils.functional import cached_property

from controlplane.clusters.connections import credentials_of
from controlplane.engine.db import outages
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.workqueue.context import LeaseLost, ReconcileContext
from controlplane.errors import Problem
from controlplane.kube.errors import ApiError, Cause, Unreachable
from controlplane.rollout.state import Hold
from seeds.controllers import values_from
from seeds.controllers.installation import adoption, backoff, recovery, repair, taking_back, uninstall, unlock, upgrade
from seeds.controllers.installation.applier import Applier, Moved
from seeds.controllers.installation.context import InstallationContext, Stale, ensure_current
from seeds.controllers.installation.drift import Inventory, health
from seeds.controllers.installation.status import HoldCause, HoldReason, StatusReporter
from seeds.controllers.installation.values import ReleaseValues
from seeds.controllers.seed.credentials import ensure_namespace
from seeds.controllers.value_store import RevisionSecrets
from seeds.events.watches import HelmRecords
from seeds.helm import cli
from seeds.helm.leftovers import delete_leftovers
from seeds.helm.process import Interrupted
from seeds.helm.storage import Release
from seeds.models import ControllerInstallation, Revision

# What Helm prints when it loses its connection. Its exit status is the same for every failure.
_OUTAGE = re.compile(
    r"cluster unreachable|connection refused|connection reset|: (unexpected )?EOF|i/o timeout|connection lost"
)


class Installer:
    def __init__(
        self, row: ControllerInstallation, context: ReconcileContext, reporter: StatusReporter, revision: Revision
    ) -> None:
        self._row, self._context, self._reporter = row, InstallationContext(row, context), reporter
        self._revision, self._release_spec = revision, revision.release_spec
        self._keys = self._release_spec.secret_keys(row.seed.view)
        self._watches = [HelmRecords.of(row.seed.name), *self._context.watches_for(revision)]
        self._started = timezone.now()
        # A full check reads all of the release's objects. Otherwise only those that a watch marked dirty are read.
        self._is_full_check = not row.checked_at or row.checked_at + settings.SYNC_PERIOD * 0.9 <= self._started

    def run(self) -> datetime | None:
        """Returns when to reconcile again, if a retry or a timeout is pending."""
        self._context.reconcile.watch(self._watches, keep=True)
        release = self._context.releases.find(self._release_spec.placement)
        unknown = recovery.unknown_releases(self._context, release)
        if cause := self._hold_cause(release, unknown):
            # Some events enqueue only installations that are held. The cause may have gone just before the hold was
            # stored, and its event been ignored, so a new hold is checked once more.
            return timezone.now() if self._reporter.held(cause.hold, cause.reason, cause.message) else cause.until
        self._begin(release, unknown)
        try:
            return self._converge(release)
        except (Unreachable, Interrupted, Stale, Moved, LeaseLost, *outages.DATABASE_ERRORS):
            raise
        except Problem as error:
            message = self._desired.redact(str(error))
            self._reporter.unreadable(message)
            raise Problem(message) from None
        except Exception:  # Its text may quote a Secret.
            self._reporter.unreadable("mirrorplane could not finish checking the release; see the log")
            raise

    @cached_property
    def _secrets(self) -> RevisionSecrets:
        return self._context.read_secrets(self._revision)

    @cached_property
    def _desired(self) -> ReleaseValues:
        seed, secrets = self._row.seed, self._secrets
        assert seed.cluster
        return ReleaseValues(self._revision, seed.view, seed.cluster, secrets.values, also_secret=secrets.present)

    def _hold_cause(self, release: Release | None, unknown: list[Release]) -> HoldCause | None:
        # Deleting a Secret withdraws its values, stored ones included. Only a rollback goes ahead without the Secret.
        withdrawn = "" if self._row.urgent else values_from.lacking(self._keys, self._secrets.present)
        if missing := withdrawn or self._secrets.lacking:
            return HoldCause(Hold.BLOCKED, HoldReason.SECRET_MISSING, missing)
        if failure := self._release_spec.template_failure(self._row.seed.view):
            return HoldCause(Hold.BLOCKED, HoldReason.TEMPLATE_FAILED, failure)
        is_taken_back = self._row.takes_back and taking_back.may_take_back(self._context, release, self._desired)
        if release and not is_taken_back and (cause := adoption.hold_for(self._context, release)):
            return cause
        if release and (cause := unlock.hold_for(self._context, release)):
            return cause
        return recovery.hold_for(self._context, unknown, self._desired)

    def _begin(self, release: Release | None, unknown: list[Release]) -> None:
        """Record that the seed has begun on the revision, unless the rollout has just withdrawn that target."""
        row, placement = self._row, list(self._release_spec.placement)
        has_moved = row.placed[-1:] != [placement]
        if row.begun_id == self._revision.pk and not (has_moved or row.hold or row.approved or unknown):
            return
        with exclusive(FLEET), self._context.reconcile.writing():
            ensure_current(row)
            if has_moved:  # Clearing `applied` discards the old release's inventory.
                row.update(placed=[*(other for other in row.placed if other != placement), placement], applied="")
            recovery.accept(row, unknown)
            adoption.begin(self._context, release, self._revision)
            self._reporter.begun(self._revision)

    def _converge(self, release: Release | None) -> datetime | None:
        row = self._row
        difference = self._difference(release) if release else "the release was uninstalled"
        if difference or not release:
            is_drift = row.applied in self._desired.current_row_digests
            if is_drift and repair.only_reports(row):
                return self._report(release, difference)
            if until := self._backing_off_until(difference):
                return until
            if is_drift:
                repair.record_repair(row, difference)
            else:
                self._reporter.restart_clock()
            try:
                release = upgrade.install_or_upgrade(self._context, release, self._desired)
            except (cli.HelmError, ApiError) as error:
                return self._failed(error)
            self._reporter.restart_clock()  # Hooks have a timeout of their own.
            if self._difference(release):
                return backoff.after_futile_run(row)
        return self._maintain(release)

    def _maintain(self, release: Release) -> datetime | None:
        """The release's record is as it should be, so Helm has nothing to do. Its objects may have drifted."""
        row, inventory = self._row, self._take_inventory(release)
        drifts = inventory.drifted(everything=self._is_full_check)
        description = "; ".join(map(str, drifts))
        repair.report_drift(row, description if repair.only_reports(row) else "")
        if drifts and not row.drift:
            if until := self._backing_off_until(description):
                return until
            ensure_current(row)
            if not row.helm_failures:  # Otherwise this is another try at a repair that is on record.
                repair.record_repair(row, description)
            try:
                repair.repair_objects(self._applier, drifts)
            except repair.RepairFailed as error:
                retry_at = backoff.after_failure(row)
                self._reporter.failed(self._desired.redact(str(error)), "RepairFailed")
                return retry_at
            drifts = inventory.drifted(everything=False)
        row.update(helm_failures=0)
        deadline = self._store_health()
        if drifts and not row.drift:
            return backoff.after_futile_run(row)
        uninstall.remove_predecessors(self._context, release, self._desired)
        return deadline

    def _report(self, release: Release | None, difference: str) -> datetime | None:
        """Someone else's Helm has changed the release, and it stays as they left it."""
        repair.report_drift(self._row, difference)
        if not release:
            self._reporter.failed(f"{difference}; drift is Report, so it is not installed again", "Uninstalled")
            return None
        self._inventory(release).drifted(everything=self._is_full_check)
        return self._store_health()

    def _backing_off_until(self, difference: str) -> datetime | None:
        until = backoff.backing_off_until(self._row)
        if until and not self._row.helm_failures:
            self._reporter.contested(difference)
        return until

    def _store_health(self) -> datetime | None:
        checked_at = self._started if self._is_full_check else self._row.checked_at
        return self._reporter.installed(self._revision, health(self._row), checked_at)

    def _difference(self, release: Release) -> str:
        """How the release's record differs from the revision, in words. Empty if Helm has nothing to do."""
        row = self._row
        if release.owner != self._context.owner:
            return "the release is being adopted"
        if release.status != "deployed":
            return f"the release is {release.status}"
        if release.is_changed_by_others or (row.applied and release.number != row.helm_revision):
            return "someone else upgraded or rolled back the release"
        if (
            row.applied not in self._desired.current_row_digests
            and release.content not in self._desired.current_digests
        ):
            return "its content has changed"
        return ""

    @cached_property
    def _applier(self) -> Applier:
        return Applier(self._context.client, self._release_spec.placement, self._context.options.server_side_apply)

    def _inventory(self, release: Release) -> Inventory:
        context = self._context
        return Inventory(self._row, context.reconcile, context.client, release, self._desired.redact, self._applier)

    def _take_inventory(self, release: Release) -> Inventory:
        row, context, desired, inventory = self._row, self._context, self._desired, self._inventory(release)
        if not row.applied:
            delete_leftovers(context.client, release, context.owner)
            inventory.rebuild()
        elif row.applied != desired.row_digest:
            ensure_namespace(context.client, self._release_spec.namespace, self._release_spec.namespace_labels)
        context.reconcile.watch([*self._watches, *inventory.watches()])
        row.update(applied=desired.row_digest, helm_revision=release.number, helm_record_version=release.version)
        return inventory

    def _failed(self, error: cli.HelmError | ApiError) -> datetime:
        message = self._desired.redact(str(error)) if isinstance(error, ApiError) else str(error)
        # An outage is not the revision's failure. This read raises `Unreachable` if the seed is still down.
        self._context.releases.find(self._release_spec.placement)
        if _OUTAGE.search(message) and credentials_of(self._row.seed.name).server in message:
            raise Unreachable(Cause.BROKEN, message)
        retry_at = backoff.after_failure(self._row)
        self._reporter.failed(message)
        return retry_at
