"""The Celery tasks. They are the same whether all components share a process or not."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from itertools import chain, zip_longest

from controlplane.celery import RECONCILE, RECONCILE_MANY, RESYNC, RESYNC_SLICE, SWEEP, app
from controlplane.engine.db import outages, pool
from controlplane.engine.registry import registry
from controlplane.engine.workqueue import leases, queue
from controlplane.engine.workqueue.resync import Slice
from controlplane.engine.workqueue.runner import runner
from controlplane.threads import use_batch_scheduling

_sweeping = threading.Lock()
# Most rows of a burst only join a queue. If all their threads looked them up at once, each would open a session.
_admitting = threading.Semaphore(2)
_expiry = leases.ExpiryWatch()


@app.task(name=RECONCILE)
def reconcile(key: str) -> None:
    with _admission() as on_admitted:
        runner.work(key, on_admitted)


@app.task(name=RECONCILE_MANY)
def reconcile_many(*keys: str) -> None:
    with _admission() as on_admitted:
        runner.work_on_many(keys, on_admitted)


@app.task(name=SWEEP)
def sweep() -> None:
    if not _sweeping.acquire(blocking=False):
        return  # Beat's messages piled up while no worker ran, and one sweep does for them all.
    background = []
    try:
        with _database():
            for model in queue.with_work([reconciler.model for reconciler in registry.reconcilers.values()]):
                _expiry.free_abandoned(model)
                queue.sweep(model, runner.is_queued)
                background.append(queue.background_keys(model))
    finally:
        _sweeping.release()
    if any(background):
        with _database():  # The models take turns, so that a backlog of one doesn't starve the others.
            runner.work_in_background(filter(None, chain.from_iterable(zip_longest(*background))))


@app.task(name=RESYNC)
def resync() -> None:
    with _database():
        for hook in registry.on_resync:
            hook()


@app.task(name=RESYNC_SLICE)
def resync_slice(number: int, of: int) -> None:
    with _database():
        for hook in registry.on_resync_slice:
            hook(Slice(number, of))


@contextlib.contextmanager
def _admission() -> Iterator[Callable[[], None]]:
    """Wait for a turn to look rows up. The turn ends with the block, or when the yielded function is called."""
    use_batch_scheduling()
    with contextlib.ExitStack() as turn:
        turn.enter_context(_admitting)
        with _database():
            yield turn.close


@contextlib.contextmanager
def _database() -> Iterator[None]:
    """Lend the task a session. If an outage ends the task, its row stays due or loses its lease, and is swept."""
    try:
        with pool.borrowed():
            yield
    except outages.DATABASE_ERRORS as error:
        outages.database.failed(error)
