"""Running a component for as long as this process holds a lock: as the one leader of a role, or in one of its slots."""

import itertools
import threading
import time
from collections.abc import Callable
from datetime import timedelta

import structlog
from django.db import connection

from controlplane.engine import metrics
from controlplane.engine.db import outages
from controlplane.engine.db.locks import leader_lock
from controlplane.engine.runtime.components import STARTING, STOPPED, Leader
from controlplane.engine.runtime.heartbeats import Heartbeat

# The database takes the lock from a leader that has been silent for this long.
LEADER_TIMEOUT = timedelta(seconds=12)
_ASK_SECONDS = 1

log = structlog.get_logger()


class _LockHolder:
    def __init__(self, name: str) -> None:
        self.name = name
        self._component: Leader | None = None
        self._standing_by = False
        self._sure_until = 0.0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._campaign, name=f"elect {name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(3)

    def problem(self) -> str:
        if self.has_died():
            return STOPPED
        if component := self._component:
            return component.problem()
        return "" if self._standing_by else STARTING

    def has_died(self) -> bool:
        if self._thread.ident and not self._thread.is_alive():
            return True
        component = self._component
        return component is not None and component.has_died()

    def is_leading(self) -> bool:
        """Whether this process surely still holds the lock. After a freeze it can't be sure until it asks again."""
        return time.monotonic() < self._sure_until

    def _serve_a_term(self) -> None:
        """Get the lock, and `_run` a new component under it."""
        raise NotImplementedError

    def _campaign(self) -> None:
        while not self._stopped.is_set():
            try:
                self._serve_a_term()
            except outages.DATABASE_ERRORS as error:
                outages.database.failed(error)
                self._stopped.wait(_ASK_SECONDS)
            finally:
                self._standing_by = False
                connection.close()

    def _run(self, component: Leader, hold: Callable[[], bool], heartbeat: Heartbeat) -> None:
        self._confirm(hold)
        heartbeat.beat()
        component.start()
        self._component = component
        try:
            while not self._stopped.wait(_ASK_SECONDS):
                self._confirm(hold)
                try:
                    connection.close_if_unusable_or_obsolete()
                    heartbeat.beat(component.stalls())
                except outages.DATABASE_ERRORS as error:  # A missed heartbeat is no reason to resign.
                    outages.database.failed(error)
        finally:
            self._component, self._sure_until = None, 0.0
            component.stop()

    def _confirm(self, hold: Callable[[], bool]) -> None:
        asked = time.monotonic()
        hold()
        self._sure_until = asked + LEADER_TIMEOUT.total_seconds() - _ASK_SECONDS


class LeaderElected(_LockHolder):
    """Runs a new component, built by `make(is_leading)`, each time that this process becomes the leader."""

    def __init__(self, name: str, make: Callable[[Callable[[], bool]], Leader]) -> None:
        super().__init__(name)
        self._make = make

    def start(self) -> None:
        metrics.LEADER.labels(self.name).set_function(self.is_leading)
        super().start()

    def _serve_a_term(self) -> None:
        with leader_lock(self.name, LEADER_TIMEOUT) as hold:
            while not self._stopped.is_set() and not hold():
                if not self._standing_by:
                    log.info("standing by, as another process leads", role=self.name)
                self._standing_by = True
                self._stopped.wait(_ASK_SECONDS)
            if not self._stopped.is_set():
                log.info("leading", role=self.name)
                self._run(self._make(self.is_leading), hold, Heartbeat(self.name))


class SlotHolder(_LockHolder):
    """Takes the lowest slot whose lock is free, and runs a new component, built by `make(is_holding, slot)`, in it."""

    def __init__(
        self, name: str, lock_of: Callable[[int], str], make: Callable[[Callable[[], bool], int], Leader]
    ) -> None:
        super().__init__(name)
        self._lock_of = lock_of
        self._make = make

    def _serve_a_term(self) -> None:
        for slot in itertools.count():
            with leader_lock(self._lock_of(slot), LEADER_TIMEOUT) as hold:
                if hold():
                    self._run(self._make(self.is_leading, slot), hold, Heartbeat("", self._lock_of(slot)))
                    return
