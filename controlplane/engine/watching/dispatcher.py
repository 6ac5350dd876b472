"""Delivering the events of a subscription's watches to that subscription: in order, in batches, and once.

A watch never repeats an event, so the dispatcher drops none. While the database is out, the dispatcher waits. Any other
failure is blamed on the event, which is set aside so that the other events go on.
"""

import contextlib
import threading
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, Full, Queue

import structlog
from django.db import connection

from controlplane.engine.db import outages, pool
from controlplane.engine.models import Stall, StallState, WatchStatus
from controlplane.engine.watching.handlers import Change, Subscription, Watch
from controlplane.engine.watching.set_aside import SetAside
from controlplane.engine.workqueue.queue import in_batches
from controlplane.errors import Problem
from controlplane.kube.objects import ObjectKey
from controlplane.kube.watch import WatchEvent

SESSION_LABEL = "mirrorplane dispatcher"
# A dispatcher is stuck when one call of its subscription has taken this many seconds, counting retries.
STUCK_AFTER = 30
# Watches wait when this many events are unhandled, so a long list isn't held in memory.
_BACKLOG = 2000
_REMEMBERED = 2000
_FIRST_PAUSE = 0.005
# This many watches' lists and failures are stored together. Other decisions may have to wait for them.
_MOST_TRANSITIONS = 100
# Of the work that is set aside: how much is tried again between two batches of new events, and how much is reported.
_MOST_RETRIED = 10
_MOST_REPORTED = 20

log = structlog.get_logger()
Callback = Callable[[], None]


@dataclass(frozen=True)
class _Transition:
    """A watch has listed, failed or ended."""

    watch: Watch
    # After a list, the keys of the objects that exist.
    present: set[ObjectKey] | None = None
    error: Problem | None = None
    on_end: Callback | None = None


def _rounds(items: Iterable[Change | _Transition]) -> Iterable[list[Change | _Transition]]:
    """Each round has some of a cluster's changes, and then at most one of its transitions.

    So a whole fleet's transitions can be handled together, and each cluster's items still keep their order.
    """
    rounds, passed = defaultdict(list), Counter[str]()
    for item in items:
        rounds[passed[item.watch.cluster]].append(item)
        passed[item.watch.cluster] += isinstance(item, _Transition)
    return rounds.values()


class Dispatcher(threading.Thread):
    """The one thread of a subscription that uses the database. Its watches only fill its inbox."""

    def __init__(self, subscription: Subscription, is_leading: Callable[[], bool], label: str = SESSION_LABEL) -> None:
        super().__init__(name=f"dispatch {subscription.name}", daemon=True)
        self.problems: dict[Watch, str] = {}
        self._subscription = subscription
        self._is_leading = is_leading
        self._label = label
        self._inbox: Queue[Change | _Transition | None] = Queue(_BACKLOG)
        self._pending: dict[tuple[str, str, ObjectKey], Change] = {}
        self._recent: OrderedDict[tuple[str, str, str, bool], Watch] = OrderedDict()
        self._set_aside = SetAside[Change | _Transition]()
        self._busy_since: float | None = None
        self._outage = ""
        self._stopped = threading.Event()

    def listener(self, watch: Watch) -> "WatchListener":
        return WatchListener(self, watch)

    def put(self, item: Change | _Transition) -> None:
        while not self._stopped.is_set():
            with contextlib.suppress(Full):
                self._inbox.put(item, timeout=1)
                return

    def stop(self) -> None:
        self._stopped.set()
        with contextlib.suppress(Full):
            self._inbox.put_nowait(None)  # Ends a wait for the inbox.

    @property
    def stuck(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > STUCK_AFTER

    def stalls(self) -> list[Stall]:
        found = self._set_aside.stalls(_MOST_REPORTED)
        if self.stuck:
            cause = self._outage or "a call has not returned; look for a database session that holds a lock"
            name = f"the dispatcher of {self._subscription.name}"
            found.append(Stall.of(StallState.DISPATCHER_STUCK, name, f"it handles no events: {cause}"))
        return found

    def pending_clusters(self) -> set[str]:
        """The clusters with a change that has left the inbox, and is deferred or about to be delivered."""
        return {cluster for cluster, _, _ in self._pending.copy()}

    def run(self) -> None:
        pool.label_mine(self._label)
        pause = 0.0
        while not self._stopped.is_set():
            waited_from, items = time.monotonic(), self._take()
            is_lull = time.monotonic() - waited_from > self._subscription.linger
            pause = _FIRST_PAUSE if is_lull else min(max(2 * pause, _FIRST_PAUSE), self._subscription.linger)
            for some in _rounds(filter(None, items)):
                for change in (item for item in some if isinstance(item, Change)):
                    self._add(change)
                for batch in in_batches([item for item in some if isinstance(item, _Transition)], _MOST_TRANSITIONS):
                    self._settle(batch)
            self._flush()
            self._retry()
            if self._inbox.qsize() < _BACKLOG // 4:
                self._stopped.wait(pause)
        connection.close()

    # Only programs written for earlier releases call the next three.

    def listed(self, watch: Watch, present: set[ObjectKey]) -> None:
        self._all_listed({watch: present})

    def failed(self, watch: Watch, error: Problem) -> None:
        self._all_failed({watch: error})

    def ended(self, watch: Watch) -> None:
        self._all_ended([watch])

    def _all_listed(self, lists: Mapping[Watch, set[ObjectKey]]) -> None:
        # An object that the subscription has yet to hear of may be gone by now as well.
        unhandled = defaultdict(list)
        for change in self._pending.values():
            unhandled[change.watch].append(change)
        for watch, present in lists.items():
            earlier = [change.event.object_key for change in (*unhandled[watch], *self._changes_set_aside(watch))]
            for key in (*self._subscription.known(watch), *earlier):
                if key not in present:
                    self._add(Change(watch, WatchEvent.missing(key), time.monotonic()))
        self._flush()
        if not self._stopped.is_set():  # A stop cuts the flush short.
            WatchStatus.record(dict.fromkeys(lists))
            self.problems.update(dict.fromkeys(lists, ""))
            self._subscription.all_synced([*lists])

    def _all_failed(self, errors: Mapping[Watch, Problem]) -> None:
        if news := {watch: error for watch, error in errors.items() if self.problems.get(watch) != str(error)}:
            for watch, error in news.items():
                log.warning("a watch failed", watch=str(watch), error=str(error))
            WatchStatus.record(news)
            self._subscription.all_failed(news)
            self.problems.update({watch: str(error) for watch, error in news.items()})

    def _all_ended(self, watches: Sequence[Watch]) -> None:
        WatchStatus.objects.filter(key__in=[watch.key for watch in watches]).delete()
        for watch in watches:
            self.problems.pop(watch, None)
            for change in self._changes_set_aside(watch):
                self._set_aside.discard(_key(change))

    def _take(self) -> list[Change | _Transition | None]:
        try:
            items = [self._inbox.get(block=not self._pending, timeout=0.5 if self._set_aside else None)]
        except Empty:
            return []
        return items + [self._inbox.get() for _ in range(self._inbox.qsize())]

    def _add(self, change: Change) -> None:
        watch, event = change.watch, change.event
        # When a list that was set aside is tried again, it must not report newer objects as gone.
        listing = self._set_aside.get(watch) if self._set_aside else None
        if isinstance(listing, _Transition) and listing.present is not None and not event.gone:
            listing.present.add(event.object_key)
        if event.version:
            if self._recent.setdefault((watch.cluster, event.uid, event.version, event.gone), watch) != watch:
                return  # Another watch of the subscription has delivered this event already.
            if len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
        self._pending[_key(change)] = change

    def _flush(self) -> None:
        for batch in in_batches(list(self._pending.values())):
            self._deliver(batch)

    def _deliver(self, changes: Sequence[Change]) -> None:
        """If the subscription fails on a batch, deliver each half, until the events at fault are alone."""
        if not (error := self._attempt(partial(self._call_changed, changes))):
            return
        if len(changes) > 1:
            self._deliver(changes[: len(changes) // 2])
            self._deliver(changes[len(changes) // 2 :])
            return
        (change,) = changes
        watch, event = change.watch, change.event
        if event.gone:  # Its last metadata may be the cause. Try again with only the fact that it is gone.
            change = replace(change, event=WatchEvent.missing(event.object_key))
        self._pending.pop(_key(change), None)
        self._set_aside.add(_key(change), change, f"{watch.scope.kind} {event.object_key} on {watch.cluster}", error)

    def _call_changed(self, changes: Sequence[Change]) -> None:
        deferred = {id(change) for change in self._subscription.changed(changes)}
        for change in changes:
            key = _key(change)
            self._set_aside.discard(key)
            if id(change) in deferred:
                self._pending[key] = change
            else:
                self._pending.pop(key, None)

    def _settle(self, transitions: Sequence[_Transition]) -> None:
        """A batch that fails is halved, as one of changes is. A watch's latest transition replaces one set aside."""
        # What looks like an outage may be the database ending a batch that takes too long, or that deadlocks.
        if not (error := self._attempt(partial(self._handle, transitions), outlasts_outage=len(transitions) == 1)):
            for transition in transitions:
                self._set_aside.discard(transition.watch)
        elif len(transitions) > 1:
            self._settle(transitions[: len(transitions) // 2])
            self._settle(transitions[len(transitions) // 2 :])
        else:
            (transition,) = transitions
            self._set_aside.add(transition.watch, transition, f"the watch of {transition.watch}", error)

    def _handle(self, transitions: Sequence[_Transition]) -> None:
        if lists := {each.watch: each.present for each in transitions if each.present is not None}:
            self._all_listed(lists)
        self._all_failed({each.watch: each.error for each in transitions if each.error})
        # Last, since a seed may go to another watcher from here on, and nothing of it may then be handled again.
        if ends := {each.watch: each.on_end for each in transitions if each.on_end}:
            self._all_ended([*ends])
            for on_end in ends.values():
                on_end()

    def _retry(self) -> None:
        """Changes go first, because a list that is tried again may replace them with newer changes."""
        due = self._set_aside.due(_MOST_RETRIED)
        for change in (work for work in due if isinstance(work, Change)):
            self._deliver([change])
        for transition in (work for work in due if isinstance(work, _Transition)):
            self._settle([transition])

    def _changes_set_aside(self, watch: Watch) -> list[Change]:
        return [work for work in self._set_aside.work() if isinstance(work, Change) and work.watch == watch]

    def _attempt(self, step: Callback, *, outlasts_outage: bool = True) -> Exception | None:
        """Run `step` as the leader, and repeat it through any outage. Returns the error if the step itself fails."""
        wait, is_nested = 0.5, self._busy_since is not None
        self._busy_since = time.monotonic()
        try:
            while not self._stopped.is_set():
                try:
                    # Connect first, and ask second. A new leader that comes after the answer then ends this session.
                    connection.ensure_connection()
                    if self._is_leading():
                        step()
                        return None
                except Exception as error:
                    if not outages.is_outage(error):
                        return error
                    if not outlasts_outage:
                        connection.close()
                        return error
                    outages.database.failed(error)
                    self._outage = Stall.cause_of(error)
                connection.close()
                self._stopped.wait(wait)
                wait = min(wait * 2, 10)
            return None
        finally:
            self._busy_since, self._outage = time.monotonic() if is_nested else None, ""


def _key(change: Change) -> tuple[str, str, ObjectKey]:
    return change.watch.cluster, change.watch.scope.kind.identity, change.event.object_key


@dataclass
class WatchListener:
    """Puts what one watch reports into its dispatcher's inbox."""

    dispatcher: Dispatcher
    watch: Watch
    closed: bool = False
    # Whether the dispatcher has come to the end of this watch's events.
    has_ended: bool = False
    # Called when the watch lists again after a failure.
    on_recovery: Callback | None = None
    _has_failed: bool = False

    def on_event(self, event: WatchEvent) -> None:
        self._put(Change(self.watch, event, time.monotonic()))

    def listed(self, present: set[ObjectKey]) -> None:
        self._put(_Transition(self.watch, present))
        if self._has_failed and self.on_recovery:
            self.on_recovery()
        self._has_failed = False

    def failed(self, error: Problem) -> None:
        self._has_failed = True
        self._put(_Transition(self.watch, error=error))

    def close(self) -> None:
        self.closed = True
        self.dispatcher.put(_Transition(self.watch, on_end=self._end))

    def _end(self) -> None:
        self.has_ended = True

    def _put(self, item: Change | _Transition) -> None:
        if not self.closed:
            self.dispatcher.put(item)
