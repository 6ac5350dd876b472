"""One source in a real hub, with its reconcilers run by the test. No watcher runs."""

from django.utils import timezone

from controlplane.clusters.namespaces import Namespaces
from controlplane.engine.watching.handlers import Change
from controlplane.engine.workqueue import queue
from controlplane.engine.workqueue.runner import runner
from controlplane.kube.objects import NAMESPACE, SECRET
from controlplane.kube.watch import WatchEvent
from mirrors.controllers.fanout.shared_reads import shared_reads
from mirrors.models import FanOut, Kind, Mirror, Source
from tests.mirrors.objects import ENABLED, ours
from tests.support.kube import encoded


class Stage:
    def __init__(self, hub, prefix):
        self.hub, self.prefix, self.targets = hub, prefix, []
        self.home = hub.namespaces(prefix)[0]
        kind = Kind.objects.create(identity="secret", name=str(SECRET), plural="secrets", in_use=True)
        self.source = Source.objects.create(kind=kind, namespace=self.home, name="s")
        hub.secret(self.home, "s", {"k": "1"}, labels=ENABLED, annotations=ours(target_namespaces=f"{prefix}-*"))
        queue.mark_due(self.source)

    def add(self, count):
        names = self.hub.namespaces(*(f"{self.prefix}-{len(self.targets) + number}" for number in range(count)))
        self.targets += names
        self.notice(*names)

    def notice(self, *names, gone=False):
        events = [WatchEvent.of(self.hub.get(NAMESPACE, "", name), gone=gone) for name in names]
        Namespaces().changed([Change(Namespaces.static_watches()[0], seen, 0) for seen in events])

    def edit(self, value):
        self.hub.patch(SECRET, self.home, "s", data=encoded({"k": value}))
        shared_reads.forget(self.source)

    def settle(self):
        while rows := [row for m in (Source, FanOut) for row in m.objects.filter(queue.claimable(timezone.now()))]:
            runner.run(rows[0].key)

    def outdate_rows(self):
        """Make every row look out of date, unnoticed. A reconcile that covers such a row rewrites the mirror."""
        Mirror.objects.update(digest="outdated")

    def reconciled(self):
        """The namespaces that a reconcile has covered since `outdate_rows`."""
        return list(Mirror.objects.exclude(digest="outdated").values_list("namespace", flat=True))

    def values(self):
        return [(self.hub.data(namespace, "s") or {}).get("k") for namespace in self.targets]
