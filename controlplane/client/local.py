"""Requests to the API's own views in this process, which need the database but no server."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from controlplane.client.transport import Transport
from controlplane.startup import django_running


def transport() -> Transport:
    with django_running():
        from controlplane.server import database

        database.require_tables()
    return _send


def _send(method: str, path: str, body: bytes) -> tuple[int, bytes]:
    from django.conf import settings
    from django.urls import resolve
    from rest_framework.test import APIRequestFactory, force_authenticate

    from controlplane import audit
    from controlplane.console.models import Role, Token

    # Pagination builds its links from the Host header, which Django checks against ALLOWED_HOSTS.
    host = settings.ALLOWED_HOSTS[0].lstrip(".").replace("*", "localhost")
    request = APIRequestFactory().generic(method, path, body.decode(), "application/json", HTTP_HOST=host)
    # A user who can open the database can already change anything in it, so the command acts as an admin.
    force_authenticate(request, Token(name=audit.COMMAND_LINE, role=Role.ADMIN))  # type: ignore[arg-type]
    with django_running(), _logging_only_errors():
        view = resolve(request.path)
        response = view.func(request, *view.args, **view.kwargs).render()
    return response.status_code, response.content


@contextmanager
def _logging_only_errors() -> Iterator[None]:
    """A terminal is no server's log, and the command's own output says what it did."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
