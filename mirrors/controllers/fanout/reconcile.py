"""The FanOut reconciler: creates, updates and removes one source's mirrors in one cluster.

It runs when the source, a policy, the cluster or one of its namespaces changes, when the watcher sees a mirror drift,
when a failed mirror's backoff ends, on a manual sync and at each resync. It writes the mirrors in the cluster, their
Mirror rows, its own checkpoint and the source's state. No other code writes a mirror.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from django.utils import timezone

from controlplane.clusters.connections import requests_per_second
from controlplane.clusters.models import Cluster, send_changed
from controlplane.clusters.namespaces import Namespaces, live_namespaces, stored_namespaces
from controlplane.engine.registry import Reconciler
from controlplane.engine.watching.handlers import Watch
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.limits import ConcurrencyLimit
from controlplane.engine.workqueue.result import Again, Done, Result
from controlplane.kube.client import Scope
from controlplane.kube.errors import Unreachable
from controlplane.kube.objects import ObjectKey
from mirrors.controllers.fanout import operations
from mirrors.controllers.fanout.executor import execute_staged
from mirrors.controllers.fanout.inputs import PlanInput, condition_of, ownership_checker_for
from mirrors.controllers.fanout.operations import OperationContext, SourceChanged
from mirrors.controllers.fanout.pipeline import StepResult
from mirrors.controllers.fanout.revisions import with_revisions
from mirrors.controllers.fanout.scope import ReconcileScope
from mirrors.controllers.fanout.shared_reads import shared_reads, version_to_store
from mirrors.controllers.fanout.slow import SlowNamespaces
from mirrors.controllers.fanout.snapshot import SourceSnapshot, read_for_fan_out
from mirrors.controllers.fanout.store import MirrorStore
from mirrors.controllers.fanout.unavailable import mark_stale
from mirrors.controllers.hold.permits import Permits
from mirrors.controllers.source import status
from mirrors.events import accounts, workloads
from mirrors.events.pulls import pullers_of
from mirrors.events.revisions import RevisionEvents
from mirrors.events.watches import MirrorEvents, SourceEvents
from mirrors.models import FanOut, Mirror, MirrorPolicy
from mirrors.reporting import history, metrics
from mirrors.rules.actions import ClusterCondition, StepType
from mirrors.rules.desired import Mode
from mirrors.rules.plan import ROW_STEPS, Plan, Planner, Step
from mirrors.rules.records import OTHERS, MirrorState, Ownership, Record

# How long the watcher gets to catch up when a live read shows that the database trails the cluster.
_CATCH_UP = timedelta(seconds=1)
# For a reconcile that has left out its slow namespaces, because too many others wait for theirs.
_LATER = Again(timedelta(seconds=5))
_RECONCILES_PER_CLUSTER = 4
# Writer threads, shared by all reconciles of one cluster. Half as many are 4% slower, and twice as many no faster.
_WRITERS = 16


def reconcile(fan_out: FanOut, context: ReconcileContext) -> Result:
    source, cluster = fan_out.source, fan_out.cluster
    if cluster.unavailable_reason and source.kind.plural and not cluster.is_hub:
        mark_stale(fan_out, context)
    if not (cluster.synced and source.kind.plural) or condition_of(cluster) is ClusterCondition.PAUSED:
        return Done()
    if cluster.is_backing_off and cluster.retry_at and fan_out.generation == fan_out.observed_generation:
        return Again(cluster.retry_at)
    policies, pullers = MirrorPolicy.all_stored(), pullers_of(source.kind.identity, source.object_key)
    scope = ReconcileScope(fan_out, policies, pullers)
    # The rows are loaded before the source is read. The docstring of `operations` says why the order matters.
    store = MirrorStore(fan_out, context, scope.namespaces)
    of_workloads = workloads.watches_for(fan_out, (row.policy for row in policies))
    taken = _taken_names(store)
    context.watch(_watches(fan_out, taken) + of_workloads)
    snapshot = read_for_fan_out(context.cluster(), fan_out)
    if (
        snapshot.desired.mode is Mode.MIRROR
        and snapshot.finalizer_dialect
        and not (snapshot.has_finalizer or cluster.departure)
    ):
        return Done()  # The Source reconciler adds the finalizer first, and then enqueues this fan-out.
    if not scope.covers(snapshot.digest):
        scope.widen()
        return Again()
    if snapshot.desired.content and snapshot.desired.options.rollout and not cluster.departure:
        if not (hasattr(source, "rotation") and source.rotation.is_ready):
            return Done()  # The Rotation reconciler finds the good revision first, and then enqueues this fan-out.
        snapshot = with_revisions(snapshot, source.rotation, store.records.values(), is_first=not fan_out.digest)
    namespaces = stored_namespaces(cluster, scope.candidates(snapshot.desired))
    plan_input = PlanInput(snapshot, cluster, namespaces, [row.policy for row in policies], pullers)
    permits = Permits(fan_out, snapshot.desired.mode, plan_input.policies, store.records.keys())
    try:
        result = _fan_out(fan_out, context, store, plan_input, scope, permits)
    except SourceChanged:
        shared_reads.forget(source)
        result = Again()
    except Unreachable as error:
        cluster.record_failure(error)
        result = Again(cluster.retry_at or _CATCH_UP)
    if taken != (taken := _taken_names(store)):
        context.watch(_watches(fan_out, taken) + of_workloads)
    permits.after_writes(store.records.values())
    accounts.after_fan_out(fan_out)
    if context.concurrency > 1 and result == Done() and status.stays_synced(source, snapshot.digest, store.records):
        status.count_later(source)
    elif not status.after_fan_out(fan_out, snapshot.digest) and result != Again():
        return Again(_CATCH_UP)
    return result


RECONCILER = Reconciler(
    FanOut,
    reconcile,
    reads=[SourceEvents, MirrorEvents, RevisionEvents, Namespaces],
    related=["cluster__attacher", "source__kind", "source__declaration", "source__rotation", "source__hold"],
    limits=lambda fan_out: [ConcurrencyLimit(f"cluster {fan_out.cluster_id}", _RECONCILES_PER_CLUSTER)],
)


def _fan_out(
    fan_out: FanOut,
    context: ReconcileContext,
    store: MirrorStore,
    plan_input: PlanInput,
    scope: ReconcileScope,
    permits: Permits,
) -> Result:
    cluster, snapshot = plan_input.cluster, plan_input.snapshot
    op_context = OperationContext(
        context.cluster(cluster.name),
        snapshot,
        Planner(
            snapshot.desired,
            timezone.now(),
            fan_out.generation,
            cluster.name,
            condition_of(cluster),
            cluster.all_labels,
            permits.of,
        ),
        ownership_checker_for(snapshot, cluster, plan_input.namespaces),
        _reserved(fan_out, store),
    )
    if op_context.planner.mode is Mode.MIRROR:
        _drop_unwanted_restarts(plan_input, store)
    plan, namespaces_trail = _plan(op_context, plan_input, store, takes_back=fan_out.takes_back)
    _settle_on_source(fan_out, snapshot, plan)
    permits.before_writes(step.record for step in plan.steps)
    # A mirror's row is saved before the mirror is created. Otherwise a kill in between would leave a mirror with no
    # row, and the source's finalizer could be removed while that mirror still exists.
    store.save(
        (step.record.object_key, None if step.type is StepType.FORGET else step.record)
        for step in plan.steps
        if step.is_new or step.type in ROW_STEPS
    )
    steps = [step for step in plan.steps if step.type not in ROW_STEPS]
    try:
        again = _execute(fan_out, context, op_context, store, steps)
    finally:
        history.record_deletions(fan_out, op_context.planner.mode, op_context.deleted)
    workloads.enqueue_restarts(cluster, store.records.values())
    if steps and again is not _LATER and cluster.failures and cluster.record_success():
        send_changed([cluster])
    if again:
        return again
    is_whole = op_context.planner.mode is Mode.MIRROR and not namespaces_trail
    carried_out = scope.checkpoint | {"payload_digest": snapshot.payload_digest} if is_whole else {}
    fan_out.update_while_leased(digest=snapshot.digest, error="", takes_back=False, **carried_out)
    if fan_out.news_at:
        FanOut.objects.filter(pk=fan_out.pk, lease=fan_out.lease, news_at=fan_out.news_at).update(news_at=None)
    if namespaces_trail:
        return Again(_CATCH_UP)
    retries = [
        record.retry_at
        for record in store.records.values()
        if record.retry_at and record.retry_at > op_context.planner.now
    ]
    return Again(min(retries)) if retries else Done()


def _settle_on_source(fan_out: FanOut, snapshot: SourceSnapshot, plan: Plan) -> None:
    """Keep the two rules of `shared_reads`: no removal rests on an earlier read, and no mirror goes back in time."""
    if snapshot.is_shared and plan.of(*operations.REMOVALS) and not snapshot.is_current():
        raise SourceChanged
    fan_out.update_while_leased(source_version=version_to_store(fan_out.source, snapshot.live))


def _execute(
    fan_out: FanOut, context: ReconcileContext, op_context: OperationContext, store: MirrorStore, steps: list[Step]
) -> Again | None:
    """Carry out the steps, those in slow namespaces last. If some are left, say when to go on."""

    def should_yield() -> bool:
        return bool(op_context.retry_delays) or context.should_yield()

    def save(results: Sequence[StepResult]) -> None:
        for key, record in results:
            metrics.measure(fan_out, store.records.get(key) or Record(*key), record)
        store.save(results)

    def finishes(some: Sequence[Step]) -> bool:
        prepare, at_once = partial(operations.prepare, op_context), _writers(fan_out.cluster, context)
        return execute_staged(some, prepare, save, should_yield, at_once, namespaces.waits_for)

    namespaces = SlowNamespaces(fan_out, context)
    quick, slow = namespaces.split(steps)
    finished = finishes(quick)
    if finished and slow:
        if not (op_context.retry_delays or namespaces.step_aside()):
            return _LATER
        finished = not (quick and should_yield()) and finishes(slow)
    if op_context.retry_delays or not finished:
        return Again(timedelta(seconds=max(op_context.retry_delays, default=0)))
    namespaces.all_done()
    return None


def _drop_unwanted_restarts(plan_input: PlanInput, store: MirrorStore) -> None:
    """A restart that is still owed when the option or its grant goes must not be made when they return."""
    is_wanted, targets = plan_input.snapshot.desired.options.restart_consumers, plan_input.targets
    store.save(
        (key, record._replace(changed_version=0, changed_at=None))
        for key, record in list(store.records.items())
        if record.changed_at and key.namespace in targets and not (is_wanted and targets[key.namespace].may_restart)
    )


def _writers(cluster: Cluster, context: ReconcileContext) -> int:
    """How many writer threads to use. Too many would delay other work, for the processor and for the rate limit."""
    rate, share = requests_per_second(cluster.name), _WRITERS // context.concurrency
    return max(1, min(rate // _RECONCILES_PER_CLUSTER, share) if rate else share)


def _plan(
    context: OperationContext, plan_input: PlanInput, store: MirrorStore, *, takes_back: bool
) -> tuple[Plan, bool]:
    """The plan, and whether the stored namespaces proved to be behind the cluster. Live targets are never deleted."""
    planner, targets = context.planner, plan_input.grants_for(store.records.values())
    if planner.mode is not Mode.MIRROR:
        return planner.plan(targets, store.records), False
    if takes_back:
        targets = {namespace: replace(grant, may_take_back=True) for namespace, grant in targets.items()}
    plan = planner.plan(targets, store.records, plan_input.pulls)
    withdrawn = {step.record.namespace for step in plan.of(StepType.WITHDRAW)} - plan_input.targets.keys()
    spared = set(plan_input.targeting.among(live_namespaces(context.client, withdrawn).values()))
    return Plan([step for step in plan.steps if step.record.namespace not in spared]), bool(spared)


def _reserved(fan_out: FanOut, store: MirrorStore) -> dict[ObjectKey, ObjectKey]:
    """The keys where another source has a synced mirror. If someone deletes that mirror, its source recreates it.

    Without this, every source that wants the name would race to create its own.
    """
    names = {
        record.name for record in store.records.values() if record.occupant == Ownership.OTHER_SOURCE or record.failures
    }
    if not names:
        return {}
    held = Mirror.objects.exclude(fan_out=fan_out).filter(
        name__in=names,
        occupant=Ownership.OURS,
        state=MirrorState.SYNCED,
        fan_out__cluster=fan_out.cluster,
        fan_out__source__kind=fan_out.source.kind,
        fan_out__source__mode=Mode.MIRROR,
    )
    rows = held.values_list("namespace", "name", "fan_out__source__namespace", "fan_out__source__name")
    return {ObjectKey(*row[:2]): ObjectKey(*row[2:]) for row in rows}


def _taken_names(store: MirrorStore) -> set[str]:
    return {record.name for record in store.records.values() if record.occupant in OTHERS}


def _watches(fan_out: FanOut, taken: set[str]) -> list[Watch]:
    kind, cluster = fan_out.source.kind.served, fan_out.cluster_id
    by_name = [MirrorEvents.on(cluster, Scope(kind, name=name)) for name in taken]
    return [*SourceEvents.of_kind(kind), MirrorEvents.by_label(kind, cluster), *by_name]
