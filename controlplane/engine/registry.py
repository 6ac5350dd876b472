"""Where the apps register their reconcilers, subscriptions and hooks with the engine."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, TypeVar

from django.db.models import Model
from django.db.models.signals import post_delete
from django.utils.functional import cached_property

from controlplane.engine.db.prepared import prepared
from controlplane.engine.models import Reconciled
from controlplane.engine.watching.dynamic import set_watches
from controlplane.engine.watching.handlers import Subscription
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.limits import ConcurrencyLimit
from controlplane.engine.workqueue.result import Result
from controlplane.engine.workqueue.resync import Slice

R = TypeVar("R", bound=Reconciled)


@dataclass(frozen=True)
class Reconciler(Generic[R]):
    model: type[R]
    reconcile: Callable[[R, ReconcileContext], Result]
    # The subscriptions that enqueue its rows. One of their watches must cover whatever `reconcile` reads.
    reads: Sequence[type[Subscription]] = ()
    # Relations to load with the row.
    related: Sequence[str] = ()
    # The concurrency limits of a row, which is passed without its relations. By default, each model has one limit.
    limits: Callable[[R], Sequence[ConcurrencyLimit]] | None = None
    deadline: timedelta = timedelta(minutes=3)

    def load(self, pk: int, lease: str) -> R | None:
        """The row with its relations, unless it was deleted or `lease` is no longer its lease."""
        return next(iter(self._leased(pk, lease)), None)

    @cached_property
    def _leased(self) -> Callable[[int, str], list[R]]:
        rows = self.model._default_manager.order_by()
        rows = rows.select_related(*self.related) if self.related else rows
        return prepared(lambda pk, lease: rows.filter(pk=pk, lease=lease))


@dataclass(frozen=True)
class Timers:
    """A model's columns that measure a wait, and so have to be corrected when the wall clock jumps."""

    model: type[Model]
    # When a wait ends, such as the time of a retry.
    deadlines: Sequence[str] = ()
    # When a wait began, such as the start of a soak.
    starts: Sequence[str] = ()


@dataclass
class Registry:
    reconcilers: dict[str, Reconciler[Any]] = field(default_factory=dict)
    subscriptions: dict[str, type[Subscription]] = field(default_factory=dict)
    on_start: list[Callable[[], None]] = field(default_factory=list)
    on_resync: list[Callable[[], None]] = field(default_factory=list)
    on_resync_slice: list[Callable[[Slice], None]] = field(default_factory=list)
    on_takeover: list[Callable[[Collection[str]], None]] = field(default_factory=list)
    timers: list[Timers] = field(default_factory=list)


registry = Registry()


def register(
    *,
    reconcilers: Sequence[Reconciler[Any]] = (),
    subscriptions: Sequence[type[Subscription]] = (),
    on_start: Callable[[], None] | None = None,
    on_resync: Callable[[], None] | None = None,
    on_resync_slice: Callable[[Slice], None] | None = None,
    on_takeover: Callable[[Collection[str]], None] | None = None,
    timers: Sequence[Timers] = (),
) -> None:
    """`on_start` runs when a watcher becomes the leader, before any watch on the hub opens.

    `on_takeover` gets the names of clusters, the hub included, whose watches are to pass to another watcher.
    In every RESYNC_PERIOD, `on_resync` runs once, and `on_resync_slice` once for each slice.
    """
    for reconciler in reconcilers:
        registry.reconcilers[reconciler.model._meta.label_lower] = reconciler
        post_delete.connect(_drop_watches, sender=reconciler.model)
    registry.subscriptions |= {subscription.name: subscription for subscription in subscriptions}
    registry.on_start += [on_start] if on_start else []
    registry.on_resync += [on_resync] if on_resync else []
    registry.on_resync_slice += [on_resync_slice] if on_resync_slice else []
    registry.on_takeover += [on_takeover] if on_takeover else []
    registry.timers += timers


def _drop_watches(instance: Reconciled, **_: object) -> None:
    set_watches(instance.key, ())
