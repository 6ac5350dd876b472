"""Each cluster's namespaces, kept in the database. The namespace watch also tells whether a cluster is reachable."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta

import orjson
from django.db.models import TextField
from django.db.models.functions import Cast

from controlplane.clusters.models import Cluster, Namespace, send_changed
from controlplane.clusters.signals import namespaces_changed
from controlplane.engine.db.locks import DECISIONS, exclusive, wait_until_free
from controlplane.engine.db.prepared import prepared
from controlplane.engine.watching.handlers import Change, Subscription, Watch
from controlplane.engine.workqueue.queue import in_batches
from controlplane.errors import Problem
from controlplane.kube.client import Client, Scope
from controlplane.kube.errors import Unreachable
from controlplane.kube.namespaces import NamespaceFacts
from controlplane.kube.objects import NAMESPACE, ObjectKey
from controlplane.kube.watch import WatchEvent

ALL_NAMESPACES = Scope(NAMESPACE)
# For up to this many namespaces, a GET for each is cheaper than listing them all.
_MOST_GETS = 3
# A namespace as it is stored, and as it is now.
_Difference = tuple[NamespaceFacts | None, NamespaceFacts | None]

# The ORM's own decoding of JSON would take most of the time.
_COLUMNS = Namespace.objects.values_list("name", "uid", Cast("labels", TextField()), "terminating")
_all_rows = prepared(lambda cluster: _COLUMNS.filter(cluster=cluster))
_rows_named = prepared(lambda cluster, names: _COLUMNS.filter(cluster=cluster, name__in=names))
_names = prepared(lambda cluster: Namespace.objects.filter(cluster=cluster).values_list("name", flat=True))
_clusters = prepared(lambda names: Cluster.objects.filter(name__in=names))
_latest = prepared(
    lambda cluster: Namespace.objects.filter(cluster=cluster).order_by("-pk").values_list("pk", flat=True)[:1]
)
_changed = prepared(
    lambda cluster, after: Namespace.objects.filter(cluster=cluster, pk__gt=after).values_list("name", flat=True)
)


class Namespaces(Subscription):
    name = "namespaces"
    linger = 0.05
    always = (ALL_NAMESPACES,)
    renewal = timedelta(seconds=20)

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        by_cluster = defaultdict(list)
        for change in changes:
            by_cluster[change.watch.cluster].append(change.event)
        for name, events in by_cluster.items():
            if _differences(name, events):  # Most of a list is known already, and needs no lock.
                with exclusive(f"namespaces of {name}"):
                    for cluster in _clusters([name]):
                        _store(cluster, _differences(name, events))
        return ()

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        return [ObjectKey("", name) for name in _names(watch.cluster)]

    def synced(self, watch: Watch) -> None:
        self.all_synced([watch])

    def failed(self, watch: Watch, error: Problem) -> None:
        self.all_failed({watch: error})

    @exclusive(DECISIONS)
    def all_synced(self, watches: Sequence[Watch]) -> None:
        clusters = _clusters([watch.cluster for watch in watches])
        for cluster in clusters:
            cluster.update(synced=True)
            cluster.record_success()
        send_changed(clusters)

    @exclusive(DECISIONS)
    def all_failed(self, errors: Mapping[Watch, Problem]) -> None:
        by_cluster = {watch.cluster: error for watch, error in errors.items()}
        clusters = _clusters(by_cluster)
        for cluster in clusters:
            error = by_cluster[cluster.name]
            cause = error.cause if isinstance(error, Unreachable) else "WatchRefused"
            cluster.update(synced=False, cause=cause, problem=str(error))
        send_changed(clusters)


@exclusive(DECISIONS)
def mark_unsynced(clusters: Collection[str]) -> None:
    """While no watcher ran for a cluster, anything may have happened to any of its namespaces."""
    for batch in in_batches(sorted(clusters)):
        Cluster.objects.filter(name__in=batch).update(synced=False)


def mark_all_unsynced() -> None:
    Cluster.objects.update(synced=False)


def stored_namespaces(cluster: Cluster, names: Collection[str] | None = None) -> dict[str, NamespaceFacts]:
    """The cluster's namespaces as the watcher last saw them: all, or only those in `names`."""
    return _facts(_all_rows(cluster.name) if names is None else _rows_named(cluster.name, names))


def latest_change(cluster: Cluster) -> int:
    """A checkpoint for `changed_namespaces`: the highest row id, since each change of a namespace gets a new row."""
    # Wait for a change that the watcher is storing right now. The receivers of `namespaces_changed` may have checked it
    # against older options than the caller has, and enqueued nothing, so the caller has to see that change itself.
    wait_until_free(f"namespaces of {cluster.name}")
    return next(iter(_latest(cluster.name)), 0)


def changed_namespaces(cluster: Cluster, *, after: int) -> Iterable[str]:
    """The namespaces that have appeared or changed since a checkpoint from `latest_change`, and still exist."""
    return _changed(cluster.name, after)


def live_namespaces(client: Client, names: Collection[str]) -> dict[str, NamespaceFacts]:
    """Read these namespaces from the cluster. The stored rows can lag, so no delete may be based on them alone."""
    if len(names) <= _MOST_GETS:
        items = [item for name in names if (item := client.get(NAMESPACE, ObjectKey("", name)))]
    else:
        items = [item for item in client.metadata(ALL_NAMESPACES) if item["metadata"]["name"] in names]
    return {facts.name: facts for facts in map(NamespaceFacts.of, items)}


def _facts(rows: Iterable[tuple[str, str, str, bool]]) -> dict[str, NamespaceFacts]:
    return {
        name: NamespaceFacts(name, uid, orjson.loads(labels), terminating) for name, uid, labels, terminating in rows
    }


def _differences(cluster: str, events: list[WatchEvent]) -> dict[str, _Difference]:
    latest = {
        event.object_key.name: None
        if event.gone
        else NamespaceFacts(event.object_key.name, event.uid, event.labels, event.terminating)
        for event in events
    }
    stored = _facts(_rows_named(cluster, latest))
    return {name: (stored.get(name), facts) for name, facts in latest.items() if facts != stored.get(name)}


def _store(cluster: Cluster, differences: Mapping[str, _Difference]) -> None:
    if replaced := [name for name, (before, _) in differences.items() if before]:
        cluster.namespaces.filter(name__in=replaced).delete()
    if changes := [*differences.values()]:
        Namespace.objects.bulk_create(Namespace(cluster=cluster, **after._asdict()) for _, after in changes if after)
        namespaces_changed.send(Cluster, cluster=cluster, changes=changes)
