"""Each app's report of its states and of what needs attention, and the sum of those reports."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Count, Model

from controlplane.access import EVERYONE, is_confined, may, team_fields_of, visible
from controlplane.console.models import Role


@dataclass(frozen=True)
class Cause:
    """One of a finding's several causes, with the list page that has all the rows which it affects."""

    text: str
    where: str
    model: type[Model]
    filters: Mapping[str, object]


@dataclass(frozen=True)
class Finding:
    """Something that needs a person."""

    row: Model
    state: str
    cause: str
    # The name of the row's action that is most likely to help, if any does. It must be one that the row accepts.
    action: str = ""
    # If `cause` sums up the troubles of many other rows: those troubles, one by one.
    causes: Sequence[Cause] = ()


@dataclass(frozen=True)
class Breaker:
    """Something that failed so often in a row that it is left alone for a while."""

    row: Model
    cause: str
    until: datetime | None


@dataclass(frozen=True)
class Gauge:
    """A metric without labels. Its name is given without the prefix `mirrorplane_`."""

    name: str
    meaning: str
    value: float


@dataclass(frozen=True)
class Report:
    # For each plural noun, how many are in each state.
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    # The first few findings, and how many there are in all.
    findings: Sequence[Finding] = ()
    total: int = 0
    # For each noun in `counts`, the model whose list page shows those things.
    models: dict[str, type[Model]] = field(default_factory=dict)
    # The first few open breakers, and how many are open for each sort of thing.
    breakers: Sequence[Breaker] = ()
    open_breakers: dict[str, int] = field(default_factory=dict)
    # How many of mirrorplane's own stalls are in each state.
    stalls: dict[str, int] = field(default_factory=dict)
    gauges: Sequence[Gauge] = ()
    # For each noun in `counts`, the states in which its things may need attention.
    troubles: Mapping[str, Collection[str]] = field(default_factory=dict)


# A reporter's first argument is the most findings of each sort that it should return. The members of teams get only
# the scoped reporters, whose second argument says who asks.
reporters: list[Callable[[int], Report]] = []
scoped_reporters: list[Callable[[int, object], Report]] = []


def overview(most: int, who: object = EVERYONE) -> Report:
    """Reports without counts are about mirrorplane itself. They come first, since they may explain all the others."""
    unscoped = [reporter(most) for reporter in reporters] if may(who, Role.VIEWER) else []
    scoped = [reporter(most, who) for reporter in scoped_reporters]
    reports = [*(each for each in unscoped if not each.counts), *scoped, *(each for each in unscoped if each.counts)]
    shown = {
        noun for each in reports for noun, model in each.models.items() if not is_confined(who) or team_fields_of(model)
    }
    return Report(
        {noun: states for report in reports for noun, states in report.counts.items() if noun in shown},
        [finding for report in reports for finding in report.findings],
        sum(report.total for report in reports),
        {noun: model for report in reports for noun, model in report.models.items() if noun in shown},
        [breaker for report in reports for breaker in report.breakers],
        {sort: number for report in reports for sort, number in report.open_breakers.items()},
        {state: number for report in reports for state, number in report.stalls.items()},
        [gauge for report in reports for gauge in report.gauges],
        {noun: states for report in reports for noun, states in report.troubles.items()},
    )


def count_states(model: type[Model], states: Iterable[str], who: object = EVERYONE) -> dict[str, int]:
    counts = dict(visible(who, model).order_by().values_list("state").annotate(Count("pk")))
    return {str(state): counts.get(state, 0) for state in states}
