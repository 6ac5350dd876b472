import time
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from controlplane.celery import app
from controlplane.engine.db import outages, pool
from controlplane.engine.registry import Registry, register, registry
from controlplane.engine.workqueue import queue
from tests.engine.rows import Sample


@pytest.fixture
def notified(transactional_db, monkeypatch):
    """An engine that knows no app but `Sample`. The list collects the keys that are published to the broker."""
    keys = []
    monkeypatch.setattr(app, "send_task", lambda _task, arguments, **_: keys.extend(arguments))
    for name, empty in vars(Registry(timers=registry.timers)).items():
        monkeypatch.setattr(registry, name, empty)
    with connection.schema_editor() as editor:
        editor.create_model(Sample)
    yield keys
    pool.close_idle()
    with connection.schema_editor() as editor:
        editor.delete_model(Sample)


@pytest.fixture
def sample(notified):
    """A row that is due."""
    row = Sample.objects.create()
    queue.mark_due(row)
    notified.clear()
    return row


@pytest.fixture
def reconciling(notified):
    """Registers how samples are reconciled."""
    return lambda reconcile, **options: register(reconcilers=[Sample.reconciler(reconcile, **options)])


class Clock:
    """Moves this process's clocks. They go on running in between."""

    def __init__(self, monkeypatch):
        self._passed = self._jumped = self._speedup = 0
        monotonic, now, started = time.monotonic, timezone.now, time.monotonic()
        monkeypatch.setattr(
            time, "monotonic", lambda: monotonic() + self._passed + (monotonic() - started) * self._speedup
        )
        monkeypatch.setattr(timezone, "now", lambda: now() + timedelta(seconds=self._passed + self._jumped))
        monkeypatch.setattr(app, "now", timezone.now)

    def passes(self, seconds):
        self._passed += seconds

    def jumps(self, seconds):
        """Set the wall clock alone."""
        self._jumped += seconds

    def runs_fast(self):
        """For the monotonic clock alone, so that another thread's waits of a minute take seconds."""
        self._speedup = 20


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture(autouse=True)
def _no_earlier_outage(monkeypatch):
    for name in ("database", "broker"):
        monkeypatch.setattr(outages, name, outages.Dependency(name, getattr(outages, name).setting))
