"""The endpoints that belong to no app."""

from dataclasses import asdict

import prometheus_client
from django.http import HttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from controlplane.console.api.lists import flags
from controlplane.console.api.resources import Resource, entries_of
from controlplane.console.documents import applying
from controlplane.console.models import AuditEvent


class Apply(APIView):
    def post(self, request: Request) -> Response:
        """Create or change documents from YAML or JSON: all of them, or none."""
        chosen = flags(request, "dry_run", "confirm")
        entries = entries_of(request)
        result = applying.apply(entries, request.user, dry_run="dry_run" in chosen, confirmed="confirm" in chosen)
        return Response(asdict(result))


class Metrics(APIView):
    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(prometheus_client.generate_latest(), prometheus_client.CONTENT_TYPE_LATEST)


class EventSerializer(serializers.ModelSerializer[AuditEvent]):
    class Meta:
        model = AuditEvent
        fields = ["id", "time", "actor", "action", "object", "message"]


class Events(Resource):
    """Who did what, newest first."""

    queryset = AuditEvent.objects.all()
    serializer_class = EventSerializer
    filterset_fields = ["actor", "action", "object"]


ROUTES: dict[str, type[Resource]] = {"events": Events}
