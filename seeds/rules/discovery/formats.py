"""Reading Argo CD's cluster Secrets, and Cluster API's Clusters with their kubeconfig Secrets."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from controlplane.kube.objects import Object, ObjectKey, annotations_of, key_of, labels_of
from controlplane.names import CLUSTER_LABEL
from seeds.rules.seed_view import NAME_LABEL_PREFIX, dig

ARGO_CD, CLUSTER_API = "argocd", "cluster-api"
ARGO_CD_LABEL = "argocd.argoproj.io/secret-type"
KUBECONFIG_SUFFIX = "-kubeconfig"
# On a ManagedSeed: the `Origin` whose labels it follows. A seed without it is never touched.
DISCOVERED_FROM = "mirrorplane.io/discovered-from"
# On Argo CD's Secret or on a Cluster: "false" leaves the cluster out, and a name for its seed.
DISCOVER, SEED_NAME = "mirrorplane.io/discover", "mirrorplane.io/seed-name"

_IN_CLUSTER = re.compile(r"https://kubernetes\.default(\.svc(\.cluster\.local)?)?\.?(:443)?/*", re.IGNORECASE)
_PLUGINS = ("execProviderConfig", "awsAuthConfig")
# In v1beta1 and v1beta2. Each of them implies an API server that has answered.
_READY = ("ControlPlaneInitialized", "ControlPlaneReady", "ControlPlaneAvailable", "Ready", "Available")


class Origin(NamedTuple):
    """The object in the hub that stands for a cluster: Argo CD's Secret, or Cluster API's Cluster."""

    provider: str
    namespace: str
    name: str

    @staticmethod
    def parse(text: str) -> "Origin":
        provider, _, key = text.partition(":")
        namespace, _, name = key.partition("/")
        return Origin(provider, namespace, name)

    def __str__(self) -> str:
        return f"{self.provider}:{self.namespace}/{self.name}"

    @property
    def secret_key(self) -> ObjectKey:
        return ObjectKey(self.namespace, self.name + KUBECONFIG_SUFFIX * (self.provider == CLUSTER_API))

    @property
    def title(self) -> str:
        return f"the {'Secret' if self.provider == ARGO_CD else 'Cluster'} {self.namespace}/{self.name}"


@dataclass(frozen=True)
class Access:
    """How the other tool reaches a cluster."""

    # In base64, as in a Secret. Empty if it can't be read, which the import then reports.
    kubeconfig: str = field(repr=False)
    is_in_cluster: bool = False
    # Why the import will refuse it, in Argo CD's words, since the import speaks of a kubeconfig.
    obstacle: str = ""


@dataclass(frozen=True)
class Found:
    origin: Origin
    labels: dict[str, str]
    # Those of its annotations that are meant for mirrorplane.
    options: dict[str, str]
    # What the other tool calls the cluster.
    title: str
    is_ready: bool
    # None while the kubeconfig Secret is missing.
    access: Access | None

    @property
    def seed_name(self) -> str:
        return short_name(self.options.get(SEED_NAME, "")) or short_name(self.title) or short_name(self.origin.name)

    @property
    def is_left_out(self) -> bool:
        """A misspelt "false" must not import a cluster, so every value but "true" leaves it out."""
        return self.options.get(DISCOVER, "true").strip().lower() != "true"


def from_argo_cd(secret: Object) -> Found:
    origin, title = Origin(ARGO_CD, *key_of(secret)), _text(secret, "name")
    # Argo CD names a cluster by its server's URL if it was given no name.
    return _found(origin, secret, "" if "://" in title else title, True, access_in(ARGO_CD, secret))


def from_cluster_api(cluster: Object, secret: Object | None) -> Found:
    origin, status = Origin(CLUSTER_API, *key_of(cluster)), dig(cluster, "status")
    is_ready = bool(
        dig(status, "initialization").get("controlPlaneInitialized")
        or status.get("controlPlaneReady")
        or any(each.get("type") in _READY and each.get("status") == "True" for each in status.get("conditions") or ())
    )
    return _found(origin, cluster, origin.name, is_ready, access_in(CLUSTER_API, secret) if secret else None)


def access_in(provider: str, secret: Object) -> Access:
    if provider == CLUSTER_API:
        return Access(dig(secret, "data").get("value") or "")
    server = _text(secret, "server")
    is_in_cluster = bool(_IN_CLUSTER.fullmatch(server))
    try:
        config = _folded(json.loads(_text(secret, "config") or "{}"))
        tls = _folded(config.get("tlsclientconfig") or {})
    except (AttributeError, RecursionError, ValueError):
        return Access("", is_in_cluster, "its config is not the JSON object that Argo CD expects")
    plugin = next((name for name in _PLUGINS if config.get(name.lower())), "")
    cluster = {
        "server": server,
        "certificate-authority-data": tls.get("cadata"),
        "tls-server-name": tls.get("servername"),
        "insecure-skip-tls-verify": tls.get("insecure"),
        "proxy-url": config.get("proxyurl"),
    }
    user = {
        "token": config.get("bearertoken"),
        "client-certificate-data": tls.get("certdata"),
        "client-key-data": tls.get("keydata"),
        "username": config.get("username"),
        "exec": plugin,  # The import refuses this key, whatever it holds.
    }
    entries: dict[str, Object] = {"cluster": cluster, "user": user, "context": {"cluster": "only", "user": "only"}}
    kubeconfig = {
        f"{part}s": [{"name": "only", part: {key: value for key, value in entry.items() if value}}]
        for part, entry in entries.items()
    }
    obstacle = plugin and f"its config has {plugin}, which runs a program, so only `mirrorplane seed add` can import it"
    if tls.get("insecure") is True and not plugin:
        obstacle = "its config has tlsClientConfig.insecure, but TLS is always verified; give it caData instead"
    return Access(base64.b64encode(json.dumps(kubeconfig).encode()).decode(), is_in_cluster, obstacle)


def seed_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Without the labels that name a seed, with which a cluster could pass for another."""
    return {
        key: value
        for key, value in labels.items()
        if key not in (ARGO_CD_LABEL, CLUSTER_LABEL) and not key.startswith(NAME_LABEL_PREFIX)
    }


def options_in(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: annotations[key][:253] for key in (DISCOVER, SEED_NAME) if key in annotations}


def short_name(text: str) -> str:
    """`text` as a name for a seed or a namespace. Empty if it has no letter or digit."""
    name = re.sub(r"[^a-z0-9-]+", "-", text.lower()).strip("-")
    return name if len(name) <= 63 else f"{name[:54]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _found(origin: Origin, item: Object, title: str, is_ready: bool, access: Access | None) -> Found:
    return Found(origin, seed_labels(labels_of(item)), options_in(annotations_of(item)), title, is_ready, access)


def _text(secret: Object, key: str) -> str:
    return base64.b64decode(dig(secret, "data").get(key) or "").decode("utf-8-sig", "replace").strip()


def _folded(mapping: Any) -> Object:
    """Go reads the keys of JSON in any letter case, so Argo CD does too."""
    return {key.lower(): value for key, value in mapping.items()}
