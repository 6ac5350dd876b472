"""The settings of the admin and the API. `controlplane.settings` takes them all."""

from pathlib import Path

from controlplane import environment as env

ALLOWED_HOSTS = env.setting("ALLOWED_HOSTS", "*", env.words)

ROOT_URLCONF = "controlplane.urls"
AUTH_USER_MODEL = "console.User"
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}}
]

WEB_APPS = [
    "unfold",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "rest_framework",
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

_package = Path(__file__).parents[1]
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
