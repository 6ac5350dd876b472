"""How long each page and list takes with 100,000 mirrors and 3,500 seeds.

The rows are written straight into a scratch SQLite database, and the requests go through all of Django in this process.
"""

import os
import statistics
import time
from unittest import mock

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.contrib import admin
from django.db import transaction
from django.test import Client

from controlplane.console.models import AuditEvent, Token, User
from controlplane.server import database
from controlplane.urls import router
from controlplane.web.admin.cells import page_url
from mirrors.models import Mirror
from seeds.models import ControllerInstallation, Rollout
from tests.console import world

SEEDS, REGISTRATIONS, RUNS = 3500, 3, 5


def fill():
    # No worker runs, so there is none to notify.
    with mock.patch("controlplane.engine.workqueue.queue.notify_workers"), transaction.atomic():
        world.fleet("seed", SEEDS, REGISTRATIONS)
        world.mirroring("narrow", 500, 100)
        world.cluster("hub", world.teams(1000))
        for number in range(10):
            tall = world.source(f"tall-{number}", ["hub", "seed-0"], world.teams(1000), troubled=True)
        wide = world.source("wide", [f"seed-{number}" for number in range(SEEDS)], world.teams(9), troubled=True)
        AuditEvent.objects.bulk_create(
            AuditEvent(actor="ops", action="sync", object=f"seed seed-{number % SEEDS}") for number in range(100_000)
        )
        Token.issue("ci", "viewer")
    return tall, wide


def addresses(tall, wide):
    rollout = Rollout.objects.get(state="awaiting-approval")
    yield from ("/admin/", "/metrics", "/api/v1/status/", *world.OTHER_PAGES)
    for model in admin.site._registry:
        yield page_url(model)
        if row := model.objects.order_by("pk").first():
            yield page_url(model, "change", row.pk)
    yield from (page_url(type(row), "change", row.pk) for row in (tall, wide, rollout))
    yield page_url(type(tall), "change", tall.pk, namespace="taem-7")
    for query in ("p=2000", "state=synced", "state=failed", "cluster=hub", f"source={wide.pk}", "q=team-99"):
        yield f"/admin/mirrors/mirror/?{query}"
    yield from (f"/admin/mirrors/mirror/?q={words}" for words in ("certs/wide", "seed-77", "exceeded quota"))
    yield from ("/admin/seeds/seed/?state=reachable", "/admin/seeds/controllerinstallation/?state=healthy")
    yield "/admin/console/auditevent/?q=seed-99"
    yield from (f"/api/v1/{route}/" for route, _, _ in router.registry)
    yield from (f"/api/v1/mirrors/?{query}" for query in ("page=1000", "state=synced", "cluster=hub", "name=wide"))
    yield f"/api/v1/rollouts/{rollout.pk}/"


def measure(client, url):
    """The medians of wall time and of CPU time, in ms. The two differ only on a busy machine."""
    wall, cpu = [], []
    for _ in range(RUNS):
        started, used = time.perf_counter(), time.process_time()
        assert client.get(url).status_code == 200, url
        wall.append(time.perf_counter() - started)
        cpu.append(time.process_time() - used)
    return statistics.median(wall) * 1000, statistics.median(cpu) * 1000


def main():
    database.migrate()
    sources, client = fill(), Client()
    client.force_login(User.objects.create(username="admin", role="admin"), "django.contrib.auth.backends.ModelBackend")
    print(
        f"{Mirror.objects.count():,} mirrors, {SEEDS:,} seeds, {ControllerInstallation.objects.count():,} installations"
    )
    results = sorted(((*measure(client, url), url) for url in addresses(*sources)), reverse=True)
    print("wall ms  CPU ms")
    for wall, cpu, url in results:
        print(f"{wall:7.0f} {cpu:7.0f}  {url}")


if __name__ == "__main__":
    main()
