"""A source's mirrors in each cluster."""

from django.db import models

from controlplane.clusters.models import Cluster
from controlplane.engine.models import Reconciled
from controlplane.schema.teams import TeamFields
from mirrors.models.fields import choices
from mirrors.models.sources import Source
from mirrors.rules.records import MirrorState, Ownership


class FanOut(Reconciled):
    """One source's mirrors in one cluster. Each has its own lease, so a hung cluster delays no other cluster."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="fan_outs")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="fan_outs")
    # The digest of the desired state that its last complete reconcile carried out.
    digest = models.CharField(max_length=32, default="")
    # That reconcile's checkpoint: a digest of its other inputs, and the last namespace change that it saw.
    # See `controllers.fanout.scope`.
    basis = models.CharField(max_length=32, default="")
    namespaces_seen = models.PositiveBigIntegerField(default=0)
    # When the watcher saw the change of the source that is still to be carried out here. The latency metric uses it.
    news_at = models.DateTimeField(null=True)
    # A digest of the source's payload when it was last mirrored here. It tells whether a refused source has changed.
    payload_digest = models.CharField(max_length=32, default="", db_default="")
    # The source's resourceVersion that its last reconcile worked from, unless the source's row had that version.
    # See `controllers.fanout.shared_reads`.
    source_version = models.CharField(max_length=64, default="", db_default="")
    # Whether its next reconcile is to adopt the unmanaged objects that already have their mirror's payload.
    takes_back = models.BooleanField(default=False, db_default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "cluster"], name="one_fan_out_to_a_cluster")]

    def __str__(self) -> str:
        return f"{self.source} on {self.cluster_id}"


class Mirror(models.Model):
    """One copy, with the columns of `Record`. The watcher writes `doubts`, and the fan-out's reconciler the rest."""

    fan_out = models.ForeignKey(FanOut, models.CASCADE, related_name="mirrors", db_index=False)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    state = models.CharField(max_length=16, choices=choices(MirrorState), default=MirrorState.PENDING.value)
    reason = models.TextField(default="")
    reason_code = models.CharField(max_length=32, default="")
    # The `Ownership` of the object that has this namespace and name, and that object's uid and resourceVersion.
    occupant = models.CharField(max_length=16, default=Ownership.UNKNOWN.value)
    uid = models.CharField(max_length=64, default="")
    version = models.CharField(max_length=64, default="")
    # The mirror's `copied` and `on-delete` annotations.
    copied = models.TextField(default="")
    on_delete = models.CharField(max_length=16, default="delete")
    # Digests of the content that was written, and of the payload as the API server stored it, with its defaults.
    digest = models.CharField(max_length=32, default="")
    stored_digest = models.CharField(max_length=32, default="")
    # Nobody else has added anything to the object, so a PUT that replaces it loses nothing.
    plain = models.BooleanField(default=False)
    # The cluster has added something to the payload that a write must keep.
    has_additions = models.BooleanField(default=False)
    # The row was rebuilt from the object's marks, and its namespace has not been a target since.
    found = models.BooleanField(default=False)
    # The row is dirty while these two differ. The watcher or a manual sync increments `doubts`, and a reconcile that
    # has read the object copies the value it started with into `doubts_settled`.
    doubts = models.PositiveBigIntegerField(default=0)
    doubts_settled = models.PositiveBigIntegerField(default=0)
    # The backoff: failures in a row, when to try again, and the fan-out's generation at the last failure.
    failures = models.PositiveIntegerField(default=0)
    retry_at = models.DateTimeField(null=True)
    failed_generation = models.PositiveBigIntegerField(default=0)
    # How often drift was repaired in the window that ends at `repairs_until`.
    repairs = models.PositiveIntegerField(default=0)
    repairs_until = models.DateTimeField(null=True)
    written_at = models.DateTimeField("last written", null=True)
    # A digest of the data alone, and its last `DataChange` if that change asked for consumers to be restarted.
    data_digest = models.CharField(max_length=40, default="", db_default="")
    changed_version = models.PositiveBigIntegerField(default=0, db_default=0)
    changed_at = models.DateTimeField(null=True)
    # Under the option `rollout`, the revision that was last written. The Rotation reconciler writes the columns below.
    revision = models.PositiveIntegerField(null=True)
    # The revision that a wave or a rollback gave the mirror, and whether it was a rollback.
    assigned = models.PositiveIntegerField(null=True)
    is_rollback = models.BooleanField(default=False, db_default=False)
    # Whether its writes already failed before that, and whether it has been healthy or failed since.
    was_failing = models.BooleanField(default=False, db_default=False)
    settled = models.BooleanField(default=False, db_default=False)
    # Its `changed_version` when it left the good revision. Until that changes, no restart says anything of the rollout.
    changed_before = models.PositiveBigIntegerField(default=0, db_default=0)
    # When the healthTimeout began to run. Null while the mirror is healthy.
    unhealthy_since = models.DateTimeField(null=True)

    team_fields = TeamFields("fan_out__source__namespace", "namespace")

    class Meta:
        ordering = ["namespace", "name", "pk"]
        constraints = [models.UniqueConstraint(fields=["fan_out", "namespace", "name"], name="one_mirror_in_a_place")]
        indexes = [models.Index(fields=["namespace", "name"]), models.Index(fields=["state", "fan_out"])]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name} on {self.fan_out.cluster_id}"

    @property
    def paused(self) -> bool:
        """Whether an operator has paused this one mirror."""
        return [self.fan_out.cluster_id, self.namespace] in self.fan_out.source.paused_mirrors
