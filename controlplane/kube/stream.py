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

from controlplane.kube.exchange import Reply
from controlplane.kube.objects import Object

# One call of `read` ends after this many bytes, so that a busy watch can't hold up the others of its thread.
_MOST_READ = 131_072


class _Server(Protocol):
    def drop_idle(self) -> None: ...


class Stream:
    """The events of one open watch. It just ends when the connection breaks or stays silent.

    Either iterate over it, which blocks, or wait until its `fileno` is readable and call `read`.
    """

    def __init__(self, connection: _Server, reply: Reply, silence: float | None = None) -> None:
        self.silence = silence
        self.has_ended = False
        self._server = connection
        self._reply = reply
        self._socket = reply.socket
        self._socket.settimeout(0)
        self._rest = b""
        self._ending = threading.Lock()

    def __iter__(self) -> Iterator[Object]:
        with contextlib.closing(self):
            while not self.has_ended:
                yield from (events := self.read())
                if not (events or self.has_ended or wait_for_read(self._socket, self.silence)):
                    self.give_up()

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def read(self) -> list[Object]:
        """The events that have arrived. It never waits, and is empty only if there is nothing more to read for now."""
        lines: list[bytes] = []
        while not (lines or self.has_ended):
            is_drained = self._receive()
            *whole, self._rest = (self._rest + self._reply.take()).split(b"\n")
            lines = [line for line in whole if line]
            if is_drained:
                break
        return [orjson.loads(line) for line in lines]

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
                if not (received := self._socket.recv(65536)):
                    raise ConnectionResetError
                self._reply.parser.feed_data(received)
                size += len(received)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return True
        except (OSError, httptools.HttpParserError):
            self.give_up()
        if self._reply.is_complete:
            self.close()
        return self.has_ended
