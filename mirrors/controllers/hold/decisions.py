"""What a person decides about held deletions. All of this runs under the lock `MIRRORING`."""

import hashlib
from collections.abc import Collection

from django.db.models import QuerySet

from controlplane import audit
from controlplane.actions import Conflict
from controlplane.engine.workqueue.queue import mark_due
from controlplane.text import counted
from mirrors.controllers.hold.pending import PendingDeletion
from mirrors.controllers.hold.store import DeletionStore
from mirrors.models import Deletion, Source
from mirrors.rules.hold import DeletionState
from mirrors.rules.summary import SourceState


def held_deletions(source: Source) -> QuerySet[Deletion]:
    rows = Deletion.objects.filter(hold__source=source, state=DeletionState.HELD).select_related("mirror")
    return rows.filter(mirror__fan_out__source=source).order_by("cluster", "mirror__namespace", "mirror__name")


def hold_id(source: Source) -> str:
    """Names the list of held deletions, and changes when the list does. Empty unless the source is held."""
    if source.state != SourceState.HELD:
        return ""
    ids = sorted(held_deletions(source).values_list("pk", flat=True))
    return hashlib.blake2b(repr(ids).encode(), digest_size=4).hexdigest()


def require_held(source: Source) -> None:
    if source.state != SourceState.HELD:
        raise Conflict(f"{source} is {source.state}, and has no held deletions")


def decide_held(source: Source, shown: str | None = None, *, state: DeletionState) -> None:
    """Allow the held deletions, or keep their mirrors. `shown` is the `hold_id` that the person saw."""
    source = Source.locking().get(pk=source.pk)
    require_held(source)
    if shown is not None and shown != hold_id(source):
        raise Conflict(f"the held deletions of {source} have changed since they were shown; look at them again")
    store = DeletionStore(source)
    store.decide(store.of(DeletionState.HELD), state)
    store.publish("")
    mark_due(source.hold)


def approve_in_advance(source: Source, pending: Collection[PendingDeletion], actor: object, *, is_going: bool) -> None:
    """Allow the deletions that a confirmed change of documents is about to cause."""
    store, mirrors = DeletionStore(source), {each.mirror for each in pending}
    store.add(pending)
    no_longer_kept = [row for row in store.of(DeletionState.KEPT) if row.is_going != is_going]
    rows = [row for row in store.undecided + no_longer_kept if row.mirror_id in mirrors]
    if rows:
        store.decide(rows, DeletionState.ALLOWED)
        audit.record(actor, "approve", source, f"deleting {counted(len(rows), 'mirror')}, with a confirmed change")
        mark_due(source.hold)
