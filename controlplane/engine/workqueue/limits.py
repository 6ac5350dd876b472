"""Concurrency limits within one worker process, so that a slow cluster or slow work can't take all its threads."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ConcurrencyLimit:
    """At most `width` reconciles run under this limit at once."""

    name: str
    width: int


class ConcurrencyLimiter:
    """Counts running reconciles, and queues the keys of rows whose limit is full.

    A queued row holds no thread. It also stays due in the database, so nothing is lost if this process dies. Each limit
    has two queues, which take turns: one for new work, and one for long work that has yielded before.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: Counter[ConcurrencyLimit] = Counter()
        self._waiting: dict[tuple[ConcurrencyLimit, bool], OrderedDict[str, None]] = {}

    def enter(self, key: str, limits: Sequence[ConcurrencyLimit], *, is_long: bool, queues: bool = True) -> bool:
        """Take a slot under each limit, or else return False, and if the row `queues`, queue it for a full limit."""
        with self._lock:
            if full := next((limit for limit in limits if self._is_full(limit)), None):
                if queues:
                    self._waiting.setdefault((full, is_long), OrderedDict())[key] = None
                return False
            self._running.update(limits)
            return True

    def queue(self, key: str, limit: ConcurrencyLimit, *, is_long: bool) -> None:
        """Queue a row for a limit that may not be full yet. The caller must ask for `turns` afterwards."""
        with self._lock:
            self._waiting.setdefault((limit, is_long), OrderedDict())[key] = None

    def leave(self, limits: Sequence[ConcurrencyLimit]) -> None:
        with self._lock:
            self._running -= Counter(limits)

    def move(self, held: list[ConcurrencyLimit], wanted: Sequence[ConcurrencyLimit]) -> bool:
        """Trade the slots in `held` for slots under other limits, and update `held`, unless one of those is full."""
        with self._lock:
            if any(map(self._is_full, wanted)):
                return False
            self._running -= Counter(held)
            self._running.update(wanted)
            held[:] = wanted
            return True

    def turns(self) -> list[str]:
        """For each limit that has a free slot, dequeue the key whose turn it is."""
        chosen: dict[ConcurrencyLimit, str] = {}
        with self._lock:
            for limit, is_long in list(self._waiting):
                if limit not in chosen and not self._is_full(limit):
                    queue = self._waiting.pop((limit, is_long))
                    chosen[limit] = queue.popitem(last=False)[0]
                    if queue:
                        self._waiting[limit, is_long] = queue  # Reinserted last, so the other queue goes next.
        return list(chosen.values())

    def concurrency(self, limits: Sequence[ConcurrencyLimit]) -> int:
        """How many reconciles run under the busiest of these limits."""
        with self._lock:
            return max(self._running[limit] for limit in limits)

    def is_queued(self, key: str) -> bool:
        """Whether the row already waits for a full limit, in which case it will run when a slot is freed."""
        with self._lock:
            return any(key in queue and self._is_full(limit) for (limit, _), queue in self._waiting.items())

    def are_wanted(self, limits: Sequence[ConcurrencyLimit], *, by_long_work: bool) -> bool:
        """Whether long work, or else new work, is queued for any of these limits."""
        with self._lock:
            return any((limit, by_long_work) in self._waiting for limit in limits)

    def _is_full(self, limit: ConcurrencyLimit) -> bool:
        return self._running[limit] >= limit.width
