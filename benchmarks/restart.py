"""Many sources across many namespaces: memory, pages and a restart."""

import argparse
from functools import partial

from benchmarks import rig
from benchmarks.rig import Stopwatch, seconds_of, spread
from controlplane.kube.client import Scope
from controlplane.kube.objects import SECRET
from mirrors.rules.labels import MIRROR_SELECTOR
from tests.support.plane import Plane
from tests.support.waiting import eventually

LISTS = ("status/", "sources/", "mirrors/", "mirrors/?state=synced", "mirrors/?namespace=team-1", "mirrors/?page=100")
# A watch gets its status row only after every object that it listed has been compared with the database.
_CAUGHT_UP = """
    SELECT EXISTS (SELECT 1 FROM engine_watchstatus WHERE description LIKE '%mirror=true%' AND problem = '')
    AND NOT EXISTS (SELECT 1 FROM mirrors_fanout WHERE due_at IS NOT NULL OR lease != '')
    AND NOT EXISTS (SELECT 1 FROM mirrors_source WHERE due_at IS NOT NULL OR lease != '')
"""


def start_and_catch_up(plane):
    plane.start()
    eventually(partial(plane.query, _CAUGHT_UP), rig.PATIENCE)


def restarts(hub, plane, rounds):
    pairs, peaks = [], []
    with hub.recording() as requests:
        for _ in range(rounds):
            plane.stop()
            bare = seconds_of(lambda: all(hub.client.pages(Scope(SECRET, selector=MIRROR_SELECTOR))))
            pairs.append((seconds_of(start_and_catch_up, plane), bare))
            peaks.append(rig.peak_mib(plane.process))
    rig.report_ratio("a restart, from the start of the process", pairs)
    writes = [r for r in requests if r.verb not in ("get", "list") and r.resource != "selfsubjectaccessreviews"]
    print(f"writes: {len(writes)}; most memory: {max(peaks):.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--namespaces", type=int, default=1000)
    parser.add_argument("--sources", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sources, namespaces = rig.teams(options.sources, "source"), rig.teams(options.namespaces)
    with rig.scratch() as folder, rig.hub_with(folder, namespaces) as hub, Plane(hub, folder) as plane:
        with Stopwatch(hub) as stopwatch:
            count = len(sources) * len(namespaces)
            seconds = stopwatch.time(lambda: [rig.add_source(hub, name, "team-*") for name in sources], count)
        hub.wait_for_silence()
        print(f"{count} mirrors made in {seconds:.0f} s; most memory: {rig.peak_mib(plane.process):.0f} MiB")
        assert plane.token  # Issuing the token runs a command, which must not count towards a request's time.
        for route in LISTS:
            print(f"{route}: {spread((seconds_of(plane.api, 'GET', route) * 1000 for _ in range(5)), 0)} ms")
        restarts(hub, plane, options.rounds)


if __name__ == "__main__":
    main()
