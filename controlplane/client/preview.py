"""The database that `mirrorplane preview` reads. Where there is none, it gets one that goes when the command ends."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from controlplane.client import local, terminal
from controlplane.client.api import Api, connect
from controlplane.errors import Problem
from controlplane.startup import django_running

# The documents that decide what is mirrored where.
_KINDS = ("MirrorPolicy", "MirrorSource", "MirrorPause", "DeletedDefault")


@contextlib.contextmanager
def database(*, is_read: bool) -> Iterator[None]:
    """Enter this before Django starts. With MIRRORPLANE_URL, a temporary database gets that server's documents."""
    if _has_database():
        if is_read and _setting("URL"):
            terminal.say("# With this shell's database, and not the documents of MIRRORPLANE_URL.")
        yield
        return
    server = connect() if is_read and (_setting("URL") or _setting("TOKEN")) else None
    documents = [each for each in server.call("GET", "export")["items"] if each["kind"] in _KINDS] if server else []
    with tempfile.TemporaryDirectory(prefix="mirrorplane-preview-") as folder, _settings_for(folder):
        if server:
            _load(documents, folder)
            terminal.say(f"# With the documents of {server.url}, and the settings and the KUBECONFIG of this shell.")
            terminal.say("# Mirrors on seeds are left out. To see them, run `preview` where the database is.")
        yield


def _setting(name: str) -> str:
    return os.environ.get(f"MIRRORPLANE_{name}", "").strip()


def _has_database() -> bool:
    """Loading the settings would create the data folder, so this looks where they would."""
    folder = Path(_setting("DATA_DIR") or platformdirs.user_data_dir("mirrorplane")).expanduser()
    try:
        return bool(_setting("DATABASE_URL") or (folder / "mirrorplane.sqlite3").stat().st_size)
    except FileNotFoundError:
        return False
    except OSError:
        return True  # It may be there. The settings will say what is wrong with the folder.


@contextlib.contextmanager
def _settings_for(folder: str) -> Iterator[None]:
    """An empty setting counts as unset."""
    own = {"MIRRORPLANE_DATA_DIR": folder, "MIRRORPLANE_DATABASE_URL": "", "MIRRORPLANE_BROKER_URL": ""}
    earlier = {name: os.environ[name] for name in own if name in os.environ}
    os.environ.update(own)
    try:
        yield
    finally:
        for name in own:
            del os.environ[name]
        os.environ.update(earlier)


def _load(documents: list[object], folder: str) -> None:
    with django_running():
        from django.conf import settings

        if Path(folder).absolute() != settings.DATA_DIR:  # The documents must never land in a real database.
            raise Problem("this process has opened a database already; run `mirrorplane preview` as a command")
    Api(local.transport()).call("POST", "apply", json.dumps(documents).encode(), confirm=True, lenient=True)
