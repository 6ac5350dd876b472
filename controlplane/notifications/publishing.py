"""How an app says that something has happened."""

from dataclasses import asdict
from functools import partial

import structlog
from django.db import transaction
from django.db.models import Model
from django.utils import timezone

from controlplane import audit
from controlplane.engine.db.locks import exclusive
from controlplane.engine.workqueue.queue import mark_ids_due
from controlplane.notifications.events import Event, EventType, Severity
from controlplane.notifications.messages import new_id
from controlplane.notifications.models import Notifier, QueuedEvent
from controlplane.notifications.pacing import QUIET
from controlplane.notifications.routing import receives
from controlplane.settings.logs import one_line

_LONGEST_MESSAGE = 1000

log = structlog.get_logger()


def publish(event_type: EventType, row: Model, message: str, *, namespace: str = "", registration: str = "") -> None:
    """Log an event about `row`, and queue it for each Notifier that wants it.

    The caller is in the transaction that stores what happened, so a dry run publishes nothing and a kill loses nothing.
    It holds its app's lock, which puts the app's events in one order and keeps a Notifier from being deleted meanwhile.
    """
    event = event_about(row, event_type.value, message, namespace=namespace, registration=registration)
    write = log.warning if Severity.of(event.type) is Severity.WARNING else log.info
    transaction.on_commit(partial(write, event.type, id=event.uid, object=event.object, message=event.message))
    if notifiers := [each for each in Notifier.objects.all() if receives(each, event)]:
        QueuedEvent.objects.bulk_create(QueuedEvent(notifier=each, **asdict(event)) for each in notifiers)
        with exclusive("notifiers"):  # Both apps may publish at once, and could otherwise deadlock over these rows.
            mark_ids_due(Notifier, [each.pk for each in notifiers], at=event.time + QUIET)


def event_about(row: Model, event_type: str, message: str, *, namespace: str = "", registration: str = "") -> Event:
    # Django's `reverse` would make a worker load the whole console.
    page = f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/change/"
    text = one_line(message[:_LONGEST_MESSAGE]) + "…" * (len(message) > _LONGEST_MESSAGE)
    name = one_line(audit.describe(row))
    return Event(new_id(), event_type, timezone.now(), name, text, page, namespace, registration)
