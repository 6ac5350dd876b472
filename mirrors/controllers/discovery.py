"""The Catalog reconciler: keeps a Kind row for each kind that the hub serves or a policy names.

It runs when a CRD, an APIService or a policy changes, and at each resync. It writes which version of each kind to use
and whether a policy grants the kind, and enqueues the kinds, sources and fan-outs that a change affects.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from django.utils import timezone

from controlplane.engine.db.locks import MIRRORING, exclusive
from controlplane.engine.registry import Reconciler
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.queue import mark_due
from controlplane.engine.workqueue.result import Again, Done, Result
from controlplane.kube import objects as kube
from controlplane.kube.discovery import Discovery, discover
from controlplane.kube.objects import KindName
from mirrors.events.watches import ApiEvents
from mirrors.models import Catalog, FanOut, Kind, MirrorPolicy
from mirrors.rules.kinds import is_never_mirrored
from mirrors.rules.policy import Policy
from mirrors.rules.reasons import KindReason


class UnavailableKind(str):
    """Why no version of a kind can be mirrored. It is a `str`, which programs written for 0.1.0 expect of `choose`."""

    code: KindReason

    def __new__(cls, code: KindReason, reason: str) -> Self:
        self = super().__new__(cls, reason)
        self.code = code
        return self

    @property
    def reason(self) -> str:
        return str(self)


def reconcile(catalog: Catalog, context: ReconcileContext) -> Result:
    started = timezone.now()
    discovery = discover(context.cluster())
    with exclusive(MIRRORING):
        _update_kinds(discovery, policies())
    return Again(timedelta(seconds=1)) if catalog.unsettled_until and catalog.unsettled_until > started else Done()


RECONCILER = Reconciler(Catalog, reconcile, reads=[ApiEvents])


def policies() -> list[Policy]:
    return [row.policy for row in MirrorPolicy.all_stored()]


def choose(
    name: KindName, discovery: Discovery, policies: Sequence[Policy], *, has_sources: bool
) -> kube.Kind | UnavailableKind:
    """The version of a kind to work with, or why there is none."""
    versions = discovery.versions(name)
    named = {kind.version for policy in policies for kind in policy.kinds if kind.identity == name.identity}
    if is_never_mirrored(name):
        return UnavailableKind(KindReason.NEVER_MIRRORED, "never mirrored: controllers own the objects of this kind")
    if not versions:
        why = "the hub has no such kind" if discovery.lacks(name) else "its API is not answering"
        return UnavailableKind(KindReason.NOT_SERVED, f"not served: {why}")
    if not versions[0].namespaced:
        return UnavailableKind(KindReason.NEVER_MIRRORED, "never mirrored: its objects are not in namespaces")
    if chosen := next((kind for kind in versions if kind.version in named), None):
        return chosen
    # Sources that exist follow their CRD to a new version, or nothing would ever remove their finalizers.
    if named and not has_sources and not any(policy.any_kind and policy.grants_kind(name) for policy in policies):
        served = ", ".join(kind.version for kind in versions)
        return UnavailableKind(KindReason.NOT_SERVED, f"not served: the hub has it only as {served}")
    return versions[0]


def _update_kinds(discovery: Discovery, policies: list[Policy]) -> None:
    rows = {row.identity: row for row in Kind.objects.all()}
    with_sources = set(Kind.objects.filter(sources__isnull=False).values_list("identity", flat=True))
    names: dict[str, KindName] = {
        identity: versions[0]
        for identity, versions in discovery.kinds.items()
        if versions[0].namespaced and not is_never_mirrored(versions[0])
    }
    names |= {identity: KindName.parse(rows[identity].name) for identity in with_sources}
    names |= {name.identity: name for policy in policies for name in policy.kinds}
    for identity, row in rows.items():
        if identity not in names and row.served.group not in discovery.stale_groups:
            row.delete()
    for identity, name in names.items():
        row = rows.get(identity) or Kind.objects.create(identity=identity, name=str(name))
        changed = row.update(granted=any(policy.grants_kind(name) for policy in policies))
        # An API that is down has not been removed, so a kind that was served stays as it is.
        if not (row.plural and name.group in discovery.stale_groups and not discovery.versions(name)):
            changed |= _serve(row, name, choose(name, discovery, policies, has_sources=identity in with_sources))
        if changed:
            mark_due(row)


def _serve(row: Kind, name: KindName, choice: kube.Kind | UnavailableKind) -> bool:
    if isinstance(choice, UnavailableKind):
        changed = row.update(name=str(name), plural="", obstacle=choice.reason, obstacle_code=choice.code)
    else:
        changed = row.update(name=str(choice), plural=choice.plural, obstacle="", obstacle_code="")
    if changed:
        mark_due(row.sources.all())
        mark_due(FanOut.objects.filter(source__kind=row))
    return changed
