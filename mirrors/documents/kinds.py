"""MirrorPolicy and MirrorSource as kinds of document, and what follows when one changes."""

from collections.abc import Iterator, Sequence

from controlplane.clusters.hooks import ClusterChange
from controlplane.documents.kinds import DocumentChange, DocumentHooks, DocumentKind, Effect
from controlplane.documents.masking import masked
from controlplane.engine.db.locks import MIRRORING
from controlplane.engine.workqueue.queue import mark_due, mark_ids_due
from controlplane.kube.objects import Object
from mirrors.documents import holds
from mirrors.documents.linking import link_to_sources
from mirrors.documents.pauses import PauseKind
from mirrors.events import enqueue
from mirrors.models import MirrorPolicy, MirrorSource, Source
from mirrors.preview import dry_run
from mirrors.rules.schemas import API_VERSION, PolicyManifest, SourceManifest


class PolicyKind(DocumentKind[MirrorPolicy]):
    name = "MirrorPolicy"
    route = "policies"
    model = MirrorPolicy
    lock = MIRRORING
    schemas = {API_VERSION: PolicyManifest}
    defaults = {
        "default": {
            "apiVersion": API_VERSION,
            "kind": name,
            "metadata": {"name": "default"},
            "spec": {
                "kinds": ["Secret.v1", "ConfigMap.v1"],
                "sourceNamespaces": ["*"],
                "targetNamespaces": ["*"],
                "allowAdopt": False,
            },
        }
    }
    example = f"""\
apiVersion: {API_VERSION}
kind: MirrorPolicy
metadata:
  name: network-policies
spec:
  kinds: [NetworkPolicy.v1.networking.k8s.io]
  sourceNamespaces: [platform]
  targetNamespaces: ["team-*"]
  maxDeletes: 5
"""


class DeclaredSourceKind(DocumentKind[MirrorSource]):
    name = "MirrorSource"
    route = "mirror-sources"
    model = MirrorSource
    lock = MIRRORING
    schemas = {API_VERSION: SourceManifest}
    removal_options = ("keep",)
    example = f"""\
apiVersion: {API_VERSION}
kind: MirrorSource
metadata:
  name: wildcard-tls
spec:
  source: {{kind: Secret.v1, namespace: certs, name: wildcard-tls}}
  targetNamespaces: ["team-*"]
"""

    def store(self, row: MirrorSource, manifest: Object) -> None:
        super().store(row, manifest)
        # `after_changes` links it again once all are stored, so that two documents can trade objects in one apply.
        mark_ids_due(Source, [row.source_id] if row.source_id else [], background=True)
        row.update(source_id=None)

    def remove(self, row: MirrorSource, how: frozenset[str]) -> None:
        if row.source:
            row.source.update(disowned="keep" in how)
            mark_due(row.source)
        row.delete()

    def without_values(self, manifest: Object) -> Object:
        return masked(manifest, "spec", "transform")


POLICIES, DECLARED_SOURCES, PAUSES = PolicyKind(), DeclaredSourceKind(), PauseKind()


class MirrorDocuments(DocumentHooks):
    kinds = (POLICIES, DECLARED_SOURCES, PAUSES)

    def after_changes(self, changes: Sequence[DocumentChange], *, confirmed: bool) -> Sequence[Effect]:
        link_to_sources([change for change in _of(DECLARED_SOURCES, changes) if change.after])
        if any(change.kind is POLICIES for change in changes):
            enqueue.for_policies()
            holds.outlast_policies(_of(POLICIES, changes), _of(DECLARED_SOURCES, changes))
        return ()

    def after_confirming(
        self, changes: Sequence[DocumentChange], clusters: Sequence[ClusterChange], actor: object
    ) -> None:
        holds.approve(_of(DECLARED_SOURCES, changes), _of(PAUSES, changes), clusters, actor)

    def preview(
        self, changes: Sequence[DocumentChange], clusters: Sequence[ClusterChange] = ()
    ) -> Iterator[Effect | str]:
        return dry_run.effects(_of(POLICIES, changes), _of(DECLARED_SOURCES, changes), _of(PAUSES, changes), clusters)


def _of(kind: object, changes: Sequence[DocumentChange]) -> list[DocumentChange]:
    return [change for change in changes if change.kind is kind]
