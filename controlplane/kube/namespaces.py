"""A namespace as a plain value."""

from collections.abc import Mapping
from typing import NamedTuple

from controlplane.kube.objects import Object, is_terminating, labels_of


class NamespaceFacts(NamedTuple):
    name: str
    uid: str
    labels: Mapping[str, str]
    terminating: bool

    @staticmethod
    def of(item: Object) -> "NamespaceFacts":
        return NamespaceFacts(item["metadata"]["name"], item["metadata"]["uid"], labels_of(item), is_terminating(item))
