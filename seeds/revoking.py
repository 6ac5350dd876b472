"""`release --seeds`: removing our access from every seed, and leaving all else on them as it is."""

from collections.abc import Callable

from controlplane.clusters.credentials import Credentials
from controlplane.clusters.hub import hub_uid
from controlplane.console import audit
from controlplane.errors import Problem
from controlplane.kube.client import Client, Scope
from controlplane.kube.objects import SECRET, Place, place_of
from controlplane.names import SYSTEM_NAMESPACE
from seeds.access import Access
from seeds.watches import KEPT


def revoke_all(hub: Client, say: Callable[[str], None], **_: object) -> list[str]:
    """By the Secrets in the hub, which know of seeds that a database may have lost."""
    failures = []
    for place in [place_of(item) for item in hub.metadata(Scope(SECRET, SYSTEM_NAMESPACE, selector=KEPT))]:
        seed = place.name.removesuffix("-import")
        try:
            _revoke(hub, place)
        except Problem as problem:
            failures.append(f"the seed {seed} keeps our ServiceAccount: {problem}")
        else:
            audit.record(audit.COMMAND_LINE, "release", f"seed {seed}")
            say(f"removed our access from the seed {seed}")
    return failures


def _revoke(hub: Client, place: Place) -> None:
    if secret := hub.get(SECRET, place):
        credentials = Credentials.from_secret(secret)
        Access(Client(credentials.connect()), hub_uid()).revoke(credentials)
        hub.delete(SECRET, place, uid=secret["metadata"]["uid"])
