"""What a reconcile covers, costs and reports. Reconcilers run in this process; the tests play the watcher."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane.actions import Conflict, perform
from controlplane.clusters import connections
from controlplane.clusters import hooks as cluster_hooks
from controlplane.clusters.models import Cluster
from controlplane.documents import applying, exporting
from controlplane.engine.watching.handlers import Change
from controlplane.engine.workqueue import queue
from controlplane.engine.workqueue.result import Again
from controlplane.engine.workqueue.resync import Slice
from controlplane.engine.workqueue.runner import runner
from controlplane.kube import connection as kube_connection
from controlplane.kube.client import Client
from controlplane.kube.connection import Connection
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import CONFIG_MAP, SECRET
from controlplane.kube.watch import WatchEvent
from mirrors.actions import MIRROR_ACTIONS, PAUSE, RESUME, SYNC
from mirrors.controllers.fanout import reconcile as fan_outs
from mirrors.controllers.fanout.shared_reads import shared_reads
from mirrors.controllers.rotation.step import deciding, lock_mirrors
from mirrors.documents.kinds import PAUSES
from mirrors.events import enqueue
from mirrors.events.watches import MirrorEvents
from mirrors.models import Attacher, FanOut, Mirror, MirrorPolicy, Rotation, Source
from mirrors.reporting.report import report
from mirrors.rules.records import Ownership
from tests.console import world
from tests.mirrors.objects import ENABLED, ours
from tests.support.kube import encoded
from tests.support.waiting import PATIENCE, eventually
from tests.support.webhook import hanging_webhook

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.both_databases]


def test_a_new_namespace_costs_the_same_among_few_mirrors_and_many(stage, hub):
    def cost():
        stage.outdate_rows()
        shared_reads.read(Client(connections.hub()), stage.source)
        start = len(hub.requests())
        with CaptureQueriesContext(connection) as queries:
            stage.add(1)
            stage.settle()
        assert stage.reconciled() == stage.targets[-1:]
        return len(queries), sorted(request.verb for request in hub.requests()[start:])

    among_few = cost()
    stage.add(50)
    stage.settle()

    assert cost() == among_few
    assert among_few[1] == ["create", "get", "patch"]  # The last two are for the source's sync-status.
    assert set(stage.values()) == {"1"}


def test_one_change_takes_few_queries(stage):
    def queries_for(value):
        stage.edit(value)
        queue.mark_due(stage.source)
        with CaptureQueriesContext(connection) as queries:
            stage.settle()
        assert stage.values() == [value] * 3
        return len(queries)

    most = 52 if connection.vendor == "postgresql" else 51  # Waiting for a lock to be free is a query only there.
    # A reconcile that a busy machine slows down also saves its progress as it goes, so the quickest one counts.
    assert any(queries_for(str(value)) <= most for value in range(2, 10))


def test_a_narrow_reconcile_that_finds_its_source_changed_updates_every_mirror(stage):
    stage.edit("2")
    stage.add(1)
    runner.run(FanOut.objects.get().key)
    runner.run(FanOut.objects.get().key)
    assert stage.values() == ["2"] * 4


def test_a_change_that_is_undone_halfway_through_its_reconcile_is_undone_everywhere(stage, settings):
    def interrupt():
        try:
            eventually(lambda: Mirror.objects.values("digest").order_by().distinct().count() > 1)
            queue.mark_due(fan_out)
        finally:
            connection.close()

    def limit_rate(limits):
        settings.REQUESTS_PER_SECOND = limits
        connections.hub.cache_clear()

    stage.add(30)
    stage.settle()
    stage.edit("2")
    fan_out, unlimited = FanOut.objects.get(), settings.REQUESTS_PER_SECOND
    limit_rate({"": 4})
    queue.mark_due(fan_out)
    with ThreadPoolExecutor(1) as pool:
        interrupted = pool.submit(interrupt)
        while "2" not in stage.values():
            runner.run(fan_out.key)
        interrupted.result()
    assert set(stage.values()) == {"1", "2"}

    limit_rate(unlimited)
    stage.edit("1")
    stage.settle()
    assert set(stage.values()) == {"1"}


def test_a_namespace_whose_webhooks_hang_holds_up_no_other_namespace_source_or_change(bare, hub, monkeypatch):
    def work(key):
        try:
            runner.work(key)
        finally:
            connection.close()

    def have_every_mirror(namespaces):
        runner.renew_leases()
        for model in (Source, FanOut):
            for row in model.objects.filter(queue.claimable(timezone.now())):
                pool.submit(work, row.key)
        return Mirror.objects.filter(namespace__in=namespaces, state="synced").count() == len(names) * len(namespaces)

    monkeypatch.setattr(kube_connection, "SILENCE", 1)
    monkeypatch.setattr(fan_outs, "_WRITERS", 1)
    monkeypatch.setattr(fan_outs, "_LATER", Again(timedelta(seconds=0.5)))
    connections.hub.cache_clear()
    bare.add(3)
    slow, *others = bare.targets
    names = ["s", *(f"s{number}" for number in range(8))]  # More than may run, and wait, at once.
    for name in names[1:]:
        hub.secret(bare.home, name, {"k": "1"}, labels=ENABLED, annotations=ours(target_namespaces=f"{bare.prefix}-*"))
        queue.mark_due(Source.objects.create(kind=bare.source.kind, namespace=bare.home, name=name))

    with ThreadPoolExecutor(12) as pool, hanging_webhook(hub, slow) as webhook:
        eventually(lambda: have_every_mirror(others))
        assert [len(hub.list(SECRET, namespace)) for namespace in bare.targets] == [0, 9, 9]
        for name in names:
            hub.patch(SECRET, bare.home, name, data=encoded({"k": "2"}))
        queue.mark_due(Source.objects.all())
        eventually(lambda: have_every_mirror(others) and {hub.data(others[1], name)["k"] for name in names} == {"2"})
        assert not hub.list(SECRET, slow)
        webhook.release()
        eventually(lambda: have_every_mirror(bare.targets))
    assert {hub.data(slow, name)["k"] for name in names} == {"2"}
    assert not Mirror.objects.filter(failures__gt=0)


@pytest.mark.parametrize("waited", [0, 60])
def test_a_mirror_that_is_deleted_before_its_creation_is_recorded_comes_back(stage, hub, waited):
    mirror = Mirror.objects.filter(namespace=stage.targets[0])
    deletion = WatchEvent.of(hub.get(SECRET, stage.targets[0], "s"), gone=True)
    hub.delete(SECRET, stage.targets[0], "s")

    # A worker has created the mirror, and has yet to save its row.
    mirror.update(occupant=Ownership.NOTHING)
    FanOut.objects.update(lease="worker")
    deferred = MirrorEvents().changed([Change(MirrorEvents.by_label(SECRET), deletion, time.monotonic() - waited)])
    mirror.update(occupant=Ownership.OURS)
    FanOut.objects.update(lease="")

    MirrorEvents().changed(list(deferred))
    stage.settle()
    assert stage.values() == ["1"] * 3


def test_only_a_running_fan_out_of_the_same_kind_and_cluster_pauses_a_watch_of_mirrors(stage):
    def pauses(*where):
        return MirrorEvents.is_writing(MirrorEvents.by_label(*where))()

    assert not pauses(SECRET)
    FanOut.objects.update(lease="worker", lease_until=timezone.now())
    assert (pauses(SECRET), pauses(CONFIG_MAP), pauses(SECRET, "edge")) == (True, False, False)


def test_a_write_whose_row_was_never_saved_still_dates_the_mirror(stage):
    before = list(Mirror.objects.all())
    stage.edit("2")
    queue.mark_due(stage.source)
    stage.settle()
    for row in before:
        row.save()  # As if the worker had been killed between each write and its row.
    killed_at = timezone.now()

    queue.mark_due(FanOut.objects.get(), changed=True)
    stage.settle()

    assert Mirror.objects.filter(state="synced", written_at__gt=killed_at).count() == 3


def test_a_rollouts_step_does_not_deadlock_with_the_end_of_a_fan_out(stage):
    rotation, is_writing = Rotation.objects.create(source=stage.source), threading.Event()

    def finish_fan_out():
        try:
            with transaction.atomic():
                FanOut.objects.update(digest="first")
                FanOut.objects.update(digest="second")  # This one has PostgreSQL check the row's foreign keys.
                is_writing.set()
                time.sleep(0.3)
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        finished = pool.submit(finish_fan_out)
        is_writing.wait(PATIENCE)
        with deciding(rotation):
            assert lock_mirrors(rotation).count() == 3
        finished.result()
    assert FanOut.objects.get().digest == "second"


def test_the_attacher_hears_of_the_last_mirror_even_if_its_fan_out_is_deleted_before_it_ends(stage, hub):
    attacher = Attacher.objects.create(cluster=Cluster.objects.get(), due_at=None)
    attacher.attachments.create(source=stage.source, namespace=stage.targets[0], name="s")
    hub.delete(SECRET, stage.home, "s")
    Mirror.objects.all().delete()  # As a running fan-out does once it has deleted the mirrors.

    queue.mark_due(stage.source)
    runner.run(stage.source.key)

    assert not FanOut.objects.exists()
    assert Attacher.objects.get().due_at


def test_a_changed_policy_is_applied_to_mirrors_that_were_settled(stage):
    policy = MirrorPolicy.objects.get()
    policy.manifest["spec"]["targetNamespaces"] = stage.targets[:1]
    policy.save()
    enqueue.for_policies()
    stage.settle()
    assert list(Mirror.objects.values_list("state", flat=True)) == ["synced", "denied", "denied"]
    assert list(Mirror.objects.values_list("reason_code", flat=True)) == ["", "NoPolicy", "NoPolicy"]
    assert Source.objects.get().reason_code == "MirrorErrors"


def test_a_namespace_that_has_left_the_database_keeps_its_mirror_while_the_cluster_has_it(stage, hub):
    stage.outdate_rows()
    stage.notice(stage.targets[0], gone=True)
    start = len(hub.requests())
    stage.settle()
    assert "namespaces" in {request.resource for request in hub.requests()[start:]}
    assert (stage.reconciled(), stage.values()) == ([], ["1"] * 3)


def test_every_mirror_is_reconciled_again_once_in_each_resync_period(stage):
    stage.outdate_rows()
    own = Source.objects.get().pk % 3
    for number, reconciled in (((own + 1) % 3, []), ((own + 2) % 3, []), (own, stage.targets)):
        enqueue.for_resync(Slice(number, 3))
        stage.settle()
        assert stage.reconciled() == reconciled


def test_a_cluster_that_answers_with_a_long_retry_after_is_left_alone_that_long(stage, monkeypatch, settings):
    def refuse(self, request, check=None, send=Connection.send):
        if request.method != "POST":
            return send(self, request, check)
        time.sleep(0.01)
        raise ApiError(429, {"message": "too many requests"}, retry_after=600)

    settings.REQUESTS_PER_SECOND = {"": 4}  # One writer.
    stage.add(100)
    monkeypatch.setattr(Connection, "send", refuse)
    stage.settle()

    assert 0 < Mirror.objects.filter(state="failed").count() < 100
    assert FanOut.objects.get().due_at > timezone.now() + timedelta(minutes=5)
    assert "too many requests" in Source.objects.get().reason


def states():
    return list(Mirror.objects.values_list("state", "reason_code"))


def act(action, row):
    return perform(action, type(row).objects.get(pk=row.pk), "tests")


def noticed(bare):
    queue.mark_due(bare.source)
    bare.settle()
    return Source.objects.get()


def test_a_refused_sources_mirror_is_stale_only_after_its_data_changes(bare):
    bare.hub.patch(SECRET, bare.home, "s", data=encoded({"other": "x"}), annotations=ours(keys="k"))
    bare.add(1)
    bare.settle()
    bare.hub.patch(SECRET, bare.home, "s", annotations=ours(on_delete="typo"))
    assert (noticed(bare).state, states()) == ("refused", [("synced", "")])
    bare.edit("2")
    assert "1 mirror is out of date" in noticed(bare).reason
    assert states() == [("stale", "SourceRefused")]
    bare.hub.patch(SECRET, bare.home, "s", annotations=ours(on_delete="delete"))
    assert (noticed(bare).state, states(), bare.values()) == ("synced", [("synced", "")], ["2"])


def test_a_paused_source_needs_attention_once_it_is_ahead_and_resume_names_what_it_deletes(bare):
    bare.add(2)
    bare.settle()
    act(PAUSE, bare.source)
    assert (noticed(bare).state, report(5).total) == ("paused", 0)
    bare.edit("2")
    assert RESUME.consequence_for(noticed(bare)).text.startswith("It will change 2 objects")
    assert (states(), [each.action for each in report(5).findings]) == ([("stale", "SourcePaused")] * 2, ["resume"])

    shown = Source.objects.get().digest
    bare.hub.delete(SECRET, bare.home, "s")
    consequence = RESUME.consequence_for(noticed(bare))
    assert consequence.is_destructive
    assert f"delete 2 objects on hub (Secret.v1 {bare.targets[0]}/s" in consequence.text
    with pytest.raises(Conflict, match="has changed since"):
        act(RESUME.expecting(shown), bare.source)
    assert bare.values() == ["1", "1"]


def test_a_paused_source_forgets_a_conflict_and_a_denial_whose_causes_have_gone(bare):
    bare.add(2)
    bare.hub.secret(bare.targets[0], "s", {"k": "theirs"})
    world.declare(world.policy("default", targetNamespaces=bare.targets[0]))
    bare.settle()
    assert [state for state, _ in states()] == ["conflict", "denied"]
    act(PAUSE, bare.source)
    bare.hub.delete(SECRET, bare.targets[0], "s")
    world.declare(world.policy("default"))
    act(SYNC, bare.source)
    bare.settle()
    assert (states(), bare.values()) == ([("pending", "SourcePaused")] * 2, [None, None])


def test_one_paused_mirror_falls_behind_is_exported_and_holds_its_own_deletion(bare):
    bare.add(2)
    bare.settle()
    pause, resume = MIRROR_ACTIONS
    act(pause, first := Mirror.objects.first())
    bare.edit("2")
    assert noticed(bare).state == "degraded"
    assert (states(), bare.values()) == ([("stale", "Paused"), ("synced", "")], ["1", "2"])
    [exported] = (each for each in exporting.manifests() if each["kind"] == "MirrorPause")
    dry_run = applying.delete(PAUSES, exported["metadata"]["name"], "tests", dry_run=True)
    assert [each.action for each in dry_run.effects] == ["change"]
    act(resume, first)
    assert (noticed(bare).state, bare.values()) == ("synced", ["2", "2"])

    world.declare(exported)
    bare.hub.delete(SECRET, bare.home, "s")
    assert "an operator paused this mirror" in noticed(bare).reason
    assert (bare.values(), resume.consequence_for(Mirror.objects.get()).is_destructive) == (["2", None], True)
    act(resume, first)
    bare.settle()
    assert (bare.values(), bare.hub.get(SECRET, bare.home, "s")) == ([None, None], None)


def test_a_paused_mirror_is_forgotten_once_it_has_gone_with_its_namespace(bare):
    bare.add(2)
    bare.settle()
    act(MIRROR_ACTIONS[0], Mirror.objects.get(namespace=bare.targets[0]))
    bare.notice(bare.targets[0], gone=True)
    assert (noticed(bare).state, states()[0]) == ("degraded", ("pending", "DeletionPaused"))
    bare.hub.delete(SECRET, bare.targets[0], "s")
    act(SYNC, bare.source)
    bare.settle()
    assert (Source.objects.get().state, states()) == ("synced", [("synced", "")])


def test_taking_back_adopts_only_the_copies_that_are_unchanged_and_only_once(bare):
    bare.add(3)
    for namespace, value in zip(bare.targets, ("1", "edited"), strict=False):
        bare.hub.secret(namespace, "s", {"k": value})
    bare.settle()
    cluster_hooks.take_back(Cluster.objects.get())
    bare.settle()
    assert [state for state, _ in states()] == ["synced", "conflict", "synced"]
    bare.hub.patch(SECRET, bare.targets[1], "s", data=encoded({"k": "1"}))
    act(SYNC, bare.source)
    bare.settle()
    assert [state for state, _ in states()] == ["synced", "conflict", "synced"]


def test_a_seed_that_is_away_has_stale_mirrors_and_says_what_waits(bare):
    bare.add(1)
    bare.settle()
    # The hub's rows stand in for a seed's, which is never asked anything.
    seed = world.cluster("away", bare.targets, problem="connection refused", synced=False)
    bare.hub.patch(SECRET, bare.home, "s", annotations=ours(target_clusters="all"))
    world.declare(world.policy("default", targetClusters="all"))
    noticed(bare)
    copy = Mirror.objects.get()
    copy.pk, copy.fan_out = None, seed.fan_outs.get()
    copy.save()
    bare.edit("2")
    noticed(bare)
    assert states() == [("synced", ""), ("stale", "ClusterUnreachable")]
    assert cluster_hooks.waiting_for(seed)[0].text == f"write 1 mirror ({bare.targets[0]}/s)"


def test_a_source_that_matches_nothing_and_a_declared_one_without_an_object_say_so(bare):
    bare.settle()
    assert (Source.objects.get().reason_code, "matches no namespace" in Source.objects.get().reason) == (
        "NoTargets",
        True,
    )
    spec = {"source": {"kind": "Secret.v1", "namespace": bare.home, "name": "absent"}, "targetNamespaces": "*"}
    world.declare(world.policy("absent") | {"kind": "MirrorSource", "spec": spec})
    bare.settle()
    assert [(each.state, each.row.reason_code) for each in report(5).findings] == [("degraded", "ObjectMissing")]
