"""What a mirror holds, and the requests that make an object hold it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import orjson

from controlplane.kube.objects import SECRET, KindName, Object, annotations_of, labels_of, place_of
from mirrors.rules import marks
from mirrors.rules.kinds import DATA_KINDS, payload_of
from mirrors.rules.marks import Copied
from mirrors.rules.options import BadOption, Options

# With these, another tool would take the copy for its own, and prune or rewrite it. Some also hold the whole source as
# it was applied, and with it the keys that were to be withheld.
_LEFT_BEHIND = re.compile(
    r"""
    (mirrorplane\.io | kubemirror\.raczylo\.com | reflector\.v1\.k8s\.emberstack\.com | replicator\.v1\.mittwald\.de
     | argocd\.argoproj\.io | (.+\.)?fluxcd\.io | (.+\.)?helm\.sh | (.+\.)?cert-manager\.io
     | applyset\.kubernetes\.io | kapp\.k14s\.io | objectset\.rio\.cattle\.io)/.*
    | banzaicloud\.com/last-applied
    | app\.kubernetes\.io/instance
    | kubectl\.kubernetes\.io/last-applied-configuration
    | deployment\.kubernetes\.io/revision
    | deprecated\.daemonset\.template\.generation
    """,
    re.VERBOSE,
)
# Each type of Secret that the API server checks, with the sets of keys that satisfy it.
_REQUIRED_KEYS = {
    "kubernetes.io/tls": [{"tls.crt", "tls.key"}],
    "kubernetes.io/dockerconfigjson": [{".dockerconfigjson"}],
    "kubernetes.io/dockercfg": [{".dockercfg"}],
    "kubernetes.io/basic-auth": [{"username"}, {"password"}],
    "kubernetes.io/ssh-auth": [{"ssh-privatekey"}],
}
_DATA_FIELDS = ("data", "binaryData")


@dataclass(frozen=True, repr=False)
class Hub:
    uid: str
    # Digests are keyed, so that whoever reads the database can't test guesses at a short Secret.
    key: bytes

    def digest(self, value: object) -> str:
        canonical = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
        return hashlib.blake2b(canonical, key=self.key, digest_size=16).hexdigest()


@dataclass(frozen=True, repr=False)
class Content:
    kind: KindName
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    payload: Object
    digest: str
    # Keys that the options ask for and the source lacks.
    missing_keys: tuple[str, ...] = ()

    @cached_property
    def copied(self) -> Copied:
        return Copied.parse(self.annotations[marks.COPIED])

    def body(self, namespace: str) -> Object:
        metadata = {"namespace": namespace, "name": self.name, "labels": self.labels, "annotations": self.annotations}
        return {"apiVersion": self.kind.api_version, "kind": self.kind.kind, "metadata": metadata, **self.payload}

    def update(self, before: Copied) -> list[Object]:
        """A JSON Patch for a mirror that got `before` from us. It needs no look, and spares others' keys."""
        return [
            *_operations("", self.payload, before.fields),
            *_operations("/metadata/labels", self.labels, before.labels),
            *_operations("/metadata/annotations", self.annotations, before.annotations),
        ]

    def repair(self, live: Object) -> list[Object]:
        """A JSON Patch for an object in any state."""
        recorded = Copied.parse(annotations_of(live).get(marks.COPIED, ""))
        absent_maps = [part for part in ("labels", "annotations") if not live["metadata"].get(part)]
        return [
            *({"op": "add", "path": f"/metadata/{part}", "value": {}} for part in absent_maps),
            *self.update(Copied(recorded.labels, recorded.annotations, frozenset(payload_of(self.kind, live)))),
        ]

    def has_metadata(self, live: Object) -> bool:
        return (
            self.labels.items() <= labels_of(live).items() and self.annotations.items() <= annotations_of(live).items()
        )


def content_of(kind: KindName, source: Object, options: Options, hub: Hub) -> Content:
    """Raises `BadOption` if the options don't fit this object."""
    payload = payload_of(kind, source)
    payload, missing = _filtered(kind, payload, options.keys) if options.keys else (payload, ())
    labels, annotations = _portable(labels_of(source)), _portable(annotations_of(source))
    place = place_of(source)
    annotations |= {
        marks.COPIED: str(Copied(frozenset(labels), frozenset(annotations), frozenset(payload))),
        marks.ON_DELETE: options.on_delete.value,
        marks.SOURCE_HUB: hub.uid,
        marks.SOURCE_NAMESPACE: place.namespace,
        marks.SOURCE_NAME: place.name,
        marks.SOURCE_UID: source["metadata"]["uid"],
    }
    labels[marks.MIRROR] = "true"
    name = options.target_name or place.name
    digest = hub.digest([kind.api_version, name, labels, annotations, payload])
    return Content(kind, name, labels, annotations, payload, digest, missing)


def unmarking() -> list[Object]:
    """A JSON Patch that turns a mirror into an ordinary object."""
    return [
        *_operations("/metadata/labels", {}, frozenset([marks.MIRROR])),
        *_operations("/metadata/annotations", {}, frozenset(marks.MIRROR_ANNOTATIONS)),
    ]


def _portable(metadata: Mapping[str, str]) -> dict[str, str]:
    return {
        key: value
        for key, value in metadata.items()
        if not _LEFT_BEHIND.fullmatch(key) and (key, value.lower()) != ("app.kubernetes.io/managed-by", "helm")
    }


def _filtered(kind: KindName, payload: Object, keys: tuple[tuple[str, str], ...]) -> tuple[Object, tuple[str, ...]]:
    if kind.identity not in DATA_KINDS:
        raise BadOption("keys", f"only Secrets and ConfigMaps have keys, and this is a {kind.kind}")
    missing = tuple(key for key, _ in keys if not any(key in payload.get(field, ()) for field in _DATA_FIELDS))
    if len(missing) == len(keys):
        raise BadOption("keys", f"the source has none of {', '.join(missing)}, so its mirrors would be emptied")
    filtered = {field: value for field, value in payload.items() if field not in _DATA_FIELDS}
    for field in _DATA_FIELDS:
        if data := {new_name: payload[field][key] for key, new_name in keys if key in payload.get(field, ())}:
            filtered[field] = data
    satisfying = _REQUIRED_KEYS.get(filtered.get("type", "")) if kind.identity == SECRET.identity else None
    if satisfying and not any(required <= filtered["data"].keys() for required in satisfying):
        filtered["type"] = "Opaque"
    return filtered, missing


def _operations(parent: str, values: Mapping[str, object], previous: frozenset[str]) -> Iterator[Object]:
    for key in sorted(previous | values.keys()):
        path = f"{parent}/{key.replace('~', '~0').replace('/', '~1')}"
        # Removing a key that isn't there would fail the whole patch, so it is added first.
        yield {"op": "add", "path": path, "value": values.get(key, "")}
        if key not in values:
            yield {"op": "remove", "path": path}
