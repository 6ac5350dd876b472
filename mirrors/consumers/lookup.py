"""Finding the consumers of any mirrors when somebody asks. Kinds that no watch covers are listed from the clusters."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

from django.core.cache import cache

from controlplane.clusters.connections import connect
from controlplane.clusters.models import Cluster
from controlplane.errors import Problem
from controlplane.kube.client import Client, Scope
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import Kind, KindName, Object, ObjectKey, key_of
from controlplane.rollout.state import HealthStatus
from mirrors.consumers.stored import consumer_of, is_as_written, watched, workloads_by_use
from mirrors.models import Mirror, Source
from mirrors.rules.consumers import Consumer, RestartState
from mirrors.rules.kinds import DATA_KINDS
from mirrors.rules.records import OTHERS
from mirrors.rules.workloads import (
    CONSUMER_KINDS,
    DEPLOYMENT,
    INGRESS,
    WORKLOAD_KINDS,
    facts_of,
    reference,
    references_of,
)

# Above this many namespaces, one list of the whole cluster replaces the lists of each namespace.
_MOST_LISTS = 10
_CLUSTERS_AT_ONCE = 8
_PATIENCE_SECONDS = 15
# A page refreshes itself, so it reuses each list for a while, and does not wait long for one.
_PAGE_CACHE_SECONDS = 60
_PAGE_PATIENCE_SECONDS = 3


class Location(NamedTuple):
    cluster: str
    object_key: ObjectKey


@dataclass(frozen=True)
class Unknown:
    """Some kinds of consumers that can't be seen in one cluster."""

    cluster: str
    kinds: list[str]
    reason: str

    def __str__(self) -> str:
        return f"consumers on {self.cluster} are unknown ({', '.join(self.kinds)}): {self.reason}"


@dataclass
class Usage:
    by_mirror: dict[Location, list[Consumer]] = field(default_factory=lambda: defaultdict(list))
    unknown: list[Unknown] = field(default_factory=list)

    @property
    def consumers(self) -> list[Consumer]:
        found = (consumer for consumers in self.by_mirror.values() for consumer in consumers)
        return sorted(found, key=lambda each: (each.cluster, each.namespace, each.kind, each.name))

    def is_complete(self, cluster: str) -> bool:
        return all(each.cluster != cluster for each in self.unknown)


class _Listed(NamedTuple):
    object_key: ObjectKey
    references: list[str]
    # For a workload that has rolled out, no pod is older than this. Only a Deployment's status dates its template.
    rolled_out_since: datetime | None = None
    declines: bool = False


def usage_of(source: Source, *, for_page: bool = False, **filters: object) -> Usage:
    """The consumers of a source's mirrors, or of those that match `filters`."""
    rows = Mirror.objects.filter(fan_out__source=source, **filters).exclude(occupant__in=OTHERS).order_by()
    clusters = dict(source.fan_outs.values_list("pk", "cluster"))
    mirrors = {
        Location(clusters[row.fan_out_id], ObjectKey(row.namespace, row.name)): row
        for row in rows
        if row.fan_out_id in clusters
    }
    return ConsumerLookup(for_page=for_page).usage(source.kind.served, mirrors)


class ConsumerLookup:
    """It makes each list once, however many sources it is asked about."""

    def __init__(self, *, for_page: bool = False) -> None:
        self._for_page = for_page
        self._lists: dict[str, list[_Listed] | str] = {}

    def usage(self, kind: KindName, mirrors: dict[Location, Mirror]) -> Usage:
        """`mirrors` are all of `kind`. An unsaved `Mirror()` may stand for a mirror whose row is not at hand."""
        usage, namespaces = Usage(), defaultdict(set)
        for cluster, key in mirrors if kind.identity in DATA_KINDS else ():
            namespaces[cluster].add(key.namespace)
        if not namespaces:
            return usage
        stored = watched(namespaces)
        kinds = [each for each in CONSUMER_KINDS if each != INGRESS or kind.kind == "Secret"]
        unwatched = {name: [each for each in kinds if (name, each.kind) not in stored] for name in namespaces}
        places = {
            (each.cluster, each.object_key.namespace, reference(kind.kind, each.object_key.name)): each
            for each in mirrors
        }
        for place, rows in workloads_by_use(namespaces, set().union(*namespaces.values())).items():
            if location := places.get(place):
                fresh = [row for row in rows if (row.cluster_id, row.kind) in stored]
                usage.by_mirror[location] += [consumer_of(row, place[2], mirrors[location]) for row in fresh]
        hidden: dict[tuple[str, str], list[str]] = defaultdict(list)
        for cluster, listed_kind, answer in self._list(unwatched, namespaces):
            if isinstance(answer, str):
                hidden[cluster, answer].append(listed_kind.kind)
                continue
            for item, used in ((each, used) for each in answer for used in each.references):
                if location := places.get((cluster, item.object_key.namespace, used)):
                    usage.by_mirror[location].append(_consumer(cluster, listed_kind, item, mirrors[location]))
        usage.unknown = [Unknown(cluster, names, reason) for (cluster, reason), names in sorted(hidden.items())]
        return usage

    def _list(
        self, kinds: dict[str, list[Kind]], namespaces: dict[str, set[str]]
    ) -> Iterator[tuple[str, Kind, list[_Listed] | str]]:
        """For each cluster and kind, the objects or why they can't be listed. A hung cluster delays no other."""
        answers: dict[tuple[str, Kind], list[_Listed] | str] = {}

        def ask(cluster: Cluster, client: Client) -> None:
            for kind in kinds[cluster.name]:
                answers[cluster.name, kind] = self._list_kind(cluster, client, kind, namespaces[cluster.name])

        pool, running, unavailable = ThreadPoolExecutor(_CLUSTERS_AT_ONCE, "consumers"), [], {}
        for cluster in Cluster.objects.filter(name__in=kinds):
            try:
                if cluster.unavailable_reason:
                    raise Problem(cluster.unavailable_reason)
                running.append(pool.submit(ask, cluster, Client(connect(cluster.name))))
            except Problem as problem:
                unavailable[cluster.name] = str(problem)
        finished = wait(running, _PAGE_PATIENCE_SECONDS if self._for_page else _PATIENCE_SECONDS).done
        pool.shutdown(wait=False, cancel_futures=True)
        for future in finished:
            future.result()
        for name, asked in kinds.items():
            for kind in asked:
                yield name, kind, answers.get((name, kind), unavailable.get(name, "the cluster has yet to answer"))

    def _list_kind(
        self, cluster: Cluster, client: Client, kind: Kind, namespaces: Collection[str]
    ) -> list[_Listed] | str:
        found: list[_Listed] = []
        for namespace in namespaces if len(namespaces) <= _MOST_LISTS else [""]:
            key, make = (
                f"consumers/{cluster.uid}/{kind.plural}/{namespace}",
                partial(_listed, cluster, client, Scope(kind, namespace)),
            )
            if key not in self._lists:
                self._lists[key] = (
                    (cache.get_or_set(key, make, _PAGE_CACHE_SECONDS) or []) if self._for_page else make()
                )
            if isinstance(answer := self._lists[key], str):
                return answer
            found += answer
        return found


def _listed(cluster: Cluster, client: Client, scope: Scope) -> list[_Listed] | str:
    try:
        return [each for item in client.objects(scope) if (each := _reduced(scope.kind, item)).references]
    except Problem as problem:
        if isinstance(problem, ApiError) and problem.code == 403:
            return (
                "mirrorplane may not list them" + "; the chart's value listConsumers: true grants that" * cluster.is_hub
            )
        return str(problem)


def _reduced(kind: Kind, item: Object) -> _Listed:
    if kind.kind in WORKLOAD_KINDS and (facts := facts_of(kind, item)):
        has_rolled_out = facts.health == HealthStatus.HEALTHY and not facts.idle
        created_at = datetime.fromisoformat(item["metadata"]["creationTimestamp"])
        since = facts.template_written_at if kind == DEPLOYMENT else created_at
        return _Listed(key_of(item), facts.references, since if has_rolled_out else None, facts.declines)
    return _Listed(key_of(item), references_of(kind, item))


def _consumer(cluster: str, kind: Kind, item: _Listed, mirror: Mirror) -> Consumer:
    """Pods that are older than the last write may still be current, since that write may have changed only a label."""
    is_newer = item.rolled_out_since and mirror.written_at and item.rolled_out_since > mirror.written_at
    current = True if is_newer and is_as_written(mirror) else None
    restart = RestartState.DECLINED if item.declines else RestartState.NONE
    return Consumer(cluster, item.object_key.namespace, kind.kind, item.object_key.name, current, restart)
