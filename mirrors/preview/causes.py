"""Every cause that keeps a source out of one namespace, each with what to change. Only stored rows are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from django.utils.functional import cached_property

from controlplane.backoff import breaker_is_open
from controlplane.clusters.models import Cluster
from controlplane.clusters.namespaces import stored_namespaces
from controlplane.errors import did_you_mean
from controlplane.kube.namespaces import NamespaceFacts
from mirrors.controllers.discovery import policies
from mirrors.controllers.fanout.inputs import condition_of
from mirrors.models import Mirror, Source
from mirrors.preview.rollout import why_earlier_revision
from mirrors.rules.actions import ClusterCondition
from mirrors.rules.desired import Mode
from mirrors.rules.dialects.parsing import parse_options
from mirrors.rules.policy import PolicyCheck
from mirrors.rules.quoting import with_patterns
from mirrors.rules.reasons import ExplainReason, MirrorReason
from mirrors.rules.records import MirrorState
from mirrors.rules.summary import SourceState
from mirrors.rules.targets import SkipReason, Targeting


class Verdict(StrEnum):
    SYNCED = "synced"
    STALE = "stale"
    PENDING = "pending"
    NOT_FOUND = "not-found"
    NOT_TARGETED = "not-targeted"
    OPTED_OUT = "opted-out"
    DENIED = "denied"
    CONFLICT = "conflict"
    FAILED = "failed"
    BREAKER_OPEN = "breaker-open"
    UNREACHABLE = "unreachable"
    REFUSED = "refused"
    PAUSED = "paused"
    DELETING = "deleting"
    HELD = "held"


class Edit(NamedTuple):
    """A document, or an object in a cluster. Without a name, any document of the kind, or a new one."""

    kind: str
    name: str = ""


class Cause(NamedTuple):
    verdict: Verdict
    reason: str
    reason_code: str
    edit: Edit | None = None
    retry_at: datetime | None = None


_SKIP_CODES = {
    SkipReason.CLUSTER: ExplainReason.CLUSTER_NOT_SELECTED,
    SkipReason.OPTED_OUT: ExplainReason.OPTED_OUT,
    SkipReason.TERMINATING: MirrorReason.NAMESPACE_TERMINATING,
    SkipReason.NOT_ALLOWED: ExplainReason.NOT_ALLOWED,
}
# No edit of the source's options ends these.
_FIXED = (SkipReason.RESERVED, SkipReason.TERMINATING, SkipReason.ITSELF)
# The codes of a row that only repeat a cause which is found without the row, or which has ended.
_REPEATED = (
    MirrorReason.NO_POLICY,
    MirrorReason.FROZEN,
    MirrorReason.PAUSED,
    MirrorReason.SOURCE_PAUSED,
    MirrorReason.SOURCE_REFUSED,
    MirrorReason.SOURCE_MISSING,
    MirrorReason.CLUSTER_PAUSED,
    MirrorReason.CLUSTER_UNREACHABLE,
    MirrorReason.REMOVAL_WAITS,
)


@dataclass(frozen=True)
class Causes:
    source: Source
    cluster: Cluster
    namespace: str
    mirror: Mirror | None

    def all(self) -> list[Cause]:
        """The causes that would remain after a resume or a retry come first. With none, how the mirror stands."""
        source, mirror = self.source, self.mirror
        mode = condition_of(self.cluster).mode_for(Mode(source.mode))
        if mode.is_leaving:
            going = self._source_halted() if mode == source.mode else self._cluster_deleted(mode)
            return [*self._held(), *going, *self._mirror_paused()]
        unwanted = [*self._held(), *self._missing(), *self._skipped(), *self._denied()]
        halts = [*self._source_halted(), *self._mirror_paused(), *self._cluster_unavailable()]
        if halts and not self._facts and self.cluster.problem:
            unwanted = [cause for cause in unwanted if cause.verdict is not Verdict.NOT_FOUND]  # It may exist by now.
        found = [*unwanted, *halts]
        is_troubled = mirror and mirror.state in (MirrorState.CONFLICT, MirrorState.DENIED, MirrorState.FAILED)
        if not found or (mirror and is_troubled and mirror.reason_code not in _REPEATED and not unwanted):
            return [*found, self._last_attempt()]
        if mirror and mirror.state == MirrorState.STALE:
            return [*found, Cause(Verdict.STALE, mirror.reason, mirror.reason_code)]
        return found

    @property
    def is_targeted(self) -> bool:
        """Whether the namespace exists and the source's options ask for it. `all` may not say, as during a deletion."""
        is_skipped = any(cause.verdict is Verdict.NOT_TARGETED for cause in self._skipped())
        return bool(self.source.options and self._facts) and not is_skipped

    @cached_property
    def _facts(self) -> NamespaceFacts | None:
        return stored_namespaces(self.cluster, [self.namespace]).get(self.namespace)

    @property
    def _options_at(self) -> Edit:
        declaration = getattr(self.source, "declaration", None)
        if declaration:
            return Edit("MirrorSource", declaration.name)
        return Edit(self.source.kind.name, str(self.source.object_key))

    def _held(self) -> Iterator[Cause]:
        mirror = self.mirror
        if mirror and mirror.reason_code == MirrorReason.DELETION_HELD and self.source.state == SourceState.HELD:
            yield Cause(Verdict.HELD, self.source.reason, mirror.reason_code)

    def _missing(self) -> Iterator[Cause]:
        if not self._facts:
            near = did_you_mean(self.namespace, self.cluster.namespaces.values_list("name", flat=True))
            reason = f'{self.cluster} has no namespace "{self.namespace[:100]}"{near}'
            yield Cause(Verdict.NOT_FOUND, reason, ExplainReason.NAMESPACE_NOT_FOUND)

    def _skipped(self) -> Iterator[Cause]:
        """A namespace that doesn't exist is judged as a new one without labels."""
        source = self.source
        if not source.options:
            return
        facts = self._facts or NamespaceFacts(self.namespace, "", {}, False)
        targeting = Targeting(source.object_key, parse_options(source.options), self.cluster.all_labels)
        skips = targeting.skip_reasons(facts)
        pulls = source.kind.pulls.filter(
            namespace=facts.name, source_namespace=source.namespace, source_name=source.name
        )
        if skips and self.cluster.is_hub and pulls.exists():
            skips = list(filter(None, [targeting.pull_skip_reason(facts)]))
        for skip in skips:
            reason = with_patterns(skip, source.options, facts.name, is_declared=hasattr(source, "declaration"))
            code = _SKIP_CODES.get(skip, ExplainReason.NOT_TARGETED)
            if skip is SkipReason.OPTED_OUT:
                yield Cause(Verdict.OPTED_OUT, reason, code, Edit("Namespace.v1", facts.name))
            else:
                yield Cause(Verdict.NOT_TARGETED, reason, code, None if skip in _FIXED else self._options_at)

    def _denied(self) -> Iterator[Cause]:
        check = PolicyCheck(policies(), self.source.kind.served, self.source.namespace, self.cluster.all_labels)
        if denial := check.grant(self.namespace).denial:
            yield Cause(Verdict.DENIED, denial, MirrorReason.NO_POLICY, Edit("MirrorPolicy"))

    def _source_halted(self) -> Iterator[Cause]:
        source, mode = self.source, Mode(self.source.mode)
        if mode.is_leaving:
            row = self.mirror if self.mirror and self.mirror.reason else source
            code = row.reason_code or ExplainReason.SOURCE_DELETING
            yield Cause(Verdict.DELETING, row.reason or "the source is going", code)
        elif mode is not Mode.MIRROR:
            verdict = {Mode.REFUSE: Verdict.REFUSED, Mode.PAUSE: Verdict.PAUSED}.get(mode, Verdict.PENDING)
            edit = self._pause("", "") if source.paused and mode is Mode.PAUSE else self._options_at
            reason = source.reason or "the source has yet to be read"
            yield Cause(verdict, reason, source.reason_code or ExplainReason.QUEUED, edit if source.reason else None)

    def _mirror_paused(self) -> Iterator[Cause]:
        place = [self.cluster.name, self.namespace]
        if place in self.source.paused_mirrors:
            reason = "an operator paused this mirror; resume it to go on"
            yield Cause(Verdict.PAUSED, reason, MirrorReason.PAUSED, self._pause(*place))

    def _pause(self, cluster: str, namespace: str) -> Edit | None:
        pause = self.source.pauses.filter(cluster=cluster, namespace=namespace).first()
        return Edit("MirrorPause", pause.name) if pause else None

    def _cluster_unavailable(self) -> Iterator[Cause]:
        cluster = self.cluster
        seed = None if cluster.is_hub else Edit("Seed", cluster.name)
        if condition_of(cluster) is ClusterCondition.PAUSED:
            yield Cause(Verdict.PAUSED, f"the cluster {cluster} is paused", ExplainReason.CLUSTER_PAUSED, seed)
        if cluster.problem:
            verdict = Verdict.BREAKER_OPEN if breaker_is_open(cluster.failures) else Verdict.UNREACHABLE
            reason = f"the cluster {cluster} can't be reached: {cluster.problem}"
            yield Cause(verdict, reason, ExplainReason.CLUSTER_UNREACHABLE, seed, cluster.retry_at)

    def _cluster_deleted(self, mode: Mode) -> Iterator[Cause]:
        mirror, retry_at = self.mirror, None
        outcome = "stay, lose their marks and are no longer updated" if mode is Mode.DISOWN else "are deleted with it"
        reason = f"the cluster {self.cluster} is being deleted: it gets no new mirror, and those it has {outcome}"
        if unavailable := next(self._cluster_unavailable(), None):
            reason, retry_at = f"{reason}; {unavailable.reason}", unavailable.retry_at
        elif mirror and (mirror.state == MirrorState.FAILED or mirror.reason_code == MirrorReason.HELD_BY_FINALIZER):
            reason, retry_at = f"{reason}; this mirror: {mirror.reason}", mirror.retry_at
        yield Cause(Verdict.DELETING, reason, ExplainReason.CLUSTER_DELETING, retry_at=retry_at)

    def _last_attempt(self) -> Cause:
        mirror = self.mirror
        if not mirror or mirror.reason_code in _REPEATED or (mirror.state == MirrorState.PENDING and not mirror.reason):
            return Cause(Verdict.PENDING, "it is a target, and is next in line", ExplainReason.QUEUED)
        verdict = Verdict.BREAKER_OPEN if breaker_is_open(mirror.failures) else Verdict(mirror.state)
        if verdict is Verdict.SYNCED and (why := why_earlier_revision(self.source, self.cluster, mirror)):
            return Cause(Verdict.PENDING, why, ExplainReason.EARLIER_REVISION)
        if not mirror.reason:
            return Cause(verdict, "the mirror is there and up to date", ExplainReason.UP_TO_DATE)
        return Cause(verdict, mirror.reason, mirror.reason_code, retry_at=mirror.retry_at)
