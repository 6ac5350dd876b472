"""Names for Kubernetes objects and their kinds."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property  # noqa: TID251 (it waits for nothing here)
from typing import Any, NamedTuple
from urllib.parse import quote

Object = dict[str, Any]

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
LONGEST_NAME = 253
_UNRESERVED = re.compile(r"[\w.-]+", re.ASCII)
_ALIAS = re.compile(r"[^/%]{0,60}%[0-9a-f]{24}")
_KIND_NAME = re.compile(rf"([A-Za-z][-A-Za-z0-9]*)\.(v[0-9][a-z0-9]*)((?:\.{_DNS_LABEL})*)", re.IGNORECASE | re.ASCII)


class ObjectKey(NamedTuple):
    """The namespace and name of an object. A name that no row can store becomes an alias: see `storable_name`."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True, order=True)
class KindName:
    """A kind as people write it: `Secret.v1`, `Ingress.v1.networking.k8s.io`."""

    kind: str
    version: str
    group: str = ""

    @staticmethod
    def parse(text: str) -> "KindName":
        if len(text) > 300 or not (match := _KIND_NAME.fullmatch(text.strip())):
            raise ValueError(f'"{text}" is not a kind; write one such as Secret.v1 or Ingress.v1.networking.k8s.io')
        return KindName(match[1], match[2].lower(), match[3][1:].lower())

    @cached_property
    def identity(self) -> str:
        """What stays the same across versions and letter case."""
        return f"{self.kind.lower()}.{self.group}".rstrip(".")

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def __str__(self) -> str:
        return f"{self.kind}.{self.version}.{self.group}".rstrip(".")


@dataclass(frozen=True, order=True, kw_only=True)
class Kind(KindName):
    """A kind that a cluster serves."""

    plural: str
    namespaced: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        within = f"/namespaces/{_quoted(namespace)}" if namespace else ""
        collection = f"{'/apis' if self.group else '/api'}/{self.api_version}{within}/{self.plural}"
        return f"{collection}/{_quoted(name)}" if name else collection

    def path_of(self, item: Object) -> str:
        return self.path(item["metadata"].get("namespace", ""), item["metadata"]["name"])


SECRET = Kind("Secret", "v1", plural="secrets")
CONFIG_MAP = Kind("ConfigMap", "v1", plural="configmaps")
SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", plural="serviceaccounts")
EVENT = Kind("Event", "v1", plural="events")
NAMESPACE = Kind("Namespace", "v1", plural="namespaces", namespaced=False)
CRD = Kind(
    "CustomResourceDefinition", "v1", "apiextensions.k8s.io", plural="customresourcedefinitions", namespaced=False
)
API_SERVICE = Kind("APIService", "v1", "apiregistration.k8s.io", plural="apiservices", namespaced=False)


def _quoted(segment: str) -> str:
    return segment if _UNRESERVED.fullmatch(segment) else quote(segment, safe="")


def key_of(item: Object) -> ObjectKey:
    return ObjectKey(item["metadata"].get("namespace", ""), storable_name(item["metadata"]["name"]))


def storable_name(name: str) -> str:
    """The name itself or, if it is too long or unprintable for a row, a page or a log line, an alias.

    Kubernetes lets a Role's name have any length and any character, NUL included, except "/" and "%". An alias is the
    start of the name, a "%" and a digest, so no real name is ever taken for an alias. `Client` accepts aliases.
    """
    if len(name) <= LONGEST_NAME and name.isprintable():
        return name
    start = "".join(character if character.isprintable() else "?" for character in name[:60])
    return f"{start}%{hashlib.sha256(name.encode()).hexdigest()[:24]}"


def is_alias(name: str) -> bool:
    return "%" in name and _ALIAS.fullmatch(name) is not None


def version_of(item: Object) -> str:
    return str(item["metadata"]["resourceVersion"])


def labels_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def finalizers_of(item: Object) -> list[str]:
    return item["metadata"].get("finalizers") or []


def is_terminating(item: Object) -> bool:
    return bool(item["metadata"].get("deletionTimestamp"))


def is_dns_label(text: str) -> bool:
    """Whether `text` can name a namespace."""
    return len(text) <= 63 and re.fullmatch(_DNS_LABEL, text) is not None


def is_dns_subdomain(text: str) -> bool:
    """Whether `text` can name a Secret, and most other objects."""
    return len(text) <= 253 and re.fullmatch(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*", text) is not None


def is_object_name(text: str) -> bool:
    """Whether `text` can name an object of the most lenient kinds, such as Role, and needs no alias."""
    return is_path_segment(text) and storable_name(text) == text


def is_path_segment(text: str) -> bool:
    """The API server's only rule for the names of the most lenient kinds."""
    return text not in ("", ".", "..") and "/" not in text and "%" not in text
