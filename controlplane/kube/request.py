"""A request to an API server as a value, so that encoding it, sending it and decoding its reply can be done apart."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

import orjson

from controlplane.kube.errors import ApiError
from controlplane.kube.exchange import Reply
from controlplane.kube.objects import Kind, Object

JSON = "application/json"
# The seconds that the server may take: its own most for a write and for a list, and less for reading one object, which
# no admission webhook can slow down. The server gives up before the client does. So a slow write comes back as an error
# about that object, and only a server that says nothing at all counts as unreachable.
WRITE_TIMEOUT, LIST_TIMEOUT, SERVER_TIMEOUT = 34, 60, 15

Query = Mapping[str, str | int]


class Request(NamedTuple):
    method: str
    # The path and the query.
    target: str
    headers: Mapping[str, str]
    body: bytes | None = None
    # How long the server may take. A watch has no limit, and its body is left unread.
    seconds: float | None = None

    def __repr__(self) -> str:
        return f"<{self.method} {self.target}>"  # The body may hold a Secret's data.

    @staticmethod
    def of(
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        accept: str = JSON,
        content_type: str = JSON,
    ) -> "Request":
        seconds = WRITE_TIMEOUT if method != "GET" else LIST_TIMEOUT if query else SERVER_TIMEOUT
        target = f"{path}?{urlencode(query) + '&' if query else ''}timeout={seconds}s"
        headers = {"Accept": accept, "Content-Type": content_type}
        return Request(method, target, headers, None if body is None else orjson.dumps(body), seconds)

    @staticmethod
    def create(kind: Kind, item: Object, *, dry_run: bool = False) -> "Request":
        path = kind.path(item["metadata"].get("namespace", ""))
        return Request.of("POST", path, item, query={"dryRun": "All"} if dry_run else None)

    @staticmethod
    def replace(kind: Kind, item: Object) -> "Request":
        """Replace the live object with `item`, if it still has the uid and version that `item` names."""
        assert item["metadata"]["uid"]
        assert item["metadata"]["resourceVersion"]  # Without this, the server would replace any version.
        return Request.of("PUT", kind.path_of(item), item)

    @staticmethod
    def patch(path: str, version: str, operations: list[Object]) -> "Request":
        """Apply a JSON Patch if the object is still at `version`."""
        # Setting a stale version is refused with a 409, whereas a failed `test` operation would be a bare 422.
        guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
        return Request.of("PATCH", path, [guard, *operations], content_type="application/json-patch+json")

    @staticmethod
    def delete(path: str, *, uid: str, version: str = "") -> "Request":
        """Delete the object only if it has this uid, and this version if given."""
        preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
        return Request.of("DELETE", path, {"preconditions": preconditions, "propagationPolicy": "Background"})


def decoded(reply: Reply, retry_after: float = 0) -> Object:
    """The object in a reply. Raises `ApiError` if there is none, as in a proxy's own page."""
    try:
        item = orjson.loads(reply.data)
    except orjson.JSONDecodeError:
        item = None
    if not isinstance(item, dict):
        message = f"the server answered {reply.status}, and not as Kubernetes does"
        raise ApiError(reply.status, {"message": message}, retry_after=retry_after)
    return item
