"""What a transform adds to a fan-out, and what unrelated Secrets add to memory under each dialect."""

import argparse
import json
from functools import partial

from benchmarks import rig
from benchmarks.rig import HOME, Stopwatch
from tests.support.plane import Plane
from tests.support.waiting import eventually

RULES = [
    {"path": "data.HOST", "template": '{{ replace .TargetNamespace "-" "_" | upper }}.db'},
    {"path": "data.LEVEL", "value": "error", "namespacePattern": "team-1*"},
    {"path": "data.ADMIN", "delete": True},
    {"path": "metadata.labels", "merge": {"tier": "backend"}},
]


def transforms(count, rounds):
    def fan_out(name, annotations=None):
        hub.wait_for_silence()
        with Stopwatch(hub, name) as stopwatch:
            return stopwatch.time(partial(rig.add_source, hub, name, "team-*", {"ADMIN": "x"}, annotations), count)

    transform = {"mirrorplane.io/transform": json.dumps({"rules": RULES})}
    with rig.scratch() as folder, rig.hub_with(folder, rig.teams(count)) as hub, Plane(hub, folder):
        fan_out("warm-up")
        pairs = [(fan_out(f"transformed-{n}", transform), fan_out(f"plain-{n}")) for n in range(rounds)]
    rig.report_ratio("a fan-out with four rules, against one with none", pairs)


def memory(count):
    def settled(dialects):
        with Plane(hub, folder, dialects=dialects) as plane:
            eventually(lambda: plane.one("kinds", name="Secret.v1").get("state") == "source-only", 300)
            hub.wait_for_silence()
            return rig.usage(plane.process)[1]

    with rig.scratch() as folder, rig.hub_with(folder, []) as hub:
        settled("mirrorplane")  # The first start also migrates, which takes memory of its own.
        empty = settled("mirrorplane")
        hub.bare.write("POST", rig.teams(count, "other"), [HOME], {"key": "x" * 20480})
        for dialects in ("mirrorplane,kubemirror", "mirrorplane,reflector"):
            print(f"{count} unrelated Secrets, {dialects}: {settled(dialects) - empty:+.1f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--namespaces", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--secrets", type=int, default=10_000)
    options = parser.parse_args()
    transforms(options.namespaces, options.rounds)
    memory(options.secrets)
