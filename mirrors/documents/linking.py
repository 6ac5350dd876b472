"""Linking MirrorSources to the rows of the sources that they declare, in a few queries for any number."""

from collections.abc import Collection, Sequence

from django.db import connection

from controlplane.documents.errors import Invalid
from controlplane.documents.kinds import DocumentChange
from controlplane.engine.workqueue.queue import each_batch, in_batches, is_bulk, mark_ids_due
from controlplane.kube.objects import ObjectKey
from mirrors.events import enqueue
from mirrors.models import Kind, MirrorSource, Source
from mirrors.rules.schemas import SourceRef, SourceSpec

_LINK = f"UPDATE {MirrorSource._meta.db_table} SET source_id = %s WHERE name = %s"
# A kind's identity, and an object's key.
_Place = tuple[str, ObjectKey]


def link_to_sources(changes: Sequence[DocumentChange]) -> None:
    """For MirrorSources that have just been stored, and so have no source."""
    refs = [SourceSpec.model_validate((change.after or {})["spec"]).source for change in changes]
    if not refs:
        return
    kinds = {identity: Source.kind_of(ref) for identity, ref in {ref.kind.identity: ref for ref in refs}.items()}
    sources = _locked_sources(kinds, {_place(ref) for ref in refs})
    ids = [sources[_place(ref)] for ref in refs]
    declared = dict(each_batch(MirrorSource.objects.values_list("source", "name"), "source", ids))
    for change, pk in zip(changes, ids, strict=True):
        if (other := declared.setdefault(pk, change.name)) != change.name:
            message = f"the MirrorSource {other} already declares {Source.objects.get(pk=pk)}; an object has one"
            raise Invalid.at(change.origin, "spec.source", message)
    with connection.cursor() as cursor:
        cursor.executemany(_LINK, list(declared.items()))
    for batch in in_batches(ids):
        Source.objects.filter(pk__in=batch).update(disowned=False, known=True)
    mark_ids_due(Source, ids, background=is_bulk(len(ids)))
    if not all(kind.plural for kind in kinds.values()):
        enqueue.catalog()


def _place(ref: SourceRef) -> _Place:
    return ref.kind.identity, ref.object_key


def _locked_sources(kinds: dict[str, Kind], places: Collection[_Place]) -> dict[_Place, int]:
    """The id of each source, which is created if need be. The lock stops its reconciler from deleting it meanwhile."""
    found: dict[_Place, int] = {}
    while missing := [place for place in places if place not in found]:
        for batch in in_batches(missing):
            rows = Source.locking().filter(
                namespace__in={key.namespace for _, key in batch}, name__in={key.name for _, key in batch}
            )
            columns = rows.order_by("pk").values_list("pk", "kind__identity", "namespace", "name")
            found |= {(identity, ObjectKey(namespace, name)): pk for pk, identity, namespace, name in columns}
        new = [
            Source(kind=kinds[identity], **key._asdict()) for identity, key in missing if (identity, key) not in found
        ]
        Source.objects.bulk_create(new, ignore_conflicts=True)
    return found
