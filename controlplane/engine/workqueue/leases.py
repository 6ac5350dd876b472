"""Taking a due row, keeping it, and giving it back.

Every reconcile runs these few statements, and the ORM would take ten times as long to compile them as they take to run.
"""

import functools
import secrets
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.db import connection
from django.utils import timezone

from controlplane.engine.db.prepared import prepared
from controlplane.engine.models import Reconciled
from controlplane.engine.workqueue import queue
from controlplane.engine.workqueue.result import Result, schedule

R = TypeVar("R", bound=Reconciled)
LEASE = timedelta(seconds=15)
# The same as `queue.claimable`, in SQL.
_CLAIMABLE = "due_at <= %(now)s AND lease_until IS NULL"
_HELD = "lease = %(lease)s"


def peek(model: type[R], pk: int) -> R | None:
    """The row, if a worker may take its lease now."""
    now = timezone.now()
    return next((row for row in _unleased(model)(pk) if row.due_at and row.due_at <= now), None)


@functools.cache
def _unleased(model: type[R]) -> Callable[[int], list[R]]:
    """Only what is needed to queue the row. Any other column is fetched when it is used."""
    relations = [field.name for field in model._meta.fields if field.is_relation]
    rows = model._default_manager.only("due_at", "background", "lease", *relations).order_by()
    return prepared(lambda pk: rows.filter(pk=pk, lease_until=None))


def acquire(row: Reconciled) -> str | None:
    """Take the row's lease and return its token, or return None if the row isn't due or another worker has it."""
    token = secrets.token_hex(16)
    changes = "lease = %(token)s, lease_until = %(until)s, due_at = NULL, background = FALSE, swept_at = NULL"
    return token if _update(row, changes, _CLAIMABLE, token=token, until=timezone.now() + LEASE) else None


def renew(row: Reconciled) -> bool:
    """Extend the lease, and say whether this worker still held it."""
    return _update(row, "lease_until = %(until)s", _HELD, until=timezone.now() + LEASE)


def is_due(row: Reconciled) -> bool:
    """Whether the row has been marked due again since its lease was acquired, other than for background work."""
    with connection.cursor() as cursor:
        statement = f"SELECT 1 FROM {row._meta.db_table} WHERE id = %(id)s AND due_at <= %(now)s AND NOT background"
        cursor.execute(statement, _adapted(id=row.pk))
        return bool(cursor.fetchone())


def finish(row: Reconciled, result: Result) -> None:
    """Store the result and give the lease back. `row` must be as it was loaded just after `acquire`."""
    following = schedule(result, row.failures, timezone.now())
    changes = (
        "lease = '', lease_until = NULL, observed_generation = %(generation)s, failures = %(failures)s, "
        "error = %(error)s, due_at = CASE WHEN due_at < %(due_at)s THEN due_at ELSE COALESCE(%(due_at)s, due_at) END"
    ) + ", background = FALSE" * bool(following.due_at)
    if _update(row, changes, _HELD, generation=row.generation, **vars(following)) and is_due(row):
        queue.notify_workers([row.key])


def hand_back(row: Reconciled) -> None:
    """Give the lease back with the work undone."""
    if _update(row, "lease = '', lease_until = NULL, due_at = %(now)s, background = FALSE", _HELD):
        queue.notify_workers([row.key])


def break_all(model: type[Reconciled]) -> None:
    """Free every lease. Only for a process that knows all earlier workers to be dead, and their messages lost."""
    model._default_manager.exclude(lease="").update(lease="", lease_until=None, due_at=timezone.now(), background=False)
    model._default_manager.exclude(swept_at=None).update(swept_at=None)


class ExpiryWatch:
    """Frees the leases of workers that died or froze, without trusting any wall clock.

    `lease_until` changes with each renewal. A lease has expired when this process has seen the same value for a whole
    `LEASE` on its monotonic clock. The holder measures the same time from just before its renewal, so it has stopped by
    then. Comparing `lease_until` with the time of day would take a live lease after a jump forward, and keep a dead
    lease after a jump back.
    """

    def __init__(self) -> None:
        self._first_seen: dict[type[Reconciled], dict[tuple[int, str, datetime | None], float]] = {}

    def free_abandoned(self, model: type[Reconciled]) -> None:
        """To be called with each sweep. The freed rows are due."""
        rows, earlier, asked = model._default_manager.order_by(), self._first_seen.get(model, {}), time.monotonic()
        held = list(rows.filter(lease_until__gt=queue.ANY_TIME).values_list("pk", "lease", "lease_until"))
        self._first_seen[model] = {lease: earlier.get(lease, time.monotonic()) for lease in held}
        for (pk, token, until), since in self._first_seen[model].items():
            if asked - since > LEASE.total_seconds():
                unchanged = rows.filter(pk=pk, lease=token, lease_until=until)
                unchanged.update(lease="", lease_until=None, due_at=timezone.now(), background=False, swept_at=None)


def _update(row: Reconciled, changes: str, condition: str, **values: Any) -> bool:
    with connection.cursor() as cursor:
        statement = f"UPDATE {row._meta.db_table} SET {changes} WHERE id = %(id)s AND {condition}"
        cursor.execute(statement, _adapted(id=row.pk, lease=row.lease, **values))
        return bool(cursor.rowcount)


def _adapted(**values: Any) -> dict[str, Any]:
    adapt = connection.ops.adapt_datetimefield_value
    return {
        name: adapt(value) if isinstance(value, datetime) else value
        for name, value in (values | {"now": timezone.now()}).items()
    }
