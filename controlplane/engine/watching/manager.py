"""The watcher role. One process leads and runs the hub's watches, and every process runs a share of the seeds'."""

import os
import socket
import threading
import time
from collections.abc import Callable

import structlog
from django.db import connection

from controlplane.engine import metrics
from controlplane.engine.db import outages, pool
from controlplane.engine.models import Stall
from controlplane.engine.registry import registry
from controlplane.engine.runtime.components import STARTING, STOPPED
from controlplane.engine.runtime.election import LeaderElected, SlotHolder
from controlplane.engine.watching import sharing
from controlplane.engine.watching.dispatcher import SESSION_LABEL
from controlplane.engine.watching.dynamic import RequestedWatches
from controlplane.engine.watching.group import WatchGroup
from controlplane.engine.watching.handlers import consolidated
from controlplane.names import HUB

_POLL_SECONDS = 0.3
_CHECK_SECONDS = 10

log = structlog.get_logger()


class _Supervisor:
    """A thread that keeps a group of watches in line with the database."""

    name = "watcher"

    def __init__(self, is_leading: Callable[[], bool], label: str) -> None:
        self._is_leading = is_leading
        self._label = label
        self._group = WatchGroup(is_leading, label)
        self._taken_over = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="watcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._group.interrupt()
        self._thread.join(5)

    def problem(self) -> str:
        """Neither a failing watch nor an event that is set aside makes the watcher unready: the rest go on."""
        if self.has_died():
            return STOPPED
        return self._group.problem() if self._taken_over else STARTING

    def has_died(self) -> bool:
        return not self._thread.is_alive()

    def stalls(self) -> list[Stall]:
        return self._group.stalls()

    def _take_over(self) -> None:
        raise NotImplementedError

    def _follow(self) -> None:
        raise NotImplementedError

    def _supervise(self) -> None:
        pool.label_mine(self._label)
        while not self._stopped.is_set():
            try:
                # If this process was frozen, a successor may have begun. Leave its work alone.
                connection.ensure_connection()
                if self._is_leading() and not self._taken_over:
                    self._take_over()
                    self._taken_over = True
                if self._taken_over and self._is_leading():
                    self._follow()
            except Exception as error:
                if isinstance(error, outages.DATABASE_ERRORS):
                    outages.database.failed(error)
                else:
                    log.exception("the watcher broke, and will try again")
                connection.close()
                self._stopped.wait(2)
            self._stopped.wait(_POLL_SECONDS)
        self._group.close()
        pool.close_idle()
        connection.close()


class Watcher(_Supervisor):
    """Runs the subscriptions' static watches, and the watches on the hub that rows ask for."""

    def __init__(self, is_leading: Callable[[], bool] = lambda: True) -> None:
        super().__init__(is_leading, SESSION_LABEL)
        self._static_watches = [watch for kind in registry.subscriptions.values() for watch in kind.static_watches()]
        self._requested = RequestedWatches(registry.subscriptions, of_hub=True)
        self._is_following = False

    def problem(self) -> str:
        return super().problem() or self._group.problem(self._static_watches)

    def _take_over(self) -> None:
        # The former leader may be frozen with old events in hand. Ending its database sessions makes its next write
        # fail, and it checks that it still leads before it tries again.
        pool.end_labelled(SESSION_LABEL)
        sharing.begin_anew([HUB])
        for hook in registry.on_start:
            hook()

    def _follow(self) -> None:
        if self._requested.refresh() or not self._is_following:
            self._is_following = False  # So that a failure here is followed by another try.
            self._group.run_only(consolidated([*self._static_watches, *self._requested.watches]))
            self._is_following = True


class SeedWatcher(_Supervisor):
    """Runs the watches of the seeds that this process has a lease on."""

    def __init__(self, is_holding: Callable[[], bool], slot: int) -> None:
        self._share = sharing.Share(slot)
        super().__init__(is_holding, self._share.label)
        self._requested = RequestedWatches(registry.subscriptions, of_hub=False)
        self._balanced_for: list[sharing.Replica] | None = None
        self._leaving: set[str] = set()
        self._checked_at = time.monotonic()

    def stop(self) -> None:
        super().stop()
        metrics.WATCHED_SEEDS.set(0)

    def _take_over(self) -> None:
        self._share.join(f"{socket.gethostname()} (process {os.getpid()})")

    def _follow(self) -> None:
        replicas = self._share.live_replicas()
        if not (own := next((replica for replica in replicas if replica.slot == self._share.slot), None)):
            self._group.run_only(set())  # The database has been restored from a backup.
            self._taken_over, self._balanced_for = False, None
            return
        if self._requested.refresh() or replicas != self._balanced_for:
            self._balanced_for = None  # So that a failure here is followed by another try.
            self._balance(len(replicas))
            self._balanced_for = replicas
        if idle := self._leaving and self._leaving - self._group.busy_clusters():
            self._share.release(idle)
            self._leaving -= idle
        if own.seeds_to_retry:
            for cluster in self._share.take_retries():
                self._group.retry(cluster)
        if time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._restart_forgotten()
            self._checked_at = time.monotonic()

    def _restart_forgotten(self) -> None:
        """Only a list marks a seed as synced, and another process may have undone that since this watcher listed.

        During an upgrade, a watcher of an older release does so to every seed if it becomes the leader.
        """
        if forgotten := self._share.not_recorded(self._group.synced()):
            log.info("another process has reset some watches, which list again", watches=len(forgotten))
            self._group.restart(forgotten)

    def _balance(self, replicas: int) -> None:
        requested = self._requested.watches
        mine, self._leaving = self._share.balance({watch.cluster for watch in requested}, replicas)
        self._group.run_only(consolidated(watch for watch in requested if watch.cluster in mine))
        metrics.WATCHED_SEEDS.set(len(mine))


class WatcherRole:
    """Both parts, as one component."""

    name = Watcher.name

    def __init__(self) -> None:
        self._parts = [LeaderElected(self.name, Watcher), SlotHolder(self.name, sharing.lock_of, SeedWatcher)]

    def start(self) -> None:
        for part in self._parts:
            part.start()

    def stop(self) -> None:
        for part in self._parts:
            part.stop()

    def problem(self) -> str:
        return next(filter(None, (part.problem() for part in self._parts)), "")

    def has_died(self) -> bool:
        return any(part.has_died() for part in self._parts)
