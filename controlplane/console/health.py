"""`/healthz` and `/readyz`."""

from collections.abc import Callable

from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse

from controlplane.engine import roles

View = Callable[[HttpRequest], HttpResponse]


def probes(following: View) -> View:
    """A middleware, and the first: a kubelet calls by the pod's address, over plain HTTP, with no login."""

    def answer(request: HttpRequest) -> HttpResponse:
        path = request.path_info.rstrip("/")
        if path not in ("/healthz", "/readyz"):
            return following(request)
        problems = _problems() if path == "/readyz" else []
        return HttpResponse("\n".join(problems or ["ok"]) + "\n", "text/plain", 503 if problems else 200)

    return answer


def _problems() -> list[str]:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return ["database: it can't be reached"]
    return [f"{role.name}: {problem}" for role in roles.running if (problem := role.problem())]
