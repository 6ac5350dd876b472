"""What the fleet costs: an idle seed, a satisfied gate, and a rollout's step at many seeds. Linux only."""

import argparse
import contextlib
import itertools
import os
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import django

from benchmarks.roles import usage
from tests.support import fleet
from tests.support.plane import Plane
from tests.support.waiting import eventually


def footprint(plane):
    """MiB, threads and sockets, once everything has come to rest."""
    plane.hub.wait_for_silence(5)
    process = Path("/proc", str(plane.process.child.pid))
    sockets = sum(str(file.readlink()).startswith("socket:") for file in (process / "fd").iterdir())
    return usage(plane.process)[1], len(list((process / "task").iterdir())), sockets


def real_seeds(home, count):
    names = [f"seed-{number}" for number in range(count + 1)]
    with contextlib.ExitStack() as stack:
        clusters = stack.enter_context(fleet.clusters(home, "hub", *names))
        plane = stack.enter_context(Plane(clusters["hub"], home))
        plane.apply(fleet.deployment("a"), fleet.registration("a"))
        footprints = []
        for joining in (names[:1], names[1:]):  # The first seed also pays for what all share.
            for name in joining:
                stack.enter_context(fleet.nodes(clusters[name]))
                fleet.join(plane, name, clusters[name], {"name": name})
                eventually(lambda name=name: fleet.holds(plane.one("controller-installations", seed=name), "Healthy"))
            footprints.append(footprint(plane))
        mib, threads, sockets = ((after - before) / count for before, after in zip(*footprints, strict=True))
        print(f"an idle seed with a release of two kinds: {mib:.1f} MiB, {threads:.1f} threads, {sockets:.1f} sockets")
        print(f"from the end of a soak to the next wave: {gate_seconds(plane, names[0]):.2f} s")


def gate_seconds(plane, canary):
    waves = [{"name": "canary", "seedSelector": {"matchLabels": {"name": canary}}, "soak": "3s"}]
    plane.apply(fleet.deployment("a", {"tag": "two"}), fleet.registration("a", rollout={"waves": waves}))
    ends = datetime.fromisoformat(eventually(lambda: plane.one("rollouts")["waiting_until"]))
    eventually(lambda: plane.one("rollouts")["wave"] != "canary")
    return time.time() - ends.timestamp()


def simulated_seeds(home, count):
    os.environ |= {"DJANGO_SETTINGS_MODULE": "controlplane.settings", "MIRRORPLANE_DATA_DIR": str(home / "simulated")}
    os.environ.pop("MIRRORPLANE_DATABASE_URL", None)
    os.environ.pop("MIRRORPLANE_BROKER_URL", None)
    django.setup()
    from django.db import transaction

    from controlplane.clusters.models import Cluster
    from controlplane.console import database
    from controlplane.console.documents import applying, reading
    from seeds import steering
    from seeds.models import ControllerRegistration, Seed

    database.migrate()
    rollout = {"waves": [{"name": "all", "maxParallel": "10%"}]}
    documents = itertools.chain(
        (fleet.seed(f"seed-{number}") for number in range(count)),
        [fleet.deployment("a"), fleet.registration("a", rollout=rollout)],
    )
    applying.apply([reading.Entry("", document) for document in documents], "benchmark")
    with transaction.atomic():
        for seed in Seed.objects.all():
            seed.update(cluster=Cluster.objects.create(name=seed.name, uid=seed.name, synced=True))
    for what in ("that starts a tenth of them", "that waits"):
        started = time.process_time()
        with transaction.atomic():
            steering.steer(ControllerRegistration.objects.get())
        print(f"{count} simulated seeds, a step {what}: {time.process_time() - started:.2f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=int, default=4)
    parser.add_argument("--simulated", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        real_seeds(Path(folder), options.real)
        simulated_seeds(Path(folder), options.simulated)
