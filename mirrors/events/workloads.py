"""Keeping a row for each workload that refers to a Secret or a ConfigMap, and enqueueing those that need a restart.

Only clusters where some source has `restart-consumers`, and a policy allows it, are watched.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.engine.models import WatchRequest
from controlplane.engine.watching.handlers import Change, Subscription, Watch
from controlplane.engine.workqueue.queue import each_batch, mark_ids_due
from controlplane.errors import Problem
from controlplane.kube.objects import ObjectKey
from controlplane.kube.watch import Extractor
from mirrors.consumers.stored import SUBSCRIPTION, RestartingMirrors, policy_check, wants_restarts, workload_watch
from mirrors.events.drift import rows_matching
from mirrors.models import FanOut, Mirror, Source, Workload
from mirrors.rules.policy import Policy
from mirrors.rules.records import Record
from mirrors.rules.restarts import observed
from mirrors.rules.workloads import WORKLOAD_KINDS, WorkloadFacts, facts_of

# Sent with `source_ids` when what `consumers_of` says of those sources may have changed.
consumers_changed = Signal()
# A restart waits this long, so that mirrors that change together cause one restart.
_SETTLING = timedelta(seconds=1)
_ATTEMPT_FIELDS = ("attempt_digest", "attempt_for", "attempt_version", "was_failing")


class WorkloadEvents(Subscription):
    name = SUBSCRIPTION
    linger = 0.2

    @classmethod
    def extractor(cls) -> Extractor:
        return facts_of

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        groups: dict[Watch, dict[ObjectKey, WorkloadFacts | None]] = defaultdict(dict)
        for change in changes:
            groups[change.watch][change.event.object_key] = None if change.event.gone else change.event.facts
        for watch, seen in groups.items():
            if cluster := Cluster.objects.filter(name=watch.cluster).first():
                _handle(cluster, watch.scope.kind.kind, seen)
        return ()

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        rows = Workload.objects.filter(cluster=watch.cluster, kind=watch.scope.kind.kind)
        return list(map(ObjectKey._make, rows.values_list("namespace", "name")))

    def synced(self, watch: Watch) -> None:
        if cluster := Cluster.objects.filter(name=watch.cluster).first():
            for_clusters([cluster])
            _report(watch)

    def failed(self, watch: Watch, error: Problem) -> None:
        _report(watch)


def watches_for(fan_out: FanOut, policies: Iterable[Policy]) -> list[Watch]:
    if wants_restarts(fan_out.source) and policy_check(fan_out.source, fan_out.cluster, policies).may_restart_any:
        return [workload_watch(fan_out.cluster_id, kind) for kind in WORKLOAD_KINDS.values()]
    return []


def enqueue_restarts(cluster: Cluster, records: Iterable[Record]) -> None:
    """Enqueue the workloads that need a restart for these mirrors, whose rows must be committed."""
    if namespaces := {record.namespace for record in records if record.changed_at}:
        _enqueue_restarts_in(cluster, namespaces)


def for_clusters(clusters: Sequence[Cluster], **_: object) -> None:
    """Enqueue the restarts that became overdue while a cluster was paused, unreachable or unwatched."""
    with_workloads = Workload.objects.filter(cluster__in=clusters).order_by().values_list("cluster", flat=True)
    names = set(with_workloads.distinct())
    for cluster in (cluster for cluster in clusters if cluster.name in names):
        changed = Mirror.objects.filter(fan_out__cluster=cluster).exclude(changed_at=None).order_by()
        _enqueue_restarts_in(cluster, set(changed.values_list("namespace", flat=True).distinct()))


def forget_unwatched() -> None:
    watched = WatchRequest.objects.filter(subscription=SUBSCRIPTION).values("cluster")
    Workload.objects.exclude(cluster__in=watched).delete()


def _enqueue_restarts_in(cluster: Cluster, namespaces: Collection[str]) -> None:
    _enqueue(RestartingMirrors(cluster, namespaces), each_batch(cluster.workloads.all(), "namespace", namespaces))


def _enqueue(mirrors: RestartingMirrors, workloads: Iterable[Workload]) -> None:
    owing = [row.pk for row in workloads if row.record.owed(mirrors.changes(row.namespace, row.references))]
    mark_ids_due(Workload, owing, at=timezone.now() + _SETTLING)


def _handle(cluster: Cluster, kind: str, seen: Mapping[ObjectKey, WorkloadFacts | None]) -> None:
    """Rows are committed before mirrors are read, and a fan-out does the reverse. So one of the two sees the other."""
    before, after = _store(cluster, kind, seen)
    mirrors = RestartingMirrors(cluster, {key.namespace for key in seen})
    _enqueue(mirrors, (row for row in after if not row.problem))  # A restart that failed has its backoff.
    sources, troubled = set(), set()
    for row in (*before, *after):
        used = {source.pk for _, _, source in mirrors.used_by(row.namespace, row.references)}
        sources |= used
        troubled |= used if row.problem else set()
    mark_ids_due(Source, troubled)
    if sources:
        consumers_changed.send(Workload, source_ids=sources)


@transaction.atomic
def _store(
    cluster: Cluster, kind: str, seen: Mapping[ObjectKey, WorkloadFacts | None]
) -> tuple[list[Workload], list[Workload]]:
    """Returns the rows as they were, and as they are."""
    stored = rows_matching(cluster.workloads.filter(kind=kind), seen)
    rows = {row.object_key: row for row in stored if row.object_key in seen}
    before = [
        Workload(namespace=row.namespace, references=row.references, problem=row.problem) for row in rows.values()
    ]
    kept, new, gone = [], [], []
    for key, facts in seen.items():
        row = rows.get(key)
        if row and facts and row.uid == facts.uid:
            values = observed(row.record, facts)._asdict()
            row.update(**{field: value for field, value in values.items() if field not in _ATTEMPT_FIELDS})
            kept.append(row)
            continue
        if row:
            gone.append(row.pk)
        if facts:
            new.append(Workload(cluster=cluster, kind=kind, **key._asdict(), **observed(None, facts)._asdict()))
    Workload.objects.filter(pk__in=gone).delete()
    return before, kept + Workload.objects.bulk_create(new)


def _report(watch: Watch) -> None:
    """A source's reason names a watch that is refused, and its consumers are unknown while a watch is down."""
    rows = Source.objects.filter(fan_outs__cluster=watch.cluster, options__has_key="restart-consumers")
    sources = set(rows.values_list("pk", flat=True))
    mark_ids_due(Source, sources)
    consumers_changed.send(Workload, source_ids=sources)
