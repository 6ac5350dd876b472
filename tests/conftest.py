import gc
import importlib
import itertools
import os
import shutil

import hypothesis
import psycopg
import pytest
from django.apps import apps
from django.conf import settings

from controlplane.clusters import connections
from controlplane.sandbox.postgres import LocalPostgres
from controlplane.settings import environment
from mirrors.models import MirrorPolicy
from tests.support.kube import Kube
from tests.support.plane import Plane

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")
# Starting the demo is slow, so only `make wheel-test` does, on the installed wheel.
collect_ignore = [] if "TEST_COMMAND" in os.environ else ["test_installation.py"]
_numbers = itertools.count(1)


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no worker is left with one while the others have finished."""
    slow = {item.path for item in items if {"hub", "shared_clusters", "shell"} & {*item.fixturenames}}
    items.sort(key=lambda item: (item.path.parent.name != "production", item.path not in slow))


def pytest_collection_finish():
    """Collect garbage as rarely as the product does, and never walk the modules and tests that are now loaded."""
    gc.set_threshold(20_000)
    gc.freeze()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with LocalPostgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request, migrated):
    """The database of in-process tests is a copy of the migrated one too."""
    database = settings.DATABASES["default"]
    if settings.ON_POSTGRES:
        database.update(environment.postgres(request.getfixturevalue("postgres").url))
        database["TEST"]["TEMPLATE"] = migrated
    else:
        shutil.copy(migrated, database["TEST"]["NAME"])


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Django would delete the copy. It lies in a temporary folder, so no later run finds it."""
    return True


@pytest.fixture(autouse=True)
def _as_migrated(request):
    """A test with real transactions empties the database, so put back the policy that a migration creates."""
    if {"db", "transactional_db"} & {*request.fixturenames} or request.node.get_closest_marker("django_db"):
        request.getfixturevalue("db")
        if not MirrorPolicy.objects.exists():
            importlib.import_module("mirrors.migrations.0002_default_policy").create(apps, None)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A real API server for one test module. The module's tests avoid each other's names by using `prefix`."""
    with Kube(tmp_path_factory.mktemp("hub")) as cluster:
        yield cluster


def _new_database(postgres, template="template1"):
    name = f"plane_{next(_numbers)}"
    with psycopg.connect(postgres.url, autocommit=True) as session:
        session.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return f"{postgres.url.rpartition('/')[0]}/{name}"


@pytest.fixture(scope="session")
def migrated(request, tmp_path_factory):
    """The file of a migrated database, or its name in PostgreSQL. Copying it is much quicker than migrating another."""
    url = _new_database(request.getfixturevalue("postgres")) if settings.ON_POSTGRES else ""
    template = Plane(None, tmp_path_factory.mktemp("migrated"), database_url=url)
    template.output("migrate")
    return url.rpartition("/")[2] or template.data_dir / "mirrorplane.sqlite3"


@pytest.fixture(scope="module")
def make_plane(request, migrated, tmp_path_factory):
    """Makes a mirrorplane with a new database, not yet started. Keywords are MIRRORPLANE_* settings."""
    planes = []

    def make(hub, **chosen):
        if settings.ON_POSTGRES:
            chosen.setdefault("database_url", _new_database(request.getfixturevalue("postgres"), migrated))
        planes.append(plane := Plane(hub, tmp_path_factory.mktemp("plane"), **chosen))
        if not settings.ON_POSTGRES:
            plane.data_dir.mkdir(mode=0o700)
            shutil.copy(migrated, plane.data_dir)
        return plane

    yield make
    for plane in planes:
        plane.kill()


@pytest.fixture(scope="module")
def plane(hub, make_plane):
    """`mirrorplane serve` on `hub`, for one test module. It must log no traceback and no unwatched read."""
    with make_plane(hub) as running:
        yield running


@pytest.fixture
def hub_in_process(hub, monkeypatch):
    """Points this process at `hub`, for tests that run reconcilers and watchers themselves."""
    monkeypatch.setenv("KUBECONFIG", str(hub.kubeconfig("mirrorplane")))
    connections.hub.cache_clear()
    yield hub
    connections.hub.cache_clear()


@pytest.fixture
def prefix():
    """A unique start for the names of this test's namespaces and documents."""
    return f"t{next(_numbers)}"
