"""Watchers share the seeds: each seed has one watcher, and a lost watcher's seeds go to the others."""

import contextlib

import pytest

from controlplane.engine.db.locks import is_held, leader_lock
from controlplane.engine.models import ClusterLease, WatchStatus
from controlplane.engine.registry import register
from controlplane.engine.watching.dynamic import retry_watches, watcher_of
from controlplane.engine.watching.sharing import Share, lock_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_databases
SEEDS = {f"seed-{number}" for number in range(5)}


@pytest.fixture
def begun_anew(notified):
    clusters = []
    register(on_takeover=clusters.extend)
    return clusters


@contextlib.contextmanager
def watcher(slot):
    with leader_lock(lock_of(slot)) as hold:
        eventually(hold)
        share = Share(slot)
        share.join(f"watcher {slot}")
        yield share
    eventually(lambda: not is_held(lock_of(slot)))


def balance(share, wanted=SEEDS):
    return share.balance(wanted, len(share.live_replicas()))


def test_a_new_watcher_gets_its_share_only_once_the_other_has_released_it(begun_anew):
    with watcher(0) as first:
        assert balance(first) == (SEEDS, set())
        with watcher(1) as second:
            kept, leaving = balance(first)
            assert (len(kept), len(leaving), balance(second)) == (3, 2, (set(), set()))
            begun_anew.clear()

            first.release(leaving)

            assert (balance(second), balance(first)) == ((leaving, set()), (kept, set()))
            assert set(begun_anew) == leaving
            assert {watcher_of(seed) for seed in leaving} == {"watcher 1"}


def test_what_a_dead_watcher_knew_is_forgotten_and_its_seeds_move(begun_anew):
    with watcher(0) as first:
        with watcher(1) as second:
            (kept, _), (lost, _) = balance(first), balance(second)
            WatchStatus.objects.bulk_create(WatchStatus(key=seed, cluster=seed) for seed in SEEDS)
            begun_anew.clear()

        assert balance(first) == (SEEDS, set())
        assert set(begun_anew) == lost
        assert set(WatchStatus.objects.values_list("cluster", flat=True)) == kept


def test_a_watcher_inherits_nothing_from_the_last_one_in_its_slot(begun_anew):
    with watcher(0) as first:
        balance(first)
    begun_anew.clear()
    with watcher(0):
        assert (set(begun_anew), ClusterLease.objects.count()) == (SEEDS, 0)


def test_a_large_fleet_is_taken_in_steps_and_a_removed_seed_is_given_up(begun_anew):
    fleet = {f"seed-{number}" for number in range(250)}
    with watcher(0) as share:
        assert [len(balance(share, fleet)[0]) for _ in range(3)] == [100, 200, 250]
        assert balance(share) == (SEEDS, fleet - SEEDS)


def test_a_request_to_retry_reaches_the_seeds_watcher_once(begun_anew):
    with watcher(0) as share:
        balance(share)
        retry_watches("seed-1")
        assert share.live_replicas() == [(0, 5, 1)]
        assert (share.take_retries(), share.take_retries()) == (["seed-1"], [])
