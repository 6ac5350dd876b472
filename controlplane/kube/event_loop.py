"""One thread on which thousands of watches wait, for their sockets and for their next tries.

With a thread for each, an outage of a fleet wakes them all at once, and they spend their time contending for the GIL.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from controlplane.threads import CachedThreads, use_batch_scheduling

T = TypeVar("T")
# This many blocking calls run at once. One that takes longer than `_SLOW_SECONDS` is waiting for its server, and no
# longer counts. So clusters that hang can't hold up the others, and at least 320 calls start in each second.
_MOST_CALLS = 32
_SLOW_SECONDS = 0.1
# A large fleet renews many watches in each second, and starting a thread for each would be a third of that work.
_IDLE_SECONDS = 1


class EventLoop:
    """Its thread lasts as long as the process. `start` and `soon` are for any thread, the rest for its coroutines."""

    def __init__(self, name: str) -> None:
        self._threads = CachedThreads(f"{name}, connecting", _IDLE_SECONDS)
        self._loop = asyncio.new_event_loop()
        self._calls = asyncio.Semaphore(_MOST_CALLS)
        self._loop.call_soon(use_batch_scheduling)
        threading.Thread(target=self._loop.run_forever, name=name, daemon=True).start()

    def start(self, coroutine: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def soon(self, callback: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(callback)

    async def call(self, blocking: Callable[[], T]) -> T:
        """Run a function in another thread."""
        result = Future[T]()

        def run() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(blocking())
                except Exception as error:
                    result.set_exception(error)

        async with self._calls:
            self._threads.submit(run)
            done = asyncio.wrap_future(result)
            try:
                await asyncio.wait([done], timeout=_SLOW_SECONDS)
            except asyncio.CancelledError:
                done.cancel()
                raise
        return await done

    async def is_readable(self, descriptor: int, seconds: float | None) -> bool:
        readable = asyncio.Event()
        self._loop.add_reader(descriptor, readable.set)
        try:
            return await is_set_within(readable, seconds)
        finally:
            self._loop.remove_reader(descriptor)


async def is_set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


_loops: dict[str, EventLoop] = {}
_creating = threading.Lock()


def event_loop(name: str) -> EventLoop:
    """The process's loop of this name."""
    with _creating:
        if name not in _loops:
            _loops[name] = EventLoop(name)
        return _loops[name]
