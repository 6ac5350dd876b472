"""Writing a mirror of a source that has the option `rollout`: with its own revision, and not the source's value."""

from dataclasses import replace

from mirrors.controllers.fanout.operations.base import Operation, OperationContext
from mirrors.controllers.fanout.operations.write import Write
from mirrors.rules import labels
from mirrors.rules.decision import revision_held
from mirrors.rules.plan import Step
from mirrors.rules.records import MirrorState, Ownership, Record


class WriteRevision(Write):
    def __init__(self, context: OperationContext, step: Step) -> None:
        snapshot = replace(context.snapshot, desired=context.snapshot.desired.for_mirror(step.record))
        super().__init__(replace(context, snapshot=snapshot), step)

    def finish(self) -> Record:
        written = super().finish()
        assert written
        revision = self.context.snapshot.desired.revision
        return written._replace(revision=revision) if written.state == MirrorState.SYNCED else written


class FindRevision(Operation):
    """For a row that names no revision. A new database must not take one away from a mirror whose wave has had it."""

    def attempt(self) -> Record | None:
        record = self.record._replace(revision=self._revision_held())
        return WriteRevision(self.context, self.step._replace(record=record)).run()

    def _revision_held(self) -> int | None:
        live = self.client.get(self.kind, self.object_key, among=labels.MIRROR_SELECTOR)
        if not live or self.context.ownership.classify(live).ownership is not Ownership.OURS:
            return None
        return revision_held(self.context.snapshot.desired, self.context.planner.target(self.record.namespace), live)
