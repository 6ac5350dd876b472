"""Running one reconcile, from taking the row's lease to storing its next due time."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, NamedTuple

import structlog
from django.db import connection
from django.utils import timezone

from controlplane.engine import metrics
from controlplane.engine.db import outages
from controlplane.engine.models import Reconciled, Stall, StallState
from controlplane.engine.registry import Reconciler, registry
from controlplane.engine.workqueue import leases, queue
from controlplane.engine.workqueue.background import BackgroundQueue
from controlplane.engine.workqueue.context import DeadlineExceeded, LeaseLost, ReconcileContext
from controlplane.engine.workqueue.limits import ConcurrencyLimit, ConcurrencyLimiter
from controlplane.engine.workqueue.result import Again, Done, Result, Retry, Stop
from controlplane.errors import Problem
from controlplane.kube.errors import ApiError

_DEFAULT_WIDTH = 16
_MOST_CRASHES_REPORTED = 20
_RETRY_IN_OUTAGE = timedelta(seconds=10)

log = structlog.get_logger()


class _DueRow(NamedTuple):
    reconciler: Reconciler[Any]
    row: Any
    # `ReconcileContext.move_to` may change this list.
    limits: list[ConcurrencyLimit]


class Runner:
    """Each worker process has one Runner, which its threads share."""

    def __init__(self) -> None:
        self._limiter = ConcurrencyLimiter()
        self._background = BackgroundQueue()
        self._contexts: set[ReconcileContext] = set()
        # The keys of the rows whose last reconcile in this process yielded.
        self._long: set[str] = set()
        # The rows whose reconcile keeps raising an unexpected exception, with the error that each has stored.
        self._crashing: dict[tuple[type[Reconciled], int], str] = {}
        self._changed = threading.Condition()
        self._closing = False

    def work(self, key: str, on_admitted: Callable[[], None] = lambda: None) -> None:
        """Reconcile one row, and then the rows that were queued for the slots that this frees.

        The first of those runs on this thread, because a message about it might go to another process.
        `on_admitted` is called whenever a row has got its slots, and is about to be reconciled.
        """
        self._take_turns([key], on_admitted)

    def work_on_many(self, keys: Iterable[str], on_admitted: Callable[[], None] = lambda: None) -> None:
        """Send a message for each row that may find a free slot, and queue the others here."""
        sent, counts = [], Counter[ConcurrencyLimit]()
        for key in keys:
            if found := self._peek(key):
                if full := next((limit for limit in found.limits if counts[limit] >= limit.width), None):
                    self._limiter.queue(key, full, is_long=key in self._long)
                else:
                    counts.update(found.limits)
                    sent.append(key)
        for key in sent:
            queue.notify_workers([key])
        self._take_turns(self._limiter.turns(), on_admitted)

    def work_in_background(self, keys: Iterable[str]) -> None:
        """Reconcile background rows between other work. This may take long, and the next call's keys replace these."""
        self._background.drain(keys, self.work)

    def is_queued(self, key: str) -> bool:
        return self._limiter.is_queued(key)

    def run(self, key: str, on_admitted: Callable[[], None] = lambda: None) -> Result | None:
        """Reconcile the row that has this key. Returns None if the row isn't due, is leased, or has to queue."""
        if not (found := self._peek(key)):
            return None
        reconciler, waiting, limits = found
        if not self._limiter.enter(key, limits, is_long=key in self._long, queues=not waiting.background):
            return None
        try:
            on_admitted()
            return self._lease(reconciler, waiting, limits)
        finally:
            self._limiter.leave(limits)

    def renew_leases(self) -> None:
        """To be called every few seconds. A reconcile past its deadline is left to lose its lease."""
        for context in self._running():
            if context.seconds_left > 0:
                context.renew()

    def stalls(self) -> list[Stall]:
        """The rows whose reconcile keeps crashing. Their states say nothing of it, since no reconcile gets that far."""
        found = []
        for (model, pk), error in list(self._crashing.items())[:_MOST_CRASHES_REPORTED]:
            if row := model._default_manager.filter(pk=pk, error=error).first():
                name = f"{row._meta.verbose_name} {row}"
                found.append(Stall.of(StallState.CRASHING, name, f"its reconcile keeps crashing: {error}"))
            else:
                self._crashing.pop((model, pk), None)
        return found

    def wind_down(self, seconds: float) -> None:
        """Take no more work, and ask running reconciles to yield. After `seconds`, hand their rows back."""
        with self._changed:
            self._closing = True
            for context in self._contexts:
                context.stopping = True
            self._changed.wait_for(lambda: not self._contexts, seconds)
        for context in self._running():
            log.warning("handing back unfinished work", row=context.row.key)
            context.hand_back()
        with self._changed:  # Give those reconciles a moment to notice, and to end their child processes.
            self._changed.wait_for(lambda: not self._contexts, min(seconds, 2))

    def _take_turns(self, keys: list[str], on_admitted: Callable[[], None]) -> None:
        while keys:
            queue.notify_workers(keys[1:])
            self.run(keys[0], on_admitted)
            keys = self._limiter.turns()

    def _peek(self, key: str) -> _DueRow | None:
        label, _, pk = key.partition(":")
        # During an upgrade, a message may name a model that only the newer processes know.
        if self._closing or self._limiter.is_queued(key) or not (reconciler := registry.reconcilers.get(label)):
            return None
        if not (row := leases.peek(reconciler.model, int(pk))):
            return None
        limits = [*reconciler.limits(row)] if reconciler.limits else [ConcurrencyLimit(label, _DEFAULT_WIDTH)]
        return _DueRow(reconciler, row, limits)

    def _running(self) -> list[ReconcileContext]:
        with self._changed:
            return list(self._contexts)

    def _lease(self, reconciler: Reconciler[Any], waiting: Any, limits: list[ConcurrencyLimit]) -> Result | None:
        if not (token := leases.acquire(waiting)) or not (row := reconciler.load(waiting.pk, token)):
            return None
        context = ReconcileContext(reconciler, row, limits, self._limiter)
        if waiting.background:
            return self._hold(reconciler, context)
        metrics.QUEUE_DELAY.labels(row._meta.label_lower).observe((timezone.now() - waiting.due_at).total_seconds())
        self._background.foreground_begins(row.key)
        try:
            return self._hold(reconciler, context)
        finally:
            self._background.foreground_ends(row.key)

    def _hold(self, reconciler: Reconciler[Reconciled], context: ReconcileContext) -> Result | None:
        with self._changed:
            self._contexts.add(context)
        try:
            if self._closing:
                context.hand_back()
                return None
            label = context.row._meta.label_lower
            errors = metrics.RECONCILE_ERRORS.labels(label)
            with metrics.RECONCILE_DURATION.labels(label).time():
                result = self._attempt(reconciler, context)
            errors.inc(isinstance(result, Retry | Stop))
            (self._long.add if context.yielded else self._long.discard)(context.row.key)
            leases.finish(context.row, result)
            return result
        finally:
            with self._changed:
                self._contexts.remove(context)
                self._changed.notify_all()

    def _attempt(self, reconciler: Reconciler[Reconciled], context: ReconcileContext) -> Result:
        row = context.row
        try:
            result = reconciler.reconcile(row, context)
        except LeaseLost:
            return Again()
        except ApiError as error:
            result = Retry(str(error), timedelta(seconds=error.retry_after))
        except (Problem, DeadlineExceeded) as error:
            result = Retry(str(error))
        except Exception as error:
            return _after_outage(error) if outages.is_outage(error) else self._after_crash(row, error)
        if isinstance(result, Retry | Stop) and result.error != row.error:
            log.warning("a reconcile failed", row=row.key, object=str(row), error=result.error)
        return result

    def _after_crash(self, row: Reconciled, error: Exception) -> Result:
        if not queue.rows_of(row).exists():
            return Done()  # The row was deleted meanwhile, along with the rows that the reconciler needed.
        log.error("a reconcile broke", row=row.key, exc_info=error)
        cause = Stall.cause_of(error)
        if cause == row.error:  # A single crash may be a lost race.
            self._crashing[type(row), row.pk] = cause
        return Retry(cause)


def _after_outage(error: Exception) -> Result:
    outages.database.failed(error)
    if not connection.is_usable():
        connection.close()
    return Retry("the database failed; see the log", at_most=_RETRY_IN_OUTAGE)


runner = Runner()
