"""What the dashboard says of the findings that it has no room for, and what a request's checks cost."""

import pytest

from controlplane.access import may
from controlplane.console.models import Role, Token
from seeds.models import DiscoveredCluster, Discovery

pytestmark = pytest.mark.django_db


def test_a_state_that_needs_attention_is_linked_even_if_none_of_its_rows_is_shown(person):
    Discovery.objects.create(pk=1)
    for number, state in enumerate([*["gone"] * 6, "conflict", "skipped"]):
        DiscoveredCluster.objects.create(origin=f"argocd:argocd/c{number}", state=state)

    [link] = person("viewer").get("/admin/").context["lists"]

    assert "1 conflict discovered clusters" in link


def test_a_member_of_a_deleted_team_costs_one_query_however_many_checks_follow(django_assert_num_queries):
    member = Token(role=Role.OPERATOR, team="deleted")
    with django_assert_num_queries(1):
        assert [may(member, role) for role in Role] == [False] * len(Role)
