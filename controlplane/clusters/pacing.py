"""Keeping the work for a whole fleet in proportion to its size."""

from datetime import datetime, timedelta

from django.utils import timezone

_FEW_CLUSTERS = 20
_DELAY_PER_CLUSTER = timedelta(milliseconds=1)


def summary_time(clusters: int) -> datetime | None:
    """When to reconcile a row that sums up this many clusters, after news from one of them. None means at once.

    Such a reconcile reads every cluster's rows, so one for each cluster's news would grow with the square of the fleet.
    With a delay that grows as the fleet does, a whole fleet's news takes the same number of reconciles at any size.
    """
    return timezone.now() + clusters * _DELAY_PER_CLUSTER if clusters > _FEW_CLUSTERS else None
