"""All that is ever written to a source or about it: the finalizer, `sync-status` and Events."""

import structlog
from django.utils import timezone

from controlplane.kube.errors import KubeError
from controlplane.kube.objects import EVENT, Object, annotations_of, finalizers_of, version_of
from mirrors.models import Source
from mirrors.reading import Reading
from mirrors.rules import marks
from mirrors.rules.intent import Mode
from mirrors.rules.summary import SourceState, Summary

_LONGEST_EVENT = 1024
_EVENT_REASONS = {
    SourceState.REFUSED: "SourceRefused",
    SourceState.DEGRADED: "MirrorsDegraded",
    SourceState.DELETING: "MirrorsRemain",
    SourceState.SYNCED: "MirrorsSynced",
}

log = structlog.get_logger()


def unmarked(live: Object) -> Object | None:
    """The merge patch that takes our finalizer and status off an object, if it has either."""
    if marks.FINALIZER not in finalizers_of(live) and marks.SYNC_STATUS not in annotations_of(live):
        return None
    others = [finalizer for finalizer in finalizers_of(live) if finalizer != marks.FINALIZER]
    return {"metadata": {"finalizers": others or None, "annotations": {marks.SYNC_STATUS: None}}}


class Original:
    """Each write is conditional on the version that was read. The row keeps the new one, so its echo wakes nothing."""

    def __init__(self, source: Source, reading: Reading) -> None:
        self.reading = reading
        self._source = source
        self._remember(reading.live)

    def hold(self) -> bool:
        """Add the finalizer, and say whether it was missing."""
        if not self._live or self.reading.has_finalizer:
            return False
        self._amend({"metadata": {"finalizers": [*finalizers_of(self._live), marks.FINALIZER]}})
        return True

    def let_go(self) -> None:
        if self._live and self.reading.has_finalizer and (patch := unmarked(self._live)):
            self._amend(patch)

    def publish(self, summary: Summary) -> None:
        if self._source.published is not None and summary.sync_status not in (None, self._source.published):
            self._amend({"metadata": {"annotations": {marks.SYNC_STATUS: summary.sync_status}}})

    def announce(self, summary: Summary) -> None:
        """A Warning Event for each new trouble and a Normal one for its end, for teams that only have kubectl."""
        if not summary.is_news(self._source.announced):
            return
        if self._live:
            try:
                self.reading.client.create(EVENT, self._event(self._live, summary))
            except KubeError as error:
                log.warning("an Event could not be written", source=str(self._source), error=str(error))
        if summary.is_warning:
            log.warning("a source needs attention", source=str(self._source), reason=summary.reason[:_LONGEST_EVENT])
        self._source.update(announced=summary.reason if summary.is_warning else "")

    def _amend(self, changes: Object) -> None:
        assert self._live
        self._remember(self.reading.client.amend(self.reading.kind, self._live, changes))

    def _remember(self, live: Object | None) -> None:
        self._live = live
        gets_status = live and self.reading.intent.mode is Mode.MIRROR and not self.reading.is_declared
        self._source.update(
            version=version_of(live) if live else "",
            published=annotations_of(live).get(marks.SYNC_STATUS, "")[:100] if live and gets_status else None,
        )

    def _event(self, live: Object, summary: Summary) -> Object:
        kind, place, now = self.reading.kind, self.reading.place, timezone.now().strftime("%Y-%m-%dT%H:%M:%SZ")
        subject = {"apiVersion": kind.api_version, "kind": kind.kind, **place._asdict(), "uid": live["metadata"]["uid"]}
        return {
            "metadata": {"namespace": place.namespace, "generateName": "mirrorplane-"},
            "involvedObject": subject,
            "type": "Warning" if summary.is_warning else "Normal",
            "reason": _EVENT_REASONS[summary.state],
            "message": (summary.reason or "every mirror is up to date")[:_LONGEST_EVENT],
            "source": {"component": "mirrorplane"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
