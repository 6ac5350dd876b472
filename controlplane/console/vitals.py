"""Whether the watcher, the workers and beat are alive."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Vital:
    role: str
    seen: datetime | None
    is_alive: bool


def roles() -> list[Vital]:
    return []
