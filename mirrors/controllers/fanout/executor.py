"""Running a reconcile's steps a few at a time, saving as it goes, and stopping early when asked."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from controlplane.kube.objects import ObjectKey
from controlplane.kube.waiting import when_slow
from controlplane.threads import use_batch_scheduling
from mirrors.controllers.fanout.pipeline import Pipeline, Staged, StepResult
from mirrors.rules.plan import Step
from mirrors.rules.records import Record

_POLL_SECONDS = 0.05
_SAVE_SECONDS = 1
# Writers to add for those that wait for a slow step. Few, since every step is slow on a server that is overloaded.
_SPARE_WRITERS = 8


class _Cancelled(Exception):
    """A slow request was given up. As after a kill, the row stays as it was, and preconditions guard the next try."""


def execute_staged(
    steps: Sequence[Step],
    prepare: Callable[[Step], Staged],
    save: Callable[[Sequence[StepResult]], None],
    should_yield: Callable[[], bool],
    at_once: int,
    waits_for: Callable[[Step], bool],
) -> bool:
    """Say whether all the steps were done. If a step raises, the run ends, and the others' results are saved first.

    Only the steps' stages run in other threads. Each reconcile has its own threads, so no source waits behind another.
    `waits_for` is asked every few seconds about a step that the server is slow to answer. A no ends the run.
    """
    pipeline = Pipeline(steps, prepare)
    if len(steps) <= 1:
        _write(pipeline, lambda: False, waits_for)
        save(pipeline.take_results())
        return _is_done(pipeline)
    reported, slow = deque[Step](), set[ObjectKey]()
    yielding, stop = threading.Event(), threading.Event()

    def report(step: Step) -> bool:
        reported.append(step)
        return not stop.is_set()

    def work() -> None:
        try:
            _write(pipeline, lambda: stop.is_set() or yielding.is_set(), report)
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(at_once + _SPARE_WRITERS, "writer", use_batch_scheduling) as pool:
        writers = [pool.submit(work) for _ in steps[:at_once]]
        try:
            busy, saved_at = len(writers), time.monotonic()
            while busy:
                busy = len(wait(writers, _POLL_SECONDS).not_done)
                if not busy or time.monotonic() - saved_at >= _SAVE_SECONDS:
                    save(pipeline.take_results())
                    saved_at = time.monotonic()
                while reported and not stop.is_set():
                    slow.add((late := reported.popleft()).record.object_key)
                    if not waits_for(late):
                        stop.set()
                if pipeline.has_more and should_yield():
                    yielding.set()
                elif pipeline.has_more and busy and slow and not stop.is_set():
                    # Also after yielding: `waits_for` may have made way for the rows that were waiting.
                    yielding.clear()
                    writers += [pool.submit(work) for _ in range(at_once + min(len(slow), _SPARE_WRITERS) - busy)]
        finally:
            stop.set()
    for writer in writers:
        writer.result()
    return _is_done(pipeline)


def execute(
    steps: Sequence[Step],
    run: Callable[[Step], Record | None],
    save: Callable[[Iterable[StepResult]], None],
    should_yield: Callable[[], bool],
    at_once: int,
    waits_for: Callable[[Step], bool] = lambda _step: True,
) -> bool:
    """`execute_staged` for a `run` that does a whole step. Only programs written for earlier releases call this."""
    return execute_staged(steps, partial(_Whole, run), save, should_yield, at_once, waits_for)


class _Whole:
    is_batchable = False

    def __init__(self, run: Callable[[Step], Record | None], step: Step) -> None:
        self._run, self.step = run, step

    def perform(self) -> None:
        self._result = self._run(self.step)

    def finish(self) -> Record | None:
        return self._result


def _is_done(pipeline: Pipeline) -> bool:
    with contextlib.suppress(_Cancelled):
        pipeline.raise_failure()
    return pipeline.is_done


def _write(pipeline: Pipeline, should_stop: Callable[[], bool], waits_for: Callable[[Step], bool]) -> None:
    """One writer's work: perform operations until there are none, it should stop, or a slow one is cancelled."""
    operation: Staged | None = None

    def cancel_unless_awaited() -> None:
        if operation and not waits_for(operation.step):
            raise _Cancelled

    with contextlib.suppress(_Cancelled), when_slow(cancel_unless_awaited):
        while not should_stop() and (operation := pipeline.take()):
            operation.perform()
            pipeline.give_back(operation)
