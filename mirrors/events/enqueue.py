"""Which rows each event enqueues. An event says where to look, and never what to do."""

from collections.abc import Sequence

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from controlplane.clusters.models import Cluster
from controlplane.clusters.pacing import summary_time
from controlplane.engine.workqueue.queue import in_batches, is_bulk, mark_due
from controlplane.engine.workqueue.resync import Slice
from controlplane.kube.namespaces import NamespaceFacts
from controlplane.kube.objects import ObjectKey
from mirrors.models import Catalog, FanOut, Kind, Mirror, Pull, Source
from mirrors.rules.dialects import are_labelled
from mirrors.rules.dialects.parsing import parse_options
from mirrors.rules.reasons import MirrorReason
from mirrors.rules.records import MirrorState, Ownership
from mirrors.rules.summary import SourceState
from mirrors.rules.targets import Targeting


def catalog() -> None:
    mark_due(Catalog.objects.get_or_create(pk=1)[0])


def kinds() -> None:
    catalog()
    mark_due(Kind.objects.filter(Q(granted=True) | Q(in_use=True)))


def everything() -> None:
    """What is known to be unfinished goes first. The rest, unless it is little, is checked in the background."""
    kinds()
    for model in (Source, FanOut):
        mark_due(model.objects.all(), background=is_bulk(model.objects.count()))
    mark_due(Source.objects.filter(~Q(noticed_at=None) | Q(failures__gt=0) | Q(state=SourceState.PENDING)))
    mark_due(FanOut.objects.filter(~Q(digest=F("source__digest")) | Q(failures__gt=0) | ~Q(news_at=None)))
    mark_due(FanOut.objects.filter(mirrors__doubts__gt=F("mirrors__doubts_settled")))


def for_resync(part: Slice) -> None:
    """A source and its fan-outs are in the same slice, so that they share one read."""
    fan_outs = part.rows(FanOut.objects.all(), "source")
    for batch in in_batches(sorted(fan_outs.values_list("pk", flat=True))):
        FanOut.objects.filter(pk__in=batch).update(basis="")
    mark_due(part.rows(Source.objects.all()), background=True)
    mark_due(fan_outs, background=True)


def for_policies() -> None:
    """Never in the background: a policy may have taken a grant away."""
    catalog()
    mark_due(FanOut.objects.all())


def for_sources_of_same_name(source: Source) -> None:
    """Enqueue other sources whose mirrors of this name are in conflict with a copy that doesn't name its source.

    Such a copy is taken over only if a single source could own it, and a change of `source` may have made that so.
    """
    if are_labelled(settings.DIALECTS):
        return
    waiting = Mirror.objects.filter(name=source.name, occupant=Ownership.UNNAMED, state=MirrorState.CONFLICT)
    mark_due(FanOut.objects.filter(mirrors__in=waiting, source__kind=source.kind).exclude(source=source))


def for_cluster(cluster: Cluster, **_: object) -> None:
    """Only programs written for earlier releases call this."""
    for_clusters([cluster])


def for_clusters(clusters: Sequence[Cluster], **_: object) -> None:
    if any(cluster.is_hub for cluster in clusters):
        everything()  # Every reconcile reads from the hub, so any may have failed while the hub was down.
    if seeds := [cluster for cluster in clusters if not cluster.is_hub]:
        fan_outs = FanOut.objects.filter(cluster__in=seeds)
        sources = Source.objects.filter(Q(options__has_key="target-clusters") | Q(pk__in=fan_outs.values("source")))
        mark_due(sources, at=summary_time(Cluster.objects.count()))
        mark_due(fan_outs)
        # A cluster may now have the label that a transform lacked. A new generation ends that mirror's backoff.
        mark_due(fan_outs.filter(mirrors__reason_code=MirrorReason.TRANSFORM_FAILED), changed=True)


def for_namespaces(
    cluster: Cluster, changes: Sequence[tuple[NamespaceFacts | None, NamespaceFacts | None]], **_: object
) -> None:
    """Enqueue only the sources that gain or lose a target, or that an object in a changed namespace pulls."""
    affected, limited = [], []
    names = [facts.name for change in changes for facts in change if facts] if cluster.is_hub else []
    pulled = set(Pull.objects.filter(namespace__in=names).values_list("source_namespace", "source_name"))
    for pk, namespace, name, written in Source.objects.values_list("pk", "namespace", "name", "options"):
        if written:
            targeting = Targeting(ObjectKey(namespace, name), parse_options(written), cluster.all_labels)
            if (namespace, name) in pulled or any(targeting.is_moved_by(before, after) for before, after in changes):
                affected.append(pk)
                limited += [pk] if targeting.options.max_targets is not None else []
    for batch in in_batches(affected):
        mark_due(cluster.fan_outs.filter(source__in=batch))
        if not cluster.synced:  # These can do nothing yet. `everything` puts them first once they can.
            cluster.fan_outs.filter(source__in=batch, news_at=None).update(news_at=timezone.now())
    for batch in in_batches(limited):
        mark_due(Source.objects.filter(pk__in=batch))
