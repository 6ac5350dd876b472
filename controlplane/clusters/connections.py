"""One connection to each cluster in each process."""

import functools

from controlplane.errors import Problem
from controlplane.kube import kubeconfig
from controlplane.kube.connection import Connection
from controlplane.names import HUB


@functools.cache
def hub() -> Connection:
    return kubeconfig.from_environment()


def connect(name: str) -> Connection:
    if name != HUB:
        raise Problem(f"there is no cluster {name}")
    return hub()
