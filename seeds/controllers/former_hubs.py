"""The ServiceAccount that a former hub made on a seed. A restored credentials Secret holds that account's token."""

from django.conf import settings

from controlplane.clusters.access import account_name
from controlplane.clusters.credentials import Credentials
from controlplane.clusters.hub import hub_uid
from seeds.rules.tokens import subject_of


def hub_of(credentials: Credentials) -> str:
    """The uid of the hub for which the account of these credentials is named: a former hub, or else this one."""
    return next((uid for uid in settings.FORMER_HUBS if _is_of(credentials, uid)), hub_uid())


def _is_of(credentials: Credentials, uid: str) -> bool:
    return subject_of(credentials.token).endswith(f":{account_name(uid)}")
