"""Making many threads cheap, in processor time and in memory."""

import contextlib
import ctypes
import os
import platform
import queue
import sys
import threading
from collections.abc import Callable

# From <malloc.h>.
_M_ARENA_MAX = -8


class CachedThreads:
    """Runs each job at once, on an idle thread if there is one. A thread ends after `idle_seconds` without a job.

    `ThreadPoolExecutor` would keep every thread for ever, also the thousands that an outage of a fleet can need.
    """

    def __init__(self, name: str, idle_seconds: float) -> None:
        self._name, self._idle_seconds = name, idle_seconds
        # Each idle thread's inbox. The latest is used first, so that the threads which aren't needed end.
        self._idle: list[queue.SimpleQueue[Callable[[], None]]] = []

    def submit(self, job: Callable[[], None]) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._work, args=[inbox], name=self._name, daemon=True).start()
        inbox.put(job)

    def _work(self, inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
        inbox.get()()
        while True:
            self._idle.append(inbox)
            try:
                job = inbox.get(timeout=self._idle_seconds)
            except queue.Empty:
                with contextlib.suppress(ValueError):  # Unless `submit` has just taken the inbox, and is filling it.
                    self._idle.remove(inbox)
                    return
                job = inbox.get()
            job()


def use_batch_scheduling() -> None:
    """Tell Linux not to preempt other threads when data arrives for the calling thread.

    The thread would only find the GIL held and go back to sleep. In a fan-out, that is half of all context switches.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Some sandboxes forbid it, and then it is merely slower.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def share_one_heap() -> None:
    """Tell glibc not to give threads heaps of their own. Call this before any thread starts.

    Each heap keeps the memory that was freed in it, and under the GIL threads seldom allocate at the same time anyway.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
