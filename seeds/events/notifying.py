"""The fleet's events for Notifiers."""

from controlplane import audit
from controlplane.clusters.models import Cluster
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.notifications import rollouts
from controlplane.notifications.events import EventType
from controlplane.notifications.publishing import publish
from seeds.models import Rollout, Seed


def for_seed(seed: Seed) -> None:
    """Publish that the seed has stopped answering, or answers again."""
    cluster = seed.cluster
    if not cluster or cluster.reported_unreachable == bool(cluster.problem):
        return
    with exclusive(FLEET):  # A fan-out that reaches the cluster again doesn't hold the lock.
        cluster = Cluster.objects.filter(pk=cluster.pk).first()
        if cluster and not cluster.problem and cluster.update(reported_unreachable=False):
            publish(EventType.SEED_RECOVERED, seed, "it can be reached again")
        # A deletion ends with mirrorplane revoking its own access, which is no news.
        if cluster and cluster.problem and not seed.deletion_timestamp and cluster.update(reported_unreachable=True):
            publish(EventType.SEED_UNREACHABLE, seed, cluster.problem)


def for_rollout(row: Rollout, entry: audit.Entry, **_: object) -> None:
    rollouts.publish_entry(row, entry, registration=row.registration.name)
