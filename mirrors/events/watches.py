"""The three things that mirroring watches: the hub's APIs, sources, and mirrors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.clusters.hub import hub_uid
from controlplane.engine.db.prepared import prepared
from controlplane.engine.watching.handlers import Change, Subscription, Watch
from controlplane.engine.workqueue.queue import ANY_TIME, mark_due
from controlplane.errors import Problem
from controlplane.kube import objects as kube
from controlplane.kube.client import Scope
from controlplane.kube.objects import API_SERVICE, CRD, ObjectKey
from controlplane.names import HUB
from mirrors.events import enqueue, pulls
from mirrors.events.drift import detect_drift
from mirrors.events.sources import handle
from mirrors.models import Catalog, FanOut, Kind, Mirror, Pull, Source
from mirrors.rules.dialects import DIALECTS, enabled_dialects
from mirrors.rules.labels import MIRROR_SELECTOR
from mirrors.rules.records import OTHERS, OWN

_DISCOVERY_LAG = timedelta(seconds=2)
_kinds_with = prepared(lambda identity: Kind.objects.filter(identity=identity))
_running_fan_outs = prepared(
    lambda cluster, identity: FanOut.objects.filter(
        lease_until__gt=ANY_TIME, cluster=cluster, source__kind__identity=identity
    ).values_list("pk", flat=True)[:1]
)


def _mirrors(cluster: str, identity: str, occupants: Sequence[str]) -> QuerySet[Mirror]:
    rows = Mirror.objects.filter(fan_out__cluster=cluster, fan_out__source__kind__identity=identity)
    return rows.filter(occupant__in=occupants).order_by()


_own_keys = prepared(lambda cluster, identity: _mirrors(cluster, identity, OWN).values_list("namespace", "name"))


def _by_kind(changes: Sequence[Change]) -> Iterable[tuple[str, Kind, dict[ObjectKey, Change]]]:
    groups: dict[tuple[str, str], dict[ObjectKey, Change]] = defaultdict(dict)
    for change in changes:
        groups[change.watch.cluster, change.watch.scope.kind.identity][change.event.object_key] = change
    for (cluster, identity), group in groups.items():
        if kind := next(iter(_kinds_with(identity)), None):
            yield cluster, kind, group


def _keys_in_scope(rows: QuerySet[Any], scope: Scope) -> list[ObjectKey]:
    narrowing = {field: value for field, value in (("namespace", scope.namespace), ("name", scope.name)) if value}
    return [ObjectKey(*row) for row in rows.filter(**narrowing).order_by().values_list("namespace", "name")]


class ApiEvents(Subscription):
    name = "apis"
    linger = 0.2
    always = (Scope(CRD), Scope(API_SERVICE))

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        Catalog.objects.update(unsettled_until=timezone.now() + _DISCOVERY_LAG)
        enqueue.catalog()
        return ()

    def synced(self, watch: Watch) -> None:
        enqueue.catalog()


class _KindSubscription(Subscription):
    """Enqueues a kind when one of its watches on the hub syncs or fails, since the kind's state reports that."""

    def synced(self, watch: Watch) -> None:
        if watch.cluster == HUB and not watch.scope.name:
            mark_due(Kind.objects.filter(identity=watch.scope.kind.identity))

    def failed(self, watch: Watch, error: Problem) -> None:
        _KindSubscription.synced(self, watch)
        if watch.cluster == HUB and getattr(error, "not_served", False):
            enqueue.catalog()


class SourceEvents(_KindSubscription):
    """Sources, and the objects that pull them. A source that a MirrorSource declares is watched by name."""

    name = "sources"
    linger = 0.01

    @classmethod
    def of_kind(cls, kind: kube.Kind) -> list[Watch]:
        """A watch for each enabled dialect's label or, if a dialect has no label, one for the whole kind's metadata."""
        labels = [dialect.label for dialect in enabled_dialects(settings.DIALECTS, kind)]
        return [cls.on(HUB, Scope(kind, selector=label)) for label in (labels if all(labels) else [""])]

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        return [
            change
            for _, kind, group in _by_kind(changes)
            for change in (*pulls.handle(kind, group), *handle(kind, group))
        ]

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        scope = watch.scope
        sources = Source.objects.filter(kind__identity=scope.kind.identity)
        if scope.selector:
            labelled = [name for name, dialect in DIALECTS.items() if dialect.label == scope.selector]
            return _keys_in_scope(sources.filter(dialect__in=labelled), scope)
        return _keys_in_scope(sources, scope) + _keys_in_scope(
            Pull.objects.filter(kind__identity=scope.kind.identity), scope
        )


class MirrorEvents(_KindSubscription):
    """Mirrors, watched by label, and other objects that have a mirror's name, watched by that name."""

    name = "mirrors"
    linger = 0.4

    @classmethod
    def by_label(cls, kind: kube.Kind, cluster: str = HUB) -> Watch:
        return cls.on(cluster, Scope(kind, selector=MIRROR_SELECTOR))

    @classmethod
    def is_writing(cls, watch: Watch) -> Callable[[], bool]:
        return lambda: bool(_running_fan_outs(watch.cluster, watch.scope.kind.identity))

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        hub = hub_uid()
        return [
            change for cluster, kind, group in _by_kind(changes) for change in detect_drift(cluster, kind, group, hub)
        ]

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        scope = watch.scope
        if scope.selector and not (scope.namespace or scope.name):  # Every seed has this watch.
            return list(map(ObjectKey._make, _own_keys(watch.cluster, scope.kind.identity)))
        return _keys_in_scope(_mirrors(watch.cluster, scope.kind.identity, OWN if scope.selector else OTHERS), scope)
