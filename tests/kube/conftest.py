import pytest

from controlplane.kube import kubeconfig
from controlplane.kube.client import Client
from tests.support.kube import Kube
from tests.support.relay import Relay


@pytest.fixture(scope="package")
def hub(tmp_path_factory):
    # Without its cache, the API server forgets a version as soon as etcd is compacted.
    with Kube(tmp_path_factory.mktemp("hub"), flags=["--watch-cache=false"]) as cluster:
        yield cluster


@pytest.fixture
def relay(hub):
    with Relay(hub.port) as running:
        yield running


@pytest.fixture
def client(hub, relay):
    """mirrorplane's user, through `relay`."""
    return Client(kubeconfig.from_files(str(hub.kubeconfig_with("relayed", port=relay.port))))


@pytest.fixture
def namespace(hub, prefix):
    return hub.namespaces(prefix)[0]
