"""The state of mirroring, for `status`, the dashboard and the metrics."""

from collections.abc import Sequence

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, When

from controlplane.access import EVERYONE, is_confined, visible
from controlplane.backoff import FAILURES_TO_OPEN
from controlplane.status.findings import Breaker, Cause, Finding, Report, count_states
from mirrors.models import Attachment, Kind, KindState, Mirror, Source
from mirrors.reporting import certificates, troubles
from mirrors.rules.attachments import AttachmentState, Goal
from mirrors.rules.desired import Mode
from mirrors.rules.reasons import KindReason, MirrorReason, SourceReason
from mirrors.rules.records import ERROR_STATES, MirrorState
from mirrors.rules.summary import SourceState

_TROUBLES = (SourceState.HELD, SourceState.REFUSED, SourceState.DEGRADED)


def report(most: int, who: object = EVERYONE) -> Report:
    differs = Q(state=MirrorState.STALE) | Q(reason_code=MirrorReason.DRIFTED)
    has_differing_mirrors = Exists(Mirror.objects.filter(differs, fan_out__source=OuterRef("pk")))
    sources = visible(who, Source).filter(
        Q(state__in=_TROUBLES)
        | (Q(state=SourceState.DELETING) & ~Q(reason=""))
        | (Q(mode__in=[Mode.PAUSE, Mode.WAIT]) & has_differing_mirrors)
    )
    worst_first = sources.order_by(
        Case(When(state=SourceState.HELD, then=0), When(state=SourceState.REFUSED, then=1), default=2),
        *Source._meta.ordering or (),
    )
    # A granted kind whose CRD isn't installed yet is not a problem. A kind whose watch fails is.
    kinds = visible(who, Kind).filter(reason_code__in=[KindReason.FORBIDDEN, KindReason.WATCH_FAILED])
    tripped = visible(who, Mirror).filter(state=MirrorState.FAILED, failures__gte=FAILURES_TO_OPEN)
    expiring = visible(who, certificates.expiring())
    # A source reports the attachments that it asks for. No source speaks for the entries that can't be removed.
    stuck = visible(who, Attachment).filter(state=AttachmentState.FAILED).exclude(goal=Goal.ATTACH)
    received = _troubled_mirrors_of_others(who)
    shown = list(worst_first.select_related("kind")[:most])
    causes = troubles.causes_of([row for row in shown if row.reason_code == SourceReason.MIRROR_ERRORS])
    return Report(
        counts={
            "sources": count_states(Source, SourceState, who),
            "mirrors": count_states(Mirror, MirrorState, who),
            "kinds": count_states(Kind, [KindState.SOURCE_ONLY, KindState.FULLY_REGISTERED], who),
        },
        findings=[
            *(Finding(kind, kind.state, kind.reason) for kind in kinds[:most]),
            *(_finding(source, causes.get(source.pk, ())) for source in shown),
            *(Finding(row, row.state, row.reason) for row in received.select_related("fan_out")[:most]),
            *map(certificates.finding, expiring.select_related("kind")[:most]),
            *(Finding(row, row.state, row.reason) for row in stuck.select_related("attacher")[:most]),
        ],
        total=sources.count() + kinds.count() + expiring.count() + stuck.count() + received.count(),
        models={"sources": Source, "mirrors": Mirror, "kinds": Kind},
        breakers=[Breaker(row, row.reason, row.retry_at) for row in tripped.select_related("fan_out")[:most]],
        open_breakers={"mirror": tripped.count()},
        gauges=certificates.gauges(who),
        troubles={"sources": (*_TROUBLES, SourceState.DELETING, SourceState.PAUSED), "mirrors": ERROR_STATES},
    )


def _troubled_mirrors_of_others(who: object) -> QuerySet[Mirror]:
    """A source reports its mirrors' troubles, but a team that only receives a mirror doesn't see that source."""
    if not is_confined(who):
        return Mirror.objects.none()
    troubled = visible(who, Mirror).filter(state__in=[*ERROR_STATES, MirrorState.STALE])
    return troubled.exclude(fan_out__source__in=visible(who, Source))


def _finding(source: Source, causes: Sequence[Cause]) -> Finding:
    """A sync doesn't help where something has to be edited, resumed or approved first, or a cluster is away."""
    is_halted = source.mode in (Mode.REFUSE, Mode.PAUSE, Mode.WAIT) or source.state == SourceState.HELD
    is_only_stale = bool(causes) and all(cause.filters["state"] == MirrorState.STALE for cause in causes)
    can_sync = not (is_halted or is_only_stale or source.reason_code == SourceReason.CLUSTER_UNAVAILABLE)
    action = "resume" if source.paused else "sync" if can_sync else ""
    return Finding(source, source.state, source.reason, action, causes)
