"""What an operator can do to seeds, installations and rollouts. Each action runs under the DECISIONS lock."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.actions import Action, Conflict, Expectation, NothingToDo, check_paused
from controlplane.clusters import hooks as cluster_hooks
from controlplane.console.models import Role
from controlplane.delivery.actions import (
    RolloutActions,
    note_rollback,
    open_wave,
    require,
    require_waiting_wave,
    rollback_target,
    rolled_back_by_operator,
)
from controlplane.engine.watching.dynamic import retry_watches
from controlplane.engine.workqueue.queue import mark_due
from controlplane.rollout.state import STOPPED, HealthStatus, Hold, RolloutState
from controlplane.rollout.strategy import wave_of, waves_of
from controlplane.text import counted
from seeds.controllers.installation.status import HoldReason
from seeds.controllers.pausing import pause_installation, pause_seed
from seeds.controllers.registration import start
from seeds.controllers.registration.reconcile import advance
from seeds.controllers.registration.targets import targets_of
from seeds.controllers.waiting import pending_on, waiting_for
from seeds.models import ControllerInstallation, ControllerRegistration, ManagedSeed, Revision, Rollout, Seed
from seeds.preview import consequences
from seeds.rules.schemas.controllers import SeedStrategy

R = TypeVar("R", Seed, ControllerInstallation)
_NO_REMOVALS = "none"


def _removals_as_shown(
    pending_of: Callable[[R], Sequence[cluster_hooks.Pending]], set_paused: Callable[[R, bool], object]
) -> Expectation[R]:
    """Makes a resume refuse if it would remove other things than its confirmation named."""

    def removals(row: R) -> str:
        texts = sorted(each.text for each in pending_of(row) if each.is_destructive)
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12] if texts else _NO_REMOVALS

    def resume(row: R, shown: str) -> None:
        if removals(row) not in (shown, _NO_REMOVALS):
            raise Conflict(f"resuming {row} would now remove something that the page didn't name; look again")
        set_paused(row, False)

    return Expectation("removals", "removals:", removals, resume)


# Seeds


def sync_seed(seed: Seed) -> None:
    mark_due(seed)
    retry_watches(seed.name)
    for installation in seed.installations.all():
        sync_installation(installation)
    if seed.cluster:
        cluster_hooks.sync(seed.cluster)


def take_back(seed: Seed) -> None:
    assert seed.cluster
    cluster_hooks.take_back(seed.cluster)
    for installation in _held_by_conflicts(seed):
        installation.update(takes_back=True)
        sync_installation(installation)


def _held_by_conflicts(seed: Seed) -> list[ControllerInstallation]:
    blocked = seed.installations.filter(hold=Hold.BLOCKED, paused=False, departure="")
    return [row for row in blocked if any(each["reason"] == HoldReason.CONFLICT for each in row.conditions)]


def _to_take_back(seed: Seed) -> list[str]:
    """Phrases such as "3 mirrors". Raises `Conflict` if there is nothing to compare, or if it can't be done now."""
    if why := "it is being deleted" if seed.deletion_timestamp else seed.unavailable_reason:
        raise Conflict(f"nothing can be taken back on {seed}: {why}")
    assert seed.cluster
    releases = len(_held_by_conflicts(seed))
    if found := [*[counted(releases, "release")] * bool(releases), *cluster_hooks.taken_names(seed.cluster)]:
        return found
    raise NothingToDo(f"no release or mirror on {seed} is in conflict with an unmanaged one")


SEED_ACTIONS = (
    Action(
        "sync",
        "Check its credentials, its mirrors and its releases now.",
        sync_seed,
        consequence=consequences.of_seed_sync,
    ),
    Action[Seed](
        "pause",
        "Change nothing on this seed, and undo no drift, until it is resumed. Rollouts go on without it.",
        lambda seed: pause_seed(seed, True),
        offered=lambda seed: not seed.deletion_timestamp,
        check=partial(check_paused, paused=True),
        consequence=consequences.of_seed_pause,
    ),
    Action[Seed](
        "resume",
        "Let it catch up.",
        lambda seed: pause_seed(seed, False),
        expectation=_removals_as_shown(waiting_for, pause_seed),
        check=partial(check_paused, paused=False),
        consequence=consequences.of_seed_resume,
    ),
    Action[Seed](
        "take-back",
        "Adopt the releases and copies on this seed that already are as mirrorplane would make them, as after a "
        "deletion with Keep. Whatever differs is left alone, and stays held or in conflict.",
        take_back,
        role=Role.ADMIN,
        check=_to_take_back,
        consequence=lambda seed: consequences.of_taking_back(seed, _to_take_back(seed)),
    ),
)

MANAGED_SEED_ACTIONS = (Action[ManagedSeed]("sync", "Reconcile it now, ahead of its due time.", mark_due),)


# Installations


def sync_installation(installation: ControllerInstallation) -> None:
    installation.update(checked_at=None, starts_at=None)
    mark_due(installation, changed=True)


def _check_approval(installation: ControllerInstallation) -> None:
    if installation.hold != Hold.APPROVAL:
        raise Conflict(f"{installation} is not waiting for approval")


def approve_upgrade(installation: ControllerInstallation) -> None:
    _check_approval(installation)
    installation.update(approved=True, hold="")
    mark_due(installation, changed=True)


def _adopting_registration(installation: ControllerInstallation) -> ControllerRegistration:
    registration = installation.registration
    if not registration or not installation.is_handed_back or installation.placed:
        raise Conflict(f"{installation} can't be adopted again: its release has not been handed back")
    if not registration.good_id:
        raise Conflict(f"{installation} can't be adopted again: there is no good revision; retry the rollout")
    return registration


def adopt_again(installation: ControllerInstallation) -> None:
    registration = _adopting_registration(installation)
    installation.update(urgent=False)
    mark_due(registration)


INSTALLATION_ACTIONS = (
    Action(
        "sync",
        "Check every object of the release now, and try Helm at once if it is backing off.",
        sync_installation,
        consequence=consequences.of_installation_sync,
    ),
    Action[ControllerInstallation](
        "pause",
        "Leave this release as it is, drift included, until it is resumed. Rollouts go on without it.",
        lambda row: pause_installation(row, True),
        check=partial(check_paused, paused=True),
        consequence=consequences.of_installation_pause,
    ),
    Action[ControllerInstallation](
        "resume",
        "Let it catch up.",
        lambda row: pause_installation(row, False),
        expectation=_removals_as_shown(lambda row: pending_on([row]), pause_installation),
        check=partial(check_paused, paused=False),
        consequence=consequences.of_installation_resume,
    ),
    Action[ControllerInstallation](
        "approve",
        "Upgrade or uninstall the release, although it was found with other content than its documents have.",
        approve_upgrade,
        check=_check_approval,
        consequence=consequences.of_approval,
    ),
    Action[ControllerInstallation](
        "adopt",
        "Take over the release that was handed back again, and give it the last good revision.",
        adopt_again,
        check=_adopting_registration,
        consequence=consequences.of_adoption,
    ),
)


# Rollouts


def approve(rollout: Rollout, wave: str | None = None) -> None:
    """Approve the upgrade of the releases that are on hold, or if none is, open the wave that waits.

    With `wave`, only the releases and the gate of that wave are meant.
    """
    held = list(_held_for_approval(rollout))
    if held and wave is not None:
        targets = targets_of(rollout.registration, timezone.now())
        waves = waves_of(rollout.registration.spec.deployment.rollout)
        held = [row for row in held if row.pk in targets and wave_of(waves, targets[row.pk].labels).name == wave]
    if not held:
        open_wave(rollout, wave)
    for installation in held:
        approve_upgrade(installation)
    _update_and_advance(rollout)


def _held_for_approval(rollout: Rollout) -> QuerySet[ControllerInstallation]:
    return rollout.registration.installations.filter(hold=Hold.APPROVAL, target=rollout.revision, departure="")


def _check_approve(rollout: Rollout) -> None:
    if not _held_for_approval(rollout).exists():
        require_waiting_wave(rollout)


def _were_good(rollout: Rollout) -> QuerySet[Revision]:
    # The good revision before the rollout may have been halted since, by seeds that failed to catch up with it.
    is_halted_previous = Q(pk=rollout.previous_id or 0, rollout__state=RolloutState.HALTED)
    return rollout.registration.revisions.filter(Q(rollout__state=RolloutState.SUCCEEDED) | is_halted_previous)


def _returns_to(rollout: Rollout, to: int | None) -> int:
    is_good, numbers = (
        rollout.registration.good_id == rollout.revision_id,
        _were_good(rollout).values_list("number", flat=True),
    )
    return rollback_target(rollout, to, is_good=is_good, were_good=list(numbers))


def roll_back(rollout: Rollout, to: int | None) -> None:
    registration, number = rollout.registration, _returns_to(rollout, to)
    registration.update(good=_were_good(rollout).get(number=number) if number else None)
    note_rollback(rollout, number)
    stopped = {"state": RolloutState.ROLLED_BACK, "reason": rolled_back_by_operator(number)}
    # The seeds that were left on a halted revision return too.
    halted = registration.rollouts.filter(revision=rollout.revision.instead_of_id or 0, state=RolloutState.HALTED)
    halted.filter(revision__number__gt=number).update(**stopped)
    _update_and_advance(rollout, **stopped, ended_at=timezone.now())


def _check_retry(rollout: Rollout) -> None:
    if _is_retried_as_declared(rollout):
        require(rollout, "retried", [*STOPPED, RolloutState.SUCCEEDED], newest=False)
    else:
        require(rollout, "retried", STOPPED, newest=not _has_only_catching_up_left(rollout))


def retry(rollout: Rollout) -> None:
    _check_retry(rollout)
    registration = rollout.registration
    if _is_retried_as_declared(rollout):
        start.with_declared_content(registration, registration.rollouts.first() or rollout)
        _update_and_advance(rollout)
    elif _has_only_catching_up_left(rollout):
        _forget_failures(rollout)
        rollout.resume_catching_up()
        _update_and_advance(rollout)
    else:
        _forget_failures(rollout)
        rollout.start_over()
        _update_and_advance(rollout, previous=registration.good)


def _is_retried_as_declared(rollout: Rollout) -> bool:
    """Whether a retry takes a new revision, with the documents' content and the Secrets' present values."""
    newest = rollout.registration.rollouts.first() or rollout
    is_overtaken = newest.revision.instead_of_id == rollout.revision_id
    return is_overtaken or (rollout == newest and (_has_succeeded_instead(rollout) or _withholds_only_values(rollout)))


def _has_only_catching_up_left(rollout: Rollout) -> bool:
    """Whether the rollout's waves have all passed, and only the seeds that catch up were stopped."""
    return rollout.registration.good_id == rollout.revision_id and rollout.state == RolloutState.HALTED


def _has_succeeded_instead(rollout: Rollout) -> bool:
    """Whether the rollout only brought a Secret's new value, while the documents' revision stays stopped."""
    return rollout.state == RolloutState.SUCCEEDED and rollout.revision.instead_of_id is not None


def _withholds_only_values(rollout: Rollout) -> bool:
    """Whether the rollout has the documents' chart and values, but left out a Secret's value that was stopped.

    A name and a password that were changed one after the other each fail alone, so a retry has to take both.
    """
    revision, stopped = rollout.revision, rollout.revision.instead_of
    is_declared = stopped is not None and stopped.content_digest == revision.content_digest
    return is_declared and bool(revision.keys_differing_from(rollout.registration.value_ids))


def _forget_failures(rollout: Rollout) -> None:
    """Give the seeds that aren't healthy on the rollout's revision a new healthTimeout."""
    unhealthy = rollout.registration.installations.filter(begun=rollout.revision).exclude(verdict=HealthStatus.HEALTHY)
    mark_due(unhealthy, changed=True)
    unhealthy.update(
        verdict=HealthStatus.PROGRESSING,
        message="it is being tried again",
        landed=False,
        unhealthy_since=timezone.now(),
        checked_at=None,
    )


def _update_and_advance(rollout: Rollout, **values: object) -> None:
    rollout.update(**values)
    advance(rollout.registration)
    mark_due(rollout.registration)


ON_ROLLOUTS = RolloutActions[Rollout](
    SeedStrategy.noun,
    lambda rollout: list(targets_of(rollout.registration, timezone.now()).values()),
    _update_and_advance,
    approve,
    roll_back,
    retry,
    _returns_to,
    _check_retry,
    _check_approve,
    rollback_remark=" A release that was adopted since then returns to how it was found.",
)
pause_rollout, resume_rollout, rollback = ON_ROLLOUTS.pause, ON_ROLLOUTS.resume, ON_ROLLOUTS.rollback
APPROVE, ROLLBACK = ON_ROLLOUTS.by_name["approve"], ON_ROLLOUTS.by_name["rollback"]
ROLLOUT_ACTIONS = tuple(ON_ROLLOUTS.by_name.values())
