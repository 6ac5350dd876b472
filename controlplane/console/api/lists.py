"""Paging and filters, the same on every list."""

from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework.pagination import PageNumberPagination
from rest_framework.request import Request

from controlplane.console.documents.faults import Invalid
from controlplane.errors import did_you_mean
from controlplane.notation import parse_boolean


class Pages(PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def get_page_size(self, request: Request) -> int | None:
        asked = request.query_params.get("page_size", "1").strip()
        if not asked.isdecimal() or not asked.strip("0"):
            raise Invalid.at("", "page_size", "expected a whole number above 0")
        return super().get_page_size(request)


class StrictFilters(DjangoFilterBackend):  # type: ignore[misc]
    """An unknown, empty or repeated filter is an error, so that a typo never selects more than was meant."""

    def filter_queryset(self, request: Request, queryset: QuerySet[Any], view: object) -> QuerySet[Any]:
        if getattr(view, "detail", False):
            return queryset
        filters = self.get_filterset_class(view, queryset)
        check_parameters(request, [*(filters.base_filters if filters else ()), "page", "page_size"])
        return super().filter_queryset(request, queryset, view)  # type: ignore[no-any-return]


def check_parameters(request: Request, known: Collection[str]) -> None:
    for name, values in request.query_params.lists():
        if name not in known:
            hint = did_you_mean(name, known) or f"; this takes {', '.join(known) or 'none'}"
            raise Invalid.at("", name, f"unknown parameter{hint}")
        if len(values) > 1 or not values[0].strip():
            raise Invalid.at("", name, "give it one value")


def flags(request: Request, *known: str) -> frozenset[str]:
    """Those of the `known` query parameters that are true. Any other is an error: `dryrun=true` must not apply."""
    check_parameters(request, known)
    chosen = set()
    for name in request.query_params:
        try:
            chosen |= {name} if parse_boolean(request.query_params[name]) else set()
        except ValueError as error:
            raise Invalid.at("", name, str(error)) from None
    return frozenset(chosen)
