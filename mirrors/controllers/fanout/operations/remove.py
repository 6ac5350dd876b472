"""Deleting, unmarking or freezing a mirror. The request names the version at which the object was seen to be ours."""

from datetime import datetime

from controlplane.kube.errors import ApiError
from controlplane.kube.objects import Object, finalizers_of
from controlplane.kube.request import Request
from mirrors.controllers.fanout.operations.base import Operation
from mirrors.rules.actions import Decision, MirrorAction
from mirrors.rules.content import freeze_patch, unmark_patch
from mirrors.rules.decision import held_by_finalizers
from mirrors.rules.records import MirrorStatus, Record


class Remove(Operation):
    """`attempt` is for all but the plain delete: unmarking, freezing, and deleting after a read or by an alias."""

    # So that no failure can come between a delete and its entry for the audit log.
    defers_reply = False

    def first_request(self) -> Request | None:
        if self.decide_from_row().action is not MirrorAction.DELETE:
            return None
        return Request.delete(self.kind.path(*self.object_key), uid=self.record.uid, version=self.record.version)

    def after_reply(self, reply: Object, answered_at: datetime) -> Record | None:
        return self._deleted(reply)

    def after_refusal(self, refusal: ApiError) -> Record | None:
        return self.after_reading(self._remove_if_ours) if refusal.stale else self.failed(refusal)

    def attempt(self) -> Record | None:
        decision = self.decide_from_row()
        if decision.action is not MirrorAction.READ:
            try:
                return self._remove(decision)
            except ApiError as error:
                if not error.stale:
                    raise
        return self.after_reading(self._remove_if_ours)

    def _remove_if_ours(self, live: Object | None) -> Record | None:
        decision = self.decide_from_live(live)
        if decision.action is MirrorAction.FORGET:
            return None
        if decision.action is MirrorAction.REPORT and decision.status:
            return self._not_removed(decision.status)
        self.prepare_to_change()
        return self._remove(decision)

    def _remove(self, decision: Decision) -> Record | None:
        record = self.record
        if decision.action is MirrorAction.FREEZE and decision.status:
            if not decision.step_type:
                return record.settled(*decision.status)
            self.observe(self.client.patch(self.kind, self.object_key, record.version, freeze_patch()))
            return self._not_removed(decision.status)
        if decision.action is MirrorAction.UNMARK:
            self.client.patch(self.kind, self.object_key, record.version, unmark_patch())
            return None
        assert decision.action is MirrorAction.DELETE
        return self._deleted(self.client.delete(self.kind, self.object_key, uid=record.uid, version=record.version))

    def _deleted(self, reply: Object) -> Record | None:
        self.context.deleted.append(self.object_key)
        if not finalizers_of(reply):
            return None
        self.observe(reply)
        return self._not_removed(held_by_finalizers(reply))

    def _not_removed(self, status: MirrorStatus) -> Record:
        return self.record._replace(digest="").settled(*status)
