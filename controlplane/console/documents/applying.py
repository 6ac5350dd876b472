"""Creating, changing and deleting documents: all or nothing, and recorded."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction

from controlplane.console import audit
from controlplane.console.actions import DECISIONS
from controlplane.console.documents.faults import Invalid, NotFound
from controlplane.console.documents.kinds import Change, DocumentKind, Effect, Family, FieldError, families
from controlplane.console.documents.reading import Entry
from controlplane.console.documents.validating import Valid, validate
from controlplane.engine.locks import exclusive
from controlplane.errors import Problem, did_you_mean

_MOST_PATHS = 8


@dataclass(frozen=True)
class Applied:
    kind: str
    name: str
    # created, changed, unchanged, deleted, or deleting while something has to happen first.
    result: str


@dataclass
class Result:
    dry_run: bool
    documents: list[Applied] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def apply(entries: Sequence[Entry], actor: object, *, dry_run: bool = False, confirmed: bool = False) -> Result:
    documents = validate(entries)
    result = Result(dry_run, warnings=[warning for document in documents for warning in document.warnings])
    with exclusive(DECISIONS):
        changes = [change for document in documents if (change := _store(document, actor, result))]
        _settle(changes, result, confirmed)
    return _previewed(changes, result)


def delete(
    kind: DocumentKind[Any],
    name: str,
    actor: object,
    how: frozenset[str] = frozenset(),
    *,
    dry_run: bool = False,
    confirmed: bool = False,
) -> Result:
    """`how` holds removal options."""
    if unfit := how.difference(kind.removal_options):
        raise Invalid.at(f"{kind.name} {name}", min(unfit), f"this option means nothing for a {kind.name}")
    result, rows = Result(dry_run), kind.model._default_manager
    with exclusive(DECISIONS):
        if not (row := rows.filter(name=name).first()):
            raise NotFound(f'there is no {kind.name} "{name}"{did_you_mean(name, rows.values_list("name", flat=True))}')
        changes = [Change(kind, name, f"{kind.name} {name}", row.manifest, None, how)]
        audit.record(actor, "delete", row, ", ".join(sorted(how)))
        kind.remove(row, how)
        result.documents.append(Applied(kind.name, name, "deleting" if rows.filter(name=name).exists() else "deleted"))
        _settle(changes, result, confirmed)
    return _previewed(changes, result)


def _store(document: Valid, actor: object, result: Result) -> Change | None:
    kind, name, after = document.kind, document.name, document.manifest
    row = kind.model._default_manager.filter(name=name).first() or kind.model(name=name)
    before = row.manifest if row.pk else None
    try:
        after = kind.admit(row, after)
    except FieldError as error:
        raise Invalid.at(document.origin, error.field, error.message) from None
    if _same(before, after):
        result.documents.append(Applied(kind.name, name, "unchanged"))
        return None
    kind.store(row, after)
    result.documents.append(Applied(kind.name, name, "changed" if before else "created"))
    if before:
        # By what a viewer sees, so that no key of a chart's values is recorded either.
        paths = list(_differences(kind.shown(before, to_admin=False), kind.shown(after, to_admin=False)))
        audit.record(actor, "update", row, ", ".join(paths[:_MOST_PATHS]) + ", …" * (len(paths) > _MOST_PATHS))
    else:
        audit.record(actor, "create", row)
    return Change(kind, name, document.origin, before, after)


def _settle(changes: list[Change], result: Result, confirmed: bool) -> None:
    for family, own in _by_family(changes):
        result.effects += family.settle(own, confirmed=confirmed or result.dry_run)
    if result.dry_run:
        transaction.set_rollback(True)


def _previewed(changes: list[Change], result: Result) -> Result:
    for family, own in _by_family(changes) if result.dry_run else ():
        try:
            for item in family.preview(own):
                result.warnings.append(item) if isinstance(item, str) else result.effects.append(item)
        except Problem as problem:
            result.warnings.append(f"the effects in the clusters could not be worked out: {problem}")
    return result


def _by_family(changes: list[Change]) -> Iterator[tuple[Family, list[Change]]]:
    for family in families:
        if own := [change for change in changes if change.kind in family.kinds]:
            yield family, own


def _same(one: object, other: object) -> bool:
    """As JSON, since Python holds 1 and true to be equal."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _differences(before: Any, after: Any, path: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            yield from _differences(before.get(key), after.get(key), f"{path}.{key}" if path else key)
    elif not _same(before, after):
        yield path
