"""The chart and the compose file. No container runs: mirrorplane runs here, under the chart's ServiceAccount."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from controlplane.binaries import tool
from controlplane.kube import kubeconfig
from controlplane.kube.client import Client
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import CONFIG_MAP, CRD, EVENT, NAMESPACE, SECRET, SERVICE_ACCOUNT, Kind
from controlplane.kube.permissions import forbidden_verbs
from mirrors.rules.workloads import CONSUMER_KINDS
from tests.docs.pages import DOCS, code_blocks
from tests.mirrors.objects import document
from tests.support import fleet
from tests.support.kube import Kube, encoded
from tests.support.plane import CHECKOUT
from tests.support.site import Site
from tests.support.waiting import eventually

DEPLOYMENT = Kind("Deployment", "v1", "apps", plural="deployments")
JOB = Kind("Job", "v1", "batch", plural="jobs")
SERVICE = Kind("Service", "v1", plural="services")
MONITOR = Kind("ServiceMonitor", "v1", "monitoring.coreos.com", plural="servicemonitors")
NETWORK_POLICY = Kind("NetworkPolicy", "v1", "networking.k8s.io", plural="networkpolicies")
INGRESS = Kind("Ingress", "v1", "networking.k8s.io", plural="ingresses")
BUDGET = Kind("PodDisruptionBudget", "v1", "policy", plural="poddisruptionbudgets")
ROLE = Kind("Role", "v1", "rbac.authorization.k8s.io", plural="roles")
ROLE_BINDING = Kind("RoleBinding", "v1", ROLE.group, plural="rolebindings")
PRODUCTION = {"mode": "production", "existingSecret": "urls"}
SOURCE = {"mirrorplane.io/enabled": "true"}


def install(hub, namespace, **values):
    """Install or upgrade a release named after its namespace."""
    command = [tool("helm"), "upgrade", "--install", namespace, CHECKOUT / "docker/chart", "-n", namespace, "-f", "-"]
    env = {"KUBECONFIG": str(hub.kubeconfig()), "HOME": str(hub.folder)}
    values = json.dumps({"image": {"repository": "example.com/mirrorplane"}} | values)
    return subprocess.run(command, env=env, input=values, capture_output=True, text=True, timeout=180)


def installed(hub, namespace, **values):
    """The kubeconfig of the release's ServiceAccount."""
    if not hub.list(SECRET, namespace):
        hub.namespaces(namespace, labels={"pod-security.kubernetes.io/warn": "restricted"})
    done = install(hub, namespace, **values)
    assert (done.returncode, done.stderr) == (0, "")  # A pod that isn't restricted would be a warning.
    return hub.kubeconfig_with(namespace, token=hub.token_for(namespace, f"{namespace}-mirrorplane"))


def pods(hub, namespace):
    """The template of each Deployment and Job, by its command."""
    templates = [item["spec"]["template"] for kind in (DEPLOYMENT, JOB) for item in hub.list(kind, namespace)]
    return {template["spec"]["containers"][0]["args"][0]: template for template in templates}


def kubeconfig_of(hub, namespace, command):
    account = pods(hub, namespace)[command]["spec"]["serviceAccountName"]
    return hub.kubeconfig_with(account, token=hub.token_for(namespace, account))


def rights_in(config, namespace):
    """What a kubeconfig may do with resources in a namespace, apart from asking about itself."""
    path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
    review = Client(kubeconfig.from_files(str(config))).request("POST", path, {"spec": {"namespace": namespace}})
    rules = review["status"]["resourceRules"]
    pairs = {(name, verb) for rule in rules for name in rule["resources"] for verb in rule["verbs"]}
    return {(name, verb) for name, verb in pairs if not name.startswith("selfsubject")}


def selected(selector, templates):
    wanted = selector["matchLabels"].items()
    return sorted(command for command, each in templates.items() if wanted <= each["metadata"]["labels"].items())


def commands(hub, kind, namespace):
    return sorted(item["spec"]["template"]["spec"]["containers"][0]["args"][0] for item in hub.list(kind, namespace))


def test_the_charts_rbac_is_enough_for_a_sources_whole_life_and_is_the_documented_one(hub, make_plane, prefix):
    config = installed(hub, prefix, settings={"log_level": "info"})
    assert commands(hub, DEPLOYMENT, prefix) == ["serve"]
    home, target, taken = hub.namespaces(f"{prefix}-home", f"{prefix}-a", f"{prefix}-b")
    hub.secret(taken, "s", {"k": "theirs"})
    options = {"mirrorplane.io/target-namespaces": f"{prefix}-?"}
    plane = make_plane(hub)
    plane.env["KUBECONFIG"] = str(config)

    with plane:
        hub.secret(home, "s", {"k": "1"}, labels=SOURCE, annotations=options)
        hub.create(CONFIG_MAP, home, "c", SOURCE, options)
        eventually(lambda: hub.data(target, "s") and hub.get(CONFIG_MAP, target, "c") and hub.list(EVENT, home))
        hub.delete(SECRET, taken, "s")
        hub.patch(SECRET, home, "s", data=encoded({"k": "2"}))
        eventually(lambda: hub.data(target, "s") == hub.data(taken, "s") == {"k": "2"})
        hub.delete(SECRET, home, "s")
        eventually(lambda: not hub.list(SECRET, fieldSelector="metadata.name=s"))
    assert "forbidden" not in plane.log
    assert "Released 1 source" in plane.output("release")

    documented = yaml.safe_load(
        (CHECKOUT / "docs/how-to/own-cluster.md").read_text().split("```yaml")[1].split("```")[0]
    )
    granted = hub.client.request("GET", f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{prefix}-mirrorplane")
    assert rights(documented) == rights(granted)


def test_the_roles_apart_look_after_a_seed_under_the_charts_rbac_without_the_hubs_secrets(hub, prefix, tmp_path):
    features = dict.fromkeys(("listConsumers", "attachPullSecrets"), True)
    config = installed(hub, prefix, kinds=["configmaps"], **PRODUCTION, **features)
    policy = {"apiVersion": "mirrorplane.io/v1", "kind": "MirrorPolicy", "metadata": {"name": "default"}}
    options = {"mirrorplane.io/target-namespaces": "default", "mirrorplane.io/target-clusters": "ring=main"}

    # Not forked, so that each role is seen to import all that it needs by itself.
    with Kube(tmp_path / "seed") as seed, Site(hub, tmp_path, forked=False) as site:
        site.env["KUBECONFIG"] = str(config)
        policy["spec"] = {"kinds": ["ConfigMap.v1"], "targetClusters": "all"}
        site.output("apply", "-f", "-", stdin=json.dumps(policy))
        site.start("watch", "worker", "beat", wait=False)
        site.env["KUBECONFIG"] = str(kubeconfig_of(hub, prefix, "web"))
        site.start("web")
        fleet.join(site, "eu", seed, {"ring": "main"})
        site.apply(fleet.deployment("agent"), fleet.registration("agent"))
        hub.create(CONFIG_MAP, prefix, "far", SOURCE, options)

        eventually(lambda: fleet.tag(seed, "agent") == "one" and seed.get(CONFIG_MAP, "default", "far"))
        eventually(lambda: not hub.get(SECRET, "eu", "auto-import-secret"))
        assert_that_web_can_read_what_it_shows(site, prefix, policy)
    assert "forbidden" not in site.log


def assert_that_web_can_read_what_it_shows(site, home, policy):
    hub, source = site.hub, site.one("sources", name="far")
    hub.secret("mirrorplane-system", "receiver", {"url": "http://127.0.0.1:9/"})
    hub.create(CONFIG_MAP, home, "near")
    near = {"source": {"kind": "ConfigMap.v1", "namespace": home, "name": "near"}, "targetNamespaces": ["default"]}
    documents = [
        policy | {"spec": policy["spec"] | {"maxDeletes": 5}},
        document("MirrorSource", "near", **near, targetClusters="all"),
        document("Notifier", "chat", urlFrom={"secretRef": {"name": "receiver", "key": "url"}}),
        fleet.deployment("agent", {"tag": "two"}),
    ]

    dry_run = json.dumps(site.apply(*documents, query="dry_run=true&diff=true"))
    explained = site.api("GET", f"sources/{source['id']}/explain/?namespace=default")

    assert ("default/near" in dry_run, "worker:two" in dry_run, "forbidden" in dry_run) == (True, True, False), dry_run
    assert "target-clusters" in explained["reason"]


def rights(role):
    return {(*r["apiGroups"], name, verb) for r in role["rules"] for name in r["resources"] for verb in r["verbs"]}


@pytest.mark.parametrize("seeds", [True, False])
def test_the_chart_grants_only_the_kinds_that_its_values_name(hub, prefix, seeds):
    features = dict.fromkeys(("seeds", "attachPullSecrets", "restartConsumers"), seeds)
    config = installed(hub, prefix, kinds=["networkpolicies.networking.k8s.io"], listConsumers=not seeds, **features)
    client = Client(kubeconfig.from_files(str(config)))

    def may(verb, **where):
        review = {"spec": {"resourceAttributes": {"verb": verb, "resource": "secrets", **where}}}
        return client.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)["status"]

    verbs = ["get", "list", "watch", "create", "update", "patch", "delete"]
    eventually(lambda: forbidden_verbs(client, NETWORK_POLICY, verbs) == [])
    assert forbidden_verbs(client, SECRET, verbs) == forbidden_verbs(client, CONFIG_MAP, verbs) == verbs
    for_accounts = ["get", "create", "update", "delete"] if seeds else verbs
    assert forbidden_verbs(client, SERVICE_ACCOUNT, verbs) == for_accounts
    for kind in CONSUMER_KINDS:
        granted = {"get", "list", "watch", "patch"} if seeds and kind.group == "apps" else {"list"}
        assert set(verbs) - set(forbidden_verbs(client, kind, verbs)) == granted
    for_seeds = [may(verb, name="auto-import-secret") for verb in ("get", "list", "watch", "delete")]
    for_seeds += [may(verb, namespace="mirrorplane-system") for verb in verbs if verb != "update"]
    assert {answer["allowed"] for answer in for_seeds} == {seeds}
    assert not may("update", namespace="mirrorplane-system")["allowed"]


def test_the_documented_values_reach_every_pod_and_web_pods_only_read(hub, prefix):
    values = {
        key: value
        for text in code_blocks(DOCS / "how-to/deploying.md", "yaml")
        for key, value in yaml.safe_load(text).items()
    }
    values["extraEnv"] += [{"name": "MIRRORPLANE_LOG_LEVEL", "value": "debug"}]
    values["networkPolicy"] |= {"egress": [{"ports": [{"port": 443}]}]}
    values |= dict.fromkeys(("restartConsumers", "attachPullSecrets"), True) | {
        "settings": {"log_level": "error", "DIALECTS": "mirrorplane,reflector", "jitter_updates": True},
        "seedAdd": False,
        "extraEnvFrom": [{"configMapRef": {"name": "more"}}],
        "podLabels": {"team": "platform", "app.kubernetes.io/component": "other"},
        "serviceAccount": {"annotations": {"role": "writer"}, "webAnnotations": {"role": "reader"}},
        "service": {"type": "NodePort", "annotations": {"scheme": "internal"}},
    }
    hub.namespaces("clusters")

    config = installed(hub, prefix, **PRODUCTION, **values)

    name, templates = f"{prefix}-mirrorplane", pods(hub, prefix)
    assert sorted(templates) == ["beat", "migrate", "watch", "web", "worker"]
    for command, template in templates.items():
        spec, [container] = template["spec"], template["spec"]["containers"]
        assert [(each["name"], each["value"]) for each in container["env"]] == [
            ("MIRRORPLANE_DIALECTS", "mirrorplane,reflector"),
            ("MIRRORPLANE_JITTER_UPDATES", "true"),
            ("MIRRORPLANE_PUBLIC_URL", "https://mirrorplane.example.com"),
            *((each["name"], each["value"]) for each in values["extraEnv"]),
        ]
        assert container["envFrom"] == [{"secretRef": {"name": "urls"}}, *values["extraEnvFrom"]]
        assert container["volumeMounts"][2:] == values["extraVolumeMounts"]
        assert spec["volumes"][2]["configMap"]["name"] == "company-ca"
        assert (spec["priorityClassName"], template["metadata"]["labels"]["team"]) == (
            values["priorityClassName"],
            "platform",
        )
        assert selected(spec["topologySpreadConstraints"][0]["labelSelector"], templates) == [command]
    budgets = [
        (selected(each["spec"]["selector"], templates), each["spec"]["maxUnavailable"])
        for each in hub.list(BUDGET, prefix)
    ]
    assert budgets == [([command], 1) for command in ("beat", "watch", "web", "worker")]
    accounts = {
        each["metadata"]["name"]: each["metadata"]["annotations"]["role"] for each in hub.list(SERVICE_ACCOUNT, prefix)
    }
    assert accounts == {name: "writer", f"{name}-web": "reader"}

    ingress, service = hub.get(INGRESS, prefix, name)["spec"], hub.get(SERVICE, prefix, name)
    assert ingress["tls"] == [{"hosts": [ingress["rules"][0]["host"]], "secretName": "mirrorplane-tls"}]
    assert ingress["rules"][0]["http"]["paths"][0]["backend"]["service"] == {"name": name, "port": {"name": "http"}}
    assert (service["spec"]["type"], service["metadata"]["annotations"]["scheme"]) == ("NodePort", "internal")
    for_all, for_web = (each["spec"] for each in hub.list(NETWORK_POLICY, prefix))
    assert (selected(for_all["podSelector"], templates), "ingress" in for_all) == (sorted(templates), False)
    assert (for_all["policyTypes"], for_all["egress"][0]["ports"][0]["port"]) == (["Ingress", "Egress"], 443)
    assert selected(for_web["podSelector"], templates) == ["web"]
    assert [rule["from"] for rule in for_web["ingress"]] == [values["networkPolicy"]["webFrom"]]

    eventually(lambda: ("clusters", "watch") in rights_in(config, "clusters") - rights_in(config, "default"))
    client, metadata = Client(kubeconfig.from_files(str(config))), {"namespace": prefix, "name": "pods"}
    client.create(ROLE, {"metadata": metadata, "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["*"]}]})
    client.create(ROLE_BINDING, {"metadata": metadata, "roleRef": {"kind": "Role", "name": "pods"}})
    read = {
        (each, verb)
        for each in ("namespaces", "secrets", "configmaps", "roles", "rolebindings")
        for verb in ("get", "list")
    }
    listed = {(kind.plural, "list") for kind in (*CONSUMER_KINDS, SERVICE_ACCOUNT)}
    web = kubeconfig_of(hub, prefix, "web")
    for namespace in ("mirrorplane-system", "clusters"):
        assert rights_in(web, namespace) == read | listed | {("namespaces", "watch")}


@pytest.mark.parametrize(("values", "command"), [(PRODUCTION, "web"), ({}, "serve")])
def test_the_pods_that_serve_the_api_may_write_an_auto_import_secret_and_no_other(hub, prefix, values, command):
    installed(hub, prefix, kinds=["configmaps"], **values)
    config, namespace = kubeconfig_of(hub, prefix, command), f"{prefix}-eu"
    client = Client(kubeconfig.from_files(str(config)))

    def write(name):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": encoded({"token": "t"})}
        options = {"query": {"fieldManager": "tests"}, "content_type": "application/apply-patch+yaml"}
        client.request("PATCH", SECRET.path(namespace, name), secret, **options)

    eventually(lambda: ("namespaces", "create") in rights_in(config, prefix))
    client.create(NAMESPACE, {"metadata": {"name": namespace}})
    write("auto-import-secret")

    assert hub.data(namespace, "auto-import-secret") == {"token": "t"}
    with pytest.raises(ApiError, match="forbidden"):
        write("other")


def test_an_upgrade_that_reuses_the_values_of_an_earlier_chart_needs_none_of_the_later_ones(hub, prefix):
    """A null takes a default away, as `--reuse-values` does with the defaults that the earlier chart lacked."""
    earlier = "mode image kinds seeds keepRevisions notifiers listConsumers restartConsumers attachPullSecrets settings"
    earlier += (
        " existingSecret replicas persistence serviceMonitor resources podAnnotations nodeSelector tolerations affinity"
    )
    later = yaml.safe_load((CHECKOUT / "docker/chart/values.yaml").read_text()).keys() - earlier.split()

    installed(hub, prefix, **PRODUCTION, **dict.fromkeys(later))

    assert commands(hub, DEPLOYMENT, prefix) == ["beat", "watch", "web", "worker"]
    eventually(lambda: ("namespaces", "create") in rights_in(kubeconfig_of(hub, prefix, "web"), prefix))
    assert [item for kind in (INGRESS, BUDGET, NETWORK_POLICY) for item in hub.list(kind, prefix)] == []


def test_production_has_each_role_a_monitor_and_a_new_migration_for_each_image(hub, prefix):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": MONITOR.group,
        "scope": "Namespaced",
        "names": {"kind": MONITOR.kind, "plural": MONITOR.plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    hub.create(CRD, "", f"{MONITOR.plural}.{MONITOR.group}", spec=spec)
    values = {"mode": "production", "existingSecret": "urls", "serviceMonitor": {"enabled": True, "tokenSecret": "t"}}

    installed(hub, prefix, **values)

    assert commands(hub, DEPLOYMENT, prefix) == ["beat", "watch", "web", "worker"]
    ((monitor,), (first,)) = hub.list(MONITOR, prefix), hub.list(JOB, prefix)
    selector = ",".join(f"{key}={value}" for key, value in monitor["spec"]["selector"]["matchLabels"].items())
    assert len(hub.list(SERVICE, prefix, labelSelector=selector)) == 1

    installed(hub, prefix, **values, image={"repository": "example.com/mirrorplane", "tag": "next"})

    assert commands(hub, JOB, prefix) == ["migrate"]
    assert hub.list(JOB, prefix)[0]["metadata"]["name"] != first["metadata"]["name"]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"mode": "production"}, "production needs existingSecret"),
        ({"mode": "prod"}, "/mode"),
        ({"kinds": ["Secret.v1"]}, "/kinds/0"),
        ({"kinds": ["*"]}, "/kinds/0"),
        ({"replica": 2}, "replica"),
        ({"image": {}}, "set image.repository"),
        ({"ingress": {"enabled": True}}, "ingress needs host"),
        ({"ingress": {"enabled": True, "host": "https://a.example"}}, "/ingress/host"),
        ({"ingress": {"enabled": True, "host": "a.example"}, "networkPolicy": {"enabled": True}}, "webFrom"),
        ({"serviceMonitor": {"enabled": True, "tokenSecret": "t"}, "networkPolicy": {"enabled": True}}, "metricsFrom"),
        ({"extraEnv": {"A": "b"}}, "/extraEnv"),
    ],
)
def test_bad_values_are_refused_by_name(hub, values, complaint):
    done = install(hub, "default", **values)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_compose_passes_settings_on_and_has_no_default_secret(tmp_path):
    def config(**env):
        command = [tool("docker-compose"), "--file", tmp_path / "compose.yaml", "config", "--format", "json"]
        env |= {"HOME": str(tmp_path), "PATH": os.defpath}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    shutil.copy(CHECKOUT / "docker/compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("MIRRORPLANE_DIALECTS=reflector\n")
    needed = {"SERVICES_PASSWORD": "p", "MIRRORPLANE_SECRET_KEY": "k", "HUB_KUBECONFIG": str(tmp_path / "hub")}
    services = json.loads(config(**needed).stdout)["services"]

    roles = {name: service["command"][0] for name, service in services.items() if "build" in service}
    assert roles == {name: name for name in ("migrate", "web", "watch", "worker", "beat")}
    assert {services[name]["environment"]["MIRRORPLANE_DIALECTS"] for name in roles} == {"reflector"}
    for name in needed:
        assert name in config(**needed | {name: ""}).stderr
