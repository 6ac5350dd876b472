"""Creating, changing and deleting documents: all or nothing, and recorded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from controlplane import audit
from controlplane.documents import defaults, sets
from controlplane.documents.batch import Applied as Applied
from controlplane.documents.batch import ApplyResult as ApplyResult
from controlplane.documents.batch import Batch
from controlplane.documents.errors import Fault, Invalid, NotFound
from controlplane.documents.kinds import (
    DocumentKind,
)
from controlplane.documents.locating import located, locates_faults
from controlplane.documents.object_diffs import DiffOptions
from controlplane.documents.reading import Entry, Place
from controlplane.documents.validating import MOST_FAULTS, validate, warnings
from controlplane.documents.versions import Precondition, Stored
from controlplane.engine.db.locks import DECISIONS, exclusive
from controlplane.errors import Problem, did_you_mean
from controlplane.kube.objects import Object, is_dns_subdomain


@locates_faults
def apply(
    entries: Sequence[Entry],
    actor: object,
    *,
    dry_run: bool = False,
    confirmed: bool = False,
    set_name: str | None = None,
    prune: bool = False,
    strict: bool = False,
    lenient: bool = False,
    check_only: bool = False,
    diff: DiffOptions | None = None,
    precondition: Precondition | None = None,
) -> ApplyResult:
    """Store the documents. With `set_name` they join that set, and `prune` deletes the set's other members.

    `strict` makes every warning an error, and `lenient` makes a misspelt or misplaced field a warning.
    `check_only` fails as the real run would, and stores nothing. Unlike a dry run, it previews nothing in the clusters.
    With `diff`, a dry run also renders what the clusters would get.
    """
    if diff and not dry_run:
        raise Invalid.at("", "diff", "only a dry run has a diff; add dry_run")
    if set_name is not None and not is_dns_subdomain(set_name):
        raise Invalid.at("", "set", 'a name has up to 253 lower-case letters, digits, "-" and "."')
    if prune and not set_name:
        raise Invalid.at("", "prune", "name the set to prune")
    entries, deleted_defaults = defaults.split_off(entries)
    if prune and not entries:
        raise Invalid.at("", "", f"there are no documents, so a prune would delete the whole set {set_name}")
    documents = validate(entries) if entries or not deleted_defaults else []
    named = [(document.kind, document.name) for document in documents]
    for default in deleted_defaults:
        if (default.kind, default.name) in named:
            raise Invalid.at(default.origin, "", f"{default.kind.name} {default.name} is also declared; remove one")
    batch = Batch(actor, ApplyResult(dry_run, warnings=list(warnings(documents))), diff)
    # What a prune deletes, and so which lock it needs, is known only once the lock is held.
    locks = {each.kind.lock for each in documents} | {each.kind.lock for each in deleted_defaults}
    with exclusive(locks.pop() if len(locks) == 1 and not set_name else DECISIONS):
        pruned = sets.removed_members(set_name, documents) if set_name and prune else []
        if precondition:
            deleted = [(kind, name) for kind, name in pruned if kind.prunable]
            deleted += [(each.kind, each.name) for each in deleted_defaults if each.kind.find(each.name)]
            precondition([Stored.read(*each) for each in named + deleted])
        with audit.in_bulk():
            for document in documents:
                batch.store(document)
        batch.check_typos(documents, lenient)
        for default in deleted_defaults:
            batch.delete_default(default)
        if set_name:
            batch.result.warnings += sets.add_members(set_name, documents)
            for kind, name in pruned:
                batch.prune(kind, name, set_name)
        batch.finish(confirmed)
        _refuse_warnings(batch.result, strict)
        if check_only:
            transaction.set_rollback(True)
    result = batch.result_with_preview()
    _refuse_warnings(result, strict)
    return result


@contextmanager
def editing(build: Callable[[], Object], *, dry_run: bool = False, place: Place | None = None) -> Iterator[list[Entry]]:
    """For a change that is based on what is stored. Apply the yielded entries inside the block.

    `build` reads the stored document and returns the new one. The block holds the lock, so no other change can come
    between that read and the apply. `build` is also called once before, so that a chart is fetched without the lock.
    `place` is where the change is written, for the lines of faults.
    """
    entries = [Entry("", build(), place=place)]
    if dry_run:
        yield entries
        return
    with located(entries):
        validate(entries)
    with exclusive(DECISIONS):
        yield [Entry("", build(), place=place)]


def delete(
    kind: DocumentKind[Any],
    name: str,
    actor: object,
    how: frozenset[str] = frozenset(),
    *,
    dry_run: bool = False,
    confirmed: bool = False,
    precondition: Precondition | None = None,
) -> ApplyResult:
    """Delete one document. `how` holds keys of REMOVAL_OPTIONS, such as `keep`."""
    if unsupported := how.difference(kind.removal_options):
        raise Invalid.at(f"{kind.name} {name}", min(unsupported), f"this option means nothing for a {kind.name}")
    batch = Batch(actor, ApplyResult(dry_run))
    with exclusive(kind.lock):
        if not (row := kind.find(name)):
            names = kind.model._default_manager.values_list("name", flat=True)
            raise NotFound(f'there is no {kind.name} "{name[:253]}"{did_you_mean(name, names)}')
        if precondition:
            precondition([Stored(kind, name, row.manifest)])
        batch.remove(kind, row, how, ", ".join(sorted(how)))
        batch.finish(confirmed)
    return batch.result_with_preview()


def preview_deletions(
    kind: DocumentKind[Any], names: Sequence[str], actor: object, how: frozenset[str] = frozenset()
) -> tuple[ApplyResult, list[str]]:
    """One dry run of several deletions, since together they may do what none does alone. Also returns the refusals."""
    batch, refusals = Batch(actor, ApplyResult(dry_run=True)), []
    with exclusive(kind.lock):
        for row in filter(None, map(kind.find, names)):
            try:
                with transaction.atomic():
                    batch.remove(kind, row, how, "")
            except Problem as problem:
                refusals.append(str(problem))
        batch.finish(confirmed=True)
    return batch.result_with_preview(), refusals


def _refuse_warnings(result: ApplyResult, strict: bool) -> None:
    if strict and result.warnings:
        raise Invalid([Fault("", "", f"{warning} (an error with strict)") for warning in result.warnings[:MOST_FAULTS]])
