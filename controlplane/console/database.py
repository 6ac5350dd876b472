"""Having the tables that this version needs."""

import fcntl

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from controlplane.errors import Problem


def is_current() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def migrate() -> None:
    """Safe beside another process on this machine that does the same."""
    with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_current():
            call_command("migrate", verbosity=0, skip_checks=True)


def require_tables() -> None:
    """The embedded database is migrated on the spot. When to migrate a shared one is its operator's choice."""
    if connection.vendor == "sqlite":
        migrate()
    elif not is_current():
        raise Problem("the database has pending migrations; run `mirrorplane migrate`")
