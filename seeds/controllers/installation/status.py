"""Storing an installation's status: its conditions for people, and its health for its rollout."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from django.utils import timezone

from controlplane.engine.conditions import Condition, merged
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.workqueue.queue import mark_due
from controlplane.rollout.health import Health
from controlplane.rollout.state import HealthStatus, Hold, RolloutState
from controlplane.rollout.strategy import HEALTH_TIMEOUT
from seeds.models import ControllerInstallation, Revision, Rollout

_LONGEST_DRIFT = 1000
_REASONS = {
    HealthStatus.HEALTHY: "Healthy",
    HealthStatus.PROGRESSING: "RollingOut",
    HealthStatus.FAILED: "WorkloadFailed",
}


class HoldReason(StrEnum):
    SECRET_MISSING = "SecretMissing"
    TEMPLATE_FAILED = "TemplateFailed"
    CONFLICT = "Conflict"
    LOCKED = "Locked"
    WAITING_FOR_DEPENDENCY = "WaitingForDependency"
    WAITING_FOR_DEPENDENTS = "WaitingForDependents"
    AWAITING_APPROVAL = "AwaitingApproval"


class HoldCause(NamedTuple):
    hold: Hold
    reason: HoldReason
    message: str
    # When the hold ends by itself, if it does.
    until: datetime | None = None


class StatusReporter:
    def __init__(self, installation: ControllerInstallation) -> None:
        self._row = installation
        owner = installation.registration or installation.seed.managed_by
        self._valid = owner.condition("Valid") if owner else Condition.unknown("Valid")

    def idle(self, reason: str, message: str) -> None:
        """Nothing is being done. What is known of the release stays as it is."""
        row = self._row
        untouched = (
            [] if row.begun_id else [Condition.of(kind, False, reason, message) for kind in ("Installed", "Healthy")]
        )
        row.report(self._valid, *untouched, Condition.of("Progressing", False, reason, message))

    def held(self, hold: Hold, reason: str, message: str) -> bool:
        """Returns whether the installation was not held before."""
        row, is_new = self._row, not self._row.hold
        # A missing value doesn't change what is known of an installed release. Every other cause does.
        if reason not in (HoldReason.SECRET_MISSING, HoldReason.TEMPLATE_FAILED):
            kinds = ["Installed", "Healthy"]
        else:
            kinds = ["Valid"] if row.revision_id else ["Valid", "Installed", "Healthy"]
        conditions = (Condition.of(kind, False, reason, message) for kind in (*kinds, "Progressing"))
        self._store([self._valid, *conditions], hold=hold, message=message)
        return is_new

    def waiting(self, hold: Hold, message: str) -> None:
        """Held by `dependsOn`. What is known of an installed release stays as it is."""
        reason = HoldReason.WAITING_FOR_DEPENDENTS if self._row.departure else HoldReason.WAITING_FOR_DEPENDENCY
        kinds = ["Progressing"] if self._row.begun_id else ["Installed", "Healthy", "Progressing"]
        conditions = (Condition.of(kind, False, reason, message) for kind in kinds)
        self._store([self._valid, *conditions], hold=hold, message=message)

    def approved(self, start: datetime) -> None:
        """The release that was found with other content stays as it is, unchecked, until `start`."""
        message = f"revision {self._row.target} is approved, and replaces the release at {start:%Y-%m-%d %H:%M} UTC"
        kinds = ("Installed", "Healthy", "Progressing")
        conditions = (Condition.of(kind, False, "Approved", message) for kind in kinds)
        self._store([self._valid, *conditions], verdict=HealthStatus.PROGRESSING, message=message)

    def contested(self, drift: str) -> None:
        message = f"repairs keep being undone, so the next waits until {self._row.retry_at:%H:%M:%S} UTC: {drift}"
        self._row.update(drift=message[:_LONGEST_DRIFT])
        self._row.report(
            Condition.of("Installed", False, "Contested", message), Condition.unknown("Healthy", "Contested", message)
        )

    def begun(self, revision: Revision) -> None:
        if self._row.begun_id == revision.pk:
            self._store([self._valid], hold="")
            return
        message = f"Helm is applying revision {revision}"
        self._store(
            [
                self._valid,
                Condition.unknown("Healthy", "Installing", message),
                Condition.of("Progressing", True, "Installing", message),
            ],
            begun=revision,
            hold="",
            verdict=HealthStatus.PROGRESSING,
            message=message,
            landed=False,
            helm_failures=0,
            drift="",
            unhealthy_since=timezone.now(),
        )

    def failed(self, message: str, reason: str = "HelmFailed") -> None:
        conditions = [Condition.of(kind, False, reason, message) for kind in ("Installed", "Healthy", "Progressing")]
        self._store([self._valid, *conditions], verdict=HealthStatus.FAILED, message=message, landed=True)

    def handing_back(self) -> None:
        """The release is on its way back to how it was found, so it runs none of the registration's revisions."""
        message = "Helm is returning the release to how it was found"
        conditions = [Condition.of("Progressing", True, "HandingBack", message)]
        self._row.update(applied="", hold="", drift="")
        if self._row.begun_id:
            fresh = {"verdict": HealthStatus.PROGRESSING, "landed": False, "helm_failures": 0, "unhealthy_since": None}
            self._store(conditions, begun=None, message=message, **fresh)

    def handed_back(self, message: str) -> None:
        self._row.update(revision=None, placed=[], helm_runs={}, helm_failures=0, adopted_in=None, adopting=False)
        kinds = ("Installed", "Healthy", "Progressing")
        conditions = (Condition.of(kind, False, "HandedBack", message) for kind in kinds)
        self._store([self._valid, *conditions], verdict=HealthStatus.HEALTHY, message=message, landed=True)

    def restart_clock(self) -> None:
        """Start the health timeout again, so that time in which the seed or Helm was unavailable doesn't count."""
        if self._row.unhealthy_since and self._row.verdict == HealthStatus.PROGRESSING:
            self._row.update(unhealthy_since=timezone.now())

    def installed(self, revision: Revision, health: Health, checked_at: datetime | None) -> datetime | None:
        """Returns when the health timeout ends, if it is running."""
        installed = Condition.of("Installed", True, "Installed", f"Helm applied revision {revision}")
        return self._store_health(health, [installed], revision=revision, checked_at=checked_at)

    def unreadable(self, message: str) -> None:
        """The release can't be read. The health timeout runs all the same, or the rollout would wait for ever."""
        if self._row.verdict == HealthStatus.PROGRESSING:
            self._store_health(Health(HealthStatus.PROGRESSING, message), [])

    def _store_health(self, health: Health, conditions: list[Condition], **values: object) -> datetime | None:
        """The health timeout runs from Helm's end, or from when the release was last healthy."""
        row, now = self._row, timezone.now()
        strategy = row.registration.spec.deployment.rollout if row.registration else None
        timeout = strategy.health_timeout if strategy else HEALTH_TIMEOUT
        since = None if health.status == HealthStatus.HEALTHY else row.unhealthy_since or now
        reason = _REASONS[health.status]
        if since and health.status == HealthStatus.PROGRESSING and now >= since + timeout:
            message = f"not healthy within the healthTimeout of {timeout.total_seconds():g} s: {health.message}"
            health, reason = Health(HealthStatus.FAILED, message), "HealthTimeout"
        is_moving = health.status == HealthStatus.PROGRESSING
        self._store(
            [
                self._valid,
                *conditions,
                Condition.of("Healthy", health.status == HealthStatus.HEALTHY, reason, health.message),
                Condition.of("Progressing", is_moving, reason, health.message),
            ],
            landed=row.landed or not is_moving,
            adopting=row.adopting and health.status != HealthStatus.HEALTHY,
            unhealthy_since=since,
            verdict=health.status,
            message=health.message,
            **values,
        )
        return since + timeout if since and is_moving else None

    def _store(self, conditions: list[Condition], **values: object) -> None:
        row = self._row
        values["conditions"] = merged(row.conditions, conditions)
        if row.registration and self._concerns_rollout(values):
            # The registration's reconciler locks the registration and then its installations. This code locks them
            # in the reverse order, so on PostgreSQL the two could deadlock without a common lock.
            with exclusive(FLEET):
                row.update(**values)
                mark_due(row.registration)
        else:
            row.update(**values)

    def _concerns_rollout(self, values: dict[str, object]) -> bool:
        row = self._row
        changed = {name for name, value in values.items() if getattr(row, name) != value}
        # During a rollback, the rollout also reports which revision Helm has applied.
        if changed & {"begun", "verdict", "hold"} or (row.urgent and "revision" in changed):
            return True
        soaking = Rollout.objects.filter(
            registration=row.registration, state=RolloutState.PROGRESSING, soaking_since__isnull=False
        )
        return "checked_at" in changed and soaking.exists()
