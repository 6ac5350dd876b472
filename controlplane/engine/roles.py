"""Celery's worker and beat as threads, and the roles that run in this process."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from typing import Any, Protocol

import structlog
from celery.beat import EmbeddedService
from django.db import DatabaseError, close_old_connections

from controlplane.celery import app
from controlplane.engine import queue, tasks
from controlplane.engine.runner import runner

# Threads start on demand. Lanes keep any one cluster, and Helm, to a share of them.
WORKER_THREADS = 64

log = structlog.get_logger()


class Role(Protocol):
    name: str

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def problem(self) -> str:
        """Why it isn't working, or nothing if it is."""


running: list[Role] = []


@contextlib.contextmanager
def playing(*roles: Role) -> Iterator[None]:
    """Run roles for the length of the block. They stop in reverse order."""
    with contextlib.ExitStack() as stack:
        running.extend(roles)
        stack.callback(running.clear)
        for role in roles:
            role.start()
            stack.callback(role.stop)
        yield


class Worker:
    name = "worker"

    def __init__(self) -> None:
        self._ready = threading.Event()
        self._stopped = threading.Event()
        self._celery = app.WorkController(
            hostname=f"worker@{socket.gethostname()}",
            pool_cls="threads",
            concurrency=WORKER_THREADS,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
            ready_callback=lambda _consumer: self._ready.set(),
        )
        self._thread = threading.Thread(target=self._celery.start, name="worker", daemon=True)

    def start(self) -> None:
        self._thread.start()
        threading.Thread(target=self._renew_leases, name="leases", daemon=True).start()

    def stop(self) -> None:
        runner.ask_to_yield()
        self._celery.stop()
        self._stopped.set()

    def problem(self) -> str:
        if not self._thread.is_alive():
            return "it is not running"
        return "" if self._ready.is_set() and tasks.swept.is_set() else "it is starting"

    def _renew_leases(self) -> None:
        while not self._stopped.wait(queue.LEASE.total_seconds() / 4):
            try:
                close_old_connections()
                runner.renew_leases()
            except DatabaseError as error:
                log.warning("leases could not be renewed", error=str(error))


class Beat:
    name = "beat"

    def __init__(self) -> None:
        self._service: Any = EmbeddedService(app, thread=True)

    def start(self) -> None:
        self._service.start()

    def stop(self) -> None:
        self._service.stop()

    def problem(self) -> str:
        return "" if self._service.is_alive() else "it is not running"
