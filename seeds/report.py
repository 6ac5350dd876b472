"""How the fleet stands, for `status` and the dashboard."""

from collections import Counter

from django.db.models import Max, Q

from controlplane.console.findings import Finding, Report
from seeds.models import ControllerInstallation, ControllerRegistration, Rollout, Seed
from seeds.rules.members import RolloutState, Verdict

_NEEDS_A_PERSON = (RolloutState.AWAITING_APPROVAL, RolloutState.HALTED, RolloutState.ROLLED_BACK)


def report(most: int) -> Report:
    seeds = {seed: _state_of(seed) for seed in Seed.objects.defer("manifest", "effective")}
    newest = Rollout.objects.filter(
        pk__in=Rollout.objects.order_by().values("registration").annotate(last=Max("pk")).values("last")
    )
    rollouts = list(newest.select_related("registration", "revision").defer("revision__snapshot"))
    installations = ControllerInstallation.objects.filter(Q(verdict=Verdict.FAILED) | ~Q(hold=""))
    findings = [
        [Finding(seed, *state) for seed, state in seeds.items() if state[1]],
        [
            Finding(row, "invalid", row.condition("Valid").message)
            for row in ControllerRegistration.objects.exclude(deployment_name="").defer("manifest")
            if row.condition("Valid").is_false
        ],
        [
            Finding(row, row.state, row.reason or f"waiting for {row.waiting_for}")
            for row in rollouts
            if row.state in _NEEDS_A_PERSON
        ],
    ]
    troubled = installations.select_related("registration", "seed")[:most]
    verdicts = Counter(ControllerInstallation.objects.order_by().values_list("verdict", flat=True))
    return Report(
        {
            "seeds": dict(Counter(state for state, _ in seeds.values())),
            "installations": {verdict.value: verdicts[verdict] for verdict in Verdict},
            "rollouts": dict(Counter(row.state for row in rollouts)),
        },
        [
            *(finding for sort in findings for finding in sort[:most]),
            *(Finding(row, "held" if row.hold else "failed", row.message) for row in troubled),
        ],
        sum(map(len, findings)) + installations.count(),
    )


def _state_of(seed: Seed) -> tuple[str, str]:
    """One word, and the cause if it needs a person."""
    imported, reachable = seed.condition("Imported"), seed.condition("Reachable")
    if imported.is_false and imported.reason != "WaitingForCredentials":
        return "not-imported", imported.message
    if reachable.is_false:
        return "unreachable", reachable.message
    if seed.deletion_timestamp or seed.paused:
        return "deleting" if seed.deletion_timestamp else "paused", ""
    return "reachable" if reachable.is_true else "waiting", ""
