"""A source is read once for each change, however many clusters it goes to, and no safety rule gives way for that."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane.clusters import connections
from controlplane.clusters.models import Cluster
from controlplane.clusters.namespaces import ALL_NAMESPACES, Namespaces
from controlplane.engine.connector import connector
from controlplane.engine.watching.dynamic import set_watches
from controlplane.engine.workqueue import queue
from controlplane.engine.workqueue.result import Again
from controlplane.engine.workqueue.runner import runner
from controlplane.kube.client import Client
from controlplane.kube.errors import Cause, Unreachable
from controlplane.kube.objects import SECRET
from mirrors.controllers.fanout import shared_reads as sharing
from mirrors.controllers.fanout.shared_reads import SharedReads, shared_reads
from mirrors.models import FanOut, MirrorPolicy, Source
from tests.console import world
from tests.mirrors.objects import ours
from tests.support.kube import encoded

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.both_databases]


def spread_over(stage, count, monkeypatch):
    """Each seed is the hub again, and has one of its namespaces."""
    monkeypatch.setattr(connector, "connect", lambda _name: connections.hub())
    policy = MirrorPolicy.objects.get()
    policy.manifest["spec"]["targetClusters"] = "all"
    policy.save()
    names = [f"{stage.prefix}-far-{number}" for number in range(Cluster.objects.count() - 1, count)]
    for name in stage.hub.namespaces(*names):
        world.cluster(name, [name])
    stage.targets += names
    stage.hub.patch(SECRET, stage.home, "s", annotations=ours(target_clusters="all"))
    queue.mark_due(stage.source)
    stage.settle()


def change(stage, value):
    """Returns how often the source was read, and the queries."""
    stage.edit(value)
    queue.mark_due(stage.source)
    start = len(stage.hub.requests())
    with CaptureQueriesContext(connection) as queries:
        stage.settle()
    assert set(stage.values()) == {value}
    return sum(request.namespace == stage.home for request in stage.hub.requests()[start:]), queries


def test_a_change_is_read_once_for_all_clusters(stage, monkeypatch):
    monkeypatch.setattr(sharing, "_SECONDS", 600)
    spread_over(stage, 6, monkeypatch)
    assert change(stage, "2")[0] == 1
    assert Source.objects.get().state == "synced"


def test_a_fleets_state_is_summed_up_after_a_delay_and_not_after_each_cluster(stage, monkeypatch):
    monkeypatch.setattr("controlplane.clusters.pacing._DELAY_PER_CLUSTER", timedelta(minutes=1))
    spread_over(stage, 22, monkeypatch)

    _, queries = change(stage, "2")

    assert sum("COUNT" in query["sql"] and "mirrors_mirror" in query["sql"] for query in queries) <= 1
    source = Source.objects.get()
    assert (source.state, source.due_at > timezone.now()) == ("pending", True)
    queue.mark_due(source)
    stage.settle()
    assert Source.objects.get().state == "synced"


def test_no_mirror_is_removed_on_the_word_of_an_earlier_read(stage, hub, monkeypatch):
    monkeypatch.setattr(sharing, "_SECONDS", 600)
    hub.patch(SECRET, stage.home, "s", annotations=ours(target_namespaces=stage.targets[0]))
    queue.mark_due(stage.source)
    runner.run(stage.source.key)
    hub.patch(SECRET, stage.home, "s", annotations=ours(target_namespaces=f"{stage.prefix}-*"))
    start = len(hub.requests())

    stage.settle()

    assert "delete" not in {request.verb for request in hub.requests()[start:]}
    assert stage.values() == ["1"] * 3


def test_a_hub_that_fails_before_a_removal_is_not_held_against_the_seed(stage, hub, monkeypatch):
    def get(client, kind, key, **options):
        if key == stage.source.object_key:
            raise Unreachable(Cause.NO_CREDENTIALS, "the hub is down")
        return usual_get(client, kind, key, **options)

    monkeypatch.setattr(sharing, "_SECONDS", 600)
    spread_over(stage, 1, monkeypatch)
    hub.patch(SECRET, stage.home, "s", annotations=ours(target_namespaces=stage.targets[0]))
    queue.mark_due(stage.source)
    runner.run(stage.source.key)
    usual_get, far = Client.get, FanOut.objects.exclude(cluster="hub").get()
    set_watches("seed", [Namespaces.on(far.cluster_id, ALL_NAMESPACES)])
    monkeypatch.setattr(Client, "get", get)

    assert runner.run(far.key) == Again()

    assert not Cluster.objects.exclude(problem="")
    assert far.mirrors.count() == 1


def test_a_mirror_never_goes_back_to_what_another_worker_read_earlier(stage, hub, monkeypatch):
    monkeypatch.setattr(sharing, "_SECONDS", 600)
    other_worker, fan_out = SharedReads(), FanOut.objects.get()
    other_worker.read(Client(connections.hub()), stage.source)
    stage.edit("2")
    while stage.values() != ["2"] * 3:
        queue.mark_due(fan_out)
        runner.run(fan_out.key)

    live, is_shared = other_worker.for_fan_out(Client(connections.hub()), FanOut.objects.get())

    assert (live["data"], is_shared) == (encoded({"k": "2"}), False)


@pytest.mark.parametrize("doubt", [{"noticed_at": timezone.now()}, {"version": "1"}])
def test_an_earlier_read_is_not_used_once_the_sources_row_knows_better(stage, monkeypatch, doubt):
    monkeypatch.setattr(sharing, "_SECONDS", 600)
    client = Client(connections.hub())
    shared_reads.read(client, stage.source)
    assert shared_reads.for_fan_out(client, FanOut.objects.get())[1]
    Source.objects.update(**doubt)
    assert not shared_reads.for_fan_out(client, FanOut.objects.get())[1]
