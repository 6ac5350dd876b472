"""One reconcile, from taking the lease to its next due time."""

import threading
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from prometheus_client import REGISTRY

from controlplane.engine.workqueue import leases, queue
from controlplane.engine.workqueue.context import DeadlineExceeded, LeaseLost
from controlplane.engine.workqueue.limits import ConcurrencyLimit, ConcurrencyLimiter
from controlplane.engine.workqueue.queue import mark_due, rows_of
from controlplane.engine.workqueue.result import Again, Done, Retry, Stop
from controlplane.engine.workqueue.runner import Runner
from controlplane.errors import Problem
from tests.engine.rows import Sample, in_thread
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.both_databases


def raising(error):
    def reconcile(*_):
        raise error

    return reconcile


class Held:
    """A reconciler that stays in each sample until it is let go."""

    def __init__(self):
        self.contexts, self.let_go = [], threading.Event()

    def __call__(self, row, context):
        self.contexts.append(context)
        assert self.let_go.wait(PATIENCE)
        return Done()


def due(number):
    return [Sample.objects.create(due_at=timezone.now()) for _ in range(number)]


@pytest.mark.parametrize(
    ("reconcile", "is_due", "failures", "error"),
    [
        (lambda *_: Done(), False, 0, ""),
        (lambda *_: Again(timedelta(hours=1)), True, 0, ""),
        (lambda *_: Retry("not yet"), True, 3, "not yet"),
        (lambda *_: Stop("never"), False, 3, "never"),
        (raising(Problem("no way")), True, 3, "no way"),
        (raising(KeyError("hunter2")), True, 3, "KeyError in mirrorplane; see the log"),
    ],
)
def test_each_result_is_stored_and_frees_the_row(sample, reconciling, reconcile, is_due, failures, error):
    reconciling(reconcile)
    rows_of(sample).update(failures=2, error="earlier")

    Runner().run(sample.key)

    row = sample.stored
    assert (bool(row.due_at), row.failures, row.error) == (is_due, failures, error)
    assert (row.lease, row.observed_generation) == ("", 1)


def test_a_doubled_or_stray_message_does_nothing(sample, reconciling):
    reconciling(lambda *_: Done())
    keys = [sample.key, sample.key, "samples.sample:0", "newer.model:1"]
    assert [Runner().run(key) for key in keys] == [Done(), None, None, None]


def test_durations_errors_and_queue_delay_are_measured_by_model(sample, reconciling):
    def samples():
        names = ["reconcile_duration_seconds_count", "reconcile_errors_total", "queue_delay_seconds_sum"]
        return [REGISTRY.get_sample_value(f"mirrorplane_{name}", {"model": "samples.sample"}) or 0 for name in names]

    reconciling(lambda *_: Retry("no"))
    mark_due(sample, at=timezone.now() - timedelta(hours=1))
    before = samples()

    Runner().run(sample.key)

    runs, errors, delay = (after - earlier for after, earlier in zip(samples(), before, strict=True))
    assert (runs, errors) == (1, 1)
    assert delay >= 3600


def test_a_worker_that_lost_its_lease_commits_nothing(sample, reconciling):
    def reconcile(row, context):
        rows_of(row).update(lease="successor")
        with context.writing():
            Sample.objects.create()

    reconciling(reconcile)
    Runner().run(sample.key)

    assert [(row.lease, row.failures) for row in Sample.objects.all()] == [("successor", 0)]


@pytest.mark.parametrize(("seconds", "error"), [(leases.LEASE.total_seconds() + 1, LeaseLost), (181, DeadlineExceeded)])
def test_a_worker_that_was_frozen_or_is_overdue_stops_itself(sample, reconciling, monkeypatch, seconds, error):
    def reconcile(row, context):
        context.check()
        later = time.monotonic() + seconds
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: later)
            with pytest.raises(error):
                context.check()
        return Done()

    reconciling(reconcile)
    assert Runner().run(sample.key) == Done()


def test_the_lease_of_running_work_is_renewed(sample, reconciling, clock):
    runner, expiry = Runner(), leases.ExpiryWatch()

    def reconcile(row, context):
        expiry.free_abandoned(Sample)
        clock.passes(leases.LEASE.total_seconds())
        runner.renew_leases()
        expiry.free_abandoned(Sample)
        return Stop("taken") if leases.acquire(row) else Done()

    reconciling(reconcile)
    assert runner.run(sample.key) == Done()


def test_a_session_that_breaks_in_a_reconcile_is_a_retry(sample, reconciling):
    interruptions = [True]

    def reconcile(row, context):
        with connection.cursor() as cursor:
            if connection.vendor == "sqlite":
                connection.connection.set_progress_handler(lambda: interruptions and interruptions.pop(), 1)
            cursor.execute(
                "SELECT 1" if connection.vendor == "sqlite" else "SELECT pg_terminate_backend(pg_backend_pid())"
            )

    reconciling(reconcile)
    Runner().run(sample.key)
    assert (sample.stored.lease, sample.stored.error) == ("", "the database failed; see the log")


def test_a_full_limit_holds_no_thread_delays_no_other_limit_and_is_served_in_order(notified, reconciling):
    runner, held = Runner(), Held()
    first, deleted, second, third, elsewhere = due(5)
    reconciling(
        lambda row, context: Done() if row == elsewhere else held(row, context),
        limits=lambda row: [ConcurrencyLimit("other" if row == elsewhere else "slow", 1)],
    )
    thread = in_thread(runner.work, first.key)
    eventually(lambda: held.contexts)
    assert not held.contexts[0].should_yield()

    for row in (deleted, second, third):
        runner.work(row.key)
    rows_of(deleted).delete()
    assert runner.run(elsewhere.key) == Done()
    assert held.contexts[0].should_yield()
    held.let_go.set()

    thread.result(PATIENCE)
    assert [context.row for context in held.contexts] == [first, second, third]
    assert notified == []


def test_new_work_and_long_work_take_turns_under_a_limit():
    limits, one, order = ConcurrencyLimiter(), [ConcurrencyLimit("one", 1)], []
    limits.enter("running", one, is_long=False)
    for key in ("long 1", "long 2", "long 3", "new 1", "new 2"):
        limits.enter(key, one, is_long=key.startswith("long"))
    limits.leave(one)
    while keys := limits.turns():
        order += keys
    assert order == ["long 1", "new 1", "long 2", "new 2", "long 3"]


def test_long_work_yields_to_new_work_at_once_and_to_other_long_work_only_after_its_turn(
    notified, reconciling, monkeypatch
):
    runner, (first, second), answers = Runner(), due(2), []
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)

    def reconcile(row, context):
        nonlocal now
        if len(answers) == 4:
            return Done()
        started = now
        runner.run((second if row == first else first).key)
        for elapsed in (0.1, 0.5, 2) if row == second else (0.1,):
            now = started + elapsed
            answers.append(context.should_yield())
        return Again()

    reconciling(reconcile, limits=lambda row: [ConcurrencyLimit("one", 1)])
    runner.work(first.key)
    assert answers == [True, False, False, True]


def test_a_message_for_a_row_that_waits_for_its_limit_costs_no_query(notified, reconciling, django_assert_num_queries):
    runner, (first, second) = Runner(), due(2)

    def reconcile(*_):
        runner.run(second.key)
        with django_assert_num_queries(0):
            runner.run(second.key)
        return Done()

    reconciling(reconcile, limits=lambda row: [ConcurrencyLimit("one", 1)])
    assert runner.run(first.key) == Done()


def test_long_work_yields_when_its_row_is_due_again_but_not_for_a_doubled_message(sample, reconciling):
    runner, answers = Runner(), []

    def reconcile(row, context):
        runner.run(row.key)
        answers.append(context.should_yield())
        mark_due(row)
        answers.append(context.should_yield())
        return Done()

    reconciling(reconcile, limits=lambda row: [ConcurrencyLimit("one", 1)])
    runner.run(sample.key)
    assert answers == [False, True]


def test_a_stopping_worker_takes_nothing_new_and_hands_back_what_does_not_finish(notified, reconciling):
    runner, held = Runner(), Held()
    slow, fresh = due(2)
    reconciling(held)
    thread = in_thread(runner.run, slow.key)
    eventually(lambda: held.contexts)

    runner.wind_down(0)

    assert held.contexts[0].should_yield()
    with pytest.raises(LeaseLost):
        held.contexts[0].check()
    assert (runner.run(fresh.key), notified) == (None, [slow.key])
    held.let_go.set()
    thread.result(PATIENCE)
    assert Sample.objects.filter(queue.claimable(timezone.now())).count() == 2


def test_a_row_that_is_deleted_under_its_reconcile_is_no_failure(sample, reconciling):
    def reconcile(row, _context):
        rows_of(row).delete()
        return row.refresh_from_db()

    reconciling(reconcile)
    mark_due(sample)
    assert Runner().run(sample.key) == Done()


def test_of_a_burst_only_the_rows_that_may_find_a_slot_get_a_message_and_the_others_still_run(notified, reconciling):
    seen, rows = [], due(20)
    reconciling(lambda row, _: seen.append(row.key) or Done(), limits=lambda _: [ConcurrencyLimit("one", 3)])
    keys = [row.key for row in rows]

    Runner().work_on_many(keys)

    assert (notified, seen) == (keys[:3], keys[3:])
