"""What the manual actions do. Each runs under the lock on decisions, and raises `Conflict` if it doesn't fit."""

from collections.abc import Collection

from django.utils import timezone

from controlplane.console.actions import Conflict
from controlplane.engine.queue import mark_due
from seeds.models import ControllerInstallation, ControllerRegistration, Revision, Rollout, Seed
from seeds.rules.members import MOVING, RUNNING, Hold, RolloutState, Verdict
from seeds.steering import steer


def sync_seed(seed: Seed) -> None:
    mark_due(seed)
    for installation in seed.installations.all():
        sync(installation)
    if seed.cluster:
        mark_due(seed.cluster.fan_outs.all(), changed=True)


def pause_seed(seed: Seed, paused: bool) -> None:
    seed.update(paused=paused)
    if seed.cluster and seed.cluster.update(paused=paused):
        seed.cluster.announce()


def sync(installation: ControllerInstallation) -> None:
    installation.update(checked_at=None, starts_at=None)
    mark_due(installation, changed=True)


def pause(installation: ControllerInstallation, paused: bool) -> None:
    installation.update(paused=paused)
    mark_due(installation)
    mark_due(ControllerRegistration.objects.filter(installations=installation))


def approve_upgrade(installation: ControllerInstallation) -> None:
    if installation.hold != Hold.APPROVAL:
        raise Conflict(f"{installation} is not waiting for approval")
    installation.update(approved=True, hold="")
    mark_due(installation, changed=True)


def approve(rollout: Rollout) -> None:
    held = list(rollout.registration.installations.filter(hold=Hold.APPROVAL, target=rollout.revision))
    if not held:
        _require(rollout, "approved", [RolloutState.AWAITING_APPROVAL])
    for installation in held:
        approve_upgrade(installation)
    # With releases held, those are what it asked about, and not the gate of a wave.
    _change(rollout, approved=rollout.approved if held else [*rollout.approved, rollout.wave])


def pause_rollout(rollout: Rollout) -> None:
    _require(rollout, "paused", MOVING)
    _change(rollout, state=RolloutState.PAUSED)


def resume_rollout(rollout: Rollout) -> None:
    _require(rollout, "resumed", [RolloutState.PAUSED])
    _change(rollout, state=RolloutState.PROGRESSING)


def roll_back(rollout: Rollout, to: int | None) -> None:
    registration = rollout.registration
    again = [RolloutState.ROLLED_BACK] if to else []
    # The good revision is what the fleet runs, even if a later one was tried and taken back.
    newest = registration.rollouts.first()
    is_running = registration.good_id == rollout.revision_id and newest and newest.state == RolloutState.ROLLED_BACK
    _require(
        rollout, "rolled back", [*RUNNING, RolloutState.HALTED, RolloutState.SUCCEEDED, *again], newest=not is_running
    )
    good = _earlier_good(rollout, to)
    registration.update(good=good)
    _change(
        rollout,
        state=RolloutState.ROLLED_BACK,
        reason=f"an operator rolled it back to revision {good}",
        ended_at=timezone.now(),
    )


def retry(rollout: Rollout) -> None:
    _require(rollout, "retried", [RolloutState.HALTED, RolloutState.ROLLED_BACK])
    failed = rollout.registration.installations.filter(target=rollout.revision, verdict=Verdict.FAILED)
    mark_due(failed, changed=True)
    failed.update(
        verdict=Verdict.PROGRESSING,
        message="it is being tried again",
        landed=False,
        unhealthy_since=timezone.now(),
        checked_at=None,
    )
    fresh = {"passed": [], "approved": [], "wave": "", "reason": "", "started_at": timezone.now()}
    _change(rollout, state=RolloutState.PROGRESSING, previous=rollout.registration.good, **fresh)


def _earlier_good(rollout: Rollout, to: int | None) -> Revision:
    good = rollout.registration.revisions.filter(
        number__lt=rollout.revision.number, rollout__state=RolloutState.SUCCEEDED
    )
    chosen = good.filter(number=to) if to else good.filter(pk=rollout.previous_id or 0)
    if revision := chosen.first():
        return revision
    numbers = ", ".join(map(str, good.order_by("number")))
    missing = f"revision {to} is not an earlier good one" if to else "there is no good revision to return to"
    raise Conflict(f"{rollout} can't be rolled back: {missing}" + (f"; choose from {numbers}" if numbers else ""))


def _require(rollout: Rollout, done: str, states: Collection[RolloutState], *, newest: bool = True) -> None:
    if rollout.registration.deletion_timestamp:
        raise Conflict(f"{rollout} can't be {done}: its registration is being deleted")
    if rollout.state not in states:
        raise Conflict(f"{rollout} can't be {done}: it is {rollout.state}, and not {' or '.join(states)}")
    if newest and (latest := rollout.registration.rollouts.first()) != rollout:
        raise Conflict(f"{rollout} can't be {done}: {latest} came after it")


def _change(rollout: Rollout, **values: object) -> None:
    rollout.update(**values)
    steer(rollout.registration)
    mark_due(rollout.registration)
