import argparse
import sys
import textwrap

from controlplane.console import audit
from controlplane.console.findings import overview
from controlplane.console.management import base
from controlplane.engine.locks import is_held
from controlplane.engine.watcher import Watcher

_MOST_OF_A_SORT = 20


class Command(base.Command):
    help = "Count things by state, and list what needs attention. Exits 1 if anything does."

    def run(self, options: argparse.Namespace) -> None:
        report = overview(_MOST_OF_A_SORT)
        self.table(
            [
                (noun, ", ".join(f"{number} {state}" for state, number in states.items() if number) or "none")
                for noun, states in report.counts.items()
            ]
        )
        if not is_held(Watcher.name):
            self.say("No watcher is running, so this is how things stood when one last did.")
        if report.total:
            self.say()
            rows = [(audit.describe(f.row), f.state, textwrap.shorten(f.cause, 300)) for f in report.findings]
            self.table([("NEEDS ATTENTION", "STATE", "CAUSE"), *rows])
            if more := report.total - len(rows):
                self.say(f"and {more} more")
            sys.exit(1)
