"""Whether the deletions in a dry run would be held."""

from collections.abc import Collection, Iterator, Sequence

from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from controlplane.clusters.hooks import ClusterChange
from controlplane.clusters.models import Cluster
from controlplane.documents.kinds import DocumentChange
from controlplane.kube.objects import ObjectKey
from controlplane.text import counted
from mirrors.consumers.lookup import Location
from mirrors.controllers.hold.pending import deleted_limits, limiting_policies, parsed, sources_named
from mirrors.controllers.hold.permits import size_of
from mirrors.models import Deletion, Source
from mirrors.preview.cluster import ChangeType, PlannedChange
from mirrors.rules.desired import StoredState
from mirrors.rules.hold import DeleteLimit, DeletionState, Tally, window_start
from mirrors.rules.policy import Policy, PolicyCheck


class HoldPreview:
    def __init__(
        self,
        policies: Sequence[Policy],
        policy_changes: Sequence[DocumentChange],
        source_changes: Sequence[DocumentChange],
        cluster_changes: Sequence[ClusterChange],
    ) -> None:
        """`source_changes` are those of MirrorSources and MirrorPauses."""
        self._policies, self._deleted_policies = policies, parsed(deleted_limits(policy_changes))
        self._source_changes, self._cluster_changes = source_changes, cluster_changes

    @cached_property
    def _named(self) -> set[Source]:
        return sources_named(self._source_changes)

    @cached_property
    def _clusters(self) -> dict[str, Cluster]:
        return {each.name: each for each in (*Cluster.objects.all(), *(each.cluster for each in self._cluster_changes))}

    def of(self, source: Source, stored: StoredState, changes: list[PlannedChange]) -> tuple[list[PlannedChange], str]:
        """The source's changes, and why their deletions would be held, if they would.

        Mirrors that stay kept are left out. So are deletions that stay held, unless the documents name their source:
        confirming an unrelated change approves nothing.
        """
        deleting = {
            Location(each.cluster, each.object_key): each
            for each in changes
            if each.type is ChangeType.DELETE and not self._clusters[each.cluster].departure
        }
        if not deleting:
            return changes, ""
        known, is_named = _deletions_of(source), source in self._named
        goes_now = stored.declared is None and hasattr(source, "declaration")
        left_out = set() if goes_now else known[DeletionState.KEPT]
        undecided = deleting.keys() - left_out - known[DeletionState.ALLOWED]
        # A dry run may cover only some of the source's clusters.
        earlier = set() if is_named else known[DeletionState.HELD]
        limits = set(self._limits(source, undecided | earlier))
        tally, reason = _tally(source, len(undecided | earlier), limits), ""
        if tally.is_over_limit:
            left_out = left_out | earlier
            if caused := len(undecided - earlier):
                reason = f"{tally.describe_limit()}, so {counted(caused, 'deletion')} would wait for approval or --yes"
        omitted = {deleting[place] for place in left_out & deleting.keys()}
        return [each for each in changes if each not in omitted], reason

    def _limits(self, source: Source, places: Collection[Location]) -> Iterator[DeleteLimit]:
        policies = limiting_policies(
            source, [*self._policies, *(self._deleted_policies if source in self._named else ())]
        )
        checks = {
            name: PolicyCheck(policies, source.kind.served, source.namespace, self._clusters[name].all_labels)
            for name in {place.cluster for place in places}
        }
        for cluster, key in places:
            yield from checks[cluster].delete_limits(key.namespace)


def _deletions_of(source: Source) -> dict[str, set[Location]]:
    found: dict[str, set[Location]] = {state: set() for state in DeletionState}
    rows = Deletion.objects.filter(hold__source=source, mirror__fan_out__source=source)
    for state, cluster, *key in rows.values_list("state", "cluster", "mirror__namespace", "mirror__name"):
        found[state].add(Location(cluster, ObjectKey(*key)))
    return found


def _tally(source: Source, undecided: int, limits: set[DeleteLimit]) -> Tally:
    if not hasattr(source, "hold"):
        return Tally(undecided, limits, size=size_of(source) if limits else 0)
    recent = Q(state=DeletionState.DONE, since__gt=window_start(timezone.now(), source.hold.held_since))
    spent = source.hold.deletions.filter(recent | Q(state=DeletionState.ALLOWED)).count()
    return Tally(undecided, limits, spent, source.hold.size or size_of(source))
