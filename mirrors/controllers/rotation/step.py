"""One step of a source's newest rollout: read the rows, call `next_step`, and store what it decided."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from django.db.models import F, QuerySet
from django.utils import timezone

from controlplane import audit
from controlplane.engine.db.locks import MIRRORING, exclusive
from controlplane.engine.workqueue.queue import each_batch, in_batches, mark_ids_due
from controlplane.rollout.state import (
    MOVING,
    STOPPED,
    CatchUp,
    HealthStatus,
    RolloutProgress,
    RolloutState,
    RolloutStep,
)
from controlplane.rollout.waves import grouped, next_step
from mirrors.controllers.rotation.targets import JudgedMirror, judged_mirrors
from mirrors.controllers.source import status
from mirrors.models import FanOut, Mirror, MirrorRollout, Rotation, Source
from mirrors.rules.desired import Mode
from mirrors.rules.records import MirrorState
from mirrors.rules.rotation.strategy import MirrorStrategy

# A fan-out that breaks enqueues nothing, so a rollout that waits for one looks again after this time.
_ASK_AGAIN = timedelta(seconds=5)
# By mirror id, new values of the columns that the rollout writes.
_Updates = dict[int, tuple[tuple[str, object], ...]]


@contextlib.contextmanager
def deciding(rotation: Rotation) -> Iterator[None]:
    """A transaction that sees every earlier action, and changes the source's state together with its rollouts.

    It locks the source before the rotation and the fan-outs, as the Source reconciler does, so they can't deadlock.
    """
    with exclusive(MIRRORING):
        source = Source.locking().select_related("kind", "declaration").get(pk=rotation.source_id)
        rotation.refresh_from_db(fields=["good", "catching_up"])
        rotation.source = source
        yield
        status.after_rollout_step(source)


def take_step(rotation: Rotation) -> datetime | None:
    """Returns when the next step is due, if time alone can bring one. The caller is `deciding`."""
    if not (rollout := rotation.rollouts.first()):
        return None
    now, strategy = timezone.now(), rotation.strategy
    if rollout.state in MOVING and rotation.source.mode != Mode.MIRROR:
        cause = rotation.source.cause or "it is being deleted"
        rollout.update(waiting_for=f"the source to be mirrored again: {cause}", waiting_until=None, soaking_since=None)
        restart_timeouts(rotation)
        return None
    # Asked before the mirrors are read, since a fan-out may add rows and finish in between.
    awaited = _awaited(rotation, rollout) if rollout.state in MOVING else ""
    if awaited and not rollout.wave:
        rollout.update(waiting_for=awaited)  # No mirror has the revision yet, so there is no failure to act on.
        return now + _ASK_AGAIN
    mirrors = judged_mirrors(rotation, now)
    has_lost_targets = rotation.source.had_mirrors and not any(mirror.is_targeted for mirror in mirrors)
    if rollout.state in MOVING and has_lost_targets and not rollout.promoted:
        # Each wave would pass as its mirrors go, and undoing a typo would then send an untried value everywhere.
        rollout.update(waiting_for="the source to have a target again", waiting_until=None, soaking_since=None)
        return None
    before = replace(rollout.progress_from(rotation.good), catch_up=_catch_up_of(rotation))
    step = next_step(strategy, before, [mirror.target for mirror in mirrors], now, MirrorStrategy.noun)
    if awaited and step.progress.state not in STOPPED:
        rollout.update(waiting_for=awaited, waiting_until=None)
        return now + _ASK_AGAIN
    rollout.store(step.progress, now, [mirror.target for mirror in mirrors])
    _store_good(rotation, rollout, before, step.progress)
    _store_catching_up(rotation, step.progress.catch_up, mirrors)
    _store_unjudged(rollout, before, mirrors)
    lost = {target.name: target for target in step.lost}
    mirrors = [mirror._replace(target=lost.get(mirror.target.name, mirror.target)) for mirror in mirrors]
    assigned = _assign(rotation, mirrors, step, now)
    others = [mirror for mirror in mirrors if mirror.facts.assigned and mirror.pk not in assigned]
    _store_health(rotation, others)
    unhealthy = [mirror.target.unhealthy_since for mirror in others if mirror.target.health == HealthStatus.PROGRESSING]
    deadlines = (since + strategy.health_timeout for since in (*unhealthy, now if assigned else None) if since)
    return min(filter(None, (step.due_at, *deadlines)), default=None)


def restart_timeouts(rotation: Rotation) -> None:
    """Give the mirrors that aren't healthy a whole healthTimeout again."""
    lock_mirrors(rotation).exclude(unhealthy_since=None).update(unhealthy_since=None, settled=False)


def set_good(rotation: Rotation, number: int | None) -> None:
    """The mirrors on seeds that are away get no assignment, so their fan-outs are enqueued to see what is stale."""
    if rotation.update(good=number):
        fan_outs = rotation.source.fan_outs.select_related("cluster")
        mark_ids_due(FanOut, [fan_out.pk for fan_out in fan_outs if fan_out.cluster.unavailable_reason])


def _awaited(rotation: Rotation, rollout: MirrorRollout) -> str:
    """What must happen before the rows can be trusted to list every target. A wave that seems empty would pass."""
    source = rotation.source
    if not rollout.is_checked or rotation.digest != source.digest:
        return "the source to be read"
    behind = source.fan_outs.exclude(digest=source.digest).filter(error="").select_related("cluster")
    names = sorted(fan_out.cluster_id for fan_out in behind if not fan_out.cluster.unavailable_reason)
    return f"the mirrors on {', '.join(names[:5])} to be listed" if names else ""


def _catch_up_of(rotation: Rotation) -> CatchUp:
    halted = rotation.rollouts.filter(revision=rotation.good or 0, state=RolloutState.HALTED)
    return CatchUp(rotation.catching_up, halted.values_list("reason", flat=True).first() or "")


def _store_good(rotation: Rotation, rollout: MirrorRollout, before: RolloutProgress, after: RolloutProgress) -> None:
    set_good(rotation, after.good)
    if after.good != rollout.revision and (reason := after.catch_up.halt_reason) != before.catch_up.halt_reason:
        for earlier in rotation.rollouts.filter(revision=after.good or 0):
            earlier.update(state=RolloutState.HALTED, reason=reason)
            audit.record(audit.SYSTEM, RolloutState.HALTED, earlier, reason)


def _store_catching_up(rotation: Rotation, catch_up: CatchUp, mirrors: list[JudgedMirror]) -> None:
    """A mirror that was never written, as in a conflict, has no revision to return to and must keep none stored."""
    written = {mirror.target.name for mirror in mirrors if mirror.facts.revision}
    rotation.update(catching_up={name: had for name, had in catch_up.had.items() if name in written})


def _store_unjudged(rollout: MirrorRollout, before: RolloutProgress, mirrors: list[JudgedMirror]) -> None:
    """Record which of the waves that now soak or pass have no consumer that counts."""
    names = set(rollout.passed).difference(before.passed) | ({rollout.wave} if rollout.soaking_since else set())
    if not names:
        return
    counted = {mirror.target.name for mirror in mirrors if any(each.is_counted for each in mirror.consumers or ())}
    unjudged = {
        wave.name
        for wave, in_wave in grouped(rollout.strategy, [mirror.target for mirror in mirrors])
        if wave.name in names and in_wave and not any(target.name in counted for target in in_wave)
    }
    rollout.update(unjudged=sorted(set(rollout.unjudged) - names | unjudged))


def _assign(rotation: Rotation, mirrors: list[JudgedMirror], step: RolloutStep, now: datetime) -> set[int]:
    """Store the step's assignments, and enqueue the fan-outs that are to write them. Returns the mirrors' ids."""
    updates = _Updates()
    for pk, target, facts, *_ in mirrors:
        assignment = step.assignments.get(target.name)
        # A mirror that has yet to be written or read follows the good revision anyway. Assigning it that revision
        # would undo a later one, which a new database learns of only when the mirror is read.
        if not assignment or not (target.desired or assignment.desired != step.progress.good):
            continue
        # The consumers of a superseded revision go on counting, since the next revision may have the same data here.
        leaves_good = max(target.started or 0, target.applied or 0) <= (step.progress.good or 0)
        updates[pk] = (
            ("assigned", assignment.desired),
            ("is_rollback", assignment.is_rollback),
            ("was_failing", facts.state == MirrorState.FAILED),
            ("changed_before", F("changed_version" if leaves_good else "changed_before")),
            ("settled", False),
            ("unhealthy_since", now),
        )
    _update_mirrors(rotation, updates)
    fan_outs = each_batch(Mirror.objects.order_by().values_list("fan_out", flat=True).distinct(), "pk", updates)
    mark_ids_due(FanOut, set(fan_outs), changed=True)
    return set(updates)


def _store_health(rotation: Rotation, mirrors: list[JudgedMirror]) -> None:
    updates: _Updates = {
        pk: (("settled", target.settled), ("unhealthy_since", target.unhealthy_since))
        for pk, target, facts, *_ in mirrors
        if (target.settled, target.unhealthy_since) != (facts.settled, facts.unhealthy_since)
    }
    _update_mirrors(rotation, updates)


def _update_mirrors(rotation: Rotation, updates: _Updates) -> None:
    """One statement for all the mirrors that get the same values."""
    groups = defaultdict(list)
    for pk, values in updates.items():
        groups[values].append(pk)
    for values, ids in groups.items():
        for batch in in_batches(ids, 10_000):
            lock_mirrors(rotation).filter(pk__in=batch).update(**dict(values))


def lock_mirrors(rotation: Rotation) -> QuerySet[Mirror]:
    """The source's mirrors, to be updated. Whoever writes mirrors' rows locks their fan-outs first."""
    fan_outs = FanOut.objects.filter(source=rotation.source_id).order_by("pk").select_for_update(no_key=True)
    return Mirror.objects.filter(fan_out__in=list(fan_outs.values_list("pk", flat=True)))
