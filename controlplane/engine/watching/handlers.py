"""Watches, and the subscriptions that handle their events."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import ClassVar

from controlplane.errors import Problem
from controlplane.kube.client import Scope
from controlplane.kube.objects import ObjectKey
from controlplane.kube.watch import Extractor, WatchEvent
from controlplane.names import HUB

MOST_WATCHES_BY_NAME = 100
_OWN_WRITE_SECONDS = 3


@dataclass(frozen=True, order=True)
class Watch:
    subscription: str
    cluster: str
    scope: Scope

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.subscription} {self}".encode()).hexdigest()

    def __str__(self) -> str:
        return f"{self.scope} on {self.cluster}"


@dataclass(frozen=True, slots=True)
class Change:
    """An event, the watch that delivered it, and when it arrived on the monotonic clock."""

    watch: Watch
    event: WatchEvent
    at: float

    def may_be_own_write(self, lease: str) -> bool:
        """Whether this event may report a write that a worker has made but not yet recorded.

        The event of a write can arrive before the worker saves its row. So while that row has a `lease`, a handler
        should defer an unexpected event for a moment, and not take it for drift.
        """
        return bool(lease) and time.monotonic() - self.at < _OWN_WRITE_SECONDS


class Subscription:
    """Turns the events of some watches into due rows. An event that several of the watches deliver is handled once.

    Its instance methods run in the watcher, one call at a time. A method that raises is called again later.
    """

    name: ClassVar[str]
    # While changes keep coming, the pause between calls of `changed` grows to this many seconds.
    linger: ClassVar[float] = 0.02
    # Watched on the hub from the start. Other watches are rows, written by `ReconcileContext.watch`.
    always: ClassVar[tuple[Scope, ...]] = ()
    # If shorter than WATCH_TIMEOUT, how often its watches are renewed. A server that hangs is noticed only then.
    renewal: ClassVar[timedelta] = timedelta.max

    @classmethod
    def on(cls, cluster: str, scope: Scope) -> Watch:
        return Watch(cls.name, cluster, scope)

    @classmethod
    def extractor(cls) -> Extractor | None:
        """With an extractor, the watches carry whole objects, and each is at once reduced to its event's `facts`."""
        return None

    @classmethod
    def is_writing(cls, watch: Watch) -> Callable[[], bool] | None:
        """A function that says whether a reconcile is writing what `watch` covers. If so, a burst may wait for 2 s."""
        return None

    @classmethod
    def static_watches(cls) -> list[Watch]:
        return [cls.on(HUB, scope) for scope in cls.always]

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        """Handle the latest change of each of some objects. Return the changes to defer: they come again shortly."""
        raise NotImplementedError

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        """The objects that the database believes `watch` to cover. Those that a list lacks are reported as gone."""
        return ()

    def synced(self, watch: Watch) -> None:
        """The watch has started or reconnected, and all that it listed has been handled."""

    def failed(self, watch: Watch, error: Problem) -> None:
        """The watch has failed, and changes go unseen until the next call of `synced`."""

    def all_synced(self, watches: Sequence[Watch]) -> None:
        """`synced` for watches of different clusters. Override it to handle a fleet with fewer statements."""
        for watch in watches:
            self.synced(watch)

    def all_failed(self, errors: Mapping[Watch, Problem]) -> None:
        """The same for `failed`."""
        for watch, error in errors.items():
            self.failed(watch, error)


def consolidated(watches: Iterable[Watch]) -> set[Watch]:
    """The watches to run. Each costs a connection, so very many watches by name merge into one."""
    by_name: dict[Watch, set[Watch]] = defaultdict(set)
    running = set()
    for watch in watches:
        if watch.scope.name:
            by_name[replace(watch, scope=Scope(watch.scope.kind))].add(watch)
        else:
            running.add(watch)
    for whole, narrow in by_name.items():
        running |= {whole} if len(narrow) > MOST_WATCHES_BY_NAME else narrow
    return running
