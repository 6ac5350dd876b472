"""Which of the fleet's rows each event enqueues, and for when."""

import random
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.clusters.pacing import summary_time
from controlplane.engine.conditions import Condition
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.workqueue.queue import mark_due, mark_each_due
from seeds.events import notifying
from seeds.models import ControllerDeployment, ControllerInstallation, ControllerRegistration, ManagedSeed, Seed
from seeds.rules.jitter import Jitter, JitterSubject, Occasion

# The columns that `installation_as_subject` reads.
STANDING = ("pk", "generation", "observed_generation", "departure")


def installation_as_subject(row: Any, *, changed: bool = False) -> JitterSubject:
    """`changed` says that the row's generation is about to be raised."""
    is_changed = changed or row.generation != row.observed_generation
    return JitterSubject(row.observed_generation == 0, bool(row.departure), is_changed)


def _managed_seed_as_subject(row: ManagedSeed, *, changed: bool = False) -> JitterSubject:
    is_changed = changed or row.generation != row.observed_generation
    return JitterSubject(row.generation == 1 and not changed, row.deletion_timestamp is not None, is_changed)


def due_time(subject: JitterSubject, occasion: Occasion, now: datetime) -> datetime:
    """When the row is due after jitter. If the row is already due earlier, the queue keeps the earlier time."""
    jitter = Jitter(settings.SYNC_JITTER_PERIOD, settings.JITTER_UPDATES, random.random)
    return jitter.due(subject, occasion, now) or now


def changed(rows: QuerySet[Any]) -> None:
    """Raise the generation of ManagedSeeds or installations, and enqueue them."""
    _schedule(rows, Occasion.UPDATE, changed=True)


@exclusive(FLEET)
def at_restart() -> None:
    for model in (ManagedSeed, ControllerInstallation):
        _schedule(model.objects.all(), Occasion.RESTART)
    ControllerInstallation.objects.filter(starts_at__gt=F("due_at")).update(starts_at=F("due_at"))
    mark_due(ControllerRegistration.objects.all())


def _schedule(rows: QuerySet[Any], occasion: Occasion, *, changed: bool = False) -> None:
    if rows.model is ManagedSeed:
        loaded = rows.only("generation", "observed_generation", "deletion_timestamp")
        subjects = {row.pk: _managed_seed_as_subject(row, changed=changed) for row in loaded}
    else:
        loaded = rows.order_by().values_list(*STANDING, named=True)
        subjects = {row.pk: installation_as_subject(row, changed=changed) for row in loaded}
    now = timezone.now()
    times = {pk: due_time(subject, occasion, now) for pk, subject in subjects.items()}
    mark_each_due(rows.model, times, changed=changed)


def for_deployment(name: str) -> None:
    mark_due(ControllerRegistration.objects.filter(deployment_name=name))
    changed(ManagedSeed.objects.filter(deployment_name=name))


def for_cluster(cluster: Cluster, **_: object) -> None:
    """Only programs written for earlier releases call this."""
    for_clusters([cluster])


def for_clusters(clusters: Sequence[Cluster], **_: object) -> None:
    if any(cluster.is_hub and cluster.synced for cluster in clusters):
        # Anything may have failed while the hub was unreachable.
        for model in (Seed, ManagedSeed, ControllerDeployment, ControllerRegistration, ControllerInstallation):
            mark_due(model.objects.filter(failures__gt=0))
    by_name = {cluster.name: cluster for cluster in clusters if not cluster.is_hub}
    seeds = Seed.objects.filter(cluster__in=by_name).select_related("cluster")
    if not (changes := {seed: by_name[str(seed.cluster_id)] for seed in seeds}):
        return
    for seed, cluster in changes.items():
        seed.report(reachability(cluster))
        notifying.for_seed(seed)
        # If a request failed while the cluster's watch stayed up, no event will say that the cluster is back.
        # The Seed reconciler probes it.
        if seed.deletion_timestamp or seed.failures or (cluster.synced and cluster.problem):
            mark_due(seed)
    registrations = ControllerRegistration.objects.filter(installations__seed__in=changes)
    mark_due(registrations, at=summary_time(Cluster.objects.count()))
    available = [seed for seed, cluster in changes.items() if not cluster.unavailable_reason]
    mark_due(ControllerInstallation.objects.filter(Q(deferred=True) | Q(failures__gt=0), seed__in=available))


def reachability(cluster: Cluster) -> Condition:
    if cluster.problem:
        return Condition.of("Reachable", False, cluster.cause, cluster.problem)
    if not cluster.synced:
        return Condition.unknown("Reachable", "Connecting")
    return Condition.of("Reachable", True, "Watching")
