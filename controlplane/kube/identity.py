"""What a connection authenticates with, and getting it anew when it expires or is rejected."""

import contextlib
import math
import ssl
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from controlplane.errors import Problem
from controlplane.kube.errors import Cause, Unreachable

# A reload is followed by a pause this many times as long, so that a plugin whose tokens are all rejected doesn't run
# without end. Reading a file is so quick that its pause goes unnoticed.
_PAUSE_PER_RELOAD = 10
_LONGEST_PAUSE = 30


@dataclass(frozen=True, repr=False)
class Identity:
    # The Authorization header.
    authorization: str = ""
    # A client certificate and its key, in PEM.
    certificate: str = ""
    # When to reload it, in Unix time.
    expires: float = field(default=math.inf, compare=False)


class IdentityCache:
    """Safe to share between threads. `reload` gets the identity from its source, or raises a `Problem`."""

    def __init__(self, first: Identity, reload: Callable[[], Identity] | None = None) -> None:
        self._identity = first
        self._reload = reload or (lambda: first)
        self._lock = threading.Lock()
        self._paused_until = -math.inf
        self._failure = ""

    @property
    def last(self) -> Identity:
        """Without a reload, and so without a wait."""
        return self._identity

    def current(self) -> Identity:
        identity = self._identity
        if time.time() >= identity.expires:
            with contextlib.suppress(Unreachable):  # It may still work. If it doesn't, the 401 brings the failure up.
                return self.after(identity)
        return identity

    def after(self, stale: Identity) -> Identity:
        """What to use in place of `stale`, which may be the same again. Threads that ask together share one reload."""
        with self._lock:
            if self._identity is stale and (began := time.monotonic()) >= self._paused_until:
                try:
                    self._identity, self._failure = self._reload(), ""
                except Problem as problem:
                    self._failure = str(problem)
                ended = time.monotonic()
                self._paused_until = ended + min(_PAUSE_PER_RELOAD * (ended - began), _LONGEST_PAUSE)
            if self._identity is stale and self._failure:
                raise Unreachable(Cause.NO_CREDENTIALS, self._failure)
            return self._identity


def use_certificate(context: ssl.SSLContext, certificate: str) -> None:
    """Raises `ssl.SSLError` unless the PEM holds a certificate and its key."""
    with tempfile.NamedTemporaryFile("w") as file:  # The ssl module loads a key only from a file.
        file.write(certificate)
        file.flush()
        context.load_cert_chain(file.name, password="")
