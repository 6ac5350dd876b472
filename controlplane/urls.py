from django.conf import settings
from django.contrib import admin
from django.urls import include, path, re_path
from django.views.generic import RedirectView
from rest_framework.routers import DefaultRouter

import mirrors.api
import seeds.api
from controlplane.notifications import api as notifications
from controlplane.web import errors, login
from controlplane.web.admin import applying, exporting
from controlplane.web.api import documents, views

router = DefaultRouter()
router.include_format_suffixes = False  # Names may have dots.
for route, viewset in (mirrors.api.ROUTES | seeds.api.ROUTES | notifications.ROUTES | views.ROUTES).items():
    router.register(route, viewset, basename=route)

urlpatterns = [
    # The sidebar leads everywhere, so Django's page for each app is left out.
    re_path(r"^(?:admin/(?:console|mirrors|notifications|seeds)/)?$", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/apply/", admin.site.admin_view(applying.view), name="apply"),
    path("admin/export/", admin.site.admin_view(exporting.view), name="export"),
    path("", include(login.urlpatterns)),
    path("admin/", admin.site.urls),
    path("api/v1/", include(documents.urlpatterns)),
    path("api/v1/", include(router.urls)),
    path("api/schema/", views.OpenApi.as_view(), name="schema"),
    path("metrics", views.Metrics.as_view()),
    # A browser asks for this on any page that names no icon, such as an error page or an API's reply.
    path("favicon.ico", RedirectView.as_view(url=f"{settings.STATIC_URL}console/icon.svg")),
]

handler400, handler403 = errors.bad_request, errors.forbidden
handler404, handler500 = errors.not_found, errors.server_error
