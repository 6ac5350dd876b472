"""The Celery tasks. They are the same whether the roles share a process or not."""

import threading

from django.db import close_old_connections

from controlplane.celery import RECONCILE, RESYNC, SWEEP, app
from controlplane.engine import queue
from controlplane.engine.registry import registry
from controlplane.engine.runner import runner

# Set once a sweep has run in this process, which shows that beat, the broker, the worker and the database all work.
swept = threading.Event()


@app.task(name=RECONCILE)
def reconcile(key: str) -> None:
    close_old_connections()
    runner.run(key)


@app.task(name=SWEEP)
def sweep() -> None:
    close_old_connections()
    for reconciler in registry.reconcilers.values():
        queue.sweep(reconciler.model)
    swept.set()


@app.task(name=RESYNC)
def resync() -> None:
    close_old_connections()
    for look_again in registry.on_resync:
        look_again()
