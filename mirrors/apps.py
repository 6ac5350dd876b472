from django.apps import AppConfig


class MirrorsConfig(AppConfig):
    name = "mirrors"

    def ready(self) -> None:
        from controlplane import audit
        from controlplane.clusters import hooks, signals
        from controlplane.console import registry as console
        from controlplane.engine import registry as engine
        from controlplane.status import findings
        from mirrors.cluster_hooks import MirrorClusterHooks
        from mirrors.controllers import discovery, kind, workload
        from mirrors.controllers.attacher import reconcile as attacher
        from mirrors.controllers.fanout import reconcile as fanout
        from mirrors.controllers.hold import reconcile as hold
        from mirrors.controllers.rotation import reconcile as rotation
        from mirrors.controllers.source import notifying as source
        from mirrors.documents.kinds import MirrorDocuments
        from mirrors.events import accounts, enqueue, holds, hubs, revisions, watches, workloads
        from mirrors.models import Attachment, Catalog, Deletion, DeletionHold, Mirror, MirrorRollout
        from mirrors.reporting import notifying, report, rollouts

        engine.register(
            reconcilers=[discovery.RECONCILER, kind.RECONCILER, source.RECONCILER, fanout.RECONCILER],
            subscriptions=[watches.ApiEvents, watches.SourceEvents, watches.MirrorEvents],
            on_start=enqueue.kinds,
            on_resync=enqueue.kinds,
            on_resync_slice=enqueue.for_resync,
            timers=[
                engine.Timers(Catalog, deadlines=["unsettled_until"]),
                engine.Timers(Mirror, deadlines=["retry_at", "repairs_until"]),
            ],
        )
        engine.register(
            reconcilers=[attacher.RECONCILER],
            subscriptions=[accounts.AccountEvents],
            on_resync_slice=accounts.attachers,
            timers=[engine.Timers(Attachment, deadlines=["retry_at", "repairs_until"])],
        )
        engine.register(
            reconcilers=[rotation.RECONCILER],
            subscriptions=[revisions.RevisionEvents],
            on_start=rotation.on_start,
            timers=[
                engine.Timers(MirrorRollout, starts=["soaking_since"]),
                engine.Timers(Mirror, starts=["unhealthy_since"]),
            ],
        )
        engine.register(
            reconcilers=[workload.RECONCILER],
            subscriptions=[workloads.WorkloadEvents],
            on_resync=workloads.forget_unwatched,
        )
        engine.register(
            reconcilers=[hold.RECONCILER],
            on_resync=holds.holds,
            timers=[engine.Timers(DeletionHold, starts=["held_since"]), engine.Timers(Deletion, starts=["since"])],
        )
        console.register(documents=MirrorDocuments(), report=report.report)
        findings.scoped_reporters.append(rollouts.report)
        audit.recorded.connect(notifying.for_rollout, sender=MirrorRollout)
        hooks.register(MirrorClusterHooks())
        # In this order, since an attacher locks its own row before a source's.
        signals.clusters_changed.connect(accounts.for_clusters)
        signals.clusters_changed.connect(enqueue.for_clusters)
        signals.clusters_changed.connect(workloads.for_clusters)
        workloads.consumers_changed.connect(revisions.for_sources)
        signals.namespaces_changed.connect(enqueue.for_namespaces)
        signals.clusters_changed.connect(holds.holds)
        signals.namespaces_changed.connect(holds.for_namespaces)
        signals.hub_replaced.connect(hubs.after_replacement)
