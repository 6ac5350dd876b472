"""The commands with a URL and a token, against a running server."""

import json

import pytest

from tests.documents.pipeline import Pipeline
from tests.documents.samples import declared, policy, write
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def pipeline(plane):
    return Pipeline(plane)


def test_a_pipeline_previews_applies_and_prunes_a_mirror(hub, plane, pipeline, prefix):
    home, target = hub.namespaces(f"{prefix}-home", f"{prefix}-a")
    hub.secret(home, "tls", {"k": "1"})
    source = declared(prefix, source={"kind": "Secret.v1", "namespace": home, "name": "tls"}, targetNamespaces=target)
    folder = write(plane.folder / prefix, {"policy.yaml": policy(prefix), "source.yaml": source})
    sync = ("apply", "-f", folder, "--set", prefix, "--prune")

    preview = pipeline.output(*sync, "--dry-run")
    assert f"  create  Secret.v1 {target}/tls  hub" in preview
    assert preview == plane.output(*sync, "--dry-run")

    pipeline.output(*sync)
    eventually(lambda: hub.data(target, "tls") == {"k": "1"})

    (folder / "source.yaml").unlink()
    assert pipeline.output(*sync) == f"MirrorPolicy {prefix} unchanged\nMirrorSource {prefix} deleted\n"
    eventually(lambda: not hub.data(target, "tls"))
    assert plane.one("events", action="delete")["actor"] == "tests"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["export"], 0),
        (["apply", "-f", "bad.yaml"], 1),
        (["delete", "policies", "default", "--dry-run", "-o", "json"], 0),
    ],
)
def test_a_command_prints_the_same_with_and_without_a_server(plane, pipeline, arguments, status):
    write(plane.folder, {"bad.yaml": policy("b", alowAdopt="é")})
    remote, local = pipeline.run(*arguments), plane.run(*arguments)
    assert (remote.returncode, remote.stdout, remote.stderr) == (status, local.stdout, local.stderr)


def test_more_than_one_request_may_carry_is_applied_by_one_command(plane, pipeline):
    notes = {"annotations": {"note": "x" * 9 * 2**20}}
    bulky = [policy(name) | {"metadata": {"name": name, **notes}} for name in ("big-1", "big-2")]
    done = pipeline.run("apply", "-f", "-", stdin=json.dumps(bulky))
    assert done.stdout == "MirrorPolicy big-1 created\nMirrorPolicy big-2 created\n"
    assert done.stderr == "2 documents go in 2 parts\n"
    for name in ("big-1", "big-2"):
        pipeline.output("delete", "MirrorPolicy", name)


def test_a_viewer_sees_the_status_but_neither_exports_nor_changes(plane, pipeline):
    viewer = {"MIRRORPLANE_TOKEN": plane.output("token", "viewer", "--role", "viewer")}
    assert json.loads(pipeline.output("status", "-o", "json", **viewer))["watching"]
    for arguments in (["export"], ["delete", "policies", "default"], ["apply", "-f", "-"]):
        done = pipeline.run(*arguments, stdin=json.dumps(policy("b")), **viewer)
        assert (done.returncode, done.stdout) == (1, "")
        assert "the role admin" in done.stderr


def test_a_wrong_token_is_one_line_that_does_not_repeat_it(plane, pipeline):
    done = pipeline.run("status", MIRRORPLANE_TOKEN="mpt_guess")
    [line] = done.stderr.splitlines()
    assert line.startswith(f"mirrorplane: {plane.url} refuses MIRRORPLANE_TOKEN: ")
    assert "mpt_guess" not in line


@pytest.mark.parametrize(
    ("query", "body", "status"),
    [
        ("dryrun=true", policy("b"), 400),
        ("dry_run=maybe", policy("b"), 400),
        ("prune=true", policy("b"), 400),
        ("set=git&prune=true", "", 400),
        ("", lambda: json.dumps(policy("b")).ljust(16 * 2**20 + 1), 413),
    ],
)
def test_the_api_refuses_an_ambiguous_or_oversized_apply(plane, query, body, status):
    assert plane.http("POST", f"/api/v1/apply/?{query}", body() if callable(body) else body).status == status
    assert not plane.list("policies", name="b")


def test_preview_makes_no_database_and_with_a_url_goes_by_the_servers_documents(hub, plane, pipeline, prefix):
    home, target = hub.namespaces(f"{prefix}-home", f"{prefix}-a")
    hub.secret(home, "tls", {"k": "1"})
    hub.secret(target, "tls", {"k": "taken"})
    plane.apply(
        declared(prefix, source={"kind": "Secret.v1", "namespace": home, "name": "tls"}, targetNamespaces=target)
    )
    (laptop := plane.folder / "laptop").mkdir()
    env = {"MIRRORPLANE_DATA_DIR": "", "MIRRORPLANE_DATABASE_URL": ""}
    env |= dict.fromkeys(("HOME", "XDG_DATA_HOME", "TMPDIR"), str(laptop))

    alone = plane.output("preview", env=env)
    server = {"MIRRORPLANE_URL": plane.url, "MIRRORPLANE_TOKEN": plane.token}
    remote = plane.output("preview", env=env | server)

    assert target not in alone
    assert ["conflict", "Secret.v1", f"{target}/tls"] in [line.split()[:3] for line in remote.splitlines()]
    assert (list(laptop.iterdir()), "Mirrors on seeds are left out" in remote) == ([], True)
    assert "not the documents of MIRRORPLANE_URL" in plane.output("preview", env=server)
    plane.api("DELETE", f"mirror-sources/{prefix}/")
