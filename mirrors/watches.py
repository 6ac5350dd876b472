"""The three things that mirroring watches: the hub's APIs, sources, and the places of mirrors."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, ClassVar

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from controlplane.clusters.hub import hub_uid
from controlplane.clusters.models import Cluster
from controlplane.engine.queue import mark_due
from controlplane.engine.watches import Change, Subscription, Watch
from controlplane.errors import Problem
from controlplane.kube import objects as kube
from controlplane.kube.client import Scope
from controlplane.kube.objects import API_SERVICE, CRD, Place
from controlplane.names import HUB
from mirrors import waking
from mirrors.models import Catalog, FanOut, Kind, Mirror, Source
from mirrors.rules import marks
from mirrors.rules.records import OTHERS, OWN, Occupant

# Our own write can come back before its row is saved. So while the writer runs, a change that its row doesn't explain
# is put off, for at most this many seconds.
_ECHO_SECONDS = 3
_DISCOVERY_LAG = timedelta(seconds=2)


def _may_be_echo(change: Change, lease: str) -> bool:
    return bool(lease) and time.monotonic() - change.at < _ECHO_SECONDS


def _by_kind(changes: Sequence[Change]) -> Iterable[tuple[str, Kind, dict[Place, Change]]]:
    groups: dict[tuple[str, str], dict[Place, Change]] = defaultdict(dict)
    for change in changes:
        groups[change.watch.cluster, change.watch.scope.kind.identity][change.seen.place] = change
    for (cluster, identity), group in groups.items():
        if kind := Kind.objects.filter(identity=identity).first():
            yield cluster, kind, group


def _at(rows: QuerySet[Any], places: Iterable[Place]) -> QuerySet[Any]:
    """The rows at these places, and perhaps some others."""
    namespaces, names = zip(*places, strict=True)
    return rows.filter(namespace__in=set(namespaces), name__in=set(names)).order_by()


def _within(rows: QuerySet[Any], scope: Scope) -> list[Place]:
    narrowing = {field: value for field, value in (("namespace", scope.namespace), ("name", scope.name)) if value}
    return [Place(*row) for row in rows.filter(**narrowing).order_by().values_list("namespace", "name")]


class Apis(Subscription):
    name = "apis"
    linger = 0.2
    always = (Scope(CRD), Scope(API_SERVICE))

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        Catalog.objects.update(unsettled_until=timezone.now() + _DISCOVERY_LAG)
        waking.catalog()
        return ()

    def synced(self, watch: Watch) -> None:
        waking.catalog()


class _OfKinds(Subscription):
    """A kind's registration state follows how its watches on the hub are doing."""

    selector: ClassVar[str]

    @classmethod
    def by_label(cls, kind: kube.Kind, cluster: str = HUB) -> Watch:
        return cls.on(cluster, Scope(kind, selector=cls.selector))

    def synced(self, watch: Watch) -> None:
        if watch.cluster == HUB and watch.scope.selector:
            mark_due(Kind.objects.filter(identity=watch.scope.kind.identity))

    def failed(self, watch: Watch, error: Problem) -> None:
        _OfKinds.synced(self, watch)
        if watch.cluster == HUB and getattr(error, "not_served", False):
            waking.catalog()


class Sources(_OfKinds):
    """By label, and by name for those that have none."""

    name = "sources"
    selector = marks.SOURCE_SELECTOR
    linger = 0.01

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        deferred, due = [], []
        for _, kind, group in _by_kind(changes):
            for pk, version, lease, *place in _at(kind.sources.all(), group).values_list(
                "pk", "version", "lease", "namespace", "name"
            ):
                change = group.pop(Place(*place), None)
                if change and (change.seen.gone or change.seen.version != version):
                    deferred.append(change) if _may_be_echo(change, lease) else due.append(pk)
            for place, change in group.items():
                if not change.seen.gone and marks.is_enabled(change.seen.labels):
                    with transaction.atomic():
                        mark_due(Source.objects.get_or_create(kind=kind, **place._asdict())[0])
        if due:
            mark_due(Source.objects.filter(pk__in=due))
        return deferred

    def known(self, watch: Watch) -> Iterable[Place]:
        return _within(Source.objects.filter(kind__identity=watch.scope.kind.identity), watch.scope)


class Mirrors(_OfKinds):
    """Mirrors by label, and by name the strangers that are in their way."""

    name = "mirrors"
    selector = marks.MIRROR_SELECTOR
    linger = 0.1

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        hub = hub_uid()
        return [change for cluster, kind, group in _by_kind(changes) for change in _compare(cluster, kind, group, hub)]

    def known(self, watch: Watch) -> Iterable[Place]:
        rows = Mirror.objects.filter(
            fan_out__cluster=watch.cluster,
            fan_out__source__kind__identity=watch.scope.kind.identity,
            occupant__in=OWN if watch.scope.selector else OTHERS,
        )
        return _within(rows, watch.scope)


def _compare(cluster: str, kind: Kind, changes: dict[Place, Change], hub: str) -> Iterable[Change]:
    """Doubt each row that a change contradicts, and give a row to each mirror that has none."""
    rows = _at(Mirror.objects.filter(fan_out__cluster=cluster, fan_out__source__kind=kind), changes)
    doubted, deferred, accounted = {}, {}, set()
    for pk, fan_out, lease, occupant, version, *names in rows.values_list(
        "pk", "fan_out", "fan_out__lease", "occupant", "version",
        "namespace", "name", "fan_out__source__namespace", "fan_out__source__name",
    ):  # fmt: skip
        place = Place(*names[:2])
        if not (change := changes.get(place)):
            continue
        accounted.add((place, Place(*names[2:])))
        expected = occupant == Occupant.NOTHING if change.seen.gone else version == change.seen.version
        if not expected and _may_be_echo(change, lease):
            deferred[place] = change
        elif not expected:
            doubted[pk] = fan_out
    found = defaultdict(list)
    for place, change in changes.items():
        origin = None if change.seen.gone else marks.Origin.of(change.seen.labels, change.seen.annotations)
        if origin and origin.hub == hub and (place, origin.place) not in accounted:
            found[origin.place].append(place)
    if doubted or found:
        with transaction.atomic():
            mark_due(FanOut.objects.filter(pk__in=doubted.values()))
            Mirror.objects.filter(pk__in=doubted).update(doubts=F("doubts") + 1)
            for source, places in found.items() if Cluster.objects.filter(name=cluster).exists() else ():
                _rebuild(cluster, kind, source, places)
    return deferred.values()


def _rebuild(cluster: str, kind: Kind, origin: Place, places: list[Place]) -> None:
    source, _ = Source.objects.get_or_create(kind=kind, **origin._asdict(), defaults={"known": False})
    fan_out, _ = FanOut.objects.get_or_create(source=source, cluster_id=cluster)
    mark_due(source)
    mark_due(fan_out)
    mirrors = [Mirror(fan_out=fan_out, **place._asdict(), found=True, doubts=1) for place in places]
    Mirror.objects.bulk_create(mirrors, ignore_conflicts=True)
