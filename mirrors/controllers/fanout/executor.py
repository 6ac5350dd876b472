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
from mirrors.rules.plan import Step
from mirrors.rules.records import Record

_POLL_SECONDS = 0.05
_SAVE_SECONDS = 1
# Writers to add for those that wait for a slow step. Few, since every step is slow on a server that is overloaded.
_SPARE_WRITERS = 8

StepResult = tuple[ObjectKey, Record | None]


class _Cancelled(Exception):
    """A slow request was given up. As after a kill, the row stays as it was, and preconditions guard the next try."""


def execute(
    steps: Sequence[Step],
    run: Callable[[Step], Record | None],
    save: Callable[[Iterable[StepResult]], None],
    should_yield: Callable[[], bool],
    at_once: int,
    waits_for: Callable[[Step], bool] = lambda _step: True,
) -> bool:
    """Say whether all the steps were done. If a step raises, no more start, and the finished ones are saved first.

    Only `run` is called in other threads. Each reconcile has its own threads, so no source waits behind another.
    `waits_for` is asked every few seconds about a step that the server is slow to answer. A no ends the run.
    """
    if len(steps) <= 1:
        with contextlib.suppress(_Cancelled):
            save([_attempt(run, step, waits_for) for step in steps])
            return True
        return False
    waiting, results, reported, slow = deque(steps), deque[StepResult](), deque[Step](), set[ObjectKey]()
    yielding, stop = threading.Event(), threading.Event()

    def report(step: Step) -> bool:
        reported.append(step)
        return not stop.is_set()

    def work() -> None:
        try:
            while not (stop.is_set() or yielding.is_set()) and (step := _next(waiting)):
                try:
                    results.append(_attempt(run, step, report))
                except _Cancelled:
                    waiting.append(step)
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
                    save([results.popleft() for _ in range(len(results))])
                    saved_at = time.monotonic()
                while not stop.is_set() and (late := _next(reported)):
                    slow.add(late.record.object_key)
                    if not waits_for(late):
                        stop.set()
                if waiting and should_yield():
                    yielding.set()
                elif waiting and busy and slow and not stop.is_set():
                    # Also after yielding: `waits_for` may have made way for the rows that were waiting.
                    yielding.clear()
                    writers += [pool.submit(work) for _ in range(at_once + min(len(slow), _SPARE_WRITERS) - busy)]
        finally:
            stop.set()
    for writer in writers:
        writer.result()
    return not waiting


def _attempt(run: Callable[[Step], Record | None], step: Step, waits_for: Callable[[Step], bool]) -> StepResult:
    with when_slow(partial(_cancel_unless, waits_for, step)):
        return step.record.object_key, run(step)


def _cancel_unless(waits_for: Callable[[Step], bool], step: Step) -> None:
    if not waits_for(step):
        raise _Cancelled


def _next(waiting: deque[Step]) -> Step | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
