"""Which paths a source's transform changes for one namespace. No value is given away."""

from dataclasses import replace

from controlplane.clusters import connections
from controlplane.clusters.models import Cluster
from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.kube.objects import is_dns_label
from mirrors.models import Source
from mirrors.reading import read
from mirrors.rules.transforms.functions import RuleFailed
from mirrors.rules.transforms.tailoring import Target


def changed_paths(source: Source, cluster: Cluster, namespace: str) -> list[str]:
    """By the source as it is this moment, whether or not that namespace is a target. Raises `Problem`."""
    if not is_dns_label(namespace):
        raise Problem(f'"{namespace[:100]}" is not the name of a namespace')
    if not source.kind.plural:
        raise Problem(f"{source}: the hub does not serve its kind")
    standing = replace(source.standing, paused=False)
    intent = read(Client(connections.hub()), source.kind.served, source.place, standing).intent
    if not intent.content:
        raise Problem(f"{source}: {intent.cause or 'it is no longer a source'}")
    try:
        return intent.tailor.changed_paths(Target(cluster.name, namespace)) if intent.tailor else []
    except RuleFailed as failure:
        raise Problem(f"{source}: {failure}") from None
