"""The watch on ServiceAccounts, and the other events that enqueue an attacher."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from django.db import transaction
from django.db.models import F, Q, QuerySet

from controlplane.clusters.models import Cluster
from controlplane.engine.watching.handlers import Change, Subscription, Watch
from controlplane.engine.workqueue.queue import mark_due, mark_ids_due
from controlplane.engine.workqueue.resync import WHOLE, Slice
from controlplane.errors import Problem
from controlplane.kube.client import Scope
from controlplane.kube.objects import SECRET, SERVICE_ACCOUNT, ObjectKey
from controlplane.kube.watch import WatchEvent
from mirrors.models import Attacher, Attachment, FanOut, Source
from mirrors.rules.attachments import OPTION, AttachmentState
from mirrors.rules.pull_secrets import attached_names


class AccountEvents(Subscription):
    """The metadata of all ServiceAccounts, in the clusters where a mirror is attached. Nothing is kept of the rest."""

    name = "accounts"
    linger = 0.1

    @classmethod
    def of(cls, cluster: str) -> Watch:
        return cls.on(cluster, Scope(SERVICE_ACCOUNT))

    def changed(self, changes: Sequence[Change]) -> Iterable[Change]:
        by_cluster: dict[str, list[Change]] = defaultdict(list)
        for change in changes:
            by_cluster[change.watch.cluster].append(change)
        attachers = Attacher.objects.filter(cluster__in=by_cluster)
        return [change for attacher in attachers for change in _handle(attacher, by_cluster[attacher.cluster_id])]

    def known(self, watch: Watch) -> Iterable[ObjectKey]:
        rows = Attachment.objects.filter(attacher__cluster=watch.cluster).values_list("namespace", "accounts")
        return {ObjectKey(namespace, name) for namespace, accounts in rows for name in accounts}

    def synced(self, watch: Watch) -> None:
        """A right may have been granted, so what failed gets a try at once."""
        recheck(Attachment.objects.filter(attacher__cluster=watch.cluster, state=AttachmentState.FAILED))
        mark_due(Attacher.objects.filter(cluster=watch.cluster))

    def failed(self, watch: Watch, error: Problem) -> None:
        mark_due(Attacher.objects.filter(cluster=watch.cluster))


def _handle(attacher: Attacher, changes: Sequence[Change]) -> list[Change]:
    """Mark as dirty each row that an event contradicts, and create a row for each marked entry that has none.

    Returns the changes to look at again later: those that may be the own writes of a reconcile that is still running.
    """
    rows: dict[str, list[Attachment]] = defaultdict(list)
    for row in attacher.attachments.filter(namespace__in={change.event.object_key.namespace for change in changes}):
        rows[row.namespace].append(row)
    dirty, unknown, deferred = set[int](), set[ObjectKey](), []
    for change in changes:
        event, namespace = change.event, change.event.object_key.namespace
        marked = set() if event.gone else set(attached_names(event.annotations))
        contradicted = [row.pk for row in rows[namespace] if _contradicts(event, row, marked, attacher.lease)]
        rowless = marked - {row.name for row in rows[namespace]}
        if (contradicted or rowless) and change.may_be_own_write(attacher.lease):
            deferred.append(change)
        else:
            dirty.update(contradicted)
            unknown.update(ObjectKey(namespace, name) for name in rowless)
    if dirty or unknown:
        with transaction.atomic():
            # The lock stops the reconciler from deleting its row while attachments are added to it.
            if Attacher.objects.select_for_update().filter(pk=attacher.pk).first():
                mark_due(attacher)
                Attachment.objects.filter(pk__in=dirty).update(doubts=F("doubts") + 1)
                found = [Attachment(attacher=attacher, **key._asdict()) for key in unknown]
                Attachment.objects.bulk_create(found, ignore_conflicts=True)
    return deferred


def _contradicts(event: WatchEvent, row: Attachment, marked: set[str], lease: str) -> bool:
    account = event.object_key.name
    if account in row.accounts:
        return event.gone or event.version != row.accounts[account]
    if event.gone:
        # A worker with the lease may have changed the account that is now gone, and be about to record it as attached.
        return bool(lease) and row.wanted.selects(account)
    return row.name in marked or row.wanted.selects(account)


def recheck(rows: QuerySet[Attachment]) -> None:
    """Have these attachments compared with their accounts now, even if they are backing off."""
    with transaction.atomic():
        mark_due(Attacher.objects.filter(attachments__in=rows))
        rows.update(doubts=F("doubts") + 1, retry_at=None)


def after_fan_out(fan_out: FanOut) -> None:
    """Enqueue the cluster's attacher if this fan-out's mirrors are, were, or may turn out to be attached."""
    source = fan_out.source
    if OPTION in source.options:
        with transaction.atomic():
            mark_due(Attacher.objects.select_for_update().get_or_create(cluster_id=fan_out.cluster_id)[0])
    elif source.kind.identity == SECRET.identity and hasattr(fan_out.cluster, "attacher"):
        rows = Attachment.objects.filter(Q(source=source) | Q(source=None), attacher__cluster=fan_out.cluster_id)
        mark_due(Attacher.objects.filter(pk__in=rows.values("attacher")))


def after_deleting_fan_outs(source: Source) -> None:
    """A fan-out may be deleted just after its last mirror, and then it never gets to `after_fan_out`.

    This waits for the commit, because an attacher locks its own row before the source's.
    """
    ids = set(Attacher.objects.filter(attachments__source=source).values_list("pk", flat=True))
    transaction.on_commit(partial(mark_ids_due, Attacher, ids))


def for_clusters(clusters: Sequence[Cluster], **_: object) -> None:
    """An attacher may outlast the cluster's last fan-out, while it has entries to remove."""
    mark_due(Attacher.objects.filter(cluster__in=clusters))


def attachers(part: Slice = WHOLE) -> None:
    mark_due(part.rows(Attacher.objects.all()), background=True)
