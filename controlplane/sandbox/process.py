"""Child processes that can't outlive their parent, however it ends."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from controlplane.errors import Problem

# A shell script that runs beside each child. Only the parent holds the script's standard input open, so `read` returns
# when the parent dies, even by SIGKILL. The script then signals the child's process group.
_GUARDIAN = 'read -r _; kill -s "$1" -- "-$2"; kill -s CONT -- "-$2"'
# These ports are below the range that systems use for outgoing connections. Within that range, a connection could take
# a port between `free_port` choosing it and the server binding it.
_PORTS = range(12000, 32000)


class Process:
    """A program in its own process group. The group gets the signal `ending` on `stop`, or when the parent dies."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        ending: signal.Signals = signal.SIGKILL,
    ) -> None:
        self.log = log
        self._name = Path(command[0]).name
        self._ending = ending
        with log.open("ab") as output:
            self.child = self._spawn(command, output, env, cwd)
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, "guardian", ending.name.removeprefix("SIG"), str(self.child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _spawn(
        self, command: Sequence[str | Path], output: IO[bytes], env: Mapping[str, str] | None, cwd: Path | None
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env, cwd=cwd, start_new_session=True
        )

    def wait_until(self, ready: Callable[[], object], seconds: float = 120) -> None:
        """Poll `ready`. If the program ends first, or `seconds` go by, stop the program and raise."""
        try:
            self._poll(ready, seconds)
        except BaseException:
            self.stop()
            raise

    def _poll(self, ready: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if self.child.poll() is not None:
                raise Problem(
                    f"{self._name} ended with status {self.child.returncode} as it started. {self.last_words()}"
                )
            if time.monotonic() > deadline:
                raise Problem(f"{self._name} was not ready after {seconds:.0f} s")
            time.sleep(0.1)

    def last_words(self) -> str:
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]

    def send(self, number: signal.Signals) -> None:
        if self.child.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, number)

    def stop(self, number: signal.Signals | None = None) -> int:
        self.send(number or self._ending)
        self.send(signal.SIGCONT)
        status = self.child.wait()
        with self._guardian:
            self._guardian.kill()
        return status


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
