"""A source's options. Annotations and a MirrorSource's fields are read by the same code."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from controlplane.errors import did_you_mean
from controlplane.kube.objects import is_dns_subdomain
from controlplane.kube.selectors import Selector
from controlplane.names import CLUSTER_LABEL, HUB
from controlplane.notation import parse_boolean
from mirrors.rules.marks import PREFIX, SYNC_STATUS, OnDelete
from mirrors.rules.patterns import NamespaceList, split

HUB_ALONE = Selector.parse(f"{CLUSTER_LABEL}={HUB}")
_DATA_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")


class OnConflict(StrEnum):
    SKIP = "skip"
    ADOPT = "adopt"


class BadOption(ValueError):
    def __init__(self, option: str, cause: str) -> None:
        super().__init__(f"{option}: {cause}")
        self.option, self.cause = option, cause


@dataclass(frozen=True)
class Options:
    target_namespaces: NamespaceList = NamespaceList.parse("")  # noqa: RUF009
    target_namespace_selector: Selector | None = None
    target_clusters: Selector = HUB_ALONE
    target_name: str = ""
    # Pairs of a key in the source and its name in the mirror. None copies all.
    keys: tuple[tuple[str, str], ...] | None = None
    on_conflict: OnConflict = OnConflict.SKIP
    on_delete: OnDelete = OnDelete.DELETE
    paused: bool = False
    max_targets: int | None = None
    # None leaves it to the kind.
    recreate_on_immutable_change: bool | None = None


def parse_clusters(text: str) -> Selector:
    if not text.strip():
        raise ValueError("it is empty; write a label selector or all, or leave it out for the hub alone")
    return Selector() if text.strip().lower() in ("all", "*") else Selector.parse(text)


def _selector(text: str) -> Selector | None:
    """To Kubernetes a blank selector means everything, which is no default for where Secrets go."""
    return Selector.parse(text) if text else None


def _name(text: str) -> str:
    if not is_dns_subdomain(text):
        raise ValueError(f'"{text[:100]}" is not a name: up to 253 lower-case letters, digits, "-" and "."')
    return text


def _keys(text: str) -> tuple[tuple[str, str], ...]:
    origins: dict[str, str] = {}
    for word in split("=".join(part.strip() for part in text.split("="))):
        key, renamed, new_name = word.partition("=")
        new_name = new_name if renamed else key
        if not (_DATA_KEY.fullmatch(key) and _DATA_KEY.fullmatch(new_name)):
            raise ValueError(f'"{word[:100]}" is neither KEY nor KEY=NEW-NAME')
        if origins.setdefault(new_name, key) != key:
            raise ValueError(f'two keys would be named "{new_name}"')
    if not origins:
        raise ValueError("it is empty; leave it out to copy all keys")
    return tuple((key, new_name) for new_name, key in origins.items())


def _choice(choices: type[StrEnum]) -> Callable[[str], StrEnum]:
    def parse(text: str) -> StrEnum:
        if text.lower() not in list(choices):
            raise ValueError(f'"{text[:100]}" is not one of {", ".join(choices)}')
        return choices(text.lower())

    return parse


def _limit(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f'"{text[:100]}" is not a whole number')
    return int(text)


PARSERS: dict[str, Callable[[str], Any]] = {
    "target-namespaces": NamespaceList.parse,
    "target-namespace-selector": _selector,
    "target-clusters": parse_clusters,
    "target-name": _name,
    "keys": _keys,
    "on-conflict": _choice(OnConflict),
    "on-delete": _choice(OnDelete),
    "paused": parse_boolean,
    "max-targets": _limit,
    "recreate-on-immutable-change": parse_boolean,
}
# Ignoring a rule that was meant to withhold a key would copy that key.
UNSUPPORTED = ("transform", "transform-strict")


def written_options(annotations: Mapping[str, str]) -> dict[str, str]:
    """The options among an object's annotations, unread and without their prefix."""
    return {
        key.removeprefix(PREFIX): value
        for key, value in annotations.items()
        if key.startswith(PREFIX) and key != SYNC_STATUS
    }


def parse_options(written: Mapping[str, str]) -> Options:
    """Raises `BadOption`."""
    return _parsed(tuple(sorted(written.items())))


@functools.lru_cache(maxsize=2048)
def _parsed(written: tuple[tuple[str, str], ...]) -> Options:
    options = Options(**{option.replace("-", "_"): _parse_one(option, text) for option, text in written})
    listed = options.target_namespaces
    if not (listed.included or listed.all_labeled or options.target_namespace_selector):
        cause = 'it only excludes; add "all" or names' if listed.excluded else "it is required"
        raise BadOption("target-namespaces", f"{cause}, unless there is a target-namespace-selector")
    return options


def _parse_one(option: str, text: str) -> Any:
    if option in UNSUPPORTED:
        raise BadOption(option, "this version of mirrorplane does not support transforms")
    if option not in PARSERS:
        raise BadOption(option, f"unknown option{did_you_mean(option, PARSERS)}")
    try:
        return PARSERS[option](text.replace("\ufeff", "").strip())
    except ValueError as error:
        raise BadOption(option, str(error).replace("\x00", "")) from None
