"""The mirrors that a change of documents would create, change and delete, by the reconciler's own planner."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from django.utils.functional import cached_property

from controlplane.clusters.hooks import ClusterChange
from controlplane.clusters.hub import verified_hub
from controlplane.documents.kinds import DocumentChange, Effect
from controlplane.errors import Problem
from controlplane.kube import objects as kube
from controlplane.kube.client import Client
from controlplane.kube.discovery import Discovery, discover
from controlplane.kube.objects import KindName
from controlplane.names import HUB
from controlplane.text import counted
from mirrors.controllers.discovery import UnavailableKind, choose
from mirrors.controllers.fanout.snapshot import SourceSnapshot, read_source
from mirrors.events.pulls import pullers_of
from mirrors.models import MirrorPolicy
from mirrors.preview import shared_names
from mirrors.preview.affected import AffectedSource, AffectedSources, SourceId
from mirrors.preview.cluster import ChangeType, PlannedChange
from mirrors.preview.holds import HoldPreview
from mirrors.preview.simulate import Simulator, Vacated
from mirrors.rules.policy import Policy
from mirrors.rules.schemas import PolicySpec


def effects(
    policy_changes: Sequence[DocumentChange],
    source_changes: Sequence[DocumentChange],
    pause_changes: Sequence[DocumentChange] = (),
    cluster_changes: Sequence[ClusterChange] = (),
) -> Iterator[Effect | str]:
    """Yields the effects, and warnings as text. Writes nothing, and asks no cluster unless a source is affected."""
    if not (policy_changes or source_changes or pause_changes or cluster_changes):
        return
    manifests = dict(MirrorPolicy.objects.values_list("name", "manifest")) | {c.name: c.after for c in policy_changes}
    policies, affected = [_policy(manifest) for manifest in manifests.values() if manifest], AffectedSources()
    holds = HoldPreview(policies, policy_changes, [*source_changes, *pause_changes], cluster_changes)
    preview = _Preview(policies, affected, cluster_changes, holds)
    for manifest in (each for change in policy_changes for each in (change.before, change.after) if each):
        preview.add_granted_by(_policy(manifest))
    affected.add_declared(source_changes)
    affected.add_paused(pause_changes)
    # What stays on an abandoned cluster is reported by `MirrorClusterHooks.effects_of`.
    affected.add_on_clusters([change for change in cluster_changes if not change.abandons_cluster], policies)
    yield from preview.effects()
    yield from preview.warnings


def _policy(manifest: kube.Object) -> Policy:
    return PolicySpec.model_validate(manifest["spec"]).policy


class _Preview:
    def __init__(
        self, policies: list[Policy], affected: AffectedSources, clusters: Sequence[ClusterChange], holds: HoldPreview
    ) -> None:
        # A dict, to keep each warning once and in order.
        self.warnings: dict[str, None] = {}
        self._policies, self._affected, self._holds = policies, affected, holds
        self._simulator = Simulator(policies, clusters=[each.cluster for each in clusters if each.is_imported])
        self._unimported = [each.cluster for each in clusters if not (each.is_imported or each.cluster.departure)]
        self._kinds_with_sources = {source.kind_identity for source in affected.rows}
        self._kinds: dict[SourceId, kube.Kind] = {}
        # By the name of a seed that is not imported, the sources that select it.
        self._awaiting_import: dict[str, set[SourceId]] = defaultdict(set)

    @cached_property
    def _hub(self) -> Client:
        return verified_hub()

    @cached_property
    def _discovery(self) -> Discovery:
        return discover(self._hub)

    def add_granted_by(self, policy: Policy) -> None:
        for name in policy.kinds:
            if isinstance(why := self._served(name), UnavailableKind):
                self.warnings[f"{name} is {why}"] = None
        self._affected.add_granted_by(policy)
        for versions in self._discovery.kinds.values():
            if policy.grants_kind(versions[0]) and not isinstance(kind := self._served(versions[0]), UnavailableKind):
                try:
                    self._affected.add_marked(self._hub, kind)
                except Problem as problem:
                    self.warnings[f"{kind}: {problem}"] = None

    def effects(self) -> Iterator[Effect]:
        found = dict(sorted(self._affected.found.items(), key=lambda item: item[0]))
        plans = {source: self._changes(source, affected) for source, affected in found.items()}
        for source in sorted(found.keys() & self._affected.rows.keys()):
            plans[source], reason = self._holds.of(self._affected.rows[source], found[source].stored, plans[source])
            if reason:
                yield Effect("hold", f"{found[source].kind} {source.object_key}", HUB, reason)
        for source, vacated in shared_names.successors(plans).items():
            row = self._affected.rows.get(source)
            if affected := found.get(source) or (row and AffectedSource(row.kind.served, row.stored)):
                again = self._changes(source, replace(affected, within=frozenset(vacated)), vacated)
                plans[source] = [
                    *(each for each in plans.get(source, ()) if each.object_key not in vacated.get(each.cluster, ())),
                    *(each for each in again if each.object_key in vacated[each.cluster]),
                ]
        for source, affected in found.items():
            for cluster, namespace in affected.mirrors_being_paused:
                what = f"the mirror of {affected.kind} {source.object_key} in {namespace}"
                yield Effect("pause", what, cluster, "it stays as it is")
            if affected.is_being_paused:
                yield Effect("pause", f"{affected.kind} {source.object_key}", HUB, "its mirrors stay as they are")
            elif affected.stored.disowned and not affected.stored.paused:
                plans[source] += self._as_marked_source(source, affected, shared_names.vacated_by(plans[source]))
        for source, change in shared_names.with_one_owner_each(plans, self._affected.declared()):
            yield Effect(change.type.value, f"{self._kinds[source]} {change.object_key}", change.cluster, change.reason)
        for seed, sources in sorted(self._awaiting_import.items()):
            yield Effect("unknown", f"the mirrors of {counted(len(sources), 'source')}", seed, "it is not imported yet")

    def _as_marked_source(self, source: SourceId, affected: AffectedSource, vacated: Vacated) -> list[PlannedChange]:
        """Once the mirrors of a deleted MirrorSource are unmarked, its object may still be a source by its label."""
        affected = replace(affected, stored=replace(affected.stored, disowned=False))
        return self._changes(source, affected, vacated) if source in self._kinds else []

    def _changes(
        self, source: SourceId, affected: AffectedSource, vacated: Vacated | None = None
    ) -> list[PlannedChange]:
        kind, changes = self._served(affected.kind), []
        try:
            if isinstance(kind, UnavailableKind):
                raise Problem(f"its kind is {kind}")
            snapshot = read_source(self._hub, kind, source.object_key, affected.stored)
            self._kinds[source] = kind
            self._note_unimported(source, snapshot, affected.within)
            for each in self._simulator.of(snapshot, pullers_of(*source), within=affected.within, vacated=vacated):
                if isinstance(each, str):
                    self.warnings[each] = None
                elif each.type is not ChangeType.KEEP:
                    changes.append(each)
        except Problem as problem:
            if not affected.is_being_paused:
                self.warnings[f"{affected.kind} {source.object_key}: {problem}"] = None
        return changes

    def _note_unimported(self, source: SourceId, snapshot: SourceSnapshot, within: frozenset[str] | None) -> None:
        for cluster in self._unimported if snapshot.unlimited.content else ():
            is_selected = snapshot.unlimited.options.target_clusters.matches(cluster.all_labels)
            if is_selected and (within is None or cluster.name in within):
                self._awaiting_import[cluster.name].add(source)

    def _served(self, name: KindName) -> kube.Kind | UnavailableKind:
        return choose(name, self._discovery, self._policies, has_sources=name.identity in self._kinds_with_sources)
