"""Shares of one worker process's threads, so that a slow cluster or slow work can't take them all."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Lane:
    """At most `width` reconciles run in it at once."""

    name: str
    width: int


class Lanes:
    """Those who find a lane full hold no thread while they wait. Their rows stay due, so forgetting them is safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: Counter[Lane] = Counter()
        self._waiting: dict[Lane, OrderedDict[str, None]] = {}

    def enter(self, key: str, lanes: Sequence[Lane]) -> bool:
        """Take a place in each lane, or else queue for the first that is full and return False."""
        with self._lock:
            if full := next((lane for lane in lanes if self._is_full(lane)), None):
                self._waiting.setdefault(full, OrderedDict())[key] = None
                return False
            self._running.update(lanes)
            return True

    def leave(self, lanes: Sequence[Lane]) -> None:
        with self._lock:
            self._running -= Counter(lanes)

    def turns(self) -> list[str]:
        """Take the longest waiter out of the queue of each lane that has room."""
        with self._lock:
            keys = [queue.popitem(last=False)[0] for lane, queue in self._waiting.items() if not self._is_full(lane)]
            self._waiting = {lane: queue for lane, queue in self._waiting.items() if queue}
            return keys

    def are_wanted(self, lanes: Sequence[Lane]) -> bool:
        with self._lock:
            return any(lane in self._waiting for lane in lanes)

    def _is_full(self, lane: Lane) -> bool:
        return self._running[lane] >= lane.width
