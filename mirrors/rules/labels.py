"""The labels, annotations and finalizer that mirrorplane reads and writes. They outlive any database."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

import orjson

from controlplane.kube.objects import ObjectKey, is_dns_label, is_path_segment, storable_name

PREFIX = "mirrorplane.io/"
KUBEMIRROR = "kubemirror.raczylo.com/"
REFLECTOR = "reflector.v1.k8s.emberstack.com/"
REPLICATOR = "replicator.v1.mittwald.de/"
MIRRORING_PREFIXES = (PREFIX, KUBEMIRROR, REFLECTOR, REPLICATOR)

# On sources.
ENABLED = PREFIX + "enabled"
FINALIZER = PREFIX + "finalizer"
SYNC_STATUS = PREFIX + "sync-status"

# On namespaces.
ALLOW_MIRRORS = PREFIX + "allow-mirrors"

# On ServiceAccounts: the entries of `imagePullSecrets` that mirrorplane added.
ATTACHED = PREFIX + "attached"

# On mirrors.
MIRROR = PREFIX + "mirror"
SOURCE_HUB = PREFIX + "source-hub"
SOURCE_NAMESPACE = PREFIX + "source-namespace"
SOURCE_NAME = PREFIX + "source-name"
SOURCE_UID = PREFIX + "source-uid"
ON_DELETE = PREFIX + "on-delete"
COPIED = PREFIX + "copied"
MIRROR_ANNOTATIONS = (SOURCE_HUB, SOURCE_NAMESPACE, SOURCE_NAME, SOURCE_UID, ON_DELETE, COPIED)

SOURCE_SELECTOR = ENABLED
MIRROR_SELECTOR = f"{MIRROR}=true"


class OnDelete(StrEnum):
    DELETE = "delete"
    KEEP = "keep"
    FREEZE = "freeze"


def is_enabled(labels: Mapping[str, str]) -> bool:
    return labels.get(ENABLED, "").lower() == "true"


def is_mirror(labels: Mapping[str, str]) -> bool:
    return labels.get(MIRROR) == "true"


@dataclass(frozen=True)
class Origin:
    """The hub and source that a mirror belongs to. It has no uid, so a recreated source keeps its mirrors."""

    hub: str
    object_key: ObjectKey

    @staticmethod
    def of(labels: Mapping[str, str], annotations: Mapping[str, str]) -> "Origin | None":
        if not is_mirror(labels):
            return None
        return _origin(
            annotations.get(SOURCE_HUB, ""), annotations.get(SOURCE_NAMESPACE, ""), annotations.get(SOURCE_NAME, "")
        )


@lru_cache(16)  # A fan-out asks about the same origin several times for each mirror.
def _origin(hub: str, namespace: str, name: str) -> Origin | None:
    if is_dns_label(namespace) and is_path_segment(name):
        return Origin(hub, ObjectKey(namespace, storable_name(name)))
    return None


def on_delete_of(annotations: Mapping[str, str]) -> OnDelete:
    """What a mirror's annotation says to do when its source is deleted. An unreadable value deletes nothing."""
    try:
        return OnDelete(annotations.get(ON_DELETE, OnDelete.DELETE).strip().lower())
    except ValueError:
        return OnDelete.FREEZE


@dataclass(frozen=True)
class Copied:
    """Which of a mirror's labels, annotations and top-level fields came from its source. Others added the rest."""

    labels: frozenset[str] = frozenset()
    annotations: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()

    @staticmethod
    def parse(text: str) -> "Copied":
        """Anyone who can edit the mirror can edit this annotation. Unreadable text counts as nothing copied."""
        try:
            lists = orjson.loads(text)
            return Copied(*(frozenset(map(str, lists.get(part, ()))) for part in ("labels", "annotations", "fields")))
        except (orjson.JSONDecodeError, AttributeError, TypeError):
            return Copied()

    def __str__(self) -> str:
        return orjson.dumps({part: sorted(keys) for part, keys in vars(self).items() if keys}).decode()
