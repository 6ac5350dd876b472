"""How mirroring stands, for `status` and the dashboard."""

from django.db.models import Q

from controlplane.console.findings import Finding, Report, count_states
from mirrors.models import Kind, KindState, Mirror, Source
from mirrors.rules.records import MirrorState
from mirrors.rules.summary import SourceState


def report(most: int) -> Report:
    sources = Source.objects.filter(
        Q(state__in=[SourceState.REFUSED, SourceState.DEGRADED]) | (Q(state=SourceState.DELETING) & ~Q(reason=""))
    )
    # A granted kind whose CRD isn't installed yet is no trouble. One whose watch fails is.
    kinds = Kind.objects.filter(Q(reason__startswith="forbidden") | Q(reason__startswith="its watch fails"))
    troubled: list[Kind | Source] = [*kinds[:most], *sources.select_related("kind")[:most]]
    return Report(
        {
            "sources": count_states(Source, SourceState),
            "mirrors": count_states(Mirror, MirrorState),
            "kinds": count_states(Kind, [KindState.SOURCE_ONLY, KindState.FULLY_REGISTERED]),
        },
        [Finding(row, row.state, row.reason) for row in troubled],
        sources.count() + kinds.count(),
    )
