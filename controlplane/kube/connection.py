"""HTTP to one API server, over the Kubernetes client's own urllib3 pool.

The client's typed calls cost twice the CPU and change with each major version, so only its configuration and its pool
are used.
"""

import contextlib
import contextvars
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import cast
from urllib.parse import urlencode, urlsplit

import orjson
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
from controlplane.kube.stream import Stream
from controlplane.kube.waiting import Liveness

JSON = "application/json"
FIELD_MANAGER = "mirrorplane"

# The seconds that the server may take: its own most for a write and for a list, and less for reading one object, which
# no admission webhook can slow down. The server gives up before the client does. So a slow write comes back as an error
# about that object, and only a server that says nothing at all counts as unreachable.
WRITE_TIMEOUT, LIST_TIMEOUT, SERVER_TIMEOUT = 34, 60, 15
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

Query = Mapping[str, str | int]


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
        """`check` is called after any wait and just before each try, and may raise."""
        seconds = WRITE_TIMEOUT if method != "GET" else LIST_TIMEOUT if query else SERVER_TIMEOUT
        target = f"{path}?{urlencode(query) + '&' if query else ''}timeout={seconds}s"
        payload = None if body is None else orjson.dumps(body)
        with self._reaching():
            reply = self._send(
                method, target, payload, {"Accept": accept, "Content-Type": content_type}, check, seconds
            )
            return _decoded(reply, path)

    def stream(self, path: str, query: Query, accept: str, silence: float) -> Stream:
        """Open a watch. It ends by itself after `silence` seconds without a byte."""
        with self._reaching():
            reply = self._send("GET", f"{path}?{urlencode(query)}", None, {"Accept": accept}, None, None)
            if reply.status != 200:
                reply.drain_conn()
                _decoded(reply, path)
            return Stream(self, reply, silence)

    def drop_idle(self) -> None:
        """Close the pooled sockets. When one socket to a server has gone dead, the others usually have too."""
        self._pool.drop_idle()

    def _send(
        self,
        method: str,
        target: str,
        body: bytes | None,
        headers: dict[str, str],
        check: Callable[[], None] | None,
        seconds: float | None,
    ) -> Reply:
        """`seconds` is how long the server may take. A watch has none, and its body is left unread."""

        def attempt(identity: Identity) -> Reply:
            if self.rate_limiter:
                time.sleep(self.rate_limiter.reserve())
            if check:
                check()
            if not seconds:
                keep_waiting.set(lambda: False)
                return self._open(identity, method, target, body, headers, _WATCH_TIMEOUT, preload=False)
            deadline = time.monotonic() + min(seconds + _GRACE, self._read_timeout)
            keep_waiting.set(partial(self._liveness.is_worth_waiting, deadline))
            return self._open(identity, method, target, body, headers, self._timeout)

        def once() -> Reply:
            reply = attempt(identity := self._identities.current())
            if reply.status == 401:
                reply.drain_conn()
                if (renewed := self._identities.after(identity)) != identity:
                    return attempt(renewed)
            return reply

        try:
            reply = once()
        except transport.ProtocolError:
            # The server closed a kept-alive socket. Repeating is safe, since every write carries a precondition.
            self.drop_idle()
            reply = once()
        for _ in range(_TRIES_WHEN_THROTTLED - 1):
            if reply.status != 429 or (wait := _retry_after(reply)) > _LONGEST_RETRY_AFTER:
                break
            reply.drain_conn()
            time.sleep(wait)
            reply = once()
        return reply

    def _answers(self) -> bool:
        """Any answer will do. The probe takes an idle socket if there is one, which shows if those have gone dead."""
        probe = partial(self._open, self._identities.last, "GET", "/livez", None, {}, urllib3.Timeout(PROBE_TIMEOUT))
        try:
            contextvars.Context().run(probe)  # In a new context, `keep_waiting` says no.
        except transport.HTTPError as error:
            return isinstance(error, transport.ProtocolError)  # The server closed that socket, so it is not frozen.
        return True

    def _open(
        self,
        identity: Identity,
        method: str,
        target: str,
        body: bytes | None,
        headers: dict[str, str],
        timeout: urllib3.Timeout,
        preload: bool = True,
    ) -> Reply:
        if (pool := self._pool).certificate != identity.certificate:
            pool = self._pool = Pool(self._configuration, self._tls, identity.certificate)
        authorization = {"Authorization": identity.authorization} if identity.authorization else {}
        request = method, self._prefix + target, body, {**self._headers, **authorization, **headers}
        reply = None if method == "GET" else pool.reuse(*request, self._silence)
        reply = reply or pool.sockets.urlopen(
            *request,
            retries=_NO_RETRIES,
            redirect=False,
            assert_same_host=False,
            timeout=timeout,
            preload_content=preload,
        )
        pool.has_answered = True
        return cast(Reply, reply)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (transport.HTTPError, OSError) as error:
            self.drop_idle()
            cause, words = _diagnose(error, self._pool.proxy)
            raise Unreachable(cause, f"{self.server}: {words}") from None
        except Unreachable as error:
            raise Unreachable(error.cause, f"{self.server}: {error}") from None
        except ApiError as error:
            if error.code != 401:
                raise
            words = "the credentials were rejected; they are wrong or have expired"
            raise Unreachable(Cause.UNAUTHORIZED, f"{self.server}: {words}") from None


def _retry_after(reply: Reply) -> float:
    try:
        return _NO_RETRIES.parse_retry_after(reply.headers.get("Retry-After", "1"))
    except transport.InvalidHeader:
        return 1


def _decoded(reply: Reply, path: str) -> Object:
    try:
        body = orjson.loads(reply.data or b"")
    except orjson.JSONDecodeError:
        body = None
    if not isinstance(body, dict):
        body = {"message": f"the server answered {reply.status}, and not as Kubernetes does"}
    elif reply.status < 300:
        return body
    wait = min(max(1, _retry_after(reply)), _LONGEST_BACKOFF) if reply.status == 429 else 0
    raise ApiError(reply.status, body, secret="/secrets" in path, retry_after=wait)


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
