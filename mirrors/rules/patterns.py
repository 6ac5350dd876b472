"""Lists of namespace names and globs: `team-*, shared, !team-legacy`."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass

from controlplane.kube.objects import is_dns_label

MOST_GLOBS = 500
# They need their exact name: no glob or selector reaches them.
SYSTEM_NAMESPACES = frozenset({"kube-system", "kube-public", "kube-node-lease"})
ALL_LABELED = "all-labeled"

_GLOB = re.compile(r"[a-z0-9*?-]{1,100}")


def split(text: str) -> list[str]:
    return text.replace("\ufeff", " ").replace(",", " ").split()


@dataclass(frozen=True)
class Names:
    """Each matches whole names only."""

    exact: frozenset[str]
    globs: re.Pattern[str] | None

    @staticmethod
    def of(words: Iterable[str]) -> "Names":
        exact, globs = set(), set()
        for word in words:
            if word == "all":
                globs.add("*")
            elif is_dns_label(word):
                exact.add(word)
            elif _GLOB.fullmatch(word) and {"*", "?"} & set(word):
                globs.add(word)
            else:
                raise ValueError(f'"{word[:100]}" is neither a namespace name nor a glob with * and ?')
        if len(globs) > MOST_GLOBS:
            raise ValueError(f"a list may have at most {MOST_GLOBS} globs")
        return Names(frozenset(exact), re.compile("|".join(map(fnmatch.translate, sorted(globs)))) if globs else None)

    def __contains__(self, name: str) -> bool:
        return name in self.exact or bool(self.globs and self.globs.match(name))

    def __bool__(self) -> bool:
        return bool(self.exact or self.globs)


@dataclass(frozen=True)
class NamespaceList:
    included: Names
    excluded: Names
    all_labeled: bool

    @staticmethod
    def parse(text: str) -> "NamespaceList":
        words = split(text.lower())
        if f"!{ALL_LABELED}" in words:
            raise ValueError(f"{ALL_LABELED} can't be excluded; use a selector")
        if "!" in words:
            raise ValueError('"!" must be joined to the name that it excludes')
        return NamespaceList(
            Names.of(word for word in words if word[0] != "!" and word != ALL_LABELED),
            Names.of(word[1:] for word in words if word[0] == "!"),
            ALL_LABELED in words,
        )

    def __contains__(self, name: str) -> bool:
        return name in self.included and name not in self.excluded
