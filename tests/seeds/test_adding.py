"""`seed add` and the import's options, against real clusters, with the API and the reconciler in this process."""

import json
import math
import sys
import time
from dataclasses import replace
from datetime import timedelta

import pytest
from django.test import Client as Browser
from django.utils import timezone

from controlplane.client import seed as seed_add
from controlplane.clusters import connections
from controlplane.clusters.access import BINDING, CLUSTER_ROLE, HubAccount
from controlplane.clusters.credentials import Credentials
from controlplane.clusters.hub import hub_uid
from controlplane.clusters.models import Cluster
from controlplane.console.models import AuditEvent, Token
from controlplane.documents.errors import Invalid
from controlplane.engine.db.locks import leader_lock
from controlplane.engine.watching.manager import Watcher
from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import CONFIG_MAP, NAMESPACE, SECRET, SERVICE_ACCOUNT
from controlplane.kube.permissions import forbidden_verbs
from controlplane.sandbox.cluster import ADMIN
from seeds.controllers.seed.credentials import RENEW_AFTER
from seeds.controllers.seed.options import KEEP_CREDENTIALS, MIRRORS_ONLY
from seeds.documents import hooks
from seeds.models import ControllerInstallation, ManagedSeed, Seed
from seeds.reporting.report import report
from tests.production.test_packaging import PRODUCTION, installed, kubeconfig_of
from tests.seeds import rows
from tests.support import fleet
from tests.support.kube import encoded
from tests.support.token_proxy import TOKEN, token_proxy
from tests.support.waiting import eventually

SYSTEM = "mirrorplane-system"
APPLY = "application/apply-patch+yaml"


@pytest.fixture
def cluster(shared_clusters, shared_hub):
    """The shared seed, without what earlier imports left. The lock stands for a running watcher."""
    cluster = shared_clusters["seed"]
    HubAccount(cluster.client, hub_uid()).remove(cluster.client)
    with leader_lock(Watcher.name) as take:
        assert take()
        yield cluster
    HubAccount(cluster.client, hub_uid()).remove(cluster.client)


@pytest.fixture
def add(cluster, prefix, tmp_path, monkeypatch):
    """Runs `seed add`. Whenever the command waits, the seed is reconciled and its cluster's watch is taken to be up."""

    class Clock:
        monotonic = staticmethod(time.monotonic)

        @staticmethod
        def sleep(_seconds):
            settle()

    def run(*options, config=None):
        (file := tmp_path / "kubeconfig").write_text(json.dumps(config or cluster.config(cluster.tokens[ADMIN])))
        seed_add.run(["add", prefix, "--kubeconfig", str(file), *options])
        return Seed.objects.get()

    monkeypatch.setattr(seed_add, "time", Clock)
    return run


def settle():
    rows.reconcile(Seed.objects.get())
    for row in Cluster.objects.exclude(name="hub"):
        row.update(synced=True)
        row.announce()
    return Seed.objects.get()


def roles(cluster):
    """The roles to which mirrorplane's account is bound, and whether the account exists."""
    bound = [b["roleRef"]["name"] for b in cluster.list(BINDING) if b["metadata"]["name"].startswith("mirrorplane-")]
    return [name.rpartition("-")[2] for name in bound], bool(cluster.list(SERVICE_ACCOUNT, SYSTEM))


def stored(hub, name):
    return Credentials.from_secret(hub.get(SECRET, SYSTEM, f"{name}-import"))


def remove(name):
    rows.delete(hooks.MANAGED_SEEDS, name)
    rows.reconcile(Seed.objects.get())
    assert not Seed.objects.exists()


def gauges():
    return {each.name: each.value for each in report(0).gauges}


@pytest.mark.parametrize("refusal", [401, 403])
def test_a_token_that_a_proxy_rejects_imports_nothing_and_the_users_secret_stays(shared_hub, cluster, prefix, refusal):
    rows.apply(fleet.seed(prefix))
    with token_proxy(cluster, refusal) as config:
        fleet.write_bootstrap_secret(shared_hub, prefix, {"kubeconfig": json.dumps(config)})

        imported = settle().condition("Imported")

        assert (imported.status, imported.reason) == ("False", "TokenRejected")
        assert "--keep-credentials" in imported.message
        assert (roles(cluster), shared_hub.get(SECRET, SYSTEM, f"{prefix}-import")) == (([], False), None)

        shared_hub.patch(SECRET, prefix, "auto-import-secret", annotations={KEEP_CREDENTIALS: "true"})
        assert settle().condition("Imported").is_true
        assert (stored(shared_hub, prefix).token, roles(cluster)) == (TOKEN, ([], False))


def test_behind_such_a_proxy_seed_add_cleans_up_and_keep_credentials_works(add, shared_hub, cluster, prefix, capsys):
    with token_proxy(cluster) as config:
        with pytest.raises(Problem, match="takes only its own tokens"):
            add(config=config)
        assert (roles(cluster), Seed.objects.exists()) == (([], False), False)

        seed = add("--keep-credentials", config=config)

        assert (seed.keeps_credentials, seed.token_expires_at, roles(cluster)) == (True, None, ([], False))
        assert (settle().failures, stored(shared_hub, prefix).token) == (0, TOKEN)
        assert TOKEN not in str([capsys.readouterr(), *AuditEvent.objects.values(), *Seed.objects.values()])
        remove(prefix)
    assert not shared_hub.get(SECRET, SYSTEM, f"{prefix}-import")


def test_a_rejected_token_leaves_a_working_seed_its_account(add, shared_hub, cluster, prefix):
    add()
    working = stored(shared_hub, prefix)
    with token_proxy(cluster) as config:
        with pytest.raises(Problem, match="takes only its own tokens"):
            add("--mirrors-only", config=config)
        assert (roles(cluster), stored(shared_hub, prefix)) == ((["admin"], True), working)

        add("--keep-credentials", config=config)
        assert roles(cluster) == ([], False)
        remove(prefix)


def test_a_kept_token_replaces_a_working_one_only_if_it_may_watch_namespaces(add, shared_hub, cluster, prefix):
    add()
    working, subject = stored(shared_hub, prefix), {"kind": "ServiceAccount", "namespace": "default", "name": prefix}
    cluster.create(SERVICE_ACCOUNT, "default", prefix)
    cluster.create(CLUSTER_ROLE, "", prefix, rules=[{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}])
    cluster.create(BINDING, "", prefix, roleRef={"kind": "ClusterRole", "name": prefix}, subjects=[subject])
    weak = replace(working, token=cluster.token_for("default", prefix))
    eventually(lambda: not forbidden_verbs(Client(weak.connect()), NAMESPACE, ["get"]))

    with pytest.raises(Problem, match="its token may not list or watch namespaces"):
        add("--keep-credentials", config=cluster.config(weak.token))
    assert stored(shared_hub, prefix) == working

    assert add("--keep-credentials", config=cluster.config(working.token)).keeps_credentials
    assert roles(cluster) == (["admin"], True)


@pytest.mark.parametrize(("options", "role"), [([], "admin"), (["--mirrors-only"], "mirrors")])
def test_an_import_removes_a_former_hubs_account_and_no_other_hubs(add, cluster, settings, options, role):
    former, unrelated = (HubAccount(cluster.client, uid) for uid in ("0b5c8f0e-lost", "7d1e2a3f-live"))
    with former.granting(), unrelated.granting():
        settings.FORMER_HUBS = ("0b5c8f0e-lost", hub_uid())

    add(*options)

    assert (former.remove(cluster.client), unrelated.remove(cluster.client)) == (False, True)
    assert roles(cluster) == ([role], True)


def test_seed_add_warns_when_it_makes_a_seed_another_cluster(add, prefix, capsys):
    add()
    add()
    assert "warning" not in capsys.readouterr().out
    Cluster.objects.filter(name=prefix).update(uid="earlier")
    add()
    assert f"warning: the seed {prefix} has been another cluster (kube-system uid earlier)" in capsys.readouterr().out


def test_keep_credentials_refuses_what_is_no_lasting_token(add, shared_hub, cluster, prefix):
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}
    plugin = {
        "apiVersion": answer["apiVersion"],
        "command": sys.executable,
        "args": ["-c", f"print({json.dumps(answer)!r})"],
    }
    certificate, key = cluster.authority.issue("keeper", "system:masters")
    with_certificate = encoded(
        {"client-certificate-data": certificate.read_bytes(), "client-key-data": key.read_bytes()}
    )
    for user in ({"exec": plugin}, with_certificate):
        config = cluster.config("") | {"users": [{"name": "sandbox", "user": user}]}
        with pytest.raises(Problem, match=f"has no token, but {next(iter(user))};"):
            add("--keep-credentials", config=config)

    rows.apply(fleet.seed(prefix))
    data = {"kubeconfig": json.dumps(config)}
    fleet.write_bootstrap_secret(shared_hub, prefix, data, annotations={KEEP_CREDENTIALS: "true"})
    assert "client certificate, which is never stored" in settle().condition("Imported").message
    shared_hub.patch(SECRET, prefix, "auto-import-secret", annotations={KEEP_CREDENTIALS: None, MIRRORS_ONLY: "yes"})
    assert 'must be "true" or "false"' in settle().condition("Imported").message
    assert roles(cluster) == ([], False)


def test_a_mirrors_only_account_may_mirror_renew_and_remove_itself_and_no_more(add, shared_hub, cluster, prefix):
    add()
    add("--mirrors-only")

    first = stored(shared_hub, prefix)
    account, verbs = Client(first.connect()), ["get", "list", "watch", "create", "update", "patch", "delete"]
    assert roles(cluster) == (["mirrors"], True)
    eventually(lambda: forbidden_verbs(account, BINDING, verbs) == verbs)
    assert [forbidden_verbs(account, kind, verbs) for kind in (SECRET, CONFIG_MAP)] == [[], []]
    assert forbidden_verbs(account, NAMESPACE, verbs) == verbs[3:]
    assert [forbidden_verbs(account, kind, verbs) for kind in (fleet.DEPLOYMENT, SERVICE_ACCOUNT)] == [verbs, verbs]
    name = f"mirrorplane-hub-{hub_uid()[:8]}-mirrors"
    [owner] = cluster.get(CLUSTER_ROLE, "", name)["metadata"]["ownerReferences"]
    assert owner["uid"] == cluster.get(BINDING, "", name)["metadata"]["uid"]

    shared_hub.patch(SECRET, SYSTEM, f"{prefix}-import", annotations={RENEW_AFTER: "2020-01-01T00:00:00+00:00"})
    assert settle().mirrors_only
    assert stored(shared_hub, prefix).token != first.token
    remove(prefix)
    assert roles(cluster) == ([], False)


def test_registrations_skip_a_mirrors_only_seed_until_it_is_added_with_charts(add, cluster, prefix):
    rows.apply(fleet.deployment("early"), fleet.registration("early"))
    add("--mirrors-only")
    rows.reconcile(ControllerInstallation.objects.get())

    effects = rows.apply(fleet.deployment("late"), fleet.registration("late"), strict=True).effects

    assert [(each.action, each.object, each.where) for each in effects] == [("skip", "late", prefix)]
    assert not ControllerInstallation.objects.exists()
    with pytest.raises(Invalid, match="for mirrors only"):
        rows.apply(fleet.managed_seed(prefix, deploymentRef={"name": "late"}))
    with pytest.raises(Problem, match="add --mirrors-only to keep it so"):
        add()
    rows.apply(fleet.registration("rival", "late", namespace="extension-late", releaseName="late"))
    with pytest.raises(Problem, match="claims the release extension-late/late"):
        add("--with-charts")
    assert (roles(cluster), ControllerInstallation.objects.exists()) == ((["mirrors"], True), False)
    rows.delete(hooks.REGISTRATIONS, "rival")

    add("--with-charts")

    assert (roles(cluster), ControllerInstallation.objects.filter(departure="").count()) == ((["admin"], True), 2)


def test_a_seed_with_a_release_keeps_its_rights_and_its_release(add, shared_hub, cluster, prefix):
    rows.apply(fleet.deployment("app"), fleet.registration("app"))
    add()
    ControllerInstallation.objects.update(placed=[["extension-app", "app"]])

    with pytest.raises(Problem, match=r"while it has releases \(extension-app/app\)"):
        add("--mirrors-only")
    fleet.write_bootstrap_secret(shared_hub, prefix, cluster, annotations={MIRRORS_ONLY: "true"})
    assert "while it has releases" in settle().condition("Imported").message
    shared_hub.patch(SECRET, SYSTEM, f"{prefix}-import", annotations={MIRRORS_ONLY: "true"})
    settle()

    assert (roles(cluster), ControllerInstallation.objects.get().departure) == ((["admin"], True), "")


def test_a_secret_asks_for_mirrors_only_which_outlasts_the_database_and_new_credentials(shared_hub, cluster, prefix):
    rows.apply(fleet.seed(prefix))
    fleet.write_bootstrap_secret(shared_hub, prefix, cluster, annotations={MIRRORS_ONLY: "True"})
    assert (settle().mirrors_only, roles(cluster)) == (True, (["mirrors"], True))

    Seed.objects.all().delete()
    Cluster.objects.filter(name=prefix).delete()
    rows.apply(fleet.seed(prefix))

    assert settle().mirrors_only
    fleet.write_bootstrap_secret(shared_hub, prefix, cluster)
    assert (settle().mirrors_only, roles(cluster)) == (True, (["mirrors"], True))
    assert not shared_hub.get(SECRET, prefix, "auto-import-secret")


def test_on_a_new_database_a_plain_seed_add_does_not_widen_a_mirrors_only_seed(add, cluster, prefix):
    add("--mirrors-only")
    Seed.objects.update(mirrors_only=False)
    with pytest.raises(Problem, match="add --mirrors-only to keep it so"):
        add()
    assert roles(cluster) == (["mirrors"], True)


def test_the_first_expiry_is_a_gauge_and_a_token_that_is_not_renewed_needs_attention(add, monkeypatch):
    assert gauges() == {"seed_token_expiry_timestamp_seconds": math.inf, "seed_tokens_expiring": 0}
    now, seed = timezone.now(), add()
    assert gauges()["seed_token_expiry_timestamp_seconds"] == pytest.approx(now.timestamp() + 720 * 3600, abs=600)

    for days, found in ((22, []), (23, [(seed, "expiring")])):
        monkeypatch.setattr(timezone, "now", lambda days=days: now + timedelta(days=days))
        assert [(each.row, each.state) for each in report(5).findings] == found
        assert gauges()["seed_tokens_expiring"] == len(found)


def test_the_charts_web_role_may_add_a_seed_and_can_get_no_accounts_token(shared_hub, cluster, prefix, monkeypatch):
    release = f"{prefix}-chart"
    installed(shared_hub, release, kinds=["configmaps"], **PRODUCTION)
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig_of(shared_hub, release, "web")))
    connections.hub.cache_clear()
    web = Client(connections.hub())
    eventually(lambda: not forbidden_verbs(web, NAMESPACE, ["watch"]))

    for token in ("first", "second"):
        reply = post("admin", prefix, {"data": encoded({"server": cluster.url, "token": token})})
        assert reply.status_code == 200, reply.json()
        assert shared_hub.data(prefix, "auto-import-secret") == {"server": cluster.url, "token": token}

    def refusal():
        metadata = {"name": "auto-import-secret", "annotations": {"kubernetes.io/service-account.name": "default"}}
        secret = {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token"}
        query, path = {"fieldManager": "tests", "dryRun": "All"}, SECRET.path("default", metadata["name"])
        try:
            web.request("PATCH", path, secret | {"metadata": metadata}, query=query, content_type=APPLY)
        except ApiError as error:
            return str(error)
        return ""

    eventually(lambda: "may not make auto-import-secret a ServiceAccount's token" in refusal())
    installed(shared_hub, release, kinds=["configmaps"], seedAdd=False, **PRODUCTION)
    eventually(lambda: "may not write the Secret" in post("admin", prefix, {}, "dry_run=true").text)


def post(role, name, body, query=""):
    headers = {"Authorization": f"Bearer {Token.issue(role, role)}"}
    return Browser().post(f"/api/v1/seeds/{name}/import/?{query}", body, "application/json", headers=headers)


def test_a_bad_request_changes_nothing_and_is_not_quoted(shared_hub, cluster, prefix):
    good = {"data": encoded({"server": cluster.url, "token": "hunter2"})}
    for status, role, body, query in [
        (403, "operator", good, ""),
        (400, "admin", good, "mirrors_onyl=true"),
        (400, "admin", good | {"mirrors_only": True}, ""),
        (400, "admin", good | {"labels": {"a b": "c"}}, ""),
        (400, "admin", good, f"cluster_uid={hub_uid()}"),
        (400, "admin", {"data": encoded({"server": "http://127.0.0.1:1", "token": "hunter2"})}, ""),
        (400, "admin", {"data": {"token": ["hunter2"]}}, ""),
        (400, "admin", '{"data": "hunter2', ""),
        (400, "admin", "null", ""),
        (413, "admin", "hunter2" * 200_000, ""),
    ]:
        reply = post(role, prefix, body, query)
        assert (reply.status_code, "hunter2" in reply.text) == (status, False), reply.text
    assert (ManagedSeed.objects.exists(), shared_hub.get(NAMESPACE, "", prefix)) == (False, None)


def test_with_no_server_running_nothing_is_made(shared_clusters, shared_hub):
    with pytest.raises(Problem, match="no mirrorplane is running"):
        seed_add.run(["add", "a", "--kubeconfig", str(shared_clusters["seed"].kubeconfig())])
    assert not Seed.objects.exists()
