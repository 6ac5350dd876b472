"""What an operator can do to a rollout, whatever it rolls out. Each action runs under its app's lock."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from django.utils.functional import cached_property

from controlplane.actions import Action, Conflict, Expectation, NothingToDo
from controlplane.delivery.consequences import RolloutConsequences
from controlplane.delivery.models import RolloutRow
from controlplane.rollout.messages import AS_FOUND
from controlplane.rollout.state import MOVING, RUNNING, RolloutState, RolloutTarget

R = TypeVar("R", bound=RolloutRow)
# The states in which a rollout needs a person, and the action that the dashboard offers for each.
REMEDIES: dict[str, str] = {
    RolloutState.AWAITING_APPROVAL: "approve",
    RolloutState.HALTED: "retry",
    RolloutState.ROLLED_BACK: "retry",
}
_BEFORE_THAT = "; before that, "


def require(rollout: RolloutRow, done: str, states: Collection[RolloutState], *, newest: bool = True) -> None:
    """Raise `Conflict` unless the rollout is in one of `states`. `done` is the action's past participle."""
    if rollout.closed_reason:
        raise Conflict(f"{rollout} can't be {done}: {rollout.closed_reason}")
    if rollout.state not in states:
        raise Conflict(f"{rollout} can't be {done}: it is {rollout.state}, and not {' or '.join(states)}")
    if newest and (latest := rollout.siblings.first()) != rollout:
        raise Conflict(f"{rollout} can't be {done}: {latest} came after it")


def require_waiting_wave(rollout: RolloutRow) -> None:
    require(rollout, "approved", [RolloutState.AWAITING_APPROVAL])


def open_wave(rollout: RolloutRow, wave: str | None = None) -> None:
    """Approve the wave that waits. With `wave`, only if that is the one."""
    require_waiting_wave(rollout)
    if wave not in (None, rollout.wave):
        raise Conflict(f"{rollout} can't be approved for wave {wave}: it is wave {rollout.wave} that waits")
    rollout.update(approved=[*rollout.approved, rollout.wave])


def rollback_target(rollout: RolloutRow, to: int | None, *, is_good: bool, were_good: Sequence[int]) -> int:
    """The revision that a rollback returns to, or 0 for what was there before an adoption.

    `is_good` says whether the rollout's own revision is the last good one.
    """
    # If a later rollout was rolled back, this revision is in force again, so it can still be rolled back.
    newest = rollout.siblings.first()
    is_in_force = is_good and newest is not None and newest.state == RolloutState.ROLLED_BACK
    again = [RolloutState.ROLLED_BACK] if to else []
    states = [*RUNNING, RolloutState.HALTED, RolloutState.SUCCEEDED, *again]
    require(rollout, "rolled back", states, newest=not is_in_force)
    earlier = sorted(number for number in were_good if number < rollout.number)
    if (chosen := to or rollout.previous_number or 0) in earlier or (not chosen and rollout.can_undo_adoptions):
        return chosen
    missing = f"revision {to} is not an earlier good one" if to else "there is no good revision to return to"
    choice = f"; choose from {', '.join(map(str, earlier))}" if earlier else ""
    raise Conflict(f"{rollout} can't be rolled back: {missing}{choice}")


def note_rollback(rollout: RolloutRow, number: int) -> None:
    """Later rollouts that were rolled back name a revision that is no longer in force. `number` is the one that is."""
    for later in rollout.siblings.filter(pk__gt=rollout.pk, state=RolloutState.ROLLED_BACK):
        earlier = later.reason.partition(_BEFORE_THAT)[2] or later.reason
        later.update(reason=f"{rolled_back_by_operator(number)}{_BEFORE_THAT}{earlier}")


def rolled_back_by_operator(number: int) -> str:
    return f"an operator rolled it back to {f'revision {number}' if number else AS_FOUND}"


@dataclass(frozen=True)
class RolloutActions(Generic[R]):
    """One app's actions on rollouts, made of the parts that differ between the apps."""

    # What the explanations call a target.
    noun: str
    targets: Callable[[R], Sequence[RolloutTarget]]
    # Takes the next step of a rollout that an action has changed.
    advance: Callable[[R], None]
    # These three advance the rollout themselves.
    approve: Callable[[R, str | None], None]
    roll_back: Callable[[R, int | None], None]
    retry: Callable[[R], None]
    # These three change nothing, and raise the `Conflict` that the action would. The first is `rollback_target`.
    returns_to: Callable[[R, int | None], int]
    check_retry: Callable[[R], object]
    check_approve: Callable[[R], object] = require_waiting_wave
    # Ends the explanation of a rollback.
    rollback_remark: str = ""

    def pause(self, rollout: R) -> None:
        _may_pause(rollout)
        rollout.update(state=RolloutState.PAUSED)
        self.advance(rollout)

    def resume(self, rollout: R) -> None:
        _may_resume(rollout)
        rollout.update(state=RolloutState.PROGRESSING)
        self.advance(rollout)

    def promote(self, rollout: R) -> None:
        rollout.update(state=RolloutState.PROGRESSING, promoted=True)
        self.advance(rollout)

    def rollback(self, to: int | None = None) -> Action[R]:
        return Action[R](
            "rollback",
            f"Return every {self.noun} to the last good revision at once, whatever the waves, approvals and windows."
            + self.rollback_remark,
            lambda rollout: self.roll_back(rollout, to),
            drastic=True,
            expectation=Expectation("to", "to revision", _previous_as_shown, self._roll_back_as_shown),
            detail=f"to revision {to}" if to else "",
            check=lambda rollout: self.returns_to(rollout, to),
            consequence=lambda rollout: self._of(rollout).rollback(self.returns_to(rollout, to)),
        )

    @cached_property
    def by_name(self) -> dict[str, Action[R]]:
        actions = (
            Action[R](
                "approve",
                "Let the wave that is waiting start.",
                lambda rollout: self.approve(rollout, None),
                offered=lambda rollout: rollout.state == RolloutState.AWAITING_APPROVAL,
                expectation=Expectation("wave", "wave", lambda rollout: rollout.wave, self.approve),
                check=self.check_approve,
                consequence=lambda rollout: self._of(rollout).approve(),
            ),
            Action[R](
                "pause",
                f"Start no more {self.noun}s, and neither halt nor roll back, until it is resumed.",
                self.pause,
                check=_may_pause,
                consequence=lambda rollout: self._of(rollout).pause(),
            ),
            Action[R](
                "resume",
                "Go on.",
                self.resume,
                check=_may_resume,
                consequence=lambda rollout: self._of(rollout).resume(),
            ),
            Action[R](
                "promote",
                "Skip the remaining soaks and approvals. Each wave must still become healthy, and windows still hold.",
                self.promote,
                offered=lambda rollout: not rollout.promoted,
                drastic=True,
                check=_may_promote,
                consequence=lambda rollout: self._of(rollout).promote(),
            ),
            self.rollback(),
            Action[R](
                "retry",
                "Roll the stopped revision out again, from the first wave, "
                f"or let the {self.noun}s that missed it catch up again.",
                self.retry,
                check=self.check_retry,
                consequence=lambda rollout: self._of(rollout).retry(),
            ),
        )
        return {action.name: action for action in actions}

    def _of(self, rollout: R) -> RolloutConsequences:
        return RolloutConsequences(rollout, self.targets(rollout), self.noun)

    def _roll_back_as_shown(self, rollout: R, shown: str) -> None:
        """The console's button always leads to the good revision before the rollout. The page showed it as `shown`."""
        if shown != _previous_as_shown(rollout):
            now = f"revision {rollout.previous_number}" if rollout.previous_number else "no revision"
            raise Conflict(f"{rollout} can't be rolled back to revision {shown}: it would now return to {now}")
        self.roll_back(rollout, None)


def _previous_as_shown(rollout: RolloutRow) -> str:
    return str(rollout.previous_number or "")


def _may_pause(rollout: RolloutRow) -> None:
    require(rollout, "paused", MOVING)


def _may_resume(rollout: RolloutRow) -> None:
    require(rollout, "resumed", [RolloutState.PAUSED])


def _may_promote(rollout: RolloutRow) -> None:
    require(rollout, "promoted", RUNNING)
    if rollout.promoted and rollout.state == RolloutState.PROGRESSING:
        raise NothingToDo(f"{rollout} is already promoted")
