"""The ControllerRegistration reconciler: it starts rollouts, and advances them wave by wave.

It runs when the registration, its deployment or a Secret in `valuesFrom` changes, when an installation's health or a
seed's reachability changes, when a soak or a healthTimeout ends, when a window opens, and after a restart.

It writes Revisions, Rollouts, the registration's last good revision, and each installation's `target`. In the hub it
writes only the Secrets that keep the revisions' values.
The installation reconciler then runs Helm, and reports health unless its seed is lost.
"""

from datetime import datetime, timedelta

from django.utils import timezone

from controlplane.engine.conditions import Condition
from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.registry import Reconciler
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.queue import mark_due, rows_of
from controlplane.engine.workqueue.result import Again, Done, Result, Retry
from seeds.controllers import dependencies
from seeds.controllers.registration import secret_values, start
from seeds.controllers.registration.revisions import base_layer, look_up, release_unreferenced
from seeds.controllers.registration.step import take_step
from seeds.events.watches import Inputs, StoredValues
from seeds.models import ControllerDeployment, ControllerRegistration
from seeds.rules.release_spec import ReleaseSpec, SecretKey
from seeds.rules.schemas.controllers import pod_security_labels
from seeds.rules.seed_view import dig


def reconcile(registration: ControllerRegistration, context: ReconcileContext) -> Result:
    digests, refusal = registration.secret_digests, ""
    deployment, _ = look_up(registration.deployment_name)
    try:
        if registration.deletion_timestamp:
            secret_values.delete_all(registration, context)
        elif deployment:
            digests = secret_values.read_and_store(registration, context, _secret_keys(registration, deployment))
    except secret_values.StoreRefused as error:
        refusal = str(error)  # No new value goes out, but the rollout must still be able to halt or roll back.
    with exclusive(FLEET):
        if not (current := rows_of(registration).first()):
            return Done()
        secret_values.record(current, digests)
        due_at = advance(current)
        # A registration that has just been removed is no longer in the graph of dependencies.
        dependencies.review_holds(None if current.deletion_timestamp else current.name)
    if refusal:
        return Retry(refusal, at_most=max(due_at - timezone.now(), timedelta(0)) if due_at else timedelta.max)
    return Again(due_at) if due_at else Done()


RECONCILER = Reconciler(ControllerRegistration, reconcile, reads=[Inputs, StoredValues])


def advance(registration: ControllerRegistration) -> datetime | None:
    """Start a rollout if the documents or a Secret changed, and take the newest rollout's next step.

    Returns when the next step is due, if time alone can bring one. The caller holds the FLEET lock.
    """
    if registration.deletion_timestamp:
        registration.installations.filter(placed=[]).delete()
        if not registration.installations.exists() and not registration.has_stored_values:
            rows_of(registration).delete()
            release_unreferenced()
        return None
    deployment, valid = look_up(registration.deployment_name)
    release_spec = release_spec_of(registration, deployment) if deployment else None
    if (
        valid.is_true
        and release_spec
        and not set(map(str, release_spec.secret_keys())) <= registration.secret_digests.keys()
    ):
        valid = Condition.unknown("Valid", "ReadingSecrets", "the Secrets in valuesFrom have yet to be read")
    if registration.report(valid):
        mark_due(registration.installations.all())
    rollout = registration.rollouts.select_related("revision").first()
    if rollout and registration.rotated_keys:
        # Let the rollout stop, and assign its rollback, before a new value can overtake it.
        take_step(registration, rollout)
    if deployment and release_spec:
        rollout = start.for_new_documents(registration, rollout, deployment, release_spec) or rollout
    return take_step(registration, start.for_new_values(registration, rollout) or rollout) if rollout else None


def release_spec_of(registration: ControllerRegistration, deployment: ControllerDeployment) -> ReleaseSpec:
    spec, (layer, inject) = registration.spec.deployment, base_layer(deployment)
    overrides = dig(registration.manifest, "spec", "deployment", "overrides")
    labels = pod_security_labels(registration.manifest) | spec.namespace_labels
    return ReleaseSpec([layer, *overrides], inject, *spec.placement(registration.name), labels)


def _secret_keys(registration: ControllerRegistration, deployment: ControllerDeployment) -> set[SecretKey]:
    """The keys that the documents need, and those of the revisions that may be in force instead."""
    in_force = filter(None, (registration.good, registration.revisions.order_by("-number").first()))
    specs = [release_spec_of(registration, deployment), *(revision.release_spec for revision in in_force)]
    return {key for spec in specs for key in spec.secret_keys()}
