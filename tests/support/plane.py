"""The `mirrorplane` command, run as a user runs it."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import psycopg
import urllib3

from controlplane.sandbox.cluster import PRODUCT
from controlplane.sandbox.process import Process, free_port
from tests.support import forking

CHECKOUT = Path(__file__).parents[2]
# TEST_COMMAND names an installed mirrorplane to test in place of the checkout.
COMMAND = [os.environ["TEST_COMMAND"]] if "TEST_COMMAND" in os.environ else [sys.executable, CHECKOUT / "manage.py"]


class Plane:
    """One mirrorplane. A `with` block runs `serve`, and fails if it logged a traceback or an unwatched read.

    Its processes are forked from one that has imported mirrorplane. With `forked=False`, each starts afresh.
    """

    def __init__(self, hub, folder, *, forked=True, **settings):
        self.hub = hub
        self.folder = folder
        self.data_dir = folder / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("MIRRORPLANE_")} | {
            "KUBECONFIG": str(hub.kubeconfig(PRODUCT) if hub else folder / "no-kubeconfig"),
            "MIRRORPLANE_DATA_DIR": str(self.data_dir),
            "MIRRORPLANE_STRICT_WATCHES": "true",
            # Longer than any test, so that the periodic resync can't hide a missed event.
            "MIRRORPLANE_RESYNC_PERIOD": "24h",
            **{f"MIRRORPLANE_{name.upper()}": str(value) for name, value in settings.items()},
        }
        self.process = None
        # The fork servers have the checkout's code, so an installed mirrorplane goes without them.
        self._forked = forked and "TEST_COMMAND" not in os.environ
        self._turns = {}
        self._token = None
        self._http = urllib3.PoolManager(retries=False, timeout=60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self.log, self.log
        assert "Get without watch" not in self.log, self.log

    @property
    def command(self):
        return forking.server_for(0).command if self._forked else COMMAND

    def spawn(self, *arguments, log):
        """Start a command, and leave it running."""
        if not self._forked:
            return Process([*COMMAND, *arguments], self.folder / log, env=self.env, cwd=self.folder)
        # Each restart takes the next turn, and so does each further process, such as a second worker.
        turn = self._turns[log] = self._turns.get(log, len(self._turns)) + 1
        return forking.ForkedProcess(turn, arguments, self.folder / log, env=self.env, cwd=self.folder)

    def start(self):
        self.process = self.spawn("serve", "--bind", f"127.0.0.1:{self.port}", log="serve.log")
        self.process.wait_until(self.is_ready)
        return self

    def stop(self, number=signal.SIGTERM):
        process, self.process = self.process, None
        return process and process.stop(number)

    def kill(self):
        self.stop(signal.SIGKILL)

    def lose_database(self):
        """Delete the SQLite database and the secret key of a mirrorplane that is stopped."""
        shutil.rmtree(self.data_dir)
        self._token = None

    def is_ready(self):
        try:
            return self._http.request("GET", f"{self.url}/readyz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    @property
    def log(self):
        return (self.folder / "serve.log").read_text(errors="replace")

    @property
    def token(self):
        self._token = self._token or self.output("token", "tests", "--role", "admin").strip()
        return self._token

    def run(self, *arguments, stdin=None, env=None):
        """Run a command to its end, whatever its status."""
        command = [*self.command, *map(str, arguments)]
        env = self.env | (env or {})
        return subprocess.run(
            command, env=env, cwd=self.folder, input=stdin, capture_output=True, text=True, timeout=180
        )

    def output(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def error(self, *arguments, **options):
        """The one line that a failing command prints."""
        done = self.run(*arguments, **options)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
        return done.stderr

    def http(self, method, path, body=None, token=...):
        """A body that isn't bytes or text is sent as JSON. `token` is an admin's by default; None sends no token."""
        token = self.token if token is ... else token
        body = body if body is None or isinstance(body, bytes | str) else json.dumps(body)
        headers = {"Content-Type": "application/yaml"} | ({"Authorization": f"Bearer {token}"} if token else {})
        return self._http.request(method, self.url + path, body=body, headers=headers)

    def api(self, method, path, body=None):
        reply = self.http(method, f"/api/v1/{path}", body)
        assert reply.status < 300, (reply.status, reply.data)
        return reply.json()

    def list(self, route, **filters):
        query = "&".join(f"{name}={value}" for name, value in (filters | {"page_size": 1000}).items())
        return self.api("GET", f"{route}/?{query}")["results"]

    def one(self, route, **filters):
        """The first row that matches, or an empty dict."""
        return next(iter(self.list(route, **filters)), {})

    def query(self, statement):
        """The first value of an SQL statement's result, for state that the API doesn't show."""
        url = self.env.get("MIRRORPLANE_DATABASE_URL")
        session = psycopg.connect(url) if url else sqlite3.connect(self.data_dir / "mirrorplane.sqlite3")
        with contextlib.closing(session):
            return session.execute(statement).fetchone()[0]

    def apply(self, *documents, query=""):
        return self.api("POST", f"apply/?{query}", [*documents])
