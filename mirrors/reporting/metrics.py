"""How long a source's change takes to reach its copies."""

import functools

from prometheus_client import Histogram

from mirrors.models import FanOut
from mirrors.rules.records import Record

PROPAGATION = Histogram(
    "mirrorplane_propagation_seconds",
    "Time from a source's change being noticed to each copy being written",
    ["destination"],
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600),
)
_propagation_to = functools.cache(PROPAGATION.labels)


def measure(fan_out: FanOut, before: Record, after: Record | None) -> None:
    if fan_out.news_at and after and after.written_at and after.written_at != before.written_at:
        seconds = max(0, (after.written_at - fan_out.news_at).total_seconds())
        _propagation_to("hub" if fan_out.cluster.is_hub else "seed").observe(seconds)
