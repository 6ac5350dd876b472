"""The mirrors that a change of documents would create, change and delete, by the reconciler's own planner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from django.utils import timezone

from controlplane.clusters.connections import connect
from controlplane.clusters.hub import verified_hub
from controlplane.clusters.models import Cluster
from controlplane.clusters.namespaces import ALL_NAMESPACES
from controlplane.console.documents.kinds import Change, Effect
from controlplane.errors import Problem
from controlplane.kube import objects as kube
from controlplane.kube.client import Client, Scope
from controlplane.kube.discovery import Discovery, discover
from controlplane.kube.namespaces import NamespaceFacts
from controlplane.kube.objects import KindName, Place, place_of
from mirrors.catalog import choose
from mirrors.ledger import records_of
from mirrors.models import FanOut, MirrorPolicy, Source
from mirrors.reading import Reading, read, selected_clusters
from mirrors.rules import marks
from mirrors.rules.documents import PolicySpec, SourceSpec
from mirrors.rules.intent import Mode, Standing
from mirrors.rules.occupants import Claimant
from mirrors.rules.plan import Act, Planner, Step, grants
from mirrors.rules.policy import Policy
from mirrors.rules.records import OWN, MirrorState
from mirrors.rules.targets import Targeting

_FATES = {"delete": "delete", "keep": "unmark", "freeze": "freeze"}


def effects(policy_changes: Sequence[Change], source_changes: Sequence[Change]) -> Iterator[Effect | str]:
    """Effects, and warnings as text. It only reads."""
    manifests = dict(MirrorPolicy.objects.values_list("name", "manifest")) | {c.name: c.after for c in policy_changes}
    hub = verified_hub()
    preview = _Preview(hub, discover(hub), [_policy(manifest) for manifest in manifests.values() if manifest])
    for change in policy_changes:
        for manifest in filter(None, (change.before, change.after)):
            yield from preview.add_granted_by(_policy(manifest))
    for change in source_changes:
        if change.before:
            preview.declare(
                SourceSpec.model_validate(change.before["spec"]), present=False, disowned="keep" in change.how
            )
    for change in source_changes:
        if change.after:
            preview.declare(SourceSpec.model_validate(change.after["spec"]), present=True)
    yield from preview.effects()


def _policy(manifest: kube.Object) -> Policy:
    return PolicySpec.model_validate(manifest["spec"]).policy


class _Preview:
    def __init__(self, hub: Client, discovery: Discovery, policies: list[Policy]) -> None:
        self._hub, self._discovery, self._policies = hub, discovery, policies
        self._rows = {
            (row.kind.identity, row.place): row for row in Source.objects.select_related("kind", "declaration")
        }
        self._sources: dict[tuple[str, Place], tuple[KindName, Standing]] = {}
        self._namespaces: dict[str, list[NamespaceFacts]] = {}

    def add_granted_by(self, policy: Policy) -> Iterator[str]:
        yield from (f"{name} is {why}" for name in policy.kinds if isinstance(why := self._served(name), str))
        for (identity, place), row in self._rows.items():
            if policy.grants_kind(row.kind.served):
                self._sources.setdefault((identity, place), (row.kind.served, row.standing))
        for versions in self._discovery.kinds.values():
            if policy.grants_kind(versions[0]) and not isinstance(kind := self._served(versions[0]), str):
                try:
                    labelled = list(self._hub.metadata(Scope(kind, selector=marks.SOURCE_SELECTOR)))
                except Problem as problem:
                    yield f"{kind}: {problem}"
                    continue
                for item in labelled:
                    self._sources.setdefault((kind.identity, place_of(item)), (kind, Standing()))

    def declare(self, spec: SourceSpec, *, present: bool, disowned: bool = False) -> None:
        key = spec.source.kind.identity, spec.source.place
        standing = self._rows[key].standing if key in self._rows else Standing()
        declared = spec.options if present else None
        self._sources[key] = spec.source.kind, replace(standing, declared=declared, known=True, disowned=disowned)

    def effects(self) -> Iterator[Effect | str]:
        for (_, place), (name, standing) in sorted(self._sources.items(), key=lambda item: item[0]):
            try:
                if isinstance(kind := self._served(name), str):
                    raise Problem(f"its kind is {kind}")
                yield from self._of_source(read(self._hub, kind, place, standing))
            except Problem as problem:
                yield f"{name} {place}: {problem}"

    def _served(self, name: KindName) -> kube.Kind | str:
        has_sources = any(identity == name.identity for identity, _ in self._rows)
        return choose(name, self._discovery, self._policies, has_sources=has_sources)

    def _of_source(self, reading: Reading) -> Iterator[Effect | str]:
        intent, source = reading.intent, self._rows.get((reading.kind.identity, reading.place))
        if intent.mode is not Mode.MIRROR and not intent.mode.is_leaving:
            raise Problem(intent.cause)
        fan_outs = {row.cluster: row for row in FanOut.objects.filter(source=source).select_related("cluster")}
        selected = selected_clusters(intent.options) if intent.content else ()
        for cluster in sorted({*fan_outs, *selected}, key=str):
            if cluster.obstacle and not cluster.is_hub:
                yield f"cluster {cluster} is left out: {cluster.obstacle}"
            else:
                yield from self._in_cluster(reading, cluster, fan_outs.get(cluster))

    def _in_cluster(self, reading: Reading, cluster: Cluster, fan_out: FanOut | None) -> Iterator[Effect]:
        intent, client = reading.intent, Client(connect(cluster.name))
        planner, targets = Planner(intent, timezone.now(), generation=0), {}
        present: Mapping[str, kube.Object] = {}
        if intent.content:
            if cluster.name not in self._namespaces:
                self._namespaces[cluster.name] = list(map(NamespaceFacts.of, client.metadata(ALL_NAMESPACES)))
            targeting = Targeting(reading.place, intent.options, cluster.all_labels)
            targets = grants(targeting, self._policies, reading.kind, self._namespaces[cluster.name])
        steps = planner.plan(targets, records_of(fan_out) if fan_out else {}).steps
        if intent.content and any(step.act is Act.WRITE for step in steps):
            named = client.metadata(Scope(reading.kind, name=intent.content.name))
            present = {place_of(item).namespace: item for item in named}
        for step in sorted(steps, key=lambda step: step.record.place):
            action, reason = _foresee(step, planner, reading, present.get(step.record.namespace))
            if action:
                yield Effect(action, f"{reading.kind} {step.record.place}", cluster.name, reason)


def _foresee(step: Step, planner: Planner, reading: Reading, live: kube.Object | None) -> tuple[str, str]:
    record = step.record
    if step.act in (Act.NOTE, Act.LOOK, Act.FORGET):
        return (
            ("deny", record.reason) if record.state == MirrorState.DENIED and step.act is not Act.FORGET else ("", "")
        )
    if step.act is not Act.WRITE:
        return _FATES[step.act.fate(record)] if record.occupant in OWN else "", ""
    finding = Claimant(reading.kind, reading.origin).judge(live)
    if verdict := planner.verdict(finding, step.grant):
        return "conflict" if verdict[0] is MirrorState.CONFLICT else "deny", verdict[1]
    if finding.occupant in OWN:
        assert reading.intent.content
        return "change" if record.digest != reading.intent.content.digest else "", ""
    return "adopt" if live else "create", ""
