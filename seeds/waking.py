"""Which rows each piece of news makes due, and when."""

import random
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models import Case, F, Q, Value, When
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.engine.conditions import Condition
from controlplane.engine.locks import DECISIONS, exclusive
from controlplane.engine.queue import in_batches, mark_due
from seeds.models import ControllerDeployment, ControllerInstallation, ControllerRegistration, ManagedSeed, Seed
from seeds.rules.jitter import Jitter, Occasion, Subject

Jittered = ManagedSeed | ControllerInstallation


def due_time(row: Jittered, occasion: Occasion, now: datetime, *, changed: bool = False) -> datetime:
    """`changed` says that its generation is about to be raised."""
    if isinstance(row, ManagedSeed):
        is_new, is_deleted = row.generation == 1 and not changed, row.deletion_timestamp is not None
    else:
        is_new, is_deleted = row.observed_generation == 0, bool(row.departure)
    # The queue itself lets an earlier due time stand.
    subject = Subject(is_new, is_deleted, changed or row.generation != row.observed_generation)
    jitter = Jitter(settings.SYNC_JITTER_PERIOD, settings.JITTER_UPDATES, random.random)
    return jitter.due(subject, occasion, now) or now


def changed(rows: Iterable[Jittered]) -> None:
    """Raise the generation of rows of one model."""
    now = timezone.now()
    schedule({row: due_time(row, Occasion.UPDATE, now, changed=True) for row in rows}, changed=True)


def schedule(times: Mapping[Any, datetime], *, changed: bool = False) -> None:
    """Give rows of one model each its own due time, in a few queries for any number. An earlier time stands."""
    now = timezone.now()
    for batch in in_batches(list(times), 2000):
        rows = type(batch[0])._default_manager
        if at_once := [row.pk for row in batch if times[row] <= now]:
            mark_due(rows.filter(pk__in=at_once), changed=changed)
        if later := [row for row in batch if times[row] > now]:
            time = Case(*(When(pk=row.pk, then=Value(times[row])) for row in later))
            rows.filter(pk__in=[row.pk for row in later]).update(
                due_at=Least(Coalesce("due_at", time), time), generation=F("generation") + int(changed)
            )


@exclusive(DECISIONS)
def at_restart() -> None:
    now = timezone.now()
    for model in (ManagedSeed, ControllerInstallation):
        schedule({row: due_time(row, Occasion.RESTART, now) for row in model.objects.order_by()})
    ControllerInstallation.objects.filter(starts_at__gt=F("due_at")).update(starts_at=F("due_at"))
    mark_due(ControllerRegistration.objects.all())


def for_deployment(name: str) -> None:
    mark_due(ControllerRegistration.objects.filter(deployment_name=name))
    changed(ManagedSeed.objects.filter(deployment_name=name))


def for_cluster(cluster: Cluster, **_: object) -> None:
    if cluster.is_hub:
        if cluster.synced:  # Anything may have failed while the hub was away.
            for model in (Seed, ManagedSeed, ControllerDeployment, ControllerRegistration, ControllerInstallation):
                mark_due(model.objects.filter(failures__gt=0))
    elif seed := Seed.objects.filter(cluster=cluster).first():
        seed.report(reachability(cluster))
        # With its watch up and a request failed, only its own probe can tell when it is back.
        if seed.deletion_timestamp or seed.failures or (cluster.synced and cluster.problem):
            mark_due(seed)
        mark_due(ControllerRegistration.objects.filter(installations__seed=seed))
        if not cluster.obstacle:
            mark_due(seed.installations.filter(Q(deferred=True) | Q(failures__gt=0)))


def reachability(cluster: Cluster) -> Condition:
    if cluster.problem:
        return Condition.of("Reachable", False, cluster.cause, cluster.problem)
    if not cluster.synced:
        return Condition.unknown("Reachable", "Connecting")
    return Condition.of("Reachable", True, "Watching")
