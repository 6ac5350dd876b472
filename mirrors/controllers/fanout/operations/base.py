"""What all operations share: reading the object, asking for the decision, checking the source, recording a failure."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from django.utils import timezone

from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.kube.connection import FIELD_MANAGER
from controlplane.kube.errors import ApiError
from controlplane.kube.exchange import Reply
from controlplane.kube.objects import Object, ObjectKey, is_alias
from controlplane.kube.request import Request, decoded
from controlplane.redaction import without_secret_data
from mirrors.controllers.fanout.snapshot import SourceSnapshot
from mirrors.rules import labels
from mirrors.rules.actions import Decision, LiveObject
from mirrors.rules.kinds import payload_of
from mirrors.rules.ownership import OwnershipChecker
from mirrors.rules.plan import Planner, Step
from mirrors.rules.reasons import MirrorReason
from mirrors.rules.records import MirrorState, Record

R = TypeVar("R")
_MOST_READS = 3
_SMALL_BYTES = 32_768


class SourceChanged(Exception):
    """The source has changed since it was read, or can't be read again."""


class OperationFailed(Problem):
    """This one mirror can't be put right for now."""

    def __init__(self, reason: str, code: str = MirrorReason.REQUEST_FAILED) -> None:
        super().__init__(reason)
        self.code = code


@dataclass(frozen=True)
class OperationContext:
    """What all the steps of one reconcile share."""

    client: Client
    snapshot: SourceSnapshot
    planner: Planner
    ownership: OwnershipChecker
    # The object keys that another source had first and still targets, each with that source.
    reserved: Mapping[ObjectKey, ObjectKey]
    # The Retry-After seconds of each 429 that outlasted the client's own retries. The first one ends the reconcile.
    retry_delays: list[float] = field(default_factory=list)
    # The mirrors that this reconcile has deleted, for the audit log.
    deleted: list[ObjectKey] = field(default_factory=list)
    # For the digest of each content, the digest of its data. Most mirrors share their content.
    data_digests: dict[str, str] = field(default_factory=dict)
    # Likewise, the `stored_digest` of a mirror that holds nothing else.
    plain_digests: dict[str, str] = field(default_factory=dict)


class Operation:
    """One step, in three stages: `prepare`, `perform` and `finish`. Other writers wait during the first and the last.

    Most steps take one request, which the row alone calls for. A subclass gives that request in `first_request`, and
    goes on in `after_reply` or `after_refusal`. A step with no such request is carried out by `attempt`.
    """

    # Whether `after_reply` may wait until `finish`.
    defers_reply = True

    def __init__(self, context: OperationContext, step: Step) -> None:
        self.context, self.step = context, step
        self.client, self.kind, self.object_key = context.client, context.snapshot.kind, step.record.object_key
        # Updated after each request, so that a later failure loses nothing that was learnt about the object.
        self.record = step.record
        # Whether it has a first request, and that is small enough to hold many like it.
        self.is_batchable = False
        self._request: Request | None = None
        self._reply: tuple[Reply, datetime] | None = None
        # Set once the step is over. None deletes the row.
        self._result: Record | None

    def run(self) -> Record | None:
        self.prepare()
        self.perform()
        return self.finish()

    def prepare(self) -> None:
        with contextlib.suppress(OperationFailed):  # `attempt` meets the same failure.
            # Only a request can tell which object an alias stands for, so `attempt` handles those.
            self._request = None if is_alias(self.object_key.name) else self.first_request()
        self.is_batchable = self._request is not None and len(self._request.body or b"") <= _SMALL_BYTES

    def perform(self) -> None:
        try:
            if not self._request:
                self._result = self.attempt()
            elif refusal := self._send():
                self._result = self.after_refusal(refusal)
        except (ApiError, OperationFailed) as error:
            self._result = self.failed(error)
        if self._reply and not (self.defers_reply and len(self._reply[0].data) <= _SMALL_BYTES):
            self._handle_reply()

    def finish(self) -> Record | None:
        """The mirror's new record, or None if its row is to be deleted."""
        if self._reply:
            self._handle_reply()
        return self._result

    def first_request(self) -> Request | None:
        return None

    def after_reply(self, reply: Object, answered_at: datetime) -> Record | None:
        raise NotImplementedError

    def after_refusal(self, refusal: ApiError) -> Record | None:
        raise NotImplementedError

    def attempt(self) -> Record | None:
        raise NotImplementedError

    def failed(self, error: ApiError | OperationFailed) -> Record:
        if isinstance(error, ApiError) and error.retry_after:
            self.context.retry_delays.append(error.retry_after)
        generation = self.context.planner.generation
        return self.record.failed(self.describe(error), timezone.now(), generation, _code_of(error))

    def _send(self) -> ApiError | None:
        """Send the first request, and keep the reply or return the refusal."""
        assert self._request
        request, self._request = self._request, None
        try:
            self._reply = self.client.send(request), timezone.now()
        except ApiError as refusal:
            return refusal.with_traceback(None)  # The traceback holds the request, and so a Secret's data.
        return None

    def _handle_reply(self) -> None:
        assert self._reply
        (reply, answered_at), self._reply = self._reply, None
        try:
            self._result = self.after_reply(decoded(reply), answered_at)
        except (ApiError, OperationFailed) as error:
            self._result = self.failed(error)

    def decide_from_row(self) -> Decision:
        return self.context.planner.decide(self.step, reserved_by=self.context.reserved.get(self.object_key))

    def decide_from_live(self, live: Object | None) -> Decision:
        found = LiveObject(live, self.context.ownership.classify(live), self.payload_digest(live) if live else "")
        return self.context.planner.decide(self.step, found, self.context.reserved.get(self.object_key))

    def payload_digest(self, live: Object) -> str:
        return self.context.snapshot.hub.digest(payload_of(self.kind, live))

    def describe(self, error: Problem) -> str:
        if isinstance(error, ApiError) and error.not_served:
            return f"the cluster does not serve {self.kind}"
        message = self.context.snapshot.scrubbed(error)
        # Under the option `rollout`, the request or the mirror may have a value that the source no longer has.
        for revision in self.context.planner.desired.revisions.values():
            message = without_secret_data(message, self.kind, revision.content.payload if revision.content else None)
        return message

    def observe(self, live: Object | None) -> None:
        self.record = self.context.ownership.observe(self.record, live)

    def read(self) -> Object | None:
        live = self.client.get(self.kind, self.object_key, among=labels.MIRROR_SELECTOR)
        self.observe(live)
        self.record = self.record._replace(doubts_settled=self.record.doubts)
        return live

    def after_reading(self, change: Callable[[Object | None], R]) -> R:
        """Read the object and pass it to `change`. Start over if someone else changes the object in between."""
        for _ in range(_MOST_READS):
            try:
                return change(self.read())
            except ApiError as error:
                if not error.stale:
                    raise
        raise OperationFailed("another writer keeps changing it", MirrorReason.CONTESTED)

    def prepare_to_change(self) -> None:
        """Check that the source is unchanged. Call this between a read of the object and a write to it."""
        self.record = self.record._replace(digest="")
        if not self.context.snapshot.is_current():
            raise SourceChanged

    def counting_repairs(self, written: Record, live: Object | None) -> Record:
        """A write of the content that the row already had is a repair of someone else's change."""
        if self.step.record.digest == written.digest and written.state == MirrorState.SYNCED:
            return written.repaired(_last_writer(live), timezone.now(), self.context.planner.generation)
        return written


def _code_of(error: ApiError | OperationFailed) -> str:
    if isinstance(error, OperationFailed):
        return error.code
    return MirrorReason.KIND_NOT_SERVED if error.not_served else MirrorReason.REQUEST_FAILED


def _last_writer(live: Object | None) -> str:
    entries = (live or {}).get("metadata", {}).get("managedFields") or []
    others = [entry for entry in entries if entry.get("manager") != FIELD_MANAGER and not entry.get("subresource")]
    if not others:
        return "a writer that only deletes"
    return f'"{max(others, key=lambda entry: entry.get("time", "")).get("manager", "unknown")}"'
