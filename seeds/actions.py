"""What an operator can do to seeds, installations and rollouts. Each runs under the lock on decisions."""

from controlplane.console.actions import Action
from controlplane.engine.queue import mark_due
from seeds import controls
from seeds.models import ControllerInstallation, ManagedSeed, Rollout, Seed
from seeds.rules.members import MOVING, Hold, RolloutState

SEED_ACTIONS = (
    Action("sync", "Check its credentials, its mirrors and its releases now.", controls.sync_seed),
    Action[Seed](
        "pause",
        "Change nothing on this seed, and undo no drift, until it is resumed. Rollouts go on without it.",
        lambda seed: controls.pause_seed(seed, True),
        offered=lambda seed: not seed.paused,
    ),
    Action[Seed](
        "resume", "Let it catch up.", lambda seed: controls.pause_seed(seed, False), offered=lambda seed: seed.paused
    ),
)

MANAGED_SEED_ACTIONS = (Action[ManagedSeed]("sync", "Reconcile it now, ahead of its due time.", mark_due),)

INSTALLATION_ACTIONS = (
    Action("sync", "Check every object of the release now, and try Helm at once if it is backing off.", controls.sync),
    Action[ControllerInstallation](
        "pause",
        "Leave this release as it is, drift included, until it is resumed. Rollouts go on without it.",
        lambda row: controls.pause(row, True),
        offered=lambda row: not row.paused,
    ),
    Action[ControllerInstallation](
        "resume", "Let it catch up.", lambda row: controls.pause(row, False), offered=lambda row: row.paused
    ),
    Action[ControllerInstallation](
        "approve",
        "Upgrade the release, although it was found with other content than its documents have.",
        controls.approve_upgrade,
        offered=lambda row: row.hold == Hold.APPROVAL,
    ),
)


def rollback(to: int | None = None) -> Action[Rollout]:
    return Action[Rollout](
        "rollback",
        "Return every seed to the last good revision at once, whatever the waves, approvals and windows.",
        lambda rollout: controls.roll_back(rollout, to),
        offered=lambda rollout: (
            rollout.previous_id is not None and rollout.state not in (RolloutState.ROLLED_BACK, RolloutState.SUPERSEDED)
        ),
        drastic=True,
    )


ROLLBACK = rollback()
ROLLOUT_ACTIONS = (
    Action[Rollout](
        "approve",
        "Let the wave that is waiting start.",
        controls.approve,
        offered=lambda rollout: rollout.state == RolloutState.AWAITING_APPROVAL,
    ),
    Action[Rollout](
        "pause",
        "Start no more seeds, and neither halt nor roll back, until it is resumed.",
        controls.pause_rollout,
        offered=lambda rollout: rollout.state in MOVING,
    ),
    Action[Rollout](
        "resume", "Go on.", controls.resume_rollout, offered=lambda rollout: rollout.state == RolloutState.PAUSED
    ),
    ROLLBACK,
    Action[Rollout](
        "retry",
        "Roll this revision out again, from the first wave.",
        controls.retry,
        offered=lambda rollout: rollout.state in (RolloutState.HALTED, RolloutState.ROLLED_BACK),
    ),
)
