"""Running one reconcile, from its claim to its next due time."""

import threading

import structlog
from django.db import DatabaseError
from django.utils import timezone

from controlplane.engine import queue
from controlplane.engine.claims import Claim, LeaseLost, OutOfTime
from controlplane.engine.lanes import Lane, Lanes
from controlplane.engine.models import Reconciled
from controlplane.engine.outcomes import Again, Outcome, Retry, Stop
from controlplane.engine.registry import Reconciler, registry
from controlplane.errors import Problem

log = structlog.get_logger()


class Runner:
    """There is one in each worker process, shared by its threads."""

    def __init__(self) -> None:
        self._traffic = Lanes()
        self._claims: set[Claim] = set()
        self._lock = threading.Lock()

    def run(self, key: str) -> Outcome | None:
        """Reconcile the row that has this key. None if it isn't due, is taken, or has to wait for its lane."""
        label, _, pk = key.partition(":")
        reconciler = registry.reconcilers[label]
        rows = reconciler.model._default_manager.filter(pk=pk)
        loaded = rows.select_related(*reconciler.related) if reconciler.related else rows
        lanes: list[Lane] = []
        if reconciler.lanes:
            if not (row := loaded.first()):
                return None
            lanes += reconciler.lanes(row)
        if not self._traffic.enter(key, lanes):
            return None
        try:
            if not (token := queue.claim(rows)) or not (row := loaded.filter(lease=token).first()):
                return None
            outcome = self._attempt(reconciler, Claim(reconciler, row, lanes, self._traffic))
        finally:
            queue.wake(self._traffic.leave(lanes))
        queue.finish(row, outcome)
        return outcome

    def renew_leases(self) -> None:
        """To be called every few seconds. A reconcile past its deadline is left to lose its lease."""
        for claim in self._running():
            if claim.seconds_left > 0:
                claim.renew()

    def ask_to_yield(self) -> None:
        for claim in self._running():
            claim.stopping = True

    def _running(self) -> list[Claim]:
        with self._lock:
            return list(self._claims)

    def _attempt(self, reconciler: Reconciler[Reconciled], claim: Claim) -> Outcome:
        row = claim.row
        with self._lock:
            self._claims.add(claim)
        try:
            outcome = reconciler.reconcile(row, claim)
        except LeaseLost:
            return Again(timezone.now())
        except (Problem, OutOfTime) as error:
            outcome = Retry(str(error))
        except Exception as error:
            # Its text may quote anything, so only its type is stored.
            log.exception("a reconcile broke", row=row.key)
            where = "the database" if isinstance(error, DatabaseError) else "mirrorplane"
            return Retry(f"{type(error).__name__} in {where}; see the log")
        finally:
            with self._lock:
                self._claims.remove(claim)
        if isinstance(outcome, Retry | Stop) and outcome.error != row.error:
            log.warning("a reconcile failed", row=row.key, object=str(row), error=outcome.error)
        return outcome


runner = Runner()
