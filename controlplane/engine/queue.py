"""The row is the queue: marking it due, claiming it under a lease, and scheduling what comes next."""

import itertools
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Coalesce, Least
from django.utils import timezone
from kombu.exceptions import OperationalError

from controlplane.celery import RECONCILE, app
from controlplane.engine import outages
from controlplane.engine.models import Reconciled
from controlplane.engine.outcomes import Outcome, schedule

T = TypeVar("T")
LEASE = timedelta(seconds=15)
# A row that stays due is announced again this often, in case its message was lost.
SWEEP_AGAIN_AFTER = timedelta(seconds=10)
# Of one model in one sweep. A long backlog would otherwise keep the workers busy with hearing of it.
MOST_SWEPT = 200


def in_batches(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Pieces small enough for an IN clause."""
    return (items[start : start + size] for start in range(0, len(items), size))


def each_batch(rows: QuerySet[Any, T], field: str, values: Iterable[object]) -> Iterator[T]:
    """The rows whose `field` is among `values`, however many those are."""
    for batch in in_batches(list(values)):
        yield from rows.filter(**{f"{field}__in": batch})


def rows_of(row: Reconciled) -> QuerySet[Any]:
    return type(row)._default_manager.filter(pk=row.pk)


def mark_due(rows: Reconciled | QuerySet[Any], *, at: datetime | None = None, changed: bool = False) -> None:
    """Have rows reconciled, now or `at` a time; an earlier due time stands. `changed` also raises their generation.

    A row that is being reconciled runs again afterwards. Inside a transaction, workers are woken at the commit.
    """
    model = type(rows) if isinstance(rows, Reconciled) else rows.model
    ids = [rows.pk] if isinstance(rows, Reconciled) else sorted(set(rows.order_by().values_list("pk", flat=True)))
    now = timezone.now()
    values = {"due_at": _no_later_than(at or now)} | ({"generation": F("generation") + 1} if changed else {})
    for batch in in_batches(ids):
        model._default_manager.filter(pk__in=batch).update(**values)
    if ids and (at or now) <= now:
        transaction.on_commit(partial(wake, [f"{model._meta.label_lower}:{pk}" for pk in ids]))


def mark_each_due(model: type[Reconciled], times: Mapping[int, datetime], *, changed: bool = False) -> None:
    """`mark_due` with a time of its own for each row, by id."""
    now, rows = timezone.now(), model._default_manager
    later = {pk: time for pk, time in times.items() if time > now}
    for batch in in_batches(sorted(times.keys() - later.keys()), 10_000):
        mark_due(rows.filter(pk__in=batch), changed=changed)
    with transaction.atomic():
        set_times(model, "due_at", later, unless_earlier=True)
        for batch in in_batches(list(later), 10_000) if changed else ():
            rows.filter(pk__in=batch).update(generation=F("generation") + 1)


def set_times(
    model: type[Reconciled], column: str, times: Mapping[int, datetime], *, unless_earlier: bool = False
) -> None:
    """The ORM would compile a CASE with a branch for each row, which takes twenty times as long."""
    adapt = connection.ops.adapt_datetimefield_value
    value = f"CASE WHEN {column} < %(time)s THEN {column} ELSE %(time)s END" if unless_earlier else "%(time)s"
    if times:
        with connection.cursor() as cursor:
            cursor.executemany(
                f"UPDATE {model._meta.db_table} SET {column} = {value} WHERE id = %(id)s",
                [{"id": pk, "time": adapt(times[pk])} for pk in sorted(times)],
            )


def wake(keys: Iterable[str]) -> None:
    """Tell workers to look at rows. If the broker is down, a later sweep will."""
    try:
        for key in keys:
            app.send_task(RECONCILE, [key], ignore_result=True, retry=False)
    except OperationalError as error:
        outages.broker.failed(error)


def claimable(now: datetime) -> Q:
    """Due and free, or abandoned by a worker that died."""
    return Q(due_at__lte=now, lease_until=None) | Q(lease_until__lt=now)


def claim(rows: QuerySet[Any]) -> str | None:
    """Take the lease on one row if it is claimable, and return its token."""
    now, token = timezone.now(), secrets.token_hex(16)
    taken = rows.filter(claimable(now)).update(lease=token, lease_until=now + LEASE, due_at=None, swept_at=None)
    return token if taken else None


def renew(row: Reconciled) -> bool:
    """Extend the lease, and say whether it was still this row's."""
    return bool(rows_of(row).filter(lease=row.lease).update(lease_until=timezone.now() + LEASE))


def finish(row: Reconciled, outcome: Outcome) -> None:
    """Give the lease back. `row` is as it was read after the claim."""
    now = timezone.now()
    following = schedule(outcome, row.failures, now)
    rows_of(row).filter(lease=row.lease).update(
        lease="",
        lease_until=None,
        observed_generation=row.generation,
        failures=following.failures,
        error=following.error,
        due_at=_no_later_than(following.due_at) if following.due_at else F("due_at"),
    )
    if rows_of(row).filter(claimable(timezone.now())).exists():
        wake([row.key])


def hand_back(row: Reconciled) -> None:
    """Give the lease back with the work undone."""
    if rows_of(row).filter(lease=row.lease).update(lease="", lease_until=None, due_at=timezone.now()):
        wake([row.key])


def with_work(models: Sequence[type[Reconciled]]) -> list[type[Reconciled]]:
    """Those that may have claimable rows. It is all that a sweep costs at rest, so it is one query and no ORM."""
    test = "EXISTS (SELECT 1 FROM {0} WHERE due_at <= %s) OR EXISTS (SELECT 1 FROM {0} WHERE lease_until < %s)"
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(test.format(m._meta.db_table) for m in models)}", [now] * 2 * len(models))
        return list(itertools.compress(models, cursor.fetchone()))


def sweep(model: type[Reconciled]) -> None:
    """Wake a worker for each row whose time has come, whose message was lost, or whose worker died."""
    now, rows = timezone.now(), model._default_manager
    unannounced = rows.filter(claimable(now)).exclude(swept_at__gt=now - SWEEP_AGAIN_AFTER)
    in_turn = unannounced.order_by(F("swept_at").asc(nulls_first=True), "due_at")
    if batch := list(in_turn.values_list("pk", flat=True)[:MOST_SWEPT]):
        unannounced.filter(pk__in=batch).update(swept_at=now)
        wake(f"{model._meta.label_lower}:{pk}" for pk in batch)


def break_leases(model: type[Reconciled]) -> None:
    """For a process that knows all earlier workers to be dead, and their messages lost."""
    model._default_manager.exclude(lease="").update(lease="", lease_until=None, due_at=timezone.now())
    model._default_manager.exclude(swept_at=None).update(swept_at=None)


def _no_later_than(time: datetime) -> Least:
    return Least(Coalesce("due_at", Value(time)), Value(time))
