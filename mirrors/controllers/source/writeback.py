"""All that is ever written to a source or about it: the finalizer, `sync-status` and Events."""

from collections.abc import Collection
from functools import partial

import structlog
from django.utils import timezone

from controlplane import audit
from controlplane.kube.client import Client
from controlplane.kube.errors import KubeError
from controlplane.kube.objects import EVENT, KindName, Object, annotations_of, finalizers_of, version_of
from mirrors.controllers.fanout.shared_reads import shared_reads
from mirrors.controllers.fanout.snapshot import SourceSnapshot
from mirrors.models import Source
from mirrors.reporting import notifying
from mirrors.rules.desired import Mode
from mirrors.rules.dialects import Dialect
from mirrors.rules.summary import SourceState, Summary

_LONGEST_EVENT = 1024
_WARNINGS = {
    SourceState.REFUSED: "SourceRefused",
    SourceState.DEGRADED: "MirrorsDegraded",
    SourceState.HELD: "DeletionsHeld",
    SourceState.DELETING: "MirrorsRemain",
    SourceState.SYNCED: "MirrorsIncomplete",
    SourceState.PENDING: "MirrorsIncomplete",
}

log = structlog.get_logger()


def unmarked(live: Object, dialects: Collection[Dialect]) -> Object | None:
    """The merge patch that takes these dialects' finalizers and status off an object, if it has any."""
    finalizers, statuses = {each.finalizer for each in dialects}, {each.sync_status for each in dialects}
    others = [finalizer for finalizer in finalizers_of(live) if finalizer not in finalizers]
    dropped = dict.fromkeys(annotations_of(live).keys() & statuses)
    if others == finalizers_of(live) and not dropped:
        return None
    return {"metadata": {"finalizers": others or None, "annotations": dropped}}


def write_event(hub: Client, kind: KindName, metadata: Object, reason: str, message: str, *, is_warning: bool) -> None:
    """An Event about the source that has this metadata. One that can't be written is only logged."""
    identity = {field: metadata[field] for field in ("namespace", "name", "uid")}
    now = timezone.now().strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {"namespace": metadata["namespace"], "generateName": "mirrorplane-"},
        "involvedObject": {"apiVersion": kind.api_version, "kind": kind.kind, **identity},
        "type": "Warning" if is_warning else "Normal",
        "reason": reason,
        "message": message[:_LONGEST_EVENT],
        "source": {"component": "mirrorplane"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        hub.create(EVENT, event)
    except KubeError as error:
        source = f"{kind} {metadata['namespace']}/{metadata['name']}"
        log.warning("an Event could not be written", source=source, error=str(error))


def record_announcement(source: Source, summary: Summary) -> None:
    """For a summary that `needs_event`: the log line, the audit event and the notification."""
    if summary.is_warning:
        log.warning("a source needs attention", source=str(source), reason=summary.reason[:_LONGEST_EVENT])
    # First, because a change of `announced` is what keeps this from being done again after a kill.
    notifying.for_summary(source, summary)
    audit.record(audit.SYSTEM, summary.state, source, summary.reason[:_LONGEST_EVENT])
    source.update(announced=summary.reason if summary.is_warning else "")


class SourceWriter:
    """Each write is conditional on the version that was read.

    The row stores the version that results, so the watcher knows the event for our own write and enqueues nothing.
    """

    def __init__(self, source: Source, snapshot: SourceSnapshot) -> None:
        self.snapshot = snapshot
        self._source = source
        self._remember(snapshot.live)

    def add_finalizer(self) -> bool:
        """Add the finalizer of the source's dialect in place of any other's, and say whether that took a write."""
        live, finalizer_dialect = self._live, self.snapshot.finalizer_dialect
        if not (live and finalizer_dialect):
            return False
        patch = unmarked(live, [dialect for dialect in self.snapshot.dialects if dialect is not finalizer_dialect])
        if not patch and finalizer_dialect.finalizer in finalizers_of(live):
            return False
        metadata = (patch or live)["metadata"]
        finalizers = list(dict.fromkeys([*(metadata.get("finalizers") or ()), finalizer_dialect.finalizer]))
        self._amend({"metadata": (metadata if patch else {}) | {"finalizers": finalizers}})
        return True

    def remove_finalizer(self) -> None:
        if self._live and self.snapshot.has_finalizer and (patch := unmarked(self._live, self.snapshot.dialects)):
            self._amend(patch)

    def publish(self, summary: Summary) -> None:
        finalizer_dialect, published = self.snapshot.finalizer_dialect, self._source.published
        if finalizer_dialect and published is not None and summary.sync_status not in (None, published):
            self._amend({"metadata": {"annotations": {finalizer_dialect.sync_status: summary.sync_status}}})

    def announce(self, summary: Summary) -> None:
        """Write a Warning Event for each new problem and a Normal one at its end, for teams that only have kubectl."""
        if not summary.needs_event(self._source.announced):
            return
        if self._live:
            snapshot, message = self.snapshot, summary.reason or "every mirror is up to date"
            reason = _WARNINGS[summary.state] if summary.is_warning else "MirrorsSynced"
            write_event(
                snapshot.client, snapshot.kind, self._live["metadata"], reason, message, is_warning=summary.is_warning
            )
        record_announcement(self._source, summary)

    def _amend(self, changes: Object) -> None:
        assert self._live
        amend = partial(self.snapshot.client.amend, self.snapshot.kind, self._live, changes)
        self._remember(shared_reads.through(self._source, amend))

    def _remember(self, live: Object | None) -> None:
        self._live = live
        finalizer_dialect = self.snapshot.finalizer_dialect if self.snapshot.desired.mode is Mode.MIRROR else None
        # Fan-outs rely on this version never going back. See `shared_reads`.
        self._source.update_while_leased(
            version=version_of(live) if live else "",
            published=annotations_of(live).get(finalizer_dialect.sync_status, "")[:100].replace("\x00", "")
            if live and finalizer_dialect
            else None,
        )
