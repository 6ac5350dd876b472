import io
import sys
from dataclasses import dataclass

import pytest

from controlplane import cli


@dataclass
class Done:
    status: int
    out: str
    error: str


@pytest.fixture
def command(db, monkeypatch, capsys, tmp_path):
    """Runs `mirrorplane` in this process, on the test's database, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["mirrorplane", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            cli.main()
            code = 0
        except SystemExit as stop:
            code = stop.code
        out, error = capsys.readouterr()
        return Done(1, out, error + code) if isinstance(code, str) else Done(code, out, error)

    return run
