"""What an admin can do to a discovered cluster. Each action runs under the DECISIONS lock."""

from controlplane.actions import Action, Conflict, Consequence, Expectation, NothingToDo
from controlplane.console.models import Role
from controlplane.documents.consequences import consequence_of
from controlplane.engine.workqueue.queue import mark_due
from controlplane.kube.objects import Object
from seeds.digests import keyed
from seeds.discovery import following
from seeds.events.discovery import look_again
from seeds.models import DiscoveredCluster
from seeds.rules.discovery.standing import DiscoveryState


def labels_id(row: DiscoveredCluster) -> str:
    return keyed(sorted(row.labels.items()))[:12]


def _held_document(row: DiscoveredCluster) -> Object:
    if row.state != DiscoveryState.HELD or not (document := following.documents_for([row]).get(row)):
        raise NothingToDo(f"no labels of {row} are held")
    return document


def _approve(row: DiscoveredCluster, shown: str | None = None) -> None:
    if shown not in (None, labels_id(row)):
        raise Conflict(f"the labels of {row} have changed since they were shown; look again")
    following.apply([_held_document(row)], confirmed=True)
    following.record(row, DiscoveryState.FOLLOWING, "")


def _of_approval(row: DiscoveredCluster) -> Consequence:
    result = following.apply([_held_document(row)], dry_run=True, confirmed=True)
    return consequence_of(result.effects, result.warnings)


def _check_import(row: DiscoveredCluster) -> None:
    is_followed = row.state not in (DiscoveryState.SKIPPED, DiscoveryState.GONE)
    # A cluster that is `following` has a reason only if the import would refuse its credentials.
    is_refused = row.state == DiscoveryState.FOLLOWING and row.reason
    if is_refused or not (is_followed if row.seed else row.had_seed):
        raise Conflict(f"{row} can't be imported: {row.reason}")
    # Only credentials that the import accepts get a digest. Any others would leave a working seed `not-imported`.
    if row.seed and not row.endpoint_digest:
        raise Conflict(f"{row} has credentials that an import refuses; run `mirrorplane seed add {row.seed}`")
    if row.seed and row.seed.keeps_credentials:
        raise Conflict(f"the seed {row.seed} has a token of your choice; run `mirrorplane seed add --keep-credentials`")


def _import(row: DiscoveredCluster) -> None:
    if row.seed:
        row.import_again()
        mark_due(row.seed)
    else:
        row.update(had_seed=False, cluster_uid=None)
        look_again()


ACTIONS = (
    Action[DiscoveredCluster](
        "approve",
        "Give the seed its new labels, as `apply --yes` would, and remove what no longer selects it.",
        _approve,
        role=Role.ADMIN,
        drastic=True,
        expectation=Expectation("labels", "labels:", labels_id, _approve),
        check=_held_document,
        consequence=_of_approval,
        bulk_limit=100,
    ),
    Action[DiscoveredCluster](
        "import",
        "Import its seed again with the discovered credentials. If that seed was deleted, make a new one.",
        _import,
        role=Role.ADMIN,
        check=_check_import,
    ),
)
