"""Subscriptions and the read guard, against a real API server."""

import threading

import pytest
from prometheus_client import REGISTRY

from controlplane.clusters import connections
from controlplane.engine.connector import connector
from controlplane.engine.models import WatchStatus
from controlplane.engine.registry import register
from controlplane.engine.watching.dynamic import set_watches, status_of, watches_of
from controlplane.engine.watching.handlers import MOST_WATCHES_BY_NAME, Subscription, consolidated
from controlplane.engine.watching.manager import SeedWatcher, Watcher
from controlplane.engine.watching.read_guard import GetWithoutWatch, ReadGuard
from controlplane.engine.workqueue.result import Done
from controlplane.engine.workqueue.runner import Runner
from controlplane.kube.client import Scope
from controlplane.kube.objects import CONFIG_MAP, SECRET, Kind, ObjectKey
from controlplane.names import HUB
from tests.support.waiting import eventually, stays

pytestmark = pytest.mark.both_databases


@pytest.fixture
def recorder(hub_in_process, notified, prefix):
    """A subscription to the Secrets with label `a`, or label `b`, in the namespace `prefix`."""
    hub_in_process.namespaces(prefix)

    class Recorder(Subscription):
        name = "recorder"
        always = (Scope(SECRET, prefix, selector="a"), Scope(SECRET, prefix, selector="b"))
        seen, believed, errors = [], [], []

        def changed(self, changes):
            if self.errors:
                raise self.errors[0]
            self.seen.extend((change.event.object_key.name, change.event.gone) for change in changes)
            return ()

        def known(self, watch):
            return self.believed if watch == self.static_watches()[0] else ()

    register(subscriptions=[Recorder])
    return Recorder


@pytest.fixture
def watching(recorder):
    watchers = []

    def start(*arguments):
        watchers.append(Watcher(*arguments))
        watchers[0].start()
        eventually(lambda: not watchers[0].problem())
        return watchers[0]

    yield start
    watchers[0].stop()


def test_a_union_sees_either_handles_both_once_and_never_fetches_neither(hub, recorder, watching, prefix):
    earlier = len(hub.requests())
    watching()

    for name, labels in [("neither", ""), ("both", "ab"), ("only-a", "a"), ("only-b", "b")]:
        hub.secret(prefix, name, {}, labels=dict.fromkeys(labels, "yes"))

    eventually(lambda: {("only-a", False), ("only-b", False)} <= set(recorder.seen))
    assert sorted(name for name, _ in recorder.seen) == ["both", "only-a", "only-b"]
    asked = hub.requests()[earlier:]
    assert sorted(request.verb for request in asked) == ["list", "list", "watch", "watch"]
    assert all("labelSelector=" in request.uri for request in asked)


def test_what_went_while_nobody_watched_is_reported_as_gone(hub, recorder, watching, prefix):
    hub.secret(prefix, "stayed", {}, labels={"a": "yes"})
    recorder.believed += [ObjectKey(prefix, "stayed"), ObjectKey(prefix, "went")]
    watching()
    assert sorted(recorder.seen) == [("stayed", False), ("went", True)]


def test_a_watch_that_a_row_asks_for_runs_until_the_row_goes(hub, recorder, watching, prefix, sample, reconciling):
    reconciling(lambda *_: Done())
    watch = recorder.on(HUB, Scope(SECRET, prefix, "by-name"))
    watching()

    set_watches(sample.key, [watch])
    hub.secret(prefix, "by-name", {})
    eventually(lambda: recorder.seen == [("by-name", False)] and status_of(watch))

    sample.delete()
    eventually(lambda: status_of(watch) is None)


def test_a_seed_is_listed_again_if_a_watcher_of_an_older_release_resets_it(recorder, prefix, monkeypatch, request):
    lists, watch = [], recorder.on("seed", Scope(SECRET, prefix))
    monkeypatch.setattr("controlplane.engine.watching.manager._CHECK_SECONDS", 0)
    monkeypatch.setattr(connector, "connect", lambda _name: connections.hub())
    monkeypatch.setattr(recorder, "synced", lists.append)
    set_watches("someone", [watch])
    watcher = SeedWatcher(lambda: True, 0)
    watcher.start()
    request.addfinalizer(watcher.stop)
    eventually(lambda: lists)

    WatchStatus.objects.all().delete()

    eventually(lambda: len(lists) == 2 and status_of(watch))
    stays(lambda: len(lists) == 2)


def test_a_watch_that_fails_says_why_and_stops_no_other(hub, recorder, watching, prefix):
    watch = recorder.on(HUB, Scope(Kind("Widget", "v1", "example.com", plural="widgets")))
    set_watches("someone", [watch])
    watcher = watching()
    hub.secret(prefix, "s", {}, labels={"a": "yes"})

    eventually(lambda: recorder.seen and status_of(watch))
    assert "404" in status_of(watch).problem
    assert not watcher.problem()


def test_a_change_that_cannot_be_handled_is_reported_and_not_lost(hub, recorder, watching, prefix):
    watcher = watching()
    recorder.errors.append(RuntimeError())
    hub.secret(prefix, "s", {}, labels={"a": "yes"})
    eventually(lambda: [stall.name for stall in watcher.stalls()] == [f"Secret.v1 {prefix}/s on hub"])
    assert not watcher.problem()

    recorder.errors.clear()

    eventually(lambda: recorder.seen == [("s", False)] and not watcher.stalls())


def test_a_watcher_that_is_unsure_that_it_leads_stores_nothing(hub, recorder, watching, prefix):
    leading = threading.Event()
    leading.set()
    watching(leading.is_set)
    leading.clear()

    hub.secret(prefix, "s", {}, labels={"a": "yes"})
    stays(lambda: not recorder.seen)

    leading.set()
    eventually(lambda: recorder.seen)


def test_a_reconciler_may_read_what_it_watches_and_nothing_else(recorder, prefix, sample, reconciling):
    key, watch = ObjectKey(prefix, "c"), recorder.on(HUB, Scope(CONFIG_MAP, prefix, "c"))

    def reconcile(row, context):
        client = context.cluster()
        client.get(SECRET, key, among="a")
        for kind, among in [(SECRET, ""), (SECRET, "c"), (CONFIG_MAP, "a")]:
            with pytest.raises(GetWithoutWatch, match=f"Get without watch: gvk=/v1, Kind={kind.kind}"):
                client.get(kind, key, among=among)
        context.watch([watch])
        client.get(CONFIG_MAP, key)
        with pytest.raises(GetWithoutWatch):
            list(client.metadata(Scope(CONFIG_MAP, prefix)))
        return Done()

    reconciling(reconcile, reads=[recorder])
    assert Runner().run(sample.key) == Done()
    assert watches_of(sample.key) == {watch}


def test_a_watch_covers_no_read_on_another_cluster_or_for_another_subscription(recorder):
    scope = Scope(CONFIG_MAP)
    set_watches("someone", [recorder.on("eu-1", scope)])
    ReadGuard([recorder]).check("eu-1", scope)
    for guard, cluster in [(ReadGuard([recorder]), HUB), (ReadGuard([]), "eu-1")]:
        with pytest.raises(GetWithoutWatch):
            guard.check(cluster, scope)


def test_in_production_an_unwatched_read_is_logged_and_counted(notified, settings, caplog):
    def count():
        return REGISTRY.get_sample_value("mirrorplane_reads_without_watch_total", {"kind": "Secret.v1"}) or 0

    settings.STRICT_WATCHES, before = False, count()
    ReadGuard([]).check(HUB, Scope(SECRET, "a", "b"))
    assert count() == before + 1
    assert "Get without watch: gvk=/v1, Kind=Secret, namespace=a, name=b" in caplog.text


def test_very_many_watches_by_name_become_one_of_the_kind(recorder):
    watches = [recorder.on(HUB, Scope(SECRET, name=f"s{number}")) for number in range(MOST_WATCHES_BY_NAME + 1)]
    assert consolidated(watches[1:]) == set(watches[1:])
    assert consolidated(watches) == {recorder.on(HUB, Scope(SECRET))}
