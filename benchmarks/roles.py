"""What each way of running costs: a fan-out's time, and each process's CPU and memory at rest. Linux only."""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from controlplane.kube.client import METADATA, Scope
from controlplane.kube.objects import SECRET, version_of
from tests.support.kube import Kube, encoded
from tests.support.plane import Plane
from tests.support.site import Site
from tests.support.waiting import eventually

IDLE_SECONDS = 20


def fan_out(hub, name, count):
    """Seconds from making a source, and from changing it, until a watch has seen every mirror follow."""
    scope = Scope(SECRET, name=name, selector="mirrorplane.io/mirror=true")
    query = scope.query | {"watch": "true", "resourceVersion": version_of(next(hub.client.pages(scope)))}
    events = iter(hub.client.connection.stream(scope.path, query, METADATA, 300))
    marks = {
        "labels": {"mirrorplane.io/enabled": "true"},
        "annotations": {"mirrorplane.io/target-namespaces": "team-*"},
    }
    for change in (
        lambda: hub.secret("origin", name, {"k": "1"}, **marks),
        lambda: hub.patch(SECRET, "origin", name, data=encoded({"k": "2"})),
    ):
        hub.wait_for_silence()
        started = time.monotonic()
        change()
        for _ in range(count):
            next(events)
        yield time.monotonic() - started
    hub.delete(SECRET, "origin", name)
    eventually(lambda: not hub.get(SECRET, "origin", name), 300)


def usage(process):
    """CPU seconds and proportional MiB of a process and its children."""
    pid = process.child.pid
    folders = [
        Path("/proc", each) for each in (str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    ]
    ticks = sum(int(n) for folder in folders for n in (folder / "stat").read_text().rpartition(")")[2].split()[11:13])
    kib = sum(int((folder / "smaps_rollup").read_text().partition("Pss:")[2].split()[0]) for folder in folders)
    return ticks / os.sysconf("SC_CLK_TCK"), kib / 1024


def report_rest(processes):
    before = {name: usage(process)[0] for name, process in processes.items()}
    time.sleep(IDLE_SECONDS)
    for name, process in processes.items():
        cpu, mib = usage(process)
        print(f"{name:8} at rest: {(cpu - before[name]) / IDLE_SECONDS:6.1%} of a core, {mib:4.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--namespaces", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hubs = {way: stack.enter_context(Kube(home / f"{way}-hub")) for way in ("embedded", "apart")}
        for way, hub in hubs.items():
            (home / way).mkdir()
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(hub.namespaces, ["origin", *(f"team-{n}" for n in range(options.namespaces))]))
        plane = stack.enter_context(Plane(hubs["embedded"], home / "embedded"))
        site = stack.enter_context(Site(hubs["apart"], home / "apart"))
        site.start("web", "watch", "worker", "beat")
        times = {way: [] for way in hubs}
        for number in range(options.rounds):  # In turns, so that both meet the same load.
            for way, hub in hubs.items():
                times[way].append(list(fan_out(hub, f"s{number}", options.namespaces)))
        for index, step in enumerate(("create", "update")):
            embedded, apart = (statistics.median(pair[index] for pair in times[way]) for way in hubs)
            print(f"{step}: {embedded:.2f} s embedded, {apart:.2f} s apart, {apart / embedded:.2f} times as long")
        report_rest({"serve": plane.process, **site.processes})


if __name__ == "__main__":
    main()
