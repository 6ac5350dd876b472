"""Every object of one kind in the hub that bears a mirroring tool's marks, whether or not its dialect is on."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from controlplane.kube.client import Client, Scope
from controlplane.kube.objects import Kind, Object, Place, annotations_of, place_of
from mirrors.rules import marks
from mirrors.rules.dialects import DIALECTS, UNNAMED, Dialect, Link, Metadata, copy_link, pull_link, spoken
from mirrors.rules.records import Occupant, Record


class Copy(NamedTuple):
    # The sources that it may have come from. There are several if it names none.
    sources: list[Place]
    is_ours: bool = False


class Inventory:
    def __init__(self, client: Client, kind: Kind, hub_uid: str) -> None:
        self.sources: dict[Place, list[Dialect]] = {}
        self.pulls: dict[Place, Link] = {}
        # Our own mirrors, by their source.
        self.mirrors: dict[Place, dict[Place, Record]] = defaultdict(dict)
        self._linked: dict[Place, Link] = {}
        self._dialects = spoken(DIALECTS, kind)
        for item in self._listed(client, kind):
            self._add(item, hub_uid)

    def copies(self) -> Iterator[tuple[Place, Copy]]:
        """The objects that something has been keeping up to date."""
        named = defaultdict(list)
        for source in self.sources:
            named[source.name].append(source)
        for source, places in self.mirrors.items():
            yield from ((place, Copy([source], is_ours=True)) for place in places)
        for place, link in self._linked.items():
            yield place, Copy(named[place.name] if link.source == UNNAMED else [link.source])

    def _listed(self, client: Client, kind: Kind) -> Iterator[Object]:
        labels = [label for dialect in self._dialects for label in (dialect.label, dialect.copy_label)]
        for label in labels if all(labels) else [""]:
            yield from client.metadata(Scope(kind, selector=label))

    def _add(self, item: Object, hub_uid: str) -> None:
        place, metadata = place_of(item), Metadata.of(item)
        if claiming := [dialect for dialect in self._dialects if dialect.claims(metadata)]:
            self.sources[place] = claiming
        if origin := marks.Origin.of(*metadata):
            stamp = marks.stamp_of(annotations_of(item))
            record = Record(*place, occupant=Occupant.OURS, on_delete=stamp, found=True)
            if origin.hub == hub_uid:
                self.mirrors[origin.place][place] = record
        elif pull := pull_link(self._dialects, place.namespace, metadata):
            self.pulls[place] = pull
            if pull.dialect.was_filled(metadata.annotations):
                self._linked[place] = pull
        elif copy := copy_link(self._dialects, metadata):
            self._linked[place] = copy
