"""Taking over a release that someone else installed, and handing it back as it was found.

That release's values may be secret, so the database holds none of it. Its record stays in Helm's history on the seed.
"""

from datetime import datetime
from functools import partial

from controlplane import audit
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.workqueue.queue import mark_due
from controlplane.kube.errors import ApiError
from controlplane.redaction import redacted
from controlplane.rollout.state import Hold
from seeds.controllers.installation import backoff, unlock
from seeds.controllers.installation.context import InstallationContext, ensure_current
from seeds.controllers.installation.status import HoldCause, HoldReason, StatusReporter
from seeds.events.watches import HelmRecords
from seeds.helm import cli, relocate
from seeds.helm.restore import restore
from seeds.helm.storage import Release
from seeds.models import Revision


def hold_for(context: InstallationContext, release: Release) -> HoldCause | None:
    """The cause to leave the release alone, if it is someone else's and the registration doesn't adopt."""
    row = context.row
    if release.owner == context.owner or (row.registration and row.registration.spec.deployment.adopt):
        return None
    advice = "uninstall it" + (", or set adopt in the registration" if row.registration else "")
    if release.owner:
        advice += "; if a hub that this one replaces installed it, add that hub's uid to MIRRORPLANE_FORMER_HUBS"
    else:
        advice += "; if it was left there with --keep, the seed's action take-back adopts it"
    message = f"someone else installed the release {release.placement}; {advice}"
    return HoldCause(Hold.BLOCKED, HoldReason.CONFLICT, message)


def begin(context: InstallationContext, release: Release | None, revision: Revision) -> None:
    """Note that an installation's first revision takes over a release. The caller holds the FLEET lock."""
    row = context.row
    if not row.begun_id and release and release.owner != context.owner and release.last_good:
        row.update(adopted_in=revision.number, adopting=True)
        audit.record(audit.SYSTEM, "adopt", row, f"the release {release.placement}, at Helm revision {release.number}")


def undo(context: InstallationContext, reporter: StatusReporter) -> datetime | None:
    """Roll the release back to how it was found, and leave it alone from then on. Returns when to try again."""
    row = context.row
    context.reconcile.watch([HelmRecords.of(row.seed.name)], keep=True)
    releases = filter(None, map(context.releases.find, row.placements))
    release, found = next(((each, it) for each in releases if (it := each.as_found(context.owner))), (None, None))
    if not (row.adopted_in and release and found):
        _give_up(context)
        return None
    if cause := unlock.hold_for(context, release):
        reporter.held(cause.hold, cause.reason, cause.message)
        return cause.until
    if not row.begun_id and (until := backoff.backing_off_until(row)):
        return until
    with exclusive(FLEET), context.reconcile.writing():
        ensure_current(row)
        reporter.handing_back()
    try:
        restored = _hand_back(context, release, found)
    except (cli.HelmError, ApiError) as error:
        retry_at = backoff.after_failure(row)
        reporter.failed(f"the release can't be returned to how it was found: {error}")
        return retry_at
    with exclusive(FLEET), context.reconcile.writing():
        ensure_current(row)
        row.inventory.all().delete()
        reporter.handed_back(f"the release {restored.placement} is as it was found, and is left alone")
        audit.record(audit.SYSTEM, "hand-back", row, row.message)
    context.reconcile.watch([])
    return None


def _hand_back(context: InstallationContext, release: Release, found: Release) -> Release:
    """If a later revision moved the release, the release at the new placement is uninstalled."""
    client, releases = context.client, context.releases
    unlock.unlock(context, release)
    moved = context.own_releases([each for each in context.row.placements if each != release.placement])
    values = {"adopted": releases.values(release), "found": releases.values(found)}
    with context.helm(partial(redacted, values=values)) as helm:
        for other in moved:
            relocate.hand_over(client, other, release.placement)
        restored = restore(client, helm, release, found, context.owner)
        for other in moved:
            relocate.uninstall(client, helm, other, restored)
    return restored


def _give_up(context: InstallationContext) -> None:
    """Someone has deleted the record. From now on, the rollout treats the seed as one that had no release before."""
    row = context.row
    with exclusive(FLEET), context.reconcile.writing():
        ensure_current(row)
        row.update(adopted_in=None, adopting=False, target=row.begun, urgent=False)
        audit.record(audit.SYSTEM, "hand-back", row, "not done: Helm's record of the release as it was found has gone")
        if row.registration:
            mark_due(row.registration)
