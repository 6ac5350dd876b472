import argparse

from controlplane.console import audit
from controlplane.console.documents import applying, kinds
from controlplane.console.management import changes


class Command(changes.Command):
    help = "Delete a document."

    def declare(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("kind", metavar="KIND", help="such as MirrorPolicy, or policies as in the API")
        parser.add_argument("name", metavar="NAME")
        for option, meaning in kinds.REMOVAL_OPTIONS.items():
            parser.add_argument(f"--{option}", action="store_true", help=meaning)
        super().declare(parser)

    def run(self, options: argparse.Namespace) -> None:
        how = frozenset(option for option in kinds.REMOVAL_OPTIONS if getattr(options, option))
        kind = kinds.named(options.kind)
        self.show(
            applying.delete(kind, options.name, audit.COMMAND_LINE, how, dry_run=options.dry_run, confirmed=options.yes)
        )
