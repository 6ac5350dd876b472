"""A whole fleet's lists and failures are stored together, and each cluster's events keep their order."""

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from hypothesis import example, given, settings
from hypothesis import strategies as st

from controlplane.clusters.models import Cluster
from controlplane.clusters.namespaces import ALL_NAMESPACES, Namespaces
from controlplane.engine.models import WatchStatus
from controlplane.engine.watching.dispatcher import Dispatcher
from controlplane.engine.watching.handlers import Subscription
from controlplane.errors import Problem
from controlplane.kube.client import Scope
from controlplane.kube.objects import SECRET, ObjectKey
from controlplane.kube.watch import WatchEvent
from tests.support.waiting import PATIENCE, eventually

pytestmark = [pytest.mark.both_databases, pytest.mark.django_db(transaction=True)]


class Inventory(Subscription):
    """Keeps the names of each cluster's objects, and fails for the cluster `bad`."""

    name = "inventory"

    def __init__(self):
        self.objects, self.batches = set(), []

    def changed(self, changes):
        for change in changes:
            (self.objects.discard if change.event.gone else self.objects.add)(
                (change.watch.cluster, change.event.object_key.name)
            )
        return ()

    def known(self, watch):
        return [ObjectKey("", name) for cluster, name in self.objects if cluster == watch.cluster]

    def all_synced(self, watches):
        assert "bad" not in {watch.cluster for watch in watches}
        self.batches.append([watch.cluster for watch in watches])


class Backlog:
    """Everything is in the inbox before the dispatcher starts, as it is when a fleet connects."""

    def __init__(self):
        self.inventory = Inventory()
        self.dispatcher = Dispatcher(self.inventory, lambda: True)

    def of(self, cluster):
        return self.dispatcher.listener(Inventory.on(cluster, Scope(SECRET)))

    def work_off(self):
        # Later than all else of any cluster in these tests.
        last = self.of("last")
        for _ in range(30):
            last.failed(Problem("down"))
        last.close()
        self.dispatcher.start()
        try:
            eventually(lambda: last.has_ended)
        finally:
            self.dispatcher.stop()
            self.dispatcher.join(PATIENCE)


def problems():
    return dict(WatchStatus.objects.values_list("cluster", "problem"))


def test_a_fleets_lists_are_handled_together_and_one_that_fails_stops_no_other():
    backlog, names = Backlog(), [f"seed-{number}" for number in range(150)]
    for name in [*names[:120], "bad", *names[120:]]:
        backlog.of(name).listed(set())

    backlog.work_off()

    assert [name for batch in backlog.inventory.batches for name in batch] == names
    assert len(backlog.inventory.batches) < 10


def test_a_batch_that_the_database_ends_for_its_length_is_split(monkeypatch):
    def all_synced(watches):
        if len(watches) > 3:
            raise OperationalError("terminating connection due to transaction timeout")
        synced.extend(watch.cluster for watch in watches)

    backlog, names, synced = Backlog(), [f"seed-{number}" for number in range(20)], []
    monkeypatch.setattr("controlplane.engine.db.outages.is_outage", lambda _error: True)
    backlog.inventory.all_synced = all_synced
    for name in names:
        backlog.of(name).listed(set())

    backlog.work_off()

    assert synced == names


@settings(max_examples=30)
@example([("x", "b"), ("x", "listed")])
@example([("x", "listed"), ("y", "listed"), ("x", "b")])
@given(st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from(["a", "b", "listed", "failed"])), max_size=25))
def test_a_backlog_ends_as_if_its_items_had_come_one_by_one(items):
    WatchStatus.objects.all().delete()
    backlog, objects, states = Backlog(), set(), {}
    for cluster, what in items:
        if what == "listed":
            backlog.of(cluster).listed({ObjectKey("", "a")})
            objects.discard((cluster, "b"))
            states[cluster] = ""
        elif what == "failed":
            backlog.of(cluster).failed(Problem("down"))
            states[cluster] = "down"
        else:
            backlog.of(cluster).on_event(WatchEvent(ObjectKey("", what), False, "", what, {}, {}, False))
            objects.add((cluster, what))

    backlog.work_off()

    assert (backlog.inventory.objects, problems()) == (objects, states)


def test_the_reads_for_a_fleets_outage_and_return_do_not_grow_with_the_fleet():
    def reads(names):
        Cluster.objects.bulk_create(Cluster(name=name, uid=name) for name in names)
        watches, rows = [Namespaces.on(name, ALL_NAMESPACES) for name in names], Cluster.objects.filter(name__in=names)
        with CaptureQueriesContext(connection) as failing:
            Namespaces().all_failed({watch: Problem(f"{watch.cluster} is down") for watch in watches})
        assert {(row.name, row.synced, row.problem) for row in rows.all()} == {
            (name, False, f"{name} is down") for name in names
        }
        with CaptureQueriesContext(connection) as syncing:
            Namespaces().all_synced(watches)
        assert set(rows.values_list("synced", "problem")) == {(True, "")}
        return [sum(query["sql"].startswith("SELECT") for query in each) for each in (failing, syncing)]

    assert reads(["a", "b"]) == reads([f"seed-{number}" for number in range(40)])
