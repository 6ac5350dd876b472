"""Many namespaces made at once, each of which is a target of many sources."""

import argparse

from benchmarks import rig
from benchmarks.rig import FIRST, Stopwatch
from tests.support.plane import Plane


def one_round(hub, plane, sources, number, count):
    """The bare client makes as many namespaces, and then as many Secrets in them, while mirrorplane is stopped."""
    bare, plain, targeted = hub.bare, rig.teams(count, f"plain-{number}"), rig.teams(count, f"team-{number}")

    def by_hand():
        bare.add_namespaces(plain)
        bare.write("POST", sources, plain, FIRST)

    times = []
    for prepare, action in ((plane.stop, by_hand), (plane.start, lambda: bare.add_namespaces(targeted))):
        prepare()
        hub.wait_for_silence()
        with Stopwatch(hub) as stopwatch:
            times.insert(0, stopwatch.time(action, len(sources) * count))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--namespaces", type=int, default=1000)
    parser.add_argument("--sources", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sources = rig.teams(options.sources, "source")
    with rig.scratch() as folder, rig.hub_with(folder, []) as hub, Plane(hub, folder) as plane:
        for name in sources:
            rig.add_source(hub, name, "team-*")
        pairs = [one_round(hub, plane, sources, number, options.namespaces) for number in range(options.rounds)]
        rig.report_ratio(f"{options.namespaces} new namespaces, {options.sources} sources", pairs)


if __name__ == "__main__":
    main()
