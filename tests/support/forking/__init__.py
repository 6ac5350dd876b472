"""Starts `mirrorplane` by forking a process that has imported it already, which saves seconds each time."""

import atexit
import contextlib
import functools
import os
import sys
import tempfile
from pathlib import Path

from controlplane.sandbox.process import Process
from tests.support.forking import client


class ForkServer:
    """Runs while its `with` block does. `command` stands for `mirrorplane` in a shell or in `subprocess.run`."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mirrorplane-forks-")))
            self.address = str(folder / "socket")
            self.command = [sys.executable, "-I", "-S", client.__file__, self.address]
            env = {name: value for name, value in os.environ.items() if not name.startswith("MIRRORPLANE_")}
            server = Process(
                [sys.executable, "-m", f"{__name__}.server", self.address],
                folder / "log",
                env=env | {"MIRRORPLANE_DATA_DIR": str(folder / "data")},
                cwd=Path(__file__).parents[3],
            )
            stack.callback(server.stop)
            server.wait_until(lambda: server.last_words() == "listening")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


def server_for(turn):
    """Two servers take turns, because the forks of one server share its hash seed, and so the order of their sets.

    With one server, a digest that depends on that order would be the same after a restart, and no test would fail.
    """
    return _started(turn % 2)


@functools.cache
def _started(_number):
    server = ForkServer().__enter__()
    atexit.register(server.__exit__)
    return server


class ForkedProcess(Process):
    """A forked `mirrorplane` command, with a session and a process id of its own, as any `Process` has."""

    def __init__(self, turn, arguments, log, **options):
        self._server = server_for(turn)
        super().__init__(["mirrorplane", *arguments], log, **options)

    def _spawn(self, command, output, env, cwd):
        with Path(os.devnull).open() as nothing:
            files = [nothing.fileno(), output.fileno(), output.fileno()]
            return client.Child(self._server.address, command[1:], env, cwd, files)
