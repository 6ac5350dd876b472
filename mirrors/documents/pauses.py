"""An operator's pause of a source, or of one of its mirrors. Either is paused exactly while a MirrorPause names it.

Pausing from the console or the API stores the same document that `apply` would, so `export` carries every pause.
"""

import hashlib

from controlplane.documents.kinds import DocumentKind
from controlplane.engine.db.locks import MIRRORING
from controlplane.engine.workqueue.queue import mark_due
from controlplane.kube.objects import Object
from mirrors.events import enqueue
from mirrors.models import Mirror, MirrorPause, Source
from mirrors.rules.schemas import API_VERSION, PauseManifest, PauseSpec


class PauseKind(DocumentKind[MirrorPause]):
    name = "MirrorPause"
    route = "mirror-pauses"
    model = MirrorPause
    lock = MIRRORING
    schemas = {API_VERSION: PauseManifest}
    example = f"""\
apiVersion: {API_VERSION}
kind: MirrorPause
metadata:
  name: wildcard-tls
spec:
  source: {{kind: Secret.v1, namespace: certs, name: wildcard-tls}}
"""

    def store(self, row: MirrorPause, manifest: Object) -> None:
        previous_source = row.source if row.pk else None
        spec = PauseSpec.model_validate(manifest["spec"])
        row.source = source = Source.locked(spec.source)
        super().store(row, manifest)
        MirrorPause.objects.filter(pk=row.pk).update(
            source=source, **(dict(spec.mirror) if spec.mirror else _columns(None))
        )
        _pauses_changed(source)
        if previous_source:
            _pauses_changed(previous_source)
        if not source.kind.plural:
            enqueue.catalog()

    def remove(self, row: MirrorPause, how: frozenset[str]) -> None:
        row.delete()
        _pauses_changed(row.source)


def pause(source: Source, mirror: Mirror | None = None) -> None:
    """Pause the source, or only that mirror of it."""
    where = _columns(mirror)
    if not source.pauses.filter(**where).exists():
        name = _unused_name(source, f" {mirror.fan_out.cluster_id} {mirror.namespace}" if mirror else "")
        spec = {"source": {"kind": source.kind.name, **source.object_key._asdict()}} | (
            {"mirror": where} if mirror else {}
        )
        manifest = {"apiVersion": API_VERSION, "kind": PauseKind.name, "metadata": {"name": name}, "spec": spec}
        MirrorPause.objects.create(name=name, manifest=manifest, source=source, **where)
    _pauses_changed(source)


def resume(source: Source, mirror: Mirror | None = None) -> None:
    """Resuming a source leaves the pauses of single mirrors in place."""
    source.pauses.filter(**_columns(mirror)).delete()
    _pauses_changed(source)


def _columns(mirror: Mirror | None) -> dict[str, str]:
    return {"cluster": mirror.fan_out.cluster_id if mirror else "", "namespace": mirror.namespace if mirror else ""}


def _unused_name(source: Source, suffix: str) -> str:
    """A pause gets the same name in every database, unless an applied MirrorPause of something else has that name."""
    digest = hashlib.sha256(f"{source.kind.identity} {source.object_key}{suffix}".encode()).hexdigest()[:10]
    name, number = f"{source.namespace}-{digest}", 1
    while MirrorPause.objects.filter(name=name).exists():
        number += 1
        name = f"{source.namespace}-{digest}-{number}"
    return name


def _pauses_changed(source: Source) -> None:
    """The only writer of the source's columns that are derived from its pauses, which save each reconcile a query."""
    source.refresh_from_db(fields=["paused", "paused_mirrors"])
    places = sorted(map(list, set(source.pauses.values_list("cluster", "namespace"))))
    source.update(paused=["", ""] in places)
    # A new generation makes the fan-outs look at every mirror, and not only at those that have changed.
    has_other_mirrors = source.update(paused_mirrors=[place for place in places if place != ["", ""]])
    mark_due(source)
    mark_due(source.fan_outs.all(), changed=has_other_mirrors)
