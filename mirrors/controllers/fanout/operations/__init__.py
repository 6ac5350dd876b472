"""Carrying out one step on one mirror. An operation runs in a writer thread, and uses no database.

Two rules keep a slow worker from writing an old value over a newer one. Every write names the mirror's version that
it expects. And that version was learnt before the source was last read: an operation that reads its mirror then reads
the source again before it writes. `shared_reads` says when an earlier read of the source is as good as a new one.
"""

from mirrors.controllers.fanout.operations.base import Operation, OperationContext, SourceChanged
from mirrors.controllers.fanout.operations.fill import Fill
from mirrors.controllers.fanout.operations.observe import Observe
from mirrors.controllers.fanout.operations.remove import Remove
from mirrors.controllers.fanout.operations.revision import WriteRevision
from mirrors.controllers.fanout.operations.write import Write
from mirrors.rules.actions import StepType
from mirrors.rules.plan import Step
from mirrors.rules.records import Record

__all__ = ["REMOVALS", "OperationContext", "SourceChanged", "run"]

REMOVALS = (StepType.WITHDRAW, StepType.RELEASE, StepType.DISOWN)
_OPERATIONS: dict[StepType, type[Operation]] = {
    StepType.OBSERVE: Observe,
    StepType.WRITE: Write,
    StepType.PULL: Fill,
    **dict.fromkeys(REMOVALS, Remove),
}


def run(context: OperationContext, step: Step) -> Record | None:
    """The mirror's new record, or None if its row is to be deleted. Raises `Unreachable` and `SourceChanged`."""
    if step.type is StepType.WRITE and context.snapshot.desired.revisions:
        return WriteRevision(context, step).run()
    return _OPERATIONS[step.type](context, step).run()
