"""Reading a registration's Secrets, and keeping the stored values in step with its revisions.

A value is stored before its digest is written to the registration, and revisions are made only from those digests. So
every revision's values are in the store, even if `apply` made the revision, in a transaction that can't ask the hub.
"""

from collections.abc import Collection, Mapping

from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.queue import rows_of
from controlplane.errors import Problem
from controlplane.kube.errors import ApiError
from controlplane.names import SYSTEM_NAMESPACE
from seeds.controllers import values_from
from seeds.controllers.registration import revisions
from seeds.controllers.value_store import ValueStore
from seeds.events.watches import StoredValues
from seeds.models import ControllerRegistration
from seeds.rules.release_spec import SecretKey
from seeds.rules.secret_digests import identities


class StoreRefused(Problem):
    """The hub answers, but won't store or delete a value, as when a quota is used up."""


def read_and_store(
    registration: ControllerRegistration, context: ReconcileContext, keys: Collection[SecretKey]
) -> dict[str, str]:
    """Returns a `SecretDigest` for each key. Also deletes the stored values that no revision has any more."""
    watches = [StoredValues.WATCH] if keys or registration.has_stored_values else []
    digests, present = values_from.read_with_digests(context, keys, registration.secret_digests, watches)
    ids = identities(digests)
    values = {ids[str(key)]: value for key, value in present.items()}
    if values and not registration.has_stored_values:
        with exclusive(FLEET):  # From here on, a deletion of the registration waits for `delete_all`.
            registration.has_stored_values = bool(rows_of(registration).update(has_stored_values=True))
    if registration.has_stored_values:
        # The registration's own ids are in use too, since `apply` may be making a revision from them just now.
        in_use = [registration.value_ids, *registration.revisions.values_list("value_ids", flat=True)]
        _update(registration, context, values, {value_id for each in in_use for value_id in each.values() if value_id})
    return digests


def delete_all(registration: ControllerRegistration, context: ReconcileContext) -> None:
    if registration.has_stored_values:
        context.watch([StoredValues.WATCH])
        _update(registration, context, {}, ())
        registration.update(has_stored_values=False)


def record(registration: ControllerRegistration, digests: dict[str, str]) -> None:
    """Write what `read_and_store` returned to the registration. The caller holds the FLEET lock."""
    before, after = registration.value_ids, identities(digests)
    rotated = {key for key in before.keys() & after.keys() if before[key] != after[key]}
    if registration.update(secret_digests=digests, rotated_keys=sorted(rotated.union(registration.rotated_keys))):
        _give_ids_to_older_revisions(registration)


def _give_ids_to_older_revisions(registration: ControllerRegistration) -> None:
    """A revision from before values were stored gets the present ones, if its digest proves that it had them."""
    digests = registration.secret_digests
    for revision in registration.revisions.filter(value_ids={}):
        content = revisions.content_in(revision)
        if revisions.digest_with_secrets(content, digests) == revision.digest:
            registration.revisions.filter(pk=revision.pk).update(value_ids=revisions.value_ids(content, digests))


def _update(
    registration: ControllerRegistration, context: ReconcileContext, values: Mapping[str, str], keep: Collection[str]
) -> None:
    try:
        ValueStore(context.cluster(), registration.name).update(values, keep)
    except ApiError as error:
        raise StoreRefused(f"the stored values in {SYSTEM_NAMESPACE} can't be written: {error}") from None
