"""Imports mirrorplane under one set of settings, so that a forked process can run it under another."""

import gc
import importlib
import os
import sys

import django
from django.apps import apps
from django.conf import settings
from django.core import management
from django.db import connections
from django.db.migrations.loader import MigrationLoader

from controlplane import cli

_SETTINGS = "controlplane.settings"
# What commands import only once they run. A module that is left out here only costs time.
_MODULES = (
    "controlplane.urls",
    "controlplane.engine.tasks",
    "celery.apps.worker",
    "celery.beat",
    "celery.worker.consumer",
    "django.db.backends.postgresql.base",
    "rest_framework.test",
)
_set_up = django.setup


def preload():
    """Afterwards Django looks as if it were not set up, so a command reads its settings when it usually would."""
    os.environ["DJANGO_SETTINGS_MODULE"] = _SETTINGS
    gc.disable()
    django.setup()
    for name in _MODULES:
        importlib.import_module(name)
    for name in cli.COMMANDS.keys() - {"demo"}:
        if app := management.get_commands().get(name):
            management.load_command_class(app, name)
        else:
            importlib.import_module(f"controlplane.client.{name}")
    MigrationLoader(None)
    # Each first start hashes a password. A hash states its iterations, so any other process can still check it.
    importlib.import_module("django.contrib.auth.hashers").PBKDF2PasswordHasher.iterations = 1000
    gc.freeze()
    gc.enable()
    apps.ready, django.setup = False, _set_up_again


def _set_up_again():
    # Django keeps each setting that has been read. Databases and logging are set up again below.
    imported_with = {name: value for name, value in vars(settings).items() if name not in ("DATABASES", "LOGGING")}
    for name in (_SETTINGS, f"{_SETTINGS}.base", f"{_SETTINGS}.web"):
        del sys.modules[name]
    for name, value in vars(importlib.import_module(_SETTINGS)).items():
        if name.isupper():
            assert imported_with.get(name, value) == value, f"an import reads {name}; add it to _READ_AT_START"
            setattr(settings, name, value)
    os.environ["TZ"] = settings.TIME_ZONE
    vars(connections).clear()
    connections.__init__()
    apps.ready, django.setup = True, _set_up
    django.setup()
