"""What `serve` would do to the hub as it is, and which existing copies it would leave behind. It only reads."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from django.conf import settings

from controlplane.errors import Problem
from controlplane.kube import objects as kube
from controlplane.kube.client import Client, Scope
from controlplane.kube.discovery import discover
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import Kind, Object, ObjectKey, annotations_of, key_of
from controlplane.names import CLUSTER_LABEL, HUB
from mirrors.controllers.discovery import UnavailableKind, choose, policies
from mirrors.controllers.fanout.snapshot import read_source, this_hub
from mirrors.models import Source
from mirrors.preview.cluster import ChangeType, PlannedChange
from mirrors.preview.simulate import Simulator
from mirrors.rules.desired import Mode, StoredState
from mirrors.rules.dialects import DIALECTS, UNNAMED, Dialect, Link, ObjectMeta, copy_link, enabled_dialects, pull_link
from mirrors.rules.labels import Origin, on_delete_of
from mirrors.rules.records import Ownership, Record
from mirrors.rules.schemas import API_VERSION


class Copy(NamedTuple):
    # The sources that the copy may have come from. There can be several if its marks name no source.
    sources: list[ObjectKey]
    is_ours: bool = False


class MarkedObjects:
    def __init__(self, client: Client, kind: Kind, hub_uid: str) -> None:
        self.sources: dict[ObjectKey, list[Dialect]] = {}
        self.pulls: dict[ObjectKey, Link] = {}
        # Our own mirrors, by their source.
        self.mirrors: dict[ObjectKey, dict[ObjectKey, Record]] = defaultdict(dict)
        # The sources that have a mirror which this hub wrote, and not a former hub.
        self.mirrored_here: set[ObjectKey] = set()
        self._linked: dict[ObjectKey, Link] = {}
        self._dialects = enabled_dialects(DIALECTS, kind)
        for item in self._listed(client, kind):
            self._add(item, hub_uid)

    def copies(self) -> Iterator[tuple[ObjectKey, Copy]]:
        """The objects that mirrorplane or another tool has been keeping up to date."""
        named = defaultdict(list)
        for source in self.sources:
            named[source.name].append(source)
        for source, keys in self.mirrors.items():
            yield from ((key, Copy([source], is_ours=True)) for key in keys)
        for key, link in self._linked.items():
            yield key, Copy(named[key.name] if link.source == UNNAMED else [link.source])

    def _listed(self, client: Client, kind: Kind) -> Iterator[Object]:
        labels = [label for dialect in self._dialects for label in (dialect.label, dialect.copy_label)]
        for label in labels if all(labels) else [""]:
            yield from client.metadata(Scope(kind, selector=label))

    def _add(self, item: Object, hub_uid: str) -> None:
        key, metadata = key_of(item), ObjectMeta.of(item)
        if claiming := [dialect for dialect in self._dialects if dialect.claims(metadata)]:
            self.sources[key] = claiming
        if origin := Origin.of(*metadata):
            on_delete = on_delete_of(annotations_of(item))
            record = Record(*key, occupant=Ownership.OURS, on_delete=on_delete, found=True)
            if origin.hub == hub_uid:
                self.mirrored_here.add(origin.object_key)
            if origin.hub in (hub_uid, *settings.FORMER_HUBS):
                self.mirrors[origin.object_key][key] = record
        elif pull := pull_link(self._dialects, key.namespace, metadata):
            self.pulls[key] = pull
            if pull.dialect.was_filled(metadata.annotations):
                self._linked[key] = pull
        elif copy := copy_link(self._dialects, metadata):
            self._linked[key] = copy


REFUSE, WAIT, LEAVE, ABANDON = "refuse", "wait", "leave", "abandon"
_UNWRITTEN = (ChangeType.DENY, ChangeType.CONFLICT, ChangeType.FAIL)


class Line(NamedTuple):
    action: str
    kind: str
    object_key: ObjectKey
    cluster: str = HUB
    reason: str = ""


@dataclass
class _KindSummary:
    """What `serve` would do with one kind's sources."""

    # The copies in the hub that `serve` would keep up to date, and the sources that are paused.
    updated: set[ObjectKey] = field(default_factory=set)
    paused: set[ObjectKey] = field(default_factory=set)
    # Why a source would not be mirrored, and why a copy would not be written.
    halted: dict[ObjectKey, str] = field(default_factory=dict)
    blocked: dict[ObjectKey, str] = field(default_factory=dict)


class TakeoverPreview:
    def __init__(self, client: Client, hub_uid: str) -> None:
        self.lines: list[Line] = []
        self.warnings: list[str] = []
        # Whether a granted kind could not be listed.
        self.is_partial = False
        self._client, self._hub, self._policies = client, this_hub(hub_uid), policies()
        self._simulator = Simulator(self._policies, only_changes=False)
        # The namespaces that are denied a mirror because a policy excludes them with `!`.
        self.excluded: set[str] = set()
        self._ungranted: dict[tuple[str, str, bool], list[PlannedChange]] = defaultdict(list)
        discovery = discover(client)
        for name, *_ in discovery.kinds.values():
            if not isinstance(kind := choose(name, discovery, self._policies, has_sources=True), UnavailableKind):
                self._add_kind(kind)

    def needed_policies(self) -> Iterator[kube.Object]:
        """The narrowest policies that grant what is denied now, but for the namespaces that are `excluded`."""
        for (kind, home, adopts), changes in sorted(self._ungranted.items()):
            clusters = sorted({each.cluster for each in changes})
            spec: kube.Object = {
                "kinds": [kind],
                "sourceNamespaces": [home],
                "targetNamespaces": sorted({each.object_key.namespace for each in changes}),
            }
            spec |= {"targetClusters": f"{CLUSTER_LABEL} in ({', '.join(clusters)})"} if clusters != [HUB] else {}
            spec |= {"allowAdopt": True} if adopts else {}
            name = f"{home}-{self._hub.digest(spec)[:8]}"
            yield {"apiVersion": API_VERSION, "kind": "MirrorPolicy", "metadata": {"name": name}, "spec": spec}

    def _add_kind(self, kind: kube.Kind) -> None:
        try:
            marked = MarkedObjects(self._client, kind, self._hub.uid)
        except ApiError as error:
            if any(policy.grants_kind(kind) for policy in self._policies):
                self.is_partial = True
                self.warnings.append(f"{kind} can't be listed, so nothing is known of it: {error}")
            return
        rows = Source.objects.filter(kind__identity=kind.identity).select_related("declaration")
        stored_states = {
            key: StoredState(known=False, awaits_restore=key not in marked.mirrored_here) for key in marked.mirrors
        } | {row.object_key: row.stored for row in rows}
        on, summary = enabled_dialects(settings.DIALECTS, kind), _KindSummary()
        for key, claiming in marked.sources.items():
            if set(claiming) & set(on):
                stored_states.setdefault(key, StoredState())
            elif key not in stored_states:
                summary.halted[key] = f"add {claiming[0].name} to MIRRORPLANE_DIALECTS"
                self.lines.append(Line(LEAVE, str(kind), key, reason=summary.halted[key]))
        for key, stored in sorted(stored_states.items(), key=lambda item: item[0]):
            self._add_source(kind, key, stored, marked, summary)
        for key, copy in sorted(marked.copies()):
            if key not in summary.updated and not summary.paused.intersection(copy.sources):
                self.lines.append(self._left_behind(kind, key, copy, marked, summary))

    def _add_source(
        self, kind: kube.Kind, key: ObjectKey, stored: StoredState, marked: MarkedObjects, summary: _KindSummary
    ) -> None:
        snapshot = read_source(self._client, kind, key, stored, self._hub)
        pullers = {
            puller: link.dialect.name
            for puller, link in marked.pulls.items()
            if link.source == key and link.dialect in snapshot.dialects
        }
        try:
            planned = list(self._simulator.of(snapshot, pullers, marked.mirrors.get(key)))
        except Problem as problem:
            waits = snapshot.desired.mode in (Mode.PAUSE, Mode.WAIT)
            summary.paused |= {key} if snapshot.desired.mode is Mode.PAUSE else set()
            summary.halted[key] = f"its source {key} {'waits' if waits else 'is refused'}"
            self.lines.append(Line(WAIT if waits else REFUSE, str(kind), key, reason=str(problem)))
            return
        self.warnings += [each for each in planned if isinstance(each, str) and each not in self.warnings]
        for each in (each for each in planned if isinstance(each, PlannedChange)):
            if each.type is not ChangeType.KEEP:
                self.lines.append(Line(each.type, str(kind), each.object_key, each.cluster, each.reason))
            if each.type is ChangeType.DENY and (excluded := self._excluded(kind, key, each.object_key)):
                self.excluded |= excluded
            elif each.needs_grant:
                self._ungranted[str(kind), key.namespace, each.needs_adopt].append(each)
            if each.cluster == HUB and each.type in _UNWRITTEN:
                summary.blocked[each.object_key] = each.reason
            elif each.cluster == HUB:
                summary.updated.add(each.object_key)

    def _excluded(self, kind: kube.Kind, source: ObjectKey, mirror: ObjectKey) -> set[str]:
        """Those of the two namespaces that a policy for such sources keeps out on purpose."""
        return {
            key.namespace
            for policy in self._policies
            if policy.grants_kind(kind) and source.namespace in policy.source_namespaces.included
            for key, namespaces in ((source, policy.source_namespaces), (mirror, policy.target_namespaces))
            if key.namespace in namespaces.excluded
        }

    def _left_behind(
        self, kind: kube.Kind, key: ObjectKey, copy: Copy, marked: MarkedObjects, summary: _KindSummary
    ) -> Line:
        if not (copy.is_ours or any(source in marked.sources for source in copy.sources)):
            # The old tool may be filling the object although it pulls no source: from another object that pulls, or
            # because that tool runs with -allow-all.
            if (pull := marked.pulls.get(key)) and self._client.get(kind, pull.source):
                reason = f"it pulls {pull.source}, which does not allow that, or is a copy too"
                return Line(ABANDON, str(kind), key, reason=reason)
            return Line(LEAVE, str(kind), key, reason="it has no source, so nothing updates it now either")
        halted = next((summary.halted[source] for source in copy.sources if source in summary.halted), "")
        return Line(ABANDON, str(kind), key, reason=summary.blocked.get(key) or halted or "no source targets it")
