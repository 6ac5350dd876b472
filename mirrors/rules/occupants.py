"""Whose the object at a mirror's place is. Every write and every delete rests on this judgement."""

from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

from controlplane.kube.objects import (
    KindName,
    Object,
    Place,
    annotations_of,
    is_terminating,
    labels_of,
    place_of,
    version_of,
)
from mirrors.rules import marks
from mirrors.rules.kinds import is_refused_secret
from mirrors.rules.marks import Origin
from mirrors.rules.records import OWN, Occupant, Record


class Finding(NamedTuple):
    occupant: Occupant
    # For a rival, why it can never be adopted.
    reason: str = ""


@dataclass(frozen=True)
class Claimant:
    """A source that wants places in one cluster."""

    kind: KindName
    origin: Origin
    # The places there that a MirrorSource names.
    declared: Container[Place] = ()

    def judge(self, live: Object | None) -> Finding:
        if not live:
            return Finding(Occupant.NOTHING)
        origin = Origin.of(labels_of(live), annotations_of(live))
        if origin == self.origin:
            return Finding(Occupant.LEAVING if is_terminating(live) else Occupant.OURS)
        if origin:
            elsewhere = "" if origin.hub == self.origin.hub else " in another hub"
            return _rival(f"is a mirror of {origin.place}{elsewhere}, which keeps it")
        if marks.is_enabled(labels_of(live)) or place_of(live) in self.declared:
            return _rival("is a source itself")
        if is_refused_secret(self.kind, live):
            return _rival(f"is a Secret of type {live['type']}")
        return Finding(Occupant.STRANGER)

    def observe(self, record: Record, live: Object | None) -> Record:
        """`record`, once it is known that `live` is at its place."""
        if not live:
            return record._replace(occupant=Occupant.NOTHING, uid="", version="", digest="")
        occupant, annotations = self.judge(live).occupant, annotations_of(live)
        return record._replace(
            occupant=occupant,
            uid=live["metadata"]["uid"],
            version=version_of(live),
            copied=annotations.get(marks.COPIED, "").replace("\x00", "") if occupant in OWN else "",
            on_delete=marks.stamp_of(annotations),
            digest=record.digest if occupant in OWN else "",
        )


def _rival(why: str) -> Finding:
    return Finding(Occupant.RIVAL, f"the object of that name {why}")
