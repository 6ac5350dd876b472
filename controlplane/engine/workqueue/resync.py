"""Spreading a resync over its period, as slices of rows that follow each other at even intervals."""

from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import F, QuerySet
from django.db.models.lookups import Exact

_MOST_SLICES = 120


class Slice(NamedTuple):
    number: int
    of: int

    @staticmethod
    def all_in(period: timedelta) -> list["Slice"]:
        """At most one slice in each second."""
        total = max(1, min(int(period.total_seconds()), _MOST_SLICES))
        return [Slice(number, total) for number in range(total)]

    def rows(self, rows: QuerySet[Any], column: str = "pk") -> QuerySet[Any]:
        """Those of the rows that belong to this slice, by the id in `column`."""
        return rows.filter(Exact(F(column) % self.of, self.number))


WHOLE = Slice(0, 1)
