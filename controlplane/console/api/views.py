"""The endpoints that belong to no app."""

import prometheus_client
from django.http import HttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.views import APIView

from controlplane.console.api.resources import Resource
from controlplane.console.models import AuditEvent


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
