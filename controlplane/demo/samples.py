"""The demo's sample content."""

import base64
from pathlib import Path

import yaml

from controlplane.kube.discovery import discover
from controlplane.kube.objects import SECRET, Kind, KindName, Object
from controlplane.sandbox.cluster import LocalCluster

_FOLDER = Path(__file__).parent
DOCUMENTS = _FOLDER / "documents.yaml"


def fill_hub(hub: LocalCluster) -> None:
    for item in yaml.safe_load_all((_FOLDER / "hub.yaml").read_text()):
        hub.client.create(_served(hub, item), item)
    certificate, key = (base64.b64encode(file.read_bytes()).decode() for file in hub.authority.issue("wildcard"))
    metadata = {"namespace": "certs", "name": "wildcard-tls"}
    data = {"tls.crt": certificate, "tls.key": key}
    hub.client.create(SECRET, {"metadata": metadata, "type": "kubernetes.io/tls", "data": data})


def _served(cluster: LocalCluster, item: Object) -> Kind:
    """A custom kind is served a moment after its CRD is made."""
    group, _, version = item["apiVersion"].rpartition("/")
    name = KindName(item["kind"], version, group)
    cluster.processes["kube-apiserver"].wait_until(lambda: discover(cluster.client).versions(name))
    return discover(cluster.client).versions(name)[0]
