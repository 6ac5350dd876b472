from collections.abc import Mapping

from django.db import models, transaction
from django.utils import timezone
from django.utils.functional import cached_property

from controlplane.clusters.models import Cluster, DeletionPolicy
from controlplane.console.models import Document
from controlplane.delivery.models import RolloutRow
from controlplane.engine.conditions import Condition
from controlplane.engine.db.locks import DECISIONS
from controlplane.engine.models import Conditioned, Reconciled, Row
from controlplane.kube import objects as kube
from controlplane.kube.objects import KindName, ObjectKey
from controlplane.rollout.state import HealthStatus, RolloutProgress
from controlplane.schema.teams import TeamFields
from seeds.rules.discovery.standing import DiscoveryState
from seeds.rules.release_spec import Placement, ReleaseSpec
from seeds.rules.schemas.controllers import RegistrationSpec, SeedStrategy
from seeds.rules.secret_digests import identities
from seeds.rules.seed_view import SeedView, dig


class Finalized(Document):
    """A document whose row outlasts its deletion until everything that depends on the document is cleaned up."""

    deletion_timestamp = models.DateTimeField("deleted", null=True, editable=False)

    class Meta(Document.Meta):
        abstract = True

    def mark_deleted(self) -> None:
        self.update(deletion_timestamp=self.deletion_timestamp or timezone.now())


class Chart(models.Model):
    """A packed chart. Each chart is fetched once and stored, so a rollback needs no network."""

    # Where the chart came from: a URL with a version, or the digest of a chart that was inside a document.
    origin = models.CharField(max_length=1400, unique=True)
    digest = models.CharField(max_length=64)
    name = models.CharField(max_length=200)
    version = models.CharField(max_length=200)
    archive = models.BinaryField()
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class ControllerDeployment(Finalized, Reconciled):
    """A chart and its values. Its reconciler fetches the chart if that is in an OCI registry."""

    chart = models.ForeignKey(Chart, models.PROTECT, null=True, related_name="deployments")
    # Where to fetch the chart from, in the form of `Chart.origin`. `chart` is null until the fetch has succeeded.
    origin = models.CharField(max_length=1400, default="")
    # The manifest's values, valuesFrom and injectGardenerValues, so that reading them doesn't load a large rawChart.
    layer = models.JSONField(default=dict)

    class Meta(Finalized.Meta):
        verbose_name = "deployment"

    @property
    def blocked_by(self) -> list[str]:
        """If this deployment is being deleted, the sorted names of the documents that still reference it."""
        return sorted(row.name for row in self.referrers()) if self.deletion_timestamp else []

    def referrers(self) -> "list[ControllerRegistration | ManagedSeed]":
        return [
            *ControllerRegistration.objects.filter(deployment_name=self.name),
            *ManagedSeed.objects.filter(deployment_name=self.name),
        ]


class Referrer(Finalized, Reconciled, Conditioned):
    """A document that references a ControllerDeployment, to have its chart installed."""

    deployment_name = models.CharField(max_length=253, default="", db_index=True)
    # A `SecretDigest` for each Secret key in `valuesFrom`, so that a changed value makes a new revision.
    secret_digests = models.JSONField(default=dict)

    class Meta(Finalized.Meta):
        abstract = True


class ManagedSeed(Referrer):
    """Creates and maintains the Seed of its name, and can install a gardenlet chart on that Seed."""

    class Meta(Referrer.Meta):
        verbose_name = "managed seed"


class Seed(Finalized, Reconciled, Conditioned):
    """A cluster to manage. Its `Cluster`, of the same name, exists once it has been imported."""

    managed_by = models.OneToOneField(ManagedSeed, models.PROTECT, null=True, related_name="seed")
    cluster = models.OneToOneField(Cluster, models.SET_NULL, null=True, related_name="seed")
    # The document that selectors and charts see. If the Seed is managed, this comes from the ManagedSeed, so a
    # direct edit of `manifest` has no effect.
    effective = models.JSONField(default=dict)
    paused = models.BooleanField(default=False)
    # The deletion policy: whether releases and mirrors are removed or kept. Empty until the Seed is deleted.
    departure = models.CharField(max_length=16, choices=DeletionPolicy.choices, default="")
    # Whether the deletion goes ahead without cleaning up if the cluster can't be reached.
    forced = models.BooleanField(default=False)
    # A keyed digest of the bootstrap credentials that were last imported, so that an auto-import Secret which is
    # kept after the import isn't imported again.
    imported_offer = models.CharField(max_length=32, default="")
    # The hub's namespace in which the auto-import Secret is expected.
    import_namespace = models.CharField(max_length=63, db_index=True)
    # Whether it was imported for mirrors only, so that registrations skip it. Its credentials Secret says so.
    mirrors_only = models.BooleanField(default=False, db_default=False)
    # Whether its token is the one that the user gave, which is never renewed. Its credentials Secret says that too.
    keeps_credentials = models.BooleanField(default=False, db_default=False)
    # The `Expiry` of its stored token. Null if there is none, or if the token doesn't say.
    token_expires_at = models.DateTimeField(null=True)
    token_warn_at = models.DateTimeField(null=True)

    # Its actions reach its cluster, and the mirrors there.
    decision_lock = DECISIONS

    class Meta(Finalized.Meta):
        verbose_name = "seed"

    @property
    def labels(self) -> dict[str, str]:
        return dict(dig(self.manifest, "metadata", "labels"))

    @property
    def view(self) -> SeedView:
        return SeedView.of(self.effective)

    @property
    def unavailable_reason(self) -> str:
        """Why no work can be done on this seed. Empty if it is available."""
        if not self.cluster:
            return "it is not imported yet"
        return self.cluster.unavailable_reason

    @transaction.atomic
    def report(self, *conditions: Condition) -> bool:
        """The reconciler and the cluster's watch both set conditions, so merge into the stored ones under a lock."""
        stored = Seed.objects.filter(pk=self.pk).select_for_update(no_key=True).values_list("conditions", flat=True)
        self.conditions = stored.first() or []
        return super().report(*conditions)


class ControllerRegistration(Referrer):
    """Says which seeds get a deployment, and how a change reaches them. Its reconciler advances the rollout."""

    good = models.ForeignKey(
        "Revision", models.SET_NULL, null=True, related_name="+", verbose_name="last good revision"
    )
    # State from an exported document that has yet to be applied: the seeds in `paused_on`, and a stopped `rollout`.
    restoring = models.JSONField(default=dict)
    # `CatchUp.had`: for each seed that has yet to be healthy on `good`, by name, the number of the revision it had.
    catching_up = models.JSONField(default=dict, db_default={})
    # The keys in `secret_digests` whose values have changed since the newest revision was made.
    rotated_keys = models.JSONField(default=list, db_default=[])
    # Whether the hub may hold values of this registration's revisions. The row isn't deleted while it does.
    has_stored_values = models.BooleanField(default=False, db_default=False)

    team_fields = TeamFields(registration="name")

    class Meta(Referrer.Meta):
        verbose_name = "registration"

    @property
    def spec(self) -> RegistrationSpec:
        return RegistrationSpec.model_validate(self.manifest["spec"])

    @property
    def value_ids(self) -> dict[str, str]:
        """Like `Revision.value_ids`, for the values that the Secrets held when they were last read."""
        return identities(self.secret_digests)


class Revision(models.Model):
    """A snapshot of a chart, values, overrides and placement. It never changes."""

    # Null for a revision of a ManagedSeed's gardenlet.
    registration = models.ForeignKey(ControllerRegistration, models.CASCADE, null=True, related_name="revisions")
    number = models.PositiveIntegerField()
    chart = models.ForeignKey(Chart, models.PROTECT, related_name="revisions")
    # A `ReleaseSpec` as JSON.
    snapshot = models.JSONField()
    # `content_digest` covers the chart and the snapshot. `digest` also covers the values from Secrets.
    content_digest = models.CharField(max_length=32)
    digest = models.CharField(max_length=32)
    # For each Secret key, the id of its value in the `ValueStore`, or "" if the key was missing.
    value_ids = models.JSONField(default=dict, db_default={})
    # Set if this revision brings a Secret's new value with the last good chart and values, because the revision that
    # the documents declare was halted or rolled back. This points to that stopped revision.
    instead_of = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["registration", "number"], name="one_revision_of_a_number")]

    def __str__(self) -> str:
        return str(self.number)

    @cached_property
    def release_spec(self) -> ReleaseSpec:
        return ReleaseSpec(**self.snapshot)

    @property
    def declared(self) -> "Revision":
        """The revision with the chart and values that the documents had when this revision was made."""
        return self.instead_of or self

    def keys_differing_from(self, value_ids: Mapping[str, str]) -> list[str]:
        """The Secret keys for which `value_ids` has another value than this revision."""
        return sorted(key for key, own in self.value_ids.items() if value_ids.get(key, own) != own)


class Rollout(RolloutRow):
    """The rollout of one revision across the fleet."""

    registration = models.ForeignKey(ControllerRegistration, models.CASCADE, related_name="rollouts")
    revision = models.OneToOneField(Revision, models.CASCADE, related_name="rollout")
    # The last good revision at the time when this rollout started.
    previous = models.ForeignKey(Revision, models.SET_NULL, null=True, related_name="+")

    team_fields = TeamFields(registration="registration__name")

    def __str__(self) -> str:
        return f"{self.registration} revision {self.revision}"

    @property
    def number(self) -> int:
        return self.revision.number

    @property
    def previous_number(self) -> int | None:
        return self.previous.number if self.previous else None

    @property
    def strategy(self) -> SeedStrategy | None:
        return self.registration.spec.deployment.rollout

    @property
    def siblings(self) -> "models.QuerySet[Rollout]":
        return self.registration.rollouts.all()

    @property
    def closed_reason(self) -> str:
        return "its registration is being deleted" if self.registration.deletion_timestamp else ""

    @property
    def can_undo_adoptions(self) -> bool:
        # `previous` is also null once that revision has been deleted for its age. So has the adopting revision by then.
        stored = self.registration.revisions.values("number")
        return not self.previous_id and self.registration.installations.filter(adopted_in__in=stored).exists()

    def progress(self, good: Revision | None) -> RolloutProgress:
        return self.progress_from(good.number if good else None)


class ControllerInstallation(Reconciled, Conditioned):
    """One Helm release on one seed. Without a registration, it is the gardenlet of the seed's ManagedSeed."""

    registration = models.ForeignKey(ControllerRegistration, models.CASCADE, null=True, related_name="installations")
    seed = models.ForeignKey(Seed, models.CASCADE, related_name="installations")
    paused = models.BooleanField(default=False)
    # The deletion policy: whether the release is uninstalled or kept. Empty while the release is wanted.
    departure = models.CharField(max_length=16, choices=DeletionPolicy.choices, default="")

    # The desired revision. Helm doesn't start on it before `starts_at`.
    target = models.ForeignKey(Revision, models.SET_NULL, null=True, related_name="+")
    starts_at = models.DateTimeField(null=True)
    # The revision that the reconciler last started to apply. `verdict` and `message` are about this revision.
    begun = models.ForeignKey(Revision, models.SET_NULL, null=True, related_name="+")
    # The last revision that Helm applied successfully.
    revision = models.ForeignKey(Revision, models.SET_NULL, null=True, related_name="+")
    # Whether a rollback assigned `target`. A rollback ignores maintenance windows and jitter.
    urgent = models.BooleanField(default=False)
    # A `Hold`: why the reconciler doesn't start on `target`. Empty if nothing stops it.
    hold = models.CharField(max_length=16, default="")
    # The health, as a `HealthStatus`.
    verdict = models.CharField(max_length=16, default=HealthStatus.PROGRESSING.value)
    message = models.TextField(default="")
    # Whether the release has been healthy or failed at least once since it started on `begun`.
    landed = models.BooleanField(default=False)
    # When the healthTimeout began to run. Null while the release is healthy.
    unhealthy_since = models.DateTimeField(null=True)
    # Whether an operator has allowed the upgrade of a release that was found with other content.
    approved = models.BooleanField(default=False)
    # Whether a reconcile was put off because the seed is unavailable. The row is enqueued when the seed returns.
    deferred = models.BooleanField(default=False)
    # The drift that is left unrepaired, in words: the registration has `drift: Report`, or the next repair must wait.
    drift = models.TextField(default="", db_default="")
    # The number of the revision that took over someone else's release, while that release can still be returned to.
    adopted_in = models.PositiveIntegerField(null=True)
    # Whether the release has yet to be healthy since it was taken over.
    adopting = models.BooleanField(default=False, db_default=False)
    # Whether an admin has asked to take over an unmarked release if it already has the desired chart and values.
    takes_back = models.BooleanField(default=False, db_default=False)

    # The [namespace, name] of each release that this installation has or may have created. The last is the current one.
    placed = models.JSONField(default=list)
    # A digest of the desired state that Helm was last given, and the number and resourceVersion of the release
    # record that Helm then wrote.
    applied = models.CharField(max_length=32, default="")
    helm_revision = models.PositiveIntegerField(default=0)
    helm_record_version = models.CharField(max_length=64, default="")
    # By release, the ids of mirrorplane's runs of Helm. See `seeds.controllers.installation.recovery`.
    helm_runs = models.JSONField(default=dict, db_default={})
    # When all of the release's objects were last read. In between, only the dirty objects are read.
    checked_at = models.DateTimeField(null=True)
    # Backoff after Helm fails, and the limit on repairs. See `seeds.controllers.installation.backoff`.
    helm_failures = models.PositiveIntegerField(default=0)
    retry_at = models.DateTimeField(null=True)
    failed_generation = models.PositiveBigIntegerField(default=0)
    repairs = models.PositiveIntegerField(default=0)
    repairs_until = models.DateTimeField(null=True)

    team_fields = TeamFields(registration="registration__name")

    class Meta:
        verbose_name = "installation"
        ordering = ["registration__name", "seed__name"]
        constraints = [
            models.UniqueConstraint(fields=["registration", "seed"], name="one_installation_on_a_seed"),
            models.UniqueConstraint(
                fields=["seed"], condition=models.Q(registration=None), name="one_gardenlet_on_a_seed"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.registration or 'gardenlet'} on {self.seed}"

    @property
    def placements(self) -> list[Placement]:
        return [Placement(*pair) for pair in self.placed]

    @property
    def is_handed_back(self) -> bool:
        """Whether a rollback has undone the adoption of the release, or is to undo it."""
        return self.urgent and self.target_id is None

    @property
    def unavailable_reason(self) -> str:
        return "it is paused" if self.paused else self.seed.unavailable_reason


class ReleaseObject(Row):
    """One object of a release. The watcher writes `doubts`, and the installation's reconciler all other fields."""

    installation = models.ForeignKey(ControllerInstallation, models.CASCADE, related_name="inventory")
    kind = models.CharField(max_length=400)
    plural = models.CharField(max_length=63)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253, db_index=True)
    version = models.CharField(max_length=64, default="")
    # A keyed digest of the object without its status, from when the API server last found no drift in it.
    shape = models.CharField(max_length=32, default="")
    # The health, as a `HealthStatus`.
    verdict = models.CharField(max_length=16, default=HealthStatus.PROGRESSING.value)
    message = models.TextField(default="")
    # The dirty flag, as two counters. A watch event raises `doubts`, and a reconcile copies the value that it saw
    # to `doubts_settled`. The object is dirty while they differ, so an event during a reconcile isn't lost.
    doubts = models.PositiveBigIntegerField(default=1)
    doubts_settled = models.PositiveBigIntegerField(default=0)

    class Meta:
        ordering = ["kind", "namespace", "name"]

    def __str__(self) -> str:
        return f"{self.served.kind} {self.object_key}"

    @property
    def object_key(self) -> ObjectKey:
        return ObjectKey(self.namespace, self.name)

    @property
    def served(self) -> kube.Kind:
        name = KindName.parse(self.kind)
        return kube.Kind(name.kind, name.version, name.group, plural=self.plural, namespaced=bool(self.namespace))


class Discovery(Reconciled):
    """The search for Argo CD's and Cluster API's clusters. There is one row while MIRRORPLANE_DISCOVER is set."""

    class Meta:
        verbose_name = "discovery"
        verbose_name_plural = "discoveries"

    def __str__(self) -> str:
        return "of clusters"


class DiscoveredCluster(Row):
    """A cluster that Argo CD or Cluster API has in the hub, or had when its seed was made."""

    # An `Origin`, such as `argocd:argocd/cluster-eu-1`.
    origin = models.CharField(max_length=330, unique=True)
    # The seed whose ManagedSeed names `origin`, and the name that this seed has or would have.
    seed = models.ForeignKey(Seed, models.SET_NULL, null=True, related_name="discovered")
    seed_name = models.CharField(max_length=63, default="")
    # Whether the cluster has or had a seed. If so, it gets no new one until an admin asks.
    had_seed = models.BooleanField(default=False)
    state = models.CharField(
        max_length=16, choices=[(each.value, each.value) for each in DiscoveryState], default="waiting"
    )
    reason = models.TextField(default="")
    # The labels that its seed is to have, when they last changed, and when they last uninstalled without approval.
    labels = models.JSONField(default=dict)
    relabelled_at = models.DateTimeField(default=timezone.now)
    uninstalled_at = models.DateTimeField(null=True)
    # The uid of its kube-system namespace. Null until the cluster is asked, and empty if it didn't say.
    cluster_uid = models.CharField(max_length=64, null=True)  # noqa: DJ001
    # Keyed digests of its labels and options, of its credentials, and of where those lead.
    metadata_digest = models.CharField(max_length=32, default="")
    credentials_digest = models.CharField(max_length=32, default="")
    endpoint_digest = models.CharField(max_length=32, default="")
    # While its seed has this `imported_offer`, the seed is to be imported again. Any import ends that.
    superseded_offer = models.CharField(max_length=32, null=True)  # noqa: DJ001

    class Meta:
        verbose_name = "discovered cluster"
        ordering = ["origin"]

    def __str__(self) -> str:
        return self.origin

    def import_again(self) -> None:
        """Takes effect at its seed's next reconcile."""
        if self.seed:
            self.update(superseded_offer=self.seed.imported_offer)
