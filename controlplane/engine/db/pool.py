"""Sharing a few database sessions among many threads, and ending the sessions of a frozen process.

Django's own pool, psycopg_pool, doesn't fit. It is for PostgreSQL alone, while on SQLite too each of a worker's threads
would keep a connection and its page cache. And it takes every session of the process, while a leader's lock and a
dispatcher's label need a session that stays theirs and really ends when they close it.
"""

import contextlib
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

_MOST_IDLE = 8
_idle: list[BaseDatabaseWrapper] = []


@contextlib.contextmanager
def borrowed() -> Iterator[None]:
    """Lend this thread a working session for the block, so that idle threads hold no session."""
    try:
        session = _idle.pop()
    except IndexError:
        session = connections.create_connection(DEFAULT_DB_ALIAS)
        session.inc_thread_sharing()
    own, connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS], session
    try:
        session.close_if_unusable_or_obsolete()
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = own
        if len(_idle) < _MOST_IDLE:
            _idle.append(session)
        else:
            session.close()


def close_idle() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().close()


def limit_transactions(pause: timedelta) -> None:
    """Have PostgreSQL end this process's transactions after that `pause`, so that a frozen process loses its locks."""
    # Only transaction_timeout, which PostgreSQL has from version 17, covers a process that froze within a statement.
    limits = {"idle_in_transaction_session_timeout": pause, "transaction_timeout": 3 * pause}

    def limit(connection: BaseDatabaseWrapper, **_: Any) -> None:
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                for name, length in limits.items():
                    query = "SELECT set_config(name, %s, false) FROM pg_settings WHERE name = %s"
                    cursor.execute(query, [f"{length.total_seconds():.0f}s", name])

    connection_created.connect(limit, weak=False)


def label_mine(label: str) -> None:
    """Label the sessions that this thread opens from now on, for `end_labelled`."""
    if connection.vendor == "postgresql":
        options = connection.settings_dict["OPTIONS"] | {"application_name": label}
        connection.settings_dict = connection.settings_dict | {"OPTIONS": options}


def end_labelled(label: str) -> None:
    """End the sessions with this label, in every process, apart from the caller's."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE datname = current_database() AND usename = current_user AND application_name = %s "
                "AND pid <> pg_backend_pid()",
                [label],
            )
