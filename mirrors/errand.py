"""Carrying out one step on one mirror. It runs in a writer thread, and uses no database.

Two rules keep it safe. Every write carries the version of the object that it assumes. And that version was taken before
the source was read: after a look at the object, the source is read again. So an older value never lands on a newer one.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import TypeVar

from django.utils import timezone

from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.kube.connection import FIELD_MANAGER
from controlplane.kube.errors import ApiError, KubeError
from controlplane.kube.objects import (
    Object,
    Place,
    annotations_of,
    finalizers_of,
    is_terminating,
    labels_of,
    version_of,
)
from mirrors.reading import Reading
from mirrors.rules import marks
from mirrors.rules.content import Content, unmarking
from mirrors.rules.intent import REFUSED_SECRET_TYPES
from mirrors.rules.kinds import payload_of
from mirrors.rules.marks import Copied, OnDelete, Origin
from mirrors.rules.plan import FROZEN, Act, Planner, Step
from mirrors.rules.records import OWN, MirrorState, Occupant, Record

R = TypeVar("R")
_LOOKS = 3


class Superseded(Exception):
    """The source has changed since it was read, or can't be read again."""


class Failure(Problem):
    pass


@dataclass(frozen=True)
class Job:
    """What all the steps of one pass share."""

    client: Client
    reading: Reading
    planner: Planner
    # The places in this cluster that a MirrorSource names.
    declared: Container[Place]


class Errand:
    def __init__(self, job: Job, step: Step) -> None:
        self._job, self._step, self._client, self._kind = job, step, job.client, job.reading.kind
        self._place = step.record.place
        self.record = step.record

    def run(self) -> Record | None:
        """The mirror's new record, or None if it needs none. Raises `Unreachable` and `Superseded`."""
        try:
            if self._step.act is Act.LOOK:
                return self._inspect()
            return self._write() if self._step.act is Act.WRITE else self._remove()
        except (ApiError, Failure) as error:
            reason = self._job.reading.scrubbed(error)
            if isinstance(error, ApiError) and error.not_served:
                reason = f"the cluster does not serve {self._kind}"
            return self.record.failed(reason, timezone.now(), self._job.planner.generation)

    def _inspect(self) -> Record | None:
        before = self.record
        self._look()
        if before.found and self.record.occupant not in OWN:
            return None
        if before.version != self.record.version and before.state == MirrorState.SYNCED:
            self.record = self.record._replace(digest="").settled(MirrorState.PENDING, "someone changed or deleted it")
        return self.record if before.version == self.record.version else self.record._replace(digest="")

    def _write(self) -> Record:
        record, content = self.record, self._content
        try:
            if not record.in_doubt and record.occupant in (Occupant.UNKNOWN, Occupant.NOTHING):
                return self._create()
            if not record.in_doubt and record.occupant == Occupant.OURS and record.digest not in ("", content.digest):
                return self._patch(content.update(Copied.parse(record.copied)))
        except ApiError as error:
            if not (error.stale or (error.code == 422 and record.occupant == Occupant.OURS)):
                raise
        return self._after_a_look(self._mend)

    def _mend(self, live: Object | None) -> Record:
        before, content = self._step.record, self._content
        if live and self.record.occupant == Occupant.RIVAL:
            return self.record.settled(MirrorState.CONFLICT, self._rivalry(live))
        if self.record.occupant == Occupant.STRANGER and (
            verdict := self._job.planner.verdict_on_stranger(self._step.grant)
        ):
            return self.record.settled(*verdict)
        if live and self.record.occupant in OWN and self._is_intact(live, before):
            return self._holds(live)
        self.record = self.record._replace(digest="")
        self._confirm_source()
        record = self._update(live) if live else self._create()
        if before.digest == content.digest and record.state == MirrorState.SYNCED:
            return record.repaired(_last_writer(live), timezone.now(), self._job.planner.generation)
        return record

    def _create(self) -> Record:
        self.record = self.record._replace(occupant=Occupant.UNKNOWN)
        try:
            return self._wrote(self._client.create(self._kind, self._content.body(self._place.namespace)))
        except ApiError as error:
            if error.code < 500 and error.code != 409:
                self._observe(None)
            causes = [cause.get("reason") for cause in error.details.get("causes", [])]
            if error.absent or "NamespaceTerminating" in causes:
                return self.record.settled(MirrorState.PENDING, "its namespace is going")
            raise

    def _patch(self, operations: list[Object]) -> Record:
        return self._wrote(self._client.patch(self._kind, self._place, self.record.version, operations))

    def _update(self, live: Object) -> Record:
        try:
            return self._patch(self._content.repair(live))
        except ApiError as error:
            if error.code != 422 or self.record.occupant != Occupant.OURS:
                raise
            self._replace(live, error)
        return self._create()

    def _replace(self, live: Object, refusal: ApiError) -> None:
        """Delete a mirror that can't be changed in place, but only if its successor is sure to be admitted."""
        try:
            self._client.create(self._kind, self._content.body(self._place.namespace), dry_run=True)
        except ApiError as error:
            if error.code != 409:  # The name being taken is the last thing that the server checks.
                raise Failure(
                    f"it can't be updated, and a replacement would be refused, so it stays: {error}"
                ) from None
        if not self._job.reading.intent.may_recreate:
            raise Failure(f"{refusal}; set recreate-on-immutable-change to true to have it replaced")
        if finalizers_of(live):
            raise Failure(f"{refusal}; it is not replaced, since {', '.join(finalizers_of(live))} would hold it")
        self._client.delete(self._kind, self._place, uid=self.record.uid, version=self.record.version)

    def _remove(self) -> Record | None:
        if self.record.occupant == Occupant.OURS and not self.record.in_doubt:
            try:
                return self._dispose()
            except ApiError as error:
                if not error.stale:
                    raise
        return self._after_a_look(self._dispose_if_ours)

    def _dispose_if_ours(self, live: Object | None) -> Record | None:
        if not live or self.record.occupant not in OWN:
            return None
        if self.record.occupant == Occupant.LEAVING:
            return self._held(live)
        self.record = self.record._replace(digest="")
        self._confirm_source()
        return self._dispose()

    def _dispose(self) -> Record | None:
        record, act = self.record, self._step.act
        fate = {Act.WITHDRAW: OnDelete.DELETE, Act.DISOWN: OnDelete.KEEP}.get(act, record.on_delete)
        if fate == OnDelete.FREEZE:
            return record.settled(MirrorState.SYNCED, FROZEN)
        if fate == OnDelete.KEEP:
            self._client.patch(self._kind, self._place, record.version, unmarking())
            return None
        reply = self._client.delete(self._kind, self._place, uid=record.uid, version=record.version)
        if not finalizers_of(reply):
            return None
        self._observe(reply)
        return self._held(reply)

    def _held(self, live: Object) -> Record:
        reason = f"it is deleted, but held by the finalizer {', '.join(finalizers_of(live))}"
        return self.record._replace(digest="").settled(MirrorState.PENDING, reason)

    def _after_a_look(self, act: Callable[[Object | None], R]) -> R:
        for _ in range(_LOOKS):
            try:
                return act(self._look())
            except ApiError as error:
                if not error.stale:
                    raise
        raise Failure("another writer keeps changing it")

    def _look(self) -> Object | None:
        live = self._client.get(self._kind, self._place, among=marks.MIRROR_SELECTOR)
        self._observe(live)
        self.record = self.record._replace(doubts_settled=self.record.doubts)
        return live

    def _observe(self, live: Object | None) -> None:
        if not live:
            self.record = self.record._replace(occupant=Occupant.NOTHING, uid="", version="", digest="")
            return
        annotations = annotations_of(live)
        if Origin.of(labels_of(live), annotations) == Origin(self._job.reading.hub.uid, self._job.reading.place):
            occupant = Occupant.LEAVING if is_terminating(live) else Occupant.OURS
        else:
            occupant = Occupant.RIVAL if self._rivalry(live) else Occupant.STRANGER
        self.record = self.record._replace(
            occupant=occupant,
            uid=live["metadata"]["uid"],
            version=version_of(live),
            copied=annotations.get(marks.COPIED, "").replace("\x00", "") if occupant in OWN else "",
            on_delete=marks.stamp_of(annotations),
            digest=self.record.digest if occupant in OWN else "",
        )

    def _rivalry(self, live: Object) -> str:
        """Why an object that isn't ours can never be adopted, or nothing."""
        if origin := Origin.of(labels_of(live), annotations_of(live)):
            elsewhere = "" if origin.hub == self._job.reading.hub.uid else " in another hub"
            return f"the object of that name is a mirror of {origin.place}{elsewhere}, which keeps it"
        if marks.is_enabled(labels_of(live)) or self._place in self._job.declared:
            return "the object of that name is a source itself"
        if self._kind.identity == "secret" and live.get("type") in REFUSED_SECRET_TYPES:
            return f"the Secret of that name is of type {live['type']}"
        return ""

    def _is_intact(self, live: Object, before: Record) -> bool:
        content, stored = self._content, self._stored_digest(live)
        as_we_left_it = (before.digest, before.stored_digest) == (content.digest, stored)
        return content.has_metadata(live) and (as_we_left_it or stored == self._job.reading.hub.digest(content.payload))

    def _wrote(self, reply: Object) -> Record:
        self._observe(reply)
        if self.record.occupant not in OWN:
            raise Failure("something in the cluster's admission chain strips mirrorplane's marks from it")
        return self._holds(reply)._replace(written_at=timezone.now())

    def _holds(self, live: Object) -> Record:
        record = self.record._replace(digest=self._content.digest, stored_digest=self._stored_digest(live), found=False)
        return record.settled(MirrorState.SYNCED)

    def _stored_digest(self, live: Object) -> str:
        return self._job.reading.hub.digest(payload_of(self._kind, live))

    def _confirm_source(self) -> None:
        try:
            current = self._job.reading.is_current()
        except KubeError:
            current = False  # The hub's trouble, which must not count against this mirror or its cluster.
        if not current:
            raise Superseded

    @property
    def _content(self) -> Content:
        assert self._job.reading.intent.content
        return self._job.reading.intent.content


def _last_writer(live: Object | None) -> str:
    entries = (live or {}).get("metadata", {}).get("managedFields") or []
    others = [entry for entry in entries if entry.get("manager") != FIELD_MANAGER and not entry.get("subresource")]
    if not others:
        return "a writer that only deletes"
    return f'"{max(others, key=lambda entry: entry.get("time", "")).get("manager", "unknown")}"'
