import argparse
from collections import Counter

from django.db import transaction

from controlplane.clusters import connections
from controlplane.clusters.hub import hub_uid, identify, verified_hub
from controlplane.console.management import base
from controlplane.documents.writing import as_yaml_stream
from controlplane.engine.db.locks import DECISIONS, exclusive
from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.text import counted, listed
from mirrors.preview.takeover import ABANDON, TakeoverPreview


class Command(base.Command):
    help = (
        "Show what `serve` would take over, create, change, delete and refuse, and the policies that it would need. "
        "It only reads from the hub. It fails if an existing copy would stop being updated."
    )

    def run(self, options: argparse.Namespace) -> None:
        preview = _preview()
        rows = [(line.action, line.kind, str(line.object_key), line.cluster, line.reason) for line in preview.lines]
        counts = Counter(line.action for line in preview.lines)
        if rows:
            self.table([("ACTION", "KIND", "OBJECT", "CLUSTER", "REASON"), *rows])
            self.say()
        self.say(", ".join(f"{action}: {number}" for action, number in sorted(counts.items())) or "Nothing to do.")
        for warning in preview.warnings:
            self.say(f"warning: {warning}")
        if preview.excluded:
            names = listed(sorted(preview.excluded))
            self.say(f"A policy excludes {names}, so no policy is printed for mirrors from or to there.")
        if needed := list(preview.needed_policies()):
            self.say()
            self.say("# Apply these policies to grant what is missing.")
            print(as_yaml_stream(needed), end="")
        if counts[ABANDON]:
            raise Problem(
                f"{counted(counts[ABANDON], 'existing object')} would stop being updated; see `{ABANDON}` above"
            )
        if preview.is_partial:
            raise Problem("a granted kind can't be listed, so its copies would not be updated; see the warning above")


def _preview() -> TakeoverPreview:
    client = Client(connections.hub())
    uid = identify(client)
    if hub_uid() in ("", uid):
        return TakeoverPreview(client, uid)
    # As at the first start, a former hub's database passes to this hub and any other is refused. That is then undone.
    with exclusive(DECISIONS):
        preview = TakeoverPreview(verified_hub(), uid)
        transaction.set_rollback(True)
    return preview
