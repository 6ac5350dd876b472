"""The DeletionHold reconciler: counts one source's deletions over all clusters, and allows or holds them.

It runs when a fan-out has a deletion that waits or has carried one out, and when the source's options, a cluster or an
operator's decision change. It writes the Deletion rows and the source's state, and enqueues the fan-outs that may now
delete. It writes to no cluster, and reads from one only to find the consumers of held mirrors.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.utils import timezone

from controlplane.engine.db.locks import MIRRORING, exclusive
from controlplane.engine.registry import Reconciler
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.result import Again, Done, Result
from mirrors.controllers.discovery import policies
from mirrors.controllers.hold.pending import COUNTED_MODES, limiting_policies, pending_deletions, stored_state
from mirrors.controllers.hold.store import DeletionStore
from mirrors.controllers.hold.usage import describe_usage, look_up_consumers
from mirrors.models import DeletionHold, Source
from mirrors.rules.hold import DeletionState, Tally, hold_reason, judged_at

_WHILE_OTHERS_RUN = timedelta(seconds=0.25)


def reconcile(hold: DeletionHold, context: ReconcileContext) -> Result:
    with _locked(hold, context) as store:
        source, now = store.source, timezone.now()
        if source.lease or (source.due_at and source.due_at <= now):
            return Again(_WHILE_OTHERS_RUN)  # The stored options are about to change.
        if source.mode not in COUNTED_MODES:
            return Done()
        pending = pending_deletions(source, stored_state(source), limiting_policies(source, policies()))
        is_complete = store.follow(pending, now)
        result = Done() if is_complete else Again(_WHILE_OTHERS_RUN)
        tally = store.tally(pending)
        if not tally.is_over_limit:
            return _allow(store, tally, now) or result
        unseen = [row for row in store.undecided if row.state == DeletionState.WAITING]
        if not unseen:
            _publish_hold(store, tally)
            return result
    look_up_consumers(source, unseen)
    with _locked(hold, context) as store:
        store.hold_back(unseen, now)
        if (tally := store.tally(pending)).is_over_limit:
            _publish_hold(store, tally)
    return result


RECONCILER = Reconciler(DeletionHold, reconcile, reads=[])


@contextmanager
def _locked(hold: DeletionHold, context: ReconcileContext) -> Iterator[DeletionStore]:
    """The source's row is locked before the hold's, as the Source reconciler does when it deletes both."""
    with exclusive(MIRRORING):
        source = Source.locking().filter(pk=hold.source_id).first()
        with context.writing():
            assert source
            yield DeletionStore(source)


def _allow(store: DeletionStore, tally: Tally, now: datetime) -> Again | None:
    if tally.limits and (time := judged_at(row.since for row in store.undecided)) > now:
        store.publish("")
        return Again(time)
    store.decide(store.undecided, DeletionState.ALLOWED)
    store.publish("")
    return None


def _publish_hold(store: DeletionStore, tally: Tally) -> None:
    store.publish(hold_reason(tally, (row.cause for row in store.undecided), describe_usage(store.undecided)))
