"""The simulator answers for a cluster as it might be, and writes nothing."""

import pytest

from controlplane.clusters.hub import verified_hub
from controlplane.clusters.models import Cluster
from controlplane.clusters.namespaces import stored_namespaces
from controlplane.kube.objects import SECRET
from mirrors.controllers.discovery import policies
from mirrors.controllers.fanout.inputs import PlanInput
from mirrors.controllers.fanout.snapshot import read_source
from mirrors.controllers.fanout.store import records_of
from mirrors.models import FanOut
from mirrors.preview.cluster import ClusterSimulation

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(("departure", "change"), [("", "keep"), ("clean", "delete"), ("keep", "unmark")])
def test_a_cluster_that_would_be_deleted_would_lose_its_mirrors_or_their_marks(stage, departure, change):
    snapshot = read_source(verified_hub(), SECRET, stage.source.object_key, stage.source.stored)
    cluster = Cluster(name="hub", departure=departure)
    plan_input = PlanInput(snapshot, cluster, stored_namespaces(cluster), policies(), {})

    changes = ClusterSimulation(plan_input).changes(records_of(FanOut.objects.get()))

    assert sorted((each.object_key.namespace, each.type) for each in changes) == [(ns, change) for ns in stage.targets]
    assert stage.values() == ["1"] * 3
