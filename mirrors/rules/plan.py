"""From what a source wants and what is remembered of its mirrors to the steps that close the gap."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from controlplane.kube.namespaces import NamespaceFacts
from controlplane.kube.objects import KindName, Place
from mirrors.rules.intent import Intent, Mode
from mirrors.rules.marks import OnDelete
from mirrors.rules.occupants import Finding
from mirrors.rules.options import OnConflict
from mirrors.rules.policy import Grant, Permit, Policy
from mirrors.rules.records import OTHERS, MirrorState, Occupant, Record
from mirrors.rules.targets import Targeting

FROZEN = "frozen: its source is gone, and it stays until a source of that name is back"
STRAY = (
    "it has this source's marks, but is not targeted and is new to this database; "
    "it stays until it is deleted by hand or the source goes"
)


class Act(Enum):
    # These change only the row.
    NOTE = auto()
    FORGET = auto()
    # This reads the object.
    LOOK = auto()
    # These may change it. WITHDRAW deletes a mirror that is no longer a target; RELEASE goes by its stamp.
    WRITE = auto()
    WITHDRAW = auto()
    RELEASE = auto()
    DISOWN = auto()

    def fate(self, record: Record) -> OnDelete:
        """What one of the last three does to a mirror."""
        return {Act.WITHDRAW: OnDelete.DELETE, Act.DISOWN: OnDelete.KEEP}.get(self) or OnDelete(record.on_delete)


class Step(NamedTuple):
    act: Act
    record: Record
    grant: Grant = Grant()
    is_new: bool = False


@dataclass
class Plan:
    # The most urgent first.
    steps: list[Step] = field(default_factory=list)

    def of(self, *acts: Act) -> list[Step]:
        return [step for step in self.steps if step.act in acts]


def grants(
    targeting: Targeting, policies: Iterable[Policy], kind: KindName, namespaces: Iterable[NamespaceFacts]
) -> dict[str, Grant]:
    """The namespaces that a source asks for in one cluster, with what the policies say of each."""
    permit = Permit(policies, kind, targeting.source.namespace, targeting.cluster_labels)
    return {namespace: permit.grant(namespace) for namespace in targeting.among(namespaces)}


@dataclass(frozen=True)
class Planner:
    intent: Intent
    now: datetime
    generation: int

    def plan(self, targets: Mapping[str, Grant], records: Mapping[Place, Record]) -> Plan:
        return Plan(sorted(self._steps(targets, records), key=_urgency))

    def _steps(self, targets: Mapping[str, Grant], records: Mapping[Place, Record]) -> Iterator[Step]:
        name = self.intent.content.name if self.intent.content else None
        for record in records.values():
            wanted = record.name == name and record.namespace in targets
            step = self._wanted(record, targets[record.namespace]) if wanted else self._unwanted(record)
            if step and not (step.act not in (Act.NOTE, Act.FORGET) and record.is_resting(self.now, self.generation)):
                yield step
        for namespace, grant in targets.items():
            if name and (namespace, name) not in records:
                record = Record(namespace, name)
                if grant.denial:
                    yield Step(
                        Act.NOTE, record._replace(occupant=Occupant.NOTHING).settled(MirrorState.DENIED, grant.denial)
                    )
                else:
                    yield Step(Act.WRITE, record, grant, is_new=True)

    def _wanted(self, record: Record, grant: Grant) -> Step | None:
        assert self.intent.content
        if grant.denial:
            return _show(record, MirrorState.DENIED, grant.denial)
        if record.in_doubt:
            settled = False
        elif record.occupant == Occupant.STRANGER:
            settled = (record.state, record.reason) == self.verdict(Finding(Occupant.STRANGER), grant)
        elif record.occupant == Occupant.RIVAL:
            settled = record.state == MirrorState.CONFLICT
        else:
            settled = record.state == MirrorState.SYNCED and record.digest == self.intent.content.digest
            settled = settled and record.reason != FROZEN
        return None if settled else Step(Act.WRITE, record, grant)

    def verdict(self, finding: Finding, grant: Grant) -> tuple[MirrorState, str] | None:
        """What to show where an object is in the mirror's way, or None if the place may be written."""
        if finding.occupant is Occupant.RIVAL:
            return MirrorState.CONFLICT, finding.reason
        if finding.occupant is not Occupant.STRANGER:
            return None
        taken = "an object that is not this source's mirror has that name"
        if self.intent.options.on_conflict is OnConflict.SKIP:
            return MirrorState.CONFLICT, f"{taken}; delete it, or set on-conflict to adopt"
        if not grant.may_adopt:
            return MirrorState.DENIED, f"{taken}, and no MirrorPolicy that grants this mirror has allowAdopt"
        return None

    def _unwanted(self, record: Record) -> Step | None:
        mode = self.intent.mode
        if mode is not Mode.MIRROR and not mode.is_leaving:
            return Step(Act.LOOK, record) if record.in_doubt else None
        if not record.in_doubt:
            if record.occupant in (Occupant.NOTHING, *OTHERS):
                return Step(Act.FORGET, record)
            if record.occupant == Occupant.LEAVING and record.state == MirrorState.PENDING:
                return None
            if mode is Mode.RELEASE and (record.occupant, record.on_delete) == (Occupant.OURS, OnDelete.FREEZE):
                return _show(record, MirrorState.SYNCED, FROZEN)
        if mode is Mode.MIRROR:
            return _show(record, MirrorState.CONFLICT, STRAY) if record.found else Step(Act.WITHDRAW, record)
        return Step({Mode.RELEASE: Act.RELEASE, Mode.DISOWN: Act.DISOWN, Mode.EVACUATE: Act.WITHDRAW}[mode], record)


def _show(record: Record, state: MirrorState, reason: str) -> Step | None:
    """Leave the object alone, but keep the row true."""
    shown = record.settled(state, reason)
    if record.in_doubt:
        return Step(Act.LOOK, shown)
    return Step(Act.NOTE, shown) if shown != record else None


def _urgency(step: Step) -> tuple[bool, bool, bool, float]:
    """A new namespace, then drift, then the mirrors that have waited longest, and deletes last."""
    record = step.record
    waiting_since = record.written_at.timestamp() if record.written_at else 0
    return not step.is_new, not record.in_doubt, step.act is not Act.WRITE, waiting_since
