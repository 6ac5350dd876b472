"""What an installation says of itself: its conditions for people, and its verdict for its rollout."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from controlplane.engine.conditions import Condition, merged
from controlplane.engine.queue import mark_due
from seeds.models import ControllerInstallation, Revision
from seeds.rules.health import Health
from seeds.rules.members import Hold, Verdict
from seeds.rules.strategy import HEALTH_TIMEOUT


class Reporter:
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

    def held(self, hold: Hold, reason: str, message: str) -> None:
        """A missing Secret leaves a release that is there installed. Someone else's release was never ours."""
        row = self._row
        of_inputs = reason == "SecretMissing"
        kinds = ["Valid"] if of_inputs else []
        kinds += [] if of_inputs and row.revision_id else ["Installed", "Healthy"]
        conditions = (Condition.of(kind, False, reason, message) for kind in (*kinds, "Progressing"))
        self._store([self._valid, *conditions], hold=hold, message=message)

    def contested(self, drift: str) -> None:
        message = f"repairs keep being undone, so the next waits until {self._row.retry_at:%H:%M:%S} UTC: {drift}"
        self._row.report(Condition.of("Installed", False, "Contested", message))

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
            verdict=Verdict.PROGRESSING,
            message=message,
            landed=False,
            unhealthy_since=timezone.now(),
        )

    def failed(self, message: str) -> None:
        conditions = [
            Condition.of(kind, False, "HelmFailed", message) for kind in ("Installed", "Healthy", "Progressing")
        ]
        self._store([self._valid, *conditions], verdict=Verdict.FAILED, message=message, landed=True)

    def installed(self, revision: Revision, health: Health) -> datetime | None:
        """Says when its health would time out. The time runs from Helm's start, or from when it was last healthy."""
        row, now = self._row, timezone.now()
        strategy = row.registration.spec.deployment.rollout if row.registration else None
        timeout = strategy.health_timeout if strategy else HEALTH_TIMEOUT
        since = None if health.verdict == Verdict.HEALTHY else row.unhealthy_since or now
        reason = {Verdict.HEALTHY: "Healthy", Verdict.PROGRESSING: "RollingOut", Verdict.FAILED: "WorkloadFailed"}[
            health.verdict
        ]
        if since and health.verdict == Verdict.PROGRESSING and now >= since + timeout:
            message = f"not healthy within the healthTimeout of {timeout.total_seconds():g} s: {health.message}"
            health, reason = Health(Verdict.FAILED, message), "HealthTimeout"
        is_moving = health.verdict == Verdict.PROGRESSING
        self._store(
            [
                self._valid,
                Condition.of("Installed", True, "Installed", f"Helm applied revision {revision}"),
                Condition.of("Healthy", health.verdict == Verdict.HEALTHY, reason, health.message),
                Condition.of("Progressing", is_moving, reason, health.message),
            ],
            revision=revision,
            landed=row.landed or not is_moving,
            unhealthy_since=since,
            **health._asdict(),
        )
        return since + timeout if since and is_moving else None

    @transaction.atomic
    def _store(self, conditions: list[Condition], **values: object) -> None:
        row = self._row
        before = row.begun_id, row.verdict, row.hold
        row.update(conditions=merged(row.conditions, conditions), **values)
        if row.registration and before != (row.begun_id, row.verdict, row.hold):
            mark_due(row.registration)
