"""Asking a cluster what our identity may do there."""

from collections.abc import Iterable

from controlplane.kube.client import Client
from controlplane.kube.objects import Kind

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


def forbidden_verbs(client: Client, kind: Kind, verbs: Iterable[str]) -> list[str]:
    """Those of `verbs` that RBAC doesn't allow on `kind` across the cluster."""

    def allowed(verb: str) -> bool:
        review = {"spec": {"resourceAttributes": {"group": kind.group, "resource": kind.plural, "verb": verb}}}
        return bool(client.request("POST", _REVIEWS, review)["status"]["allowed"])

    return [verb for verb in verbs if not allowed(verb)]
