"""Making many threads cheap, in processor time and in memory."""

import contextlib
import ctypes
import os
import platform
import sys

# From <malloc.h>.
_M_ARENA_MAX = -8


def use_batch_scheduling() -> None:
    """Tell Linux not to preempt other threads when data arrives for the calling thread.

    The thread would only find the GIL held and go back to sleep. In a fan-out, that is half of all context switches.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Some sandboxes forbid it, and then it is merely slower.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def share_one_heap() -> None:
    """Tell glibc not to give threads heaps of their own. Call this before any thread starts.

    Each heap keeps the memory that was freed in it, and under the GIL threads seldom allocate at the same time anyway.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
