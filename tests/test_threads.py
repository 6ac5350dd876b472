import queue
import threading

from controlplane.threads import CachedThreads
from tests.support.waiting import PATIENCE, eventually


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
