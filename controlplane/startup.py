"""Starting Django for a command. Importing this module does not."""

import atexit
import contextlib
import gc
import os
import sys
from collections.abc import Iterator

from controlplane.errors import Problem

_UNUSED = {"django.contrib.postgres", "jinja2", "pygments", "rich"}


@contextlib.contextmanager
def django_running() -> Iterator[None]:
    import django
    from django.apps import apps
    from django.db import OperationalError, connections

    if not apps.ready:
        os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
        # Imports and reconciles make many objects and hardly any cycles, so frequent collections only cost time.
        gc.set_threshold(20_000)
        # Libraries import these if they can, for features that mirrorplane doesn't use. That costs over 10 MiB.
        sys.modules |= dict.fromkeys(_UNUSED - sys.modules.keys())  # type: ignore[arg-type]
        django.setup()
        gc.freeze()  # What was imported lives for ever, so collections needn't walk it.
        atexit.register(connections.close_all)  # SQLite removes its write-ahead log when the last connection closes.
    try:
        yield
    except OperationalError as error:
        cause = str(error).partition("\n")[0]
        raise Problem(f"the database can't be used ({cause}); check MIRRORPLANE_DATABASE_URL or _DATA_DIR") from None
