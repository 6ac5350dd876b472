"""`mirrorplane serve`: its first start, its stop, and each way that it refuses to start."""

import resource
import signal
import socket
import sqlite3
from contextlib import closing

import pytest

from controlplane.kube.objects import SECRET, Kind
from controlplane.sandbox.process import free_port
from tests.support.kube import encoded
from tests.support.plane import Plane
from tests.support.waiting import eventually

SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", plural="serviceaccounts")


def sql(plane, statement):
    with closing(sqlite3.connect(plane.data_dir / "mirrorplane.sqlite3", timeout=60)) as database, database:
        return database.execute(statement).fetchall()


def refusal(plane, bind="127.0.0.1:0", **env):
    return plane.error("serve", "--bind", bind, env={name: str(value) for name, value in env.items()})


@pytest.fixture(scope="module")
def stopped(hub, tmp_path_factory):
    """An installation that doesn't serve. It starts afresh, so that what an import prints counts as a line too."""
    return Plane(hub, tmp_path_factory.mktemp("stopped"), forked=False)


def test_the_first_start_makes_an_admin_and_keeps_its_secrets_private(plane):
    password = plane.data_dir / "admin-password"
    assert str(password) in plane.log
    assert password.read_text().strip() not in plane.log
    for name in ("admin-password", "secret-key", "mirrorplane.sqlite3"):
        assert (plane.data_dir / name).stat().st_mode & 0o777 == 0o600


def test_only_the_probes_are_open(plane):
    statuses = {path: plane.http("GET", path, token=None).status for path in ("/healthz", "/readyz", "/metrics")}
    assert statuses == {"/healthz": 200, "/readyz": 200, "/metrics": 401}
    eventually(lambda: b"mirrorplane_reconcile_duration_seconds_count" in plane.http("GET", "/metrics").data)


def test_each_role_has_a_heartbeat(plane):
    eventually(lambda: sorted(sql(plane, "SELECT role FROM engine_presence")) == [("beat",), ("watcher",), ("worker",)])


def test_a_second_serve_on_one_data_folder_is_refused(plane):
    assert "another mirrorplane runs on the data folder" in refusal(plane)


def test_sigterm_ends_it_cleanly_and_a_start_waits_for_no_old_lease(hub, plane, prefix):
    home, target = hub.namespaces(f"{prefix}-home", f"{prefix}-a")
    options = {"mirrorplane.io/target-namespaces": target}
    hub.secret(home, "s", {"k": "1"}, labels={"mirrorplane.io/enabled": "true"}, annotations=options)
    eventually(lambda: hub.data(target, "s"))

    assert plane.stop(signal.SIGTERM) == 0
    assert sorted(file.name for file in plane.folder.iterdir()) == ["data", "serve.log"]
    sql(plane, "UPDATE mirrors_fanout SET lease = 'killed', lease_until = '2999-01-01 00:00:00'")
    hub.patch(SECRET, home, "s", data=encoded({"k": "2"}))
    plane.start()

    eventually(lambda: hub.data(target, "s") == {"k": "2"})
    assert plane.log.count("Created the user admin") == 1


def test_a_disk_that_takes_no_write_fails_readiness_and_status_until_it_does_again(hub, plane, prefix):
    home, target = hub.namespaces(f"{prefix}-home", f"{prefix}-a")
    options = {"mirrorplane.io/target-namespaces": target}
    remote, pid = {"MIRRORPLANE_URL": plane.url, "MIRRORPLANE_TOKEN": plane.token}, plane.process.child.pid

    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    try:
        hub.secret(home, "s", {"k": "1"}, labels={"mirrorplane.io/enabled": "true"}, annotations=options)
        eventually(lambda: plane.http("GET", "/readyz").data == b"database: it can't be written\n")
        status = plane.run("status", env=remote)
        assert status.returncode == 1
        assert "stall of the database  unwritable  it can't be written (disk I/O error)" in status.stdout
        assert b'mirrorplane_stalls{state="unwritable"} 1.0' in plane.http("GET", "/metrics").data
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)

    eventually(lambda: hub.data(target, "s") == {"k": "1"})


def test_no_kubeconfig_is_one_line(stopped, tmp_path):
    assert "no kubeconfig: set KUBECONFIG" in refusal(stopped, KUBECONFIG="", HOME=tmp_path)


def test_an_unreachable_hub_is_one_line(hub, stopped):
    line = refusal(stopped, KUBECONFIG=hub.kubeconfig_with("closed", port=free_port()))
    assert "the hub is unreachable at https://127.0.0.1" in line


def test_missing_rbac_is_one_line(hub, stopped):
    hub.create(SERVICE_ACCOUNT, "default", "powerless")
    line = refusal(stopped, KUBECONFIG=hub.kubeconfig_with("powerless", token=hub.token_for("default", "powerless")))
    assert "missing RBAC" in line
    assert "docs/how-to/own-cluster.md" in line


def test_a_port_in_use_is_one_line(stopped):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = refusal(stopped, bind=f"127.0.0.1:{taken.getsockname()[1]}")
    assert "address already in use; choose another with --bind" in line


def test_a_bad_setting_or_argument_is_one_line(stopped):
    assert 'MIRRORPLANE_RESYNC_PERIOD: "10" is not a duration' in refusal(stopped, MIRRORPLANE_RESYNC_PERIOD=10)
    assert '"8000" is not HOST:PORT' in refusal(stopped, bind="8000")


def test_another_hub_is_one_line(plane):
    plane.stop()
    sql(plane, "UPDATE clusters_cluster SET uid = 'another'")
    assert "this database belongs to another hub" in refusal(plane)
