"""Keeping a namespace whose writes are slow, as with admission webhooks that are down, from holding up the others.

A reconcile that waits for such a write gives up its place among its cluster's reconciles, and waits under other limits.
This process then remembers the namespace, so that later reconciles write there last, and only under those limits.
If the source changes meanwhile, the write is cancelled, so that the other namespaces get the change first.
"""

import time
from collections import Counter
from collections.abc import Sequence

from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.limits import ConcurrencyLimit
from mirrors.models import FanOut
from mirrors.rules.plan import Step

_WAITING_PER_CLUSTER = 4
# Each holds one of the worker's threads, and a database session.
_WAITING = ConcurrencyLimit("slow writes", 8)
_REMEMBER_SECONDS = 60
# Without this limit, a source that changes often would never reach a slow namespace.
_MOST_CANCELLATIONS = 3

# Until when a cluster, a kind and a namespace count as slow.
_slow_until: dict[tuple[str, object, str], float] = {}
# For each fan-out's id, how many of its reconciles have cancelled a write since one last finished.
_cancellations = Counter[int]()


class SlowNamespaces:
    def __init__(self, fan_out: FanOut, context: ReconcileContext) -> None:
        self._cluster, self._kind, self._context = fan_out.cluster_id, fan_out.source.kind_id, context

    def split(self, steps: Sequence[Step]) -> tuple[Sequence[Step], Sequence[Step]]:
        """The steps in namespaces that are not known to be slow, and the rest."""
        now, slow = time.monotonic(), set[str]()
        for key, until in _slow_until.copy().items():
            if until <= now:
                _slow_until.pop(key, None)
            elif key[:2] == (self._cluster, self._kind):
                slow.add(key[2])
        return (
            [step for step in steps if step.record.namespace not in slow],
            [step for step in steps if step.record.namespace in slow],
        )

    def waits_for(self, step: Step) -> bool:
        """Note that the step is slow, and say whether to go on waiting for it."""
        _slow_until[self._cluster, self._kind, step.record.namespace] = time.monotonic() + _REMEMBER_SECONDS
        self.step_aside()
        if self._context.is_superseded and _cancellations[self._context.row.pk] < _MOST_CANCELLATIONS:
            _cancellations[self._context.row.pk] += 1
            return False
        return True

    def all_done(self) -> None:
        _cancellations.pop(self._context.row.pk, None)

    def step_aside(self) -> bool:
        """Whether this reconcile now waits without holding up others."""
        return self._context.move_to(
            [ConcurrencyLimit(f"slow writes on {self._cluster}", _WAITING_PER_CLUSTER), _WAITING]
        )
