"""When each role was last seen working, in whichever process, and what it said was stalling."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from controlplane.engine.db import outages
from controlplane.engine.models import Presence, Stall, StallState

ROLES = ("watcher", "worker", "beat")
# A role that has been silent for longer than this isn't running, and the stalls that it reported no longer count.
STALE_AFTER = timedelta(seconds=30)
_EVERY_SECONDS = 5


def last_seen() -> dict[str, datetime | None]:
    """The latest heartbeat of each role, or None if the role has never run. A standby writes no heartbeats."""
    return dict.fromkeys(ROLES) | dict(Presence.objects.values_list("role", "seen_at"))


def reported_stalls() -> list[Stall]:
    """The stalls that running components have reported. One that several report is listed once."""
    rows = Stall.objects.filter(_is_current(timezone.now())).order_by("state", "name")
    return list({(stall.state, stall.name): stall for stall in rows}.values())


class Heartbeat:
    def __init__(self, role: str, reporter: str = "") -> None:
        """Where several processes run the role at once, each needs a `reporter` name of its own.

        Without a `role`, only stalls are recorded.
        """
        self._role = role
        self._reporter = reporter or role
        self._due = 0.0
        self._reported: set[tuple[str, str]] | None = None

    def beat(self, stalls: Sequence[Stall] = ()) -> None:
        """Record that the role is working, apart from `stalls`. It writes every few seconds, or if those change."""
        stalls = [*stalls, *_of_dependencies()]
        reported, now = {(stall.state, stall.name) for stall in stalls}, timezone.now()
        if time.monotonic() < self._due and reported == self._reported:
            return
        if reported or reported != self._reported:
            self._replace(stalls, now)
        if self._role and not Presence.objects.filter(role=self._role).update(seen_at=now):
            Presence.objects.get_or_create(role=self._role, defaults={"seen_at": now})
        self._due, self._reported = time.monotonic() + _EVERY_SECONDS, reported

    @transaction.atomic
    def _replace(self, stalls: Sequence[Stall], now: datetime) -> None:
        Stall.objects.filter(Q(reporter=self._reporter) | ~_is_current(now)).delete()
        Stall.objects.bulk_create(
            Stall(state=stall.state, name=stall.name, cause=stall.cause, reporter=self._reporter, seen_at=now)
            for stall in stalls
        )


@dataclass(frozen=True)
class Liveness:
    role: str
    last_seen: datetime | None

    @property
    def is_alive(self) -> bool:
        return self.last_seen is not None and timezone.now() - self.last_seen < STALE_AFTER


def liveness() -> list[Liveness]:
    return [Liveness(role, seen) for role, seen in last_seen().items()]


def _is_current(now: datetime) -> Q:
    return Q(seen_at__range=(now - STALE_AFTER, now + STALE_AFTER))


def _of_dependencies() -> list[Stall]:
    """A nearly full disk can refuse the real work and still take a heartbeat."""
    found = [Stall.unwritable(cause)] if (cause := outages.database.write_refusal) else []
    if cause := outages.broker.cause:
        found.append(Stall.of(StallState.BROKER_UNREACHABLE, "the broker", f"no work is handed out: {cause}"))
    return found
