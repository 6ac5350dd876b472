"""Shares of one worker process's threads, so that a slow cluster or slow work can't take them all."""

import threading
from collections import Counter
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
        self._waiting: dict[str, Sequence[Lane]] = {}

    def enter(self, key: str, lanes: Sequence[Lane]) -> bool:
        """Take a place in each lane, or else join the queue and return False."""
        with self._lock:
            if not self._have_room(lanes):
                self._waiting[key] = lanes
                return False
            self._waiting.pop(key, None)
            self._running.update(lanes)
            return True

    def leave(self, lanes: Sequence[Lane]) -> list[str]:
        """Give the places back, and return the keys that should try again now."""
        with self._lock:
            self._running -= Counter(lanes)
            turns = []
            for lane in lanes:
                fitting = (key for key, wanted in self._waiting.items() if lane in wanted and self._have_room(wanted))
                if key := next(fitting, None):
                    del self._waiting[key]
                    turns.append(key)
            return turns

    def are_wanted(self, lanes: Sequence[Lane]) -> bool:
        with self._lock:
            return any(lane in wanted for wanted in self._waiting.values() for lane in lanes)

    def _have_room(self, lanes: Sequence[Lane]) -> bool:
        return all(self._running[lane] < lane.width for lane in lanes)
