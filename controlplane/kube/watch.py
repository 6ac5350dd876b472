"""Listing and watching objects' metadata, and recovering from expired versions, restarts and dead connections."""

import asyncio
import contextlib
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import structlog

from controlplane.errors import Problem
from controlplane.kube.client import METADATA, Client, Scope
from controlplane.kube.connection import Connection
from controlplane.kube.errors import ApiError
from controlplane.kube.event_loop import event_loop, is_set_within
from controlplane.kube.objects import (
    Kind,
    Object,
    ObjectKey,
    annotations_of,
    is_terminating,
    key_of,
    labels_of,
    version_of,
)
from controlplane.kube.rate_limit import RateLimiter
from controlplane.kube.request import JSON
from controlplane.kube.stream import Stream

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 5.0
# A refusal (missing RBAC, a kind that isn't served) takes a person to mend, so it is retried less often.
_LONGEST_WAIT_WHEN_REFUSED = 20.0
# A watch that backs off waits for this part of its outage so far, and so is never late by more than that.
_PART_OF_OUTAGE = 1 / 3
_LONGEST_BACKOFF = 60.0
# Shared by all such watches. When a whole fleet goes, its retries would leave no time to record that it has gone.
_retries = RateLimiter(100)
# This many events within a second are a burst.
_BURST = 50
# In seconds: the longest pause, how often a pause asks whether to go on, and the least time between two pauses.
_LONGEST_PAUSE, _PAUSE_STEP, _BETWEEN_PAUSES = 2.0, 0.1, 1.0
# How long a watch waits to hear whether mirrorplane is writing.
_ANSWER_SECONDS = 0.25

log = structlog.get_logger()
Extractor = Callable[[Kind, Object], Any]


@dataclass(frozen=True, slots=True)
class WatchEvent:
    """An object's metadata at one version. `gone` may mean only that it left the scope, so confirm with a GET."""

    object_key: ObjectKey
    gone: bool
    version: str
    uid: str
    labels: dict[str, str]
    annotations: dict[str, str]
    terminating: bool
    # What the watch's extractor made of the whole object. Such an event has no labels or annotations.
    facts: Any = None

    @staticmethod
    def of(item: Object, *, gone: bool = False) -> "WatchEvent":
        # kubectl's annotation holds the whole object, a Secret's data included.
        annotations = {key: value for key, value in annotations_of(item).items() if key != LAST_APPLIED}
        uid = item["metadata"].get("uid", "")
        return WatchEvent(key_of(item), gone, version_of(item), uid, labels_of(item), annotations, is_terminating(item))

    @staticmethod
    def missing(key: ObjectKey) -> "WatchEvent":
        return WatchEvent(key, True, "", "", {}, {}, False)


class EventListener(Protocol):
    def on_event(self, event: WatchEvent) -> None: ...

    def listed(self, present: set[ObjectKey]) -> None:
        """Everything in the scope has been passed to `on_event`, and a watch is open from there on."""

    def failed(self, error: Problem) -> None:
        """Changes go unseen from now until the next `listed`."""


def backoff_after(outage_seconds: float) -> float:
    return min(outage_seconds * _PART_OF_OUTAGE, _LONGEST_BACKOFF)


class ListWatcher:
    """Lists a scope, then watches it. `timeout` is how many seconds the server keeps each watch open.

    Only metadata is asked for, unless there is an `extract` for whole objects. One that `backs_off` tries less and less
    often during a long outage, so that a fleet's dead clusters cost little.

    A burst of events while `is_writing` is taken for the echoes of mirrorplane's own writes. The watch then closes, and
    soon resumes where it left off. That leaves both the server and this process to the writers, and loses no event.

    It has a thread only while it connects and lists. Otherwise it shares the event loop named `loop`, so a listener
    that blocks holds up all the watches of that loop.
    """

    def __init__(
        self,
        connect: Callable[[], Connection],
        scope: Scope,
        listener: EventListener,
        timeout: float,
        extract: Extractor | None = None,
        *,
        backs_off: bool = False,
        is_writing: Callable[[], bool] | None = None,
        loop: str = "watches",
    ) -> None:
        self._connect = connect
        self._scope = scope
        self._listener = listener
        self._extract = extract
        self._timeout = max(1, round(timeout))
        self._backs_off = backs_off
        self._is_writing = is_writing
        self._may_pause_at = 0.0
        self._loop = event_loop(loop)
        self._listed_at: float | None = None
        self._is_stopped = False
        self._ended = threading.Event()
        self._woken = asyncio.Event()
        self._task: Future[None] | None = None
        self._stream: Stream | None = None

    def start(self) -> None:
        self._task = self._loop.start(self._run())
        self._task.add_done_callback(self._on_end)

    def run(self) -> None:
        """Watch until another thread calls `stop`. Only programs written for earlier releases call this."""
        self.start()
        self.join()

    def stop(self) -> None:
        self._is_stopped = True
        if self._task:
            self._task.cancel()

    def join(self, timeout: float | None = None) -> None:
        self._ended.wait(timeout)

    def is_alive(self) -> bool:
        return bool(self._task) and not self._ended.is_set()

    def retry_now(self) -> None:
        """If the watch can't list, cut its next wait short."""
        if self._listed_at is None:
            self._loop.soon(self._woken.set)

    def _on_end(self, task: Future[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("a watch has ended", scope=str(self._scope), exc_info=error)
        self._ended.set()

    async def _run(self) -> None:
        wait, broken_since = _FIRST_WAIT, time.monotonic()
        while not self._is_stopped:
            longest, least = _LONGEST_WAIT, 0.0
            try:
                await self._list_and_watch()
            except ApiError as error:
                if error.code != 410:
                    least = error.retry_after
                    longest = _LONGEST_WAIT_WHEN_REFUSED if error.code in (403, 404) else longest
                    self._listener.failed(error)
            except Problem as error:
                self._listener.failed(error)
            except Exception as error:
                log.exception("a watch broke", scope=str(self._scope))
                self._listener.failed(Problem(f"the watch broke with {type(error).__name__}; see the log"))
            finally:
                if self._stream:
                    self._stream.close()
            now, listed_at, self._listed_at = time.monotonic(), self._listed_at, None
            if listed_at is not None and now - listed_at > _LONGEST_WAIT:
                wait, broken_since = _FIRST_WAIT, now
            else:
                backs_off = self._backs_off and listed_at is None
                wait = min(wait * 2, max(longest, backoff_after(now - broken_since) if backs_off else 0))
            await asyncio.sleep(least)
            # Each list wakes the cluster's other watches. Two that break just after listing would keep each other busy.
            ends_wait = self._woken if listed_at is None else asyncio.Event()
            if not await is_set_within(ends_wait, wait * random.uniform(0.5, 1) - least) and self._backs_off:
                await is_set_within(ends_wait, _retries.reserve())
            self._woken.clear()

    async def _list_and_watch(self) -> None:
        stream, version = await self._loop.call(self._list)
        while True:
            opened = time.monotonic()
            version = await self._deliver(stream, version)
            if not stream.has_ended:
                stream.close()
                await self._pause()
            elif time.monotonic() - opened < 1:
                await asyncio.sleep(_FIRST_WAIT)
            stream = await self._loop.call(partial(self._open, version))

    def _list(self) -> tuple[Stream, str]:
        present: set[ObjectKey] = set()
        connection = self._connect()
        for page in Client(connection).pages(self._scope, whole=bool(self._extract)):
            if self._is_stopped:
                raise Problem("the watch was stopped")
            version = version_of(page)
            for event in map(self._event, page["items"]):
                present.add(event.object_key)
                self._listener.on_event(event)
        stream = self._open(version, connection)
        self._listed_at = time.monotonic()
        self._listener.listed(present)
        return stream, version

    def _open(self, version: str, connection: Connection | None = None) -> Stream:
        query: dict[str, str | int] = {
            **self._scope.query,
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": self._timeout,
        }
        accept = JSON if self._extract else METADATA
        connection = connection or self._connect()
        # The server promises no bookmarks. The only sign of a dead connection is that the watch outlasts its timeout.
        stream = self._stream = connection.stream(self._scope.path, query, accept, self._timeout * 1.05 + 2)
        if self._is_stopped:  # The coroutine may have ended without seeing this stream.
            self._loop.soon(stream.close)
        return stream

    async def _deliver(self, stream: Stream, version: str) -> str:
        """Until the stream ends, or it is time for a pause. Returns the version to resume from."""
        count, counted_since = 0, time.monotonic()
        while not stream.has_ended:
            events = stream.read()
            for event in events:
                item = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(item.get("code", 500), item)
                version = version_of(item)
                if event["type"] != "BOOKMARK":
                    self._listener.on_event(self._event(item, gone=event["type"] == "DELETED"))
            if (now := time.monotonic()) - counted_since > 1:
                count, counted_since = 0, now
            count += len(events)
            if stream.has_ended or not stream.is_drained:
                await asyncio.sleep(0)
            elif count >= _BURST and now >= self._may_pause_at:  # Only once it has caught up, so it never falls behind.
                if await self._should_pause():
                    break
                count = 0
            elif not await self._loop.is_readable(stream.fileno(), stream.silence):
                stream.give_up()
        return version

    async def _should_pause(self) -> bool:
        """An answer that is slow to come is a no, since no event is read meanwhile."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                return self._is_writing is not None and await self._loop.call(self._is_writing)
        return False

    async def _pause(self) -> None:
        until = time.monotonic() + _LONGEST_PAUSE
        await asyncio.sleep(_PAUSE_STEP)
        while time.monotonic() < until and await self._should_pause():
            await asyncio.sleep(_PAUSE_STEP)
        self._may_pause_at = time.monotonic() + _BETWEEN_PAUSES

    def _event(self, item: Object, *, gone: bool = False) -> WatchEvent:
        event = WatchEvent.of(item, gone=gone)
        if not self._extract:
            return event
        return replace(event, labels={}, annotations={}, facts=self._extract(self._scope.kind, item))
