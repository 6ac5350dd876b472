"""Background work and resyncs stay out of the way of real changes."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from controlplane.engine import tasks
from controlplane.engine.registry import register
from controlplane.engine.workqueue import background, leases, queue
from controlplane.engine.workqueue.background import BackgroundQueue
from controlplane.engine.workqueue.result import Done
from controlplane.engine.workqueue.resync import Slice
from tests.engine.rows import Sample, in_thread
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.both_databases


def test_no_message_is_sent_for_background_rows_and_a_sweep_reconciles_them(notified, reconciling):
    rows, seen = [Sample.objects.create() for _ in range(3)], []
    reconciling(lambda row, _: seen.append(row.pk) or Done())
    queue.mark_due(Sample.objects.all(), background=True)

    tasks.sweep()

    assert (notified, sorted(seen)) == ([], [row.pk for row in rows])
    assert not Sample.objects.exclude(due_at=None)


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_real_change_is_never_background_work(notified, order):
    row = Sample.objects.create()
    for is_background in order:
        queue.mark_due(row, background=is_background)
    assert (notified, row.stored.background, queue.background_keys(Sample)) == ([row.key], False, [])


def test_a_resync_does_not_interrupt_a_running_reconcile_but_a_change_does(sample):
    assert leases.acquire(sample)
    queue.mark_due(sample, background=True)
    assert not leases.is_due(sample)
    queue.mark_due(sample)
    assert leases.is_due(sample)


def test_background_work_waits_for_a_running_change(monkeypatch):
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", PATIENCE)
    waiting, worked = BackgroundQueue(), threading.Event()
    waiting.foreground_begins("change")

    drained = in_thread(waiting.drain, ["resync"], lambda _key: worked.set())

    assert not worked.wait(0.3)
    waiting.foreground_ends("change")
    drained.result(PATIENCE)
    assert worked.is_set()


def test_a_change_that_hangs_does_not_stop_background_work(monkeypatch):
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 0.1)
    waiting, worked = BackgroundQueue(), []
    waiting.foreground_begins("change")
    waiting.drain(["a", "b"], worked.append)
    assert worked == ["a", "b"]


def test_the_slices_of_a_period_cover_each_row_once_and_evenly(notified):
    Sample.objects.bulk_create(Sample(due_at=timezone.now()) for _ in range(90))
    parts = []
    register(on_resync_slice=lambda part: parts.append({row.pk for row in part.rows(Sample.objects.all())}))

    for part in Slice.all_in(timedelta(seconds=30)):
        tasks.resync_slice(*part)

    assert ([len(part) for part in parts], len(set().union(*parts))) == ([3] * 30, 90)


@given(st.timedeltas(timedelta(milliseconds=1), timedelta(days=1000)))
def test_any_period_has_between_one_slice_and_one_a_second(period):
    parts = Slice.all_in(period)
    assert 1 <= len(parts) <= max(1, period.total_seconds())
    assert parts == [(number, len(parts)) for number in range(len(parts))]
