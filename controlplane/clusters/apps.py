from django.apps import AppConfig


class ClustersConfig(AppConfig):
    name = "controlplane.clusters"

    def ready(self) -> None:
        from controlplane.clusters import connections, namespaces
        from controlplane.clusters.models import Cluster
        from controlplane.engine.connector import connector
        from controlplane.engine.registry import Timers, register

        connector.connect = connections.connect
        register(
            subscriptions=[namespaces.Namespaces],
            on_takeover=namespaces.mark_unsynced,
            timers=[Timers(Cluster, deadlines=["retry_at"])],
        )
