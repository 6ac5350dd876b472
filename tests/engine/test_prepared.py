"""A prepared query gives what the ORM would."""

import pytest

from controlplane.clusters.models import Cluster
from controlplane.engine.db.prepared import prepared

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]


@pytest.mark.parametrize("size", [0, 1, 3, 512, 513, 1300])
def test_a_list_of_any_size_finds_each_row_once(size):
    Cluster.objects.bulk_create(Cluster(name=f"c{n}", uid=str(n), failures=n % 2, labels={"n": n}) for n in range(1100))
    names = [f"c{number}" for number in range(size)]
    find = prepared(lambda failures, names: Cluster.objects.filter(failures=failures, name__in=names))

    found = find(0, names)

    assert sorted(row.labels["n"] for row in found) == list(range(0, min(size, 1100), 2))


def test_text_stays_text_and_no_result_is_kept():
    find, name = prepared(lambda name: Cluster.objects.filter(name=name)), "' OR 1=1 %s --"
    Cluster.objects.create(name="other", uid="other")
    assert find(name) == []
    created = Cluster.objects.create(name=name, uid="odd")
    assert find(name) == [created]
