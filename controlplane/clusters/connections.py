"""One connection to each cluster in each process."""

import functools
from typing import NamedTuple

from django.conf import settings

from controlplane.clusters.credentials import BadCredentials, Credentials, credentials_secret_key
from controlplane.clusters.models import Cluster
from controlplane.engine.db.prepared import prepared
from controlplane.kube import kubeconfig
from controlplane.kube.client import Client
from controlplane.kube.connection import Connection
from controlplane.kube.errors import Cause, KubeError, Unreachable
from controlplane.kube.objects import SECRET
from controlplane.kube.rate_limit import RateLimiter
from controlplane.names import HUB


class _SeedConnection(NamedTuple):
    credentials_version: str
    credentials: Credentials
    connection: Connection


_seeds: dict[str, _SeedConnection] = {}
_credentials_version = prepared(
    lambda name: Cluster.objects.filter(name=name).values_list("credentials_version", flat=True)
)


@functools.cache
def hub() -> Connection:
    return _rate_limited(HUB, kubeconfig.from_environment())


def connect(name: str) -> Connection:
    return hub() if name == HUB else _seed(name).connection


def credentials_of(seed: str) -> Credentials:
    return _seed(seed).credentials


def requests_per_second(name: str) -> int:
    """The limit on requests to a cluster, or 0 for no limit."""
    rates: dict[str, int] = settings.REQUESTS_PER_SECOND
    return rates.get(name, rates[""])


def _rate_limited(name: str, connection: Connection) -> Connection:
    if rate := requests_per_second(name):
        connection.rate_limiter = RateLimiter(rate)
    return connection


def _seed(name: str) -> _SeedConnection:
    """The credentials are read from the hub, and again whenever the database says that they have changed."""
    version = next(iter(_credentials_version(name)), "")
    if not version:
        _seeds.pop(name, None)
        raise Unreachable(Cause.NO_CREDENTIALS, f"there are no credentials for {name}; import it")
    if (cached := _seeds.get(name)) and cached.credentials_version == version:
        return cached
    key = credentials_secret_key(name)
    try:
        if not (secret := Client(hub()).get(SECRET, key)):
            raise BadCredentials("it is gone; import the seed again")
        credentials = Credentials.from_secret(secret)
        _seeds[name] = cached = _SeedConnection(version, credentials, _rate_limited(name, credentials.connect()))
    except (BadCredentials, KubeError) as error:
        raise Unreachable(Cause.NO_CREDENTIALS, f"the Secret {key}: {error}") from None
    return cached
