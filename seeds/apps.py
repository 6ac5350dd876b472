from django.apps import AppConfig
from django.conf import settings


class SeedsConfig(AppConfig):
    name = "seeds"
    verbose_name = "fleet"

    def ready(self) -> None:
        from controlplane import audit
        from controlplane.clusters import signals
        from controlplane.console import registry as console
        from controlplane.engine import registry as engine
        from controlplane.status import findings
        from controlplane.status.metrics import labelled_gauges
        from seeds.controllers import deployment, managed_seed
        from seeds.controllers.installation import reconcile as installation
        from seeds.controllers.registration import reconcile as registration
        from seeds.controllers.seed import credentials
        from seeds.controllers.seed import reconcile as seed
        from seeds.discovery import following
        from seeds.discovery import report as discovery_report
        from seeds.documents import hooks
        from seeds.events import enqueue, notifying, watches
        from seeds.models import ControllerInstallation, Rollout
        from seeds.reporting import metrics, report

        engine.register(
            reconcilers=[
                seed.RECONCILER,
                managed_seed.RECONCILER,
                deployment.RECONCILER,
                registration.RECONCILER,
                installation.RECONCILER,
            ],
            subscriptions=[
                watches.Imports,
                watches.Inputs,
                watches.StoredValues,
                watches.HelmRecords,
                watches.ReleaseObjects,
            ],
            on_start=enqueue.at_restart,
            on_resync=deployment.forget_unused,
            timers=[
                engine.Timers(Rollout, starts=["soaking_since"]),
                engine.Timers(
                    ControllerInstallation,
                    deadlines=["starts_at", "retry_at", "repairs_until"],
                    starts=["unhealthy_since", "checked_at"],
                ),
            ],
        )
        console.register(documents=hooks.FleetDocuments(), report=report.report)
        labelled_gauges.append(metrics.rollouts_by_registration)
        audit.recorded.connect(notifying.for_rollout, sender=Rollout)
        signals.clusters_changed.connect(enqueue.for_clusters)
        signals.revoking_access.connect(credentials.revoke_all)
        findings.reporters.append(discovery_report.report)
        if settings.DISCOVER:
            from seeds.discovery import reconcile as discovery

            discovery.register()
        else:
            engine.register(on_start=following.stop)
