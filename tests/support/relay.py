"""A TCP relay on loopback, with which a test can cut connections or make them hang."""

import contextlib
import socket
import threading

from controlplane.sandbox.process import free_port


class Relay:
    """Passes connections on to a local `port` while its `with` block runs."""

    def __init__(self, port, *, at=None):
        self.port = at or free_port()
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets, self._muted = set(), set()
        # The open connections.
        self.callers = set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def cut(self):
        """Close the open connections."""
        for end in list(self._sockets):
            _hang_up(end)

    def silence(self):
        """Leave the open connections open, but drop all their traffic. New connections still work."""
        self._muted = set(self._sockets)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.update((near, far))
            self.callers.add(near)
            back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
            back.start()
            self._pump(near, far)
            back.join()
            self.callers.discard(near)
            self._sockets.difference_update((near, far))

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source not in self._muted:
                    sink.sendall(data)
        if source not in self._muted:
            _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
