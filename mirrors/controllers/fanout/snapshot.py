"""Reading a source live, and working out its desired state. Every path that writes a mirror starts here."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from django.conf import settings
from django.utils.functional import cached_property

from controlplane.clusters.hub import hub_uid
from controlplane.clusters.models import Cluster
from controlplane.clusters.namespaces import stored_namespaces
from controlplane.engine.db.prepared import prepared
from controlplane.kube import objects as kube
from controlplane.kube.client import Client
from controlplane.kube.errors import KubeError
from controlplane.kube.objects import Object, ObjectKey, finalizers_of
from controlplane.names import HUB
from controlplane.redaction import without_secret_data
from mirrors.controllers.fanout.shared_reads import shared_reads
from mirrors.models import FanOut, Source
from mirrors.rules import labels
from mirrors.rules.content import Hub
from mirrors.rules.desired import DesiredState, Mode, StoredState, decide, limited
from mirrors.rules.dialects import Dialect, enabled_dialects
from mirrors.rules.kinds import payload_of
from mirrors.rules.options import HUB_ALONE, Options
from mirrors.rules.targets import Targeting


@dataclass(frozen=True, repr=False)
class SourceSnapshot:
    client: Client
    kind: kube.Kind
    object_key: ObjectKey
    stored: StoredState
    hub: Hub
    live: Object | None
    desired: DesiredState
    # The desired state before `max-targets` was applied. Counting targets needs the database.
    unlimited: DesiredState
    # Whether `live` comes from an earlier read. See `shared_reads`.
    is_shared: bool = False

    @cached_property
    def digest(self) -> str:
        return self.desired.digest(self.hub)

    @property
    def origin(self) -> labels.Origin:
        return labels.Origin(self.hub.uid, self.object_key)

    @property
    def dialects(self) -> list[Dialect]:
        return enabled_dialects(self.hub.dialects, self.kind)

    @property
    def is_declared(self) -> bool:
        return self.stored.declared is not None

    @property
    def finalizer_dialect(self) -> Dialect | None:
        """The dialect whose finalizer and status the object is to have, if it is to have any."""
        dialect = self.desired.dialect
        return dialect if dialect and dialect.finalizer and not self.is_declared else None

    @property
    def has_finalizer(self) -> bool:
        """Whether the object has the finalizer of any enabled dialect."""
        return self.live is not None and any(each.finalizer in finalizers_of(self.live) for each in self.dialects)

    @property
    def payload_digest(self) -> str:
        return self.hub.digest(payload_of(self.kind, self.live)) if self.live else ""

    def since(self, payload_digest: str) -> "SourceSnapshot":
        """The snapshot for a cluster whose mirrors were last made from the payload with this digest."""
        if self.desired.payload_digest in ("", payload_digest):
            return self
        return replace(self, desired=replace(self.desired, has_new_payload=True))

    def without_limit(self) -> "SourceSnapshot":
        return replace(self, desired=self.unlimited)

    def is_current(self) -> bool:
        """Read the source again, and say whether its desired state is surely unchanged. Uses no database."""
        try:
            live = self.client.get(self.kind, self.object_key, among=labels.SOURCE_SELECTOR)
        except KubeError:
            return False  # The hub failed, which must not count against a mirror or its cluster.
        return decide(self.kind, live, self.stored, self.hub).digest(self.hub) == self.unlimited.digest(self.hub)

    def scrubbed(self, error: Exception) -> str:
        return without_secret_data(str(error), self.kind, self.live)


def this_hub(uid: str) -> Hub:
    key = hashlib.sha256(f"digests {settings.SECRET_KEY}".encode()).digest()
    return Hub(uid, key, settings.DIALECTS, settings.FORMER_HUBS)


def read_source(
    client: Client, kind: kube.Kind, key: ObjectKey, stored: StoredState, hub: Hub | None = None
) -> SourceSnapshot:
    return snapshot_of(client.get(kind, key, among=labels.SOURCE_SELECTOR), client, kind, key, stored, hub)


def read_for_source(client: Client, source: Source) -> SourceSnapshot:
    """Read the source live, for its fan-outs too."""
    return snapshot_of(shared_reads.read(client, source), client, source.kind.served, source.object_key, source.stored)


def read_for_fan_out(client: Client, fan_out: FanOut) -> SourceSnapshot:
    source, (live, is_shared) = fan_out.source, shared_reads.for_fan_out(client, fan_out)
    snapshot = snapshot_of(live, client, source.kind.served, source.object_key, source.stored)
    return replace(snapshot, is_shared=is_shared).since(fan_out.payload_digest)


def snapshot_of(
    live: Object | None, client: Client, kind: kube.Kind, key: ObjectKey, stored: StoredState, hub: Hub | None = None
) -> SourceSnapshot:
    hub = hub or this_hub(hub_uid())
    desired = unlimited = decide(kind, live, stored, hub)
    if desired.mode is Mode.MIRROR and desired.options.max_targets is not None:
        desired = limited(desired, _count_targets(key, desired.options))
    return SourceSnapshot(client, kind, key, stored, hub, live, desired, unlimited)


_hub_cluster = prepared(lambda: Cluster.objects.filter(departure="", name=HUB))


def selected_clusters(options: Options) -> Iterable[Cluster]:
    if options.target_clusters == HUB_ALONE:
        return _hub_cluster()
    return [
        cluster
        for cluster in Cluster.objects.filter(departure="")
        if options.target_clusters.matches(cluster.all_labels)
    ]


def _count_targets(key: ObjectKey, options: Options) -> int:
    return sum(
        len(Targeting(key, options, cluster.all_labels).among(stored_namespaces(cluster).values()))
        for cluster in selected_clusters(options)
    )
