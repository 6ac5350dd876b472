"""Rows as the reconcilers leave them, at any scale and without a cluster. The benchmark uses them too."""

from datetime import timedelta

from django.utils import timezone

from controlplane.clusters.models import Cluster, Namespace
from controlplane.console import audit
from controlplane.console.documents import applying
from controlplane.console.documents.reading import Entry
from controlplane.kube.objects import SECRET
from mirrors.models import FanOut, Kind, Mirror, Source

FOR_ADMINS = "for-admins-eyes"
OTHER_PAGES = []
TROUBLES = {
    3: ("conflict", "an object of that name exists, and is not this source's mirror"),
    5: ("failed", "exceeded quota: secrets, requested: 1, used: 10, limited: 10"),
    7: ("denied", "no MirrorPolicy for Secret.v1 from certs has this namespace in its targetNamespaces"),
}


def declare(*documents):
    return applying.apply([Entry("", document) for document in documents], "tests", confirmed=True)


def policy(name, **spec):
    spec = {"kinds": ["Secret.v1"]} | spec
    return {"apiVersion": "mirrorplane.io/v1", "kind": "MirrorPolicy", "metadata": {"name": name}, "spec": spec}


def cluster(name, namespaces=(), **fields):
    row, _ = Cluster.objects.update_or_create(name=name, defaults={"uid": f"uid-{name}", "synced": True} | fields)
    Namespace.objects.bulk_create(
        [Namespace(cluster=row, name=each, uid=each, labels={}, terminating=False) for each in namespaces],
        ignore_conflicts=True,
    )
    return row


def source(name, clusters=("hub",), namespaces=(), troubled=False, text="", **fields):
    """With `troubled`, its fourth, sixth and eighth mirrors in the first cluster are. `text` is added to reasons."""
    kind, _ = Kind.objects.update_or_create(
        identity=SECRET.identity, defaults={"name": "Secret.v1", "granted": True, "state": "fully-registered"}
    )
    standing = {"state": "degraded", "reason": f"team-3: {TROUBLES[3][1]}{text}"} if troubled else {"state": "synced"}
    defaults = {"mode": "mirror", "options": {"target-namespaces": "team-*, !team-legacy"}} | standing
    row = Source.objects.create(kind=kind, namespace="certs", name=name, **defaults | fields)
    now, mirrors = timezone.now(), []
    for fan_out in FanOut.objects.bulk_create(FanOut(source=row, cluster_id=each) for each in clusters):
        for number, namespace in enumerate(namespaces):
            mirror = Mirror(fan_out=fan_out, namespace=namespace, name=name, state="synced", written_at=now)
            if troubled and number in TROUBLES and fan_out.cluster_id == clusters[0]:
                mirror.state, mirror.reason = TROUBLES[number][0], TROUBLES[number][1] + text
            if mirror.state == "failed":
                mirror.failures, mirror.retry_at = 5, now + timedelta(minutes=4)
            mirrors.append(mirror)
    Mirror.objects.bulk_create(mirrors)
    return row


def teams(count):
    return [f"team-{number}" for number in range(count)]


def mirroring(prefix, sources, namespaces, text=""):
    cluster("hub", teams(namespaces))
    rows = [source(f"{prefix}-{n}", ["hub"], teams(namespaces), n % 10 == 0, text) for n in range(sources)]
    for row in rows:
        audit.record("ops", "sync", row, text)
    declared = {
        "source": {"kind": "Secret.v1", "namespace": "certs", "name": f"{prefix}-0"},
        "targetNamespaces": "team-*",
    }
    declare(policy(prefix), policy(prefix) | {"kind": "MirrorSource", "spec": declared})
    return rows


def everything(prefix, scale, text=""):
    """Some of each sort of row. Those of the first call get more neighbours with each later one."""
    mirroring(prefix, 3 * scale, 9 * scale, text)
    cluster(f"{prefix}-down", problem=f"connection refused{text}", failures=6)
    options = {"target-namespaces": "*", "transform": f"rules: [{{path: data.k, value: {FOR_ADMINS}}}]"}
    source(f"{prefix}-shaped", ["hub", f"{prefix}-down"], teams(2), options=options)
