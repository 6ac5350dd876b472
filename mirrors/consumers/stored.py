"""What the database knows of consumers: the workloads of clusters where some source has `restart-consumers`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from django.utils.functional import cached_property

from controlplane.clusters.models import Cluster
from controlplane.engine.models import WatchStatus
from controlplane.engine.watching.handlers import Watch
from controlplane.engine.workqueue.queue import each_batch
from controlplane.kube.client import Scope
from controlplane.kube.objects import Kind
from mirrors.models import FanOut, Mirror, MirrorPolicy, Source, Workload
from mirrors.rules.consumers import Consumer, RestartState, restart_state, runs_change
from mirrors.rules.desired import Mode
from mirrors.rules.dialects.parsing import parse_options
from mirrors.rules.policy import Policy, PolicyCheck
from mirrors.rules.records import MirrorState, Ownership
from mirrors.rules.restarts import DataChange
from mirrors.rules.workloads import DEPLOYMENT, WORKLOAD_KINDS, reference

SUBSCRIPTION = "workloads"


def workload_watch(cluster: str, kind: Kind) -> Watch:
    return Watch(SUBSCRIPTION, cluster, Scope(kind))


def watch_statuses(clusters: Iterable[str]) -> dict[tuple[str, str], WatchStatus]:
    """By cluster and kind. A watch that is starting, or that nobody asks for, is left out."""
    keys = {workload_watch(name, kind).key: (name, kind.kind) for name in clusters for kind in WORKLOAD_KINDS.values()}
    return {keys[status.key]: status for status in each_batch(WatchStatus.objects.all(), "key", keys)}


def watched(clusters: Iterable[str]) -> set[tuple[str, str]]:
    """The clusters and kinds whose Workload rows are up to date."""
    return {key for key, status in watch_statuses(clusters).items() if not status.problem}


def wants_restarts(source: Source) -> bool:
    return "restart-consumers" in source.options and parse_options(source.options).restart_consumers


def policy_check(source: Source, cluster: Cluster, policies: Iterable[Policy]) -> PolicyCheck:
    return PolicyCheck(policies, source.kind.served, source.namespace, cluster.all_labels)


def stored_policies() -> list[Policy]:
    return [row.policy for row in MirrorPolicy.objects.all()]


def change_of(mirror: Mirror) -> DataChange | None:
    last_good = mirror.changed_before if mirror.assigned else None
    return DataChange(mirror.changed_version, mirror.changed_at, last_good) if mirror.changed_at else None


def is_as_written(mirror: Mirror) -> bool:
    """False while the object may hold someone else's data, such as a hand edit during a pause."""
    return bool(mirror.digest) and mirror.doubts == mirror.doubts_settled


def consumer_of(workload: Workload, used: str, mirror: Mirror) -> Consumer:
    """`used` is the reference that names `mirror`."""
    record, change = workload.record, change_of(mirror)
    state, message = restart_state(record, used, change)
    current = runs_change(record, used, change) if change else None
    # Only a Deployment's status tells a new template from another edit that was made before the watch began.
    if not change and workload.kind == DEPLOYMENT.kind and mirror.written_at and record.started_at > mirror.written_at:
        current = runs_change(record, used, DataChange(0, mirror.written_at))
    # The later write may have been a repair, and then these pods started with the data that it undid.
    predates_write = change and mirror.written_at and change.at < record.started_at < mirror.written_at
    if current and (predates_write or not is_as_written(mirror)):
        current = None
    if state is RestartState.PENDING and workload.problem:
        message = workload.problem
    return Consumer(workload.cluster_id, workload.namespace, workload.kind, workload.name, current, state, message)


def workloads_by_use(
    clusters: Collection[str], namespaces: Iterable[str]
) -> dict[tuple[str, str, str], list[Workload]]:
    """By cluster, namespace and reference."""
    found = defaultdict(list)
    for workload in each_batch(Workload.objects.filter(cluster__in=clusters), "namespace", set(namespaces)):
        for used in workload.references:
            found[workload.cluster_id, workload.namespace, used].append(workload)
    return found


def consumers_of(source: Source, **filters: object) -> dict[int, list[Consumer] | None]:
    """By the id of each mirror, the workloads that `restart-consumers` looks after, or None while those are unknown."""
    mirrors = list(Mirror.objects.filter(fan_out__source=source, **filters).order_by())
    if not wants_restarts(source):
        return {mirror.pk: [] for mirror in mirrors}
    clusters = {fan_out.pk: fan_out.cluster for fan_out in source.fan_outs.select_related("cluster")}
    policies, names = stored_policies(), [cluster.name for cluster in clusters.values()]
    checks = {pk: policy_check(source, cluster, policies) for pk, cluster in clusters.items()}
    known, workloads = watched(names), workloads_by_use(names, (mirror.namespace for mirror in mirrors))
    kind = source.kind.served.kind

    def consumers(mirror: Mirror) -> list[Consumer] | None:
        cluster, used = clusters.get(mirror.fan_out_id), reference(kind, mirror.name)
        if cluster and not checks[mirror.fan_out_id].grant(mirror.namespace).may_restart:
            return []
        if not cluster or any((cluster.name, each) not in known for each in WORKLOAD_KINDS):
            return None
        return [consumer_of(row, used, mirror) for row in workloads.get((cluster.name, mirror.namespace, used), ())]

    return {mirror.pk: consumers(mirror) for mirror in mirrors}


@dataclass(frozen=True)
class RestartingMirrors:
    """The mirrors in some namespaces of one cluster whose sources have `restart-consumers`."""

    cluster: Cluster
    namespaces: Collection[str]

    def used_by(self, namespace: str, references: Iterable[str]) -> Iterator[tuple[str, Mirror, Source]]:
        for used in references:
            for mirror in self._mirrors.get((namespace, used), ()):
                yield used, mirror, self._sources[mirror.fan_out_id]

    def changes(self, namespace: str, references: Iterable[str]) -> dict[str, DataChange]:
        """The changes that may cause a restart now. A mirror causes none while it has drifted or is paused."""
        return {
            used: change
            for used, mirror, source in self.used_by(namespace, references)
            if (change := change_of(mirror))
            and (mirror.state, mirror.doubts) == (MirrorState.SYNCED, mirror.doubts_settled)
            and source.mode == Mode.MIRROR
            and policy_check(source, self.cluster, self._policies).grant(namespace).may_restart
        }

    @cached_property
    def _policies(self) -> Sequence[Policy]:
        return stored_policies()

    @cached_property
    def _sources(self) -> dict[int, Source]:
        """By the id of the fan-out."""
        rows = FanOut.objects.filter(cluster=self.cluster, source__options__has_key="restart-consumers")
        return {row.pk: row.source for row in rows.select_related("source__kind") if wants_restarts(row.source)}

    @cached_property
    def _mirrors(self) -> dict[tuple[str, str], list[Mirror]]:
        rows = Mirror.objects.filter(fan_out__in=self._sources, occupant=Ownership.OURS).order_by()
        kinds, found = {pk: source.kind.served.kind for pk, source in self._sources.items()}, defaultdict(list)
        for mirror in each_batch(rows, "namespace", self.namespaces):
            found[mirror.namespace, reference(kinds[mirror.fan_out_id], mirror.name)].append(mirror)
        return found
