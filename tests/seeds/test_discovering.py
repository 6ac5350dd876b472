"""Argo CD's and Cluster API's objects in a real hub. All but the last test run the reconcilers themselves."""

import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane.clusters.credentials import credentials_secret_key
from controlplane.console.models import AuditEvent, Token, User
from controlplane.documents import exporting
from controlplane.engine.registry import registry
from controlplane.engine.workqueue.result import Again, Done
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import CRD, SECRET, Kind
from controlplane.sandbox.cluster import PRODUCT
from controlplane.settings import environment
from controlplane.status.findings import overview
from seeds.controllers import discovered
from seeds.controllers.seed.credentials import ensure_namespace
from seeds.discovery import following, reconcile
from seeds.documents import hooks
from seeds.models import ControllerInstallation, DiscoveredCluster, Discovery, ManagedSeed, Seed
from tests.seeds import rows
from tests.support import fleet
from tests.support.kube import encoded
from tests.support.waiting import eventually

CLUSTER = Kind("Cluster", "v1beta2", "cluster.x-k8s.io", plural="clusters")
READY = {"initialization": {"controlPlaneInitialized": True}}
# Refused before any connection is made, so such a cluster gets a seed without a server.
NEEDS_PLUGIN = {"server": "https://127.0.0.1", "config": '{"awsAuthConfig": {"clusterName": "any"}}'}


class Tools:
    """What Argo CD and Cluster API keep in one namespace of the hub."""

    def __init__(self, hub, namespace):
        self.hub, self.namespace = hub, hub.namespaces(namespace)[0]

    def argo(self, name, cluster=None, labels=None, annotations=None, **data):
        labels = {"argocd.argoproj.io/secret-type": "cluster", **(labels or {})}
        data = {"name": name, **(access_to(cluster) if cluster else NEEDS_PLUGIN), **data}
        return self.hub.secret(self.namespace, name, data, labels=labels, annotations=annotations)

    def edit(self, name, kind=SECRET, **fields):
        self.hub.patch(kind, self.namespace, name, **fields)

    def cluster(self, name, labels=None):
        if not self.hub.get(CRD, "", "clusters.cluster.x-k8s.io"):
            schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            versions = [{"name": CLUSTER.version, "served": True, "storage": True, "schema": schema}]
            names = {"plural": "clusters", "kind": "Cluster"}
            spec = {"group": CLUSTER.group, "scope": "Namespaced", "names": names, "versions": versions}
            self.hub.create(CRD, "", "clusters.cluster.x-k8s.io", spec=spec)
        eventually(lambda: self._created(name, labels))

    def _created(self, name, labels):
        try:
            return self.hub.create(CLUSTER, self.namespace, name, labels)
        except ApiError:
            return None

    def kubeconfig(self, name, cluster):
        data = {"value": json.dumps(cluster.config(cluster.tokens[PRODUCT]))}
        self.hub.secret(self.namespace, f"{name}-kubeconfig", data, labels={"cluster.x-k8s.io/cluster-name": name})


def access_to(cluster, **config):
    entry = cluster.config("")["clusters"][0]["cluster"]
    tls = {"caData": entry["certificate-authority-data"]}
    config = {"bearerToken": cluster.tokens[PRODUCT], "tlsClientConfig": tls} | config
    return {"server": entry["server"], "config": json.dumps(config)}


@pytest.fixture
def tools(shared_hub, prefix, settings, monkeypatch):
    settings.DISCOVER, settings.DISCOVER_NAMESPACES, settings.STRICT_WATCHES = ["argocd"], [prefix], True
    monkeypatch.setitem(registry.reconcilers, "seeds.discovery", reconcile.RECONCILER)
    monkeypatch.setattr(following, "QUIET", timedelta(0))
    reconcile.start()
    return Tools(shared_hub, prefix)


@pytest.fixture
def admin(transactional_db):
    return Client(headers={"Authorization": f"Bearer {Token.issue('admin', 'admin')}"})


def scan():
    """The state of each discovered cluster, by the name of its object."""
    assert rows.reconcile(Discovery.objects.get()) == Done()
    return {row.origin.rpartition("/")[2]: row.state for row in DiscoveredCluster.objects.all()}


def imported(name):
    rows.reconcile(Seed.objects.get(name=name))
    return Seed.objects.get(name=name).condition("Imported")


def labels(name):
    return {k: v for k, v in Seed.objects.get(name=name).view.labels.items() if not k.startswith("name.seed.")}


def findings():
    return {str(each.row): each for each in overview(20).findings if each.state in ("held", "gone", "conflict")}


def act(admin, name, action):
    row = DiscoveredCluster.objects.get(origin__endswith=f"/{name}")
    return admin.post(f"/api/v1/discovered-clusters/{row.pk}/{action}")


def with_releases(tools, count):
    """Seeds that each have the release of a registration which selects by a discovered label."""
    names = [f"{tools.namespace}-{number}" for number in range(count)]
    for name in names:
        tools.argo(name, labels={"agent": "on"})
    scan()
    rows.apply(fleet.deployment("agent"), fleet.registration("agent", on={"agent": "on"}))
    assert ControllerInstallation.objects.update(placed=[["agent", "agent"]]) == count
    return names


def uninstalling():
    return sorted(ControllerInstallation.objects.exclude(departure="").values_list("seed__name", flat=True))


def test_an_argo_cluster_is_imported_and_followed_and_its_secret_is_never_written(tools, shared_clusters, prefix):
    secret = tools.argo(prefix, shared_clusters["seed"], {"ring": "canary", "tier": "a"})
    assert scan() == {prefix: "following"}
    assert (imported(prefix).is_true, labels(prefix)) == (True, {"ring": "canary", "tier": "a"})
    assert imported(prefix).is_true
    assert tools.hub.get(SECRET, prefix, prefix) == secret
    assert tools.hub.data(*credentials_secret_key(prefix))["token"] != shared_clusters["seed"].tokens[PRODUCT]

    own = {"gardenlet": {"config": {"seedConfig": {"metadata": {"labels": {"own": "yes"}}}}}}
    manifest = ManagedSeed.objects.get().manifest
    rows.apply(manifest | {"spec": manifest["spec"] | own})
    rotated = encoded(access_to(shared_clusters["seed"], bearerToken="rotated"))
    tools.edit(prefix, labels={"ring": "prod", "tier": None}, data=rotated)
    scan()
    assert (imported(prefix).is_true, labels(prefix)) == (True, {"ring": "prod", "own": "yes"})
    actions = AuditEvent.objects.filter(object=f"seed {prefix}").values_list("action", flat=True)
    assert sorted(actions) == ["discover", "import"]
    stored = json.dumps([*DiscoveredCluster.objects.values(), *AuditEvent.objects.values()], default=str)
    assert shared_clusters["seed"].tokens[PRODUCT] not in stored


def test_a_new_address_or_an_admin_imports_the_seed_again(tools, shared_clusters, prefix, admin):
    tools.argo(prefix, shared_clusters["seed"])
    scan()
    imported(prefix)
    assert act(admin, prefix, "import/").status_code == 200
    assert [imported(prefix).is_true for _ in range(2)] == [True, True]
    assert AuditEvent.objects.filter(actor="mirrorplane", action="import").count() == 2

    tools.edit(prefix, data=encoded(access_to(tools.hub)))
    scan()
    assert imported(prefix).reason == "DuplicateCluster"


def test_neither_a_new_secret_key_nor_an_admin_replaces_a_token_unasked(
    tools, shared_clusters, prefix, admin, settings
):
    tools.argo(prefix, shared_clusters["seed"])
    scan()
    imported(prefix)
    settings.SECRET_KEY = "another key"
    scan()
    imported(prefix)
    Seed.objects.update(keeps_credentials=True)
    assert "--keep-credentials" in act(admin, prefix, "import/").text
    DiscoveredCluster.objects.get().import_again()
    imported(prefix)
    assert AuditEvent.objects.filter(actor="mirrorplane", action="import").count() == 1


def test_a_plugin_is_refused_by_name_and_other_credentials_can_stand_in(tools, shared_clusters, prefix):
    tools.argo(prefix, labels={"ring": "a"})
    scan()
    fleet.write_bootstrap_secret(tools.hub, prefix, shared_clusters["seed"])  # A tenant's namespace of the same name.
    assert imported(prefix).reason == "CredentialsRefused"
    assert "awsAuthConfig" in Seed.objects.get().condition("Discovered").message

    fleet.write_bootstrap_secret(tools.hub, Seed.objects.get().import_namespace, shared_clusters["seed"])
    imported(prefix)
    tools.edit(prefix, labels={"ring": "b"})
    scan()
    assert (imported(prefix).is_true, labels(prefix)) == (True, {"ring": "b"})


def test_a_cluster_api_cluster_waits_until_it_is_ready(tools, shared_clusters, prefix, settings):
    settings.DISCOVER = ["argocd", "cluster-api"]
    tools.cluster(prefix, {"ring": "a"})
    eventually(lambda: scan() == {prefix: "waiting"})
    tools.kubeconfig(prefix, shared_clusters["seed"])
    assert (scan(), Seed.objects.count()) == ({prefix: "waiting"}, 0)
    tools.edit(prefix, CLUSTER, status=READY)
    scan()
    assert (imported(prefix).is_true, labels(prefix)) == (True, {"ring": "a"})

    tools.edit(prefix, CLUSTER, status=None, labels={"ring": "b"})
    tools.argo("same", shared_clusters["seed"])
    assert (scan(), labels(prefix)) == ({prefix: "following", "same": "skipped"}, {"ring": "b"})
    tools.hub.delete(SECRET, prefix, f"{prefix}-kubeconfig")
    assert scan()[prefix] == "gone"


def test_neither_the_hub_nor_a_cluster_twice_nor_one_that_opts_out_gets_a_seed(tools, shared_clusters, prefix):
    tools.argo("in-cluster", server="https://kubernetes.default.svc", config="{}")
    tools.argo("by-address", tools.hub)
    tools.argo("left-out", annotations={"mirrorplane.io/discover": "False"})
    tools.argo(f"{prefix}-a", shared_clusters["seed"])
    tools.argo(f"{prefix}-b", shared_clusters["seed"])
    assert sorted(scan().values()) == ["following", *["skipped"] * 4]
    assert ([seed.name for seed in Seed.objects.all()], findings()) == ([f"{prefix}-a"], {})


@pytest.mark.parametrize("declare", [fleet.seed, fleet.managed_seed])
def test_a_declared_seed_is_never_taken_over_nor_replaced_once_deleted(tools, shared_clusters, prefix, declare):
    rows.apply(declare(prefix, {"ring": "mine"}))
    tools.argo(prefix, shared_clusters["seed"], {"ring": "theirs"})
    assert (scan(), labels(prefix)) == ({prefix: "skipped"}, {"ring": "mine"})
    assert imported(prefix).reason == "WaitingForCredentials"

    rows.delete(hooks.SEEDS if declare is fleet.seed else hooks.MANAGED_SEEDS, prefix)
    rows.reconcile(Seed.objects.get())
    assert (scan(), Seed.objects.count()) == ({prefix: "skipped"}, 0)


def test_a_name_that_another_cluster_has_is_a_conflict_with_a_way_out(tools, shared_clusters, prefix):
    rows.reachable(fleet.seed(prefix))
    tools.argo(prefix, shared_clusters["seed"])
    tools.argo("hub")
    # The credentials of a seed whose database is lost.
    ensure_namespace(tools.hub.client, "mirrorplane-system")
    tools.hub.secret(*credentials_secret_key(f"{prefix}-lost"), {"server": "https://127.0.0.1:2", "token": "t"})
    tools.argo(f"{prefix}-lost")
    assert set(scan().values()) == {"conflict"}
    assert ["mirrorplane.io/seed-name" in each.cause for each in findings().values()] == [True] * 3

    tools.edit(prefix, annotations={"mirrorplane.io/seed-name": f"{prefix}-other"})
    assert scan()[prefix] == "following"
    assert imported(f"{prefix}-other").is_true


def test_applying_a_document_without_the_annotation_ends_the_following(tools, prefix):
    tools.argo(prefix, labels={"ring": "theirs"})
    scan()
    rows.apply(fleet.managed_seed(prefix, {"ring": "mine"}))
    assert (scan(), labels(prefix)) == ({prefix: "skipped"}, {"ring": "mine"})
    assert Seed.objects.get().condition("Discovered").reason == "NotFollowed"


def test_a_deleted_seed_stays_deleted_until_an_admin_imports_it(tools, prefix, admin):
    tools.argo(prefix)
    scan()
    rows.delete(hooks.MANAGED_SEEDS, prefix)
    assert scan() == {prefix: "skipped"}
    rows.reconcile(Seed.objects.get())
    assert (scan(), Seed.objects.count()) == ({prefix: "skipped"}, 0)
    assert act(admin, prefix, "import/").status_code == 200
    assert (scan(), Seed.objects.count()) == ({prefix: "following"}, 1)


def test_a_cluster_that_disappears_uninstalls_nothing_and_needs_attention_even_after_a_restore(tools):
    [name] = with_releases(tools, 1)
    tools.hub.delete(SECRET, tools.namespace, name)
    assert (scan(), uninstalling(), labels(name)) == ({name: "gone"}, [], {"agent": "on"})
    assert findings()[name].row == Seed.objects.get()
    assert AuditEvent.objects.filter(message__startswith="gone: the Secret").count() == 1

    exported = [each for each in exporting.manifests() if each["kind"] == "ManagedSeed"]
    for model in (DiscoveredCluster, Seed, ManagedSeed):
        model.objects.all().delete()
    rows.apply(*exported)
    assert scan() == {name: "gone"}
    tools.argo(name, labels={"agent": "on", "back": "yes"})
    assert (scan(), findings(), labels(name)["back"]) == ({name: "following"}, {}, "yes")


def test_a_plugin_is_named_by_the_seed_and_shown_in_the_list_and_no_import_is_offered(tools, admin, prefix):
    tools.argo(prefix)
    scan()
    assert imported(prefix).message.startswith(f"the Secret {prefix}/{prefix}: its config has awsAuthConfig")
    reply = act(admin, prefix, "import/")
    assert (reply.status_code, "awsAuthConfig" in reply.text) == (409, True)

    browser = Client()
    browser.force_login(User.objects.create(username="oncall", role="viewer"))
    assert "not-imported" in browser.get("/admin/seeds/discoveredcluster/").text


def test_credentials_that_the_import_refuses_are_not_offered_to_a_seed_that_works(
    tools, admin, shared_clusters, prefix
):
    tools.argo(prefix, **access_to(shared_clusters["seed"], username="admin"))
    scan()
    fleet.write_bootstrap_secret(tools.hub, Seed.objects.get().import_namespace, shared_clusters["seed"])
    assert imported(prefix).is_true

    assert (act(admin, prefix, "import/").status_code, imported(prefix).is_true) == (409, True)


def test_clusters_that_cannot_be_listed_are_not_gone(tools, prefix, monkeypatch):
    def forbidden(*_):
        raise ApiError(403, {"message": "secrets is forbidden"})

    tools.argo(prefix)
    scan()
    monkeypatch.setattr("controlplane.kube.client.Client.objects", forbidden)
    assert "forbidden; grant the rights" in rows.reconcile(Discovery.objects.get()).error
    assert DiscoveredCluster.objects.get().state == "following"
    assert "failed" in [each.state for each in overview(20).findings if str(each.row) == "of clusters"]


def test_labels_that_uninstall_from_many_seeds_are_held_until_approved_or_undone(tools, admin):
    *names, other = with_releases(tools, 5)
    for name in names:
        tools.edit(name, labels={"agent": None})
    tools.edit(other, labels={"harmless": "yes"})
    assert scan() == dict.fromkeys(names, "held") | {other: "following"}
    assert (uninstalling(), labels(other)["harmless"], len(findings())) == ([], "yes", 4)

    operator = Client(headers={"Authorization": f"Bearer {Token.issue('operator', 'operator')}"})
    assert act(operator, names[0], "approve/").status_code == 403
    assert act(admin, names[0], "approve/?labels=stale").status_code == 409
    assert "uninstall" in act(admin, names[0], "approve/?dry_run=true").json()["consequence"]
    assert uninstalling() == []
    assert act(admin, names[0], "approve/").json()["state"] == "following"
    tools.edit(names[1], labels={"agent": "on"})
    assert [scan()[name] for name in names] == ["following", "following", "held", "held"]
    assert uninstalling() == names[:1]


def test_a_slow_script_gets_no_further_than_one_apply_would(tools, monkeypatch):
    names = with_releases(tools, 5)
    tools.edit(names[0], labels={"agent": "off"})
    with monkeypatch.context() as patch:
        patch.setattr(following, "QUIET", timedelta(minutes=1))
        assert (rows.reconcile(Discovery.objects.get()), uninstalling()) == (Again(following.QUIET), [])
    for name in names:
        tools.edit(name, labels={"agent": "off"})
        scan()
    DiscoveredCluster.objects.exclude(uninstalled_at=None).update(uninstalled_at=timezone.now() - timedelta(days=1))
    assert (list(scan().values()), uninstalling()) == (["following"] * 3 + ["held"] * 2, names[:3])


def test_labels_that_apply_refuses_stop_no_other_cluster(tools, prefix):
    same = {"namespace": "one", "releaseName": "one"}
    rows.apply(fleet.deployment("a"), *(fleet.registration(name, "a", {name: "on"}, **same) for name in "ab"))
    tools.argo(f"{prefix}-a", labels={"a": "on"})
    tools.argo(f"{prefix}-both", labels={"a": "on", "b": "on"})
    assert (list(scan().values()), Seed.objects.count()) == (["following", "refused"], 1)


def test_a_large_fleet_is_contacted_a_few_clusters_at_a_time(tools, prefix, settings):
    settings.CONCURRENT_SEEDS = 2
    for number in range(3):
        tools.argo(f"{prefix}-{number}")
    assert (rows.reconcile(Discovery.objects.get()), Seed.objects.count()) == (Again(), 2)
    assert set(scan().values()) == {"following"}


def test_when_discovery_is_off_nothing_runs_and_its_seeds_stay(tools, prefix, settings):
    tools.argo(prefix, labels={"ring": "a"})
    scan()
    settings.DISCOVER = []
    following.stop()
    seed = Seed.objects.get()
    with CaptureQueriesContext(connection) as queries:
        assert discovered.bootstrap_secret(seed, tools.hub.client, None) is None
    assert (len(queries), labels(prefix), "discovered clusters" in overview(0).counts) == (0, {"ring": "a"}, False)
    assert "discovered" not in registry.subscriptions


@pytest.mark.parametrize("text", ["", "team-*", "Argo"])
def test_namespaces_are_named_in_full(text):
    with pytest.raises(ValueError, match="namespace"):
        environment.namespaces(text)


def test_a_running_mirrorplane_follows_both_tools_by_their_events(shared_clusters, make_plane, prefix):
    tools = Tools(shared_clusters["hub"], prefix)
    tools.cluster(prefix, {"ring": "a"})
    tools.kubeconfig(prefix, shared_clusters["seed"])

    def seed(name):
        return plane.one("seeds", name=name)

    with make_plane(tools.hub, discover="argocd, cluster-api", discover_namespaces=prefix) as plane:
        eventually(lambda: plane.one("discovered-clusters", state="waiting"))
        tools.edit(prefix, CLUSTER, status=READY)
        tools.argo(f"{prefix}-eks")
        eventually(lambda: fleet.holds(seed(prefix), "Reachable") and seed(f"{prefix}-eks"))
        tools.edit(prefix, CLUSTER, labels={"ring": "b"})
        eventually(lambda: seed(prefix)["labels"]["ring"] == "b")
        plane.api("PATCH", f"managed-seeds/{prefix}/", {"metadata": {"labels": {"ring": "edited"}}})
        eventually(lambda: seed(prefix)["labels"]["ring"] == "b")
        tools.hub.delete(CLUSTER, prefix, prefix)
        gone = (f"seed {prefix}", "gone")
        eventually(lambda: gone in [(f["object"], f["state"]) for f in plane.api("GET", "status/")["findings"]])
        assert "mirrorplane_discovered_clusters" in plane.http("GET", "/metrics").data.decode()
