"""The record of who did what."""

from django.db.models import Model

from controlplane.console.models import AuditEvent

SYSTEM = "mirrorplane"
COMMAND_LINE = "command-line"


def describe(row: Model) -> str:
    """How events name a row, such as `seed eu-1`."""
    return f"{row._meta.verbose_name} {row}"


def record(actor: object, action: str, subject: Model | str, message: str = "") -> None:
    name = subject if isinstance(subject, str) else describe(subject)
    AuditEvent.objects.create(actor=str(actor), action=action, object=name, message=message)
