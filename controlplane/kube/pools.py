"""The sockets to one API server, which are direct or go through a proxy."""

import copy
import functools
import http.client
import queue
import re
import socket
import ssl
import time
from collections.abc import Mapping
from typing import Any

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from urllib3.exceptions import ProtocolError, ReadTimeoutError
from urllib3.util import create_urllib3_context

from controlplane.kube.exchange import ExchangingConnection
from controlplane.kube.identity import use_certificate
from controlplane.kube.proxy import Proxy

_MOST_IDLE = 80
_JUST_NOW_SECONDS = 0.1
# A body of this size fits into an idle socket's buffer, so sending it takes no time.
_SMALL_BODY = 16_384
_NEEDS_NO_ESCAPES = re.compile(r"[\w/.?=&-]+", re.ASCII)
# A dead connection ends after 30 s, whether it is idle or its request was never acknowledged.
_KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 30_000}
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, name), n) for name, n in _KEEPALIVE.items() if hasattr(socket, name)),
]


class Pool:
    """Every socket of a pool presents the same client `certificate`. `tls` replaces the configuration's TLS fields."""

    def __init__(self, configuration: Configuration, tls: ssl.SSLContext | None, certificate: str) -> None:
        self.certificate = certificate
        configuration = copy.copy(configuration)
        configuration.connection_pool_maxsize = _MOST_IDLE
        configuration.socket_options = _SOCKET_OPTIONS
        self.proxy = Proxy.of(configuration)
        if self.proxy:
            self.proxy.configure(configuration)
        if certificate:
            tls = configuration.proxy_ssl_context = _presenting(certificate, configuration)
            configuration.ssl_ca_cert = None  # Or each new socket would load it into the shared context again.
        self._server: str = configuration.host
        self._manager: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
        usual = self._manager.pool_classes_by_scheme
        self._manager.pool_classes_by_scheme = {scheme: _adapted(usual[scheme]) for scheme in usual}
        if tls:
            self._manager.connection_pool_kw["ssl_context"] = tls
        self._renew()

    def drop_idle(self) -> None:
        if self.has_answered:  # Otherwise no socket is idle, as at each further try during an outage.
            self._renew()

    def _renew(self) -> None:
        # Whether any of the present `sockets` has brought a reply.
        self.has_answered = False
        self._manager.clear()
        self.sockets = self._manager.connection_from_url(self._server)

    def reuse(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], seconds: float) -> Any:
        """Send a simple request on a socket that has just answered, and return the reply. None if that can't be done.

        This leaves out urllib3's work for each request, which is a tenth of a fan-out's processor time.
        """
        sockets, idle = self.sockets, self.sockets.pool
        if self.proxy or idle is None or len(body or b"") > _SMALL_BODY or not _NEEDS_NO_ESCAPES.fullmatch(url):
            return None
        try:
            connection = idle.get(block=False)
        except queue.Empty:
            return None
        try:
            if not (connection and connection.sock and time.monotonic() - connection.answered_at < _JUST_NOW_SECONDS):
                return None
            connection.timeout = seconds
            connection.request(method, url, body, headers, preload_content=True)
            return connection.getresponse()
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise ReadTimeoutError(sockets, url, "the read timed out") from error
            if isinstance(error, OSError | http.client.HTTPException):
                raise ProtocolError("Connection aborted.", error) from error
            raise
        finally:
            sockets._put_conn(connection)


class _IdleSockets(queue.LifoQueue[Any]):
    """Nothing ever waits for an idle socket, so a list does without the queue's locks. A race may keep a few extra."""

    def get(self, block: bool = False, timeout: float | None = None) -> Any:
        try:
            return self.queue.pop()
        except IndexError:
            raise queue.Empty from None

    def put(self, item: Any, block: bool = False, timeout: float | None = None) -> None:
        if len(self.queue) >= self.maxsize:
            raise queue.Full
        self.queue.append(item)


@functools.cache
def _adapted(usual: Any) -> Any:
    """urllib3 has a class of pool each for plain HTTP, HTTPS and SOCKS."""
    connection = type(usual.ConnectionCls.__name__, (ExchangingConnection, usual.ConnectionCls), {})
    return type(usual.__name__, (usual,), {"ConnectionCls": connection, "QueueCls": _IdleSockets})


def _presenting(certificate: str, configuration: Configuration) -> ssl.SSLContext:
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE)
    if configuration.ssl_ca_cert:
        context.load_verify_locations(configuration.ssl_ca_cert)
    else:
        context.load_default_certs()
    use_certificate(context, certificate)
    return context
