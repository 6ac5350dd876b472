"""The objects of an installation's release: which they are, whether any has drifted, and how healthy they are."""

from collections.abc import Callable
from typing import NamedTuple

from django.utils.functional import cached_property

from controlplane.engine.watching.handlers import Watch
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.kube.client import Client
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import Kind, Object, ObjectKey, is_terminating, version_of
from controlplane.rollout.health import HEALTHY, Health, health_of
from controlplane.rollout.state import HealthStatus
from seeds.controllers.installation.applier import Applier
from seeds.digests import keyed
from seeds.events.watches import HELM_OBJECTS, ReleaseObjects
from seeds.helm.storage import Release, located
from seeds.models import ControllerInstallation, ReleaseObject
from seeds.rules.drift import WHOLE_OBJECT, compared
from seeds.rules.schemas.controllers import Deployment

_MOST_NAMED = 3
_LONGEST_MESSAGE = 500


class Drift(NamedTuple):
    """An object that was changed or deleted."""

    row: ReleaseObject
    # What a repair applies. Empty if the seed no longer serves the object's kind.
    body: Object
    live: Object | None = None

    def __str__(self) -> str:
        return f"{self.row} {'was changed' if self.live else 'was deleted'}"


def health(installation: ControllerInstallation) -> Health:
    """The health of the installation's least healthy objects, as they were last read."""
    unhealthy = list(installation.inventory.exclude(verdict=HealthStatus.HEALTHY))
    for status in (HealthStatus.FAILED, HealthStatus.PROGRESSING):
        if rows := [row for row in unhealthy if row.verdict == status]:
            more = f"; and {len(rows) - _MOST_NAMED} more" if len(rows) > _MOST_NAMED else ""
            return Health(status, "; ".join(f"{row}: {row.message}" for row in rows[:_MOST_NAMED]) + more)
    return HEALTHY


class Inventory:
    """A row for each object of a release. `redact` is applied to the objects' status messages."""

    def __init__(
        self,
        installation: ControllerInstallation,
        context: ReconcileContext,
        client: Client,
        release: Release,
        redact: Callable[[str], str],
        applier: Applier | None = None,
    ) -> None:
        self._installation, self._context, self._client, self._release = installation, context, client, release
        self._redact, self._applier = redact, applier or Applier(client, release.placement)
        self._rows = list(installation.inventory.all())

    def rebuild(self) -> None:
        """Replace the rows after Helm has run. They are saved before any object is read, so that no event is missed."""
        rendered = self._rendered  # This asks the seed, so it must happen outside the transaction.
        with self._context.writing():
            self._installation.inventory.all().delete()
            self._rows = ReleaseObject.objects.bulk_create(
                ReleaseObject(installation=self._installation, kind=str(kind), plural=kind.plural, **key._asdict())
                for kind, key in rendered
            )

    def watches(self) -> list[Watch]:
        return [ReleaseObjects.of(self._installation.seed.name, kind) for kind in {row.served for row in self._rows}]

    def drift(self, *, everything: bool) -> list[str]:
        return [str(drift) for drift in self.drifted(everything=everything)]

    def drifted(self, *, everything: bool) -> list[Drift]:
        """Read the dirty objects, or all of them. Those that have drifted come in the order in which Helm applies."""
        rows = [row for row in self._rows if everything or row.doubts != row.doubts_settled]
        drifts = [drift for row in rows if (drift := self._examine(row))]
        order = {where: index for index, where in enumerate(self._rendered)} if drifts else {}
        return sorted(drifts, key=lambda drift: order.get((drift.row.served, drift.row.object_key), len(order)))

    @cached_property
    def _settings(self) -> Deployment:
        registration = self._installation.registration
        return registration.spec.deployment if registration else Deployment()

    @cached_property
    def _rendered(self) -> dict[tuple[Kind, ObjectKey], Object]:
        found = (row.served for row in self._rows if row.doubts == row.doubts_settled)
        return located(self._client, self._release, found)

    def _examine(self, row: ReleaseObject) -> Drift | None:
        """Store one object's health, and say how it has drifted. A drifted object's row stays dirty."""
        live, drift, ignored = self._read(row), None, self._settings.ignored_paths(row.served.kind, row.name)
        if live and not is_terminating(live):
            state, drift = health_of(row.served, live), self._change(row, live, ignored)
        elif WHOLE_OBJECT in ignored:
            state = HEALTHY
        elif not live and "ttlSecondsAfterFinished" in (self._desired(row).get("spec") or {}):
            # Kubernetes deletes such a Job once it has finished. Creating it again would run it a second time.
            state = Health(HealthStatus.FAILED, row.message) if row.verdict == HealthStatus.FAILED else HEALTHY
        else:
            # An object that is still terminating can't be created again yet. The watch reports when it has gone.
            state = Health(HealthStatus.PROGRESSING, "it was deleted")
            drift = None if live else Drift(row, self._desired(row))
        row.update(
            verdict=state.status,
            message=self._redact(state.message)[:_LONGEST_MESSAGE],
            doubts_settled=row.doubts - 1 if drift else row.doubts,
        )
        return drift

    def _read(self, row: ReleaseObject) -> Object | None:
        try:
            return self._client.get(row.served, row.object_key, among=HELM_OBJECTS)
        except ApiError as error:
            if error.not_served:
                return None
            raise

    def _desired(self, row: ReleaseObject) -> Object:
        return self._rendered.get((row.served, row.object_key), {})

    def _change(self, row: ReleaseObject, live: Object, ignored: list[str]) -> Drift | None:
        digest, is_excused = keyed(compared(live)), bool(ignored)
        if digest != row.shape and WHOLE_OBJECT not in ignored and (desired := self._desired(row)):
            comparison = self._applier.compare(row.served, desired, live, ignored)
            if comparison.has_drifted:
                return Drift(row, comparison.body, live)
            is_excused |= bool(comparison.spared)
        # An autoscaler or a rule can go while the object stays the same, so an excused difference is not remembered.
        row.update(version=version_of(live), shape="" if is_excused else digest)
        return None
