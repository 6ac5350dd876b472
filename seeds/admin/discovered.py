from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest

from controlplane.web.admin import cells
from controlplane.web.admin.filters import by
from controlplane.web.admin.panels import Facts, Panel
from controlplane.web.admin.rows import RowAdmin
from seeds.discovery.actions import ACTIONS
from seeds.models import DiscoveredCluster
from seeds.reporting import states
from seeds.rules.discovery.standing import TROUBLES, DiscoveryState


@admin.register(DiscoveredCluster)
class DiscoveredClusterAdmin(RowAdmin[DiscoveredCluster]):
    manual_actions = ACTIONS
    list_display = ["origin", "state_badge", "its_seed", "its_labels", "short_reason"]
    list_filter = [by("state", lambda state: Q(state=state), [state.value for state in DiscoveryState])]
    search_fields = ["origin", "seed_name"]
    related = ["seed__cluster"]
    when_empty = "With MIRRORPLANE_DISCOVER=argocd,cluster-api, the clusters that those tools know become seeds."

    def tone(self, row: DiscoveredCluster) -> str:
        if row.state in TROUBLES:
            return "warn"
        is_working = row.seed and states.of_seed(row.seed)[0] == "reachable"
        return "good" if row.state == DiscoveryState.FOLLOWING and is_working else "calm"

    @admin.display(description="seed")
    def its_seed(self, row: DiscoveredCluster) -> str:
        return cells.joined([cells.link(row.seed), cells.badge(states.of_seed(row.seed)[0])] if row.seed else [])

    @admin.display(description="labels")
    def its_labels(self, row: DiscoveredCluster) -> str:
        return cells.labels(row.labels)

    def panels(self, request: HttpRequest, row: DiscoveredCluster) -> list[Panel]:
        return [Facts("Discovered cluster", {"Seed": self.its_seed(row), "Labels": self.its_labels(row)})]
