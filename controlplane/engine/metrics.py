"""What the engine measures in this process. Labels name models and kinds, never single objects."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 120, 600)

RECONCILE_DURATION = Histogram(
    "mirrorplane_reconcile_duration_seconds", "How long reconciles took", ["model"], buckets=_SECONDS
)
RECONCILE_ERRORS = Counter("mirrorplane_reconcile_errors", "Reconciles that failed", ["model"])
QUEUE_DELAY = Histogram(
    "mirrorplane_queue_delay_seconds", "How long rows were due before a worker took them", ["model"], buckets=_SECONDS
)
UNWATCHED_READS = Counter("mirrorplane_reads_without_watch", "Reads that no watch covers, which are bugs", ["kind"])
WATCHED_SEEDS = Gauge("mirrorplane_watched_seeds", "How many seeds this process watches")
LEADER = Gauge("mirrorplane_leader", "1 while this process leads a role, and 0 while it stands by", ["role"])
