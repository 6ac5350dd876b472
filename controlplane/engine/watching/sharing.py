"""Sharing the seeds among the watchers, so that each seed's watches run in one process.

Each watcher holds the lock of a numbered slot, and a lease on each of its seeds. A lease lasts for as long as that lock
does, so nothing is renewed for each seed. A watcher takes free seeds up to an even share, and gives up those above it.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import structlog
from django.db import transaction
from django.db.models import Count, Q, QuerySet

from controlplane.engine.db import pool
from controlplane.engine.db.locks import DECISIONS, exclusive, is_held
from controlplane.engine.db.prepared import prepared
from controlplane.engine.models import ClusterLease, WatcherReplica, WatchStatus
from controlplane.engine.registry import registry
from controlplane.engine.watching.dispatcher import SESSION_LABEL
from controlplane.engine.watching.handlers import Watch
from controlplane.engine.workqueue.queue import in_batches

# Seeds are taken in steps. Their watches then open over some seconds, and watchers that start together each get some.
_MOST_TAKEN, _MOST_STEPS = 100, 10

log = structlog.get_logger()


class Replica(NamedTuple):
    slot: int
    seeds: int
    seeds_to_retry: int


@prepared
def _replicas() -> QuerySet[WatcherReplica, tuple[int, int, int]]:
    counts = Count("leases"), Count("leases", filter=Q(leases__retry_now=True))
    return WatcherReplica.objects.values_list("slot").annotate(seeds=counts[0], retries=counts[1]).order_by("slot")


def lock_of(slot: int) -> str:
    return f"watcher-{slot}"


def begin_anew(clusters: Collection[str]) -> None:
    """Forget what an earlier watcher knew of these clusters. Their next watcher lists everything."""
    for batch in in_batches(list(clusters)):
        WatchStatus.objects.filter(cluster__in=batch).delete()
    for hook in registry.on_takeover:
        hook(clusters)


class Share:
    """The leases of the watcher that holds the lock of `slot`."""

    def __init__(self, slot: int) -> None:
        self.slot = slot
        self.label = _label_of(slot)
        self._leases = ClusterLease.objects.filter(watcher=slot)

    def join(self, name: str) -> None:
        pool.end_labelled(self.label)
        with exclusive(DECISIONS):
            _remove(self.slot)
            WatcherReplica.objects.create(slot=self.slot, name=name)

    def live_replicas(self) -> list[Replica]:
        """Also frees the seeds of any watcher that has died or frozen."""
        live = []
        for replica in map(Replica._make, _replicas()):
            if replica.slot == self.slot or is_held(lock_of(replica.slot)) or not _remove_if_dead(replica.slot):
                live.append(replica)
        return live

    def balance(self, wanted: set[str], replicas: int) -> tuple[set[str], set[str]]:
        """Take free seeds, up to an even share. Returns the seeds to watch, and those to `release` once idle."""
        quota, held = math.ceil(len(wanted) / replicas), self._held()
        kept = set(sorted(held & wanted)[:quota])
        if len(kept) < quota and _free(wanted):
            with exclusive(DECISIONS):
                taken = sorted(_free(wanted))[: min(quota - len(kept), max(_MOST_TAKEN, quota // _MOST_STEPS))]
                begin_anew(taken)
                ClusterLease.objects.bulk_create(ClusterLease(cluster=name, watcher_id=self.slot) for name in taken)
            kept.update(taken)
        return kept, held - kept

    def release(self, clusters: Collection[str]) -> None:
        for batch in in_batches(sorted(clusters)):
            with exclusive(DECISIONS):
                self._leases.filter(cluster__in=batch).delete()

    @exclusive(DECISIONS)
    def take_retries(self) -> list[str]:
        """The seeds for which `dynamic.retry_watches` has been called."""
        asked = self._leases.filter(retry_now=True)
        clusters = list(asked.values_list("cluster", flat=True))
        asked.update(retry_now=False)
        return clusters

    def not_recorded(self, synced: Collection[Watch]) -> list[Watch]:
        """Those of this watcher's `synced` watches that the database doesn't have as synced."""
        rows = WatchStatus.objects.filter(problem="", cluster__in=self._leases.values("cluster"))
        if rows.count() >= len(synced):
            return []
        keys = set(rows.values_list("key", flat=True))
        return [watch for watch in synced if watch.key not in keys]

    def _held(self) -> set[str]:
        return set(self._leases.values_list("cluster", flat=True))


def _label_of(slot: int) -> str:
    return f"{SESSION_LABEL} {slot}"


def _free(wanted: set[str]) -> set[str]:
    return wanted.difference(ClusterLease.objects.values_list("cluster", flat=True))


def _remove_if_dead(slot: int) -> bool:
    # A frozen watcher may have old events in hand, or a lock. Ending its database sessions makes its next write fail,
    # and it checks that it still holds its slot before it tries again. Meanwhile, `is_held` keeps the slot free.
    with transaction.atomic():
        if is_held(lock_of(slot)):
            return False
        pool.end_labelled(_label_of(slot))
        with exclusive(DECISIONS):
            _remove(slot)
    return True


def _remove(slot: int) -> None:
    if clusters := list(ClusterLease.objects.filter(watcher=slot).values_list("cluster", flat=True)):
        log.info("a watcher has gone, and its seeds move", seeds=len(clusters))
        begin_anew(clusters)
    WatcherReplica.objects.filter(slot=slot).delete()
