"""Queries that every reconcile makes, compiled once. Compiling a query takes the ORM longer than running it."""

import copy
import functools
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, QuerySet

P = ParamSpec("P")
T = TypeVar("T")
_LONGEST_LIST = 512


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
    texts or integers. The last may be a collection of those for an `__in` filter, of any size.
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
    """Django still fetches and converts the rows. Only its compiler is replaced, by one that knows its answers."""
    compiler = template.query.get_compiler(DEFAULT_DB_ALIAS)
    sql, parameters = compiler.as_sql()
    converters = compiler.get_converters([column[0] for column in compiler.select])

    def run(values: list[Any]) -> list[T]:
        filled = [values[each.position] if isinstance(each, _Placeholder) else each for each in parameters]
        bound: Any = copy.copy(compiler)
        bound.connection = connections[DEFAULT_DB_ALIAS]
        bound.as_sql, bound.get_converters = lambda: (sql, filled), lambda _columns: converters
        rows: Any = template.all()
        rows.query.get_compiler = lambda *_, **__: bound
        return list(rows)

    return run
