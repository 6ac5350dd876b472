"""One request and its reply, on a socket that urllib3 has connected.

The standard library reads headers with its email parser, which made HTTP a third of a fan-out's processor time. So
llhttp reads the replies. Connecting, TLS and proxies are still urllib3's.
"""

import http.client
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import httptools
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection

# Asked each time that this thread's read times out. If it says yes, the read goes on.
keep_waiting: ContextVar[Callable[[], bool]] = ContextVar("keep_waiting", default=lambda: False)


class Reply:
    """As much of `urllib3.HTTPResponse` as a pool and `Connection` use. The parser calls the `on_` methods."""

    version_string, length_remaining = "HTTP/1.1", 0
    # Each new parser looks these up, and a missing attribute costs it an exception.
    on_message_begin = on_status = on_chunk_header = on_chunk_complete = None
    # For a watch, urllib3 sets these two, and leaves it to the reply to give the connection back.
    _connection: HTTPConnection | None = None
    _pool: HTTPConnectionPool

    def __init__(self, socket: Any) -> None:
        self.socket = socket
        self.status = 0
        # Most replies' headers are never looked at, so they are only collected.
        self._headers: dict[bytes, bytes] = {}
        self.on_header = self._headers.__setitem__
        self.is_complete = self.keeps_alive = False
        self._parts: list[bytes] = []
        self.parser = httptools.HttpResponseParser(self)

    @property
    def headers(self) -> dict[str, str]:
        return {name.decode("latin-1").title(): value.decode("latin-1") for name, value in self._headers.items()}

    @property
    def data(self) -> bytes:
        return b"".join(self._parts)

    @property
    def ends_with_the_socket(self) -> bool:
        return self.status >= 200 and not {"Content-Length", "Transfer-Encoding"} & self.headers.keys()

    def take(self) -> bytes:
        """The part of the body that has come since the last call."""
        data, self._parts = self.data, []
        return data

    def drain_conn(self) -> None:
        """Be done with the socket."""
        # The reply and its parser refer to each other, which would leave a Secret's data to the garbage collector.
        vars(self).pop("parser", None)
        if connection := self._connection:
            self._connection = None
            if not (self.is_complete and self.keeps_alive):
                connection.close()
            self._pool._put_conn(connection)

    def on_headers_complete(self) -> None:
        self.status, self.keeps_alive = self.parser.get_status_code(), self.parser.should_keep_alive()

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        self.is_complete = self.status >= 200  # A reply of 1xx comes before the real one.


class ExchangingConnection(HTTPConnection):
    """To be mixed into one of urllib3's connection classes. Requests must bring their own `Host` header."""

    _is_stream = False
    # When the last reply ended, on the monotonic clock.
    answered_at = 0.0

    def request(  # type: ignore[override]
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], **options: Any
    ) -> None:
        self._is_stream = not options["preload_content"]
        lines = [f"{method} {url} HTTP/1.1", *map(": ".join, headers.items())]
        if method != "GET":
            lines.append(f"Content-Length: {len(body or b'')}")
        if not "".join(lines).isprintable():
            raise http.client.HTTPException("a header has a control character")
        if self.sock is None:
            self.connect()
        self._apply_timeout()
        # In one piece, which saves each end a system call and a context switch.
        self.sock.sendall("\r\n".join(lines).encode() + b"\r\n\r\n" + (body or b""))

    def getresponse(self) -> Any:
        """The whole reply or, for a watch that the server accepts, as much as came with its headers."""
        reply = Reply(self.sock)
        self._apply_timeout()
        try:
            while not reply.is_complete and (received := self._receive()):
                reply.parser.feed_data(received)
                if self._is_stream and reply.status == 200:
                    return reply
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise http.client.HTTPException("the answer is not HTTP") from None
        finally:
            if not (self._is_stream and reply.status == 200):
                reply.drain_conn()
        if not (reply.is_complete or reply.ends_with_the_socket):
            raise http.client.RemoteDisconnected("the server closed the connection before it had answered")
        if not reply.keeps_alive:
            self.close()
        self.answered_at = time.monotonic()
        return reply

    def _apply_timeout(self) -> None:
        if self.sock.gettimeout() != self.timeout:  # Setting it hands the GIL to another thread.
            self.sock.settimeout(self.timeout)

    def _receive(self) -> bytes:
        while True:
            try:
                return self.sock.recv(65536)
            except TimeoutError as error:
                if error.errno or not keep_waiting.get()():  # With an errno, TCP has given the connection up.
                    raise
