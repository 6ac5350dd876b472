"""Sources and their mirrors, on a real API server."""

from collections import Counter

import pytest

from controlplane.kube.objects import CONFIG_MAP, NAMESPACE, SECRET, annotations_of, labels_of
from tests.mirrors.objects import ENABLED, FINALIZER, document, ours
from tests.support.kube import encoded
from tests.support.waiting import eventually, stays

# Following a source


@pytest.mark.both_databases
def test_a_mirror_follows_its_source_from_creation_to_deletion(source):
    source.mirrored({"k": "1", "old": "x"})
    assert source.data(source.a) == {"k": "1", "old": "x"}
    assert source.has_finalizer()

    source.edit(data={"k": "2", "old": None})
    source.wait_for_data({"k": "2"})
    source.set(target_namespaces=source.a)
    source.wait_for_data(None, source.b)
    eventually(lambda: source.sync_status() == "reconciled:1,errors:0")
    source.delete()

    source.wait_for_data(None, source.a, source.home)
    eventually(lambda: not source.row())


def test_a_mirror_has_its_marks_and_none_of_what_makes_another_tool_its_owner(source, hub):
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "1234"}
    original = source.create(
        CONFIG_MAP,
        labels={"team": "a", "app.kubernetes.io/managed-by": "Helm"},
        annotations={"note": "n", "argocd.argoproj.io/tracking-id": "x"},
        metadata={"ownerReferences": [owner], "finalizers": ["example.com/hold"]},
        data={"text": "🙂\u0085\r\n"},
        binaryData={"bytes": "AP8="},
    )
    mirror = eventually(lambda: source.get(source.a, CONFIG_MAP))

    assert (mirror["data"], mirror["binaryData"]) == (original["data"], original["binaryData"])
    assert labels_of(mirror) == {"team": "a", "mirrorplane.io/mirror": "true"}
    assert not {"ownerReferences", "finalizers"} & mirror["metadata"].keys()
    annotations = annotations_of(mirror)
    del annotations["mirrorplane.io/copied"]
    assert annotations == {"note": "n"} | ours(
        source_namespace=source.home,
        source_name=source.name,
        source_uid=original["metadata"]["uid"],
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
def test_only_a_mirror_that_others_have_added_nothing_to_is_replaced_whole(source, hub, added):
    source.mirrored()
    hub.patch(SECRET, source.a, source.name, metadata=added)
    for value in "23":
        source.edit(data={"k": value})
        source.wait_for_data({"k": value})

    [(field, value)] = added.items()
    kept = source.get(source.a)["metadata"][field]
    assert all(each in kept for each in value)
    assert [len(source.requests(verb, source.b)) for verb in ("update", "patch")] == [2, 0]
    assert len(source.requests("patch", source.a)) == 2


def test_labels_that_others_add_stay_and_those_that_the_source_drops_go(source, hub):
    source.create(labels={"dropped": "x"})
    source.wait_for_state("synced")
    hub.patch(SECRET, source.a, source.name, labels={"theirs": "y"}, annotations={"theirs": "z"})

    source.edit(labels={"dropped": None})

    eventually(lambda: labels_of(source.get(source.a)) == {"theirs": "y", "mirrorplane.io/mirror": "true"})
    assert annotations_of(source.get(source.a))["theirs"] == "z"


def test_mirrors_follow_namespace_labels_and_opting_out(source, hub, prefix):
    source.mirrored(target_namespaces=f"!{source.b}", target_namespace_selector=f"wants={prefix}")
    for namespace in (source.b, source.a):
        hub.patch(NAMESPACE, "", namespace, labels={"wants": prefix})
    source.wait_for_data({"k": "1"}, source.a)
    assert source.data(source.b) is None

    hub.patch(NAMESPACE, "", source.a, labels={"mirrorplane.io/allow-mirrors": "false"})
    source.wait_for_data(None, source.a)


def test_a_terminating_namespace_is_not_filled_again(source, hub):
    source.mirrored()
    hub.delete(NAMESPACE, "", source.a)
    source.wait_for_data(None, source.a)
    eventually(lambda: source.sync_status() == "reconciled:1,errors:0")


def test_keys_are_filtered_and_renamed_into_an_opaque_secret_of_another_name(source, hub):
    data = encoded({"tls.crt": "c", "tls.key": "private", "ca.crt": "root"})
    options = {"keys": "tls.crt, ca.crt=root.pem", "target_name": "trust"}
    source.create(data=data, type="kubernetes.io/tls", options=options)
    eventually(lambda: hub.data(source.a, "trust") == {"tls.crt": "c", "root.pem": "root"})
    assert hub.get(SECRET, source.a, "trust")["type"] == "Opaque"

    source.set(target_name="renamed")
    eventually(lambda: hub.data(source.a, "renamed") and not hub.data(source.a, "trust"))


# Drift


@pytest.mark.both_databases
def test_edited_and_deleted_mirrors_are_put_back(source, hub):
    source.mirrored()
    hub.patch(SECRET, source.a, source.name, data=encoded({"k": "edited", "extra": "x"}))
    hub.delete(SECRET, source.b, source.name)
    source.wait_for_data({"k": "1"})


def test_mirrors_that_are_edited_and_deleted_while_a_large_fan_out_writes_are_put_back(source, hub, prefix):
    namespaces = [source.namespace(f"n{number:03}") for number in range(200)]
    source.secret(target_namespaces=f"{prefix}-n*")
    edited, deleted = namespaces[60:62]
    source.wait_for_data({"k": "1"}, edited, deleted)

    hub.patch(SECRET, edited, source.name, data=encoded({"k": "edited"}))
    hub.delete(SECRET, deleted, source.name)

    source.wait_for_data({"k": "1"}, *namespaces)
    source.wait_for_state("synced")


def test_a_mirror_that_another_writer_keeps_changing_backs_off_and_names_it(source, hub):
    source.mirrored()
    for _ in range(21):
        hub.patch(SECRET, source.a, source.name, data=encoded({"k": "mine"}), manager="other-operator")
        source.wait_for_data({"k": "1"}, source.a)

    def contested():
        hub.patch(SECRET, source.a, source.name, data=encoded({"k": "mine"}), manager="other-operator")
        return "other-operator" in source.mirror(source.a)["reason"]

    eventually(contested)
    assert source.mirror(source.b)["state"] == "synced"
    source.delete()


def test_an_immutable_mirror_is_replaced_only_if_allowed_and_its_successor_would_be_admitted(source, hub):
    source.mirrored(recreate_on_immutable_change="false")
    before = hub.patch(SECRET, source.a, source.name, immutable=True)
    source.edit(data={"k": "2"})
    source.wait_for_state("failed", "recreate-on-immutable-change", mirror=source.a)

    with hub.refusing(source.a, "CREATE"):
        source.set(recreate_on_immutable_change=None)
        source.wait_for_state("failed", "so it stays", mirror=source.a)
        assert source.get(source.a) == before
    source.act("sync")
    source.wait_for_data({"k": "2"})


# Conflicts


@pytest.mark.both_databases
def test_deleting_a_source_spares_an_unmanaged_object_of_the_same_name(source, hub):
    unmanaged = hub.secret(source.a, source.name, {"k": "theirs"})
    source.secret()
    source.wait_for_state("degraded", source.a)
    eventually(lambda: source.sync_status() == "reconciled:1,errors:1")

    source.delete()

    source.wait_for_data(None, source.b, source.home)
    assert source.get(source.a) == unmanaged


def test_a_mirror_that_lost_its_label_or_names_another_hub_is_never_written_or_deleted(source, hub):
    source.mirrored()
    unlabelled = hub.patch(SECRET, source.a, source.name, labels={"mirrorplane.io/mirror": None})
    foreign = hub.patch(SECRET, source.b, source.name, annotations=ours(source_hub="another"))
    source.edit(data={"k": "2"})
    source.delete()

    source.wait_for_data(None, source.home)
    assert (source.get(source.a), source.get(source.b)) == (unlabelled, foreign)


def test_a_conflict_is_mirrored_as_soon_as_the_unmanaged_object_goes(source, hub):
    hub.secret(source.a, source.name, {"k": "theirs"})
    source.secret()
    source.wait_for_state("conflict", mirror=source.a)
    hub.delete(SECRET, source.a, source.name)
    source.wait_for_data({"k": "1"})
    source.wait_for_state("synced")


def test_the_first_of_two_sources_keeps_a_target_even_when_its_mirror_is_deleted(source, hub, plane):
    source.mirrored()
    other = source.namespace("other")
    hub.secret(other, source.name, {"k": "second"}, labels=ENABLED, annotations=ours(target_namespaces=source.a))
    for _ in range(3):
        eventually(lambda: f"a mirror of {source.home}/" in plane.one("sources", namespace=other).get("reason", ""))
        hub.delete(SECRET, source.a, source.name)
        assert eventually(lambda: source.data(source.a)) == {"k": "1"}
        source.act("sync")

    source.delete()
    source.wait_for_data({"k": "second"}, source.a)


def test_an_unmanaged_object_is_adopted_in_place_only_once_a_policy_allows_it(source, hub, plane, prefix):
    unmanaged = hub.secret(source.a, source.name, {"theirs": "x"})
    source.secret(on_conflict="adopt")
    source.wait_for_state("denied", "allowAdopt", mirror=source.a)

    plane.apply(document("MirrorPolicy", prefix, kinds=["Secret.v1"], sourceNamespaces=[source.home], allowAdopt=True))

    source.wait_for_data({"k": "1"})
    assert source.get(source.a)["metadata"]["uid"] == unmanaged["metadata"]["uid"]


# Deletion


def test_failed_deletes_are_all_reported_while_the_rest_happen_and_the_finalizer_stays(source, hub):
    third = source.namespace("c")
    source.mirrored()
    source.wait_for_data({"k": "1"}, third)
    with hub.refusing(source.a, "DELETE"), hub.refusing(third, "DELETE"):
        source.delete()
        source.wait_for_data(None, source.b)
        source.wait_for_state("deleting", source.a, third, "closed by a test")
        eventually(lambda: any(source.a in message and third in message for message in source.warnings()))
        assert source.has_finalizer()
    source.wait_for_data(None, source.a, third, source.home)


def test_taking_the_label_off_a_refused_source_acts_as_deleting_it(source):
    source.mirrored()
    source.set(target_namespace_selector="a in (")
    source.wait_for_state("refused")

    source.edit(labels={"mirrorplane.io/enabled": None})

    source.wait_for_data(None)
    eventually(lambda: not source.has_finalizer() and source.sync_status() is None)


def test_kept_copies_stay_and_lose_their_marks(source):
    source.mirrored(on_delete="keep")
    source.delete()
    source.wait_for_data(None, source.home)
    kept = source.get(source.a)
    assert (source.data(source.a), labels_of(kept), annotations_of(kept)) == ({"k": "1"}, {}, {})


def test_frozen_mirrors_stay_marked_and_follow_the_next_source_of_that_name(source):
    source.mirrored(on_delete="freeze")
    frozen = source.get(source.a)
    source.delete()
    source.wait_for_data(None, source.home)
    assert source.get(source.a) == frozen

    source.secret({"k": "back"})

    source.wait_for_data({"k": "back"})
    assert source.get(source.a)["metadata"]["uid"] == frozen["metadata"]["uid"]


def test_the_mirrors_on_delete_annotation_decides_and_not_an_option_that_never_reached_the_mirrors(source):
    source.mirrored(on_delete="keep")
    source.set(on_delete="delete", max_targets="0")
    source.wait_for_state("refused")
    source.delete()
    source.wait_for_data(None, source.home)
    assert source.data(source.a) == {"k": "1"}


def test_a_paused_source_writes_and_deletes_nothing_and_keeps_its_finalizer(source, hub):
    source.mirrored()
    source.set(paused="TRUE")
    source.wait_for_state("paused")
    hub.patch(SECRET, source.a, source.name, data=encoded({"k": "edited"}))
    source.delete()
    source.wait_for_state("pending", mirror=source.a)
    stays(lambda: source.data(source.a) == {"k": "edited"} and source.data(source.b) and source.has_finalizer())

    source.set(paused=None)
    source.wait_for_data(None, source.a, source.b, source.home)


def test_an_operators_pause_holds_until_it_is_resumed(source):
    source.mirrored()
    source.act("pause")
    source.wait_for_state("paused", "operator")
    source.edit(data={"k": "2"})
    stays(lambda: source.data(source.a) == {"k": "1"})
    source.act("resume")
    source.wait_for_data({"k": "2"})


# Refusals


@pytest.mark.parametrize(
    "secret_type", ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token", "helm.sh/release.v1"]
)
def test_tokens_and_helm_releases_are_refused(source, secret_type):
    source.create(type=secret_type, annotations={"kubernetes.io/service-account.name": "x"})
    source.wait_for_state("refused", secret_type)
    assert source.get(source.a) is None
    assert not source.has_finalizer()


def test_an_unreadable_option_refuses_the_source_with_an_event_and_leaves_its_mirrors(source):
    source.mirrored()
    source.edit(data={"k": "2"}, annotations=ours(target_namespaces=None, target_namespace=source.a))
    source.wait_for_state("refused", 'did you mean "target-namespaces"')
    eventually(lambda: any("unknown option" in message for message in source.warnings()))
    eventually(lambda: any("unknown option" in row["message"] for row in source.plane.list("events", action="refused")))
    assert source.data(source.a) == source.data(source.b) == {"k": "1"}


def test_one_namespace_more_than_max_targets_refuses_the_source_until_it_goes(source, hub):
    source.mirrored(max_targets="2")
    third = source.namespace("c")
    source.wait_for_state("refused", "3 namespaces")
    assert (source.data(source.a), source.data(third)) == ({"k": "1"}, None)
    hub.delete(NAMESPACE, "", third)
    source.wait_for_state("synced")


def test_a_mirror_is_never_a_source(source, hub, plane):
    source.mirrored()
    far = source.namespace("far")
    hub.patch(SECRET, source.a, source.name, labels=ENABLED, annotations=ours(target_namespaces=far))
    eventually(lambda: plane.one("sources", namespace=source.a).get("state") == "refused")
    assert source.data(far) is None


def test_a_refusal_that_quotes_the_secret_reaches_no_row_event_or_log(source, hub, plane):
    value = "correct-horse-battery"
    with hub.refusing(source.a, "CREATE", "'no ' + object.data.k"):
        source.secret({"k": value})
        source.wait_for_state("degraded", "[redacted]")
        shown = "".join(eventually(source.warnings)) + plane.log + str(source.mirror(source.a))
    stored = b"".join(file.read_bytes() for file in plane.data_dir.glob("*.sqlite3*")).decode(errors="replace")
    for form in (value, encoded({"k": value})["k"]):
        assert form not in shown + stored
    source.delete()


# Requests


def verbs(requests):
    return Counter((request.verb, request.namespace) for request in requests)


def test_a_change_costs_one_request_a_mirror_and_a_new_namespace_is_handled_once(source, hub):
    source.mirrored()
    with hub.recording() as made:
        source.edit(data={"k": "2"})
        source.wait_for_data({"k": "2"})
    assert verbs(made) == {("get", source.home): 1, ("update", source.a): 1, ("update", source.b): 1}

    with hub.recording() as made:
        source.namespace("unwanted")
        hub.patch(NAMESPACE, "", source.a, labels={"unrelated": "x"})
        third = source.namespace("c")
        eventually(lambda: source.sync_status() == "reconciled:3,errors:0")
    # The source is read for its status, and for the mirror unless a recent read will do. Writing the status starts no
    # new reconcile.
    counts = verbs(made)
    assert counts.pop(("get", source.home)) in (1, 2)
    assert counts == {("create", third): 1, ("patch", source.home): 1}


def test_a_new_namespace_counts_against_the_same_breaker_as_every_other_path(source, hub, prefix):
    source.mirrored(target_namespaces=source.b, target_namespace_selector=f"wants={prefix}")
    with hub.refusing(source.a, "CREATE"):
        hub.patch(NAMESPACE, "", source.a, labels={"wants": prefix})
        source.wait_for_state("failed", mirror=source.a)
        while (failures := source.mirror(source.a)["failures"]) < 5:
            source.act("sync")
            eventually(lambda: source.mirror(source.a)["failures"] > failures)
        hub.wait_for_silence()
        tries = len(source.requests(namespace=source.a))

        source.wait_for_data({"k": "1"}, source.namespace("late", {"wants": prefix}))
        hub.delete(SECRET, source.b, source.name)
        source.wait_for_data({"k": "1"}, source.b)
        assert len(source.requests(namespace=source.a)) == tries
    source.edit(data={"k": "2"})
    source.wait_for_data({"k": "2"})


def test_a_source_that_cannot_be_written_backs_off_and_its_mirrors_wait_for_the_finalizer(source, hub):
    with hub.refusing(source.home, "UPDATE"):
        source.secret()
        source.wait_for_state("degraded", "closed by a test")
        assert source.data(source.a) is None
    source.act("sync")
    source.wait_for_data({"k": "1"})


# Downtime


@pytest.mark.both_databases
def test_whatever_happened_during_a_kill_is_caught_up(source, hub, plane):
    doomed = ours(target_namespaces=source.a)
    for name in ("deleted", "unlabelled", "forced"):
        hub.secret(source.b, name, {"k": "x"}, labels=ENABLED, annotations=doomed)
        eventually(lambda name=name: hub.data(source.a, name))
    source.mirrored()
    plane.kill()

    hub.delete(SECRET, source.b, "deleted")
    hub.patch(SECRET, source.b, "unlabelled", labels={"mirrorplane.io/enabled": None})
    hub.patch(SECRET, source.b, "forced", metadata={"finalizers": None})
    hub.delete(SECRET, source.b, "forced")
    hub.delete(SECRET, source.a, source.name)
    hub.patch(SECRET, source.b, source.name, data=encoded({"k": "edited"}))
    third = source.namespace("c")
    plane.start()

    source.wait_for_data({"k": "1"}, source.a, source.b, third)
    eventually(lambda: [item["metadata"]["name"] for item in hub.list(SECRET, source.a)] == [source.name])
    eventually(lambda: not hub.get(SECRET, source.b, "deleted"))


def test_release_is_refused_beside_a_watcher_and_otherwise_takes_off_finalizers_alone(source, hub, plane):
    source.create(metadata={"finalizers": ["example.com/hold"]})
    source.wait_for_state("synced")
    refused = plane.run("release")
    assert (refused.returncode, "a watcher is running" in refused.stderr) == (1, True)
    assert source.has_finalizer()

    plane.stop()
    source.edit(labels={"mirrorplane.io/enabled": None})
    mirror = source.get(source.a)
    try:
        assert f"{source.home}/{source.name}" in plane.output("release")
        assert source.get(source.home)["metadata"]["finalizers"] == ["example.com/hold"]
        assert not [item for item in hub.list(SECRET) if FINALIZER in item["metadata"].get("finalizers", [])]
        assert source.get(source.a) == mirror
    finally:
        plane.start()


def test_a_lost_database_is_rebuilt_from_the_marks_and_deletes_only_true_orphans(source, hub, plane, make_plane):
    source.mirrored()
    hub.secret(source.b, "orphan", {"k": "x"}, labels=ENABLED, annotations=ours(target_namespaces=source.a))
    hub.secret(source.b, "declared", {"k": "x"})
    ref = {"kind": "Secret.v1", "namespace": source.b, "name": "declared"}
    plane.apply(document("MirrorSource", source.prefix, source=ref, targetNamespaces=source.a))
    eventually(lambda: hub.data(source.a, "orphan") and hub.data(source.a, "declared"))
    plane.kill()
    hub.patch(SECRET, source.b, "orphan", metadata={"finalizers": None})
    hub.delete(SECRET, source.b, "orphan")
    source.edit(data={"k": "2"}, annotations=ours(target_namespaces=source.a))
    uid = source.get(source.a)["metadata"]["uid"]

    with make_plane(hub) as source.plane:
        source.wait_for_data({"k": "2"}, source.a)
        eventually(lambda: not hub.data(source.a, "orphan"))
        source.wait_for_state("conflict", "new to this database", mirror=source.b)
        eventually(lambda: "they stay" in source.plane.one("sources", name="declared").get("reason", ""))
        assert hub.data(source.a, "declared")
        assert (source.get(source.a)["metadata"]["uid"], source.data(source.b)) == (uid, {"k": "1"})
    plane.start()
