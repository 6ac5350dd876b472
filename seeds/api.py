import json
from typing import Any

from django.db.models import Prefetch, QuerySet
from django.utils.functional import cached_property
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import decorators, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.clusters.credentials import Credentials
from controlplane.clusters.hub import hub_uid
from controlplane.console.models import Role
from controlplane.documents.errors import Invalid, TooLarge
from controlplane.documents.object_diffs import DiffOptions
from controlplane.web.api.lists import BooleanFilter, check_parameters
from controlplane.web.api.resources import (
    DocumentResource,
    DocumentSerializer,
    ManifestPart,
    Resource,
    if_match,
    parameters_of,
)
from controlplane.web.api.rollouts import PROGRESS_FIELDS, RolloutResource
from controlplane.web.api.schema import ObjectDiffSerializer
from seeds import actions
from seeds.controllers.former_hubs import former_hubs
from seeds.controllers.seed.importing import FINAL_REASONS
from seeds.controllers.seed.options import ImportOptions
from seeds.controllers.waiting import waiting_for
from seeds.discovery.api import DiscoveredClusters
from seeds.documents import hooks
from seeds.documents.adding import Addition
from seeds.models import (
    Chart,
    ControllerDeployment,
    ControllerInstallation,
    ControllerRegistration,
    ManagedSeed,
    Referrer,
    Rollout,
    Seed,
)
from seeds.preview import subjects
from seeds.preview.diffs import diffs_of
from seeds.reporting import states
from seeds.reporting.report import seeds_in
from seeds.reporting.rollout import wave_views

# As much as a Secret can hold.
_MOST_IMPORT_BYTES = 2**20


class ConditionSerializer(serializers.Serializer[Any]):
    type = serializers.CharField()
    status = serializers.ChoiceField(["True", "False", "Unknown"])
    reason = serializers.CharField()
    message = serializers.CharField()


class SeedSerializer(DocumentSerializer):
    spec = ManifestPart()
    labels = serializers.DictField(child=serializers.CharField(), read_only=True)
    state = serializers.SerializerMethodField()
    reason = serializers.SerializerMethodField()
    conditions = ConditionSerializer(many=True, read_only=True)

    class Meta:
        model = Seed
        fields = [
            "name", "metadata", "spec", "labels", "state", "reason", "paused", "deletion_timestamp", "conditions",
            "mirrors_only", "keeps_credentials", "token_expires_at",
        ]  # fmt: skip

    @extend_schema_field(serializers.ChoiceField(states.SEED_STATES))
    def get_state(self, seed: Seed) -> str:
        return states.of_seed(seed)[0]

    def get_reason(self, seed: Seed) -> str:
        return states.of_seed(seed)[1]


class SeedFilters(filters.FilterSet):  # type: ignore[misc]
    name = filters.CharFilter()
    state = filters.ChoiceFilter(
        choices=[(state, state) for state in states.SEED_STATES],
        method=lambda seeds, _name, state: seeds.filter(seeds_in(state)),
    )
    paused = BooleanFilter()


class WaitingSerializer(serializers.Serializer[Any]):
    waiting = serializers.ListField(child=serializers.CharField())


class ImportParameters(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField(default=False, help_text="check all but `data`, and change nothing")
    mirrors_only = serializers.BooleanField(default=False, help_text="no charts, and only the rights for mirrors")
    with_charts = serializers.BooleanField(default=False, help_text="needed to undo an earlier mirrors_only")
    keep_credentials = serializers.BooleanField(default=False, help_text="use the token as it is, and never renew it")
    cluster_uid = serializers.CharField(default="", help_text="of its kube-system, to refuse a duplicate at once")


class ImportSerializer(serializers.Serializer[Any]):
    labels = serializers.DictField(child=serializers.CharField(allow_blank=True, trim_whitespace=False), default=dict)
    data = serializers.DictField(  # type: ignore[assignment]
        child=serializers.CharField(), default=dict, help_text="the auto-import Secret's data, in base64"
    )


class ImportStartedSerializer(serializers.Serializer[Any]):
    hub_uid = serializers.CharField(help_text="the ServiceAccount on the seed is named for it")
    secret = serializers.CharField(required=False, help_text="the Secret that would be written; only in a dry run")
    cluster_uid = serializers.CharField(required=False, help_text="of the seed's present cluster; only in a dry run")
    former_hubs = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="whose accounts are to go; only in a dry run"
    )
    id = serializers.CharField(required=False, help_text="names this import; not in a dry run")
    failures = serializers.IntegerField(required=False, help_text="of the seed's reconciles so far")


class ImportProgressSerializer(serializers.Serializer[Any]):
    imported = serializers.CharField(help_text="the id of the last import that succeeded")
    reachable = serializers.BooleanField()
    refused = serializers.BooleanField(help_text="whether the import has failed, and won't be tried again")
    failures = serializers.IntegerField(help_text="of the seed's reconciles, in a row")
    cause = serializers.CharField()


def _import_body(request: Request) -> dict[str, Any]:
    """The body holds credentials, so no error quotes it."""
    content = request.stream.read(_MOST_IMPORT_BYTES + 1) if request.stream else b""
    if len(content) > _MOST_IMPORT_BYTES:
        raise TooLarge("the body is over 1 MiB, which no Secret can hold")
    try:
        body = ImportSerializer(data=json.loads(content or b"{}"))
    except (RecursionError, ValueError):
        body = None
    if not body or not body.is_valid() or not body.initial_data.keys() <= body.fields.keys():
        raise Invalid.at("", "", "expected JSON with only `labels` and `data`, each a mapping of texts")
    return dict(body.validated_data)


class Seeds(DocumentResource):
    """The clusters that mirrorplane manages."""

    kind = hooks.SEEDS
    serializer_class = SeedSerializer
    filterset_class = SeedFilters
    manual_actions = actions.SEED_ACTIONS

    @extend_schema(responses=WaitingSerializer)
    @decorators.action(["get"], detail=True)
    def waiting(self, request: Request, name: str) -> Response:
        """What will be done on a seed that is paused or can't be reached, once it is back."""
        check_parameters(request, [])
        return Response({"waiting": [each.text for each in waiting_for(self.get_object())]})

    @extend_schema(
        parameters=[ImportParameters], request={"application/json": ImportSerializer}, responses=ImportStartedSerializer
    )
    @decorators.action(["post"], detail=True, url_path="import", reader=Role.ADMIN, filterset_class=None)
    def start_import(self, request: Request, name: str) -> Response:
        """What `seed add` calls: declare the seed if it is new, add the labels, and write its auto-import Secret."""
        parameters = ImportParameters(data=request.query_params.dict())
        check_parameters(request, list(parameters.fields))
        parameters.is_valid(raise_exception=True)
        given, body = parameters.validated_data, _import_body(request)
        options = ImportOptions(given["mirrors_only"], given["keep_credentials"])
        addition = Addition(
            name, request.user, body["labels"], options, given["with_charts"], given["cluster_uid"], if_match(request)
        )
        if given["dry_run"]:
            seed = addition.check()
            uid = seed.cluster.uid if seed and seed.cluster else ""
            checked = {"secret": str(addition.secret_key(seed)), "cluster_uid": uid, "former_hubs": former_hubs()}
            return Response({"hub_uid": hub_uid(), **checked})
        credentials = Credentials.from_secret(body)
        if credentials.certificate:
            raise Invalid.at("", "data", "expected a token; a client certificate is never stored")
        started = addition.start(credentials)
        return Response({"hub_uid": hub_uid(), "id": started, "failures": self.get_object().failures})

    @extend_schema(responses=ImportProgressSerializer)
    @start_import.mapping.get
    def import_progress(self, request: Request, name: str) -> Response:
        """How far the seed's import is. For admins only."""
        check_parameters(request, [])
        seed = self.get_object()
        imported, reachable = seed.condition("Imported"), seed.condition("Reachable")
        return Response(
            {
                "imported": seed.imported_offer,
                "reachable": reachable.is_true,
                "refused": imported.reason in FINAL_REASONS and seed.observed_generation == seed.generation,
                "failures": seed.failures,
                "cause": imported.message if imported.is_false else seed.error or reachable.message,
            }
        )


class ManagedSeedSerializer(DocumentSerializer):
    spec = ManifestPart()
    conditions = ConditionSerializer(many=True, read_only=True)

    class Meta:
        model = ManagedSeed
        fields = [
            "name",
            "metadata",
            "spec",
            "generation",
            "observed_generation",
            "due_at",
            "deletion_timestamp",
            "conditions",
        ]


class ManagedSeeds(DocumentResource):
    """Each ManagedSeed creates and maintains the Seed of its name."""

    kind = hooks.MANAGED_SEEDS
    serializer_class = ManagedSeedSerializer
    manual_actions = actions.MANAGED_SEED_ACTIONS


class DeploymentSerializer(DocumentSerializer):
    helm = ManifestPart()
    type = ManifestPart()
    providerConfig = ManifestPart()  # noqa: N815
    blocked_by = serializers.SerializerMethodField()

    class Meta:
        model = ControllerDeployment
        fields = ["name", "metadata", "helm", "type", "providerConfig", "error", "deletion_timestamp", "blocked_by"]

    def get_blocked_by(self, deployment: ControllerDeployment) -> list[str]:
        return [row.name for row in self._referrers.get(deployment.name, ())]

    @cached_property
    def _referrers(self) -> dict[str, list[Referrer]]:
        """The referrers of all deleted deployments, queried once for a whole list."""
        return states.referrers(ControllerDeployment.objects.exclude(deletion_timestamp=None).values("name"))


class Deployments(DocumentResource):
    """Charts with their values."""

    kind = hooks.DEPLOYMENTS
    serializer_class = DeploymentSerializer


class RegistrationSerializer(DocumentSerializer):
    spec = ManifestPart()
    good_revision = serializers.IntegerField(source="good.number", allow_null=True, read_only=True)
    conditions = ConditionSerializer(many=True, read_only=True)

    class Meta:
        model = ControllerRegistration
        fields = ["name", "metadata", "spec", "good_revision", "deletion_timestamp", "conditions"]


class Registrations(DocumentResource):
    """Which seeds get a deployment, and how a change reaches them."""

    kind = hooks.REGISTRATIONS
    serializer_class = RegistrationSerializer

    def get_queryset(self) -> QuerySet[Any]:
        return super().get_queryset().select_related("good")


class InstallationSerializer(serializers.ModelSerializer[ControllerInstallation]):
    registration = serializers.CharField(source="registration.name", allow_null=True, help_text="null for a gardenlet")
    seed = serializers.CharField(source="seed.name")
    state = serializers.ChoiceField(states.INSTALLATION_STATES)
    revision = serializers.IntegerField(
        source="revision.number", allow_null=True, help_text="the last that Helm applied"
    )
    target_revision = serializers.IntegerField(source="target.number", allow_null=True)
    chart = serializers.CharField(source="revision.chart.name", allow_null=True, help_text="that of `revision`")
    chart_version = serializers.CharField(source="revision.chart.version", allow_null=True)
    helm_revision = serializers.IntegerField(help_text="as `helm history` numbers it; 0 until Helm has run")
    conditions = ConditionSerializer(many=True)

    class Meta:
        model = ControllerInstallation
        fields = [
            "id", "registration", "seed", "state", "revision", "target_revision", "paused", "generation",
            "observed_generation", "due_at", "error", "drift", "adopted_in", "conditions", "chart", "chart_version",
            "helm_revision",
        ]  # fmt: skip


class InstallationFilters(filters.FilterSet):  # type: ignore[misc]
    registration = filters.CharFilter("registration__name")
    seed = filters.CharFilter("seed__name")
    state = filters.ChoiceFilter(choices=[(state, state) for state in states.INSTALLATION_STATES])


class Installations(Resource):
    """Each registration's release on each of its seeds."""

    queryset = states.installations().prefetch_related(
        "registration", "seed", "target", Prefetch("revision__chart", Chart.objects.defer("archive"))
    )
    serializer_class = InstallationSerializer
    filterset_class = InstallationFilters
    manual_actions = actions.INSTALLATION_ACTIONS


class WaveSeedSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    installation = serializers.IntegerField(source="pk")
    state = serializers.CharField()
    reason = serializers.CharField()
    revision = serializers.IntegerField(allow_null=True, help_text="the revision that the seed runs")


class WaveSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    state = serializers.CharField()
    seeds = WaveSeedSerializer(many=True, source="targets")


class RolloutSerializer(serializers.ModelSerializer[Rollout]):
    registration = serializers.CharField(source="registration.name")
    revision = serializers.IntegerField(source="revision.number")
    instead_of = serializers.IntegerField(
        source="revision.instead_of.number",
        allow_null=True,
        help_text="the documents' stopped revision, if this rollout only brings a new value from a Secret",
    )

    class Meta:
        model = Rollout
        fields = ["id", "registration", "revision", "instead_of", *PROGRESS_FIELDS]


class RolloutDetailSerializer(RolloutSerializer):
    waves = serializers.SerializerMethodField()

    class Meta(RolloutSerializer.Meta):
        fields = [*RolloutSerializer.Meta.fields, "waves"]

    @extend_schema_field(WaveSerializer(many=True))
    def get_waves(self, rollout: Rollout) -> list[dict[str, Any]]:
        return list(WaveSerializer(wave_views(rollout), many=True).data)


class RolloutFilters(filters.FilterSet):  # type: ignore[misc]
    registration = filters.CharFilter("registration__name")

    class Meta:
        model = Rollout
        fields = ["registration", "state"]


class DiffParameters(serializers.Serializer[Any]):
    seed = serializers.CharField(required=False, help_text="only this seed")


class RolloutDiffSerializer(serializers.Serializer[Any]):
    diffs = ObjectDiffSerializer(many=True)


class Rollouts(RolloutResource):
    """The rollout of each revision across the fleet, newest first."""

    queryset = Rollout.objects.select_related("registration", "revision__instead_of")
    serializer_class = RolloutSerializer
    detail_serializer_class = RolloutDetailSerializer
    filterset_class = RolloutFilters
    rollout_actions = actions.ON_ROLLOUTS

    @extend_schema(parameters=[DiffParameters], responses=RolloutDiffSerializer)
    @decorators.action(["get"], detail=True, reader=Role.ADMIN, filterset_class=None)
    def diff(self, request: Request, pk: str) -> Response:
        """How the objects would change on the seeds that a running rollout has yet to reach. For admins only."""
        options = DiffOptions(parameters_of(request, DiffParameters).get("seed"))
        found = diffs_of(subjects.on_seed(options.seed, subjects.of_rollout(self.get_object())), options.seconds)
        return Response(RolloutDiffSerializer({"diffs": found}).data)


ROUTES: dict[str, type[Resource]] = {
    **{resource.kind.route: resource for resource in (Seeds, ManagedSeeds, Deployments, Registrations)},
    "controller-installations": Installations,
    "rollouts": Rollouts,
    "discovered-clusters": DiscoveredClusters,
}
