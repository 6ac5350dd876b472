"""Waiting long for a server that is working on a request, and not for a server that is frozen.

Both are silent. So after each short silence, the waiting thread asks the server something that takes no work.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_on_slow: ContextVar[Callable[[], object] | None] = ContextVar("on_slow", default=None)


@contextlib.contextmanager
def when_slow(callback: Callable[[], object]) -> Iterator[None]:
    """In the block, `callback` is called after each silence in which a live server works on this thread's request.

    If it raises, the request is cancelled, and may or may not have taken effect.
    """
    token = _on_slow.set(callback)
    try:
        yield
    finally:
        _on_slow.reset(token)


class Liveness:
    """`probe` says whether the server answers. All waiting threads share its result for `seconds`."""

    def __init__(self, probe: Callable[[], bool], seconds: float) -> None:
        self._probe, self._seconds = probe, seconds
        self._lock = threading.Lock()
        self._is_alive, self._known_until = True, -math.inf

    def is_worth_waiting(self, deadline: float) -> bool:
        """For a thread whose request has met a silence. `deadline` is on the monotonic clock."""
        if time.monotonic() >= deadline:
            return False
        with self._lock:
            if time.monotonic() >= self._known_until:
                self._is_alive = self._probe()
                self._known_until = time.monotonic() + self._seconds
            is_alive = self._is_alive
        if is_alive and (callback := _on_slow.get()):
            callback()
        return is_alive
