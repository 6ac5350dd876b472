"""A fleet of thousands of SIMULATED seeds, each with one mirror, under a real mirrorplane and a real hub."""

import argparse
import contextlib
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import django

from benchmarks import rig
from benchmarks.simulated_seeds import SimulatedSeeds
from controlplane.kube.objects import SECRET, version_of
from controlplane.names import SYSTEM_NAMESPACE
from tests.support.kube import encoded
from tests.support.plane import Plane
from tests.support.site import Site
from tests.support.waiting import eventually

IDLE_SECONDS = 20
POLICY = {"apiVersion": "mirrorplane.io/v1", "kind": "MirrorPolicy", "metadata": {"name": "default"}}
_SEEDS = "SELECT COUNT(*) FROM clusters_cluster WHERE name != 'hub' AND "
_WATCHES = "SELECT COUNT(*) FROM engine_watchstatus WHERE cluster != 'hub' AND problem = ''"
_WORK = " + ".join(
    f"(SELECT COUNT(*) FROM mirrors_{table} WHERE due_at IS NOT NULL OR lease != '')" for table in ("source", "fanout")
)


def write_credentials(hub, seeds, names):
    """Returns the version of each seed's Secret."""

    def write(name):
        data = {"server": seeds.url, "ca.crt": seeds.authority.certificate.read_text(), "token": name}
        return version_of(hub.create(SECRET, SYSTEM_NAMESPACE, f"{name}-import", data=encoded(data)))

    with ThreadPoolExecutor(8) as threads:
        return dict(zip(names, threads.map(write, names), strict=True))


def write_rows(env, versions):
    """The rows that an import leaves for mirroring. Django reads its settings once, so this needs a new process."""
    os.environ |= env | {"DJANGO_SETTINGS_MODULE": "controlplane.settings"}
    django.setup()
    from controlplane.clusters.models import Cluster
    from controlplane.clusters.namespaces import ALL_NAMESPACES, Namespaces
    from controlplane.engine.models import WatchRequest

    Cluster.objects.bulk_create(Cluster(name=name, uid=name, credentials_version=v) for name, v in versions.items())
    WatchRequest.objects.bulk_create(WatchRequest.of(name, Namespaces.on(name, ALL_NAMESPACES)) for name in versions)


class Fleet:
    def __init__(self, plane, processes, seeds, count):
        self.plane, self.processes, self.seeds, self.count = plane, processes, seeds, count

    def until(self, query, expected):
        eventually(lambda: time.sleep(0.2) or self.plane.query(query) == expected, rig.PATIENCE)

    def usage(self):
        return [sum(column) for column in zip(*map(rig.usage, self.processes.values()), strict=True)]

    @contextlib.contextmanager
    def timing(self, what):
        started, cpu = time.monotonic(), self.usage()[0]
        yield
        used, mib = self.usage()
        print(f"{what}: {time.monotonic() - started:.1f} s, {used - cpu:.1f} s of CPU; then {mib:.0f} MiB")

    def report_rest(self, when):
        cpu = self.usage()[0]
        time.sleep(IDLE_SECONDS)
        print(f"{when}: {(self.usage()[0] - cpu) / IDLE_SECONDS:.0%} of a core")

    def change(self, what, action):
        expected = self.seeds.writes.value + self.count
        with self.plane.hub.recording() as requests, self.timing(what):
            action()
            eventually(lambda: self.seeds.writes.value >= expected, rig.PATIENCE)
        reads = sum(request.verb == "get" and request.name == "everywhere" for request in requests)
        print(f"  reads of the source: {reads}")
        self.until(f"SELECT {_WORK}", 0)

    def edit(self, value):
        self.plane.hub.patch(SECRET, rig.HOME, "everywhere", data=encoded({"key": value * 1024}))


def measure(fleet, versions):
    plane, seeds, count = fleet.plane, fleet.seeds, fleet.count
    plane.apply(POLICY | {"spec": {"kinds": ["Secret.v1"], "targetClusters": "all"}})
    empty = fleet.usage()[1]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(write_rows, plane.env, versions).result()
    with fleet.timing("all connect"):
        fleet.until(_SEEDS + "synced", count)
    everywhere = {"mirrorplane.io/target-clusters": "all"}
    fleet.change("a new source", partial(rig.add_source, plane.hub, "everywhere", "default", annotations=everywhere))
    fleet.until(_WATCHES, 2 * count)
    fleet.report_rest("at rest")
    each = f"{(fleet.usage()[1] - empty) * 1024 / count:.0f} KiB, {seeds.sockets.value / count:.1f} connections"
    print(f"for each seed: {each}")
    fleet.change("one change", partial(fleet.edit, "b"))


def outage(fleet):
    seeds, count = fleet.seeds, fleet.count
    with fleet.timing("all go away, until that is known"):
        seeds.go_away()
        fleet.until(_SEEDS + "synced", 0)
    time.sleep(60)
    fleet.report_rest("after another minute")
    with fleet.timing("all come back"):
        seeds.come_back()
        fleet.until(_WATCHES, 2 * count)
        fleet.until(f"SELECT {_WORK}", 0)


def lose_a_watcher(fleet):
    held = "SELECT COUNT(*) FROM engine_clusterlease WHERE watcher_id = 0"
    fleet.until(held, fleet.count // 2)
    victim = fleet.plane.query("SELECT name FROM engine_watcherreplica WHERE slot = 1")
    fleet.plane.end(next(name for name, each in fleet.processes.items() if f" {each.child.pid})" in victim))
    with fleet.timing("a watcher is killed, until its seeds have moved"):
        fleet.until(held, fleet.count)
    with fleet.timing("and until they are all watched again"):
        fleet.until(_WATCHES, 2 * fleet.count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", type=int, nargs="*", default=[875, 3500], help="numbers of seeds for `serve`")
    parser.add_argument("--apart", type=int, nargs="*", default=[1750, 3500], help="the same, for two watchers")
    options = parser.parse_args()
    for layout, count in ((layout, count) for layout, counts in vars(options).items() for count in counts):
        print(f"-- {count} simulated seeds, {layout}")
        with (
            rig.scratch() as folder,
            rig.hub_with(folder, [SYSTEM_NAMESPACE]) as hub,
            SimulatedSeeds(folder / "seeds") as seeds,
            (Plane if layout == "serve" else Site)(hub, folder) as plane,
        ):
            if layout == "apart":
                plane.start("web", "watch", "watch-2", "worker", "beat")
            fleet = Fleet(plane, plane.processes if layout == "apart" else {"serve": plane.process}, seeds, count)
            measure(fleet, write_credentials(hub, seeds, rig.teams(count, "seed")))
            (outage if layout == "serve" else lose_a_watcher)(fleet)


if __name__ == "__main__":
    main()
