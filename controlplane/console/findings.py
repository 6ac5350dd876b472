"""What each app has to say about how things stand."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from django.db.models import Count, Model


@dataclass(frozen=True)
class Finding:
    """Something that needs a person."""

    row: Model
    state: str
    cause: str


@dataclass(frozen=True)
class Report:
    # For each plural noun, how many are in each state.
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    # The first few, and how many there are in all.
    findings: Sequence[Finding] = ()
    total: int = 0


# Each takes how many findings of a sort are wanted at most.
reporters: list[Callable[[int], Report]] = []


def overview(most: int) -> Report:
    reports = [reporter(most) for reporter in reporters]
    return Report(
        {noun: states for report in reports for noun, states in report.counts.items()},
        [finding for report in reports for finding in report.findings],
        sum(report.total for report in reports),
    )


def count_states(model: type[Model], states: Iterable[str]) -> dict[str, int]:
    counts = dict(model._default_manager.order_by().values_list("state").annotate(Count("pk")))
    return {str(state): counts.get(state, 0) for state in states}
