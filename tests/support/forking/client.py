"""Asks the fork server for a process. As a program, `client.py ADDRESS ARGUMENT...` stands for `mirrorplane`."""

import marshal
import os
import signal
import socket
import sys


class Child:
    """The part of `subprocess.Popen` that tests use. `files` are the descriptors of its three standard streams."""

    def __init__(self, address, arguments, env, cwd, files):
        self.returncode = None
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(address)
        socket.send_fds(self._socket, [b"."], files)
        self._socket.sendall(marshal.dumps((list(arguments), {k: str(v) for k, v in env.items()}, str(cwd))))
        self.pid = self._receive()

    def poll(self):
        if self.returncode is None:
            try:
                self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            except BlockingIOError:
                return None
        return self.wait()

    def wait(self):
        if self.returncode is None:
            self.returncode = self._receive()
            self._socket.close()
        return self.returncode

    def kill(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)

    def _receive(self):
        if not (number := self._socket.recv(4, socket.MSG_WAITALL)):
            raise ConnectionError("the fork server has ended")
        return int.from_bytes(number, signed=True)


if __name__ == "__main__":
    status = Child(sys.argv[1], sys.argv[2:], os.environ, os.path.realpath("."), [0, 1, 2]).wait()
    sys.exit(status if status >= 0 else 128 - status)
