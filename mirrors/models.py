from enum import StrEnum

from django.db import models

from controlplane.clusters.models import Cluster
from controlplane.console.models import Document
from controlplane.engine.models import Reconciled
from controlplane.kube import objects as kube
from controlplane.kube.objects import KindName, Place
from mirrors.rules.documents import PolicySpec, SourceSpec
from mirrors.rules.intent import Mode, Standing
from mirrors.rules.policy import Policy
from mirrors.rules.records import MirrorState, Occupant
from mirrors.rules.summary import SourceState


def _choices(values: type[StrEnum]) -> list[tuple[str, str]]:
    return [(value.value, value.value) for value in values]


class KindState(StrEnum):
    NOT_REGISTERED = "not-registered"
    SOURCE_ONLY = "source-only"
    FULLY_REGISTERED = "fully-registered"


class Catalog(Reconciled):
    """The one row whose reconcile compares what the hub serves with what the policies grant."""

    # Discovery trails a CRD's change by a moment, so it is read again until then.
    unsettled_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return "the catalog of kinds"


class Kind(Reconciled):
    """A kind of object, whichever of its versions is in use."""

    identity = models.CharField(max_length=400, unique=True)
    name = models.CharField(max_length=400, db_index=True)
    granted = models.BooleanField(default=False)
    # The catalog sets one of these two: how to reach its objects, or why there is no way.
    plural = models.CharField(max_length=63, default="")
    obstacle = models.TextField(default="")
    state = models.CharField(max_length=16, choices=_choices(KindState), default=KindState.NOT_REGISTERED.value)
    reason = models.TextField(default="")
    # Whether it has had a source or a mirror since it was registered.
    in_use = models.BooleanField(default=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def served(self) -> kube.Kind:
        name = KindName.parse(self.name)
        return kube.Kind(name.kind, name.version, name.group, plural=self.plural)


class Source(Reconciled):
    """An object in the hub that is to be copied. Its reconcile sees to the object itself, and directs its fan-outs."""

    kind = models.ForeignKey(Kind, models.PROTECT, related_name="sources")
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253, db_index=True)
    state = models.CharField(
        max_length=16, choices=_choices(SourceState), default=SourceState.PENDING.value, db_index=True
    )
    reason = models.TextField(default="")
    # See `Standing`.
    known = models.BooleanField(default=True)
    paused = models.BooleanField(default=False)
    disowned = models.BooleanField(default=False)
    # Its `Intent` as of `version`.
    version = models.CharField(max_length=64, default="")
    mode = models.CharField(max_length=16, default=Mode.WAIT.value)
    cause = models.TextField(default="")
    options = models.JSONField(default=dict)
    digest = models.CharField(max_length=32, default="")
    # Why the object could not be read or written the last time.
    trouble = models.TextField(default="")
    # What the cluster has been told: the sync-status annotation (null if it gets none), and the last Warning Event.
    published = models.TextField(null=True)  # noqa: DJ001
    announced = models.TextField(default="")

    class Meta:
        ordering = ["namespace", "name", "pk"]
        constraints = [models.UniqueConstraint(fields=["namespace", "name", "kind"], name="one_source_of_an_object")]

    def __str__(self) -> str:
        return f"{self.kind} {self.place}"

    @property
    def place(self) -> Place:
        return Place(self.namespace, self.name)

    @property
    def standing(self) -> Standing:
        declared = self.declaration.spec.options if hasattr(self, "declaration") else None
        return Standing(declared, self.known, self.paused, self.disowned)


class FanOut(Reconciled):
    """One source's mirrors in one cluster. Claiming this, and not the source, keeps a hung cluster to itself."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="fan_outs")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="fan_outs")
    # The intent that its last whole pass carried out.
    digest = models.CharField(max_length=32, default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "cluster"], name="one_fan_out_to_a_cluster")]

    def __str__(self) -> str:
        return f"{self.source} on {self.cluster_id}"


class Mirror(models.Model):
    """One copy. Its columns are those of `Record`. The watcher writes `doubts`, and its fan-out all the rest."""

    fan_out = models.ForeignKey(FanOut, models.CASCADE, related_name="mirrors", db_index=False)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    state = models.CharField(max_length=16, choices=_choices(MirrorState), default=MirrorState.PENDING.value)
    reason = models.TextField(default="")
    occupant = models.CharField(max_length=16, default=Occupant.UNKNOWN.value)
    uid = models.CharField(max_length=64, default="")
    version = models.CharField(max_length=64, default="")
    copied = models.TextField(default="")
    on_delete = models.CharField(max_length=16, default="delete")
    digest = models.CharField(max_length=32, default="")
    stored_digest = models.CharField(max_length=32, default="")
    found = models.BooleanField(default=False)
    doubts = models.PositiveBigIntegerField(default=0)
    doubts_settled = models.PositiveBigIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0)
    retry_at = models.DateTimeField(null=True)
    failed_generation = models.PositiveBigIntegerField(default=0)
    repairs = models.PositiveIntegerField(default=0)
    repairs_until = models.DateTimeField(null=True)
    written_at = models.DateTimeField("last written", null=True)

    class Meta:
        ordering = ["namespace", "name", "pk"]
        constraints = [models.UniqueConstraint(fields=["fan_out", "namespace", "name"], name="one_mirror_in_a_place")]
        indexes = [models.Index(fields=["namespace", "name"]), models.Index(fields=["state", "fan_out"])]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name} on {self.fan_out.cluster_id}"


class MirrorPolicy(Document):
    class Meta(Document.Meta):
        verbose_name = "policy"
        verbose_name_plural = "policies"

    @property
    def policy(self) -> Policy:
        return PolicySpec.model_validate(self.manifest["spec"]).policy


class MirrorSource(Document):
    # Null only inside the transaction that applies it.
    source = models.OneToOneField(Source, models.PROTECT, null=True, related_name="declaration")

    class Meta(Document.Meta):
        verbose_name = "declared source"

    @property
    def spec(self) -> SourceSpec:
        return SourceSpec.model_validate(self.manifest["spec"])
