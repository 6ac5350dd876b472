import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from controlplane.threads import CachedThreads, use_batch_scheduling
from tests.support.waiting import PATIENCE, eventually


def policy_of_a_thread_that_asks():
    with ThreadPoolExecutor(1, initializer=use_batch_scheduling) as pool:
        return pool.submit(os.sched_getscheduler, 0).result()


def test_only_the_thread_that_asks_gets_batch_scheduling():
    usual = os.sched_getscheduler(0)
    assert policy_of_a_thread_that_asks() == os.SCHED_BATCH
    assert os.sched_getscheduler(0) == usual


def test_a_thread_runs_as_usual_where_the_system_refuses(monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    assert policy_of_a_thread_that_asks() == os.sched_getscheduler(0)


def test_jobs_that_block_hold_up_no_other_and_their_threads_end():
    threads, together, used = CachedThreads("blocking", 0.01), threading.Barrier(21), []
    for _ in range(20):
        threads.submit(lambda: (used.append(threading.current_thread()), together.wait(PATIENCE)))

    together.wait(PATIENCE)
    assert len(set(used)) == 20
    eventually(lambda: not any(thread.is_alive() for thread in used))


def test_an_idle_thread_takes_the_next_job():
    def is_reused():
        threads.submit(lambda: used.put(threading.current_thread()))
        seen.append(used.get(timeout=PATIENCE))
        return len(set(seen)) < len(seen)

    threads, used, seen = CachedThreads("reused", 1), queue.Queue(), []
    eventually(is_reused)


def test_no_job_is_lost_to_a_thread_that_is_ending():
    threads, done = CachedThreads("ending", 0.00001), queue.Queue()
    for number in range(2000):
        threads.submit(lambda number=number: done.put(number))
        assert done.get(timeout=PATIENCE) == number


def test_threads_share_one_heap_unless_the_environment_says_otherwise():
    def heaps(**env):
        program = """
import ctypes, threading
from controlplane.threads import share_one_heap
share_one_heap()
thread = threading.Thread(target=bytearray, args=[10_000])
thread.start()
thread.join()
ctypes.CDLL(None).malloc_stats()
"""
        env = {name: value for name, value in os.environ.items() if name != "MALLOC_ARENA_MAX"} | env
        return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True).stderr.count(b"Arena ")

    assert (heaps(), heaps(MALLOC_ARENA_MAX="4")) == (1, 2)
