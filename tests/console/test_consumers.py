"""The table of consumers, for a source with mirrors on more clusters than a page asks."""

import pytest

from mirrors.admin.consumers import consumers_panels
from mirrors.models import Mirror
from tests.console import world

pytestmark = pytest.mark.django_db


def test_a_sources_page_asks_few_clusters_and_owns_up_to_the_rest(monkeypatch):
    monkeypatch.setattr("mirrors.admin.consumers._MOST_CLUSTERS", 2)
    names = ["a", "b", "c", "hub"]
    for name in names:
        world.cluster(name, ["team-0"], problem="it is down")
    source = world.source("wide", names, ["team-0"])

    def asked(*mirror):
        return [row[0] for row in consumers_panels(source, *mirror)[0].rows]

    assert asked() == ["Others on a", "Others on hub", "Others on the rest of its clusters (2)"]
    assert asked(Mirror.objects.get(fan_out__cluster="c")) == ["Others on c"]
    monkeypatch.setattr("mirrors.admin.consumers._MOST_SHOWN", 1)
    assert asked() == ["Others on a", "Others on the rest of its clusters (3)"]
