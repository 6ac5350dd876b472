"""Background work, such as a resync: it runs on few threads, and only between other reconciles.

No message is sent for a background row, so any number of them can be due without standing in the way of a real change.
Each sweep hands this process the rows that have waited longest.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

_THREADS = 4
# A reconcile is often followed by another, whose message takes a moment to arrive.
_QUIET_SECONDS = 0.05
# A reconcile that runs longer than this is waiting for a cluster or for Helm, or is large, and is not waited for.
# Nor does a background thread wait for longer than this, so a steady stream of changes can't stop it altogether.
_PATIENCE_SECONDS = 1


class BackgroundQueue:
    def __init__(self) -> None:
        self._keys: deque[str] = deque()
        self._threads = threading.Semaphore(_THREADS)
        # When each running foreground reconcile began, and when the last one ended.
        self._began: dict[str, float] = {}
        self._ended = float("-inf")

    def foreground_begins(self, key: str) -> None:
        self._began[key] = time.monotonic()

    def foreground_ends(self, key: str) -> None:
        self._ended = time.monotonic()
        self._began.pop(key, None)

    def drain(self, keys: Iterable[str], work: Callable[[str], None]) -> None:
        """Replace the waiting keys, and work on them in this thread unless enough threads do so already."""
        self._keys = deque(keys)
        if not self._threads.acquire(blocking=False):
            return
        try:
            while key := self._next():
                self._wait_for_quiet()
                work(key)
        finally:
            self._threads.release()

    def _next(self) -> str | None:
        try:
            return self._keys.popleft()
        except IndexError:
            return None

    def _wait_for_quiet(self) -> None:
        for _ in range(round(_PATIENCE_SECONDS / _QUIET_SECONDS)):
            now, latest = time.monotonic(), max(self._began.copy().values(), default=float("-inf"))
            if now - latest > _PATIENCE_SECONDS and now - self._ended > _QUIET_SECONDS:
                return
            time.sleep(_QUIET_SECONDS)
