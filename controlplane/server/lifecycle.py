"""The life of a server process: what it waits for, how its components are supervised, and how it ends."""

import contextlib
import gc
import logging
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

import structlog
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections

from controlplane.celery import is_embedded
from controlplane.clusters.hub import verified_hub
from controlplane.engine.db import outages
from controlplane.engine.runtime import components
from controlplane.errors import Problem
from controlplane.kube.errors import ApiError, Unreachable
from controlplane.server import checkpoint, probes, unsupported
from controlplane.server.http import Web
from controlplane.threads import share_one_heap

_SUPERVISE_SECONDS = 3
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

log = structlog.get_logger()


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """SIGTERM or Ctrl-C unwinds the block, and then ends the process with status 0."""

    def interrupt(*_: object) -> NoReturn:
        handle(lambda *_: None)  # A second signal must not cut the orderly stop short.
        raise KeyboardInterrupt

    def handle(handler: Callable[..., None]) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, handler)

    handle(interrupt)
    _allow_many_sockets()
    share_one_heap()
    with contextlib.suppress(KeyboardInterrupt):
        yield
    _exit(0)


def supervise() -> NoReturn:
    """Log outages and recoveries for as long as the components run. If a component dies, end the process."""
    gc.freeze()  # The components have imported more since Django started, and that too lives for ever.
    while True:
        time.sleep(_SUPERVISE_SECONDS)
        probes.missing()
        if dead := [component.name for component in components.running if component.has_died()]:
            log.error("exiting, as a role has stopped", role=dead[0])
            _exit(1)


def run_web(listener: socket.socket, once_serving: Callable[[], None]) -> None:
    """Run the web component by itself, until SIGTERM."""
    with until_stopped(), components.started(Web(listener, grace=20)):
        once_serving()
        supervise()


def require_shared_services(command: str) -> None:
    if is_embedded():
        raise Problem(
            f"`{command}` can't share the embedded broker with the other roles; "
            "set MIRRORPLANE_BROKER_URL to a Valkey or Redis server, or run `mirrorplane serve`"
        )
    if not settings.SECRET_KEY_IS_SHARED:
        raise Problem(
            f"`{command}` needs the secret key that all roles share; set MIRRORPLANE_SECRET_KEY to one long random text"
        )


def await_services(*, hub: bool = False) -> None:
    """Return once the database, its tables, the broker and perhaps the hub are there. Each wait is logged once."""
    _wait_while(lambda: _unavailable(hub))


def await_database() -> None:
    """Return once the database answers, with or without its tables."""
    _wait_while(missing_database)


def missing_database() -> str:
    """Why PostgreSQL can't be used yet. Raises if waiting won't help. SQLite's faults don't pass by themselves."""
    if connection.vendor != "postgresql":
        return ""
    try:
        unsupported.refuse_transaction_pooling(connections[DEFAULT_DB_ALIAS])
    except outages.DATABASE_ERRORS as error:
        outages.database.failed(error)
        return probes.NO_DATABASE
    outages.database.works()
    return ""


def require_supported_broker() -> None:
    if not is_embedded():
        unsupported.refuse_cluster_mode(settings.BROKER_URL)


def _wait_while(unavailable: Callable[[], str]) -> None:
    logged = ""
    while reason := unavailable():
        if reason != logged:
            log.error(f"waiting to start: {reason}")
        logged = reason
        time.sleep(1)


def _unavailable(hub: bool) -> str:
    try:
        missing = probes.missing()
        require_supported_broker()  # After the probe, so that a broker which has only just come up is checked too.
        if reason := "; ".join(missing) or missing_database():
            return reason
        if hub:
            verified_hub()
    except (Unreachable, ApiError) as error:
        return str(error)
    except outages.DATABASE_ERRORS as error:
        outages.database.failed(error)
        return probes.NO_DATABASE
    return ""


def _allow_many_sockets() -> None:
    """Each watch is a socket, and the usual soft limit of 1,024 files would cap a fleet at some 200 seeds."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):  # macOS calls its hard limit infinite, and refuses that.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _exit(status: int) -> NoReturn:
    """Exit without joining threads. A reconcile that outlasted the grace period has lost its lease, and may hang."""
    logging.shutdown()
    sys.stdout.flush()
    if status == 0 and connection.vendor == "sqlite":
        # SQLite removes its write-ahead log only when the last connection closes, and other threads still have theirs.
        # Replacing this process with a small program ends those threads, so that program's connection is the last.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        os.execv(sys.executable, [sys.executable, "-I", checkpoint.__file__, str(connection.settings_dict["NAME"])])
    os._exit(status)
