"""Gathering what the planner needs for one source in one cluster. Reconciles and previews both plan through this."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from django.db.models import QuerySet
from django.utils.functional import cached_property

from controlplane.clusters.models import Cluster
from controlplane.engine.db.prepared import prepared
from controlplane.kube.client import Scope
from controlplane.kube.namespaces import NamespaceFacts
from controlplane.kube.objects import ObjectKey, key_of
from mirrors.controllers.fanout.snapshot import SourceSnapshot
from mirrors.models import Source
from mirrors.rules.actions import ClusterCondition
from mirrors.rules.desired import Mode, StoredState, decide
from mirrors.rules.options import OnConflict
from mirrors.rules.ownership import OwnershipChecker
from mirrors.rules.plan import grants
from mirrors.rules.policy import Grant, Policy, PolicyCheck
from mirrors.rules.pulling import pull_grants
from mirrors.rules.reasons import MirrorReason
from mirrors.rules.records import Record
from mirrors.rules.targets import Targeting


@dataclass(frozen=True)
class PlanInput:
    """The namespaces that a source targets in one cluster, and the objects there that pull it.

    Nothing here is read from the database, so `cluster` may be an unsaved row with other labels or a deletion policy.
    """

    snapshot: SourceSnapshot
    cluster: Cluster
    namespaces: Mapping[str, NamespaceFacts]
    policies: Sequence[Policy]
    pullers: Mapping[ObjectKey, str]

    @cached_property
    def targeting(self) -> Targeting:
        return Targeting(self.snapshot.object_key, self.snapshot.desired.options, self.cluster.all_labels)

    @cached_property
    def targets(self) -> dict[str, Grant]:
        return grants(self.targeting, self.policies, self.snapshot.kind, self.namespaces.values())

    def grants_for(self, records: Iterable[Record]) -> dict[str, Grant]:
        """The targets. A halted source has none, so the policies are asked only whether its denials still hold."""
        snapshot = self.snapshot
        if snapshot.desired.mode is Mode.MIRROR:
            return self.targets
        check = PolicyCheck(self.policies, snapshot.kind, snapshot.object_key.namespace, self.cluster.all_labels)
        denied = (record.namespace for record in records if record.reason_code == MirrorReason.NO_POLICY)
        return {namespace: check.grant(namespace) for namespace in denied}

    @property
    def pulls(self) -> dict[ObjectKey, Grant]:
        dialect, kind = self.snapshot.desired.dialect, self.snapshot.kind
        if not (dialect and self.cluster.is_hub):
            return {}
        return pull_grants(self.pullers, dialect, self.targeting, self.policies, kind, self.namespaces)


def condition_of(cluster: Cluster) -> ClusterCondition:
    return ClusterCondition.of(paused=cluster.paused, deletion_policy=cluster.departure)


def ownership_checker_for(
    snapshot: SourceSnapshot, cluster: Cluster, namespaces: Mapping[str, NamespaceFacts]
) -> OwnershipChecker:
    """On a seed, another tool's marks refer to sources on that seed and are ignored: our sources are in the hub."""
    checker = OwnershipChecker(snapshot.kind, snapshot.origin, former_hubs=snapshot.hub.former)
    if not cluster.is_hub:
        return checker
    competitors = _competitors(snapshot, cluster, namespaces)
    return replace(checker, declared=_declared(snapshot), dialects=snapshot.dialects, competitors=competitors)


def _declared(snapshot: SourceSnapshot) -> set[ObjectKey]:
    """The objects that MirrorSources name. Queried only for a source that may adopt or take over an object."""
    desired = snapshot.desired
    if not desired.content or (len(snapshot.dialects) == 1 and desired.options.on_conflict is OnConflict.SKIP):
        return set()
    return set(map(ObjectKey._make, _declared_keys(snapshot.kind.identity)))


@prepared
def _declared_keys(kind: str) -> QuerySet[Source, tuple[str, str]]:
    return Source.objects.filter(kind__identity=kind, declaration__isnull=False).values_list("namespace", "name")


def _competitors(
    snapshot: SourceSnapshot, hub: Cluster, namespaces: Mapping[str, NamespaceFacts]
) -> Callable[[ObjectKey], list[ObjectKey]]:
    """Finds the other sources that target a key. It reads the hub, since at a first start they may have no rows yet."""

    @functools.cache
    def sources_named(name: str) -> list[tuple[ObjectKey, Targeting | None]]:
        return list(_sources_named(snapshot, hub, name))

    def competitors(key: ObjectKey) -> list[ObjectKey]:
        namespace = namespaces.get(key.namespace)
        return [
            source
            for source, targeting in sources_named(key.name)
            if not (targeting and namespace and targeting.skip_reason(namespace))
        ]

    return competitors


def _sources_named(snapshot: SourceSnapshot, hub: Cluster, name: str) -> Iterator[tuple[ObjectKey, Targeting | None]]:
    """The other sources of that name. One that is not being mirrored has no targeting, and may want any namespace."""
    for item in snapshot.client.metadata(Scope(snapshot.kind, name=name)):
        desired, key = decide(snapshot.kind, item, StoredState(), snapshot.hub), key_of(item)
        if desired.dialect and key != snapshot.object_key and not desired.mode.is_leaving:
            yield key, Targeting(key, desired.options, hub.all_labels) if desired.mode is Mode.MIRROR else None
