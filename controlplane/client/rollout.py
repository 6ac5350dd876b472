import argparse
import math
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from controlplane import terminal
from controlplane.arguments import Parser
from controlplane.client.api import Api, Unavailable, connect
from controlplane.client.output import add_output
from controlplane.errors import Problem, did_you_mean
from controlplane.notation import parse_duration

Rollout = dict[str, Any]

_VERBS = {
    "status": "show its waves and seeds, and what it is waiting for",
    "approve": "let the wave that awaits approval start",
    "pause": "start no further seed",
    "resume": "go on after a pause",
    "rollback": "return every seed to the last good revision before it",
    "retry": "roll a stopped revision out again",
}
_ENDS = ("succeeded", "halted", "rolled-back", "superseded")
_POLL_SECONDS = 1
# Long enough for the server to restart.
_SILENCE_SECONDS = 60
_MOST_SEEDS = 20


def run(arguments: Sequence[str]) -> None:
    options = _parser().parse_args(arguments)
    api = connect()
    route = _newest(api, options.name)
    if options.verb != "status":
        api.call("POST", f"{route}/{options.verb}", to=options.to)
        route = _newest(api, options.name)
    waits = options.wait or options.timeout is not None
    rollout = _follow(api, route, options) if waits else api.call("GET", route)
    if options.output == "json":
        terminal.say_json(rollout)
    elif not waits:
        for line in _described(rollout):
            terminal.say(line)
    if waits and rollout["state"] != "succeeded":
        raise Problem(_headline(rollout) if rollout["state"] in _ENDS else f"timed out; {_headline(rollout)}")


def _parser() -> Parser:
    parser = Parser(prog="mirrorplane rollout", description="Follow or steer the newest rollout of a registration.")
    parser.set_defaults(wait=False, timeout=None, to=None)
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for verb, summary in _VERBS.items():
        command = verbs.add_parser(verb, help=summary, description=f"{summary.capitalize()}.")
        command.add_argument("name", metavar="NAME", help="the ControllerRegistration")
        add_output(command)
        if verb == "status":
            command.add_argument("--wait", action="store_true", help="follow it to its end; exit 0 only on success")
            command.add_argument("--timeout", type=_seconds, metavar="DURATION", help="wait no longer than, say, 30m")
        if verb == "rollback":
            command.add_argument("--to", type=int, metavar="REVISION", help="go to this revision instead")
    return parser


def _seconds(text: str) -> float:
    try:
        return float(text) if text.isdecimal() else parse_duration(text).total_seconds()
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _newest(api: Api, registration: str) -> str:
    """The route of its newest rollout."""
    if found := api.call("GET", "rollouts", registration=registration, page_size=1)["results"]:
        return f"rollouts/{found[0]['id']}"
    if api.call("GET", "controller-registrations", name=registration)["count"]:
        raise Problem(f"{registration} has no rollout; `mirrorplane status` tells whether its deployment is valid")
    names = [row["name"] for row in api.call("GET", "controller-registrations", page_size=1000)["results"]]
    raise Problem(f'there is no ControllerRegistration "{registration}"{did_you_mean(registration, names)}')


def _follow(api: Api, route: str, options: argparse.Namespace) -> Rollout:
    """Print what changes, until the rollout ends or the time is up."""
    heard = time.monotonic()
    deadline = math.inf if options.timeout is None else heard + options.timeout
    rollout: Rollout = api.call("GET", route)
    if rollout["state"] not in _ENDS and not api.url and not api.call("GET", "status")["watching"]:
        raise Problem("no server is running, so the rollout can't go on; start `mirrorplane serve`")
    shown: list[str] = []
    while True:
        lines = list(_described(rollout))
        for line in lines:
            if line not in shown:
                terminal.say(line, sys.stderr if options.output == "json" else None)
        shown = lines
        if rollout["state"] in _ENDS or time.monotonic() >= deadline:
            return rollout
        time.sleep(_POLL_SECONDS)
        try:
            rollout, heard = api.call("GET", route), time.monotonic()
        except Unavailable:
            if time.monotonic() >= min(deadline, heard + _SILENCE_SECONDS):
                raise


def _described(rollout: Rollout) -> Iterator[str]:
    yield _headline(rollout)
    for wave in rollout["waves"]:
        counts = ", ".join(f"{n} {state}" for state, n in sorted(Counter(s["state"] for s in wave["seeds"]).items()))
        yield f"  wave {wave['name']}: {wave['state']} ({counts or 'no seeds'})"
        for seed in sorted(wave["seeds"], key=lambda seed: not seed["reason"])[:_MOST_SEEDS]:
            yield f"    {seed['name']}: {seed['state']}{_because(seed['reason'])}"
    if rollout["waiting_for"]:
        until = f", until {rollout['waiting_until']}" if rollout["waiting_until"] else ""
        yield f"  waiting for {rollout['waiting_for']}{until}"


def _headline(rollout: Rollout) -> str:
    return f"{rollout['registration']} revision {rollout['revision']}: {rollout['state']}{_because(rollout['reason'])}"


def _because(reason: str) -> str:
    return f" ({terminal.shortened(reason, 1000)})" if reason else ""
