"""Making one release hold one revision, and running Helm only when it doesn't."""

import contextlib
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from controlplane.backoff import OPEN_FOR, wait_after
from controlplane.clusters.connections import credentials_of
from controlplane.clusters.hub import hub_uid
from controlplane.console import audit
from controlplane.console.actions import DECISIONS
from controlplane.engine.claims import Claim
from controlplane.engine.locks import exclusive
from controlplane.engine.queue import rows_of
from controlplane.errors import Problem
from controlplane.kube.errors import ApiError, Cause, KubeError, Unreachable
from seeds import helm, inputs, moving
from seeds.access import ensure_namespace
from seeds.inventory import Inventory
from seeds.models import Chart, ControllerInstallation, Revision
from seeds.releases import CONTENT, OWNER, Release, Releases
from seeds.rules.members import Hold, Verdict
from seeds.rules.recipes import fingerprint
from seeds.verdicts import Reporter
from seeds.watches import HelmRecords, Inputs

MOST_REPAIRS = 20
_REPAIR_WINDOW = timedelta(minutes=10)
# Helm's words for a seed that went away under it.
_OUTAGE = re.compile(
    r"cluster unreachable|connection refused|connection reset|: (unexpected )?EOF|i/o timeout|connection lost"
)
_SPARE_SECONDS = 20


class Stale(Exception):
    """The installation was given another target, paused or removed after it was read."""


def owner_mark(installation: ControllerInstallation) -> str:
    """Outlives the database: it is made of the hub's uid and the registration's name."""
    return fingerprint(hub_uid(), installation.registration.name if installation.registration else "")


class Installer:
    def __init__(
        self, installation: ControllerInstallation, claim: Claim, reporter: Reporter, revision: Revision
    ) -> None:
        assert installation.seed.cluster
        self._row, self._claim, self._reporter, self._revision = installation, claim, reporter, revision
        self._seed, self._profile, self._recipe = installation.seed.name, installation.seed.profile, revision.recipe
        self._uids = hub_uid(), installation.seed.cluster.uid
        self._keys = self._recipe.secret_keys(self._profile)
        self._watches = [HelmRecords.of(self._seed), *Inputs.named(key.name for key in self._keys)]
        self._client = claim.cluster(self._seed)
        self._releases = Releases(self._client)
        self._owner = owner_mark(installation)

    def run(self) -> datetime | None:
        """Says when to look again, if there is a time for that."""
        row = self._row
        self._claim.watch(self._watches, keep=True)
        release = self._releases.find(self._recipe.placement)
        if hold := self._load_values() or self._objection(release):
            self._reporter.held(*hold)
            return None
        self._begin()
        if not release or (amiss := self._amiss(release)):
            if row.is_resting(timezone.now()):
                if not row.helm_failures:
                    self._reporter.contested(amiss if release else "the release was uninstalled")
                return row.retry_at
            try:
                release = self._upgrade(release, amiss if release else "the release was uninstalled")
            except (helm.HelmError, ApiError) as error:
                return self._failed(error)
            amiss = self._amiss(release)
        deadline = self._reporter.installed(self._revision, self._inventory.health())
        if amiss:  # Even now, so it is another writer's doing, or something that Helm can't put right.
            row.update(retry_at=timezone.now() + wait_after(max(1, row.repairs)), failed_generation=row.generation)
            return row.retry_at
        self._retire_predecessors(release)
        return deadline

    def _load_values(self) -> tuple[Hold, str, str] | None:
        try:
            self._secrets = inputs.read_values(self._claim.cluster(), self._keys) if self._keys else {}
        except KubeError as error:
            raise Problem(f"the hub: {error}") from None  # Not this seed's failure.
        if missing := inputs.lacking(self._keys, self._secrets):
            return Hold.BLOCKED, "SecretMissing", missing
        self._values = self._recipe.values(self._profile, *self._uids, self._secrets)
        self._content = fingerprint(self._chart_field("digest"), self._values)
        # A Secret's new value comes with a new revision, in its wave, so the values themselves are left out here.
        blanks = dict.fromkeys(self._keys, "")
        self._applied = fingerprint(self._revision.digest, self._recipe.values(self._profile, *self._uids, blanks))
        return None

    def _objection(self, release: Release | None) -> tuple[Hold, str, str] | None:
        row = self._row
        if (
            release
            and release.owner != self._owner
            and not (row.registration and row.registration.spec.deployment.adopt)
        ):
            advice = "uninstall it" + (", or set adopt in the registration" if row.registration else "")
            return Hold.BLOCKED, "Conflict", f"someone else installed the release {release.placement}; {advice}"
        is_found = release and release.owner == self._owner and release.placement not in row.placements
        if release and is_found and release.content != self._content and not row.approved:
            message = f"the release {release.placement} was found with other content; approve to upgrade it"
            return Hold.APPROVAL, "AwaitingApproval", message
        return None

    def _begin(self) -> None:
        """From here on the rollout counts this seed as touched, so it must not have just taken the start back."""
        row, placement = self._row, list(self._recipe.placement)
        if row.begun_id == self._revision.pk and row.placed[-1:] == [placement] and not row.hold:
            return
        with exclusive(DECISIONS), self._claim.writing():
            if not rows_of(row).filter(generation=row.generation, target=row.target_id, paused=False).exists():
                raise Stale
            row.update(placed=[*(other for other in row.placed if other != placement), placement], approved=False)
            self._reporter.begun(self._revision)

    def _amiss(self, release: Release) -> str:
        """Why Helm has to run, or nothing."""
        row = self._row
        if release.status != "deployed" or release.owner != self._owner:
            return f"the release is {release.status}"
        # Anyone's `helm upgrade` keeps our labels, so they prove nothing of a record after the last that we made.
        if row.applied and release.number != row.helm_revision:
            return "someone else upgraded or rolled back the release"
        if row.applied != self._applied and release.content != self._content:
            return "its content has changed"
        return "; ".join(self._drift(release))

    def _drift(self, release: Release) -> list[str]:
        row, now = self._row, timezone.now()
        self._inventory = Inventory(row, self._claim, self._client, release)
        if not row.applied:
            self._inventory.rebuild()
        elif row.applied != self._applied:
            ensure_namespace(self._client, self._recipe.namespace, self._recipe.namespace_labels)
        self._claim.watch([*self._watches, *self._inventory.watches()])
        row.update(applied=self._applied, helm_revision=release.number, helm_record_version=release.version)
        everything = not row.checked_at or row.checked_at + settings.SYNC_PERIOD * 0.9 <= now
        drift = self._inventory.drift(everything=everything)
        row.update(checked_at=now if everything else row.checked_at)
        return drift

    def _upgrade(self, release: Release | None, why: str) -> Release:
        row, placement = self._row, self._recipe.placement
        if row.applied == self._applied:
            self._count_repair(why)
        if release and release.is_stuck:
            self._releases.unstick(release)
        ensure_namespace(self._client, placement.namespace, self._recipe.namespace_labels)
        for old in self._predecessors():
            moving.offer(self._client, old, placement)
        row.update(applied="")  # Whatever record comes next is ours.
        with self._helm() as run:
            labels = {OWNER: self._owner, CONTENT: self._content}
            run.upgrade(placement, bytes(self._chart_field("archive")), self._values, labels)
        row.update(helm_failures=0)
        if not (release := self._releases.find(placement)):
            raise helm.HelmError("the release went as soon as it was installed")
        return release

    def _count_repair(self, why: str) -> None:
        """A fight with another writer, which would otherwise run Helm for ever, is slowed to the breaker's pace."""
        row, now = self._row, timezone.now()
        repairs = row.repairs + 1 if row.repairs_until and row.repairs_until > now else 1
        contested = repairs >= MOST_REPAIRS
        row.update(
            repairs=repairs, repairs_until=now + _REPAIR_WINDOW if repairs == 1 or contested else row.repairs_until
        )
        if contested:
            row.update(retry_at=now + OPEN_FOR, failed_generation=row.generation)
        audit.record(audit.SYSTEM, "repair", row, why[:1000])

    def _failed(self, error: Problem) -> datetime | None:
        row, message = self._row, inputs.scrubbed(str(error), self._secrets.values())
        self._releases.find(self._recipe.placement)  # If the seed is out of reach this raises, and it is no failure.
        if _OUTAGE.search(message) and credentials_of(self._seed).server in message:
            raise Unreachable(Cause.BROKEN, message)
        failures = row.helm_failures + 1
        row.update(
            helm_failures=failures, retry_at=timezone.now() + wait_after(failures), failed_generation=row.generation
        )
        self._reporter.failed(message)
        return row.retry_at

    def _predecessors(self) -> list[Release]:
        found = (self._releases.find(placement) for placement in self._row.placements[:-1])
        return [release for release in found if release and release.owner == self._owner]

    def _retire_predecessors(self, successor: Release) -> None:
        """Where health gates the rollout, the old release stays until the new one is healthy."""
        row = self._row
        is_gated = row.registration and row.registration.spec.deployment.rollout
        if len(row.placed) > 1 and (row.verdict == Verdict.HEALTHY or not is_gated):
            with self._helm() as run:
                for old in self._predecessors():
                    moving.uninstall(self._client, run, old, successor)
            row.update(placed=row.placed[-1:])

    @contextlib.contextmanager
    def _helm(self) -> Iterator[helm.Helm]:
        with helm.session(self._check, lambda said: inputs.scrubbed(said, self._secrets.values())) as run:
            run.aim_at(credentials_of(self._seed))
            yield run

    def _check(self) -> None:
        """Helm is ended while there is time left to say so. The next run mends what it left pending."""
        self._claim.check()
        if self._claim.seconds_left < _SPARE_SECONDS:
            raise helm.HelmError("Helm did not finish within the deadline of 3 minutes")

    def _chart_field(self, name: str) -> Any:
        return Chart.objects.values_list(name, flat=True).get(pk=self._revision.chart_id)
