"""Which namespaces a reconcile covers, so that one new namespace or drifted mirror costs the same among any number.

A reconcile that finishes stores a checkpoint: a digest of its inputs, and the last namespace change that it saw. While
those inputs stay the same, later reconciles skip each synced mirror whose namespace is unchanged and whose row is not
dirty. As a safety net, each resync drops the checkpoint.
"""

import hashlib
from collections.abc import Iterable

import orjson
from django.db.models import Exists, F, OuterRef, Q, QuerySet

from controlplane.clusters.models import Namespace
from controlplane.clusters.namespaces import changed_namespaces, latest_change
from controlplane.engine.db.prepared import prepared
from controlplane.kube.objects import ObjectKey
from mirrors.models import FanOut, Mirror, MirrorPolicy
from mirrors.rules.desired import DesiredState, Mode
from mirrors.rules.records import MirrorState, Ownership

_SETTLED = Q(state=MirrorState.SYNCED, occupant=Ownership.OURS, doubts=F("doubts_settled"))


class ReconcileScope:
    def __init__(self, fan_out: FanOut, policies: Iterable[MirrorPolicy], pullers: Iterable[ObjectKey]) -> None:
        self._fan_out, cluster = fan_out, fan_out.cluster
        self._pulling = {key.namespace for key in pullers}
        inputs = [fan_out.generation, cluster.labels, cluster.departure, [row.manifest for row in policies]]
        self._basis = hashlib.blake2b(orjson.dumps(inputs), digest_size=16).hexdigest()
        self._latest_change = latest_change(cluster)
        # None means every namespace.
        self.namespaces: set[str] | None = None
        if fan_out.basis == self._basis:
            changed = changed_namespaces(cluster, after=fan_out.namespaces_seen)
            self.namespaces = {*changed, *_unsettled(fan_out.pk, cluster.name), *self._pulling}
        else:
            self.widen()

    def covers(self, digest: str) -> bool:
        """Whether the scope is wide enough for the desired state with this digest."""
        return self.namespaces is None or digest == self._fan_out.digest

    def candidates(self, desired: DesiredState) -> set[str] | None:
        """The namespaces where the source may be wanted, or None for any."""
        if desired.mode is not Mode.MIRROR:
            return set()
        listed = desired.options.target_namespaces
        is_by_name = not (listed.included.globs or listed.all_labeled or desired.options.target_namespace_selector)
        return self._pulling | listed.included.exact if is_by_name and self.namespaces is None else self.namespaces

    def widen(self) -> None:
        """Drop the checkpoint: a reconcile that is cut short may have changed any mirror, so the next covers all."""
        self._fan_out.update(basis="")

    @property
    def checkpoint(self) -> dict[str, object]:
        """What to store in the fan-out when this reconcile has left nothing undone."""
        return {"basis": self._basis, "namespaces_seen": self._latest_change}


@prepared
def _unsettled(fan_out: int, cluster: str) -> QuerySet[Mirror, str]:
    namespace_exists = Exists(Namespace.objects.filter(cluster=cluster, name=OuterRef("namespace")))
    unsettled = Mirror.objects.filter(~_SETTLED | ~namespace_exists, fan_out=fan_out)
    return unsettled.order_by().values_list("namespace", flat=True)
