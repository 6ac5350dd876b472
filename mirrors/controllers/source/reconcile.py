"""The Source reconciler: reads a source object, stores its desired state, and keeps a FanOut for each selected cluster.

It runs when the object, its MirrorSource, its kind or a cluster changes, when a fan-out has something to report, on an
operator's action and at each resync. It writes the Source and FanOut rows and, in the hub, the object's finalizer, its
sync-status annotation and Events. The FanOut reconciler does the copying.
"""

from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone

from controlplane.engine.db.prepared import prepared
from controlplane.engine.registry import Reconciler
from controlplane.engine.watching.handlers import Watch
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.queue import mark_due, mark_ids_due, rows_of
from controlplane.engine.workqueue.result import Again, Done, Result, Retry
from controlplane.kube.client import Scope
from controlplane.kube.errors import ApiError, KubeError
from controlplane.kube.objects import is_terminating
from controlplane.names import HUB
from mirrors.controllers.fanout.snapshot import SourceSnapshot, read_for_source, selected_clusters
from mirrors.controllers.hold import permits
from mirrors.controllers.source import rotation, status
from mirrors.controllers.source.writeback import SourceWriter
from mirrors.events import accounts, enqueue
from mirrors.events.watches import SourceEvents
from mirrors.models import FanOut, Kind, Mirror, Rotation, Source
from mirrors.reporting import history
from mirrors.rules.certificates import certificates_of
from mirrors.rules.desired import Mode
from mirrors.rules.dialects.parsing import storable
from mirrors.rules.reasons import KindReason, SourceReason
from mirrors.rules.records import MirrorState
from mirrors.rules.summary import SourceState

_fan_outs_of = prepared(lambda source: FanOut.objects.filter(source=source).values_list("cluster", "pk"))


def reconcile(source: Source, context: ReconcileContext) -> Result:
    if not source.kind.plural:
        return _reconcile_unavailable_kind(source, context)
    if not source.kind.in_use:
        mark_due(source.kind)
    writer = None
    try:
        context.watch(SourceEvents.of_kind(source.kind.served), keep=True)
        writer = SourceWriter(source, read_for_source(context.cluster(), source))
        context.watch(_watches(writer.snapshot))
        return _reconcile_object(source, writer, context)
    except KubeError as error:
        if isinstance(error, ApiError) and error.stale:
            return Again()
        source.update(trouble=writer.snapshot.scrubbed(error) if writer else str(error))
        summary = status.refresh(source)
        if writer:
            writer.announce(summary)
        return Retry(source.trouble, timedelta(seconds=error.retry_after if isinstance(error, ApiError) else 0))


RECONCILER = Reconciler(Source, reconcile, reads=[SourceEvents], related=["kind", "declaration", "rotation", "hold"])


def _reconcile_object(source: Source, writer: SourceWriter, context: ReconcileContext) -> Result:
    snapshot = writer.snapshot
    added_finalizer = False
    try:
        if snapshot.desired.dialect and not snapshot.finalizer_dialect and not snapshot.desired.mode.is_leaving:
            writer.remove_finalizer()  # A declared source may still have the finalizer from when it was labelled.
        added_finalizer = _needs_finalizer(source, snapshot) and writer.add_finalizer()
    finally:
        # Store the desired state even if the object can't be written. A fan-out that reads a newer state than the
        # stored one enqueues the source, and the two would otherwise run each other for ever.
        permits.before_storing(source, snapshot.desired)
        with context.writing():
            is_routine = _update_fan_outs(source, snapshot, enqueue_all=added_finalizer)
        rotation.follow_options(source, snapshot)
    if is_routine:
        return Done()
    if snapshot.desired.mode.is_leaving and not _has_mirrors_to_remove(source):
        rotation.end(source, snapshot)
        writer.remove_finalizer()
    source.update(trouble="")
    summary = status.refresh(source)
    writer.publish(summary)
    writer.announce(summary)
    nothing_to_mirror = snapshot.desired.mode.is_leaving or not (source.known or snapshot.is_declared)
    return _delete_if_unused(source, context) if nothing_to_mirror else Done()


def _watches(snapshot: SourceSnapshot) -> list[Watch]:
    """An object without the label needs a watch of its own, unless all that matters is whether the label returns."""
    by_name = snapshot.is_declared or not (snapshot.desired.dialect or snapshot.desired.mode.is_leaving)
    return [
        *SourceEvents.of_kind(snapshot.kind),
        *([SourceEvents.on(HUB, Scope(snapshot.kind, *snapshot.object_key))] if by_name else []),
    ]


def _needs_finalizer(source: Source, snapshot: SourceSnapshot) -> bool:
    if not (snapshot.finalizer_dialect and snapshot.live) or is_terminating(snapshot.live):
        return False
    return snapshot.desired.mode is Mode.MIRROR or Mirror.objects.filter(fan_out__source=source).exists()


def _update_fan_outs(source: Source, snapshot: SourceSnapshot, *, enqueue_all: bool) -> bool:
    """Store the desired state, keep a fan-out for each selected cluster, and enqueue the fan-outs if the state changed.

    Returns whether this is a routine change of a healthy source, with nothing to report until the fan-outs have run.
    """
    desired, fan_outs = snapshot.desired, FanOut.objects.filter(source=source)
    changed, noticed_at = source.digest != snapshot.digest, source.noticed_at or timezone.now()
    clusters = list(selected_clusters(desired.options)) if desired.mode is Mode.MIRROR else []
    selected, existing = {cluster.name for cluster in clusters}, dict(_fan_outs_of(source.pk))
    is_clear = (
        bool(selected) and selected == existing.keys() and not any(cluster.unavailable_reason for cluster in clusters)
    )
    is_routine = changed and is_clear and source.state == SourceState.SYNCED and not source.reason
    certificates = certificates_of(snapshot.kind, None if desired.mode.is_leaving else snapshot.live)
    source.update(
        certificates=[each.stored for each in certificates],
        expires_at=certificates[0].expires_at if certificates else None,
        last_seen=history.record_change(source, snapshot.live, desired, snapshot.hub),
        mode=desired.mode,
        cause=desired.cause,
        cause_code=desired.cause_code,
        options=storable(desired.written),
        digest=snapshot.digest,
        known=source.known or bool(desired.dialect),
        awaits_restore=source.awaits_restore and not desired.dialect,
        dialect=desired.dialect.name if desired.dialect else source.dialect,
        noticed_at=None,
        cluster_count=len(selected | existing.keys()),
        state=SourceState.PENDING if is_routine else source.state,
    )
    if added := selected - existing.keys():
        FanOut.objects.bulk_create((FanOut(source=source, cluster_id=each) for each in added), ignore_conflicts=True)
        created = [pk for cluster, pk in _fan_outs_of(source.pk) if cluster in added]
        mark_ids_due(FanOut, created)
    if existing.keys() - selected:
        # A running fan-out saves a mirror's row under this lock before it creates the mirror. With the lock held, a
        # fan-out that has no rows therefore has no mirrors, and is safe to delete.
        locked = list(fan_outs.exclude(cluster__in=selected).select_for_update().values_list("pk", flat=True))
        deleted, _ = fan_outs.filter(~Exists(Mirror.objects.filter(fan_out=OuterRef("pk"))), pk__in=locked).delete()
        if deleted:
            accounts.after_deleting_fan_outs(source)
    if changed or enqueue_all:
        mark_ids_due(FanOut, existing.values(), changed=changed)
    if changed:
        fan_outs.update(news_at=noticed_at)
        enqueue.for_sources_of_same_name(source)
    return is_routine


def _has_mirrors_to_remove(source: Source) -> bool:
    """Whether the hub or an available seed still has mirrors to remove. An unavailable seed holds up no deletion."""
    unfinished = Mirror.objects.filter(fan_out=OuterRef("pk")).exclude(state=MirrorState.SYNCED)
    return any(
        (fan_out.digest != source.digest or fan_out.unfinished)
        and (fan_out.cluster.is_hub or not fan_out.cluster.unavailable_reason)
        for fan_out in source.fan_outs.select_related("cluster").annotate(unfinished=Exists(unfinished))
    )


def _delete_if_unused(source: Source, context: ReconcileContext) -> Result:
    """Delete the row once the last mirror has gone, unless the row is due again or an operator has paused it."""
    with context.writing():
        is_paused = source.paused or (source.paused_mirrors and not source.known)
        if is_paused or source.fan_outs.exists() or rows_of(source).exclude(due_at=None).exists():
            return Done()
        if Rotation.objects.filter(source=source).exists():
            return Done()  # Its reconciler deletes the revisions, and then enqueues the source.
        if source.disowned:
            source.update(disowned=False)
            return Again()  # With its MirrorSource gone, the object may be a source by its label.
        Source.objects.filter(pk=source.pk).delete()
        mark_due(Kind.objects.filter(pk=source.kind_id, granted=False))
    return Done()


def _reconcile_unavailable_kind(source: Source, context: ReconcileContext) -> Result:
    """Drop the fan-outs of a kind that can't be mirrored. If the kind returns, the mirrors' marks rebuild them."""
    if not source.kind.obstacle:
        return Done()  # The discovery reconciler has yet to look the kind up.
    context.watch([])
    with context.writing():
        FanOut.objects.filter(source=source).delete()
    if not (hasattr(source, "declaration") or source.paused or source.paused_mirrors):
        rotation.end(source)
        result = _delete_if_unused(source, context)
        enqueue.catalog()
        return result
    may_return = source.kind.obstacle_code == KindReason.NOT_SERVED
    mode, code = (Mode.WAIT, SourceReason.KIND_NOT_SERVED) if may_return else (Mode.REFUSE, SourceReason.NEVER_MIRRORED)
    cause = f"{source.kind} is {source.kind.obstacle}"
    source.update(mode=mode, cause=cause, cause_code=code, options={}, digest="", trouble="")
    status.refresh(source)
    return Done()
