"""What the commands that change documents share."""

import argparse

from controlplane.console.documents.applying import Result
from controlplane.console.management import base


class Command(base.Command):
    def declare(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="show what would happen, and change nothing")
        parser.add_argument("--yes", action="store_true", help="confirm a change that would otherwise be refused")

    def show(self, result: Result) -> None:
        for document in result.documents:
            self.say(f"{document.kind} {document.name} {document.result}{' (dry run)' if result.dry_run else ''}")
        self.table([("", effect.action, effect.object, effect.where, effect.reason) for effect in result.effects])
        for warning in result.warnings:
            self.say(f"warning: {warning}")
