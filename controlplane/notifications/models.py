from collections.abc import Sequence
from dataclasses import fields
from enum import StrEnum

from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property

from controlplane.console.models import Document
from controlplane.engine.models import Reconciled, Row
from controlplane.notifications.events import Event
from controlplane.notifications.schema import NotifierSpec


class NotifierState(StrEnum):
    READY = "ready"
    FAILED = "failed"


class Notifier(Document, Reconciled):
    """A receiver, and the events that it wants. Its reconciler sends its messages one at a time, in order."""

    # Why its address or its signing key can't be used, and why the last attempt to send failed.
    secret_problem = models.TextField(default="")
    send_problem = models.TextField(default="")

    class Meta(Document.Meta):
        verbose_name = "notifier"

    @cached_property
    def spec(self) -> NotifierSpec:
        return NotifierSpec.model_validate(self.manifest["spec"])

    @property
    def reason(self) -> str:
        return self.secret_problem or self.send_problem

    @property
    def state(self) -> str:
        return NotifierState.FAILED if self.reason else NotifierState.READY


class QueuedEvent(models.Model):
    """An `Event` that one Notifier is to get, until it becomes part of a Delivery. The ids give the order."""

    notifier = models.ForeignKey(Notifier, models.CASCADE, related_name="queue")
    uid = models.CharField(max_length=40)
    type = models.CharField(max_length=63)
    time = models.DateTimeField()
    object = models.TextField()
    message = models.TextField()
    page = models.TextField()
    namespace = models.CharField(max_length=63)
    registration = models.CharField(max_length=253)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.type} of {self.object}"

    @property
    def event(self) -> Event:
        return Event(**{field.name: getattr(self, field.name) for field in fields(Event)})


class DeliveryState(models.TextChoices):
    PENDING = "pending"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


class Delivery(Row):
    """One message to one receiver: an event, a batch of events, or a test."""

    notifier = models.ForeignKey(Notifier, models.CASCADE, related_name="deliveries")
    # The message's `id`, `type` and `object`, and how many events it holds.
    uid = models.CharField(max_length=40)
    type = models.CharField(max_length=63)
    object = models.TextField()
    events = models.PositiveIntegerField()
    # The JSON that each attempt sends. It is emptied when the delivery ends.
    body = models.TextField()
    state = models.CharField(max_length=16, choices=DeliveryState.choices, default=DeliveryState.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    # When the newest of its events happened. The attempts go on for a day from then.
    happened_at = models.DateTimeField()
    retry_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return self.uid


def count_undelivered(notifiers: Sequence[Notifier]) -> int:
    """How many events have yet to reach the receivers of these Notifiers. With no Notifier, this makes no query."""
    pending = Delivery.objects.filter(notifier__in=notifiers, state=DeliveryState.PENDING)
    return QueuedEvent.objects.filter(notifier__in=notifiers).count() + sum(pending.values_list("events", flat=True))
