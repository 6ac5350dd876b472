"""Sources and their mirrors, on a real API server."""

from collections import Counter

import pytest

from controlplane.kube.objects import CONFIG_MAP, NAMESPACE, SECRET, annotations_of, labels_of
from tests.mirrors.scene import ENABLED, FINALIZER, document, ours
from tests.support.kube import encoded
from tests.support.waiting import eventually, stays

# Following


@pytest.mark.both_databases
def test_a_mirror_follows_its_source_from_creation_to_deletion(scene):
    scene.mirrored({"k": "1", "old": "x"})
    assert scene.data(scene.a) == {"k": "1", "old": "x"}
    assert scene.is_held()

    scene.edit(data={"k": "2", "old": None})
    scene.holds({"k": "2"})
    scene.set(target_namespaces=scene.a)
    scene.holds(None, scene.b)
    eventually(lambda: scene.sync_status() == "reconciled:1,errors:0")
    scene.delete()

    scene.holds(None, scene.a, scene.home)
    eventually(lambda: not scene.row())


def test_a_mirror_has_its_marks_and_none_of_what_makes_another_tool_its_owner(scene, hub):
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "1234"}
    source = scene.create(
        CONFIG_MAP,
        labels={"team": "a", "app.kubernetes.io/managed-by": "Helm"},
        annotations={"note": "n", "argocd.argoproj.io/tracking-id": "x"},
        metadata={"ownerReferences": [owner], "finalizers": ["example.com/hold"]},
        data={"text": "🙂\u0085\r\n"},
        binaryData={"bytes": "AP8="},
    )
    mirror = eventually(lambda: scene.get(scene.a, CONFIG_MAP))

    assert (mirror["data"], mirror["binaryData"]) == (source["data"], source["binaryData"])
    assert labels_of(mirror) == {"team": "a", "mirrorplane.io/mirror": "true"}
    assert not {"ownerReferences", "finalizers"} & mirror["metadata"].keys()
    annotations = annotations_of(mirror)
    del annotations["mirrorplane.io/copied"]
    assert annotations == {"note": "n"} | ours(
        source_namespace=scene.home,
        source_name=scene.name,
        source_uid=source["metadata"]["uid"],
        source_hub=hub.get(NAMESPACE, "", "kube-system")["metadata"]["uid"],
        on_delete="delete",
    )


@pytest.mark.parametrize(
    "added",
    [
        {"annotations": {"theirs": "x"}},
        {"finalizers": ["example.com/hold"]},
        {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "1234"}]},
    ],
    ids=["annotation", "finalizer", "owner"],
)
def test_only_a_mirror_that_others_have_added_nothing_to_is_replaced_whole(scene, hub, added):
    scene.mirrored()
    hub.patch(SECRET, scene.a, scene.name, metadata=added)
    for value in "23":
        scene.edit(data={"k": value})
        scene.holds({"k": value})

    [(field, value)] = added.items()
    kept = scene.get(scene.a)["metadata"][field]
    assert all(each in kept for each in value)
    assert [len(scene.requests(verb, scene.b)) for verb in ("update", "patch")] == [2, 0]
    assert len(scene.requests("patch", scene.a)) == 2


def test_labels_that_others_add_stay_and_those_that_the_source_drops_go(scene, hub):
    scene.create(labels={"dropped": "x"})
    scene.reaches("synced")
    hub.patch(SECRET, scene.a, scene.name, labels={"theirs": "y"}, annotations={"theirs": "z"})

    scene.edit(labels={"dropped": None})

    eventually(lambda: labels_of(scene.get(scene.a)) == {"theirs": "y", "mirrorplane.io/mirror": "true"})
    assert annotations_of(scene.get(scene.a))["theirs"] == "z"


def test_mirrors_follow_namespace_labels_and_opting_out(scene, hub, prefix):
    scene.mirrored(target_namespaces=f"!{scene.b}", target_namespace_selector=f"wants={prefix}")
    for namespace in (scene.b, scene.a):
        hub.patch(NAMESPACE, "", namespace, labels={"wants": prefix})
    scene.holds({"k": "1"}, scene.a)
    assert scene.data(scene.b) is None

    hub.patch(NAMESPACE, "", scene.a, labels={"mirrorplane.io/allow-mirrors": "false"})
    scene.holds(None, scene.a)


def test_a_terminating_namespace_is_not_filled_again(scene, hub):
    scene.mirrored()
    hub.delete(NAMESPACE, "", scene.a)
    scene.holds(None, scene.a)
    eventually(lambda: scene.sync_status() == "reconciled:1,errors:0")


def test_keys_are_filtered_and_renamed_into_an_opaque_secret_of_another_name(scene, hub):
    data = encoded({"tls.crt": "c", "tls.key": "private", "ca.crt": "root"})
    options = {"keys": "tls.crt, ca.crt=root.pem", "target_name": "trust"}
    scene.create(data=data, type="kubernetes.io/tls", options=options)
    eventually(lambda: hub.data(scene.a, "trust") == {"tls.crt": "c", "root.pem": "root"})
    assert hub.get(SECRET, scene.a, "trust")["type"] == "Opaque"

    scene.set(target_name="renamed")
    eventually(lambda: hub.data(scene.a, "renamed") and not hub.data(scene.a, "trust"))


# Drift


@pytest.mark.both_databases
def test_edited_and_deleted_mirrors_are_put_back(scene, hub):
    scene.mirrored()
    hub.patch(SECRET, scene.a, scene.name, data=encoded({"k": "edited", "extra": "x"}))
    hub.delete(SECRET, scene.b, scene.name)
    scene.holds({"k": "1"})


def test_a_mirror_that_another_writer_keeps_changing_backs_off_and_names_it(scene, hub):
    scene.mirrored()
    for _ in range(21):
        hub.patch(SECRET, scene.a, scene.name, data=encoded({"k": "mine"}), manager="other-operator")
        scene.holds({"k": "1"}, scene.a)

    def contested():
        hub.patch(SECRET, scene.a, scene.name, data=encoded({"k": "mine"}), manager="other-operator")
        return "other-operator" in scene.mirror(scene.a)["reason"]

    eventually(contested)
    assert scene.mirror(scene.b)["state"] == "synced"
    scene.delete()


def test_an_immutable_mirror_is_replaced_only_if_allowed_and_its_successor_would_be_admitted(scene, hub):
    scene.mirrored(recreate_on_immutable_change="false")
    before = hub.patch(SECRET, scene.a, scene.name, immutable=True)
    scene.edit(data={"k": "2"})
    scene.reaches("failed", "recreate-on-immutable-change", mirror=scene.a)

    with hub.refusing(scene.a, "CREATE"):
        scene.set(recreate_on_immutable_change=None)
        scene.reaches("failed", "so it stays", mirror=scene.a)
        assert scene.get(scene.a) == before
    scene.act("sync")
    scene.holds({"k": "2"})


# Conflicts


@pytest.mark.both_databases
def test_deleting_a_source_spares_a_stranger_of_the_same_name(scene, hub):
    stranger = hub.secret(scene.a, scene.name, {"k": "theirs"})
    scene.secret()
    scene.reaches("degraded", scene.a)
    eventually(lambda: scene.sync_status() == "reconciled:1,errors:1")

    scene.delete()

    scene.holds(None, scene.b, scene.home)
    assert scene.get(scene.a) == stranger


def test_a_mirror_that_lost_its_label_or_names_another_hub_is_never_written_or_deleted(scene, hub):
    scene.mirrored()
    unlabelled = hub.patch(SECRET, scene.a, scene.name, labels={"mirrorplane.io/mirror": None})
    foreign = hub.patch(SECRET, scene.b, scene.name, annotations=ours(source_hub="another"))
    scene.edit(data={"k": "2"})
    scene.delete()

    scene.holds(None, scene.home)
    assert (scene.get(scene.a), scene.get(scene.b)) == (unlabelled, foreign)


def test_a_conflict_is_mirrored_as_soon_as_the_stranger_goes(scene, hub):
    hub.secret(scene.a, scene.name, {"k": "theirs"})
    scene.secret()
    scene.reaches("conflict", mirror=scene.a)
    hub.delete(SECRET, scene.a, scene.name)
    scene.holds({"k": "1"})
    scene.reaches("synced")


def test_the_first_of_two_sources_keeps_a_target_even_when_its_mirror_is_deleted(scene, hub, plane):
    scene.mirrored()
    other = scene.namespace("other")
    hub.secret(other, scene.name, {"k": "second"}, labels=ENABLED, annotations=ours(target_namespaces=scene.a))
    for _ in range(3):
        eventually(lambda: f"a mirror of {scene.home}/" in plane.one("sources", namespace=other).get("reason", ""))
        hub.delete(SECRET, scene.a, scene.name)
        assert eventually(lambda: scene.data(scene.a)) == {"k": "1"}
        scene.act("sync")

    scene.delete()
    scene.holds({"k": "second"}, scene.a)


def test_a_stranger_is_adopted_in_place_only_once_a_policy_allows_it(scene, hub, plane, prefix):
    stranger = hub.secret(scene.a, scene.name, {"theirs": "x"})
    scene.secret(on_conflict="adopt")
    scene.reaches("denied", "allowAdopt", mirror=scene.a)

    plane.apply(document("MirrorPolicy", prefix, kinds=["Secret.v1"], sourceNamespaces=[scene.home], allowAdopt=True))

    scene.holds({"k": "1"})
    assert scene.get(scene.a)["metadata"]["uid"] == stranger["metadata"]["uid"]


# Going


def test_failed_deletes_are_all_reported_while_the_rest_happen_and_the_finalizer_stays(scene, hub):
    third = scene.namespace("c")
    scene.mirrored()
    scene.holds({"k": "1"}, third)
    with hub.refusing(scene.a, "DELETE"), hub.refusing(third, "DELETE"):
        scene.delete()
        scene.holds(None, scene.b)
        scene.reaches("deleting", scene.a, third, "closed by a test")
        eventually(lambda: any(scene.a in message and third in message for message in scene.warnings()))
        assert scene.is_held()
    scene.holds(None, scene.a, third, scene.home)


def test_taking_the_label_off_a_refused_source_acts_as_deleting_it(scene):
    scene.mirrored()
    scene.set(target_namespace_selector="a in (")
    scene.reaches("refused")

    scene.edit(labels={"mirrorplane.io/enabled": None})

    scene.holds(None)
    eventually(lambda: not scene.is_held() and scene.sync_status() is None)


def test_kept_copies_stay_and_lose_their_marks(scene):
    scene.mirrored(on_delete="keep")
    scene.delete()
    scene.holds(None, scene.home)
    kept = scene.get(scene.a)
    assert (scene.data(scene.a), labels_of(kept), annotations_of(kept)) == ({"k": "1"}, {}, {})


def test_frozen_mirrors_stay_marked_and_follow_the_next_source_of_that_name(scene):
    scene.mirrored(on_delete="freeze")
    frozen = scene.get(scene.a)
    scene.delete()
    scene.holds(None, scene.home)
    assert scene.get(scene.a) == frozen

    scene.secret({"k": "back"})

    scene.holds({"k": "back"})
    assert scene.get(scene.a)["metadata"]["uid"] == frozen["metadata"]["uid"]


def test_the_stamp_decides_and_not_an_option_that_never_reached_the_mirrors(scene):
    scene.mirrored(on_delete="keep")
    scene.set(on_delete="delete", max_targets="0")
    scene.reaches("refused")
    scene.delete()
    scene.holds(None, scene.home)
    assert scene.data(scene.a) == {"k": "1"}


def test_a_paused_source_writes_and_deletes_nothing_and_keeps_its_finalizer(scene, hub):
    scene.mirrored()
    scene.set(paused="TRUE")
    scene.reaches("paused")
    hub.patch(SECRET, scene.a, scene.name, data=encoded({"k": "edited"}))
    scene.delete()
    scene.reaches("pending", mirror=scene.a)
    stays(lambda: scene.data(scene.a) == {"k": "edited"} and scene.data(scene.b) and scene.is_held())

    scene.set(paused=None)
    scene.holds(None, scene.a, scene.b, scene.home)


def test_an_operators_pause_holds_until_it_is_resumed(scene):
    scene.mirrored()
    scene.act("pause")
    scene.reaches("paused", "operator")
    scene.edit(data={"k": "2"})
    stays(lambda: scene.data(scene.a) == {"k": "1"})
    scene.act("resume")
    scene.holds({"k": "2"})


# Refusals


@pytest.mark.parametrize(
    "secret_type", ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token", "helm.sh/release.v1"]
)
def test_tokens_and_helm_releases_are_refused(scene, secret_type):
    scene.create(type=secret_type, annotations={"kubernetes.io/service-account.name": "x"})
    scene.reaches("refused", secret_type)
    assert scene.get(scene.a) is None
    assert not scene.is_held()


def test_an_unreadable_option_refuses_the_source_with_an_event_and_leaves_its_mirrors(scene):
    scene.mirrored()
    scene.edit(data={"k": "2"}, annotations=ours(target_namespaces=None, target_namespace=scene.a))
    scene.reaches("refused", 'did you mean "target-namespaces"')
    eventually(lambda: any("unknown option" in message for message in scene.warnings()))
    eventually(lambda: any("unknown option" in row["message"] for row in scene.plane.list("events", action="refused")))
    assert scene.data(scene.a) == scene.data(scene.b) == {"k": "1"}


def test_one_namespace_more_than_max_targets_refuses_the_source_until_it_goes(scene, hub):
    scene.mirrored(max_targets="2")
    third = scene.namespace("c")
    scene.reaches("refused", "3 namespaces")
    assert (scene.data(scene.a), scene.data(third)) == ({"k": "1"}, None)
    hub.delete(NAMESPACE, "", third)
    scene.reaches("synced")


def test_a_mirror_is_never_a_source(scene, hub, plane):
    scene.mirrored()
    far = scene.namespace("far")
    hub.patch(SECRET, scene.a, scene.name, labels=ENABLED, annotations=ours(target_namespaces=far))
    eventually(lambda: plane.one("sources", namespace=scene.a).get("state") == "refused")
    assert scene.data(far) is None


def test_a_refusal_that_quotes_the_secret_reaches_no_row_event_or_log(scene, hub, plane):
    value = "correct-horse-battery"
    with hub.refusing(scene.a, "CREATE", "'no ' + object.data.k"):
        scene.secret({"k": value})
        scene.reaches("degraded", "[redacted]")
        shown = "".join(eventually(scene.warnings)) + plane.log + str(scene.mirror(scene.a))
    stored = b"".join(file.read_bytes() for file in plane.data_dir.glob("*.sqlite3*")).decode(errors="replace")
    for form in (value, encoded({"k": value})["k"]):
        assert form not in shown + stored
    scene.delete()


# Requests


def verbs(requests):
    return Counter((request.verb, request.namespace) for request in requests)


def test_a_change_costs_one_request_a_mirror_and_a_new_namespace_is_handled_once(scene, hub):
    scene.mirrored()
    with hub.recording() as made:
        scene.edit(data={"k": "2"})
        scene.holds({"k": "2"})
    assert verbs(made) == {("get", scene.home): 2, ("update", scene.a): 1, ("update", scene.b): 1}

    with hub.recording() as made:
        scene.namespace("unwanted")
        hub.patch(NAMESPACE, "", scene.a, labels={"unrelated": "x"})
        third = scene.namespace("c")
        eventually(lambda: scene.sync_status() == "reconciled:3,errors:0")
    # The source is read live for the copy and for the status, whose write starts no further round.
    assert verbs(made) == {("get", scene.home): 2, ("create", third): 1, ("patch", scene.home): 1}


def test_a_new_namespace_counts_against_the_same_breaker_as_every_other_path(scene, hub, prefix):
    scene.mirrored(target_namespaces=scene.b, target_namespace_selector=f"wants={prefix}")
    with hub.refusing(scene.a, "CREATE"):
        hub.patch(NAMESPACE, "", scene.a, labels={"wants": prefix})
        scene.reaches("failed", mirror=scene.a)
        while (failures := scene.mirror(scene.a)["failures"]) < 5:
            scene.act("sync")
            eventually(lambda: scene.mirror(scene.a)["failures"] > failures)
        hub.wait_for_silence()
        tries = len(scene.requests(namespace=scene.a))

        scene.holds({"k": "1"}, scene.namespace("late", {"wants": prefix}))
        hub.delete(SECRET, scene.b, scene.name)
        scene.holds({"k": "1"}, scene.b)
        assert len(scene.requests(namespace=scene.a)) == tries
    scene.edit(data={"k": "2"})
    scene.holds({"k": "2"})


def test_a_source_that_cannot_be_written_backs_off_and_its_mirrors_wait_for_the_finalizer(scene, hub):
    with hub.refusing(scene.home, "UPDATE"):
        scene.secret()
        scene.reaches("degraded", "closed by a test")
        assert scene.data(scene.a) is None
    scene.act("sync")
    scene.holds({"k": "1"})


# Downtime


@pytest.mark.both_databases
def test_whatever_happened_during_a_kill_is_caught_up(scene, hub, plane):
    doomed = ours(target_namespaces=scene.a)
    for name in ("deleted", "unlabelled", "forced"):
        hub.secret(scene.b, name, {"k": "x"}, labels=ENABLED, annotations=doomed)
        eventually(lambda name=name: hub.data(scene.a, name))
    scene.mirrored()
    plane.kill()

    hub.delete(SECRET, scene.b, "deleted")
    hub.patch(SECRET, scene.b, "unlabelled", labels={"mirrorplane.io/enabled": None})
    hub.patch(SECRET, scene.b, "forced", metadata={"finalizers": None})
    hub.delete(SECRET, scene.b, "forced")
    hub.delete(SECRET, scene.a, scene.name)
    hub.patch(SECRET, scene.b, scene.name, data=encoded({"k": "edited"}))
    third = scene.namespace("c")
    plane.start()

    scene.holds({"k": "1"}, scene.a, scene.b, third)
    eventually(lambda: [item["metadata"]["name"] for item in hub.list(SECRET, scene.a)] == [scene.name])
    eventually(lambda: not hub.get(SECRET, scene.b, "deleted"))


def test_release_is_refused_beside_a_watcher_and_otherwise_takes_off_finalizers_alone(scene, hub, plane):
    scene.create(metadata={"finalizers": ["example.com/hold"]})
    scene.reaches("synced")
    refused = plane.run("release")
    assert (refused.returncode, "a watcher is running" in refused.stderr) == (1, True)
    assert scene.is_held()

    plane.stop()
    scene.edit(labels={"mirrorplane.io/enabled": None})
    mirror = scene.get(scene.a)
    try:
        assert f"{scene.home}/{scene.name}" in plane.output("release")
        assert scene.get(scene.home)["metadata"]["finalizers"] == ["example.com/hold"]
        assert not [item for item in hub.list(SECRET) if FINALIZER in item["metadata"].get("finalizers", [])]
        assert scene.get(scene.a) == mirror
    finally:
        plane.start()


def test_a_lost_database_is_rebuilt_from_the_marks_and_deletes_only_true_orphans(scene, hub, plane, make_plane):
    scene.mirrored()
    hub.secret(scene.b, "orphan", {"k": "x"}, labels=ENABLED, annotations=ours(target_namespaces=scene.a))
    hub.secret(scene.b, "declared", {"k": "x"})
    source = {"kind": "Secret.v1", "namespace": scene.b, "name": "declared"}
    plane.apply(document("MirrorSource", scene.prefix, source=source, targetNamespaces=scene.a))
    eventually(lambda: hub.data(scene.a, "orphan") and hub.data(scene.a, "declared"))
    plane.kill()
    hub.patch(SECRET, scene.b, "orphan", metadata={"finalizers": None})
    hub.delete(SECRET, scene.b, "orphan")
    scene.edit(data={"k": "2"}, annotations=ours(target_namespaces=scene.a))
    uid = scene.get(scene.a)["metadata"]["uid"]

    with make_plane(hub) as scene.plane:
        scene.holds({"k": "2"}, scene.a)
        eventually(lambda: not hub.data(scene.a, "orphan"))
        scene.reaches("conflict", "new to this database", mirror=scene.b)
        eventually(lambda: "they stay" in scene.plane.one("sources", name="declared").get("reason", ""))
        assert hub.data(scene.a, "declared")
        assert (scene.get(scene.a)["metadata"]["uid"], scene.data(scene.b)) == (uid, {"k": "1"})
    plane.start()
