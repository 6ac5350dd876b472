"""A source's state, worked out from its rows alone."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone

from controlplane.clusters.models import unavailable_reason
from controlplane.clusters.pacing import summary_time
from controlplane.engine.db.prepared import prepared
from controlplane.engine.workqueue.queue import mark_due
from controlplane.kube.objects import ObjectKey
from mirrors.consumers.problems import restart_problems
from mirrors.controllers.rotation.status import with_rollout
from mirrors.models import FanOut, Mirror, Source
from mirrors.reporting.troubles import IN_TROUBLE
from mirrors.rules import attachments
from mirrors.rules.desired import Mode
from mirrors.rules.dialects.parsing import OUTLINE, parse_options
from mirrors.rules.reasons import AttachmentReason
from mirrors.rules.records import MirrorState, Record
from mirrors.rules.summary import (
    MirrorError,
    MirrorProgress,
    SourceState,
    Summary,
    summarise,
    with_deletions,
    without_targets,
)

_ANNOTATION_DELAY = timedelta(seconds=1)
# With these, a source's state depends on more than its mirrors' rows.
_OPTIONS_WITH_STATE = {"rollout", "restart-consumers", attachments.OPTION}

_locked = prepared(lambda pk: Source.locking().filter(pk=pk).order_by())
_digest = prepared(lambda pk: Source.objects.filter(pk=pk).order_by().values_list("digest", flat=True))
_fan_outs = prepared(
    lambda source: FanOut.objects.filter(source=source).values_list(
        "pk", "digest", "error", "cluster", "cluster__paused", "cluster__departure", "cluster__problem"
    )
)
_counts = prepared(
    lambda source: (
        Mirror.objects.filter(fan_out__source=source).order_by().values_list("fan_out", "state").annotate(Count("pk"))
    )
)


def refresh(source: Source) -> Summary:
    """Store the state and the reason."""
    return _refreshed(source.pk)[1]


@transaction.atomic
def _refreshed(pk: int) -> tuple[Source, Summary]:
    """Without the lock, of two fan-outs that end together, the one that counted first could store its state last."""
    if not (stored := next(iter(_locked(pk)), None)):
        raise Source.DoesNotExist
    mode, progress = Mode(stored.mode), _progress(stored)
    summary = summarise(mode, stored.cause, stored.trouble, progress, stored.cause_code)
    if "rollout" in stored.options and stored.mode == Mode.MIRROR:
        summary = with_rollout(summary, stored)
    lost_all = stored.had_mirrors and not progress.counts
    summary = with_deletions(summary, mode, stored.hold_reason, kept=stored.kept_mirrors, lost_all=lost_all)
    if mode is Mode.MIRROR and stored.options and not progress.counts:
        summary = without_targets(summary, parse_options(stored.options), has_clusters=stored.fan_outs.exists())
    had_mirrors = stored.had_mirrors or bool(progress.counts)
    stored.update(state=summary.state, reason=summary.reason, reason_code=summary.reason_code, had_mirrors=had_mirrors)
    return stored, summary


def after_fan_out(fan_out: FanOut, digest: str) -> bool:
    """Refresh the source's state, and enqueue the source only if it has something to write.

    Returns whether the source's row has the desired state with this `digest`, which the fan-out has just read.
    """
    if later := summary_time(fan_out.source.cluster_count):
        return _refresh_at(later, fan_out.source, digest)
    try:
        source, summary = _refreshed(fan_out.source_id)
    except Source.DoesNotExist:
        return True
    if hasattr(fan_out.source, "rotation"):
        mark_due(fan_out.source.rotation)
    if (
        source.digest != digest
        or _has_news(source, summary)
        or Mode(source.mode).is_leaving
        or _may_be_unused(fan_out, source)
    ):
        mark_due(source)
    return source.digest == digest


def stays_synced(source: Source, digest: str, records: Mapping[ObjectKey, Record]) -> bool:
    """Whether a fan-out that has left these rows can have changed nothing in the source's state but a count."""
    is_plain = (source.state, source.reason, source.mode, source.digest) == (
        SourceState.SYNCED,
        "",
        Mode.MIRROR,
        digest,
    )
    are_synced = all(record.state == MirrorState.SYNCED and not record.reason for record in records.values())
    return is_plain and bool(records) and are_synced and not source.options.keys() & _OPTIONS_WITH_STATE


def count_later(source: Source) -> None:
    """A new count in the sync-status annotation can wait, and the other sources' mirrors in a new namespace can't."""
    mark_due(source, at=summary_time(source.cluster_count) or timezone.now() + _ANNOTATION_DELAY, background=True)


def _refresh_at(later: datetime, source: Source, digest: str) -> bool:
    is_stored = _digest(source.pk) in ([], [digest])
    if hasattr(source, "rotation"):
        mark_due(source.rotation, at=later)
    mark_due(source, at=later if is_stored else None)
    return is_stored


def after_rollout_step(source: Source) -> None:
    """Refresh the source's state, and enqueue the source only if it has something to write."""
    if _has_news(*_refreshed(source.pk)):
        mark_due(source)


def _has_news(source: Source, summary: Summary) -> bool:
    """Whether an Event or the sync-status annotation is to be written."""
    has_status = source.published is not None and summary.sync_status not in (None, source.published)
    return has_status or summary.needs_event(source.announced)


def _may_be_unused(fan_out: FanOut, source: Source) -> bool:
    """Whether the Source reconciler may want to delete this fan-out: it is empty, and its cluster may be unselected."""
    surely_selected = fan_out.cluster.is_hub and source.known and "target-clusters" not in source.options
    return not surely_selected and not fan_out.mirrors.exists()


def _progress(source: Source) -> MirrorProgress:
    counts, unfinished = Counter[str](), set()
    for fan_out, state, number in _counts(source.pk):
        counts[state] += number
        if state in (MirrorState.PENDING, MirrorState.STALE):
            unfinished.add(fan_out)
    behind, stalled = False, {}
    for pk, digest, error, cluster, paused, departure, problem in _fan_outs(source.pk):
        is_behind, unavailable = digest != source.digest, unavailable_reason(paused, departure, problem) or error
        if unavailable and (is_behind or pk in unfinished):
            stalled[cluster] = unavailable
        elif is_behind:
            behind = True
    errors = _errors(source) if counts.keys() - {MirrorState.SYNCED} else []
    errors += restart_problems(source)
    errors += _attachment_errors(source) if attachments.OPTION in source.options else []
    return MirrorProgress(counts, errors, behind, stalled, _notes(source) if OUTLINE in source.options else [])


def _errors(source: Source) -> list[MirrorError]:
    failing = Mirror.objects.filter(IN_TROUBLE, fan_out__source=source).order_by()
    return [MirrorError(*row) for row in failing.values_list("fan_out__cluster", "namespace", "reason")]


def _attachment_errors(source: Source) -> list[MirrorError]:
    rows = source.attachments.filter(~Q(reason="") | ~Q(attacher__watch_problem="")).order_by()
    columns = rows.values_list("attacher__cluster", "namespace", "reason", "reason_code", "attacher__watch_problem")
    return [
        MirrorError(cluster, namespace, reason or watch_problem, code or AttachmentReason.FORBIDDEN)
        for cluster, namespace, reason, code, watch_problem in columns
    ]


def _notes(source: Source) -> list[str]:
    noted = Mirror.objects.filter(fan_out__source=source, state=MirrorState.SYNCED).exclude(reason="").order_by()
    return sorted(noted.values_list("reason", flat=True).distinct())
