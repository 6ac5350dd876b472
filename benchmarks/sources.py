"""Many small sources: a new namespace that wants them all, a large apply, and a change during resyncs."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import rig
from benchmarks.rig import FIRST, HOME, Stopwatch, add_source, seconds_of, spread, teams
from controlplane.kube.objects import SECRET
from tests.mirrors.objects import document
from tests.support.kube import encoded
from tests.support.plane import Plane

SOURCES, ROUNDS, RESYNC_SECONDS = 100, 9, 40


def add_sources(hub, names, targets):
    with Stopwatch(hub) as stopwatch:
        stopwatch.time(lambda: [add_source(hub, name, targets) for name in names], len(names))


def new_namespaces(hub):
    def fill_barely(namespace):
        hub.namespaces(namespace)
        hub.bare.write("POST", names, [namespace], FIRST)

    names, pairs = teams(SOURCES, "source"), []
    add_sources(hub, names, "team-*")
    for number in range(ROUNDS):
        times = []
        for fill, namespace in ((hub.namespaces, f"team-new-{number}"), (fill_barely, f"bare-{number}")):
            hub.wait_for_silence(2)
            with Stopwatch(hub) as stopwatch:
                times.append(stopwatch.time(partial(fill, namespace), SOURCES, namespace))
        pairs.append(times)
    rig.report_ratio(f"a new namespace gets {SOURCES} mirrors", pairs)


def waits_during(hub, seconds):
    """The milliseconds that each of a series of changes takes to reach its one mirror."""
    waits, until = [], time.monotonic() + seconds
    with Stopwatch(hub, "single") as stopwatch:
        while time.monotonic() < until:
            edit = partial(hub.patch, SECRET, HOME, "single", data=encoded({"n": str(time.monotonic_ns())}))
            waits.append(stopwatch.time(edit) * 1000)
            time.sleep(0.25)
    return waits


def large_apply(hub, plane, count):
    names = teams(count, f"declared-{count}")
    hub.bare.write("POST", names, [HOME], FIRST)
    sources = ({"kind": "Secret.v1", "namespace": HOME, "name": name} for name in names)
    documents = [document("MirrorSource", each["name"], source=each, targetNamespaces=["only"]) for each in sources]
    waits, started = [], time.monotonic()
    with ThreadPoolExecutor(1) as background:
        applying = background.submit(seconds_of, plane.apply, *documents)
        while plane.query(f"SELECT COUNT(*) FROM mirrors_mirror WHERE name LIKE 'declared-{count}-%'") < count:
            waits += waits_during(hub, 1)
    print(
        f"applying {count} sources: {applying.result():.1f} s, and all mirrored in {time.monotonic() - started:.0f} s"
    )
    print(f"  another source's changes meanwhile: {spread(waits, 0)} ms")


def resyncs(hub):
    add_sources(hub, teams(3 * SOURCES, "source"), "only")
    time.sleep(RESYNC_SECONDS)
    counts = []
    for _ in range(RESYNC_SECONDS // 5):
        counts.append(len(hub.requests()))
        time.sleep(5)
    print(f"requests in each 5 s of a resync: {spread((b - a for a, b in itertools.pairwise(counts)), 0)}")
    print(f"  a change during resyncs: {spread(waits_during(hub, RESYNC_SECONDS / 2), 0)} ms")


def main():
    with rig.scratch() as folder, rig.hub_with(folder, ["team-0", "only"]) as hub, Plane(hub, folder) as plane:
        assert plane.token
        add_sources(hub, ["single"], "only")
        new_namespaces(hub)
        for count in (250, 1000):
            large_apply(hub, plane, count)
    period = f"{RESYNC_SECONDS}s"
    with rig.scratch() as folder, rig.hub_with(folder, ["only"]) as hub, Plane(hub, folder, resync_period=period):
        add_sources(hub, ["single"], "only")
        resyncs(hub)


if __name__ == "__main__":
    main()
