"""The endpoints that belong to no app."""

import prometheus_client
from django.db.models import QuerySet
from django.http import HttpResponse
from django.utils.functional import cached_property
from django_filters import rest_framework as filters
from drf_spectacular.views import SpectacularAPIView
from rest_framework import serializers
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.request import Request
from rest_framework.views import APIView

from controlplane.auth import accounts, actors
from controlplane.console.models import AuditEvent, Role, Team, Token
from controlplane.documents.teams import TEAMS
from controlplane.status import metrics
from controlplane.web.api.lists import fits_utc
from controlplane.web.api.resources import DocumentResource, DocumentSerializer, ManifestPart, Resource


class Metrics(APIView):
    schema = None
    open_to_teams = True

    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(metrics.exposition(request.user), prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)


class OpenApi(SpectacularAPIView):
    """YAML, or JSON for a caller who asks for that."""

    open_to_teams = True
    content_negotiation_class = DefaultContentNegotiation


class EventSerializer(serializers.ModelSerializer[AuditEvent]):
    actor = serializers.SerializerMethodField(help_text="The name. A token keeps `token:` if a person has its name.")
    principal = serializers.CharField(source="actor", help_text="Exactly who acted: a token is always `token:NAME`.")

    class Meta:
        model = AuditEvent
        fields = ["id", "time", "actor", "action", "object", "message", "principal"]

    def get_actor(self, event: AuditEvent) -> str:
        return actors.short_name(event.actor, self._taken_names)

    @cached_property
    def _taken_names(self) -> set[str]:
        return actors.taken_names()


class EventFilters(filters.FilterSet):  # type: ignore[misc]
    actor = filters.CharFilter(method="by_name", help_text="A person or a token of this name.")
    principal = filters.CharFilter("actor")
    since = filters.IsoDateTimeFilter("time", "gte", validators=[fits_utc])
    until = filters.IsoDateTimeFilter("time", "lte", validators=[fits_utc])

    class Meta:
        model = AuditEvent
        fields = ["actor", "action", "object"]

    def by_name(self, events: QuerySet[AuditEvent], _field: str, name: str) -> QuerySet[AuditEvent]:
        return events.filter(actors.named(name))


class Events(Resource):
    """Who did what, newest first."""

    queryset = AuditEvent.objects.all()
    serializer_class = EventSerializer
    filterset_class = EventFilters


class TokenSerializer(serializers.ModelSerializer[Token]):
    class Meta:
        model = Token
        fields = ["id", "name", "role", "team", "created_at", "expires_at", "last_used_at"]


class Tokens(Resource):
    """The tokens that exist, for admins. Their secrets are not stored."""

    queryset = Token.objects.all()
    serializer_class = TokenSerializer
    filterset_fields = ["name", "role", "team"]
    reader = Role.ADMIN
    manual_actions = [accounts.REVOKE]


class TeamSerializer(DocumentSerializer):
    spec = ManifestPart()

    class Meta:
        model = Team
        fields = ["name", "metadata", "spec"]


class Teams(DocumentResource):
    """Which sources and registrations each team's members see and steer."""

    kind = TEAMS
    serializer_class = TeamSerializer


ROUTES: dict[str, type[Resource]] = {"events": Events, "tokens": Tokens, TEAMS.route: Teams}
