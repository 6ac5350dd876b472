"""The Celery application. Its messages only say which row to look at, so a lost or doubled message is harmless."""

import threading
import time
from typing import Any

from celery import Celery
from django.conf import settings
from kombu.transport import memory

RECONCILE = "mirrorplane.reconcile"
RECONCILE_MANY = "mirrorplane.reconcile_many"
SWEEP = "mirrorplane.sweep"
RESYNC = "mirrorplane.resync"
RESYNC_SLICE = "mirrorplane.resync_slice"
SWEEP_SECONDS = 0.5

_published = threading.Event()


class _AnnouncingChannel(memory.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:
        super()._put(queue, message, **kwargs)
        _published.set()


class PromptMemoryTransport(memory.Transport):
    """Celery's in-memory broker, changed to block until a message comes. Polling would add delay and idle CPU."""

    Channel = _AnnouncingChannel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        deadline = time.monotonic() + (timeout or 1)
        while True:
            _published.clear()
            try:
                super().drain_events(connection, timeout=0)
            except TimeoutError:
                if not _published.wait(deadline - time.monotonic()):
                    raise
            else:
                return


def is_embedded() -> bool:
    return settings.BROKER_URL.startswith("memory:")


def _configuration() -> dict[str, Any]:
    return {
        "broker_url": settings.BROKER_URL,
        "broker_transport": f"{__name__}:PromptMemoryTransport" if is_embedded() else None,
        "broker_transport_options": {
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "max_retries": 0,  # A publisher gives up at once, since a sweep sends the message again.
            "ack_emulation": False,  # A sweep also replaces the messages that a dying worker loses.
        },
        "broker_connection_max_retries": None,
        "task_publish_retry": False,
        "task_ignore_result": True,
        "worker_enable_remote_control": False,
        # Without an event loop Celery acknowledges late, and a prefetch limit would stall it for seconds.
        "worker_prefetch_multiplier": 0,
        "result_expires": None,
        # No message expires: Celery would judge that by the wall clock, and drop every sweep after a jump.
        "beat_schedule": {
            SWEEP: {"task": SWEEP, "schedule": SWEEP_SECONDS},
            RESYNC: {"task": RESYNC, "schedule": settings.RESYNC_PERIOD},
        },
    }


# Django's fix-ups would close each thread's database connection around every task.
app = Celery("mirrorplane", include=["controlplane.engine.tasks"], fixups=[])
app.add_defaults(_configuration)
app.set_default()
