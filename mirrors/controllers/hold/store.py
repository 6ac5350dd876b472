"""One source's Deletion rows. Use it under the lock `MIRRORING`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from django.utils import timezone

from controlplane.engine.workqueue.queue import in_batches, mark_due
from mirrors.controllers.hold.pending import EXISTING, PendingDeletion, hold_of
from mirrors.controllers.hold.permits import size_of
from mirrors.controllers.source import status
from mirrors.models import Deletion, Mirror, Source
from mirrors.rules.desired import Mode
from mirrors.rules.hold import UNDECIDED, DeletionState, Tally, window_start


class DeletionStore:
    def __init__(self, source: Source) -> None:
        self.source, self._hold = source, hold_of(source)
        self._hold.refresh_from_db()
        self._rows = list(self._hold.deletions.all())

    @property
    def undecided(self) -> list[Deletion]:
        return self.of(*UNDECIDED)

    def of(self, *states: DeletionState) -> list[Deletion]:
        return [row for row in self._rows if row.state in states]

    def follow(self, pending: Mapping[int, PendingDeletion], now: datetime) -> bool:
        """Bring the rows in line with what is pending. Returns False if some have to be looked at again shortly."""
        mirrors = Mirror.objects.filter(EXISTING, fan_out__source=self.source)
        existing = set(mirrors.values_list("pk", flat=True)) if self.of(DeletionState.ALLOWED) else set()
        done = [row for row in self.of(DeletionState.ALLOWED) if row.mirror_id not in existing]
        self._update(done, state=DeletionState.DONE, mirror_id=None, since=now)
        # A fan-out that is running may still use its permits, and those deletions have to count.
        running = set(self.source.fan_outs.exclude(lease="").values_list("cluster", flat=True))
        undone = [row for row in self.of(DeletionState.ALLOWED) if row.mirror_id not in pending]
        # While the source can't be read, its stored options may be older than an approval that came with an apply.
        self._drop([] if self.source.trouble else [row for row in undone if row.cluster not in running])
        self._drop([row for row in self.of(*UNDECIDED, DeletionState.KEPT) if row.mirror_id not in pending])
        self._drop([row for row in self.of(DeletionState.KEPT) if row.is_going != self._is_going])
        for cause in {each.cause for each in pending.values()}:
            changed = [row for row in self.undecided if row.cause != pending[row.mirror_id or 0].cause == cause]
            self._update(changed, cause=cause)
        if not self.of(DeletionState.HELD):
            self._hold.update(held_since=None)
        start = window_start(now, self._hold.held_since)
        self._drop([row for row in self.of(DeletionState.DONE) if row.since <= start])
        self.add(pending.values())
        if not self.undecided:
            self._hold.update(size=None, **{} if self.source.trouble else {"former_policies": []})
        elif self._hold.size is None:
            self._hold.update(size=size_of(self.source))
        return not any(row.cluster in running for row in undone)

    def add(self, pending: Iterable[PendingDeletion]) -> None:
        known, now = {row.mirror_id for row in self._rows}, timezone.now()
        self._rows += Deletion.objects.bulk_create(
            Deletion(hold=self._hold, mirror_id=each.mirror, cluster=each.cluster, cause=each.cause, since=now)
            for each in pending
            if each.mirror not in known
        )

    def tally(self, pending: Mapping[int, PendingDeletion]) -> Tally:
        limits = {limit for row in self.undecided for limit in pending[row.mirror_id or 0].limits}
        spent = self.of(DeletionState.ALLOWED, DeletionState.DONE)
        return Tally(len(self.undecided), limits, len(spent), self._hold.size or 0)

    def hold_back(self, seen: Sequence[Deletion], now: datetime) -> None:
        """Hold those of `seen` that still wait, and store the consumers that were found for them."""
        consumers = {row.pk: row.consumers for row in seen}
        rows = [row for row in self.of(DeletionState.WAITING) if row.pk in consumers]
        for row in rows:
            row.consumers = consumers[row.pk]
        Deletion.objects.bulk_update([row for row in rows if row.consumers], ["consumers"], 500)
        self._update([row for row in rows if row.consumers == []], consumers=[])
        self._update(rows, state=DeletionState.HELD)
        self._hold.update(held_since=self._hold.held_since or now)

    def decide(self, rows: Collection[Deletion], state: DeletionState) -> None:
        """Allow these deletions or keep their mirrors, and enqueue the fan-outs that are to carry that out."""
        self._update(rows, state=state, is_going=self._is_going)
        mark_due(self.source.fan_outs.filter(cluster__in={row.cluster for row in rows}))

    def publish(self, reason: str) -> None:
        """Store why the source is held. An empty reason ends the hold."""
        if not reason:
            self._update(self.of(DeletionState.HELD), state=DeletionState.WAITING)
        if self.source.update(hold_reason=reason, kept_mirrors=len(self.of(DeletionState.KEPT))):
            status.refresh(self.source)
            mark_due(self.source)

    @property
    def _is_going(self) -> bool:
        return Mode(self.source.mode).is_leaving

    def _update(self, rows: Collection[Deletion], **values: object) -> None:
        for batch in in_batches([row.pk for row in rows]):
            Deletion.objects.filter(pk__in=batch).update(**values)
        for row in rows:
            vars(row).update(values)

    def _drop(self, rows: Collection[Deletion]) -> None:
        dropped = {row.pk for row in rows}
        for batch in in_batches(list(dropped)):
            Deletion.objects.filter(pk__in=batch).delete()
        self._rows = [row for row in self._rows if row.pk not in dropped]
