"""Creating or updating a mirror: in one request while its row can be trusted, and after a read if not."""

from datetime import datetime
from http import HTTPStatus

from django.utils import timezone
from django.utils.functional import cached_property

from controlplane.errors import Problem
from controlplane.kube.client import MOST_PATCH_OPERATIONS
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import Object, finalizers_of
from controlplane.kube.request import Request, decoded
from controlplane.redaction import redacted
from mirrors.controllers.fanout.operations.base import Operation, OperationFailed
from mirrors.rules import restarts
from mirrors.rules.actions import Decision, MirrorAction
from mirrors.rules.additions import without_additions
from mirrors.rules.builtins import is_built_in
from mirrors.rules.content import Content
from mirrors.rules.labels import Copied
from mirrors.rules.reasons import MirrorReason
from mirrors.rules.records import OWN, MirrorState, Ownership, Record
from mirrors.rules.transforms.errors import TransformError
from mirrors.rules.transforms.transformer import Target

_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class Write(Operation):
    @cached_property
    def target(self) -> Target:
        return self.context.planner.target(self.object_key.namespace)

    @cached_property
    def content(self) -> Content:
        try:
            return self.context.snapshot.desired.content_for(self.target)
        except TransformError as failure:
            raise OperationFailed(str(failure), MirrorReason.TRANSFORM_FAILED) from None

    @property
    def data_digest(self) -> str:
        known, content = self.context.data_digests, self.content
        if content.digest not in known:
            known[content.digest] = restarts.data_digest(self.context.snapshot.hub, content.payload)
        return known[content.digest]

    @property
    def restarts_consumers(self) -> bool:
        return self.step.grant.may_restart and self.context.snapshot.desired.options.restart_consumers

    @property
    def must_compare_data(self) -> bool:
        """Whether only the object can show if its data changes. The row is new, or the secret key has changed."""
        return self.restarts_consumers and not restarts.are_comparable(self.record.data_digest, self.data_digest)

    def describe(self, error: Problem) -> str:
        transformer = self.context.snapshot.desired.transformer
        return redacted(super().describe(error), transformer.values(self.target) if transformer else ())

    def first_request(self) -> Request | None:
        record, action = self.record, self.decide_from_row().action
        if action is MirrorAction.CREATE:
            return self._begin_creating()
        if action is not MirrorAction.UPDATE or self.must_compare_data:
            return None
        if record.plain:  # A PUT costs the API server a quarter less than a patch.
            body = self.content.body(record.namespace, uid=record.uid, resourceVersion=record.version)
            return Request.replace(self.kind, body)
        operations = self.content.update(Copied.parse(record.copied))
        if len(operations) > MOST_PATCH_OPERATIONS:  # After a read, a few operations are enough.
            return None
        return Request.patch(self.kind.path(*self.object_key), record.version, operations)

    def after_reply(self, reply: Object, answered_at: datetime) -> Record:
        self.observe(reply)
        if self.record.occupant not in OWN:
            raise OperationFailed(
                "something in the cluster's admission chain strips mirrorplane's marks from it",
                MirrorReason.MARKS_STRIPPED,
            )
        return self._synced(reply)._replace(written_at=answered_at)

    def after_refusal(self, refusal: ApiError) -> Record:
        was_update = self.step.record.occupant == Ownership.OURS
        if not was_update and (pending := self._not_created(refusal)):
            return pending
        if refusal.stale or (was_update and refusal.code == HTTPStatus.UNPROCESSABLE_ENTITY):
            return self.after_reading(self._repair)
        if was_update or refusal.code not in _REFUSALS:
            return self.failed(refusal)
        # Quota, admission and RBAC refuse a create before the server looks at the name, so the name may be taken.
        return self.after_reading(lambda live: self._repair(live) if live else self.failed(refusal))

    def attempt(self) -> Record:
        _ = self.content  # A transform that fails does so here, before any request.
        _unless_failed(self.decide_from_row())
        return self.after_reading(self._repair)

    def payload_digest(self, live: Object) -> str:
        return self.context.snapshot.hub.digest(without_additions(self.kind, self.content.payload, live))

    def _repair(self, live: Object | None) -> Record:
        decision = _unless_failed(self.decide_from_live(live))
        if decision.status:
            return self.record.settled(*decision.status)
        if live and self.record.occupant in OWN and self.must_compare_data:
            held = restarts.data_held(self.kind, self.content.payload, live)
            self.record = self.record._replace(data_digest=restarts.data_digest(self.context.snapshot.hub, held))
        if live and decision.action is MirrorAction.KEEP:
            known = self.record.data_digest
            if known != self.data_digest and restarts.are_comparable(known, self.data_digest):
                # A worker wrote this data, and was killed before it saved the row.
                self.record = self.record._replace(written_at=timezone.now())
            return self._synced(live)
        self.prepare_to_change()
        return self.counting_repairs(self._update(live) if live else self._create(), live)

    def _begin_creating(self) -> Request:
        """From here on the mirror may exist, whatever the reply."""
        request = Request.create(self.kind, self.content.body(self.object_key.namespace))
        self.record = self.record._replace(occupant=Ownership.UNKNOWN)
        return request

    def _create(self) -> Record:
        try:
            return self.after_reply(decoded(self.client.send(self._begin_creating())), timezone.now())
        except ApiError as refusal:
            if pending := self._not_created(refusal):
                return pending
            raise

    def _not_created(self, refusal: ApiError) -> Record | None:
        """Note what a refused create shows. Returns the mirror's record if its namespace is going."""
        if 400 <= refusal.code < 500 and refusal.code != 409:
            self.observe(None)
        causes = [cause.get("reason") for cause in refusal.details.get("causes", [])]
        if not (refusal.absent or "NamespaceTerminating" in causes):
            return None
        return self.record.settled(MirrorState.PENDING, "its namespace is going", MirrorReason.NAMESPACE_TERMINATING)

    def _patch(self, operations: list[Object]) -> Record:
        reply = self.client.patch(self.kind, self.object_key, self.record.version, operations)
        return self.after_reply(reply, timezone.now())

    def _update(self, live: Object) -> Record:
        try:
            return self._patch(self.content.repair(live, is_copy=self.record.occupant == Ownership.COPY))
        except ApiError as error:
            if error.code != 422 or self.record.occupant not in (Ownership.OURS, Ownership.COPY):
                raise
            self._delete_to_replace(live, error)
        return self._create()

    def _delete_to_replace(self, live: Object, refusal: ApiError) -> None:
        """Delete a mirror that can't be changed in place, but only if its replacement is sure to be admitted."""
        if is_built_in(self.kind.identity, self.object_key):
            raise OperationFailed(
                f"{refusal}; it is not replaced, since the cluster makes it for itself", MirrorReason.NOT_REPLACEABLE
            )
        try:
            self.client.create(self.kind, self.content.body(self.object_key.namespace), dry_run=True)
        except ApiError as error:
            if error.code != 409:  # The server checks the name last, so a 409 means that all else was admitted.
                raise OperationFailed(
                    f"it can't be updated, and a replacement would be refused, so it stays: {error}",
                    MirrorReason.NOT_REPLACEABLE,
                ) from None
        if not self.context.snapshot.desired.may_recreate:
            raise OperationFailed(
                f"{refusal}; delete it, or set recreate-on-immutable-change to true, to have it replaced",
                MirrorReason.NOT_REPLACEABLE,
            )
        if finalizers_of(live):
            raise OperationFailed(
                f"{refusal}; it is not replaced, since {', '.join(finalizers_of(live))} would hold it",
                MirrorReason.NOT_REPLACEABLE,
            )
        self.client.delete(self.kind, self.object_key, uid=self.record.uid, version=self.record.version)

    def _synced(self, live: Object) -> Record:
        content, plain = self.content, self.content.is_all_of(live)
        stored = self._plain_digest(live) if plain else self.payload_digest(live)
        record = self.record._replace(digest=content.digest, stored_digest=stored, plain=plain, found=False)
        record = restarts.holding(record, self.data_digest, live, restarts=self.restarts_consumers)
        note = content.note if self.context.snapshot.desired.transformer else ""
        return record.settled(MirrorState.SYNCED, note, MirrorReason.INCOMPLETE if note else "")

    def _plain_digest(self, live: Object) -> str:
        """`payload_digest` of an object that holds the content and nothing else, which is the same for all such."""
        known = self.context.plain_digests
        if self.content.digest not in known:
            known[self.content.digest] = self.payload_digest(live)
        return known[self.content.digest]


def _unless_failed(decision: Decision) -> Decision:
    if decision.action is MirrorAction.FAIL and decision.status:
        raise OperationFailed(decision.status.reason, decision.status.code)
    return decision
