"""How discovery stands, for `status`, the dashboard and the metrics."""

from controlplane.status.findings import Finding, Report, count_states
from seeds.models import DiscoveredCluster, Discovery
from seeds.rules.discovery.standing import TROUBLES, DiscoveryState

_NOUN = "discovered clusters"


def report(most: int) -> Report:
    """The row says whether discovery is on, since `mirrorplane status` may run without the server's settings."""
    if not (discovery := Discovery.objects.first()):
        return Report()
    counts = count_states(DiscoveredCluster, DiscoveryState)
    failed = [Finding(discovery, "failed", discovery.error)] * bool(discovery.error)
    troubled = DiscoveredCluster.objects.filter(state__in=TROUBLES).select_related("seed")
    return Report(
        counts={_NOUN: counts},
        findings=[*failed, *map(_finding, troubled[:most])],
        total=len(failed) + sum(counts[state] for state in TROUBLES),
        models={_NOUN: DiscoveredCluster},
        troubles={_NOUN: TROUBLES},
    )


def _finding(row: DiscoveredCluster) -> Finding:
    if row.state == DiscoveryState.GONE and row.seed:
        return Finding(row.seed, row.state, row.reason)
    return Finding(row, row.state, row.reason, "approve" if row.state == DiscoveryState.HELD else "")
