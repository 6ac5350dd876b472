"""The fleet's counts and findings, for `status`, the dashboard and the metrics."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from django.db.models import Count, Q
from django.utils import timezone

from controlplane.access import EVERYONE, may, visible
from controlplane.backoff import breaker_is_open
from controlplane.console.models import Role
from controlplane.rollout.state import Hold, RolloutState
from controlplane.status.findings import Finding, Gauge, Report
from seeds.controllers.seed import finalize
from seeds.controllers.waiting import pauses_holding
from seeds.models import ControllerInstallation, ControllerRegistration, Rollout, Seed
from seeds.reporting import states
from seeds.reporting.rollout import summary

# The states in which a rollout needs a person, and the action that the dashboard offers for each.
_REMEDIES: dict[str, str] = {
    RolloutState.AWAITING_APPROVAL: "approve",
    RolloutState.HALTED: "retry",
    RolloutState.ROLLED_BACK: "retry",
}
_BLOCK_UNINSTALLS = (Hold.NEEDED, Hold.APPROVAL)


def report(most: int, who: object = EVERYONE) -> Report:
    sees_seeds = may(who, Role.VIEWER, Seed)
    seeds = states.of_seeds() if sees_seeds else {}
    newest = visible(who, Rollout).filter(states.newest_rollouts())
    rollouts = list(newest.select_related("registration", "revision").defer("revision__snapshot"))
    installations = visible(who, states.installations()).order_by()
    by_state = Counter(dict(installations.values_list("state").annotate(Count("pk"))))
    is_troubled = Q(state__in=states.INSTALLATION_TROUBLES) | (Q(state="deleting") & states.KEEPS_FAILING)
    # A wait for a dependency that is on its way needs nobody, and an uninstall that is held does.
    is_troubled = (is_troubled & ~Q(hold=Hold.DEPENDENCY)) | Q(state="deleting", hold__in=_BLOCK_UNINSTALLS)
    if not sees_seeds:  # Everyone else learns of these from the finding about their seed.
        is_troubled |= Q(state="unknown")
    troubled = installations.filter(is_troubled).select_related("registration", "seed__cluster")
    now = timezone.now()
    expiring = [seed for seed in seeds if seed.token_warn_at and seed.token_warn_at <= now]
    groups = [
        [_of_seed(seed, *state) for seed, state in seeds.items() if state[0] in states.SEED_TROUBLES or _is_held(seed)],
        [_of_token(seed) for seed in expiring if seeds[seed][0] not in states.SEED_TROUBLES],
        list(_troubled_registrations(who)),
        [
            Finding(row, row.state, summary(row), "" if row.closed_reason else _REMEDIES[row.state])
            for row in rollouts
            if row.state in _REMEDIES
        ],
    ]
    return Report(
        counts={
            "seeds": _counts(states.SEED_STATES, Counter(state for state, _ in seeds.values())),
            "installations": _counts(states.INSTALLATION_STATES, by_state),
            "rollouts": _counts(RolloutState, Counter(row.state for row in rollouts)),
        },
        findings=[
            *(finding for group in groups for finding in group[:most]),
            *(_of_installation(row, row.state) for row in troubled.order_by("pk")[:most]),
        ],
        total=sum(map(len, groups)) + troubled.count(),
        models={"seeds": Seed, "installations": ControllerInstallation, "rollouts": Rollout},
        gauges=_token_gauges(seeds, len(expiring)) if sees_seeds else (),
        troubles={
            "seeds": (*states.SEED_TROUBLES, "deleting"),
            "installations": (*states.INSTALLATION_TROUBLES, "deleting"),
            "rollouts": _REMEDIES.keys(),
        },
    )


def _token_gauges(seeds: Iterable[Seed], expiring: int) -> list[Gauge]:
    first = min((seed.token_expires_at.timestamp() for seed in seeds if seed.token_expires_at), default=math.inf)
    return [
        Gauge("seed_token_expiry_timestamp_seconds", "When the first token of any seed expires", first),
        Gauge("seed_tokens_expiring", "How many seeds have a token that is near its expiry, or past it", expiring),
    ]


def _of_token(seed: Seed) -> Finding:
    cause = f"its token is valid until {seed.token_expires_at:%Y-%m-%d %H:%M} UTC, and has not been renewed"
    flags = " --keep-credentials" * seed.keeps_credentials + " --mirrors-only" * seed.mirrors_only
    return Finding(seed, "expiring", f"{cause}; run `mirrorplane seed add{flags}` again")


def seeds_in(state: str) -> Q:
    """Selects the seeds that the report counts in that state."""
    return Q(pk__in=[seed.pk for seed, (own, _) in states.of_seeds().items() if own == state])


def _counts(known: Iterable[str], found: Counter[str]) -> dict[str, int]:
    """Includes the states with no rows, so that a metric's series doesn't appear and disappear."""
    return {str(state): found[state] for state in known}


def _of_installation(row: ControllerInstallation, state: str) -> Finding:
    if state == "unknown":
        return Finding(row, state, "its seed can't be reached; ask an admin")
    return Finding(row, state, states.cause_of(row), _remedy(row))


def _remedy(row: ControllerInstallation) -> str:
    if row.is_handed_back and not row.placed:
        return "adopt" if row.registration and row.registration.good_id else ""
    return "approve" if row.hold == Hold.APPROVAL else "sync"


def _is_held(seed: Seed) -> bool:
    return seed.condition("Deleting").reason == finalize.PAUSED


def _of_seed(seed: Seed, state: str, cause: str) -> Finding:
    if seed.deletion_timestamp and state != "deleting":
        return Finding(seed, state, f"it can't be cleaned up for its deletion: {cause}", "force")
    return Finding(seed, state, cause, "sync" if state == "unreachable" else "")


def _troubled_registrations(who: object) -> Iterator[Finding]:
    for row in visible(who, ControllerRegistration).exclude(deployment_name="").defer("manifest"):
        if row.deletion_timestamp and (paused := pauses_holding(row.installations.all())):
            yield Finding(row, "deleting", f"a pause holds up its deletion: resume {paused}")
        elif row.condition("Valid").is_false:
            yield Finding(row, "invalid", row.condition("Valid").message)
        elif breaker_is_open(row.failures):
            yield Finding(row, "failed", f"its rollout can't go on: {row.error}")
