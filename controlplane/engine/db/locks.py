"""Named locks that hold across processes, on SQLite and on PostgreSQL."""

import contextlib
import fcntl
import zlib
from collections.abc import Callable, Iterator
from datetime import timedelta

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Model

from controlplane.errors import Problem

# Each decision holds the lock of the app whose rows it touches. It therefore sees the whole result of the previous
# holder, and no two can deadlock over the rows that they share. The fleet's has the name that older releases take.
FLEET, MIRRORING = "decisions", "mirroring"
# Both, for what touches both apps: a cluster's state, a seed's documents, an export. They are taken in this order, so
# whoever holds only MIRRORING must never ask for FLEET.
DECISIONS = (FLEET, MIRRORING)
Lock = str | tuple[str, ...]
_OF_APPS = {"seeds": FLEET, "mirrors": MIRRORING}


def lock_for(model: type[Model]) -> Lock:
    """The lock for a decision about a row of this model. A model names another than its app's in `decision_lock`."""
    return getattr(model, "decision_lock", _OF_APPS.get(model._meta.app_label, DECISIONS))


@contextlib.contextmanager
def exclusive(lock: Lock) -> Iterator[None]:
    """A transaction that never overlaps another with the same lock. SQLite never lets transactions overlap anyway."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                for name in [lock] if isinstance(lock, str) else lock:
                    cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_number(name)])
        yield


def wait_until_free(name: str) -> None:
    """Wait for a running `exclusive` transaction of this name, which may not have seen what the caller committed."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock_shared(%s)", [_number(name)])


@contextlib.contextmanager
def leader_lock(name: str, patience: timedelta = timedelta(0)) -> Iterator[Callable[[], bool]]:
    """Yields a function that tries to take or keep this database's lock of that name, and says whether we hold it.

    The lock is freed as soon as the block ends or the process dies. If `patience` is given, PostgreSQL also frees the
    lock when the function hasn't been called for that long, and the next call raises a database error.
    """
    if connection.vendor != "postgresql":
        with file_lock(name) as take:
            yield take
        return
    with contextlib.closing(connection.copy()) as session, session.cursor() as cursor:
        cursor.execute("SELECT set_config('idle_session_timeout', %s, false)", [f"{patience.total_seconds():.0f}s"])
        held = False

        def hold() -> bool:
            nonlocal held
            cursor.execute("SELECT true" if held else f"SELECT pg_try_advisory_lock({_number(name)})")
            held = bool(cursor.fetchone()[0])
            return held

        yield hold


@contextlib.contextmanager
def file_lock(name: str, mode: int = fcntl.LOCK_EX) -> Iterator[Callable[[], bool]]:
    """Like `leader_lock`, but among the processes that share the data folder."""
    with (settings.DATA_DIR / f"{name}.lock").open("w") as file:

        def take() -> bool:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        yield take


@contextlib.contextmanager
def hold_or_fail(name: str, otherwise: str) -> Iterator[None]:
    """Hold a leader lock during the block. If another process has the lock, raise a Problem that says `otherwise`."""
    with leader_lock(name) as take:
        if not take():
            raise Problem(otherwise)
        yield


def is_held(name: str) -> bool:
    """Whether some process holds this leader lock. The probe is a shared lock, so two callers never see each other."""
    if connection.vendor != "postgresql":
        with file_lock(name, fcntl.LOCK_SH) as share:
            return not share()
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock_shared(%s)", [_number(name)])
        return not cursor.fetchone()[0]


def _number(name: str) -> int:
    return zlib.crc32(f"mirrorplane {name}".encode())
