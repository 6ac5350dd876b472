"""Named locks that hold across processes, on SQLite and on PostgreSQL."""

import contextlib
import fcntl
import zlib
from collections.abc import Iterator

from django.conf import settings
from django.db import connection, transaction

from controlplane.errors import Problem


@contextlib.contextmanager
def exclusive(name: str) -> Iterator[None]:
    """A transaction that never overlaps another of the same name. On SQLite, no two transactions do."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_number(name)])
        yield


@contextlib.contextmanager
def sole(name: str, otherwise: str) -> Iterator[None]:
    """Be the only process of this name on this database, or raise `otherwise`. Dying lets go at once."""
    if connection.vendor == "postgresql":
        with contextlib.closing(connection.copy()) as session, session.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(%s)", [_number(name)])
            if not cursor.fetchone()[0]:
                raise Problem(otherwise)
            yield
    else:
        with (settings.DATA_DIR / f"{name}.lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Problem(otherwise) from None
            yield


def _number(name: str) -> int:
    return zlib.crc32(f"mirrorplane {name}".encode())


def is_held(name: str) -> bool:
    """Whether some process is the `sole` one of this name."""
    try:
        with sole(name, otherwise=""):
            return False
    except Problem:
        return True
