"""What a transform adds to a fan-out, and what unrelated Secrets add to memory. Linux only."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.roles import usage
from controlplane.kube.client import METADATA, Scope
from controlplane.kube.objects import SECRET, version_of
from tests.support.kube import Kube
from tests.support.plane import Plane
from tests.support.waiting import eventually

RULES = [
    {"path": "data.HOST", "template": '{{ replace .TargetNamespace "-" "_" | upper }}.db'},
    {"path": "data.LEVEL", "value": "error", "namespacePattern": "team-1*"},
    {"path": "data.ADMIN", "delete": True},
    {"path": "metadata.labels", "merge": {"tier": "backend"}},
]


def fan_out(hub, plane, name, count, options):
    """Seconds, and the server's CPU seconds, from making a source until a watch has seen all its mirrors."""
    scope = Scope(SECRET, name=name, selector="mirrorplane.io/mirror=true")
    query = scope.query | {"watch": "true", "resourceVersion": version_of(next(hub.client.pages(scope)))}
    events = iter(hub.client.connection.stream(scope.path, query, METADATA, 300))
    annotations = {"mirrorplane.io/target-namespaces": "team-*"} | options
    hub.wait_for_silence()
    started, cpu = time.monotonic(), usage(plane.process)[0]
    hub.secret("origin", name, {"ADMIN": "x"}, labels={"mirrorplane.io/enabled": "true"}, annotations=annotations)
    for _ in range(count):
        next(events)
    return time.monotonic() - started, usage(plane.process)[0] - cpu


def transforms(hub, home, options):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hub.namespaces, (f"team-{n}" for n in range(options.namespaces))))
    ways = {"plain": {}, "transformed": {"mirrorplane.io/transform": json.dumps({"rules": RULES})}}
    results = {way: [] for way in ways}
    with Plane(hub, home) as plane:
        for number in range(options.rounds):  # In turns, so that both meet the same load.
            for way, chosen in ways.items():
                results[way].append(fan_out(hub, plane, f"{way}-{number}", options.namespaces, chosen))
    for index, measure in enumerate(("time", "CPU")):
        plain, transformed = (statistics.median(pair[index] for pair in results[way]) for way in ways)
        print(f"{measure}: {plain:.2f} s plain, {transformed:.2f} s transformed, {transformed / plain - 1:+.0%}")


def memory(hub, home, options):
    def settled(dialects):
        with Plane(hub, home, dialects=dialects) as plane:
            eventually(lambda: plane.one("kinds", name="Secret.v1").get("state") == "source-only", 300)
            hub.wait_for_silence()
            return usage(plane.process)[1]

    settled("mirrorplane")  # The first start also migrates, which takes memory of its own.
    empty = settled("mirrorplane")
    with ThreadPoolExecutor(8) as pool:
        all(pool.map(lambda n: bool(hub.secret("origin", f"other-{n}", {"k": "x" * 20480})), range(options.secrets)))
    for dialects in ("mirrorplane,kubemirror", "mirrorplane,reflector"):
        print(f"{dialects}: {settled(dialects) - empty:+.1f} MiB over {empty:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    measures = {"transforms": transforms, "memory": memory}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--namespaces", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--secrets", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, Kube(Path(home, "hub")) as hub:
        hub.namespaces("origin")
        measures[options.measure](hub, Path(home), options)


if __name__ == "__main__":
    main()
