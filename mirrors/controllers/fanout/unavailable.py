"""Keeping the rows of a seed's mirrors true while the seed is paused or can't be reached."""

from django.utils import timezone

from controlplane.clusters.namespaces import stored_namespaces
from controlplane.engine.workqueue.context import ReconcileContext
from mirrors.controllers.discovery import policies
from mirrors.controllers.fanout.inputs import PlanInput
from mirrors.controllers.fanout.revisions import with_revisions
from mirrors.controllers.fanout.snapshot import read_for_fan_out
from mirrors.controllers.fanout.store import MirrorStore
from mirrors.controllers.source import status
from mirrors.events.watches import SourceEvents
from mirrors.models import FanOut
from mirrors.rules.actions import ClusterCondition, StepType
from mirrors.rules.plan import Planner


def mark_stale(fan_out: FanOut, context: ReconcileContext) -> None:
    """Compare the rows with the source. It reads only the hub."""
    source, cluster = fan_out.source, fan_out.cluster
    store = MirrorStore(fan_out, context, None)
    if not store.records:
        return
    context.watch(SourceEvents.of_kind(source.kind.served), keep=True)
    snapshot = read_for_fan_out(context.cluster(), fan_out)
    if snapshot.desired.content and snapshot.desired.options.rollout:
        if not (hasattr(source, "rotation") and source.rotation.is_ready):
            return  # The Rotation reconciler finds the good revision first, and then enqueues this fan-out.
        snapshot = with_revisions(snapshot, source.rotation, store.records.values())
    condition = ClusterCondition.UNREACHABLE if cluster.problem else ClusterCondition.PAUSED
    planner = Planner(snapshot.desired, timezone.now(), fan_out.generation, cluster.name, condition, cluster.all_labels)
    plan_input = PlanInput(snapshot, cluster, stored_namespaces(cluster), policies(), {})
    steps = planner.plan(plan_input.grants_for(store.records.values()), store.records).of(
        StepType.UPDATE_ROW, StepType.OBSERVE
    )
    changed = [step.record for step in steps if store.records.get(step.record.object_key, step.record) != step.record]
    if changed:
        store.save((record.object_key, record) for record in changed)
        status.after_fan_out(fan_out, snapshot.digest)
