from collections.abc import Sequence

from django.db import models
from django.db.models import F
from django.utils import timezone

from controlplane.backoff import wait_after
from controlplane.clusters.signals import cluster_changed, clusters_changed
from controlplane.engine.db.locks import DECISIONS, exclusive
from controlplane.engine.models import Row
from controlplane.kube.errors import Unreachable
from controlplane.names import CLUSTER_LABEL, HUB


class DeletionPolicy(models.TextChoices):
    """What the apps are to do with what they put on a cluster that is being deleted."""

    CLEAN = "clean"
    KEEP = "keep"


def unavailable_reason(paused: bool, departure: str, problem: str) -> str:
    return "it is paused" if paused and not departure else problem


class Cluster(Row):
    """The hub, or a seed that has been imported."""

    name = models.CharField(max_length=63, primary_key=True)
    uid = models.CharField(max_length=64, unique=True, help_text="The uid of its kube-system namespace.")
    labels = models.JSONField(default=dict)
    # Its maintenance windows as they were written, if it has any.
    window = models.TextField(default="", db_default="")
    paused = models.BooleanField(default=False)
    # Its `DeletionPolicy` while it is being deleted, and otherwise empty.
    departure = models.CharField(max_length=16, choices=DeletionPolicy.choices, default="")
    # Changes whenever its credentials do, so that each process reads them again. They are kept in a Secret on the hub.
    credentials_version = models.CharField(max_length=64, default="")
    synced = models.BooleanField(default=False, help_text="Whether its namespaces are known and being watched.")
    # The circuit breaker: why the cluster is unreachable (as a reason code and as a sentence), how many attempts in a
    # row have failed, and when to try again.
    cause = models.CharField(max_length=63, default="")
    problem = models.TextField(default="")
    failures = models.PositiveIntegerField(default=0)
    retry_at = models.DateTimeField(null=True)
    # Whether the last event that was published about its seed was `seed.unreachable`.
    reported_unreachable = models.BooleanField(default=False, db_default=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def is_hub(self) -> bool:
        return self.name == HUB

    @property
    def all_labels(self) -> dict[str, str]:
        return dict(self.labels) | {CLUSTER_LABEL: self.name}

    @property
    def unavailable_reason(self) -> str:
        """Why no work can be done on the cluster. Empty if it is available."""
        return unavailable_reason(self.paused, self.departure, self.problem)

    @property
    def is_backing_off(self) -> bool:
        """Whether the next attempt to reach the cluster is not due yet."""
        return self.retry_at is not None and self.retry_at > timezone.now()

    def record_failure(self, error: Unreachable) -> None:
        """Failures during a backoff aren't counted, or one outage seen by five workers would open the breaker."""
        if self.problem:
            self._count_failure(error)
            return
        with exclusive(DECISIONS):  # What follows from the first failure is stored together with it.
            self._count_failure(error)
            self.cause, self.problem = error.cause, str(error)
            self.announce()

    def _count_failure(self, error: Unreachable) -> None:
        now = timezone.now()
        rows = Cluster.objects.filter(pk=self.pk)
        rows.exclude(retry_at__gt=now).update(
            cause=error.cause,
            problem=str(error),
            failures=F("failures") + 1,
            retry_at=now + wait_after(self.failures + 1),
        )
        self.retry_at = rows.values_list("retry_at", flat=True).first()

    def record_success(self) -> bool:
        """Close the breaker. Returns whether that changed anything, in which case the caller calls `announce`."""
        return self.update(cause="", problem="", failures=0, retry_at=None)

    def announce(self) -> None:
        """Tell the apps that the cluster has changed."""
        with exclusive(DECISIONS):
            send_changed([self])


def send_changed(clusters: Sequence[Cluster]) -> None:
    """`Cluster.announce` for many clusters. It takes no lock."""
    if clusters:
        clusters_changed.send(Cluster, clusters=clusters)
    for cluster in clusters:
        cluster_changed.send(Cluster, cluster=cluster)


class Namespace(models.Model):
    """A namespace as the watcher last saw it."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="namespaces")
    name = models.CharField(max_length=63)
    uid = models.CharField(max_length=64)
    labels = models.JSONField()
    terminating = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="one_namespace_of_a_name")]

    def __str__(self) -> str:
        return self.name
