"""Steps are prepared and finished in batches, and that must lose no result and hold little memory."""

import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.console.models import AuditEvent
from controlplane.engine.workqueue import queue
from controlplane.engine.workqueue.context import LeaseLost
from controlplane.kube.objects import SECRET
from controlplane.kube.request import Request
from mirrors.controllers.fanout import executor
from mirrors.controllers.fanout.executor import execute, execute_staged
from mirrors.controllers.fanout.operations.base import Operation
from mirrors.models import Mirror
from mirrors.rules.actions import StepType
from mirrors.rules.plan import Step
from mirrors.rules.records import Record
from tests.mirrors.objects import ours


class Run:
    """Logs the stages of made-up operations. Those whose numbers are in `large` can't wait."""

    def __init__(self, count, large=(), on_perform=lambda number: None):
        self.steps = [Step(StepType.WRITE, Record("n", str(number))) for number in range(count)]
        self.large, self.on_perform = large, on_perform
        self.prepared, self.performed, self.finished, self.saved = [], [], [], []
        self.most_held = self.most_large_held = 0

    def prepare(self, step):
        self.prepared.append(int(step.record.name))
        held = set(self.prepared).difference(self.finished)
        self.most_held = max(self.most_held, len(held))
        self.most_large_held = max(self.most_large_held, len(held.intersection(self.large)))
        return Logged(self, step)

    def execute(self, writers, save=None, should_yield=lambda: False):
        return execute_staged(self.steps, self.prepare, save or self.saved.extend, should_yield, writers, bool)

    def saved_numbers(self):
        return sorted(int(key.name) for key, _ in self.saved)


class Logged:
    def __init__(self, run, step):
        self.run, self.step, self.number = run, step, int(step.record.name)
        self.can_wait = self.number not in run.large

    def perform(self):
        self.run.on_perform(self.number)
        self.run.performed.append(self.number)

    def finish(self):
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


@given(st.integers(0, 99), st.integers(1, 16))
def test_when_a_step_raises_all_that_was_performed_is_saved_and_nothing_else(failing, writers):
    def fail(number):
        if number == failing:
            raise ConnectionError

    run = Run(100, on_perform=fail)
    with pytest.raises(ConnectionError):
        run.execute(writers)
    assert run.saved_numbers() == sorted(run.performed)
    assert set(run.performed) >= set(range(failing))


def test_a_step_that_was_only_prepared_is_left_for_the_next_reconcile():
    def should_yield():
        asked.set()
        return True

    asked = threading.Event()
    run = Run(1000, on_perform=lambda _: asked.wait() and time.sleep(0.01))

    assert not run.execute(1, should_yield=should_yield)
    assert run.saved_numbers() == run.performed
    assert len(run.performed) < len(run.prepared)


def test_what_was_performed_is_finished_even_when_saving_fails(monkeypatch):
    def save(_results):
        saving.set()
        raise LeaseLost

    monkeypatch.setattr(executor, "_SAVE_SECONDS", 0)
    saving = threading.Event()
    run = Run(10, on_perform=lambda _: saving.wait())

    with pytest.raises(LeaseLost):
        run.execute(4, save)
    assert len(run.performed) >= 4
    assert sorted(run.finished) == sorted(run.performed)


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
        can_wait.add(self.can_wait)

    can_wait = set()
    monkeypatch.setattr(Operation, "prepare", prepare)
    stage.edit("x" * size)
    queue.mark_due(stage.source)
    stage.settle()

    assert can_wait == {is_batched}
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
