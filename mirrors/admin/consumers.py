"""The table of consumers on the pages of a source and of a mirror."""

from controlplane.names import HUB
from controlplane.web.admin import cells
from controlplane.web.admin.panels import Panel, Table
from mirrors.consumers.lookup import usage_of
from mirrors.models import Mirror, Source
from mirrors.rules.consumers import Consumer, RestartState
from mirrors.rules.kinds import DATA_KINDS

_MOST_SHOWN = 20
# Each cluster may take several lists, and the page refreshes itself.
_MOST_CLUSTERS = 40
_CURRENT = {True: ("healthy", "yes"), False: ("degraded", "no"), None: ("unknown", "unknown")}
# The states whose colours the restart states borrow.
_COLOURS = {
    RestartState.PENDING: "pending",
    RestartState.ROLLING: "progressing",
    RestartState.ROLLED_OUT: "healthy",
    RestartState.FAILED: "failed",
}


def consumers_panels(source: Source, mirror: Mirror | None = None) -> list[Panel]:
    """For one mirror, or else for all the source's mirrors. Consumers with an old value come first."""
    if source.kind.identity not in DATA_KINDS:
        return []
    fan_outs = [mirror.fan_out_id] if mirror else _fan_outs_of(source)
    filters: dict[str, object] = {"pk": mirror.pk} if mirror else {"fan_out__in": fan_outs[:_MOST_CLUSTERS]}
    usage = usage_of(source, for_page=True, **filters)
    consumers = sorted(usage.consumers, key=lambda consumer: consumer.current is not False)
    unknown = [_unknown(each.cluster, ", ".join(each.kinds), each.reason) for each in usage.unknown[:_MOST_SHOWN]]
    unnamed = {each.cluster for each in usage.unknown} - {each.cluster for each in usage.unknown[:_MOST_SHOWN]}
    if left_out := len(fan_outs[_MOST_CLUSTERS:]) + len(unnamed):
        why = "too many clusters for this page; a mirror's own page lists its consumers"
        unknown.append(_unknown(f"the rest of its clusters ({left_out:,})", "any", why))
    return [
        Table(
            "Consumers",
            ["Consumer", "Kind", "Runs this value", "Restart", "Why"],
            [*map(_row, consumers[:_MOST_SHOWN]), *unknown],
            empty="No Deployment, StatefulSet, DaemonSet, CronJob or Ingress uses it.",
            aside=f"{_MOST_SHOWN} of {len(consumers):,}" if len(consumers) > _MOST_SHOWN else "",
        )
    ]


def _fan_outs_of(source: Source) -> list[int]:
    """The hub's comes first."""
    rows = source.fan_outs.order_by("cluster_id").values_list("pk", "cluster")
    return [pk for pk, _ in sorted(rows, key=lambda row: row[1] != HUB)]


def _unknown(where: str, kinds: str, reason: str) -> tuple[object, ...]:
    return f"Others on {where}", kinds, cells.badge("unknown"), cells.NOTHING, cells.prose(reason)


def _row(consumer: Consumer) -> tuple[object, ...]:
    state, where = consumer.restart, "" if consumer.cluster == HUB else f" on {consumer.cluster}"
    return (
        f"{consumer.namespace}/{consumer.name}{where}",
        consumer.kind,
        cells.badge(*_CURRENT[consumer.current]),
        cells.NOTHING if state is RestartState.NONE else cells.badge(_COLOURS.get(state, ""), state),
        cells.prose(consumer.message),
    )
