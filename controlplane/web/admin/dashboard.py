"""The front page: what needs a person first, then how everything else stands."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest
from django.utils.text import capfirst

from controlplane.access import is_confined, may, visible
from controlplane.console.models import AuditEvent, Role
from controlplane.engine.runtime import heartbeats
from controlplane.status import findings
from controlplane.web.admin import cells
from controlplane.web.admin.panels import Button, Table, events_table
from controlplane.web.admin.rows import RowAdmin

_MOST_FINDINGS_PER_TYPE = 6
_MOST_EVENTS = 8


@dataclass(frozen=True)
class Tile:
    noun: str
    model: type[Model]
    counts: dict[str, int]
    troubles: Collection[str]

    @property
    def total(self) -> str:
        return f"{sum(self.counts.values()):,}"

    @property
    def states(self) -> list[tuple[str, str, str]]:
        return [(state, f"{number:,}", self.url(state=state)) for state, number in self.counts.items() if number]

    def url(self, **query: str) -> str:
        counted_by = getattr(admin.site.get_model_admin(self.model), "counted_by", {})
        return cells.page_url(self.model, "changelist", **query, **counted_by)


@dataclass(frozen=True)
class Group:
    """Findings of one type that have the same state and cause."""

    state: str
    # A link to the rows that a cause affects stands beside that cause, or in a group of several beside each row.
    causes: list[tuple[str, str]]
    noun: str
    rows: list[tuple[Model, list[str], Button | None]]


def context(request: HttpRequest, given: dict[str, Any]) -> dict[str, Any]:
    report = findings.overview(_MOST_FINDINGS_PER_TYPE, request.user)
    worst_first = sorted(report.findings, key=lambda finding: cells.tone(finding.state) != "bad")
    tiles = [
        Tile(noun, model, report.counts[noun], report.troubles.get(noun, ())) for noun, model in report.models.items()
    ]
    events = visible(request.user, AuditEvent).exclude(action="login")[:_MOST_EVENTS]
    roles = heartbeats.liveness()
    return given | {
        "title": "Dashboard",
        "roles": roles,
        "silent": [role for role in roles if not role.is_alive],
        "total": report.total,
        "unlisted": report.total - len(worst_first),
        "groups": list(_grouped(request, worst_first)),
        "lists": _lists_of_the_rest(worst_first, tiles),
        "tiles": [tile for tile in tiles if any(tile.counts.values())],
        "is_empty": not any(any(tile.counts.values()) for tile in tiles),
        "is_confined": is_confined(request.user),
        "may_apply": may(request.user, Role.ADMIN),
        "panels": [
            _breakers(report),
            events_table("Recent events", events, cells.anchor(cells.page_url(AuditEvent), "All events")),
        ],
    }


def _grouped(request: HttpRequest, found: Sequence[findings.Finding]) -> Iterator[Group]:
    groups = defaultdict(list)
    for each in found:
        causes = tuple(cause.text for cause in each.causes) or (each.cause,)
        groups[str(each.row._meta.verbose_name), each.state, causes].append(each)
    for (noun, state, causes), members in groups.items():
        is_alone = len(members) == 1
        rows = [
            (each.row, [] if is_alone else _affected(each), _action_button(request, each.row, each.action))
            for each in members
        ]
        yield Group(
            state, list(zip_longest(causes, _affected(members[0]) if is_alone else [], fillvalue="")), noun, rows
        )


def _affected(finding: findings.Finding) -> list[str]:
    return [
        cells.anchor(cells.page_url(each.model, "changelist", **each.filters), each.where) for each in finding.causes
    ]


def _lists_of_the_rest(shown: Sequence[findings.Finding], tiles: Sequence[Tile]) -> list[str]:
    """A link for each state in which there may be findings that the dashboard doesn't show."""
    numbers = Counter((type(each.row), each.state) for each in shown)
    return [
        cells.anchor(tile.url(state=state), f"{number:,} {state} {tile.noun}")
        for tile in tiles
        for state, number in tile.counts.items()
        if numbers[tile.model, state] < number and (numbers[tile.model, state] or state in tile.troubles)
    ]


def _action_button(request: HttpRequest, row: Model, name: str) -> Button | None:
    pages = admin.site.get_model_admin(type(row)) if name else None
    return pages.action_button(request, row, name) if isinstance(pages, RowAdmin) else None


def _breakers(report: findings.Report) -> Table:
    rows = [
        (capfirst(each.row._meta.verbose_name), cells.link(each.row), cells.prose(each.cause), cells.when(each.until))
        for each in report.breakers
    ]
    total = sum(report.open_breakers.values())
    aside = f"{len(rows)} of {total:,}" if total > len(rows) else ""
    return Table("Open breakers", ["Of", "Name", "Last error", "Next try"], rows, aside=aside)
