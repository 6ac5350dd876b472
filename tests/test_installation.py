"""The installed wheel has all that it needs. `make wheel-test` runs these, outside the checkout."""

import re
import signal
from pathlib import Path

from controlplane.sandbox.process import Process
from tests.support.plane import COMMAND, Plane
from tests.support.waiting import eventually


def test_serve_has_its_templates_and_static_files(plane):
    page = plane.http("GET", "/admin/login/", token=None)
    assert page.status == 200
    assert b'name="password"' in page.data
    files = set(re.findall(r'(?:href|src)="(/static/[^"]+)"', page.data.decode()))
    assert {plane.http("GET", file, token=None).status for file in files} == {200}


def test_the_demo_mirrors_its_samples_and_leaves_nothing_behind(tmp_path):
    plane = Plane(None, tmp_path)
    command = [*COMMAND, "demo", "--bind", f"127.0.0.1:{plane.port}"]
    demo = Process(command, tmp_path / "demo.log", env=plane.env, cwd=tmp_path)
    try:
        demo.wait_until(lambda: "Ctrl-C" in demo.log.read_text(), seconds=600)
        data_dir = Path(re.search(r"MIRRORPLANE_DATA_DIR=(\S+)", demo.log.read_text())[1])
        plane.env["MIRRORPLANE_DATA_DIR"] = str(data_dir)
        eventually(lambda: plane.one("mirrors", state="synced"))
    finally:
        status = demo.stop(signal.SIGTERM)

    assert (status, data_dir.exists(), plane.is_ready()) == (0, False, False)
