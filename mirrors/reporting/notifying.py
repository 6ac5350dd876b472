"""The events of sources, their certificates and their rollouts, for Notifiers.

`Source.last_seen` holds what was last published about a source, so that neither a restart nor a reworded reason
publishes it again. Only the Source reconciler writes that column.
"""

from collections.abc import Sequence
from datetime import datetime

from django.utils import timezone

from controlplane import audit
from controlplane.engine.db.locks import MIRRORING, exclusive
from controlplane.engine.workqueue.queue import rows_of
from controlplane.notifications import rollouts
from controlplane.notifications.events import EventType
from controlplane.notifications.publishing import publish
from mirrors.models import MirrorRollout, Source
from mirrors.reporting.certificates import certificates_in, warning_about
from mirrors.rules.certificates import WARNING_PERIOD
from mirrors.rules.summary import SourceState, Summary

_TROUBLES = {
    SourceState.DEGRADED: EventType.SOURCE_DEGRADED,
    SourceState.REFUSED: EventType.SOURCE_REFUSED,
    SourceState.HELD: EventType.SOURCE_HELD,
}
# The keys in `Source.last_seen`: the trouble that has not ended, and the certificates that were said to expire.
_TROUBLE, _EXPIRING = "published_trouble", "published_certificates"
# Twice as many as a source's row lists, so that a rollback to an earlier value repeats nothing.
_MOST_REMEMBERED = 40


def for_summary(source: Source, summary: Summary) -> None:
    """A trouble lasts until another takes its place or the source is synced, through any state in between."""
    last = source.last_seen.get(_TROUBLE, "")
    if summary.state in _TROUBLES and summary.state != last:
        _publish(source, {_TROUBLE: summary.state.value}, [(_TROUBLES[summary.state], summary.reason)])
    elif summary.state is SourceState.SYNCED and last:
        message = "; ".join(filter(None, [f"it is synced, and no longer {last}", summary.reason]))
        _publish(source, {_TROUBLE: ""}, [(EventType.SOURCE_RECOVERED, message)])


def for_certificates(source: Source) -> datetime | None:
    """Publish each certificate that has entered its warning period. Returns when the next certificate enters it."""
    now, published = timezone.now(), source.last_seen.get(_EXPIRING, [])
    by_name = {f"{each.expires_at.isoformat()} {each.subject}": each for each in certificates_in(source)}
    starts = {name: each.expires_at - WARNING_PERIOD for name, each in by_name.items() if name not in published}
    if new := [name for name, start in starts.items() if start <= now]:
        # Those that the source still has go last, so that they are never the ones to be forgotten.
        remembered = sorted([*published, *new], key=lambda name: name in by_name)[-_MOST_REMEMBERED:]
        events = [(EventType.CERTIFICATE_EXPIRING, warning_about(by_name[name], now)) for name in new]
        _publish(source, {_EXPIRING: remembered}, events)
    return min((start for start in starts.values() if start > now), default=None)


def for_rollout(row: MirrorRollout, entry: audit.Entry, **_: object) -> None:
    rollouts.publish_entry(row, entry, namespace=row.rotation.source.namespace)


def _publish(source: Source, remembered: dict[str, object], events: Sequence[tuple[EventType, str]]) -> None:
    """Publishes nothing if the row has gone, or if another worker has taken it over."""
    last_seen = source.last_seen | remembered
    with exclusive(MIRRORING):
        if rows_of(source).filter(lease=source.lease).update(last_seen=last_seen):
            for event_type, message in events:
                publish(event_type, source, message, namespace=source.namespace)
    source.last_seen = last_seen
