"""Enqueueing sources for the watcher's events, and creating the rows of new sources."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.engine.db.prepared import prepared
from controlplane.engine.watching.handlers import Change
from controlplane.engine.workqueue.queue import mark_due, mark_ids_due
from controlplane.kube.objects import ObjectKey
from controlplane.kube.watch import WatchEvent
from mirrors.models import Kind, Source
from mirrors.rules.dialects import Dialect, ObjectMeta, enabled_dialects


class _Row(NamedTuple):
    pk: int
    namespace: str
    name: str
    version: str
    digest: str
    lease: str
    background: bool


@prepared
def _rows_named(kind: int, names: Collection[str]) -> QuerySet[Source, Any]:
    rows = Source.objects.filter(kind=kind, name__in=names).order_by()
    return rows.values_list(*_Row._fields)


def _is_news(row: _Row, event: WatchEvent) -> bool:
    """A large apply leaves many sources waiting for their first read, and their watch then lists them all."""
    if not row.lease and ((row.background and not row.digest) or (event.gone and not row.version)):
        return False
    return event.gone or event.version != row.version


def handle(kind: Kind, changes: Mapping[ObjectKey, Change]) -> Iterable[Change]:
    """Enqueue each source whose object differs from its row, and create a row for each new source.

    Returns the changes to look at again later: those that may be the own writes of a reconcile that is still running.
    """
    deferred, due, unknown = [], [], dict(changes)
    for row in map(_Row._make, _rows_named(kind.pk, {key.name for key in changes})):
        change = unknown.pop(ObjectKey(row.namespace, row.name), None)
        if not change or not _is_news(row, change.event):
            continue
        if change.may_be_own_write(row.lease):
            deferred.append(change)
        else:
            due.append(row.pk)
    if due:
        with transaction.atomic():
            Source.objects.filter(pk__in=due, noticed_at=None).update(noticed_at=timezone.now())
            mark_ids_due(Source, due)
    dialects = enabled_dialects(settings.DIALECTS, kind.served)
    for change in unknown.values():
        _create_if_source(kind, change.event, dialects)
    return deferred


def _create_if_source(kind: Kind, event: WatchEvent, dialects: list[Dialect]) -> None:
    dialect = next((each for each in dialects if each.claims(ObjectMeta(event.labels, event.annotations))), None)
    if dialect and not event.gone:
        values = {"dialect": dialect.name, "noticed_at": timezone.now()}
    elif not dialect and (event.gone or event.terminating) and any(each.label in event.labels for each in dialects):
        # Not a source, but it needs a reconcile: our finalizer may hold it, or it may have another dialect's label now.
        values = {"known": False}
    else:
        return
    with transaction.atomic():
        mark_due(Source.objects.get_or_create(kind=kind, **event.object_key._asdict(), defaults=values)[0])
