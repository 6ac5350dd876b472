"""What the fleet watches: a few Secrets in the hub, and releases and their objects on the seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from django.db.models import F, QuerySet

from controlplane.clusters.credentials import credentials_secret_key
from controlplane.delivery.store import OWNER_LABEL, REVISIONS, owner_id
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.models import WatchRequest
from controlplane.engine.registry import registry
from controlplane.engine.watching.handlers import Change, Subscription, Watch
from controlplane.engine.workqueue.queue import mark_due
from controlplane.kube.client import Scope
from controlplane.kube.objects import SECRET, Kind, ObjectKey
from controlplane.names import AUTO_IMPORT_SECRET, HUB, SYSTEM_NAMESPACE
from seeds.models import ControllerInstallation, ControllerRegistration, ReleaseObject, Seed
from seeds.rules.release_spec import Placement

IMPORT_LABEL = "mirrorplane.io/import"
CREDENTIALS_SELECTOR = f"{IMPORT_LABEL}=true"
HELM_RECORDS = "owner=helm"
HELM_OBJECTS = "app.kubernetes.io/managed-by=Helm"


class Imports(Subscription):
    """Auto-import Secrets, watched by their name, and the seeds' credentials Secrets, watched by their label."""

    name = "imports"
    always = (Scope(SECRET, name=AUTO_IMPORT_SECRET), Scope(SECRET, SYSTEM_NAMESPACE, selector=CREDENTIALS_SELECTOR))

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        import_namespaces = [
            change.event.object_key.namespace
            for change in changes
            if change.event.object_key.name == AUTO_IMPORT_SECRET
        ]
        events = {
            change.event.object_key: change.event
            for change in changes
            if change.event.object_key.namespace == SYSTEM_NAMESPACE
        }
        owners = Seed.objects.filter(name__in=[key.name.removesuffix("-import") for key in events])
        edited = [
            pk
            for pk, name, version in owners.values_list("pk", "name", "cluster__credentials_version")
            if (event := events.get(credentials_secret_key(name))) and (event.gone or event.version != version)
        ]
        _enqueue(Seed.objects.filter(import_namespace__in=import_namespaces) | Seed.objects.filter(pk__in=edited))
        return ()

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        imported = Seed.objects.exclude(cluster=None).values_list("name", flat=True)
        return map(credentials_secret_key, imported) if watch.scope.selector else ()


class Inputs(Subscription):
    """The Secrets in mirrorplane-system that documents name. Each enqueues the rows that asked to watch it."""

    name = "inputs"

    @classmethod
    def named(cls, names: Iterable[str]) -> list[Watch]:
        return [cls.on(HUB, Scope(SECRET, SYSTEM_NAMESPACE, name)) for name in names]

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        seen = [change.event for change in changes if change.event.object_key.namespace == SYSTEM_NAMESPACE]
        gone = {event.object_key.name for event in seen if event.gone}
        requests = WatchRequest.objects.filter(subscription=self.name, name__in={each.object_key.name for each in seen})
        owners = defaultdict(list)
        for owner, name in requests.values_list("owner", "name"):
            label, _, pk = owner.partition(":")
            owners[label, name in gone].append(pk)
        for (label, is_gone), ids in owners.items():
            rows = registry.reconcilers[label].model.objects.filter(pk__in=ids)
            # A changed value reaches an installation through its rollout. Only a held one is enqueued here.
            _enqueue(rows.exclude(hold="") if rows.model is ControllerInstallation and not is_gone else rows)
        return ()


class StoredValues(Subscription):
    """The Secrets in which registrations keep their revisions' values."""

    name = "stored-values"
    linger = 0.5
    WATCH = Watch(name, HUB, REVISIONS)

    @staticmethod
    def owner(registration: str) -> str:
        return f"registration/{registration}"

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        """A registration stores a deleted value again if its Secret still has it, which may end a hold."""
        owners = {change.event.labels.get(OWNER_LABEL) for change in changes}
        names = ControllerRegistration.objects.filter(has_stored_values=True).values_list("name", flat=True)
        rows = ControllerRegistration.objects.filter(name__in=[n for n in names if owner_id(self.owner(n)) in owners])
        _enqueue(rows)
        _enqueue(ControllerInstallation.objects.filter(registration__in=rows).exclude(hold=""))
        return ()


class HelmRecords(Subscription):
    """The Secrets in which Helm keeps each revision of a release."""

    name = "helm-records"
    linger = 0.5

    @classmethod
    def of(cls, seed: str) -> Watch:
        return cls.on(seed, Scope(SECRET, selector=HELM_RECORDS))

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        records = defaultdict(list)
        for change in changes:
            release, _, digits = change.event.object_key.name.removeprefix("sh.helm.release.v1.").rpartition(".v")
            if digits.isdecimal():
                placement = Placement(change.event.object_key.namespace, release)
                records[change.watch.cluster, placement].append((int(digits), change))
        due, postponed = [], []
        for row in _installations({seed for seed, _ in records}):
            keys = {*row.placements, *([row.target.release_spec.placement] if row.hold and row.target else [])}
            for number, change in (record for key in keys for record in records.get((row.seed.name, key), ())):
                is_new = change.event.gone or change.event.version != row.helm_record_version
                if change.may_be_own_write(row.lease):
                    postponed.append(change)
                elif row.hold or (number >= row.helm_revision and is_new):
                    due.append(row.pk)
        _enqueue(ControllerInstallation.objects.filter(pk__in=due))
        return postponed

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        return [
            ObjectKey(placement.namespace, f"sh.helm.release.v1.{placement.name}.v{row.helm_revision}")
            for row in _installations({watch.cluster})
            for placement in ([row.target.release_spec.placement] if row.hold and row.target else row.placements[-1:])
        ]


class ReleaseObjects(Subscription):
    name = "release-objects"
    linger = 0.5

    @classmethod
    def of(cls, seed: str, kind: Kind) -> Watch:
        return cls.on(seed, Scope(kind, selector=HELM_OBJECTS))

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        latest: dict[tuple[str, ...], Change] = {
            (c.watch.cluster, str(c.watch.scope.kind), *c.event.object_key): c for c in changes
        }
        rows = ReleaseObject.objects.filter(
            installation__seed__name__in={key[0] for key in latest}, name__in={key[3] for key in latest}
        )
        dirty, postponed = {}, []
        for pk, installation, lease, version, *key in rows.values_list(
            "pk", "installation", "installation__lease", "version",
            "installation__seed__name", "kind", "namespace", "name",
        ):  # fmt: skip
            if not (change := latest.get(tuple(key))) or (change.event.version == version and not change.event.gone):
                continue
            if change.may_be_own_write(lease):
                postponed.append(change)
            else:
                dirty[pk] = installation
        if dirty:
            with exclusive(FLEET):
                mark_due(ControllerInstallation.objects.filter(pk__in=dirty.values()))
                ReleaseObject.objects.filter(pk__in=dirty).update(doubts=F("doubts") + 1)
        return postponed

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        rows = ReleaseObject.objects.filter(installation__seed__name=watch.cluster, kind=str(watch.scope.kind))
        return [ObjectKey(*names) for names in rows.values_list("namespace", "name")]


def _enqueue(rows: QuerySet[Any]) -> None:
    """On PostgreSQL, two transactions that each lock several of the fleet's rows could otherwise deadlock."""
    if rows.exists():
        with exclusive(FLEET):
            mark_due(rows)


def _installations(seeds: set[str]) -> QuerySet[ControllerInstallation]:
    return ControllerInstallation.objects.filter(seed__name__in=seeds).select_related("seed", "target").order_by()
