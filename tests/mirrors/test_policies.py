"""Policies, kinds and declared sources, on a real API server."""

import json

import pytest

from controlplane.kube.objects import API_SERVICE, CRD, Kind, labels_of
from tests.mirrors.scene import crd_version, define, document
from tests.support.waiting import eventually, stays

_RBAC = "rbac.authorization.k8s.io"
ROLE = Kind("Role", "v1", _RBAC, plural="roles")
CLUSTER_ROLE = Kind("ClusterRole", "v1", _RBAC, plural="clusterroles", namespaced=False)
CLUSTER_ROLE_BINDING = Kind("ClusterRoleBinding", "v1", _RBAC, plural="clusterrolebindings", namespaced=False)
SERVICE = Kind("Service", "v1", plural="services")
SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", plural="serviceaccounts")


def grant(scene, *kinds, **spec):
    scene.plane.apply(document("MirrorPolicy", scene.prefix, kinds=list(map(str, kinds)), **spec))


def registered(plane, kind, state, why=""):
    def reached():
        row = plane.one("kinds", name=kind)
        assert (row.get("state"), why in row.get("reason", "")) == (state, True), row
        return row

    return eventually(reached)


def effects(reply):
    return sorted((effect["action"], effect["object"].split()[1]) for effect in reply["effects"])


# Policies


@pytest.mark.both_databases
def test_withdrawing_a_grant_stops_updates_deletes_nothing_and_strands_no_finalizer(scene, plane, prefix):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    grant(scene, ROLE, targetNamespaces=[scene.a])
    scene.create(ROLE, rules=rules)
    scene.reaches("denied", "targetNamespaces", mirror=scene.b)
    eventually(lambda: any("targetNamespaces" in message for message in scene.warnings()))
    scene.reaches("synced", mirror=scene.a)
    assert scene.get(scene.b, ROLE) is None

    plane.api("DELETE", f"policies/{prefix}/")
    scene.reaches("denied", "in its kinds", mirror=scene.a)
    scene.edit(ROLE, rules=[])
    stays(lambda: scene.get(scene.a, ROLE)["rules"] == rules)
    registered(plane, ROLE, "fully-registered", "until its sources go")

    scene.delete(ROLE)
    eventually(lambda: not scene.get(scene.a, ROLE) and not scene.get(scene.home, ROLE))
    registered(plane, ROLE, "not-registered", "not granted")


def test_a_system_namespace_needs_its_exact_name_on_the_source_and_in_a_policy(scene):
    scene.secret(target_namespaces="kube-*, kube-public")
    scene.reaches("denied", "exact name", mirror="kube-public")
    grant(scene, "Secret.v1", sourceNamespaces=[scene.home], targetNamespaces=["kube-public", "kube-system"])
    scene.holds({"k": "1"}, "kube-public")
    assert scene.data("kube-system") is None


def test_a_dry_run_lists_the_mirrors_that_would_be_made_changed_and_deleted_and_writes_nothing(scene, hub, plane):
    third, taken, name = scene.namespace("c"), scene.namespace("d"), scene.name
    hub.secret(scene.home, name, {"k": "1", "other": "2"})
    hub.secret(taken, name, {})
    plane.apply(scene.declare(targetNamespaces=[scene.a, scene.b]))
    scene.reaches("synced")
    before = len(scene.requests())

    reply = plane.apply(scene.declare(targetNamespaces=[scene.a, third, taken], keys="k"), query="dry_run=true")

    expected = {"change": scene.a, "conflict": taken, "create": third, "delete": scene.b}
    assert effects(reply) == [(action, f"{namespace}/{name}") for action, namespace in expected.items()]
    # The declared source's own watch may open at any moment.
    assert {request.verb for request in scene.requests()[before:]} - {"list", "watch"} == {"get"}


# Declared sources


@pytest.mark.both_databases
def test_a_declared_source_may_come_first_is_never_written_and_keeps_its_mirrors_while_missing(scene, hub, plane):
    plane.apply(scene.declare())
    scene.reaches("pending", "does not exist")
    made = hub.secret(scene.home, scene.name, {"k": "1"})
    scene.reaches("synced")
    assert (scene.get(scene.home), scene.data(scene.a)) == (made, {"k": "1"})

    scene.delete()
    scene.reaches("pending", "does not exist")
    assert scene.data(scene.a) == {"k": "1"}
    hub.secret(scene.home, scene.name, {"k": "2"})
    scene.holds({"k": "2"}, scene.a)

    plane.api("DELETE", f"mirror-sources/{scene.prefix}/")
    scene.holds(None, scene.a)
    assert scene.data(scene.home) == {"k": "2"}


def test_a_declaration_overrides_annotations_and_an_object_has_only_one(scene, plane):
    scene.mirrored(target_namespaces=scene.b)
    plane.apply(scene.declare())
    scene.holds({"k": "1"}, scene.a)
    scene.holds(None, scene.b)
    eventually(lambda: not scene.is_held())

    reply = plane.http("POST", "/api/v1/apply/", scene.declare() | {"metadata": {"name": "second"}})
    assert (reply.status, b"already declares" in reply.data) == (400, True)


def test_deleting_a_declaration_with_keep_leaves_its_copies_unmarked(scene, hub, plane):
    hub.secret(scene.home, scene.name, {"k": "1"})
    plane.apply(scene.declare())
    scene.reaches("synced")
    plane.api("DELETE", f"mirror-sources/{scene.prefix}/?keep=true")
    eventually(lambda: not scene.row())
    assert (scene.data(scene.a), labels_of(scene.get(scene.a))) == ({"k": "1"}, {})


# Kinds


def test_a_mirror_keeps_the_fields_that_the_server_allocated_for_it(scene, hub):
    grant(scene, SERVICE, SERVICE_ACCOUNT)
    source = scene.create(SERVICE, spec={"type": "NodePort", "ports": [{"port": 80}]})["spec"]
    scene.create(SERVICE_ACCOUNT, secrets=[{"name": "token"}])
    first = eventually(lambda: scene.get(scene.a, SERVICE))["spec"]
    assert "secrets" not in eventually(lambda: scene.get(scene.a, SERVICE_ACCOUNT))
    assert first["clusterIP"] != source["clusterIP"]

    scene.edit(SERVICE, spec={"selector": {"app": "web"}})

    eventually(lambda: scene.get(scene.a, SERVICE)["spec"] == first | {"selector": {"app": "web"}})


def test_a_crd_is_followed_as_it_appears_changes_version_and_goes(scene, hub, plane, prefix):
    group = f"{prefix}.example.com"
    grant(scene, f"Widget.v1.{group}")
    registered(plane, f"Widget.v1.{group}", "not-registered", "not served")
    old = define(hub, "Widget", group)
    registered(plane, old, "source-only")
    scene.create(old, spec={"size": 1}, status={"ready": True})
    assert "status" not in eventually(lambda: scene.get(scene.a, old))
    registered(plane, old, "fully-registered")

    versions = [crd_version("v1", served=False, storage=False), crd_version("v2")]
    hub.patch(CRD, "", f"widgets.{group}", spec={"versions": versions})
    new = Kind("Widget", "v2", group, plural="widgets")
    registered(plane, new, "fully-registered")
    scene.edit(new, spec={"size": 2})
    eventually(lambda: scene.get(scene.a, new)["spec"] == {"size": 2})

    hub.delete(CRD, "", f"widgets.{group}")
    eventually(lambda: not hub.get(CRD, "", f"widgets.{group}"))
    registered(plane, old, "not-registered", "not served")
    eventually(lambda: not scene.row())


def test_fields_that_the_server_defaults_are_no_drift(scene, hub, prefix):
    kind = define(hub, "Gadget", f"{prefix}.example.com", spec={"size": {"type": "integer", "default": 3}})
    grant(scene, kind)
    scene.create(kind, spec={})
    scene.reaches("synced")
    with hub.recording() as made:
        scene.act("sync")
    assert {request.verb for request in made if request.namespace == scene.a} == {"get"}


def test_a_broken_aggregated_api_takes_no_other_kind_down(scene, hub, plane, prefix):
    broken = f"broken.{prefix}.example.com"
    spec = {
        "group": broken,
        "version": "v1",
        "service": {"namespace": scene.home, "name": "no-such-service"},
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 1,
        "versionPriority": 1,
    }
    hub.create(API_SERVICE, "", f"v1.{broken}", spec=spec)
    kind = define(hub, "Gizmo", f"{prefix}.example.com")
    grant(scene, kind, f"Thing.v1.{broken}")
    scene.create(kind, spec={})

    eventually(lambda: scene.get(scene.a, kind))
    registered(plane, f"Thing.v1.{broken}", "not-registered", "not served")
    hub.delete(API_SERVICE, "", f"v1.{broken}")


def test_kinds_that_controllers_own_or_that_have_no_namespace_are_never_registered(scene, plane):
    grant(scene, "Pod.v1", CLUSTER_ROLE)
    registered(plane, "Pod.v1", "not-registered", "controllers own")
    registered(plane, CLUSTER_ROLE, "not-registered", "not in namespaces")


def test_a_forbidden_kind_says_so_while_eager_registration_takes_the_others_all_the_way(scene, hub, plane, make_plane):
    hub.create(SERVICE_ACCOUNT, scene.home, "limited")
    rules = [
        {"apiGroups": [""], "resources": ["namespaces", "configmaps"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [CRD.group, API_SERVICE.group], "resources": ["*"], "verbs": ["get", "list", "watch"]},
    ]
    hub.create(CLUSTER_ROLE, "", "limited", rules=rules)
    subject = {"kind": "ServiceAccount", "namespace": scene.home, "name": "limited"}
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "limited"}
    hub.create(CLUSTER_ROLE_BINDING, "", "limited", subjects=[subject], roleRef=role)
    token = hub.client.request("POST", SERVICE_ACCOUNT.path(scene.home, "limited") + "/token", {})["status"]["token"]
    limited = make_plane(hub, kind_registration="eager")
    (limited.folder / "kubeconfig").write_text(json.dumps(hub.config(token)))
    limited.env["KUBECONFIG"] = str(limited.folder / "kubeconfig")

    with limited:
        registered(limited, "Secret.v1", "not-registered", "forbidden")
        registered(limited, "ConfigMap.v1", "fully-registered")
    registered(plane, "ConfigMap.v1", "source-only")
