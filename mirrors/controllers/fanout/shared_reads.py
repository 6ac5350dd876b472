"""Reading a source once for each change, however many clusters it goes to.

A process remembers what it has read of a source for a few seconds. A fan-out uses that in place of a read of its own
only if it is the version that the source's row has, and no older than the version that the fan-out last worked from.
So a mirror never goes back to an older value. A fan-out that is to remove a mirror still reads the source itself.
"""

import contextlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import orjson

from controlplane.kube.client import Client
from controlplane.kube.objects import Object, version_of
from mirrors.models import FanOut, Source
from mirrors.rules.labels import SOURCE_SELECTOR

_SECONDS = 10
_MOST_BYTES = 8 * 2**20
# How long a fan-out waits for another thread's read of its source, before it reads by itself.
_PATIENCE_SECONDS = 1


class _Read(NamedTuple):
    version: str
    encoded: bytes
    expires: float


class SharedReads:
    def __init__(self) -> None:
        self._reads: OrderedDict[str, _Read] = OrderedDict()
        self._bytes = 0
        self._reading: set[str] = set()
        self._changed = threading.Condition()
        self._timer: threading.Timer | None = None

    def read(self, hub: Client, source: Source) -> Object | None:
        """Read the source live, and remember it."""
        with self._turn_to_read(source):
            return self._read(hub, source)

    def for_fan_out(self, hub: Client, fan_out: FanOut) -> tuple[Object | None, bool]:
        """The source's object, and whether it comes from an earlier read."""
        source = fan_out.source
        with self._turn_to_read(source):
            read = self._reads.get(_key(source))
            if read and read.expires > time.monotonic() and _suits(read.version, fan_out):
                return orjson.loads(read.encoded), True
            return self._read(hub, source), False

    def through(self, source: Source, request: Callable[[], Object | None]) -> Object | None:
        """Make a request that returns the source's object, and remember the reply."""
        # Counted from before the request, so that a worker that froze and lost its lease has nothing left to share.
        expires = time.monotonic() + _SECONDS
        self._store(source, live := request(), expires)
        return live

    def forget(self, source: Source) -> None:
        self._store(source, None, 0)

    def _store(self, source: Source, live: Object | None, expires: float) -> None:
        with self._changed:
            if earlier := self._reads.pop(_key(source), None):
                self._bytes -= len(earlier.encoded)
            if live:
                read = self._reads[_key(source)] = _Read(version_of(live), orjson.dumps(live), expires)
                self._bytes += len(read.encoded)
            self._evict()

    def _evict(self, *, by_timer: bool = False) -> None:
        """The timer keeps a Secret's data from staying in the memory of a worker that has gone idle."""
        now = time.monotonic()
        with self._changed:
            while self._reads and (self._bytes > _MOST_BYTES or next(iter(self._reads.values())).expires <= now):
                self._bytes -= len(self._reads.popitem(last=False)[1].encoded)
            if by_timer:
                self._timer = None
            if self._reads and not self._timer:
                self._timer = threading.Timer(_SECONDS, self._evict, kwargs={"by_timer": True})
                self._timer.daemon = True
                self._timer.start()

    def _read(self, hub: Client, source: Source) -> Object | None:
        return self.through(source, lambda: hub.get(source.kind.served, source.object_key, among=SOURCE_SELECTOR))

    @contextlib.contextmanager
    def _turn_to_read(self, source: Source) -> Iterator[None]:
        key = _key(source)
        with self._changed:
            self._changed.wait_for(lambda: key not in self._reading, _PATIENCE_SECONDS)
            self._reading.add(key)
        try:
            yield
        finally:
            with self._changed:
                self._reading.discard(key)
                self._changed.notify_all()


def version_to_store(source: Source, live: Object | None) -> str:
    """For `FanOut.source_version`. After a read that found no object, no earlier read suits."""
    version = version_of(live) if live else "none"
    return "" if version == source.version else version


def _key(source: Source) -> str:
    return str(source)  # With the kind's version, in which the object is encoded.


def _suits(version: str, fan_out: FanOut) -> bool:
    """Versions of one object are numbers that grow, except on an aggregated API server, which may use any text."""
    source, last = fan_out.source, fan_out.source_version or "0"
    is_latest = version == source.version and not source.noticed_at
    return is_latest and version.isdecimal() and last.isdecimal() and int(version) >= int(last)


shared_reads = SharedReads()
