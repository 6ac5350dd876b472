"""Queries that every reconcile makes, compiled once. Compiling a query takes the ORM longer than running it."""

import functools
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, QuerySet
from django.db.models.query import FlatValuesListIterable, ModelIterable, ValuesListIterable, get_related_populators

P = ParamSpec("P")
T = TypeVar("T")
_LONGEST_LIST = 512
_MOST_NAMED = 16
_OF_VALUES: dict[type, Callable[[Sequence[Any]], Any]] = {
    ValuesListIterable: tuple,
    FlatValuesListIterable: itemgetter(0),
}


class _Placeholder(Expression):
    """Stands for the value at `position` among all the values of a call."""

    def __init__(self, position: int) -> None:
        super().__init__(output_field=Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


def prepared(build: Callable[P, QuerySet[Any, T]]) -> Callable[P, list[T]]:
    """Turn a function that builds a query into one that returns the query's rows.

    `build` is called with placeholders, so it may only pass its arguments to filters. They are positional, and are
    texts or integers. The last may be a collection of those for an `__in` filter, of any size. The query gives
    models without annotations, or is a `values_list` that is not `named`.
    """

    @functools.cache
    def compiled(singles: int, listed: int) -> Callable[[list[Any]], list[T]]:
        placeholders: list[Any] = list(map(_Placeholder, range(singles + listed)))
        arguments = [*placeholders[:singles], placeholders[singles:]] if listed else placeholders
        return _runnable(build(*arguments))  # type: ignore[call-arg]

    def run(*arguments: Any) -> list[T]:
        if not arguments or isinstance(arguments[-1], str) or not isinstance(arguments[-1], Collection):
            return compiled(len(arguments), 0)([*arguments])
        singles, values, found = arguments[:-1], [*arguments[-1]], list[T]()
        for start in range(0, len(values), _LONGEST_LIST):
            batch = values[start : start + _LONGEST_LIST]
            size = 1 << (len(batch) - 1).bit_length()  # Padded to a power of two, so that few variants are compiled.
            found += compiled(len(singles), size)([*singles, *batch, *batch[: size - len(batch)]])
        return found

    return run  # type: ignore[return-value]


def _runnable(template: QuerySet[Any, T]) -> Callable[[list[Any]], list[T]]:
    compiler: Any = template.query.get_compiler(DEFAULT_DB_ALIAS)
    sql, parameters = compiler.as_sql()
    converters = compiler.get_converters([column[0] for column in compiler.select])
    build = _builder(template, compiler)
    # For SQLite, Django rewrites named parameters much faster than positional ones, but many of them bind slowly.
    names = [f"p{number}" for number in range(len(parameters))] if len(parameters) <= _MOST_NAMED else []
    sql = sql.replace("%%", "%%%%") % tuple(f"%({name})s" for name in names) if names else sql

    def run(values: list[Any]) -> list[T]:
        filled = [values[each.position] if isinstance(each, _Placeholder) else each for each in parameters]
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(sql, dict(zip(names, filled, strict=True)) if names else filled)
            rows = cursor.fetchall()
        return list(map(build, compiler.apply_converters(rows, converters) if converters else rows))

    return run


def _builder(template: Any, compiler: Any) -> Callable[[Sequence[Any]], Any]:
    """What makes a result of a row. For models, this is what Django's `ModelIterable` works out anew for each query."""
    if template._iterable_class is not ModelIterable:
        return _OF_VALUES[template._iterable_class]
    columns = compiler.klass_info["select_fields"]
    names = [compiler.select[column][0].target.attname for column in columns]
    populators = get_related_populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]

    def build(row: Sequence[Any]) -> Any:
        instance = template.model.from_db(DEFAULT_DB_ALIAS, names, row[columns[0] : columns[-1] + 1])
        for populator in populators:
            populator.populate(row, instance)
        return instance

    return build
