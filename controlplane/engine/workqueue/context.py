"""What a reconciler is given while it runs: its lease, its watches and its clients for clusters."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, Protocol

from django.conf import settings
from django.db import connection, transaction

from controlplane.engine.connector import connector
from controlplane.engine.models import Reconciled
from controlplane.engine.watching.dynamic import set_watches, watches_of
from controlplane.engine.watching.handlers import Subscription, Watch
from controlplane.engine.watching.read_guard import ReadGuard
from controlplane.engine.workqueue import leases, queue
from controlplane.engine.workqueue.limits import ConcurrencyLimit, ConcurrencyLimiter
from controlplane.kube.client import Client, Scope
from controlplane.kube.exchange import Reply
from controlplane.kube.objects import Object
from controlplane.kube.request import Request, decoded
from controlplane.names import HUB

# Long reconciles that share a concurrency limit take turns. Each turn starts with some setup, so a turn lasts this many
# times as long as its setup did, which keeps the setup a small share of the work.
_TURN_PER_SETUP = 15


class LeaseLost(Exception):
    """Another worker may have the row by now, so this worker must write nothing more."""


class DeadlineExceeded(Exception):
    """The reconcile has passed its deadline."""


class _Reconciler(Protocol):
    """What a context needs to know of a `registry.Reconciler`."""

    @property
    def reads(self) -> Sequence[type[Subscription]]: ...

    @property
    def deadline(self) -> timedelta: ...


class ReconcileContext:
    def __init__(
        self,
        reconciler: _Reconciler,
        row: Reconciled,
        limits: list[ConcurrencyLimit],
        limiter: ConcurrencyLimiter,
    ) -> None:
        self.row = row
        self.guard = ReadGuard(reconciler.reads)
        self.stopping = False
        # Whether this reconcile was told to make way for others. The row then queues as long work.
        self.yielded = False
        self._turn = 0.0
        self._watches: set[Watch] | None = None
        self._limits = limits
        self._limiter = limiter
        self._started = self._renewed = time.monotonic()
        self._deadline_seconds = reconciler.deadline.total_seconds()

    @property
    def seconds_left(self) -> float:
        return self._started + self._deadline_seconds - time.monotonic()

    @property
    def lease_seconds_left(self) -> float:
        """How long the lease is sure to last if it is never renewed again."""
        return self._renewed + leases.LEASE.total_seconds() - time.monotonic()

    @property
    def concurrency(self) -> int:
        """How many reconciles run under this row's busiest concurrency limit just now, this reconcile included."""
        return self._limiter.concurrency(self._limits)

    @property
    def is_superseded(self) -> bool:
        """Whether the row has become due again since this reconcile began, or the worker is stopping."""
        return self.stopping or leases.is_due(self.row)

    def cluster(self, name: str = HUB) -> Client:
        """A client whose reads must be watched, and which stops working when the lease or the deadline ends."""
        return _GuardedClient(self, name)

    def watch(self, watches: Iterable[Watch], *, keep: bool = False) -> None:
        """Set the row's own watches, before the reads that they cover. With `keep`, add to its existing watches.

        The watches last until they are set again, or the row goes.
        """
        if self._watches is None:
            self._watches = watches_of(self.row.key)
        wanted = set(watches) | (self._watches if keep else set())
        if wanted != self._watches:
            with self.writing():
                set_watches(self.row.key, wanted)
            self._watches = wanted
        self.guard.allow(wanted)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that only the holder of the lease can commit. It locks the row."""
        with transaction.atomic():
            if not self.renew():
                raise LeaseLost
            yield

    @contextlib.contextmanager
    def waiting(self, most: timedelta) -> Iterator[None]:
        """For a wait whose length a user has chosen. The deadline moves by the block's time, up to `most`."""
        began, seconds = time.monotonic(), most.total_seconds()
        self._deadline_seconds += seconds
        try:
            yield
        finally:
            self._deadline_seconds -= max(0.0, seconds - (time.monotonic() - began))

    def move_to(self, limits: list[ConcurrencyLimit]) -> bool:
        """Go on under other concurrency limits, and let a row that waits for the present ones run. False if full."""
        if limits != self._limits:
            if not self._limiter.move(self._limits, limits):
                return False
            queue.notify_workers(self._limiter.turns())
        return True

    def renew(self) -> bool:
        asked = time.monotonic()
        held = leases.renew(self.row)
        self._renewed = asked if held else float("-inf")
        return held

    def hand_back(self) -> None:
        """Let another worker have the row. This worker's next request or write raises `LeaseLost`."""
        self._renewed = float("-inf")
        leases.hand_back(self.row)

    def check(self) -> None:
        """Raise if the deadline has passed, or if the lease may have run out, as it may while a process is frozen."""
        if self.seconds_left <= 0:
            raise DeadlineExceeded(f"it did not finish within {self._deadline_seconds:.0f} s")
        if self.lease_seconds_left < 0:
            raise LeaseLost

    def should_yield(self) -> bool:
        """Whether a long reconcile should save its progress and return `Again`.

        It should when the worker is stopping, when its row has become due again, when half of its time is used, or when
        other rows wait for its concurrency limit. The first call marks the end of the reconcile's setup.
        """
        elapsed = time.monotonic() - self._started
        self._turn = self._turn or _TURN_PER_SETUP * elapsed
        if self.is_superseded:
            return True
        self.yielded = (
            elapsed > self._deadline_seconds / 2
            or self._limiter.are_wanted(self._limits, by_long_work=False)
            or (elapsed > self._turn and self._limiter.are_wanted(self._limits, by_long_work=True))
        )
        return self.yielded


class _GuardedClient(Client):
    def __init__(self, context: ReconcileContext, cluster: str) -> None:
        super().__init__(connector.connect(cluster))
        self._context = context
        self._cluster = cluster

    def before_read(self, scope: Scope) -> None:
        self._context.guard.check(self._cluster, scope)

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Object:
        return decoded(self.send(Request.of(method, path, body, **options)))

    def send(self, request: Request) -> Reply:
        assert not (settings.STRICT_WATCHES and connection.in_atomic_block), "no transaction may wait for a cluster"
        return self.connection.send(request, self._context.check)
