from collections.abc import Sequence

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import URLPattern

from controlplane.access import may
from controlplane.backoff import breaker_is_open
from controlplane.web.admin import cells
from controlplane.web.admin.filters import by
from controlplane.web.admin.panels import Button, Facts, Panel
from controlplane.web.admin.rows import RowAdmin
from mirrors.actions import MIRROR_ACTIONS, SYNC
from mirrors.admin import why
from mirrors.admin.consumers import consumers_panels
from mirrors.admin.mirror_search import FILTERS, MirrorSearch
from mirrors.admin.rollouts import revision_of
from mirrors.models import FanOut, Kind, KindState, Mirror, Source
from mirrors.reporting.attachments import attachment_of, describe_attachment


@admin.register(Mirror)
class MirrorAdmin(MirrorSearch, RowAdmin[Mirror]):
    manual_actions = MIRROR_ACTIONS
    list_display = ["mirror", "cluster", "state_badge", "source", "short_reason", "written"]
    list_filter = FILTERS
    # Prefetched, since with a join the database would join every mirror before it picks those of one page.
    prefetched = ["fan_out__source__kind"]
    when_empty = "Each copy of each source will be listed here."

    def get_urls(self) -> list[URLPattern]:
        return [self.route("why/", why.view, "why"), *super().get_urls()]

    def mirror(self, mirror: Mirror) -> str:
        return f"{mirror.namespace}/{mirror.name}"

    def cluster(self, mirror: Mirror) -> str:
        return mirror.fan_out.cluster_id

    def source(self, mirror: Mirror) -> str:
        return cells.link(mirror.fan_out.source)

    def written(self, mirror: Mirror) -> str:
        return cells.when(mirror.written_at)

    def buttons(self, request: HttpRequest, row: Mirror) -> list[Button]:
        url = cells.page_url(Source, "do", SYNC.name, rows=row.fan_out.source_id)
        return super().buttons(request, row) + [Button("Sync its source", url)] * may(
            request.user, SYNC.role, row.fan_out.source
        )

    def reconciled_for(self, rows: Sequence[Mirror]) -> QuerySet[FanOut]:
        return FanOut.objects.filter(pk__in=[row.fan_out_id for row in rows])

    def state_and_reason(self, row: Mirror) -> tuple[str, str]:
        return row.state, row.reason or ("an operator paused this mirror; it is still up to date" if row.paused else "")

    def panels(self, request: HttpRequest, row: Mirror) -> list[Panel]:
        facts: dict[str, object] = {
            "Source": self.source(row),
            "Cluster": cells.anchor(cells.page_url(Mirror, cluster=self.cluster(row)), self.cluster(row)),
            "Namespace": cells.anchor(cells.page_url(Mirror, namespace=row.namespace), row.namespace),
            "Paused": "yes" if row.paused else "no",
            "Last written": self.written(row),
            "When the source goes": row.on_delete,
            **revision_of(row),
        }
        if attachment := attachment_of(row):
            facts |= {"ServiceAccounts": cells.link(attachment, describe_attachment(attachment))}
        if row.failures:
            facts |= {"Failures in a row": row.failures, "Next try": cells.when(row.retry_at)}
            facts |= {"Breaker": cells.badge("open")} if breaker_is_open(row.failures) else {}
        return [Facts("Mirror", facts), *consumers_panels(row.fan_out.source, row)]


@admin.register(Kind)
class KindAdmin(RowAdmin[Kind]):
    list_display = ["name", "state_badge", "granted", "short_reason"]
    list_filter = [by("state", choices=KindState)]
    search_fields = ["name", "state", "reason"]
    ordering = ["-granted", "name"]
    when_empty = "The kinds that the hub serves are listed once a watcher has run."

    def panels(self, request: HttpRequest, row: Kind) -> list[Panel]:
        sources = cells.anchor(cells.page_url(Source, kind=row.name), row.sources.count())
        return [Facts("Kind", {"Granted by a policy": "yes" if row.granted else "no", "Sources": sources})]
