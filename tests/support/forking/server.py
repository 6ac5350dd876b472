"""The fork server. For each request it forks a monitor, which forks the command and reports its exit status."""

import atexit
import contextlib
import marshal
import os
import signal
import socket
import sys
import threading
from pathlib import Path

from controlplane import cli
from tests.support.forking import preloading

# Python reads these as it starts, and mirrorplane as it is imported. Other values than the server's need a new start.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TMPDIR", "MIRRORPLANE_DISCOVER")
_MANAGE = str(Path(__file__).parents[3] / "manage.py")


def _next_request(address):
    """Returns only in a monitor, with the connection to its client."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system reaps the monitors.
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        print("listening", flush=True)
        while True:
            connection, _ = listener.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return connection
            connection.close()


def _monitor(pid, connection):
    def kill_when_the_client_ends():
        with contextlib.suppress(OSError):
            connection.recv(1)
        os.killpg(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_the_client_ends).start()
    try:
        _send(connection, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _send(connection, number):
    connection.sendall(number.to_bytes(4, signed=True))


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


def _run(arguments, env, cwd, files):
    for number, file in enumerate(files):
        os.dup2(file, number)
        os.close(file)
    os.chdir(cwd)
    if _read_at_start(env) != _read_at_start(os.environ):
        os.execve(sys.executable, [sys.executable, _MANAGE, *arguments], env)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [_MANAGE, *arguments]
    # The old streams remember that they were on a file, in which they could seek.
    sys.stdin = os.fdopen(0, errors=sys.stdin.errors, newline="\n", closefd=False)
    sys.stdout = os.fdopen(
        1, "w", buffering=1 if sys.stdout.write_through else -1, errors=sys.stdout.errors, closefd=False
    )
    sys.stderr = os.fdopen(2, "w", buffering=1, errors=sys.stderr.errors, closefd=False)
    cli.main()


def _exit_early(status):
    """Python would go on to free every object, and so copy all the memory that it shares with the server."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        stream.flush()
    os._exit(status[0])


def main(address):
    status = [1]
    atexit.register(_exit_early, status)  # The first to be registered runs last.
    preloading.preload()
    connection = _next_request(address)
    _, files, _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as request:
        arguments, env, cwd = marshal.load(request)
    if pid := os.fork():
        for file in files:
            os.close(file)
        _monitor(pid, connection)
    os.setsid()
    _send(connection, os.getpid())  # Only now is there a process group for the client to signal.
    connection.close()
    try:
        _run(arguments, env, cwd, files)
    except SystemExit as stop:
        status[0] = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise
    status[0] = 0


if __name__ == "__main__":
    main(sys.argv[1])
