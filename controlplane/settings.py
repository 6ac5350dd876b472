"""Django's settings, from the MIRRORPLANE_* environment. docs/settings.md describes each."""

from pathlib import Path
from typing import Any

import django_stubs_ext
import platformdirs

from controlplane import environment as env
from controlplane import logs
from controlplane.notation import parse_boolean

django_stubs_ext.monkeypatch()  # Lets generic Django classes be subscripted at run time.

# What operators set

DATA_DIR = env.setting("DATA_DIR", platformdirs.user_data_dir("mirrorplane"), env.private_folder)
SECRET_KEY = env.setting("SECRET_KEY", "", str) or env.generated_secret_key(DATA_DIR)
BROKER_URL = env.setting("BROKER_URL", "memory://", env.broker)
ALLOWED_HOSTS = env.setting("ALLOWED_HOSTS", "*", env.words)
KIND_REGISTRATION = env.setting("KIND_REGISTRATION", "lazy", env.one_of("lazy", "eager"))
RESYNC_PERIOD = env.setting("RESYNC_PERIOD", "10m", env.period)
WATCH_TIMEOUT = env.setting("WATCH_TIMEOUT", "5m", env.period)
STRICT_WATCHES = env.setting("STRICT_WATCHES", "false", parse_boolean)
LOGGING = logs.configure(env.setting("LOG_LEVEL", "info", env.one_of("debug", "info", "warning", "error")))

_database: dict[str, Any]
if env.setting("DATABASE_URL", "", bool):
    _database = env.setting("DATABASE_URL", "", env.postgres)
    _database["OPTIONS"] = {"connect_timeout": 5} | _database.get("OPTIONS", {})
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": env.private_file(DATA_DIR / "mirrorplane.sqlite3", ""),
        "OPTIONS": {
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
        },
    }
DATABASES = {"default": _database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}

# Django

DEBUG = False
TIME_ZONE = "UTC"
USE_I18N = False
ROOT_URLCONF = "controlplane.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTH_USER_MODEL = "console.User"
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}}
]

INSTALLED_APPS = [
    "unfold",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "rest_framework",
    "controlplane.engine",
    "controlplane.clusters",
    "controlplane.console",
    "mirrors",
]

MIDDLEWARE = [
    "controlplane.console.health.probes",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

_package = Path(__file__).parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel has the templates inside the package, and a checkout beside it.
        "DIRS": [next(folder for folder in (_package / "templates", _package.parent / "templates") if folder.is_dir())],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

# Static files are served from where they were installed, so there is no collectstatic step.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "controlplane.console.api.access.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["controlplane.console.api.access.HasRole"],
    "DEFAULT_FILTER_BACKENDS": ["controlplane.console.api.lists.StrictFilters"],
    "DEFAULT_PAGINATION_CLASS": "controlplane.console.api.lists.Pages",
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "EXCEPTION_HANDLER": "controlplane.console.api.errors.handle",
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "controlplane.console.api.errors.AlwaysJson",
}

UNFOLD = {
    "SITE_TITLE": "mirrorplane",
    "SITE_HEADER": "mirrorplane",
    "SITE_SYMBOL": "flip",
    "SITE_URL": None,
    "SHOW_HISTORY": False,
    "SIDEBAR": {"navigation": "controlplane.console.admin.navigation.sidebar"},
}
