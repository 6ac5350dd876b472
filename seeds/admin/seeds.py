from django.contrib import admin
from django.http import HttpRequest
from django.utils.text import capfirst

from controlplane.clusters import hooks as cluster_hooks
from controlplane.engine.watching.dynamic import watcher_of
from controlplane.web.admin import cells
from controlplane.web.admin.documents import DocumentAdmin
from controlplane.web.admin.filters import by
from controlplane.web.admin.panels import Button, Facts, Panel, Table, schedule_facts
from seeds import actions
from seeds.admin import parts
from seeds.controllers.waiting import waiting_for
from seeds.documents import hooks
from seeds.models import ControllerDeployment, ControllerInstallation, ManagedSeed, Seed
from seeds.reporting import states
from seeds.reporting.report import seeds_in
from seeds.rules.discovery.formats import DISCOVERED_FROM
from seeds.rules.seed_view import dig


@admin.register(Seed)
class SeedAdmin(DocumentAdmin[Seed]):
    kind = hooks.SEEDS
    manual_actions = actions.SEED_ACTIONS
    list_display = ["name", "state_badge", "own_labels", "short_reason"]
    list_filter = [by("state", seeds_in, states.SEED_STATES)]
    related = ["cluster", "managed_by"]
    when_empty = "Add a cluster with: mirrorplane seed add NAME --kubeconfig FILE"

    def state_and_reason(self, row: Seed) -> tuple[str, str]:
        return states.of_seed(row)

    @admin.display(description="labels")
    def own_labels(self, seed: Seed) -> str:
        """Less those that every seed has."""
        return cells.labels({k: v for k, v in seed.labels.items() if not k.startswith("name.seed.gardener.cloud/")})

    def buttons(self, request: HttpRequest, row: Seed) -> list[Button]:
        force = self.action_button(request, row, "force") if self.state_and_reason(row)[0] == "unreachable" else None
        return super().buttons(request, row) + ([force] if force and not row.deletion_timestamp else [])

    def action_button(self, request: HttpRequest, row: Seed, name: str) -> Button | None:
        if name != "force" or not self.has_add_permission(request):
            return super().action_button(request, row, name)
        owner = self.owner(row)
        return Button("Force removal", cells.page_url(type(owner), "remove", rows=owner.pk, how="force"), "danger")

    def owner(self, row: Seed) -> Seed | ManagedSeed:
        return row.managed_by or row

    def panels(self, request: HttpRequest, row: Seed) -> list[Panel]:
        facts: dict[str, object] = {"Labels": self.own_labels(row), "Managed by": cells.link(row.managed_by)}
        facts["Imports from"] = f"{row.import_namespace}/auto-import-secret"
        if row.token_expires_at:
            facts["Token expires"] = cells.when(row.token_expires_at)
        if DISCOVERED_FROM in dig(row.effective, "metadata", "annotations") and (discovered := row.discovered.first()):
            facts["Discovered from"] = cells.link(discovered)
        if row.cluster:
            facts["Watched by"] = watcher_of(row.name) or "no watcher"
            for title, model in cluster_hooks.admin_lists().items():
                facts[title] = cells.anchor(cells.list_url(model, cluster=row.name), f"On {row}")
        if row.cluster and row.cluster.failures:
            facts |= {"Failed connections": row.cluster.failures, "Next try": cells.when(row.cluster.retry_at)}
        return [
            Table("Waiting for this seed", ["Work"], _waiting(row), aside="Done once it is back"),
            Facts("Seed", facts),
            Facts("Schedule", schedule_facts(row)),
            parts.conditions(row),
            _installations(row),
            *super().panels(request, row),
        ]


def _waiting(seed: Seed) -> list[tuple[str]]:
    return [(cells.prose(capfirst(each.text), 600),) for each in waiting_for(seed)]


def _installations(seed: Seed) -> Table:
    found = states.installations().filter(seed=seed).select_related("registration", "revision", "target")
    rows = [
        (
            cells.link(row, row.registration or "gardenlet"),
            cells.badge(row.state),
            parts.revision_of(row),
            cells.prose(row.message),
        )
        for row in found[: parts.MOST_ROWS]
    ]
    aside = cells.anchor(cells.page_url(ControllerInstallation, seed=seed.name), "As a list")
    if_none = (
        "It is for mirrors only, so registrations skip it." if seed.mirrors_only else "No registration selects it."
    )
    return Table("Installations", ["Of", "State", "Revision", "Message"], rows, if_none, aside)


@admin.register(ManagedSeed)
class ManagedSeedAdmin(DocumentAdmin[ManagedSeed]):
    kind = hooks.MANAGED_SEEDS
    manual_actions = actions.MANAGED_SEED_ACTIONS
    list_display = ["name", "state_badge", "its_seed", "generation", "observed_generation", "due"]
    related = ["seed"]
    when_empty = "A ManagedSeed makes and keeps a Seed, and can install a gardenlet chart on it."

    def state_and_reason(self, row: ManagedSeed) -> tuple[str, str]:
        if row.deletion_timestamp:
            return "deleting", "its Seed is being cleaned up"
        if row.error:
            return "failed", row.error
        return "synced" if row.generation == row.observed_generation else "pending", ""

    @admin.display(description="seed")
    def its_seed(self, row: ManagedSeed) -> str:
        seed = getattr(row, "seed", None)
        return cells.joined([cells.link(seed), cells.badge(states.of_seed(seed)[0])] if seed else [])

    @admin.display(ordering="due_at")
    def due(self, row: ManagedSeed) -> str:
        return cells.when(row.due_at)

    def panels(self, request: HttpRequest, row: ManagedSeed) -> list[Panel]:
        deployment = ControllerDeployment.objects.only("name").filter(name=row.deployment_name).first()
        gardenlet = cells.link(deployment) if deployment else row.deployment_name or cells.NOTHING
        return [
            Facts("Managed seed", {"Seed": self.its_seed(row), "Gardenlet": gardenlet}),
            Facts("Schedule", schedule_facts(row)),
            parts.conditions(row),
            *super().panels(request, row),
        ]
