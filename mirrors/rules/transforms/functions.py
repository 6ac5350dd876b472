"""The functions of templates, with the results that Go gives."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

LONGEST_OUTPUT = 64 * 1024
MANY = 100

Value = str | bool | Mapping[str, str]


class RuleFailed(ValueError):
    """A rule can't be applied to one mirror. Its text quotes no value."""


class Function(NamedTuple):
    call: Callable[..., Value]
    least: int
    most: int


def printed(value: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"map[{' '.join(f'{key}:{value[key]}' for key in sorted(value))}]"


def check_length(length: int) -> None:
    if length > LONGEST_OUTPUT:
        raise RuleFailed(f"its result would be longer than {LONGEST_OUTPUT:,} characters")


def _on_text(name: str, call: Callable[..., Value], count: int) -> Function:
    def checked(*values: Value) -> Value:
        if not all(isinstance(value, str) for value in values):
            raise RuleFailed(f"{name} takes only text")
        return call(*values)

    return Function(checked, count, count)


def _upper(text: str) -> str:
    """Go changes one letter into one letter, so ß stays."""
    if text.isascii():
        return text.upper()
    return "".join(next(form for form in (c.upper(), c.title(), c) if len(form) == 1) for c in text)


def _lower(text: str) -> str:
    return text.lower() if text.isascii() else "".join(c.lower()[0] for c in text)


def _replace(text: str, old: str, new: str) -> str:
    check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _index(mapping: Value, key: Value) -> str:
    if not (isinstance(mapping, Mapping) and isinstance(key, str)):
        raise RuleFailed("index takes .Labels or .Annotations, and a key")
    return mapping.get(key, "")


def _equal(first: Value, *others: Value) -> bool:
    for other in others:
        if isinstance(first, Mapping) or type(first) is not type(other):
            raise RuleFailed("eq and ne compare text with text, or a boolean with a boolean")
        if first == other:
            return True
    return False


_ON_TEXT: list[tuple[str, Callable[..., Value], int]] = [
    ("upper", _upper, 1),
    ("lower", _lower, 1),
    ("replace", _replace, 3),
    ("trimPrefix", str.removeprefix, 2),
    ("trimSuffix", str.removesuffix, 2),
    ("hasPrefix", str.startswith, 2),
    ("hasSuffix", str.endswith, 2),
]
FUNCTIONS = {name: _on_text(name, call, count) for name, call, count in _ON_TEXT} | {
    "default": Function(lambda fallback, value: fallback if value == "" else value, 2, 2),
    "index": Function(_index, 2, 2),
    "eq": Function(_equal, 2, MANY),
    "ne": Function(lambda one, other: not _equal(one, other), 2, 2),
    "not": Function(lambda value: not value, 1, 1),
    # They get their operands up to the first that settles the matter: see STOPS_AT.
    "and": Function(lambda *values: values[-1], 1, MANY),
    "or": Function(lambda *values: values[-1], 1, MANY),
}
STOPS_AT = {"and": False, "or": True}
