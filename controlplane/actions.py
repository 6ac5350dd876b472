"""Manual actions. The API, the admin and commands all go through `perform`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

from django.db.models import Model

from controlplane import audit
from controlplane.console.models import Role
from controlplane.engine.db.locks import exclusive, lock_for
from controlplane.errors import Problem

M = TypeVar("M", bound=Model)


class Conflict(Problem):
    """The request doesn't fit the present state (HTTP 409). `items` names the objects that would be affected."""

    def __init__(self, message: str, items: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.items = items


class NothingToDo(Conflict):
    """The row is already as the action would leave it. That is no error, so that a script can repeat a request."""


class Consequence(NamedTuple):
    """What an action will do to one row: to how many things, and where."""

    text: str
    # Whether something in a cluster is deleted or uninstalled.
    is_destructive: bool = False


class Outcome(NamedTuple):
    changed: bool
    # If nothing was changed, why.
    message: str = ""


@dataclass(frozen=True)
class Expectation(Generic[M]):
    """What a person saw when they chose an action, such as the wave that an approval is for.

    The console sends the value that it showed, so a stale page is refused and doesn't act on something else.
    """

    # The request parameter that carries the value, and the words that go before the value in a sentence.
    parameter: str
    label: str
    # The value that a row has now. It has no comma.
    value_of: Callable[[M], str]
    # Takes the place of `Action.run`. Raises `Conflict` if the value no longer fits.
    run: Callable[[M, str], object]


@dataclass(frozen=True)
class Action(Generic[M]):
    # Used in the action's URL and in its audit event.
    name: str
    # What the action does, on any row.
    explanation: str
    # Performs the action on a row. May raise `Conflict`.
    run: Callable[[M], object]
    # Whether a row's page shows the button, if `check` passes too.
    offered: Callable[[M], bool] = lambda _row: True
    role: Role = Role.OPERATOR
    # Whether the button is drawn as dangerous.
    drastic: bool = False
    expectation: Expectation[M] | None = None
    # The message of the audit event.
    detail: str = ""
    # Raises the `Conflict` with which the action would refuse a row. It changes nothing, and asks no cluster.
    check: Callable[[M], object] = lambda _row: None
    # What will happen to this row. It may read the clusters, so it is never called under a lock.
    consequence: Callable[[M], Consequence | str] = lambda _row: ""
    # The most rows that the console confirms at once, if `consequence` is slow.
    bulk_limit: int | None = None

    def obstacle(self, row: M) -> Conflict | None:
        """Why the action would be refused, or would change nothing."""
        try:
            self.check(row)
        except Conflict as conflict:
            return conflict
        return None

    def is_offered(self, row: M) -> bool:
        return self.offered(row) and not self.obstacle(row)

    def consequence_for(self, row: M) -> Consequence:
        found = self.consequence(row)
        return Consequence(found) if isinstance(found, str) else found

    def expecting(self, value: str | None) -> "Action[M]":
        """This action, for that value of its expectation only. Without a value it acts on whatever it finds."""
        if value is None or not (expectation := self.expectation):
            return self
        return replace(self, run=lambda row: expectation.run(row, value), detail=f"{expectation.label} {value}")


def perform(action: Action[M], row: M, actor: object) -> Outcome:
    """An action that has nothing to change is not recorded."""
    with exclusive(lock_for(type(row))):
        try:
            row.refresh_from_db()
        except row.DoesNotExist:  # type: ignore[attr-defined]
            raise Conflict(f"{audit.describe(row)} is gone") from None
        try:
            action.check(row)
        except NothingToDo as nothing:
            return Outcome(False, str(nothing))
        audit.record(actor, action.name, row, action.detail)
        action.run(row)
    return Outcome(True)


def check_paused(row: Model, paused: bool) -> None:
    """The `check` of an action that sets a row's `paused`."""
    if getattr(row, "paused", None) == paused:
        raise NothingToDo(f"{row} is {'already' if paused else 'not'} paused")
