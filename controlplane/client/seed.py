"""`mirrorplane seed add`: get a token with the kubeconfig on this machine, and have the server import the cluster."""

import argparse
import json
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from controlplane.client import terminal
from controlplane.client.api import Api, connect
from controlplane.client.arguments import Parser
from controlplane.client.seed_kubeconfig import SeedKubeconfig
from controlplane.clusters.access import KUBE_SYSTEM, HubAccount
from controlplane.clusters.credentials import Credentials
from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.kube.objects import NAMESPACE, is_dns_label

DESCRIPTION = "Add a cluster to the fleet, or import it again."
_BOOTSTRAP_TOKEN_LIFETIME = timedelta(hours=1)
_WAIT_SECONDS = 120


def run(arguments: Sequence[str]) -> None:
    options = _parser().parse_args(arguments)
    api, route = connect(), f"seeds/{options.name}/import"
    chosen = {name: getattr(options, name) for name in ("mirrors_only", "with_charts", "keep_credentials")}

    def post(data: dict[str, str], **more: str | bool) -> Any:
        body = json.dumps({"labels": dict(options.label), "data": data}).encode()
        return api.call("POST", route, body, **chosen, **more)

    post({}, dry_run=True)  # Before the kubeconfig is loaded, since its plugin may ask the user to log in.
    cluster = SeedKubeconfig(options.kubeconfig, options.context)
    kept = cluster.own_token() if options.keep_credentials else None
    terminal.say(f"Connecting to {cluster.address.server}")
    uid = cluster.client.request("GET", NAMESPACE.path(*KUBE_SYSTEM))["metadata"]["uid"]
    checked = post({}, dry_run=True, cluster_uid=uid)
    if (earlier := checked.get("cluster_uid")) and earlier != uid:
        terminal.say(
            f"warning: the seed {options.name} has been another cluster (kube-system uid {earlier}); "
            "that one keeps its releases, its mirrors and mirrorplane's ServiceAccount, and is no longer managed"
        )
    account = HubAccount(cluster.client, checked["hub_uid"])
    credentials = kept or _short_lived(account, cluster.address, mirrors_only=options.mirrors_only)
    terminal.say(f"Writing the Secret {checked['secret']} in the hub")
    _wait(api, route, options.name, post(credentials.secret_data(), cluster_uid=uid))
    if options.mirrors_only and not kept:
        _remove_accounts(cluster.client, checked.get("former_hubs", ()))


def _remove_accounts(client: Client, former_hubs: Sequence[str]) -> None:
    """The server does this itself if its token may, which a token for mirrors only may not."""
    for former in (HubAccount(client, uid) for uid in former_hubs):
        try:
            if former.remove(client):
                terminal.say(f"Removed a former hub's ServiceAccount {former.account}")
        except Problem as problem:
            terminal.say(
                f"warning: if the seed has a former hub's ServiceAccount {former.account}, delete it: {problem}"
            )


def _short_lived(account: HubAccount, address: Credentials, *, mirrors_only: bool) -> Credentials:
    rights = " with the rights that mirrors need," if mirrors_only else ""
    terminal.say(f"Making the ServiceAccount {account.account} there,{rights} and a token that lasts an hour")
    with account.granting(mirrors_only=mirrors_only):
        credentials, _ = account.issue(address, _BOOTSTRAP_TOKEN_LIFETIME)
        account.try_out(credentials)
    return credentials


def _wait(api: Api, route: str, name: str, started: dict[str, Any]) -> None:
    terminal.say("Waiting for mirrorplane to import it")
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        progress = api.call("GET", route)
        if progress["imported"] == started["id"] and progress["reachable"]:
            terminal.say(f"The seed {name} is imported and reachable")
            return
        if progress["refused"]:
            raise Problem(f"the seed {name} is not imported: {progress['cause']}")
        if progress["failures"] >= started["failures"] + 3 or time.monotonic() > deadline:
            cause = progress["cause"] or "there was no answer in time"
            raise Problem(f"the seed {name} is not imported yet: {cause}; mirrorplane goes on trying")
        time.sleep(0.2)


def _parser() -> Parser:
    parser = Parser(prog="mirrorplane seed", description=DESCRIPTION)
    parser.add_argument("verb", choices=["add"])
    parser.add_argument("name", metavar="NAME", type=_name)
    parser.add_argument("--kubeconfig", required=True, metavar="FILE", help="the cluster's; it stays on this machine")
    parser.add_argument("--context", metavar="C", help="default: its current one")
    parser.add_argument("--label", action="append", default=[], type=_label, metavar="K=V", help="may be repeated")
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument(
        "--mirrors-only",
        action="store_true",
        help="install no charts there, and grant rights to Secrets and ConfigMaps in place of cluster-admin",
    )
    scope.add_argument("--with-charts", action="store_true", help="undo an earlier --mirrors-only")
    parser.add_argument(
        "--keep-credentials",
        action="store_true",
        help="store the kubeconfig's own token in the hub and make no ServiceAccount, as for Rancher's proxy",
    )
    return parser


def _name(text: str) -> str:
    if not is_dns_label(text):
        raise argparse.ArgumentTypeError('a name has up to 63 lower-case letters, digits and "-"')
    return text


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'"{text}" is not K=V')
    return key, value
