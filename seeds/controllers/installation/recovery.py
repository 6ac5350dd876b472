"""Meeting a release of mirrorplane's that the database doesn't know, because the database is new or an older backup.

Such a release may be newer than anything in the database, so applying the database's revision could be a downgrade.
Each run of Helm therefore gets an id, which is stored in the installation's row and then written to Helm's record.
"""

import secrets

from controlplane import audit
from controlplane.clusters.models import DeletionPolicy
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.workqueue.queue import mark_due
from controlplane.rollout.state import Hold, RolloutState
from seeds.controllers.installation.context import InstallationContext, Stale, ensure_current
from seeds.controllers.installation.status import HoldCause, HoldReason, StatusReporter
from seeds.controllers.installation.values import ReleaseValues
from seeds.helm.storage import Release
from seeds.models import ControllerInstallation, ControllerRegistration, Revision
from seeds.rules.release_spec import Placement


def new_run(context: InstallationContext, placement: Placement, release: Release | None) -> str:
    """Store and return the next run's id, which starts with the number of the record that Helm will write."""
    run = f"{context.releases.next_number(placement)}-{secrets.token_hex(8)}"
    _store_runs(context.row, placement, [*(release.runs if release else ()), run])
    return run


def unknown_releases(context: InstallationContext, release: Release | None) -> list[Release]:
    """The installation's releases that hold work which the database doesn't know. `release` is the desired one."""
    row = context.row
    others = context.own_releases([each for each in row.placements if not release or each != release.placement])
    # A release that the database has as installed may have passed to another registration since the backup.
    is_marked = release and (release.owner == context.owner or (release.owner and row.applied))
    found = [*([release] if release and is_marked else []), *others]
    if not found:  # The release may have been moved since the backup or the export, rather than uninstalled.
        found = context.own_releases(context.releases.placements_of(context.owner))
    return [each for each in found if not _is_known(row, each)]


def hold_for(context: InstallationContext, unknown: list[Release], desired: ReleaseValues) -> HoldCause | None:
    """The cause to wait for approval, unless the releases are what the revision or the documents ask for."""
    if context.row.approved or not unknown or _matches(unknown, desired):
        return None
    _skip_to_latest_revision(context, unknown)
    message = (
        f"the release {unknown[0].placement} was found with other content, and may be newer than this database; "
        f"apply the documents that it was made from, or approve to replace it with revision {context.row.target}"
    )
    return HoldCause(Hold.APPROVAL, HoldReason.AWAITING_APPROVAL, message)


def hold_for_uninstall(context: InstallationContext) -> HoldCause | None:
    """The cause to wait for approval: an uninstall that is pending in a backup may be long over."""
    row = context.row
    if row.approved or row.departure == DeletionPolicy.KEEP:
        return None
    unknown = next((each for each in context.own_releases(row.placements) if not _is_known(row, each)), None)
    if not unknown:
        return None
    message = (
        f"the release {unknown.placement} is to be uninstalled, but is newer than this database; approve to uninstall "
        "it, or keep it by applying documents that select its seed, or by deleting with --keep"
    )
    return HoldCause(Hold.APPROVAL, HoldReason.AWAITING_APPROVAL, message)


def accept(row: ControllerInstallation, unknown: list[Release]) -> None:
    """Make the releases known, and forget their earlier state. The caller holds the FLEET lock."""
    if unknown and row.registration_id and row.target:
        _forget_ways_back(row, row.target)
    for release in unknown:
        if release.placement not in row.placements:
            row.update(placed=[list(release.placement), *row.placed])
        row.update(applied="")
        _store_runs(row, release.placement, release.runs)
    row.update(approved=False)


def _forget_ways_back(row: ControllerInstallation, revision: Revision) -> None:
    """Keep a failure from returning seeds to what the backup took for good, which may be many versions old.

    With no good revision, a failed rollout halts. A person can still roll back to an earlier revision by its number.
    """
    registration = ControllerRegistration.objects.get(pk=row.registration_id or 0)
    others = {name: had for name, had in registration.catching_up.items() if name != row.seed.name}
    registration.update(catching_up=others)
    row.update(adopted_in=None, adopting=False)
    if (good := registration.good) and good.number < revision.number:
        registration.update(good=None, catching_up={})
        registration.rollouts.filter(previous=good).update(previous=None)
        # Otherwise, for lack of a good revision, a failure would undo these adoptions.
        registration.installations.filter(adopted_in__lte=good.number).update(adopted_in=None, adopting=False)
        why = f"revision {good} is no longer the good revision: the release on {row.seed} is newer than the database"
        audit.record(audit.SYSTEM, "recover", registration, why)
        mark_due(registration)


def _is_known(row: ControllerInstallation, release: Release) -> bool:
    if release.placement not in row.placements:
        return False
    if release.runs:
        return set(release.runs) <= set(row.helm_runs.get(str(release.placement), ()))
    # mirrorplane 0.1 gave its runs no ids. A person's upgrade or rollback brings no new content label.
    is_later = row.applied and release.placement == row.placements[-1] and release.number > row.helm_revision
    return not is_later or release.content in release.contents_up_to(row.helm_revision)


def _matches(unknown: list[Release], values: ReleaseValues) -> bool:
    return any(
        each.placement == values.release_spec.placement and each.content in values.current_digests for each in unknown
    )


def _skip_to_latest_revision(context: InstallationContext, unknown: list[Release]) -> None:
    """If a release already has the documents' revision, begin on that revision ahead of its wave, and raise `Stale`."""
    row = context.row
    latest = Revision.objects.filter(registration=row.registration).order_by("-number").first()
    if not row.registration or not latest or latest.pk == row.target_id == row.begun_id:
        return
    # A rollout that was rolled back would at once take the seed back to the good revision.
    if latest.rollout.state == RolloutState.ROLLED_BACK:
        return
    if (values := context.values_of(latest)) and _matches(unknown, values):
        with exclusive(FLEET), context.reconcile.writing():
            ensure_current(row)
            row.update(target=latest, urgent=False)
            StatusReporter(row).begun(latest)
        raise Stale


def _store_runs(row: ControllerInstallation, placement: Placement, runs: list[str]) -> None:
    placed = set(map(str, row.placements))
    row.update(helm_runs={key: ids for key, ids in row.helm_runs.items() if key in placed} | {str(placement): runs})
