"""HTTP to one API server, over the Kubernetes client's own urllib3 pool.

The client's typed calls cost twice the CPU and change with each major version, so only its configuration and its pool
are used.
"""

import contextvars
import ssl
import time
from collections.abc import Callable
from functools import partial
from typing import cast
from urllib.parse import urlencode, urlsplit

import urllib3
from kubernetes.client import Configuration
from urllib3 import exceptions as transport

from controlplane.kube.errors import ApiError, Cause, Unreachable
from controlplane.kube.exchange import Reply, keep_waiting
from controlplane.kube.identity import Identity, IdentityCache
from controlplane.kube.objects import Object
from controlplane.kube.pools import Pool
from controlplane.kube.proxy import Proxy
from controlplane.kube.rate_limit import RateLimiter
from controlplane.kube.request import JSON, LIST_TIMEOUT, SERVER_TIMEOUT, Query, Request, decoded
from controlplane.kube.stream import Stream
from controlplane.kube.waiting import Liveness

FIELD_MANAGER = "mirrorplane"

# How much longer the client waits than the server may take.
_GRACE = 3
# After each silence of this many seconds the server is probed. So a frozen server is noticed after the sum of the two.
SILENCE = 2.0
PROBE_TIMEOUT = 13.0
_CONNECT_TIMEOUT = 5
# The server may queue a watch for 15 s before it starts to answer.
_WATCH_TIMEOUT = urllib3.Timeout(connect=_CONNECT_TIMEOUT, read=SERVER_TIMEOUT + _GRACE)
_TRIES_WHEN_THROTTLED = 4
# A request that is told to wait longer fails, and frees its thread.
_LONGEST_RETRY_AFTER = 30
_LONGEST_BACKOFF = 3600
_NO_RETRIES = urllib3.Retry(False, redirect=False)


class ClusterConfiguration(Configuration):  # type: ignore[misc]
    """The Kubernetes client's configuration, with credentials that can change and that no file holds."""

    identities: IdentityCache
    # The kubeconfig's `proxy-url`. Unlike `proxy`, it never comes from this machine's environment.
    proxy_url = ""


class Connection:
    """Safe to share between threads. Every request has a deadline, and fails as `Unreachable` or `ApiError`."""

    def __init__(
        self,
        configuration: Configuration,
        tls: ssl.SSLContext | None = None,
        read_timeout: float = LIST_TIMEOUT + _GRACE,
    ) -> None:
        self.server: str = configuration.host
        self.rate_limiter: RateLimiter | None = None
        self._configuration = configuration
        self._read_timeout = read_timeout
        self._silence = min(SILENCE, read_timeout)
        self._timeout = urllib3.Timeout(connect=_CONNECT_TIMEOUT, read=self._silence)
        self._liveness = Liveness(self._answers, SILENCE)
        self._prefix = urlsplit(self.server).path.rstrip("/")
        self._headers = {"Host": urllib3.util.parse_url(self.server).netloc or "", "User-Agent": FIELD_MANAGER}
        self._tls = tls
        if isinstance(configuration, ClusterConfiguration):
            self._identities = configuration.identities
        else:
            self._identities = IdentityCache(Identity(configuration.api_key.get("BearerToken", "").strip()))
        self._pool = Pool(configuration, tls, "")

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        accept: str = JSON,
        content_type: str = JSON,
        check: Callable[[], None] | None = None,
    ) -> Object:
        request = Request.of(method, path, body, query=query, accept=accept, content_type=content_type)
        return decoded(self.send(request, check))

    def send(self, request: Request, check: Callable[[], None] | None = None) -> Reply:
        """The reply, if it says yes. `check` is called after any wait and just before each try, and may raise."""
        try:
            reply = self._with_retries(request, check)
        except (transport.HTTPError, OSError) as error:
            self.drop_idle()
            cause, words = _diagnose(error, self._pool.proxy)
            raise Unreachable(cause, f"{self.server}: {words}") from None
        except Unreachable as error:
            raise Unreachable(error.cause, f"{self.server}: {error}") from None
        if reply.status == 200 or (reply.status < 300 and request.seconds):
            return reply
        reply.drain_conn()
        if reply.status == 401:
            words = "the credentials were rejected; they are wrong or have expired"
            raise Unreachable(Cause.UNAUTHORIZED, f"{self.server}: {words}")
        wait = min(max(1, _retry_after(reply)), _LONGEST_BACKOFF) if reply.status == 429 else 0
        status = decoded(reply, wait)
        raise ApiError(reply.status, status, secret="/secrets" in request.target, retry_after=wait)

    def stream(self, path: str, query: Query, accept: str, silence: float) -> Stream:
        """Open a watch. It ends by itself after `silence` seconds without a byte."""
        return Stream(self, self.send(Request("GET", f"{path}?{urlencode(query)}", {"Accept": accept})), silence)

    def drop_idle(self) -> None:
        """Close the pooled sockets. When one socket to a server has gone dead, the others usually have too."""
        self._pool.drop_idle()

    def _with_retries(self, request: Request, check: Callable[[], None] | None) -> Reply:
        try:
            reply = self._authenticated(request, check)
        except transport.ProtocolError:
            # The server closed a kept-alive socket. Repeating is safe, since every write carries a precondition.
            self.drop_idle()
            reply = self._authenticated(request, check)
        for _ in range(_TRIES_WHEN_THROTTLED - 1):
            if reply.status != 429 or (wait := _retry_after(reply)) > _LONGEST_RETRY_AFTER:
                break
            reply.drain_conn()
            time.sleep(wait)
            reply = self._authenticated(request, check)
        return reply

    def _authenticated(self, request: Request, check: Callable[[], None] | None) -> Reply:
        reply = self._attempt(identity := self._identities.current(), request, check)
        if reply.status == 401:
            reply.drain_conn()
            if (renewed := self._identities.after(identity)) != identity:
                return self._attempt(renewed, request, check)
        return reply

    def _attempt(self, identity: Identity, request: Request, check: Callable[[], None] | None) -> Reply:
        if self.rate_limiter:
            time.sleep(self.rate_limiter.reserve())
        if check:
            check()
        if not request.seconds:
            keep_waiting.set(lambda: False)
            return self._open(identity, request, _WATCH_TIMEOUT, preload=False)
        deadline = time.monotonic() + min(request.seconds + _GRACE, self._read_timeout)
        keep_waiting.set(partial(self._liveness.is_worth_waiting, deadline))
        return self._open(identity, request, self._timeout)

    def _answers(self) -> bool:
        """Any answer will do. The probe takes an idle socket if there is one, which shows if those have gone dead."""
        probe = partial(self._open, self._identities.last, Request("GET", "/livez", {}), urllib3.Timeout(PROBE_TIMEOUT))
        try:
            contextvars.Context().run(probe)  # In a new context, `keep_waiting` says no.
        except transport.HTTPError as error:
            return isinstance(error, transport.ProtocolError)  # The server closed that socket, so it is not frozen.
        return True

    def _open(self, identity: Identity, request: Request, timeout: urllib3.Timeout, preload: bool = True) -> Reply:
        if (pool := self._pool).certificate != identity.certificate:
            pool = self._pool = Pool(self._configuration, self._tls, identity.certificate)
        authorization = {"Authorization": identity.authorization} if identity.authorization else {}
        headers = {**self._headers, **authorization, **request.headers}
        message = request.method, self._prefix + request.target, request.body, headers
        reply = None if request.method == "GET" else pool.reuse(*message, self._silence)
        reply = reply or pool.sockets.urlopen(
            *message,
            retries=_NO_RETRIES,
            redirect=False,
            assert_same_host=False,
            timeout=timeout,
            preload_content=preload,
        )
        pool.has_answered = True
        return cast(Reply, reply)


def _retry_after(reply: Reply) -> float:
    try:
        return _NO_RETRIES.parse_retry_after(reply.headers.get("Retry-After", "1"))
    except transport.InvalidHeader:
        return 1


def _diagnose(error: Exception, proxy: Proxy | None) -> tuple[Cause, str]:
    if proxy and (words := proxy.blame(error)):
        return Cause.PROXY, words
    inner = error.args[0] if error.args else None
    if isinstance(inner, ssl.SSLCertVerificationError):
        return Cause.UNTRUSTED, f"its certificate is not trusted ({inner.verify_message}); check the CA"
    if isinstance(error, transport.NameResolutionError):
        return Cause.UNKNOWN_HOST, "its host name does not resolve"
    if isinstance(error, transport.NewConnectionError):
        return Cause.REFUSED, "the connection was refused; check the address, and that the API server runs"
    if isinstance(error, transport.TimeoutError):
        return Cause.TIMEOUT, f"it did not answer in time{f', through the proxy {proxy}' if proxy else ''}"
    if proxy:  # The error may quote whatever listens at the proxy's address.
        return Cause.BROKEN, f"the connection through the proxy {proxy} failed ({type(error).__name__})"
    return Cause.BROKEN, f"the connection failed ({error})"
