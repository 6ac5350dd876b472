"""Kubernetes label selectors: `tier=web, ring in (canary, early), !legacy`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from controlplane.kube.objects import is_dns_subdomain

LONGEST_SELECTOR = 10_000
_TOKEN = re.compile(r"!=|==|[=!(),<>]|[^\s=!(),<>]+")
_WORD = re.compile(r"[^=!(),<>]+")
_LABEL_VALUE = re.compile(r"(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_INTEGER = re.compile(r"[0-9]{1,18}")


class Operator(Enum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GREATER = "Gt"
    LESS = "Lt"


_COMPARISONS = {"=": Operator.IN, "==": Operator.IN, "!=": Operator.NOT_IN, ">": Operator.GREATER, "<": Operator.LESS}
_MEMBERSHIPS = {"in": Operator.IN, "notin": Operator.NOT_IN}


def is_label_value(text: str) -> bool:
    return _LABEL_VALUE.fullmatch(text) is not None


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(name) and is_label_value(name) and (not slash or is_dns_subdomain(prefix))


@dataclass(frozen=True)
class Requirement:
    key: str
    operator: Operator
    values: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not is_label_key(self.key):
            raise ValueError(f'"{self.key}" is not a label key')
        for value in sorted(self.values):
            if not is_label_value(value):
                raise ValueError(f'"{value}" is not a label value')
            if self.operator in (Operator.GREATER, Operator.LESS) and not _INTEGER.fullmatch(value):
                raise ValueError(f'"{value}" is not a whole number')

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case Operator.IN:
                return value in self.values
            case Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.DOES_NOT_EXIST:
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(min(self.values))
        return int(value) > bound if self.operator is Operator.GREATER else int(value) < bound


@dataclass(frozen=True)
class Selector:
    """With no requirements, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @staticmethod
    def parse(text: str) -> "Selector":
        """Raises ValueError, saying what was expected where."""
        if len(text) > LONGEST_SELECTOR:
            raise ValueError(f"a selector may have at most {LONGEST_SELECTOR} characters")
        return _Parser(text).selector()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_TOKEN.finditer(text))
        self.position = 0

    def selector(self) -> Selector:
        requirements: list[Requirement] = []
        while self.peek():
            if requirements and not self.accept(","):
                raise self.expected('","')
            requirements.append(self.requirement())
        return Selector(tuple(requirements))

    def requirement(self) -> Requirement:
        negated = self.accept("!")
        if not (key := self.word()):
            raise self.expected("a label key")
        if negated or self.peek() in ("", ","):
            return Requirement(key, Operator.DOES_NOT_EXIST if negated else Operator.EXISTS)
        sign = self.peek()
        if sign not in _COMPARISONS | _MEMBERSHIPS:
            raise self.expected('"=", "!=", "in" or "notin"')
        self.position += 1
        if sign in _COMPARISONS:
            return Requirement(key, _COMPARISONS[sign], frozenset([self.word()]))
        return Requirement(key, _MEMBERSHIPS[sign], self.values())

    def values(self) -> frozenset[str]:
        if not self.accept("("):
            raise self.expected('"("')
        values = [self.word()]
        while self.accept(","):
            values.append(self.word())
        if not self.accept(")"):
            raise self.expected('")"')
        return frozenset(values)

    def word(self) -> str:
        """The next word, or the empty one, which is a valid label value."""
        token = self.peek()
        return token if _WORD.fullmatch(token) and self.accept(token) else ""

    def peek(self) -> str:
        return self.tokens[self.position][0] if self.position < len(self.tokens) else ""

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expected(self, what: str) -> ValueError:
        if not self.position:
            return ValueError(f"expected {what} at the start")
        return ValueError(f'expected {what} after "{self.text[: self.tokens[self.position - 1].end()].strip()[-60:]}"')
