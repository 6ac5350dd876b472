"""The registry of document kinds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from django.db.models import Model, QuerySet
from django.utils.functional import cached_property

from controlplane.clusters.hooks import ClusterChange
from controlplane.clusters.hooks import Effect as Effect
from controlplane.console.models import Document
from controlplane.documents.masking import masked
from controlplane.documents.object_diffs import DiffOptions, PendingDiffs
from controlplane.documents.removal import REMOVAL_OPTIONS as REMOVAL_OPTIONS
from controlplane.engine.db.locks import DECISIONS, Lock
from controlplane.engine.db.prepared import prepared
from controlplane.errors import Problem, did_you_mean
from controlplane.kube.objects import Object
from controlplane.kube.watch import LAST_APPLIED
from controlplane.schema.base import Part

D = TypeVar("D", bound=Document)


class DocumentKind(Generic[D]):
    """How one kind of document is validated, stored, shown and deleted."""

    name: ClassVar[str]
    # The kind's path under /api/v1/.
    route: ClassVar[str]
    # The schema for each apiVersion, the current one first.
    schemas: ClassVar[dict[str, type[Part]]]
    # The keys of REMOVAL_OPTIONS that this kind supports.
    removal_options: ClassVar[tuple[str, ...]] = ()
    # Whether `apply --prune` may delete documents of this kind.
    prunable: ClassVar[bool] = True
    # The YAML that the admin's form for a new document starts with.
    example: ClassVar[str]
    # The documents that a migration puts in every new database, by name.
    defaults: ClassVar[dict[str, Object]] = {}
    # What a change of such documents holds.
    lock: ClassVar[Lock] = DECISIONS
    model: type[D]

    def find(self, name: str) -> D | None:
        # No stored name has control characters, and PostgreSQL refuses to compare with a NUL.
        return next(iter(self._named(name)), None) if name.isprintable() else None

    @cached_property
    def _named(self) -> Callable[[str], list[D]]:
        return prepared(lambda name: self.model._default_manager.filter(name=name))

    @staticmethod
    def typos(document: Part) -> Iterator[tuple[str, str]]:
        """For a kind whose schema keeps unknown fields: each that looks misspelt or misplaced, with a message."""
        return iter(())

    def prepare(self, manifest: Object, parsed: Any) -> Object:
        """What to store for a valid document. Slow checks go here, outside any transaction, and raise `FieldError`."""
        return manifest

    def admit(self, row: D, manifest: Object) -> Object:
        """What to store, given the stored row. Runs in the transaction, and raises `FieldError` or `Conflict`."""
        return manifest

    def pause_as_exported(self, row: D, exported: Object) -> Iterator[Model]:
        """Pause and yield what a stored document's export has as paused. The database may be an older backup."""
        return iter(())

    def store(self, row: D, manifest: Object) -> None:
        """Write a new or changed document. A new document's row has no `pk` yet."""
        row.manifest = manifest
        if row.pk:
            # `row.update` would skip a change from 1 to true, because Python finds the two equal.
            self.model._default_manager.filter(pk=row.pk).update(manifest=manifest)
        else:
            row.save()

    def remove(self, row: D, how: frozenset[str]) -> None:
        """Delete a document, or mark it as being deleted if a cleanup has to come first."""
        row.delete()

    def is_being_deleted(self, row: D, how: frozenset[str] = frozenset()) -> bool:
        """Whether the document is already marked as being deleted, and `how` would add nothing to that."""
        return False

    def takes_changes(self, row: D) -> bool:
        """Whether `admit` would accept any new version of the document."""
        return not self.is_being_deleted(row)

    def declared(self) -> QuerySet[D]:
        """The documents that an export includes."""
        return self.model._default_manager.all()

    def exported(self, row: D) -> Object:
        """The document as exported. A kind may add state, such as a pause, which `admit` reads on a restore."""
        return row.manifest  # type: ignore[no-any-return]

    def with_chart(self, row: D, exported: Object) -> Object:
        """The exported document with its fetched chart, if it has one. Raises `Problem` if the chart is missing."""
        return exported

    def shown(self, manifest: Object, *, to_admin: bool) -> Object:
        """The document without what this reader may not see."""
        # A document copied from a cluster has a full copy of itself, values included, in kubectl's annotation.
        return manifest if to_admin else self.without_values(masked(manifest, "metadata", "annotations", LAST_APPLIED))

    def without_values(self, manifest: Object) -> Object:
        """The document without those of its own fields that only admins may see."""
        return manifest


class FieldError(Exception):
    def __init__(self, field: str, message: str) -> None:
        self.field, self.message = field, message


@dataclass(frozen=True)
class DocumentChange:
    """`before` is None for a new document, and `after` for a deleted one."""

    kind: DocumentKind[Any]
    name: str
    origin: str
    before: Object | None
    after: Object | None
    how: frozenset[str] = frozenset()


class DocumentHooks:
    """One app's kinds, and what follows when documents of those kinds change."""

    kinds: Sequence[DocumentKind[Any]]

    def after_changes(self, changes: Sequence[DocumentChange], *, confirmed: bool) -> Sequence[Effect]:
        """Runs in the transaction, after every change is stored. Raising `Invalid` or `Conflict` undoes them all."""
        raise NotImplementedError

    def after_confirming(
        self, changes: Sequence[DocumentChange], clusters: Sequence[ClusterChange], actor: object
    ) -> None:
        """Runs last in the transaction of a confirmed change, for every app. `clusters` is as for `preview`."""

    def warnings(self, changes: Sequence[DocumentChange]) -> Iterator[str]:
        """Runs in the transaction after `after_changes`, in a real run as in a dry run."""
        return iter(())

    def clusters_after(self, changes: Sequence[DocumentChange]) -> Sequence[ClusterChange]:
        """The clusters that differ from their rows once a dry run is rolled back. Runs in the transaction."""
        return ()

    def diffs(self, changes: Sequence[DocumentChange], options: DiffOptions) -> PendingDiffs:
        """For a dry run with a diff. Runs in the transaction, and its result is called after the rollback."""
        return tuple

    def deferred_preview(self, changes: Sequence[DocumentChange]) -> Iterator[Effect | str]:
        """As `preview`, for what needs the dry run's rows. Runs in the transaction; the iterator is read after it."""
        return iter(())

    def preview(
        self, changes: Sequence[DocumentChange], clusters: Sequence[ClusterChange] = ()
    ) -> Iterator[Effect | str]:
        """Runs after a dry run is rolled back. Yields warnings, and the effects that need requests to clusters.

        `clusters` comes from every app's `clusters_after`, so this runs even if none of the app's documents changed.
        """
        return iter(())


registered_hooks: list[DocumentHooks] = []


def all_kinds() -> list[DocumentKind[Any]]:
    return [kind for hooks in registered_hooks for kind in hooks.kinds]


def named(word: str) -> DocumentKind[Any]:
    """The kind with this name or API route, in any letter case."""
    for kind in all_kinds():
        if word.lower() in (kind.name.lower(), kind.route):
            return kind
    names = [kind.name for kind in all_kinds()]
    raise Problem(
        f'there is no kind "{word[:100]}"{did_you_mean(word, names) or "; the kinds are " + ", ".join(names)}'
    )
