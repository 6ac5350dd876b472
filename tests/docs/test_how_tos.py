"""The commands of some how-tos, typed into a shell beside a real hub, print what the page says."""

import os
import shlex
import subprocess
from functools import partial

import pytest

from controlplane.binaries import tool
from tests.docs.pages import DOCS, code_blocks
from tests.docs.test_tutorial import follow

HOW_TOS = [
    page
    for page in sorted((DOCS / "how-to").glob("*.md"))
    if page.stem in ("pull-secret", "stop-mass-deletions", "rotate-a-secret", "wildcard-certificate")
]


def run(plane, folder, command):
    env = plane.env | {
        "PATH": f"{tool('kubectl').parent}{os.pathsep}{plane.env['PATH']}",
        "KUBECACHEDIR": str(folder / "kubectl"),
    }
    script = f'mirrorplane() {{ {shlex.join(map(str, plane.command))} "$@"; }}\n{command}'
    done = subprocess.run(["/bin/sh", "-c", script], env=env, cwd=folder, capture_output=True, text=True, timeout=180)
    return done.stdout + done.stderr + ("" if done.returncode == 0 else f"exit status {done.returncode}\n")


@pytest.mark.parametrize("page", HOW_TOS, ids=lambda page: page.stem)
def test_a_how_to_prints_what_it_says(page, plane, tmp_path):
    """A YAML block whose first line is `# NAME` is saved under that name."""
    for text in code_blocks(page, "yaml"):
        if text.startswith("# "):
            (tmp_path / text.partition("\n")[0].removeprefix("# ")).write_text(text)
    follow(page, partial(run, plane, tmp_path))
