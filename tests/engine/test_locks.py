"""A decision locks only the app whose rows it touches."""

import pytest
from django.db import connection

from controlplane.engine.db.locks import DECISIONS, FLEET, MIRRORING, exclusive, lock_for
from controlplane.notifications.models import Notifier
from mirrors.models import MirrorRollout, Source
from seeds.models import Rollout, Seed
from tests.documents.samples import declared
from tests.engine.rows import in_thread
from tests.seeds.rows import apply
from tests.support.waiting import PATIENCE

pytestmark = [pytest.mark.both_databases, pytest.mark.django_db(transaction=True)]


def test_what_touches_both_apps_takes_both_locks():
    models = (Source, MirrorRollout, Rollout, Seed, Notifier)
    assert list(map(lock_for, models)) == [MIRRORING, MIRRORING, FLEET, DECISIONS, DECISIONS]


def test_a_source_is_declared_during_a_decision_of_the_fleet_where_transactions_can_overlap(notified):
    with exclusive(FLEET):
        applied = in_thread(apply, declared("s"))
        if connection.vendor == "postgresql":
            applied.result(PATIENCE)
    assert [document.result for document in applied.result(PATIENCE).documents] == ["created"]
