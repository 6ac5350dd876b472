"""The record of who did what."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.db.models import Model
from django.dispatch import Signal
from django.utils import timezone

from controlplane.access import team_fields_of
from controlplane.console.models import AuditEvent
from controlplane.schema.teams import TeamFields

SYSTEM = "mirrorplane"
COMMAND_LINE = "command-line"

# Something was recorded about a row. The sender is the row's model. Arguments: `row`, and `entry`, an `Entry`.
# It is sent inside the recorder's transaction, and the row may not have its new state yet.
recorded = Signal()
_unsaved: ContextVar[list[AuditEvent] | None] = ContextVar("unsaved audit events", default=None)


class Entry(NamedTuple):
    actor: str
    action: str
    message: str


def describe(row: Model) -> str:
    """How events name a row, such as `seed eu-1`."""
    return f"{row._meta.verbose_name} {row}"


def record(actor: object, action: str, subject: Model | str, message: str = "") -> None:
    name = subject if isinstance(subject, str) else describe(subject)
    owners = TeamFields()
    if not isinstance(subject, str) and (fields := team_fields_of(subject)):
        owners = fields.values_of(subject)
    event = AuditEvent(actor=str(actor), action=action, object=name, message=message, **owners._asdict())
    if (unsaved := _unsaved.get()) is None:
        event.save()
    else:
        unsaved.append(event)
    if not isinstance(subject, str):
        recorded.send(type(subject), row=subject, entry=Entry(str(actor), action, message))


@contextmanager
def in_bulk() -> Iterator[None]:
    """Save the block's events together at its end. Only for a block in a transaction, which undoes no part of it."""
    events: list[AuditEvent] = []
    token = _unsaved.set(events)
    try:
        yield
    finally:
        _unsaved.reset(token)
    AuditEvent.objects.bulk_create(events, batch_size=500)


def forget_old() -> None:
    """Drop the events that are past AUDIT_RETENTION, and the sessions that have expired."""
    if settings.AUDIT_RETENTION:
        AuditEvent.objects.filter(time__lt=timezone.now() - settings.AUDIT_RETENTION).delete()
    SessionStore.clear_expired()
