"""The components that run in this process, and two of them: Celery's worker and beat, as threads."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any, Protocol, cast

from celery.beat import Scheduler, Service
from celery.schedules import schedule
from celery.worker import state
from django.conf import settings
from django.db import connection

from controlplane.celery import RESYNC_SLICE, app
from controlplane.engine.db import outages, pool
from controlplane.engine.models import Stall
from controlplane.engine.runtime.clock_steps import ClockMonitor
from controlplane.engine.runtime.heartbeats import Heartbeat, last_seen
from controlplane.engine.workqueue import leases
from controlplane.engine.workqueue.resync import Slice
from controlplane.engine.workqueue.runner import runner

STARTING = "it is starting"
STOPPED = "it has stopped"
# Threads start on demand. Helm and seed imports may each take CONCURRENT_SEEDS threads. All other work gets these.
_OTHER_THREADS = 24
# Within the 30 s that Kubernetes gives a pod to stop.
_GRACE_SECONDS = 20


class Component(Protocol):
    """A long-running part of mirrorplane. Operators know these as its roles: web, watcher, worker and beat."""

    name: str

    def start(self) -> None:
        """Returns at once."""

    def stop(self) -> None: ...

    def problem(self) -> str:
        """Why the component isn't ready, for people. It is empty when the component is ready."""

    def has_died(self) -> bool:
        """Whether a thread has ended that only a restart of the process brings back."""


class Leader(Component, Protocol):
    """A component that runs in one process at a time."""

    def stalls(self) -> list[Stall]:
        """What it makes no progress with. Its heartbeat stores these."""


running: list[Component] = []


@contextlib.contextmanager
def started(*components: Component) -> Iterator[None]:
    """Run components for the length of the block. They stop in reverse order."""
    with contextlib.ExitStack() as stack:
        for component in components:
            component.start()
            running.append(component)
            stack.callback(running.remove, component)
            stack.callback(component.stop)
        yield


class Worker:
    name = "worker"

    def __init__(self) -> None:
        self._ready = threading.Event()
        self._stopped = threading.Event()
        self._heartbeat = Heartbeat(self.name, reporter=f"{self.name} {socket.gethostname()} {os.getpid()}")
        celery = app.WorkController(
            hostname=f"worker@{socket.gethostname()}",
            pool_cls="threads",
            concurrency=2 * settings.CONCURRENT_SEEDS + _OTHER_THREADS,
            use_eventloop=False,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
            ready_callback=lambda _consumer: self._ready.set(),
        )
        self._threads = [
            threading.Thread(target=celery.start, name="worker", daemon=True),
            threading.Thread(target=self._keep_leases, name="leases", daemon=True),
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """No worker can start again in this process. Dropped messages do no harm: their rows stay due for a sweep."""
        # Celery's own signal handlers stop its consumer this way. The value is an exit status.
        state.should_stop = 0  # type: ignore[assignment]
        try:
            connection.close()
            runner.wind_down(_GRACE_SECONDS)
        except outages.DATABASE_ERRORS as error:
            outages.database.failed(error)
        self._stopped.set()

    def problem(self) -> str:
        if self.has_died():
            return STOPPED
        return "" if self._ready.is_set() else STARTING

    def has_died(self) -> bool:
        return not all(thread.is_alive() for thread in self._threads)

    def _keep_leases(self) -> None:
        while not self._stopped.is_set():
            try:
                with pool.borrowed():
                    runner.renew_leases()
                    self._heartbeat.beat(runner.stalls())
            except outages.DATABASE_ERRORS as error:
                outages.database.failed(error)
            self._stopped.wait(leases.LEASE.total_seconds() / 4)


class _MonotonicScheduler(Scheduler):
    """Sends each task at its interval, by the monotonic clock.

    Celery's own scheduler follows the wall clock, and sends nothing for as long as that clock was set back.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._clock = ClockMonitor(last_seen()[Beat.name])
        self._due: dict[str, float] = {}
        # A start checks everything, so the slices of the first resync begin a whole period later.
        period = settings.RESYNC_PERIOD
        for each in Slice.all_in(period):
            name = f"{RESYNC_SLICE} {each.number}"
            self.add(name=name, task=RESYNC_SLICE, schedule=period, args=tuple(each))
            self._due[name] = time.monotonic() + period.total_seconds() * (1 + each.number / each.of)

    def tick(self, *_arguments: Any, **_options: Any) -> float:
        try:
            self._clock.correct_timers()
        except outages.DATABASE_ERRORS as error:
            outages.database.failed(error)
        now = time.monotonic()
        for name, entry in self.schedule.items():
            interval = cast(schedule, entry.schedule).seconds
            if self._due.setdefault(name, now + interval) <= now:
                self._due[name] = now + interval
                self.apply_entry(entry, producer=self.producer)
        return max(0, min(self._due.values()) - time.monotonic())


class Beat:
    name = "beat"

    def __init__(self) -> None:
        # The default scheduler would keep a file in the working directory.
        self._service: Any = Service(app, scheduler_cls=_MonotonicScheduler)
        # Build the scheduler now, since it reads the former leader's last heartbeat, which the election overwrites.
        _ = self._service.scheduler
        self._thread = threading.Thread(target=self._service.start, name="beat", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._service.stop()

    def problem(self) -> str:
        return STOPPED if self.has_died() else ""

    def has_died(self) -> bool:
        return not self._thread.is_alive()

    def stalls(self) -> list[Stall]:
        return []
