"""A fan-out's mirror rows, as records."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import Any

import orjson
from django.db import connection

from controlplane.engine.db.prepared import prepared
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.queue import in_batches
from controlplane.kube.objects import ObjectKey
from mirrors.models import FanOut, Mirror
from mirrors.rules.records import Record

_REASON = Record._fields.index("reason")
_TIMES = [Record._fields.index(name) for name in ("retry_at", "repairs_until", "written_at", "changed_at")]
# The key, and the columns that the watcher and the rollout write.
_NOT_UPDATED = ("namespace", "name", "doubts", "assigned")
_TABLE, _WRITTEN = Mirror._meta.db_table, (*Record._fields, "fan_out_id")
# The ORM's bulk upsert spends most of its time compiling each value of each row.
_UPSERT = (
    f"INSERT INTO {_TABLE} ({', '.join(_WRITTEN)}) {{rows}} ON CONFLICT (fan_out_id, namespace, name) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in Record._fields if name not in _NOT_UPDATED)
)
_UPSERT_ONE = _UPSERT.format(rows=f"VALUES ({', '.join(['%s'] * len(_WRITTEN))})")
# PostgreSQL would parse and plan the statement anew for each row, so it gets all the rows as one JSON array.
_UPSERT_ALL = _UPSERT.format(rows=f"SELECT {', '.join(_WRITTEN)} FROM json_populate_recordset(NULL::{_TABLE}, %s)")
_COLUMNS = Mirror.objects.order_by().values_list(*Record._fields)
_all_rows = prepared(lambda fan_out: _COLUMNS.filter(fan_out=fan_out))
_rows_in = prepared(lambda fan_out, namespaces: _COLUMNS.filter(fan_out=fan_out, namespace__in=namespaces))


def record_of(mirror: Mirror) -> Record:
    return Record._make(getattr(mirror, name) for name in Record._fields)


def records_of(fan_out: FanOut, namespaces: Collection[str] | None = None) -> dict[ObjectKey, Record]:
    rows = _all_rows(fan_out.pk) if namespaces is None else _rows_in(fan_out.pk, namespaces)
    return {record.object_key: record for record in map(Record._make, rows)}


class MirrorStore:
    def __init__(self, fan_out: FanOut, context: ReconcileContext, namespaces: Collection[str] | None) -> None:
        self.records = records_of(fan_out, namespaces)
        self._fan_out = fan_out
        self._context = context

    def save(self, results: Iterable[tuple[ObjectKey, Record | None]]) -> None:
        """Store each record, or delete the row for None. Raises `LeaseLost` unless this worker holds the lease."""
        kept, forgotten = dict[ObjectKey, list[Any]](), dict[str, list[str]]()
        adapt = connection.ops.adapt_datetimefield_value
        for key, record in results:
            if record:
                self.records[key] = record
                kept[key] = self._row(record, adapt)
            else:
                self.records.pop(key, None)
                forgotten.setdefault(key.name, []).append(key.namespace)
        if kept or forgotten:
            with self._context.writing():
                _upsert(list(kept.values()))
                for name, namespaces in forgotten.items():
                    for batch in in_batches(namespaces):
                        self._fan_out.mirrors.filter(name=name, namespace__in=batch).delete()

    def _row(self, record: Record, adapt: Callable[[datetime], object]) -> list[Any]:
        row: list[Any] = [*record, self._fan_out.pk]
        # A reason may quote an annotation, and PostgreSQL stores no NUL.
        row[_REASON] = record.reason.replace("\x00", "")
        for index in _TIMES:
            row[index] = row[index] and adapt(row[index])
        return row


def _upsert(rows: list[list[Any]]) -> None:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql" and rows:
            cursor.execute(
                _UPSERT_ALL, [orjson.dumps([dict(zip(_WRITTEN, row, strict=True)) for row in rows]).decode()]
            )
        else:
            cursor.executemany(_UPSERT_ONE, rows)
