from django.apps import AppConfig


class MirrorsConfig(AppConfig):
    name = "mirrors"

    def ready(self) -> None:
        from controlplane.clusters import signals
        from controlplane.console import registry as console
        from controlplane.engine import registry as engine
        from mirrors import catalog, documents, fan_outs, kinds, report, sources, waking, watches

        engine.register(
            reconcilers=[catalog.RECONCILER, kinds.RECONCILER, sources.RECONCILER, fan_outs.RECONCILER],
            subscriptions=[watches.Apis, watches.Sources, watches.Mirrors],
            on_start=waking.kinds,
            on_resync=waking.everything,
        )
        console.register(documents=documents.MirrorDocuments(), report=report.report)
        signals.cluster_changed.connect(waking.for_cluster)
        signals.namespaces_changed.connect(waking.for_namespaces)
