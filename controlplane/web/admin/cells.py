"""Small pieces of HTML, for lists and pages alike. Every text that they are given is escaped."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from django.apps import apps
from django.contrib import admin
from django.db.models import Model
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator

from controlplane.access import may
from controlplane.console.models import Role
from controlplane.web.confining import reader

NOTHING = format_html('<span class="mp-faint">{}</span>', "—")
_STATES = {
    "good": "synced healthy ready succeeded fully-registered alive active valid created reachable passed True",
    "busy": "pending progressing deleting rolling-back changed source-only",
    "warn": "conflict expiring denied degraded awaiting-approval rolled-back held drifted deleted stale gone",
    "bad": "failed rollback-failed refused halted unreachable not-imported invalid silent "
    "expired open breaker-open False",
}
_TONES = {state: tone for tone, states in _STATES.items() for state in states.split()}


def tone(state: str) -> str:
    """The colour of a state. A state that says nothing of health, such as paused, is `calm`."""
    return _TONES.get(state, "calm")


def badge(state: str, text: object = None, colour: str = "") -> str:
    return format_html('<span class="mp-badge mp-{}">{}</span>', colour or tone(state), state if text is None else text)


def page_url(model: type[Model], page: str = "changelist", *keys: object, **query: object) -> str:
    url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=keys)
    return f"{url}?{urlencode(query)}" if query else url


def list_url(label: str, **query: object) -> str:
    """The URL of a list page by its model's label, for an app that may not import that model."""
    return page_url(apps.get_model(label), "changelist", **query)


def strong(text: object) -> str:
    return format_html("<b>{}</b>", text)


def anchor(url: str, text: object) -> str:
    return format_html('<a class="mp-link" href="{}">{}</a>', url, text)


def link(row: Model | None, text: object = None) -> str:
    """A link to a row's page, or plain text if there is none that the page's reader may open."""
    if row is None:
        return NOTHING
    text = str(row) if text is None else text
    if not (admin.site.is_registered(type(row)) and may(reader.get(), Role.VIEWER, row)):
        return format_html("{}", text)
    return anchor(page_url(type(row), "change", row.pk), text)


def joined(cells: Iterable[object]) -> str:
    items = format_html_join(" ", "{}", ((cell,) for cell in cells))
    return format_html('<span class="mp-joined">{}</span>', items) if items else NOTHING


def code(text: object) -> str:
    return format_html('<code class="mp-code">{}</code>', text)


def labels(pairs: Mapping[str, Any]) -> str:
    return joined(code(f"{key}={value}") for key, value in sorted(pairs.items()))


def prose(text: str, most: int = 240) -> str:
    """A reason or a message, cut to a length that suits a table."""
    return format_html('<span class="mp-prose">{}</span>', Truncator(text).chars(most)) if text else NOTHING


def span(length: timedelta) -> str:
    seconds = abs(length.total_seconds())
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{round(seconds)} s"


def when(time: datetime | None) -> str:
    if time is None:
        return NOTHING
    ahead = time - timezone.now()
    text = f"in {span(ahead)}" if ahead > timedelta(0) else f"{span(ahead)} ago"
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(), clock(time), text)


def clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def bar(counts: Mapping[str, int]) -> str:
    """A bar of shares by state. Even the smallest share stays visible, since a few failures matter most."""
    parts = ((tone(state), number, number, state) for state, number in counts.items() if number)
    return format_html(
        '<span class="mp-bar">{}</span>',
        format_html_join("", '<i class="mp-{}" style="flex:{}" title="{} {}"></i>', parts),
    )


def tally(counts: Mapping[str, int]) -> str:
    return joined(badge(state, f"{number:,} {state}") for state, number in counts.items() if number)
