"""Marking rows as due, and telling workers about them. The workers' side of the queue is in `leases`."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone
from kombu.exceptions import OperationalError

from controlplane.celery import RECONCILE, RECONCILE_MANY, app
from controlplane.engine.db import outages
from controlplane.engine.models import Reconciled

T = TypeVar("T")
# A row that stays due is announced again this often, in case its message was lost.
SWEEP_AGAIN_AFTER = timedelta(seconds=10)
# The most rows of one model that one sweep announces. Messages about a long backlog would otherwise swamp the workers.
MOST_SWEPT = 200
_MOST_IN_FOREGROUND = 50
# Most rows of a burst only join a queue, which is not worth a message each.
_MOST_SINGLE_MESSAGES, _KEYS_PER_MESSAGE = 16, 100
# SQLite searches an index for a comparison with this, whereas IS NOT NULL may scan the table.
ANY_TIME = datetime(1, 1, 2, tzinfo=UTC)


def in_batches(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Pieces small enough for an IN clause."""
    return (items[start : start + size] for start in range(0, len(items), size))


def each_batch(rows: QuerySet[Any, T], field: str, values: Iterable[object]) -> Iterator[T]:
    """The rows whose `field` is among `values`, however many those are."""
    for batch in in_batches(list(values)):
        yield from rows.filter(**{f"{field}__in": batch})


def rows_of(row: Reconciled) -> QuerySet[Any]:
    return type(row)._default_manager.filter(pk=row.pk)


def mark_due(
    rows: Reconciled | QuerySet[Any], *, at: datetime | None = None, changed: bool = False, background: bool = False
) -> None:
    """Have rows reconciled, now or `at` a time; an earlier due time stands. `changed` also raises their generation.

    A row that is being reconciled runs again afterwards. Inside a transaction, workers are notified at the commit.
    `background` work waits for all other work, until the row is marked due without it.
    """
    model = type(rows) if isinstance(rows, Reconciled) else rows.model
    ids = [rows.pk] if isinstance(rows, Reconciled) else set(rows.order_by().values_list("pk", flat=True))
    mark_ids_due(model, ids, at=at, changed=changed, background=background)


def mark_ids_due(
    model: type[Reconciled],
    ids: Collection[int],
    *,
    at: datetime | None = None,
    changed: bool = False,
    background: bool = False,
) -> None:
    now = timezone.now()
    for batch in in_batches(sorted(ids), 10_000):
        statement = f"{_marking(model, changed, background)} WHERE id IN ({', '.join(['%s'] * len(batch))})"
        with connection.cursor() as cursor:
            cursor.execute(statement, [_adapted(at or now)] * (2 + background) + list(batch))
    if ids and (at or now) <= now and not background:
        transaction.on_commit(partial(notify_workers, _keys(model, ids)))


def mark_each_due(model: type[Reconciled], times: Mapping[int, datetime], *, changed: bool = False) -> None:
    """`mark_due` with a separate time for each row's id."""
    now = timezone.now()
    later = {pk: time for pk, time in times.items() if time > now}
    mark_ids_due(model, times.keys() - later.keys(), changed=changed)
    _each(f"{_marking(model, changed)} WHERE id = %s", [(time, time, pk) for pk, time in _adapted_items(later)])


def set_times(model: type[Reconciled], column: str, times: Mapping[int, datetime]) -> None:
    """Store a separate time in `column` for each row's id."""
    statement = f"UPDATE {model._meta.db_table} SET {column} = %s WHERE id = %s"
    _each(statement, [(time, pk) for pk, time in _adapted_items(times)])


def notify_workers(keys: Iterable[str]) -> None:
    """Tell workers to look at rows. If the broker is down, a later sweep tells them."""
    listed = list(keys)
    task, size = (RECONCILE_MANY, _KEYS_PER_MESSAGE) if len(listed) > _MOST_SINGLE_MESSAGES else (RECONCILE, 1)
    try:
        for batch in in_batches(listed, size):
            app.send_task(task, batch, ignore_result=True, retry=False)
    except OperationalError as error:
        outages.broker.failed(error)


def claimable(now: datetime) -> Q:
    """The rows whose lease a worker may take: those that are due, and that no other worker has."""
    return Q(due_at__lte=now, lease_until=None)


def with_work(models: Sequence[type[Reconciled]]) -> list[type[Reconciled]]:
    """The models that have due or leased rows. At rest a sweep does nothing else, so this is one query without ORM."""
    test = "EXISTS (SELECT 1 FROM {0} WHERE due_at <= %s) OR EXISTS (SELECT 1 FROM {0} WHERE lease_until > %s)"
    now = _adapted(timezone.now())
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {', '.join(test.format(m._meta.db_table) for m in models)}",
            [now, _adapted(ANY_TIME)] * len(models),
        )
        return list(itertools.compress(models, cursor.fetchone()))


def sweep(model: type[Reconciled], is_queued: Callable[[str], bool] = lambda _key: False) -> None:
    """Notify a worker of each row whose time has come, or whose message was lost, unless it `is_queued` here."""
    now, rows = timezone.now(), model._default_manager
    # A `swept_at` far in the future was written before the clock was set back.
    unannounced = rows.filter(claimable(now), background=False).exclude(
        swept_at__gt=now - SWEEP_AGAIN_AFTER, swept_at__lt=now + SWEEP_AGAIN_AFTER
    )
    in_turn = unannounced.order_by(F("swept_at").asc(nulls_first=True), "due_at")
    if batch := list(in_turn.values_list("pk", flat=True)[:MOST_SWEPT]):
        unannounced.filter(pk__in=batch).update(swept_at=now)
        notify_workers(itertools.filterfalse(is_queued, _keys(model, batch)))


def background_keys(model: type[Reconciled]) -> list[str]:
    """The background rows that have been due the longest."""
    rows = model._default_manager.filter(claimable(timezone.now()), background=True).order_by("due_at")
    return _keys(model, rows.values_list("pk", flat=True)[:MOST_SWEPT])


def is_bulk(count: int) -> bool:
    """Whether one decision concerns so many rows that they should be background work."""
    return count > _MOST_IN_FOREGROUND


def _keys(model: type[Reconciled], ids: Iterable[int]) -> list[str]:
    return [f"{model._meta.label_lower}:{pk}" for pk in ids]


def _marking(model: type[Reconciled], changed: bool, background: bool = False) -> str:
    """An UPDATE whose every parameter is the due time. The ORM would cost ten to twenty times as much."""
    return (
        f"UPDATE {model._meta.db_table} SET due_at = CASE WHEN due_at < %s THEN due_at ELSE %s END, "
        f"background = {'CASE WHEN due_at <= %s THEN background ELSE TRUE END' if background else 'FALSE'}, "
        f"generation = generation + {int(changed)}"
    )


def _each(statement: str, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.executemany(statement, rows)


def _adapted(time: datetime) -> Any:
    return connection.ops.adapt_datetimefield_value(time)


def _adapted_items(times: Mapping[int, datetime]) -> list[tuple[int, Any]]:
    return [(pk, _adapted(times[pk])) for pk in sorted(times)]
