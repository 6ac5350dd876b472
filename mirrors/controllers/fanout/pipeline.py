"""Handing a reconcile's operations to its writers, and preparing and finishing them in batches.

While a writer waits for a reply, other work pushes its code and data out of the processor's caches. So the same work
takes much less time for many mirrors in a row than for each mirror between two requests.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from controlplane.kube.objects import ObjectKey
from mirrors.rules.plan import Step
from mirrors.rules.records import Record

_BATCH = 32

StepResult = tuple[ObjectKey, Record | None]


class Staged(Protocol):
    """A step that has been prepared. `Operation` explains the stages."""

    step: Step
    is_batchable: bool

    def perform(self) -> None: ...

    def finish(self) -> Record | None: ...


class Pipeline:
    """Safe to share between threads. Besides one for each writer, it holds at most two batches of operations.

    If preparing or finishing a step raises, no later step is handed out, and `raise_failure` raises that error.
    """

    def __init__(self, steps: Sequence[Step], prepare: Callable[[Step], Staged]) -> None:
        self._prepare = prepare
        self._waiting = deque(steps)
        self._prepared, self._performed = deque[Staged](), deque[Staged]()
        self._results: list[StepResult] = []
        self._unfinished = len(steps)
        self._failure: Exception | None = None
        self._lock = threading.Lock()

    @property
    def has_more(self) -> bool:
        """Whether there are steps that no writer has taken."""
        return bool(self._prepared or self._waiting)

    @property
    def is_done(self) -> bool:
        return not self._unfinished

    def take(self) -> Staged | None:
        """The next operation to perform, in the order of the steps."""
        with self._lock:
            if not self._prepared:
                self._finish_performed()
                self._prepare_batch()
            return self._prepared.popleft() if self._prepared else None

    def give_back(self, performed: Staged) -> None:
        self._performed.append(performed)
        if not performed.is_batchable:
            with self._lock:
                self._finish_performed()

    def take_results(self) -> list[StepResult]:
        """The results since the last call."""
        with self._lock:
            self._finish_performed()
            results, self._results = self._results, []
        return results

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _prepare_batch(self) -> None:
        try:
            while self._waiting and len(self._prepared) < _BATCH:
                self._prepared.append(operation := self._prepare(self._waiting.popleft()))
                if not operation.is_batchable:
                    return
        except Exception as error:
            self._fail(error)

    def _finish_performed(self) -> None:
        while self._performed:
            operation = self._performed.popleft()
            try:
                self._results.append((operation.step.record.object_key, operation.finish()))
                self._unfinished -= 1
            except Exception as error:
                self._prepared.clear()
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._waiting.clear()
        self._failure = self._failure or error
