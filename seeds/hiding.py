"""Documents without what only admins may see. A short digest stands in, so that a change still shows as one."""

from typing import Any

from controlplane.kube.objects import Object
from controlplane.kube.watch import LAST_APPLIED
from seeds.digests import keyed


def without_last_applied(document: Object) -> Object:
    """A document that was taken from a cluster has all of itself, values included, in kubectl's annotation."""
    return dict(hidden(document, "metadata", "annotations", LAST_APPLIED))


def hidden(document: Any, *path: str) -> Any:
    """`document` with the value at `path` replaced. A `*` stands for every item of a list."""
    if not path:
        return f"(hidden: {keyed(document)[:8]})"
    if path[0] == "*":
        return [hidden(item, *path[1:]) for item in document]
    if not isinstance(document, dict) or not document.get(path[0]):
        return document
    return document | {path[0]: hidden(document[path[0]], *path[1:])}
