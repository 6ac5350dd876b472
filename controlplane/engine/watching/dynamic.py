"""Watches that reconcilers ask for at run time. The request and the status of each are rows."""

import time
from collections.abc import Iterable

from django.db import connection, transaction
from django.db.models import Q

from controlplane.engine.db.prepared import prepared
from controlplane.engine.models import ClusterLease, WatchRequest, WatchStatus
from controlplane.engine.watching.handlers import Watch
from controlplane.names import HUB

_COLUMNS = ("subscription", "cluster", "kind", "plural", "namespaced", "namespace", "name", "selector")
_REST_PER_READ = 20
_requests_of = prepared(lambda owner: WatchRequest.objects.filter(owner=owner))


class RequestedWatches:
    """The watches that rows ask for, either on the hub or on the seeds."""

    def __init__(self, subscriptions: Iterable[str], *, of_hub: bool) -> None:
        self.watches: list[Watch] = []
        requests = WatchRequest.objects.filter(Q(cluster=HUB) if of_hub else ~Q(cluster=HUB))
        self._distinct = requests.filter(subscription__in=[*subscriptions]).values(*_COLUMNS).distinct()
        # Requests are added and deleted but never edited, so two numbers show any change. The ORM would cost more.
        where = f"cluster {'=' if of_hub else '<>'} %s"
        self._summing = f"SELECT COUNT(*), SUM(id) FROM {WatchRequest._meta.db_table} WHERE {where}"
        self._sums: object = None
        self._not_before = 0.0

    def refresh(self) -> bool:
        """Says whether any request has changed."""
        if time.monotonic() < self._not_before:
            return False
        began = time.thread_time()
        with connection.cursor() as cursor:
            cursor.execute(self._summing, [HUB])
            if (sums := cursor.fetchone()) == self._sums:
                return False
        self.watches, self._sums = [WatchRequest(**values).watch for values in self._distinct.all()], sums
        # While a large fleet's requests keep changing, reading them all again gets only a fixed part of the time.
        self._not_before = time.monotonic() + _REST_PER_READ * (time.thread_time() - began)
        return True


def watches_of(owner: str) -> set[Watch]:
    return {request.watch for request in _requests_of(owner)}


def set_watches(owner: str, watches: Iterable[Watch]) -> None:
    """Make these, and no others, the watches that `owner` asks for. The watcher follows within a second."""
    wanted = set(watches)
    stored = {request.watch: request.pk for request in _requests_of(owner)}
    if wanted != stored.keys():
        with transaction.atomic():
            if unwanted := [stored[watch] for watch in stored.keys() - wanted]:
                WatchRequest.objects.filter(pk__in=unwanted).delete()
            WatchRequest.objects.bulk_create(WatchRequest.of(owner, watch) for watch in wanted - stored.keys())


def retry_watches(cluster: str) -> None:
    """Have a seed's broken watches try again now, as when it has new credentials."""
    ClusterLease.objects.filter(cluster=cluster).update(retry_now=True)


def watcher_of(cluster: str) -> str:
    """The name of the process that watches a seed, if one does."""
    return ClusterLease.objects.filter(cluster=cluster).values_list("watcher__name", flat=True).first() or ""


def status_of(watch: Watch) -> WatchStatus | None:
    """None while the watch is starting."""
    return WatchStatus.objects.filter(key=watch.key).first()
