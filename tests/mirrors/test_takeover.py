"""Transforms, and taking over from other tools, on a real API server."""

import json

import pytest
import yaml

from controlplane.kube.objects import SECRET, annotations_of, finalizers_of, labels_of
from controlplane.kube.watch import LAST_APPLIED
from tests.docs.pages import DOCS, code_blocks
from tests.mirrors.objects import ENABLED, FINALIZER, document, kubemirror, ours, reflector, replicator
from tests.mirrors.source_fixture import SourceFixture
from tests.support.kube import encoded
from tests.support.waiting import eventually, stays

ALL_DIALECTS = "mirrorplane,kubemirror,reflector,replicator"


@pytest.fixture(scope="module")
def plane(hub, make_plane):
    with make_plane(hub, dialects=ALL_DIALECTS) as running:
        yield running


def uid(item):
    return item["metadata"]["uid"]


def kubemirrors_copy(source, namespace):
    labels = kubemirror(managed_by="kubemirror", mirror="true")
    annotations = kubemirror(source_namespace=source.home, source_name=source.name) | {LAST_APPLIED: "{}", "note": "n"}
    return source.hub.secret(namespace, source.name, {"k": "old"}, labels=labels, annotations=annotations)


def kubemirrors_source(source, targets):
    return source.hub.secret(
        source.home,
        source.name,
        {"k": "1"},
        labels=kubemirror(enabled="true"),
        annotations=kubemirror(sync="true", target_namespaces=targets),
        metadata={"finalizers": ["kubemirror.raczylo.com/finalizer"]},
    )


def annotated(source, namespace, annotations, data=None, name=None):
    return source.hub.secret(namespace, name or source.name, data or {}, annotations=annotations)


# Transforms


def test_each_mirror_gets_its_own_values_and_only_those_that_differ_are_rewritten(source, hub, plane):
    def rules(value):
        host = {"path": "data.HOST", "template": "{{ .TargetNamespace }}.db"}
        return json.dumps({"rules": [host, {"path": "data.k", "value": value, "namespacePattern": "*-b"}]})

    source.mirrored(transform=rules("first-password"))
    assert source.data(source.a) == {"HOST": f"{source.a}.db", "k": "1"}
    source.set(transform=rules("second-password"))
    source.wait_for_data({"HOST": f"{source.b}.db", "k": "second-password"}, source.b)
    hub.patch(SECRET, source.b, source.name, data=encoded({"k": "1"}))
    source.wait_for_data({"HOST": f"{source.b}.db", "k": "second-password"}, source.b)

    assert [request.verb for request in source.requests(namespace=source.a)] == ["create"]
    stored = b"".join(file.read_bytes() for file in plane.data_dir.glob("*.sqlite3*")).decode(errors="replace")
    assert "second-password" not in stored + plane.log + str(source.row())


def test_a_rule_that_fails_leaves_that_mirror_as_it_is_unless_it_may_be_skipped(source):
    source.mirrored()
    source.wait_for_data({"k": "1"})
    rule = "rules: [{path: data.k, template: '{{ .Nope }}', namespacePattern: '*-a'}]"
    source.edit(data={"k": "2"}, annotations=ours(transform=rule))
    source.wait_for_state("failed", "rule 1", ".Nope", mirror=source.a)
    source.wait_for_data({"k": "2"}, source.b)
    assert source.data(source.a) == {"k": "1"}

    source.set(transform_strict="false")
    source.wait_for_state("synced", "rule 1", "skipped")
    eventually(lambda: any("skipped" in message for message in source.warnings()))
    assert source.data(source.a) == {"k": "2"}


def test_a_declared_transform_is_shown_only_to_admins_even_when_the_server_quotes_it(source, hub, plane):
    hub.secret(source.home, source.name, {"k": "1"})
    viewer = plane.output("token", source.prefix, "--role", "viewer").strip()
    with hub.refusing(source.a, "CREATE", "'no ' + object.data.k"):
        declared = source.declare(transform={"rules": [{"path": "data.k", "value": "hunter2"}]})
        declared["metadata"]["annotations"] = {LAST_APPLIED: str(declared)}
        plane.apply(declared)
        source.wait_for_state("degraded", "no [redacted]")
    source.act("sync")
    source.wait_for_data({"k": "hunter2"}, source.a)

    for route in ("mirror-sources", "sources", "mirrors", "events"):
        reply = plane.http("GET", f"/api/v1/{route}/", token=viewer)
        assert (reply.status, b"hunter2" in reply.data) == (200, False)
    assert "hunter2" in str(plane.list("mirror-sources"))


def test_the_time_from_a_change_to_each_write_is_measured(source, plane):
    def count():
        lines = plane.http("GET", "/metrics").data.decode().splitlines()
        return sum(float(line.split()[1]) for line in lines if line.startswith("mirrorplane_propagation_seconds_count"))

    before = count()
    source.mirrored()
    eventually(lambda: count() == before + 2)


# kubemirror


def test_kubemirrors_copies_are_taken_over_in_place_and_kept_through_a_change_to_our_annotations(source):
    taken, untargeted = kubemirrors_copy(source, source.a), kubemirrors_copy(source, source.namespace("c"))
    kubemirrors_source(source, f"{source.a},{source.b}")
    source.wait_for_data({"k": "1"})
    status = kubemirror(sync_status="reconciled:2,errors:0").items()
    eventually(lambda: status <= annotations_of(source.get(source.home)).items())
    assert annotations_of(source.get(source.a)).keys() & {LAST_APPLIED, "note"} == {"note"}
    assert finalizers_of(source.get(source.home)) == ["kubemirror.raczylo.com/finalizer"]
    assert kubemirror(managed_by="kubemirror", mirror="true").items() <= labels_of(source.get(source.b)).items()

    source.edit(labels=ENABLED | kubemirror(enabled=None), annotations=ours(target_namespaces=f"{source.a},{source.b}"))
    eventually(lambda: labels_of(source.get(source.a)) == {"mirrorplane.io/mirror": "true"})
    eventually(lambda: finalizers_of(source.get(source.home)) == [FINALIZER])
    assert uid(source.get(source.a)) == uid(taken)

    source.delete()
    source.wait_for_data(None, source.a, source.b, source.home)
    assert source.get(untargeted["metadata"]["namespace"]) == untargeted


def test_an_excluded_object_is_no_source_and_kubemirrors_finalizer_does_not_strand_it(source, hub):
    labels, annotations = (
        kubemirror(enabled="true"),
        kubemirror(sync="true", exclude="true", target_namespaces=source.a),
    )
    metadata = {"finalizers": ["kubemirror.raczylo.com/finalizer"]}
    hub.secret(source.home, source.name, {}, labels=labels, annotations=annotations, metadata=metadata)
    source.delete()
    source.wait_for_data(None, source.home, source.a)


# Reflector


def test_reflectors_sources_push_and_are_pulled_and_are_never_written_to(source, hub):
    pulls, barred = reflector(reflects=f"{source.home}/{source.name}"), source.namespace("barred")
    taken = annotated(source, source.a, pulls | reflector(auto_reflects="True"), {"k": "old"})
    puller = annotated(source, source.b, pulls, {"placeholder": "x"})
    refused = annotated(source, barred, pulls)
    options = reflector(
        reflection_allowed="true", reflection_allowed_namespaces=f"{source.prefix}-.", reflection_auto_enabled="true"
    )
    made = annotated(source, source.home, options, {"k": "1"})

    source.wait_for_data({"k": "1"})
    source.wait_for_state("denied", "does not allow", mirror=barred)
    assert (source.get(source.home), source.get(barred), uid(source.get(source.a))) == (made, refused, uid(taken))
    assert (labels_of(source.get(source.b)), annotations_of(source.get(source.b))) == ({}, annotations_of(puller))

    hub.patch(SECRET, source.b, source.name, data=encoded({"k": "edited"}))
    source.wait_for_data({"k": "1"})
    source.delete()
    source.wait_for_data(None, source.a)
    eventually(lambda: not source.row())
    assert source.data(source.b) == {"k": "1"}


def test_an_object_that_pulls_may_come_late_and_is_let_alone_once_it_stops_asking(source, hub):
    annotated(source, source.home, reflector(reflection_allowed="true"), {"k": "1"})
    source.wait_for_state("synced")
    late = source.namespace("late")
    for namespace in (late, source.a):
        annotated(source, namespace, reflector(reflects=f"{source.home}/{source.name}"))
    source.wait_for_data({"k": "1"}, late, source.a)

    hub.patch(SECRET, late, source.name, annotations=reflector(reflects=None))
    source.edit(data={"k": "2"})

    source.wait_for_data({"k": "2"}, source.a)
    eventually(lambda: not source.mirror(late))
    assert source.data(late) == {"k": "1"}


def test_pulling_needs_a_policy_like_any_other_write(source, plane):
    annotated(source, "kube-public", reflector(reflects=f"{source.home}/{source.name}"))
    options = reflector(reflection_allowed="true", reflection_allowed_namespaces="kube-public")
    annotated(source, source.home, options, {"k": "1"})
    source.wait_for_state("denied", "MirrorPolicy", mirror="kube-public")
    spec = {"sourceNamespaces": [source.home], "targetNamespaces": ["kube-public"]}
    plane.apply(document("MirrorPolicy", source.prefix, kinds=["Secret.v1"], **spec))
    source.wait_for_data({"k": "1"}, "kube-public")


# kubernetes-replicator


def test_an_object_that_pulls_from_replicator_keeps_its_own_keys(source):
    pulls = replicator(replicate_from=f"{source.home}/{source.name}", replicated_keys="k,stale")
    annotated(source, source.a, pulls, {"own": "x", "k": "old", "stale": "y"})
    options = replicator(replication_allowed="true", replication_allowed_namespaces=source.a)
    annotated(source, source.home, options, {"k": "1", "later": "z"})
    source.wait_for_data({"own": "x", "k": "1", "later": "z"}, source.a)
    source.edit(data={"later": None})
    source.wait_for_data({"own": "x", "k": "1"}, source.a)


def test_replicators_copy_is_taken_over_only_by_a_single_source_that_may_adopt_and_loses_no_key(source, hub, plane):
    other, marks = source.namespace("other"), replicator(replicated_from_version="7", replicated_keys="k")
    copy = annotated(source, source.a, marks, {"k": "old"})
    merged = annotated(source, source.b, marks, {"k": "old", "own": "x"})
    annotated(source, source.home, replicator(replicate_to=f"{source.prefix}-[ab]"), {"k": "1"})
    source.wait_for_state("conflict", "allowAdopt", mirror=source.a)

    annotated(source, other, replicator(replicate_to=source.a), {"k": "other"})
    plane.apply(
        document("MirrorPolicy", source.prefix, kinds=["Secret.v1"], sourceNamespaces=[source.home], allowAdopt=True)
    )
    source.wait_for_state("conflict", f"{other}/", mirror=source.a)
    assert source.get(source.a) == copy

    hub.delete(SECRET, other, source.name)
    source.wait_for_data({"k": "1"}, source.a)
    assert (uid(source.get(source.a)), source.get(source.b)) == (uid(copy), merged)


def test_the_documented_policy_keeps_secrets_out_of_the_namespaces_that_the_old_tools_excluded(source, hub, plane):
    [policy] = map(yaml.safe_load, code_blocks(DOCS / "how-to/migrating.md", "yaml"))
    excluded, allowed = hub.namespaces("vault", "old-vault-2", "ci-7"), hub.namespaces("my-ci-7")
    pushes = replicator(replicate_to=",".join((*excluded, *allowed, "kube-public")))
    plane.apply(policy)
    try:
        annotated(source, "vault", reflector(reflects=f"{source.a}/pulled"), name="pulled")
        annotated(source, source.a, reflector(reflection_allowed="true"), {"k": "1"}, name="pulled")
        annotated(source, "ci-7", replicator(replicate_to=source.b), {"k": "1"}, name="outbound")
        annotated(source, source.home, pushes, {"k": "1"})

        source.wait_for_data({"k": "1"}, *allowed)
        for namespace, denials in {"vault": 2, "old-vault-2": 1, "ci-7": 1, source.b: 1}.items():
            eventually(
                lambda name=namespace, n=denials: len(plane.list("mirrors", namespace=name, state="denied")) == n
            )
        assert [source.data(namespace) for namespace in excluded] == [None] * 3
        assert (hub.data("vault", "pulled"), hub.data(source.b, "outbound")) == ({}, None)
        table, _, printed = plane.run("preview").stdout.partition("---")
        specs = [each["spec"] for each in yaml.safe_load_all(printed)]
        granted = {name for spec in specs for name in (*spec["sourceNamespaces"], *spec["targetNamespaces"])}
        assert ("kube-public" in granted, granted & set(excluded)) == (True, set())
        assert "A policy excludes ci-7, old-vault-2" in table
    finally:
        as_migrated = {"sourceNamespaces": ["*"], "targetNamespaces": ["*"], "allowAdopt": False}
        plane.apply(policy | {"spec": policy["spec"] | as_migrated})


# Export and preview


def test_export_carries_an_operators_pause_into_an_empty_database(source, hub, plane, make_plane):
    source.mirrored()
    source.wait_for_data({"k": "1"})
    source.act("pause")
    exported = plane.output("export")
    pause = next(each for each in yaml.safe_load_all(exported) if each["kind"] == "MirrorPause")
    plane.stop()
    source.edit(data={"k": "2"})
    source.plane = make_plane(hub, dialects=ALL_DIALECTS)
    source.plane.output("apply", "-f", "-", stdin=exported)

    with source.plane:
        source.wait_for_state("paused", "operator")
        stays(lambda: source.data(source.a) == {"k": "1"})
        assert source.plane.output("export") == exported
        source.plane.output("delete", "MirrorPause", pause["metadata"]["name"])
        source.wait_for_data({"k": "2"})


@pytest.fixture
def fresh(hub, plane, make_plane):
    """A control plane that has never run, for a hub without Secrets."""
    plane.stop()
    for item in hub.list(SECRET):
        key = item["metadata"]["namespace"], item["metadata"]["name"]
        hub.patch(SECRET, *key, metadata={"finalizers": None})
        hub.delete(SECRET, *key)
    return make_plane(hub, dialects=ALL_DIALECTS)


def rows(preview):
    """The table that `preview` printed, as a reason for each action and object."""
    lines = map(str.split, preview.stdout.partition("---")[0].splitlines())
    return {(words[0], words[2]): " ".join(words[4:]) for words in lines if "Secret.v1" in words[1:2]}


def test_preview_only_reads_and_fails_until_every_existing_copy_would_be_kept_up(hub, fresh, prefix):
    source = SourceFixture(hub, fresh, prefix)
    kubemirrors_copy(source, source.a)
    kubemirrors_source(source, f"{source.a},{source.b}")
    annotated(source, source.home, replicator(replicate_to=source.a), name="pushed")
    annotated(source, source.a, replicator(replicated_from_version="7"), name="pushed")
    annotated(source, source.home, replicator(replicate_to="("), name="broken")
    annotated(source, source.b, reflector(reflects="gone/s", auto_reflects="True"), name="orphan")
    hub_uid = uid(hub.client.request("GET", "/api/v1/namespaces/kube-system"))
    marks = ours(source_hub=hub_uid, source_namespace="gone", source_name="s")
    hub.secret(source.b, "ours", {}, labels=ours(mirror="true"), annotations=marks)
    before = len(hub.requests())

    first = fresh.run("preview")

    assert rows(first).keys() == {
        ("take-over", f"{source.a}/{source.name}"),
        ("create", f"{source.b}/{source.name}"),
        ("conflict", f"{source.a}/pushed"),
        ("abandon", f"{source.a}/pushed"),
        ("refuse", f"{source.home}/broken"),
        ("leave", f"{source.b}/orphan"),
        ("delete", f"{source.b}/ours"),
    }, first.stderr
    assert (first.returncode, "1 existing object would stop being updated" in first.stderr) == (1, True)
    assert {request.verb for request in hub.requests()[before:]} == {"get", "list"}

    fresh.output("apply", "-f", "-", stdin=first.stdout.partition("---")[2])
    assert "take-over: 2" in fresh.output("preview")
    off = fresh.run("preview", env={"MIRRORPLANE_DIALECTS": "mirrorplane"})
    assert (off.returncode, "add kubemirror to MIRRORPLANE_DIALECTS" in off.stdout) == (1, True)


def test_preview_names_the_keys_that_would_change_and_the_copies_that_cannot_be_kept_up(hub, fresh, prefix):
    source = SourceFixture(hub, fresh, prefix)
    home, a, b, name = source.home, source.a, source.b, source.name
    options = reflector(
        reflection_allowed="true", reflection_auto_enabled="true", reflection_auto_namespaces=f"{a},{b}"
    )
    annotated(source, home, options, {"k": "hunter2"})
    pulls = reflector(reflects=f"{home}/{name}", reflected_version="7")
    pushed = pulls | reflector(auto_reflects="True")
    annotated(source, a, pushed, {"k": "hunter2", "added": "hunter2"})
    hub.secret(b, name, {"k": "hunter2"}, annotations=pushed, type="example.com/other")
    annotated(source, a, pulls, {"k": "hunter2"}, name="current")
    annotated(source, a, pulls | reflector(reflection_allowed="true"), {"k": "edited"}, name="middle")
    annotated(source, b, pulls | reflector(reflects=f"{a}/middle"), name="chained")
    annotated(source, b, pulls | reflector(reflects=f"{a}/gone"), name="orphan")
    annotated(source, b, pulls | replicator(replication_allowed="true"), name="also-a-source")
    hub.secret(b, "sealed", {"k": "old"}, annotations=pulls, immutable=True)
    hub.secret(home, "moved", {"k": "1"}, labels=ENABLED, annotations=ours(target_namespaces=a))
    hub.secret(a, "moved", {"k": "old"}, annotations=pushed | reflector(reflects=f"{home}/moved"), immutable=True)

    preview = fresh.run("preview")

    seen = rows(preview)
    abandoned = {f"{b}/{each}" for each in (name, "chained", "also-a-source", "sealed")}
    assert {key for action, key in seen if action == "abandon"} == abandoned, preview.stderr
    assert seen["take-over", f"{a}/{name}"] == "changes data.added"
    assert (seen["fill", f"{a}/current"], seen["fill", f"{a}/middle"]) == ("", "changes data.k")
    assert seen["fail", f"{b}/{name}"].startswith("type differs")
    assert {("replace", f"{a}/moved"), ("leave", f"{b}/orphan")} <= seen.keys()
    assert (preview.returncode, "hunter2" in preview.stdout) == (1, False)


def test_preview_still_prints_the_missing_policies_once_serve_has_run(hub, fresh, prefix):
    source = SourceFixture(hub, fresh, prefix)
    annotated(source, source.home, replicator(replicate_to=f"{source.a},kube-public"), {"k": "1"})
    annotated(source, source.a, replicator(replicated_from_version="7"))
    with fresh:
        source.wait_for_state("conflict", mirror=source.a)
        source.wait_for_state("denied", mirror="kube-public")

        preview = fresh.run("preview")

        assert "allowAdopt" in rows(preview)["abandon", f"{source.a}/{source.name}"]
        fresh.output("apply", "-f", "-", stdin=preview.stdout.partition("---")[2])
        source.wait_for_data({"k": "1"}, source.a, "kube-public")
