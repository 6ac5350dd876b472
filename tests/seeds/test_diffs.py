"""The diff before a rollout, with a real seed and the real Helm."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from controlplane.documents.errors import Invalid
from controlplane.documents.object_diffs import DiffOptions
from controlplane.kube.client import Client
from controlplane.kube.objects import CONFIG_MAP, NAMESPACE
from controlplane.names import SYSTEM_NAMESPACE
from seeds.models import ControllerRegistration, Revision
from seeds.preview.cluster import SeedCluster
from tests.seeds import rows
from tests.seeds.in_process import LIGHT, chart, config_map, definition
from tests.support import fleet
from tests.support.fleet import deployment, registration

PLAIN = {"Chart.yaml": LIGHT["Chart.yaml"], "values.yaml": LIGHT["values.yaml"]}
SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data:
  note: {{ .Values.note | quote }}
  seed: {{ .Values.gardener.seed.name }}
"""
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: door}\nspec:\n  ports: [{port: {{ .Values.port }} }]\n"
LOGIN = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {pin: pin-{{ .Values.note }}, user: me}\n"


def diffs(*documents, seed=None, seconds=120, **options):
    return rows.apply(*documents, dry_run=True, diff=DiffOptions(seed, seconds), **options).diffs


def changed(diff):
    return [line for line in diff.lines if line[0] in "+-"]


def test_a_diff_shows_what_an_install_an_upgrade_and_an_uninstall_change_and_writes_nothing(addon):
    first = chart(SETTINGS, LOGIN, config_map("old"), base=PLAIN)
    [install] = diffs(*addon.documents({}, first))
    assert (install.name, install.seeds, install.errors, install.notes) == (addon.name, ["shared"], [], [])
    assert {"+++ ConfigMap config", "+  seed: shared", "+  pin: (hidden, new)"} <= set(install.lines)
    assert not addon.cluster.get(NAMESPACE, "", addon.name)
    assert not ControllerRegistration.objects.exists()

    addon.apply({}, first)
    [upgrade] = diffs(*addon.documents({"note": "loud"}, chart(SETTINGS, LOGIN, base=PLAIN)))
    assert changed(upgrade)[:6] == [
        "--- ConfigMap config",
        "+++ ConfigMap config",
        "-  note: plain",
        "+  note: loud",
        "--- ConfigMap old",
        "+++ /dev/null",
    ]
    assert upgrade.lines[-3:] == ["-  pin: (hidden, old)", "+  pin: (hidden, new)", "   user: (hidden)"]
    assert (addon.note, addon.records(), Revision.objects.count()) == ("plain", {1: "deployed"}, 1)

    [unchanged] = diffs(*addon.documents({"unused": 1}, first))
    assert unchanged.text == ["no object changes"]
    [uninstall] = diffs(*addon.documents({}, first, on={"ring": "none"}))
    assert uninstall.lines.count("+++ /dev/null") == 3


def test_a_change_that_would_fail_says_why(addon):
    addon.apply({"port": 80}, chart(SERVICE, base=PLAIN))
    addon.cluster.create(CONFIG_MAP, addon.name, "theirs")
    toy = {"apiVersion": "toys.example/v1", "kind": "Top", "metadata": {"name": "top"}}

    def errors(*templates, port=80, **fields):
        return " | ".join(diffs(*addon.documents({"port": port}, chart(*templates, base=PLAIN), **fields))[0].errors)

    assert "no region is set" in errors('{{ fail "no region is set" }}')
    assert "Service door" in (found := errors(SERVICE, config_map("theirs"), toy, port=80800))
    assert all(cause in found for cause in ("65535", "is not part of this release", "doesn't serve this kind"))
    assert "clusterIP" in errors(SERVICE + "  clusterIP: None\n")
    assert "colour" in errors(SERVICE + "  colour: red\n")
    quota = "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: quota}\nspec: {hard: {memory: 512MB}}\n"
    assert "quantities must match" in (found := errors(quota, LOGIN.replace("stringData", "data")))
    assert "illegal base64" in found
    assert errors(SERVICE, toy, dependsOn=["toys"]) == ""

    def hook(name, event):
        return config_map(name, **{"helm.sh/hook": event})

    assert "Bad_Name" in errors(SERVICE, hook("Bad_Name", "pre-upgrade"))
    assert errors(SERVICE, hook("Bad_Name", "pre-install"), hook("theirs", "pre-upgrade")) == ""


def test_a_first_install_that_would_fail_says_why_even_after_a_failed_try(addon):
    own = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": addon.name}}
    assert "the release's own namespace" in diffs(*addon.documents({}, chart(own, base=PLAIN)))[0].errors[0]

    assert addon.apply({"port": 80800}, packed := chart(SERVICE, SETTINGS, base=PLAIN)).verdict == "failed"

    assert "65535" in diffs(*addon.documents({"port": 80800, "note": "new"}, packed))[0].errors[0]
    assert diffs(*addon.documents({"port": 80}, packed))[0].errors == []


def test_no_form_of_a_secret_is_shown(addon, shared_hub):
    uses = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data:
  note: {{ .Values.note | quote }}
  url: https://me:{{ .Values.token }}@{{ .Values.note }}.example
  disguised: {{ print .Values.token .Values.note | upper | b64enc }}
  found: {{ dig "data" "key" "none" (lookup "v1" "Secret" .Release.Namespace "theirs") }}-{{ .Values.note }}
"""
    source = [{"secretRef": {"name": addon.name, "key": "token"}, "targetPath": "token"}]
    shared_hub.secret(SYSTEM_NAMESPACE, addon.name, {"token": "t0p-secret"})
    addon.cluster.namespaces(addon.name)
    addon.cluster.secret(addon.name, "theirs", {"key": "looked-up"})

    def documents(note, template=uses):
        return deployment(addon.name, {"note": note}, chart(template, base=PLAIN), valuesFrom=source)

    rows.apply(documents("old"), addon.documents()[1])
    rows.reconcile(ControllerRegistration.objects.get())
    addon.reconcile()
    data = addon.get(CONFIG_MAP, "config")["data"]
    assert data["found"] == base64.b64encode(b"looked-up").decode() + "-old"

    [diff] = diffs(documents("new"))
    assert sorted(changed(diff)[2:]) == [
        f"{sign}  {key}: {age if key == 'note' else f'(hidden, {age})'}"
        for sign, age in (("+", "new"), ("-", "old"))
        for key in sorted(data)
    ]
    [failure] = diffs(documents("new", '{{ fail (print "bad token " .Values.token) }}'))
    assert "bad token [redacted]" in failure.errors[0]
    [missing] = diffs(deployment(addon.name, valuesFrom=[source[0] | {"secretRef": {"name": "nowhere", "key": "k"}}]))
    assert missing.notes[0].startswith("it would be held: the Secret mirrorplane-system/nowhere is missing")


def test_a_chart_sees_the_seeds_capabilities_and_whether_it_is_an_upgrade(addon):
    template = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data:
  note: {{ .Values.note }}-{{ .Release.IsUpgrade }}-{{ .Release.Revision }}
  served: "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Capabilities.KubeVersion }}"
"""
    addon.apply({}, packed := chart(template, base=PLAIN))

    [diff] = diffs(*addon.documents({"note": "new"}, packed))

    addon.apply({"note": "new"}, packed)
    assert changed(diff)[2:] == ["-  note: plain-false-1", f"+  note: {addon.note}"]


def test_definitions_in_crds_are_named_when_new_and_shown_when_replaced(addon):
    group = f"{addon.name}.example"

    def packed(*fields, scope="Namespaced", used=("size",)):
        schema = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        spec = {
            "group": group,
            "scope": scope,
            "names": {"plural": "tops", "kind": "Top"},
            "versions": [version],
        }
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        tops = json.dumps(head | {"metadata": {"name": f"tops.{group}"}, "spec": spec})
        top = {"apiVersion": f"{group}/v1", "kind": "Top", "metadata": {"name": "top"}} | dict.fromkeys(used, "x")
        return chart(top, base=PLAIN | {"crds/tops.yaml": tops})

    [install] = diffs(*addon.documents({}, packed("size")))
    assert (install.errors, install.notes[0]) == ([], f"new in crds/: tops.{group}")

    addon.apply({}, packed("size"))
    [upgrade] = diffs(deployment(addon.name, {}, packed("size", "tail", used=["tail"]), crds="CreateReplace"))
    assert not upgrade.errors
    assert {"+tail: x", f"+++ CustomResourceDefinition tops.{group}", "+          tail:"} <= set(upgrade.lines)

    [refused] = diffs(deployment(addon.name, {}, packed("size", scope="Cluster"), crds="CreateReplace"))
    assert "spec.scope" in refused.errors[0]

    addon.apply({}, newer := packed("size", "tail"))  # Under Create, the seed keeps the older definition.
    [left_behind] = diffs(deployment(addon.name, {}, newer, crds="CreateReplace"))
    assert changed(left_behind)[2:] == ["+          tail:", "+            type: string"]


def test_a_refused_custom_resource_is_an_error_unless_its_own_definition_comes_in_time(addon):
    group = f"{addon.name}.example"
    tops, with_tail = definition(group, "tops", "size"), definition(group, "tops", "size", "tail")
    top = {"apiVersion": f"{group}/v1", "kind": "Top", "metadata": {"name": "top"}, "spec": {"tail": "x"}}
    hook = top | {"metadata": {"name": "top", "annotations": {"helm.sh/hook": "post-install"}}}

    def errors(*templates, crds=None):
        packed = chart(*templates, base=PLAIN | ({"crds/toys.yaml": crds} if crds else {}))
        return " | ".join(diffs(*addon.documents({}, packed))[0].errors)

    assert "doesn't serve this kind" in errors(top, crds=definition(group, "kites"))
    assert "doesn't serve this kind" in errors(with_tail, top)
    assert errors(with_tail, hook) == ""

    addon.apply({}, chart(tops, base=PLAIN))
    assert errors(with_tail, top) == ""
    assert "spec.tail" in errors(top, crds=with_tail)  # Under Create, the seed keeps the definition that it has.


def test_a_hand_made_release_is_compared_only_if_it_is_to_be_adopted(addon):
    addon.by_hand("install", "--set=note=theirs")

    assert "someone else installed" in diffs(*addon.documents())[0].notes[0]
    assert "-  note: theirs" in diffs(*addon.documents(adopt=True))[0].lines


@pytest.mark.django_db(transaction=True)
def test_seeds_with_the_same_diff_share_it():
    rows.apply(*(fleet.seed(name, {"ring": name[0]}) for name in ("a1", "a2", "b1", "b2", "c1")))
    overrides = [{"seedSelector": {"matchLabels": {"ring": ring}}, "values": {"note": ring}} for ring in "bc"]
    documents = deployment("x", chart=chart(SETTINGS, base=PLAIN)), registration("x", overrides=overrides)

    found = diffs(*documents)

    assert [diff.seeds for diff in found] == [["a1", "a2"], ["b1", "b2"], ["c1"]]
    assert [[line for line in diff.lines if "seed:" in line] for diff in found[1:]] == [
        ["+  seed: (seed name)"],
        ["+  seed: c1"],
    ]
    assert found[0].notes == ["the seed was not asked, so the chart was only rendered: it is not imported yet"]
    assert "+  seed: b2" in diffs(*documents, seed="b2")[0].lines
    assert "there was no diff within 0 s" in json.dumps(diffs(*documents, seconds=0)[0].notes)
    with pytest.raises(Invalid, match='there is no seed "b22"'):
        diffs(*documents, seed="b22")


def test_a_slow_seed_holds_up_no_other_seeds_capabilities(shared_clusters):
    asked, released, client = threading.Event(), threading.Event(), shared_clusters["seed"].client

    class Slow(Client):
        def request(self, *arguments, **options):
            asked.set()
            released.wait()
            return super().request(*arguments, **options)

    with ThreadPoolExecutor(2) as threads:
        try:
            slow = threads.submit(lambda: SeedCluster("slow", Slow(client.connection)).capabilities)
            assert asked.wait(60)
            quick = threads.submit(lambda: SeedCluster("quick", client).capabilities).result(60)
        finally:
            released.set()

    assert "apps/v1" in quick.api_versions
    assert slow.result().kube_version == quick.kube_version
