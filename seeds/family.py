"""What follows in the fleet when its documents change. A dry run is this very code, undone."""

from collections.abc import Iterator, Sequence

from django.utils import timezone

from controlplane.console.actions import Conflict
from controlplane.console.documents.kinds import Change, Effect, Family
from controlplane.engine.queue import mark_due
from seeds import deployments, selection, steering
from seeds.controller_kinds import Deployments, Registrations
from seeds.departure import remains
from seeds.models import ControllerInstallation, ControllerRegistration, Seed
from seeds.rules.waves import grouped
from seeds.seed_kinds import ManagedSeeds, Seeds

MOST_UNCONFIRMED_SEEDS = 3
SEEDS, MANAGED_SEEDS, DEPLOYMENTS, REGISTRATIONS = Seeds(), ManagedSeeds(), Deployments(), Registrations()


class FleetDocuments(Family):
    kinds = (SEEDS, MANAGED_SEEDS, DEPLOYMENTS, REGISTRATIONS)

    def settle(self, changes: Sequence[Change], *, confirmed: bool) -> Sequence[Effect]:
        named = {kind: {change.name for change in changes if change.kind is kind} for kind in self.kinds}
        changed_seeds = named[SEEDS] | named[MANAGED_SEEDS]
        seeds = list(Seed.objects.select_related("cluster").defer("manifest"))
        effects = [effect for change in changes if not change.after for effect in _of_deletion(change)]
        for registration in ControllerRegistration.objects.filter(deletion_timestamp=None):
            is_changed = registration.name in named[REGISTRATIONS] or registration.deployment_name in named[DEPLOYMENTS]
            if is_changed or changed_seeds:
                concerned = seeds if is_changed else [seed for seed in seeds if seed.name in changed_seeds]
                dropped = selection.select(registration, concerned)
                effects += [Effect("uninstall", registration.name, seed.name, "no longer selected") for seed in dropped]
                effects += _of_revision(registration, {seed.name for seed in concerned})
                steering.steer(registration)
                mark_due(registration)
        for registration in ControllerRegistration.objects.filter(name__in=named[REGISTRATIONS]).exclude(
            deletion_timestamp=None
        ):
            steering.steer(registration)
        effects += _of_gardenlets(named[MANAGED_SEEDS])
        selection.refuse_shared_releases()
        deployments.release_unreferenced()
        losing = sorted({effect.where for effect in effects if effect.action == "uninstall"})
        if len(losing) > MOST_UNCONFIRMED_SEEDS and not confirmed:
            what = ", ".join(sorted({effect.object for effect in effects if effect.action == "uninstall"}))
            advice = "if that is meant, confirm it with --yes or ?confirm=true"
            raise Conflict(
                f"this would uninstall {what} from {len(losing)} seeds ({', '.join(losing)}); {advice}", losing
            )
        return effects


def _of_deletion(change: Change) -> Iterator[Effect]:
    rows = ControllerInstallation.objects.select_related("seed", "registration")
    if change.kind is REGISTRATIONS:
        rows = rows.filter(registration__name=change.name)
    elif change.kind is DEPLOYMENTS:
        return
    elif (seed := Seed.objects.get(name=change.name)).forced and seed.cluster and seed.cluster.problem:
        yield from (Effect("leave", what, seed.name, "it can't be reached") for what in remains(seed))
        yield Effect("leave", "mirrorplane's ServiceAccount", seed.name, "it can't be reached")
        return
    else:
        rows = rows.filter(seed=seed).exclude(placed=[])
    for row in rows:
        yield Effect(
            "unmark" if row.departure == "keep" else "uninstall", str(row.registration or "gardenlet"), row.seed.name
        )


def _of_revision(registration: ControllerRegistration, concerned: set[str]) -> Iterator[Effect]:
    """Which seeds will get something new, and in which wave."""
    deployment, _ = deployments.look_up(registration.deployment_name)
    if not deployment:
        return
    latest = registration.revisions.order_by("-number").values_list("content_digest", flat=True).first()
    is_new = latest != deployments.content_digest(deployment, steering.recipe_of(registration, deployment))
    members = steering.members_of(registration, timezone.now())
    fresh = {row.seed.name for row in members if row.observed_generation == 0} & concerned
    for wave, seeds in grouped(registration.spec.deployment.rollout, list(members.values())):
        for member in (member for member in seeds if is_new or member.seed in fresh):
            reason = f"in wave {wave.name}" + (f"; {member.away}" if member.away else "")
            yield Effect("upgrade" if member.begun else "install", registration.name, member.seed, reason)


def _of_gardenlets(managed_seeds: set[str]) -> Iterator[Effect]:
    dropped = ControllerInstallation.objects.filter(
        registration=None, departure="", seed__managed_by__deployment_name=""
    )
    for name in managed_seeds.intersection(dropped.values_list("seed__name", flat=True)):
        yield Effect("uninstall", "gardenlet", name, "its ManagedSeed names no deployment")
