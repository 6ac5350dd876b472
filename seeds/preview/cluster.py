"""What the diff asks of one seed: its capabilities, and whether its API server would accept an object."""

from collections.abc import Collection
from typing import NamedTuple

from django.utils.functional import cached_property

from controlplane.kube.client import Client
from controlplane.kube.discovery import discover
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import NAMESPACE, Kind, Object, ObjectKey, annotations_of
from seeds.helm.manifest import HOOK, helm_marks, kind_of
from seeds.rules.release_spec import Placement, merged
from seeds.rules.seed_view import dig

_DRY_RUN = {"dryRun": "All", "fieldManager": "helm", "fieldValidation": "Strict"}
# Server-side apply answers with a 500 to a field that the schema lacks, and to a value that it can't parse, such as
# the quantity `512MB`.
_UNREADABLE = ("typed patch object", "failed to convert new object")


class Capabilities(NamedTuple):
    kube_version: str
    api_versions: tuple[str, ...]


class Refusal(NamedTuple):
    message: str
    # False if something that the release brings first, such as a ServiceAccount, may make the object acceptable.
    is_certain: bool = True
    # Whether a new or changed CustomResourceDefinition could make the object acceptable.
    depends_on_crd: bool = False
    is_served: bool = True


class SeedCluster:
    """The seeds of one diff share `kinds`, by apiVersion and kind, so that only the first has to look a kind up."""

    def __init__(self, name: str, client: Client, kinds: dict[tuple[str, str], Kind] | None = None) -> None:
        self.name, self.client, self._kinds = name, client, {} if kinds is None else kinds
        self._resources: dict[str, list[Object]] = {}

    @cached_property
    def capabilities(self) -> Capabilities:
        groups = self.client.request("GET", "/apis")["groups"]
        served = {"v1", *(version["groupVersion"] for group in groups for version in group["versions"])}
        kinds = (kind for versions in discover(self.client).kinds.values() for kind in versions)
        served |= {f"{kind.group}/{kind.version}/{kind.kind}".removeprefix("/") for kind in kinds}
        return Capabilities(self.client.request("GET", "/version")["gitVersion"], tuple(sorted(served)))

    def refusal(
        self, item: Object, placement: Placement, owners: Collection[Placement], *, is_new: bool, server_side: bool
    ) -> Refusal | None:
        """Why Helm could not write `item`. `owners` are the releases that an existing object may belong to."""
        is_hook = HOOK in dig(item, "metadata", "annotations")
        not_served = Refusal(
            f"the seed doesn't serve this kind in {item['apiVersion']}", depends_on_crd=True, is_served=False
        )
        if not (kind := self._kinds.get(name := (item["apiVersion"], item["kind"])) or self._kind_of(item)):
            return not_served
        self._kinds[name] = kind
        namespace = str(item["metadata"].get("namespace") or placement.namespace) if kind.namespaced else ""
        key, item = ObjectKey(namespace, str(item["metadata"]["name"])), merged(item, helm_marks(placement))
        try:
            if is_hook:  # Helm deletes the last run's object first, so that object's immutable fields don't count.
                server_side, live = False, None
            else:
                live = self.client.get(kind, key) if is_new or not server_side else None
            if is_new and live and not _belongs_to(live, owners):
                return Refusal("it exists and is not part of this release, so Helm would refuse to take it over")
            is_own_namespace = (kind.identity, key.name) == (NAMESPACE.identity, placement.namespace)
            if is_own_namespace and is_new and not (live or is_hook):
                return Refusal("it is the release's own namespace, which is created first, so Helm would refuse it")
            try:
                self._dry_run(kind, key, item, exists=bool(live), server_side=server_side)
            except ApiError as error:
                if not error.absent:
                    raise
                # The namespace has yet to be created. Another namespace can still show whether the object is valid.
                if not self.client.get(kind, key := ObjectKey("default", key.name)):
                    self._dry_run(kind, key, item, exists=False, server_side=server_side)
        except ApiError as error:
            if error.not_served:
                return not_served
            if is_hook and error.code == 409:  # The API server finds the name taken only after it has validated.
                return None
            return Refusal(str(error), is_invalid(error), depends_on_crd="." in kind.group and not _is_built_in(kind))
        return None

    def _dry_run(self, kind: Kind, key: ObjectKey, item: Object, *, exists: bool, server_side: bool) -> None:
        item = item | {"metadata": item["metadata"] | {"namespace": key.namespace}}
        if server_side:
            query, content_type = _DRY_RUN | {"force": "true"}, "application/apply-patch+yaml"
            self.client.request("PATCH", kind.path(*key), item, query=query, content_type=content_type)
        elif exists:
            content_type = "application/merge-patch+json"
            self.client.request("PATCH", kind.path(*key), item, query=_DRY_RUN, content_type=content_type)
        else:
            self.client.request("POST", kind.path(key.namespace), item, query=_DRY_RUN)

    def _kind_of(self, item: Object) -> Kind | None:
        """Only the item's own API group is asked for, which costs far less than a whole discovery."""
        name, api_version = kind_of(item), item["apiVersion"]
        if api_version not in self._resources:
            try:
                listed = self.client.request("GET", f"/{'apis' if name.group else 'api'}/{api_version}")
            except ApiError as error:
                if error.code != 404:
                    raise
                listed = {}
            self._resources[api_version] = listed.get("resources") or []
        for each in self._resources[api_version]:
            if each["kind"] == name.kind and "/" not in each["name"]:
                return Kind(name.kind, name.version, name.group, plural=each["name"], namespaced=each["namespaced"])
        return None


def is_invalid(error: ApiError) -> bool:
    """Whether the object itself is at fault."""
    return error.code in (400, 422) or any(words in str(error) for words in _UNREADABLE)


def _belongs_to(live: Object, owners: Collection[Placement]) -> bool:
    marks = (helm_marks(owner)["metadata"]["annotations"] for owner in owners)
    return any(expected.items() <= annotations_of(live).items() for expected in marks)


def _is_built_in(kind: Kind) -> bool:
    return kind.group.endswith(".k8s.io") and not kind.group.startswith(("gateway.", "snapshot.", "autoscaling."))
