from django.apps import AppConfig


class SeedsConfig(AppConfig):
    name = "seeds"
    verbose_name = "fleet"

    def ready(self) -> None:
        from controlplane.clusters import signals
        from controlplane.console import registry as console
        from controlplane.engine import registry as engine
        from seeds import (
            charts,
            family,
            installations,
            managed_seeds,
            report,
            revoking,
            seeds,
            steering,
            waking,
            watches,
        )

        engine.register(
            reconcilers=[
                seeds.RECONCILER,
                managed_seeds.RECONCILER,
                charts.RECONCILER,
                steering.RECONCILER,
                installations.RECONCILER,
            ],
            subscriptions=[watches.Imports, watches.Inputs, watches.HelmRecords, watches.ReleaseObjects],
            on_start=waking.at_restart,
            on_resync=charts.forget_unused,
        )
        console.register(documents=family.FleetDocuments(), report=report.report)
        signals.cluster_changed.connect(waking.for_cluster)
        signals.giving_up_access.connect(revoking.revoke_all)
