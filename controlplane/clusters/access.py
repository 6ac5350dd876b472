"""mirrorplane's ServiceAccount on a seed, and its rights. `seed add` uses this too, so it needs no Django."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from controlplane.clusters.credentials import BadCredentials, Credentials
from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.kube.errors import ApiError, Cause, Unreachable
from controlplane.kube.objects import CONFIG_MAP, NAMESPACE, SECRET, SERVICE_ACCOUNT, Kind, Object, ObjectKey
from controlplane.names import SYSTEM_NAMESPACE

_RBAC = "rbac.authorization.k8s.io"
BINDING = Kind("ClusterRoleBinding", "v1", _RBAC, plural="clusterrolebindings", namespaced=False)
CLUSTER_ROLE = Kind("ClusterRole", "v1", _RBAC, plural="clusterroles", namespaced=False)
KUBE_SYSTEM = ObjectKey("", "kube-system")
SHORTEST_TOKEN = timedelta(minutes=10)
# The API server authorizes from a cache, which gets a new binding a moment after it was created.
_SECONDS_FOR_RBAC = 5


class TokenRejected(BadCredentials):
    """The server's address accepts the user's credentials, and not a token that the cluster itself has issued."""


def account_name(hub_uid: str) -> str:
    """An account is named for its hub, so that two hubs never share or remove one."""
    return f"mirrorplane-hub-{hub_uid[:8]}"


class HubAccount:
    """`client` acts on the seed."""

    def __init__(self, client: Client, hub_uid: str) -> None:
        self._client = client
        self.account = ObjectKey(SYSTEM_NAMESPACE, account_name(hub_uid))
        # A binding's role can't be changed, so each of the two roles has a binding of its own.
        self._admin, self._mirrors = ObjectKey("", self.account.name), ObjectKey("", f"{self.account.name}-mirrors")

    @contextlib.contextmanager
    def granting(self, *, mirrors_only: bool = False) -> Iterator[None]:
        """Make the account and bind it. If the block fails, delete what was made; otherwise, the other binding.

        Charts may hold anything, RBAC included, so nothing less than cluster-admin can install them.
        """
        made: list[tuple[Kind, ObjectKey]] = []

        def make(kind: Kind, key: ObjectKey, **fields: object) -> None:
            with _tolerating(409):
                self._client.create(kind, {"metadata": key._asdict(), **fields})
                made.append((kind, key))

        binding, other = (self._mirrors, self._admin) if mirrors_only else (self._admin, self._mirrors)
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": binding.name if mirrors_only else "cluster-admin"}
        try:
            ensure_namespace(self._client, SYSTEM_NAMESPACE)
            make(SERVICE_ACCOUNT, self.account, automountServiceAccountToken=False)
            if mirrors_only:
                make(CLUSTER_ROLE, binding, rules=self._rules_for_mirrors())
            make(BINDING, binding, roleRef=role, subjects=[{"kind": "ServiceAccount", **self.account._asdict()}])
            if mirrors_only:
                self._maintain_role()
            yield
        except Problem:
            for kind, key in reversed(made):
                with contextlib.suppress(Problem):  # The first failure is the one to report.
                    _delete(self._client, kind, key)
            raise
        # Beside cluster-admin, a binding for mirrors grants nothing more, so failing to remove it is no error.
        with contextlib.nullcontext() if mirrors_only else _tolerating(403):
            _delete(self._client, BINDING, other)

    def issue(self, like: Credentials, lifetime: timedelta) -> tuple[Credentials, timedelta]:
        """The account's credentials for the same server as `like`, and the lifetime that the server granted."""
        seconds = int(max(lifetime, SHORTEST_TOKEN).total_seconds())
        path = f"{SERVICE_ACCOUNT.path(*self.account)}/token"
        reply = self._client.request("POST", path, {"spec": {"expirationSeconds": seconds}})
        granted = timedelta(seconds=reply["spec"]["expirationSeconds"])
        return replace(like, token=reply["status"]["token"], certificate=""), granted

    def try_out(self, issued: Credentials) -> None:
        """Fail unless the account's token works at the address from which it was asked for."""
        client, deadline = Client(issued.connect()), time.monotonic() + _SECONDS_FOR_RBAC
        while True:
            try:
                client.get(NAMESPACE, KUBE_SYSTEM)
                return
            except Unreachable as error:
                if error.cause != Cause.UNAUTHORIZED:
                    raise
                code = 401
            except ApiError as error:
                # Kubernetes names the user whom it forbids. An answer without that name didn't recognise the token.
                is_recognised = f"system:serviceaccount:{':'.join(self.account)}" in str(error)
                if is_recognised and time.monotonic() < deadline:
                    time.sleep(0.05)
                    continue
                if is_recognised or error.code == 429 or error.code >= 500:
                    raise
                code = error.code
            raise TokenRejected(
                f"{issued.server} answers {code} to a token that the cluster has just issued, so it is probably a "
                "proxy that takes only its own tokens, as Rancher's does; use the API server's own address, or "
                "`mirrorplane seed add --keep-credentials`"
            )

    def remove(self, client: Client) -> bool:
        """Delete the account and then its bindings, as the user of `client`. Returns whether any of them existed."""
        had_account = _delete(client, SERVICE_ACCOUNT, self.account)
        # If `client` is the account, its rights end with the binding that it has. So look for both bindings first.
        bindings = [live for key in (self._mirrors, self._admin) if (live := client.get(BINDING, key))]
        for live in bindings:
            client.delete(BINDING, ObjectKey("", live["metadata"]["name"]), uid=live["metadata"]["uid"])
        return had_account or bool(bindings)

    def _rules_for_mirrors(self) -> list[Object]:
        write = ["get", "list", "watch", "create", "update", "patch", "delete"]
        itself, bindings = [self.account.name], [self._admin.name, self._mirrors.name]
        return [
            {"apiGroups": [""], "resources": [NAMESPACE.plural], "verbs": ["get", "list", "watch"]},
            {"apiGroups": [""], "resources": [SECRET.plural, CONFIG_MAP.plural], "verbs": write},
            # To renew its own token, and to remove itself when the seed is deleted.
            {"apiGroups": [""], "resources": ["serviceaccounts/token"], "resourceNames": itself, "verbs": ["create"]},
            {"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": itself, "verbs": ["get", "delete"]},
            {
                "apiGroups": [_RBAC],
                "resources": [BINDING.plural],
                "resourceNames": bindings,
                "verbs": ["get", "delete"],
            },
        ]

    def _maintain_role(self) -> None:
        """Set the role's rules, and make its binding its owner.

        The account can't delete both, as deleting either ends its rights. So the garbage collector deletes the role.
        """
        binding = self._client.request("GET", BINDING.path(*self._mirrors))["metadata"]
        owner = {"apiVersion": BINDING.api_version, "kind": BINDING.kind} | {k: binding[k] for k in ("name", "uid")}
        changes = {"metadata": {"ownerReferences": [owner]}, "rules": self._rules_for_mirrors()}
        _merge(self._client, CLUSTER_ROLE.path(*self._mirrors), changes)


def ensure_namespace(client: Client, name: str, labels: dict[str, str] | None = None) -> None:
    try:
        client.create(NAMESPACE, {"metadata": {"name": name, "labels": labels or {}}})
    except ApiError as error:
        if error.code != 409:
            raise
        if labels:
            _merge(client, NAMESPACE.path(name=name), {"metadata": {"labels": labels}})


def _merge(client: Client, path: str, changes: Object) -> None:
    client.request("PATCH", path, changes, content_type="application/merge-patch+json")


def _delete(client: Client, kind: Kind, key: ObjectKey) -> bool:
    if live := client.get(kind, key):
        with _tolerating(404):
            client.delete(kind, key, uid=live["metadata"]["uid"])
    return bool(live)


@contextlib.contextmanager
def _tolerating(code: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code != code:
            raise
