"""Noticing drift: comparing the watcher's events for mirrors with what their rows say."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet

from controlplane.clusters.models import Cluster
from controlplane.engine.db.prepared import prepared
from controlplane.engine.watching.handlers import Change
from controlplane.engine.workqueue.queue import mark_due, mark_ids_due
from controlplane.kube.objects import ObjectKey
from controlplane.kube.watch import WatchEvent
from mirrors.models import FanOut, Kind, Mirror, Source
from mirrors.rules.labels import Origin
from mirrors.rules.records import Ownership


def rows_matching(rows: QuerySet[Any], keys: Iterable[ObjectKey]) -> QuerySet[Any]:
    """The rows with these object keys, and perhaps others: namespaces and names are matched separately."""
    namespaces, names = zip(*keys, strict=True)
    return rows.filter(namespace__in=set(namespaces), name__in=set(names)).order_by()


class _MirrorRow(NamedTuple):
    pk: int
    fan_out: int
    lease: str
    ownership: str
    version: str
    object_key: ObjectKey
    source: ObjectKey

    def agrees_with(self, event: WatchEvent) -> bool:
        if event.gone:
            # A worker with the lease may have created the object that is now gone, and be about to record it as there.
            return self.ownership == Ownership.NOTHING and not self.lease
        if self.ownership == Ownership.OTHER_SOURCE and (origin := _former_origin(event)):
            # The row may be from before that hub was listed as a former hub.
            return self.version == event.version and origin.object_key != self.source
        return self.version == event.version


def _former_origin(event: WatchEvent) -> Origin | None:
    origin = Origin.of(event.labels, event.annotations)
    return origin if origin and origin.hub in settings.FORMER_HUBS else None


def detect_drift(cluster: str, kind: Kind, changes: Mapping[ObjectKey, Change], hub: str) -> Iterable[Change]:
    """Mark as dirty each row that an event contradicts, and create a row for each mirror that has none.

    Returns the changes to look at again later: those that may be the own writes of a reconcile that is still running.
    """
    rows = _rows_at(cluster, kind, changes)
    contradicted = [row for row in rows if not row.agrees_with(changes[row.object_key].event)]
    deferred = {row for row in contradicted if changes[row.object_key].may_be_own_write(row.lease)}
    _mark_dirty([row for row in contradicted if row not in deferred])
    known, unknown = {(row.source, row.object_key) for row in rows}, defaultdict(list)
    for key, change in changes.items():
        origin = None if change.event.gone else Origin.of(change.event.labels, change.event.annotations)
        if origin and origin.hub in (hub, *settings.FORMER_HUBS) and (origin.object_key, key) not in known:
            unknown[origin].append(key)
    for origin, keys in unknown.items():
        _create_rows(cluster, kind, origin.object_key, keys, of_former_hub=origin.hub != hub)
    return [changes[row.object_key] for row in deferred]


def _rows_at(cluster: str, kind: Kind, keys: Mapping[ObjectKey, Change]) -> list[_MirrorRow]:
    namespaces, names = map(set, zip(*keys, strict=True))
    if len(names) == 1:  # The usual case: the echoes of one fan-out's writes.
        columns = _of_one_name(cluster, kind.pk, names.pop(), namespaces)
    else:
        columns = list(_columns(rows_matching(Mirror.objects.all(), keys), cluster, kind.pk))
    rows = (_MirrorRow._make([*values[:5], ObjectKey(*values[5:7]), ObjectKey(*values[7:])]) for values in columns)
    return [row for row in rows if row.object_key in keys]


def _columns(mirrors: QuerySet[Mirror], cluster: str, kind: int) -> QuerySet[Mirror, Any]:
    return mirrors.filter(fan_out__cluster=cluster, fan_out__source__kind=kind).order_by().values_list(
        "pk", "fan_out", "fan_out__lease", "occupant", "version",
        "namespace", "name", "fan_out__source__namespace", "fan_out__source__name",
    )  # fmt: skip


@prepared
def _of_one_name(cluster: str, kind: int, name: str, namespaces: Collection[str]) -> QuerySet[Mirror, Any]:
    """It starts from the cluster's fan-outs, since every cluster of a fleet may have a mirror with the same key."""
    fan_outs = FanOut.objects.filter(cluster=cluster, source__kind=kind)
    return _columns(Mirror.objects.filter(fan_out__in=fan_outs, name=name, namespace__in=namespaces), cluster, kind)


def _mark_dirty(rows: list[_MirrorRow]) -> None:
    if rows:
        with transaction.atomic():
            mark_ids_due(FanOut, {row.fan_out for row in rows})
            Mirror.objects.filter(pk__in=[row.pk for row in rows]).update(doubts=F("doubts") + 1)


@transaction.atomic
def _create_rows(cluster: str, kind: Kind, origin: ObjectKey, keys: list[ObjectKey], *, of_former_hub: bool) -> None:
    if not Cluster.objects.filter(name=cluster).exists():
        return
    # The locks stop a reconciler from deleting the source's or the fan-out's row while mirrors are added to it.
    source = Source.locked_at(kind, origin)
    if of_former_hub and not source.known:
        source.update(awaits_restore=True)
    fan_out, _ = FanOut.objects.select_for_update().get_or_create(source=source, cluster_id=cluster)
    mark_due(source)
    mark_due(fan_out)
    mirrors = [Mirror(fan_out=fan_out, **key._asdict(), found=True, doubts=1) for key in keys]
    Mirror.objects.bulk_create(mirrors, ignore_conflicts=True)
