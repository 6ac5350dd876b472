"""Carrying out one step on one mirror. An operation may run in any thread, and uses no database.

Two rules keep a slow worker from writing an old value over a newer one. Every write names the mirror's version that
it expects. And that version was learnt before the source was last read: an operation that reads its mirror then reads
the source again before it writes. `shared_reads` says when an earlier read of the source is as good as a new one.
"""

from mirrors.controllers.fanout.operations.base import Operation, OperationContext, SourceChanged
from mirrors.controllers.fanout.operations.fill import Fill
from mirrors.controllers.fanout.operations.observe import Observe
from mirrors.controllers.fanout.operations.remove import Remove
from mirrors.controllers.fanout.operations.revision import FindRevision, WriteRevision
from mirrors.controllers.fanout.operations.write import Write
from mirrors.rules.actions import StepType
from mirrors.rules.plan import Step
from mirrors.rules.records import Record

__all__ = ["REMOVALS", "OperationContext", "SourceChanged", "prepare", "run"]

REMOVALS = (StepType.WITHDRAW, StepType.RELEASE, StepType.DISOWN)
_OPERATIONS: dict[StepType, type[Operation]] = {
    StepType.OBSERVE: Observe,
    StepType.WRITE: Write,
    StepType.PULL: Fill,
    **dict.fromkeys(REMOVALS, Remove),
}


def prepare(context: OperationContext, step: Step) -> Operation:
    """The step's operation, ready to be performed. Performing it raises `Unreachable` and `SourceChanged`."""
    operation = _operation_for(context, step)
    operation.prepare()
    return operation


def run(context: OperationContext, step: Step) -> Record | None:
    """All stages at once. Only programs written for earlier releases call this."""
    return _operation_for(context, step).run()


def _operation_for(context: OperationContext, step: Step) -> Operation:
    if step.type is StepType.WRITE and (revisions := context.snapshot.desired.revisions):
        is_known = len(revisions) == 1 or step.record.assigned or step.record.revision
        return WriteRevision(context, step) if is_known else FindRevision(context, step)
    return _OPERATIONS[step.type](context, step)
