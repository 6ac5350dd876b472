"""The endpoints that work on all documents at once."""

from dataclasses import asdict

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from controlplane.console.api.lists import flags
from controlplane.console.api.resources import entries_of
from controlplane.console.documents import applying


class Apply(APIView):
    def post(self, request: Request) -> Response:
        """Create or change documents from YAML or JSON: all of them, or none."""
        chosen = flags(request, "dry_run", "confirm")
        entries = entries_of(request)
        result = applying.apply(entries, request.user, dry_run="dry_run" in chosen, confirmed="confirm" in chosen)
        return Response(asdict(result))


urlpatterns = [path("apply/", Apply.as_view())]
