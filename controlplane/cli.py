"""The `mirrorplane` command. Any failure that a person can mend is one line on standard error, and exit status 1."""

import os
import sys
from importlib.metadata import version

from controlplane.errors import Problem, did_you_mean

COMMANDS = {
    "serve": "run the web UI, the API, the watcher, a worker and beat in one process",
    "demo": "try mirrorplane on real local clusters with sample content",
    "status": "show what is wrong, if anything",
    "apply": "create or change documents from YAML or JSON",
    "delete": "delete a document",
    "export": "print every document, ready for apply",
    "token": "print a new API token",
    "migrate": "bring the database up to date",
    "release": "take mirrorplane's finalizer off every source, before an uninstall",
}


def main() -> None:
    try:
        _run(*sys.argv[1:])
    except Problem as problem:
        from controlplane.logs import one_line

        sys.exit(f"mirrorplane: {one_line(str(problem))}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(name: str = "--help", *arguments: str) -> None:
    if name in ("-h", "--help", "help") and not arguments:
        print("usage: mirrorplane COMMAND [--help]\n")
        print("\n".join(f"  {command:9}{summary}" for command, summary in COMMANDS.items()))
    elif name == "--version":
        print(version("mirrorplane"))
    elif name == "demo":
        # The demo has settings and a data folder of its own, so it never loads the user's.
        from controlplane.demo.command import run

        run(arguments)
    else:
        _run_in_django(name, arguments)


def _run_in_django(name: str, arguments: tuple[str, ...]) -> None:
    import django
    from django.core import management
    from django.db import OperationalError

    os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
    django.setup()
    if name != "help" and name not in management.get_commands():
        raise Problem(f'there is no command "{name}"{did_you_mean(name, COMMANDS) or "; see mirrorplane --help"}')
    try:
        management.execute_from_command_line(["mirrorplane", name, *arguments])
    except OperationalError as error:
        cause = str(error).partition("\n")[0]
        raise Problem(f"the database can't be used ({cause}); check MIRRORPLANE_DATABASE_URL or _DATA_DIR") from None
