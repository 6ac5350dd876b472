"""A source's state, worked out from its rows alone."""

from django.db import transaction
from django.db.models import Count, Q

from controlplane.engine.queue import mark_due
from mirrors.models import FanOut, Mirror, Source
from mirrors.rules.intent import Mode
from mirrors.rules.records import ERROR_STATES, MirrorState, Occupant
from mirrors.rules.summary import Progress, Summary, Trouble, summarise


@transaction.atomic
def refresh(source: Source) -> Summary:
    """Store the state and the reason. The lock keeps fan-outs that end together from storing an older one last."""
    stored = Source.objects.select_for_update().get(pk=source.pk)
    summary = summarise(Mode(stored.mode), stored.cause, stored.trouble, _progress(stored))
    stored.update(state=summary.state, reason=summary.reason)
    return summary


def after_pass(fan_out: FanOut, digest: str) -> bool:
    """Refresh the state, and wake the source only if it has something to write. Says whether it knows `digest`."""
    try:
        summary = refresh(fan_out.source)
        source = Source.objects.get(pk=fan_out.source_id)
    except Source.DoesNotExist:
        return True
    if (
        source.digest != digest
        or summary.is_news(source.announced)
        or (source.published is not None and summary.sync_status not in (None, source.published))
        or Mode(source.mode).is_leaving
        or (
            not fan_out.mirrors.exists()
            and ("target-clusters" in source.options or not fan_out.cluster.is_hub or not source.known)
        )
    ):
        mark_due(source)
    return source.digest == digest


def _progress(source: Source) -> Progress:
    mirrors = Mirror.objects.filter(fan_out__source=source).order_by()
    counts: dict[str, int] = {}
    unfinished = set()
    for fan_out, state, number in mirrors.values_list("fan_out", "state").annotate(Count("pk")):
        counts[state] = counts.get(state, 0) + number
        unfinished |= {fan_out} if state == MirrorState.PENDING else set()
    behind, stalled = False, {}
    for row in source.fan_outs.select_related("cluster"):
        if (row.digest != source.digest or row.pk in unfinished) and (why := row.cluster.obstacle or row.error):
            stalled[row.cluster_id] = why
        elif row.digest != source.digest:
            behind = True
    troubled = mirrors.filter(Q(state__in=ERROR_STATES) | Q(occupant=Occupant.LEAVING))
    any_trouble = counts.keys() - {MirrorState.SYNCED}
    rows = troubled.values_list("fan_out__cluster", "namespace", "reason") if any_trouble else []
    return Progress(counts, [Trouble(*row) for row in rows], behind, stalled)
