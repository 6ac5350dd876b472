"""The body of an open watch, as events."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Iterator
from typing import Protocol

import httptools
import orjson
from urllib3.util import wait_for_read

from controlplane.errors import Problem
from controlplane.kube.exchange import Reply
from controlplane.kube.objects import Object

# One call of `read` ends after this many bytes, so that a busy watch can't hold up the others of its thread.
_MOST_READ = 131_072
# etcd stores 1.5 MiB by default, and JSON can take six bytes for one.
_LONGEST_EVENT = 32 * 2**20


class _Server(Protocol):
    def drop_idle(self) -> None: ...


class Stream:
    """The events of one open watch. It just ends when the connection breaks or stays silent.

    Either iterate over it, which blocks, or call `read`, and wait for its `fileno` whenever it `is_drained`.
    """

    def __init__(self, connection: _Server, reply: Reply, silence: float | None = None) -> None:
        self.silence = silence
        self.has_ended = self.is_drained = False
        self._server = connection
        self._reply = reply
        self._socket = reply.socket
        self._socket.settimeout(0)
        self._rest = bytearray()
        self._ending = threading.Lock()

    def __iter__(self) -> Iterator[Object]:
        with contextlib.closing(self):
            while not self.has_ended:
                yield from self.read()
                if self.is_drained and not (self.has_ended or wait_for_read(self._socket, self.silence)):
                    self.give_up()

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def read(self) -> list[Object]:
        """Some of the events that have arrived. It never waits. Unless `is_drained`, there may be more."""
        self.is_drained = self._receive()
        whole, newline, rest = self._reply.take().rpartition(b"\n")
        if not newline:
            self._rest += rest
            if len(self._rest) > _LONGEST_EVENT:
                raise Problem(f"the watch brought an event of over {_LONGEST_EVENT >> 20} MiB")
            return []
        lines, self._rest = (self._rest + whole).split(b"\n"), bytearray(rest)
        return [orjson.loads(line) for line in lines if line]

    def give_up(self) -> None:
        """End a stream whose socket has gone dead. The server's idle sockets have usually gone dead too."""
        self._server.drop_idle()
        self.close()

    def close(self) -> None:
        """The socket goes back to its pool if the server has ended the watch, and is closed otherwise."""
        with self._ending:
            self.has_ended = True
            self._reply.drain_conn()

    def interrupt(self) -> None:
        """End an iteration from another thread."""
        with self._ending, contextlib.suppress(OSError):
            if not self.has_ended:
                # Through an https:// proxy, the socket is TLS inside TLS. A TLS socket's own `shutdown` would turn
                # decryption off, and the reader would take ciphertext for events.
                socket.socket.shutdown(getattr(self._socket, "socket", self._socket), socket.SHUT_RD)

    def _receive(self) -> bool:
        """Says whether it has taken all that the socket had."""
        size = 0
        try:
            while size < _MOST_READ and not self._reply.is_complete:
                if received := self._socket.recv(65536):
                    self._reply.parser.feed_data(received)
                elif self._reply.ends_with_the_socket:
                    self._reply.is_complete = True
                else:
                    raise ConnectionResetError
                size += len(received)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return True
        except (OSError, httptools.HttpParserError):
            self.give_up()
        if self._reply.is_complete:
            self.close()
        return self.has_ended
