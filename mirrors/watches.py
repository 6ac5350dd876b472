"""The three things that mirroring watches: the hub's APIs, sources, and the places of mirrors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, ClassVar

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.clusters.hub import hub_uid
from controlplane.engine.queue import mark_due
from controlplane.engine.watches import Change, Subscription, Watch
from controlplane.errors import Problem
from controlplane.kube import objects as kube
from controlplane.kube.client import Scope
from controlplane.kube.objects import API_SERVICE, CRD, Place
from controlplane.names import HUB
from mirrors import waking
from mirrors.doubts import compare, may_be_echo, near
from mirrors.models import Catalog, Kind, Mirror, Source
from mirrors.rules import marks
from mirrors.rules.records import OTHERS, OWN

_DISCOVERY_LAG = timedelta(seconds=2)


def _by_kind(changes: Sequence[Change]) -> Iterable[tuple[str, Kind, dict[Place, Change]]]:
    groups: dict[tuple[str, str], dict[Place, Change]] = defaultdict(dict)
    for change in changes:
        groups[change.watch.cluster, change.watch.scope.kind.identity][change.seen.place] = change
    for (cluster, identity), group in groups.items():
        if kind := Kind.objects.filter(identity=identity).first():
            yield cluster, kind, group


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
        return [change for _, kind, group in _by_kind(changes) for change in _notice_sources(kind, group)]

    def known(self, watch: Watch) -> Iterable[Place]:
        return _within(Source.objects.filter(kind__identity=watch.scope.kind.identity), watch.scope)


class Mirrors(_OfKinds):
    """Mirrors by label, and by name the strangers that are in their way."""

    name = "mirrors"
    selector = marks.MIRROR_SELECTOR
    linger = 0.1

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        hub = hub_uid()
        return [change for cluster, kind, group in _by_kind(changes) for change in compare(cluster, kind, group, hub)]

    def known(self, watch: Watch) -> Iterable[Place]:
        rows = Mirror.objects.filter(
            fan_out__cluster=watch.cluster,
            fan_out__source__kind__identity=watch.scope.kind.identity,
            occupant__in=OWN if watch.scope.selector else OTHERS,
        )
        return _within(rows, watch.scope)


def _notice_sources(kind: Kind, changes: dict[Place, Change]) -> Iterable[Change]:
    """Wake each source that is no longer as its row says, and give a row to each new one. Returns those put off."""
    put_off, due, unknown = [], [], dict(changes)
    rows = near(kind.sources.all(), changes).values_list("pk", "version", "lease", "namespace", "name")
    for pk, version, lease, namespace, name in rows:
        change = unknown.pop(Place(namespace, name), None)
        if not change or (change.seen.version == version and not change.seen.gone):
            continue
        if may_be_echo(change, lease):
            put_off.append(change)
        else:
            due.append(pk)
    if due:
        mark_due(Source.objects.filter(pk__in=due))
    for place, change in unknown.items():
        if not change.seen.gone and marks.is_enabled(change.seen.labels):
            with transaction.atomic():
                mark_due(Source.objects.get_or_create(kind=kind, **place._asdict())[0])
    return put_off
