import argparse
import sys

from controlplane.console.documents.exporting import export
from controlplane.console.management import base


class Command(base.Command):
    help = "Print every document as YAML that `apply` takes. The same documents give the same bytes."

    def run(self, options: argparse.Namespace) -> None:
        sys.stdout.buffer.write(export().encode())
