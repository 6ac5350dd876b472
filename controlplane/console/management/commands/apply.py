import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from controlplane.console import audit
from controlplane.console.documents import applying, reading
from controlplane.console.management import changes
from controlplane.errors import Problem

_SUFFIXES = (".yaml", ".yml", ".json")


class Command(changes.Command):
    help = "Create or change documents: all of them, or none."

    def declare(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "-f",
            "--filename",
            dest="paths",
            action="append",
            required=True,
            metavar="FILE|DIR|-",
            help="YAML or JSON; a folder is read with its subfolders; may be repeated",
        )
        super().declare(parser)

    def run(self, options: argparse.Namespace) -> None:
        try:
            entries = reading.read(file for path in options.paths for file in _files(path))
        except OSError as error:
            raise Problem(f"{error.filename}: {error.strerror}") from None
        self.show(applying.apply(entries, audit.COMMAND_LINE, dry_run=options.dry_run, confirmed=options.yes))


def _files(argument: str) -> Iterator[tuple[str, bytes]]:
    if argument == "-":
        yield "standard input", sys.stdin.buffer.read(reading.MOST_BYTES + 1)
        return
    path = Path(argument)
    for file in _documents_under(path) if path.is_dir() else [path]:
        with file.open("rb") as stream:
            yield str(file), stream.read(reading.MOST_BYTES + 1)


def _documents_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _documents_under(path)
        elif path.suffix.lower() in _SUFFIXES:
            yield path
