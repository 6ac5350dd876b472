"""Steps are prepared and finished in batches, and that must lose no result and hold little memory."""

import gc
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.console.models import AuditEvent
from controlplane.engine.workqueue import queue
from controlplane.engine.workqueue.context import LeaseLost, ReconcileContext
from controlplane.engine.workqueue.runner import runner
from controlplane.kube.objects import SECRET
from controlplane.kube.request import Request
from mirrors.controllers.fanout.executor import execute, execute_staged
from mirrors.controllers.fanout.operations.base import Operation
from mirrors.controllers.fanout.operations.write import Write
from mirrors.controllers.fanout.store import MirrorStore
from mirrors.models import FanOut, Mirror
from mirrors.rules.actions import StepType
from mirrors.rules.plan import Step
from mirrors.rules.records import Record
from tests.mirrors.objects import ours


class Run:
    """Logs the stages of made-up operations. Those whose numbers are in `large` are not batchable."""

    def __init__(self, count, large=(), on_perform=lambda number: None, fails_at=None):
        self.steps = [Step(StepType.WRITE, Record("n", str(number))) for number in range(count)]
        self.large, self.on_perform, self.fails_at = large, on_perform, fails_at
        self.prepared, self.performed, self.finished, self.saved = [], [], [], []
        self.most_held = self.most_large_held = 0

    def enter(self, phase, number):
        if (phase, number) == self.fails_at:
            raise ConnectionError

    def prepare(self, step):
        self.enter("prepare", int(step.record.name))
        self.prepared.append(int(step.record.name))
        held = set(self.prepared).difference(self.finished)
        self.most_held = max(self.most_held, len(held))
        self.most_large_held = max(self.most_large_held, len(held.intersection(self.large)))
        return Logged(self, step)

    def execute(self, writers, should_yield=lambda: False):
        return execute_staged(self.steps, self.prepare, self.saved.extend, should_yield, writers, bool)

    def saved_numbers(self):
        return sorted(int(key.name) for key, _ in self.saved)


class Logged:
    def __init__(self, run, step):
        self.run, self.step, self.number = run, step, int(step.record.name)
        self.is_batchable = self.number not in run.large

    def perform(self):
        self.run.enter("perform", self.number)
        self.run.on_perform(self.number)
        self.run.performed.append(self.number)

    def finish(self):
        self.run.enter("finish", self.number)
        self.run.finished.append(self.number)
        return self.step.record


@given(st.integers(0, 200), st.sets(st.integers(0, 200)), st.integers(1, 16))
def test_each_step_is_done_once_and_few_are_held_meanwhile(count, large, writers):
    run = Run(count, large)

    assert run.execute(writers)
    assert run.prepared == sorted(run.performed) == run.saved_numbers() == [*range(count)]
    assert writers > 1 or run.performed == run.prepared
    assert run.most_held <= 64 + writers
    assert run.most_large_held <= 1 + writers


@given(st.sampled_from(["prepare", "perform", "finish"]), st.integers(0, 199), st.integers(1, 16))
def test_when_a_step_raises_all_others_that_were_performed_are_saved(phase, failing, writers):
    run = Run(200, fails_at=(phase, failing))

    with pytest.raises(ConnectionError):
        run.execute(writers)
    assert run.saved_numbers() == sorted(set(run.performed) - {failing})
    assert set(run.performed) >= set(range(failing))
    assert writers > 1 or max(run.performed, default=0) < failing + 32


def test_a_step_that_was_only_prepared_is_left_for_the_next_reconcile():
    def should_yield():
        asked.set()
        return True

    asked = threading.Event()
    run = Run(1000, on_perform=lambda _: asked.wait() and time.sleep(0.01))

    assert not run.execute(1, should_yield=should_yield)
    assert run.saved_numbers() == run.performed
    assert len(run.performed) < len(run.prepared)


def test_a_function_that_does_a_whole_step_still_works():
    steps, saved = Run(3).steps, []

    assert execute(steps, lambda step: step.record, saved.extend, lambda: False, 1)
    assert saved == [(step.record.object_key, step.record) for step in steps]


def test_a_request_shows_no_data():
    item = {"metadata": {"namespace": "n", "name": "s"}, "data": {"key": "c2VjcmV0"}}
    assert f"{Request.create(SECRET, item)}" == "<POST /api/v1/namespaces/n/secrets?timeout=34s>"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("size", "is_batched"), [(1_000, True), (100_000, False)])
def test_only_small_mirrors_are_prepared_ahead(stage, monkeypatch, size, is_batched):
    def prepare(self, usual=Operation.prepare):
        usual(self)
        batchable.add(self.is_batchable)

    batchable = set()
    monkeypatch.setattr(Operation, "prepare", prepare)
    stage.edit("x" * size)
    queue.mark_due(stage.source)
    stage.settle()

    assert batchable == {is_batched}
    assert stage.values() == ["x" * size] * 3


@pytest.mark.django_db(transaction=True)
def test_the_audit_log_counts_every_delete_of_several_batches(stage, hub):
    stage.add(67)
    stage.settle()
    hub.patch(SECRET, stage.home, "s", metadata={"annotations": ours(target_namespaces=stage.targets[0])})
    queue.mark_due(stage.source)
    stage.settle()

    assert stage.values() == ["1"] + [None] * 69
    assert Mirror.objects.count() == 1
    assert AuditEvent.objects.get(action="delete-mirrors").message.startswith("69 mirrors on hub")


@pytest.mark.django_db(transaction=True)
def test_a_delete_is_audited_even_if_its_row_cannot_be_saved(stage, hub, monkeypatch):
    def save(self, results, usual=MirrorStore.save):
        results = list(results)
        if any(record is None for _, record in results):
            raise LeaseLost
        usual(self, results)

    hub.patch(SECRET, stage.home, "s", metadata={"annotations": ours(target_namespaces=stage.targets[0])})
    monkeypatch.setattr(MirrorStore, "save", save)
    queue.mark_due(stage.source)
    runner.run(stage.source.key)
    runner.run(FanOut.objects.get().key)

    assert stage.values() == ["1", None, None]
    assert Mirror.objects.count() == 3
    assert AuditEvent.objects.get(action="delete-mirrors").message.startswith("2 mirrors on hub")


@pytest.mark.django_db(transaction=True)
def test_a_mirror_that_lost_its_marks_unnoticed_is_not_deleted(stage, hub):
    hub.patch(SECRET, stage.targets[1], "s", metadata={"labels": None, "annotations": None})
    hub.patch(SECRET, stage.home, "s", metadata={"annotations": ours(target_namespaces=stage.targets[0])})
    queue.mark_due(stage.source)
    stage.settle()

    assert stage.values() == ["1", "1", None]


@pytest.mark.django_db(transaction=True)
def test_a_refused_write_leaves_no_data_to_the_garbage_collector(stage, hub):
    hub.patch(SECRET, stage.targets[0], "s", metadata={"labels": {"stale": "now"}})
    stage.add(1)
    hub.secret(stage.targets[-1], "s", {"k": "taken"})
    stage.edit("2")
    queue.mark_due(stage.source)
    gc.collect()
    gc.disable()
    try:
        stage.settle()
        left = [each for each in gc.get_objects() if type(each) in (Write, Request)]
    finally:
        gc.enable()

    assert stage.values() == ["2", "2", "2", "taken"]
    assert left == []


@pytest.mark.django_db(transaction=True)
def test_a_prepared_request_is_not_sent_once_the_lease_is_lost(stage, monkeypatch):
    def prepare(self, usual=Operation.prepare):
        usual(self)
        monkeypatch.setattr(ReconcileContext, "lease_seconds_left", -1)

    monkeypatch.setattr(Operation, "prepare", prepare)
    stage.edit("2")
    queue.mark_due(stage.source)
    runner.run(stage.source.key)
    runner.run(FanOut.objects.get().key)

    assert ReconcileContext.lease_seconds_left == -1
    assert stage.values() == ["1"] * 3
