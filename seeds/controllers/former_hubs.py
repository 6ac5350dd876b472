"""The ServiceAccount that a former hub made on a seed. A restored credentials Secret holds that account's token."""

from django.conf import settings

from controlplane.clusters.access import account_name
from controlplane.clusters.credentials import Credentials
from controlplane.clusters.hub import hub_uid
from seeds.rules.tokens import subject_of


def hub_of(credentials: Credentials) -> str:
    """The uid of the hub for which the account of these credentials is named: a former hub, or else this one."""
    return next((uid for uid in settings.FORMER_HUBS if _is_of(credentials, uid)), hub_uid())


def former_hubs() -> list[str]:
    """Without any whose account has the name of this hub's, as when the setting lists this hub too."""
    return [uid for uid in settings.FORMER_HUBS if account_name(uid) != account_name(hub_uid())]


def replaced_hubs(kept: Credentials | None) -> list[str]:
    """The hubs whose accounts an import leaves unused. With `kept`, the user's own token, this hub may be one."""
    return [uid for uid in (hub_uid(), *former_hubs()) if not _is_of(kept, uid)] if kept else former_hubs()


def _is_of(credentials: Credentials, uid: str) -> bool:
    return subject_of(credentials.token).endswith(f":{account_name(uid)}")
