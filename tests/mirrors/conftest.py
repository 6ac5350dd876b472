import pytest

from controlplane.clusters.hub import verified_hub
from controlplane.clusters.models import Cluster
from controlplane.engine.workqueue import queue
from tests.mirrors.source_fixture import SourceFixture
from tests.mirrors.stage import Stage


@pytest.fixture
def source(hub, plane, prefix):
    return SourceFixture(hub, plane, prefix)


@pytest.fixture
def bare(hub_in_process, prefix, monkeypatch):
    monkeypatch.setattr(queue, "notify_workers", lambda keys: None)
    verified_hub()
    Cluster.objects.update(synced=True)
    return Stage(hub_in_process, prefix)


@pytest.fixture
def stage(bare):
    bare.add(3)
    bare.settle()
    assert bare.values() == ["1"] * 3
    return bare
