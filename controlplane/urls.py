from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView
from rest_framework.routers import DefaultRouter

import mirrors.api
import seeds.api
from controlplane.console.api import documents, views

router = DefaultRouter()
router.include_format_suffixes = False  # Names may have dots.
for route, viewset in (mirrors.api.ROUTES | seeds.api.ROUTES | views.ROUTES).items():
    router.register(route, viewset, basename=route)

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    path("api/v1/", include(documents.urlpatterns)),
    path("api/v1/", include(router.urls)),
    path("metrics", views.Metrics.as_view()),
]
