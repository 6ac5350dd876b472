"""Whether the watcher, the workers and beat are alive."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from controlplane.engine import presence


@dataclass(frozen=True)
class Vital:
    role: str
    seen: datetime | None

    @property
    def is_alive(self) -> bool:
        return self.seen is not None and timezone.now() - self.seen < presence.STALE_AFTER


def roles() -> list[Vital]:
    return [Vital(role, seen) for role, seen in presence.last_seen().items()]
