"""A group of running watches, with a dispatcher for each subscription that has any."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from django.conf import settings

from controlplane.engine.connector import connector
from controlplane.engine.db import outages, pool
from controlplane.engine.models import Stall
from controlplane.engine.registry import registry
from controlplane.engine.watching.dispatcher import Dispatcher, WatchListener
from controlplane.engine.watching.handlers import Watch
from controlplane.errors import Problem
from controlplane.kube.connection import Connection
from controlplane.kube.watch import ListWatcher
from controlplane.names import HUB

# At a start all of a fleet's watches connect at once, and each needs a database session to look up its cluster.
_connecting = threading.Semaphore(4)
# Likewise for asking whether a burst of events is mirrorplane's own. A watch that finds no turn just goes on reading.
_asking = threading.Semaphore(2)


class WatchGroup:
    """One thread changes the group. Its events are handled only while `is_leading`, in sessions that have `label`."""

    def __init__(self, is_leading: Callable[[], bool], label: str) -> None:
        self._is_leading = is_leading
        self._label = label
        self._dispatchers: dict[str, Dispatcher] = {}
        self._running: dict[Watch, tuple[ListWatcher, WatchListener]] = {}
        self._by_cluster: dict[str, list[ListWatcher]] = {}
        self._ending: list[WatchListener] = []

    def run_only(self, watches: set[Watch]) -> None:
        for watch in self._running.keys() - watches:
            list_watcher, listener = self._running.pop(watch)
            listener.close()
            list_watcher.stop()
            self._ending.append(listener)
        for watch in watches - self._running.keys():
            self._running[watch] = self._started(watch)
        by_cluster = defaultdict(list)
        for watch, (list_watcher, _) in self._running.items():
            by_cluster[watch.cluster].append(list_watcher)
        self._by_cluster = by_cluster
        self._ending = [listener for listener in self._ending if not listener.has_ended]

    def restart(self, watches: Iterable[Watch]) -> None:
        """Have these watches list everything again."""
        running = set(self._running)
        self.run_only(running.difference(watches))
        self.run_only(running)

    def synced(self) -> list[Watch]:
        """The running watches that have last recorded a list, and not a failure."""
        ending = {listener.watch for listener in self._ending if not listener.has_ended}
        problems = (each for dispatcher in self._dispatchers.values() for each in dispatcher.problems.copy().items())
        return [watch for watch, problem in problems if not problem and watch in self._running and watch not in ending]

    def retry(self, cluster: str) -> None:
        """End the backoff of the cluster's broken watches."""
        for list_watcher in self._by_cluster.get(cluster, ()):
            list_watcher.retry_now()

    def busy_clusters(self) -> set[str]:
        """The clusters that have a watch here, or an event that is still to be handled."""
        busy = {*self._by_cluster, *(each.watch.cluster for each in self._ending if not each.has_ended)}
        return busy.union(*(dispatcher.pending_clusters() for dispatcher in self._dispatchers.values()))

    def problem(self, awaited: Iterable[Watch] = ()) -> str:
        """A dispatcher that is stuck, or else one of the `awaited` watches that has neither listed nor failed yet."""
        dispatchers = self._dispatchers.copy()
        for name, dispatcher in dispatchers.items():
            if dispatcher.stuck:
                return f"changes of {name} can't be handled; see `mirrorplane status`"
        for watch in awaited:
            if watch.subscription not in dispatchers or watch not in dispatchers[watch.subscription].problems:
                return f"listing {watch}"
        return ""

    def stalls(self) -> list[Stall]:
        return [stall for dispatcher in self._dispatchers.copy().values() for stall in dispatcher.stalls()]

    def interrupt(self) -> None:
        """From any thread. Unhandled events are dropped, since the next watcher lists everything."""
        for dispatcher in self._dispatchers.copy().values():
            dispatcher.stop()

    def close(self) -> None:
        self.interrupt()
        self.run_only(set())
        for dispatcher in self._dispatchers.values():
            dispatcher.join()

    def _started(self, watch: Watch) -> tuple[ListWatcher, WatchListener]:
        subscription, is_seed = registry.subscriptions[watch.subscription], watch.cluster != HUB
        if watch.subscription not in self._dispatchers:
            self._dispatchers[watch.subscription] = Dispatcher(subscription(), self._is_leading, self._label)
            self._dispatchers[watch.subscription].start()
        listener = self._dispatchers[watch.subscription].listener(watch)
        # The first of a cluster's watches to get through brings the others back.
        listener.on_recovery = partial(self.retry, watch.cluster)
        timeout = min(settings.WATCH_TIMEOUT, subscription.renewal).total_seconds()
        connect, is_writing = partial(_connect, watch.cluster), subscription.is_writing(watch)
        list_watcher = ListWatcher(
            connect,
            watch.scope,
            listener,
            timeout,
            subscription.extractor(),
            backs_off=is_seed,
            is_writing=partial(_ask, is_writing) if is_writing else None,
            # These watches wait for the same dispatcher when it is behind, and no others wait with them.
            loop=f"watch {watch.subscription} on {'seeds' if is_seed else HUB}",
        )
        list_watcher.start()
        return list_watcher, listener


def _ask(is_writing: Callable[[], bool]) -> bool:
    """Says no if the database fails, or if too many watches ask at once."""
    if _asking.acquire(blocking=False):
        try:
            with contextlib.suppress(*outages.DATABASE_ERRORS), pool.borrowed():
                return is_writing()
        finally:
            _asking.release()
    return False


def _connect(cluster: str) -> Connection:
    if cluster == HUB:
        return connector.connect(cluster)
    try:
        with _connecting, pool.borrowed():
            return connector.connect(cluster)
    except outages.DATABASE_ERRORS as error:
        outages.database.failed(error)
        raise Problem("mirrorplane's database failed") from None
