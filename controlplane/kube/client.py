"""The verbs of the Kubernetes API, on plain dicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from controlplane.kube.connection import Connection
from controlplane.kube.errors import ApiError
from controlplane.kube.exchange import Reply
from controlplane.kube.objects import Kind, Object, ObjectKey, is_alias, key_of
from controlplane.kube.request import JSON, Request, decoded

# Accept headers that ask for metadata alone. A watch that sends the header for lists gets an empty stream.
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
PAGE_SIZE = 500
# Whole objects take many times the memory of their metadata.
WHOLE_PAGE_SIZE = 100
# The API server takes 10,000 operations in a JSON Patch, and `Request.patch` adds one.
MOST_PATCH_OPERATIONS = 9_999


@dataclass(frozen=True, order=True)
class Scope:
    """Some objects of one kind. An empty field doesn't narrow it."""

    kind: Kind
    namespace: str = ""
    name: str = ""
    selector: str = ""

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace)

    @property
    def query(self) -> dict[str, str | int]:
        query: dict[str, str | int] = {}
        if self.name and not is_alias(self.name):  # The server knows no alias, so the scope is wider for one.
            escaped = self.name.replace("\\", r"\\").replace(",", r"\,").replace("=", r"\=")
            query["fieldSelector"] = f"metadata.name={escaped}"
        if self.selector:
            query["labelSelector"] = self.selector
        return query

    def covers(self, other: "Scope") -> bool:
        return (
            self.kind.identity == other.kind.identity
            and self.namespace in ("", other.namespace)
            and self.name in ("", other.name)
            # The selector KEY also covers KEY=VALUE.
            and self.selector in ("", other.selector, other.selector.partition("=")[0])
        )

    def __str__(self) -> str:
        narrowing = {"in": self.namespace, "named": self.name, "labelled": self.selector}
        return " ".join([str(self.kind), *(f"{word} {value}" for word, value in narrowing.items() if value)])


class Client:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def get(self, kind: Kind, key: ObjectKey, *, among: str = "") -> Object | None:
        """The live object, or None if the server confirms that there is none.

        `among` is the label selector of the watch that the caller relies on to hear of changes. It doesn't filter.
        """
        self.before_read(Scope(kind, *key, among))
        try:
            return self.request("GET", self.path_of(kind, key))
        except ApiError as error:
            if error.absent:
                return None
            raise

    def pages(self, scope: Scope, *, size: int = PAGE_SIZE, whole: bool = False) -> Iterator[Object]:
        """The objects in `scope` as of one moment, a page at a time. Unless `whole`, they have only their metadata."""
        self.before_read(scope)
        yield from self._pages(scope, min(size, WHOLE_PAGE_SIZE), JSON) if whole else self._pages(scope, size)

    def _pages(self, scope: Scope, size: int, accept: str = METADATA_LIST) -> Iterator[Object]:
        query = scope.query | {"limit": size}
        while True:
            page = self.request("GET", scope.path, query=query, accept=accept)
            page["items"] = page.get("items") or []
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def metadata(self, scope: Scope, *, size: int = PAGE_SIZE) -> Iterator[Object]:
        for page in self.pages(scope, size=size):
            yield from page["items"]

    def objects(self, scope: Scope) -> Iterator[Object]:
        """The whole objects in `scope`, of which one page at a time is held."""
        for page in self.pages(scope, whole=True):
            yield from page["items"]

    def create(self, kind: Kind, item: Object, *, dry_run: bool = False) -> Object:
        return decoded(self.send(Request.create(kind, item, dry_run=dry_run)))

    def replace(self, kind: Kind, item: Object) -> Object:
        return decoded(self.send(Request.replace(kind, item)))

    def patch(self, kind: Kind, key: ObjectKey, version: str, operations: list[Object]) -> Object:
        return decoded(self.send(Request.patch(self.path_of(kind, key), version, operations)))

    def amend(self, kind: Kind, live: Object, changes: Object) -> Object:
        """Merge `changes` into an object if it is still as it was read."""
        metadata = changes.get("metadata", {}) | {"resourceVersion": live["metadata"]["resourceVersion"]}
        body = changes | {"metadata": metadata}
        return self.request("PATCH", kind.path_of(live), body, content_type="application/merge-patch+json")

    def delete(self, kind: Kind, key: ObjectKey, *, uid: str, version: str = "") -> Object:
        """If finalizers hold the object, return it."""
        return decoded(self.send(Request.delete(self.path_of(kind, key), uid=uid, version=version)))

    def path_of(self, kind: Kind, key: ObjectKey) -> str:
        """An object's URL. An alias is looked up by listing its namespace, and raises a 404 if no object has it."""
        if not is_alias(key.name):
            return kind.path(*key)
        for page in self._pages(Scope(kind, key.namespace), PAGE_SIZE):
            for item in page["items"]:
                if key_of(item) == key:
                    return kind.path_of(item)
        raise ApiError(404, {"message": f"{kind} {key} does not exist", "details": {"name": key.name}})

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Object:
        """Any request, such as one for a subresource. Options are those of `Connection.request`."""
        return self.connection.request(method, path, body, **options)

    def send(self, request: Request) -> Reply:
        return self.connection.send(request)

    def before_read(self, scope: Scope) -> None:
        """Called before each read, so that a subclass can refuse it."""
