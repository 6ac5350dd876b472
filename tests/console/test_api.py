import pytest
import yaml
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from controlplane.console.models import AuditEvent
from controlplane.urls import router
from mirrors.models import MirrorPolicy
from seeds.models import Rollout
from tests.console import world

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]
ROUTES = [route for route, _, _ in router.registry]


def test_the_schema_validates_without_warnings_and_describes_every_route(caller):
    schema = caller("viewer").get("/api/schema/?format=json").json()
    validate_schema(schema)
    assert not GENERATOR_STATS
    assert {f"/api/v1/{route}/" for route in [*ROUTES, "apply"]} <= schema["paths"].keys()
    assert "requestBody" not in schema["paths"]["/api/v1/sources/{id}/sync/"]["post"]
    deletion = schema["paths"]["/api/v1/mirror-sources/{name}/"]["delete"]
    assert {"keep", "dry_run"} <= {parameter["name"] for parameter in deletion["parameters"]}


def test_every_list_is_paged_and_refuses_a_filter_that_it_does_not_have(caller):
    world.everything("a", 1)
    admin = caller("admin")
    for route in ROUTES:
        page = admin.get(f"/api/v1/{route}/?page_size=1").json()
        assert (list(page), len(page["results"])) == (["count", "next", "previous", "results"], 1), route
        assert admin.get(f"/api/v1/{route}/?nmae=x").status_code == 400, route


def test_no_filter_takes_a_value_that_it_cannot_read_for_no_filter(caller):
    world.everything("a", 1)
    admin = caller("admin")
    paths = admin.get("/api/schema/?format=json").json()["paths"]
    for url in (f"/api/v1/{route}/" for route in ROUTES):
        for parameter in paths[url]["get"]["parameters"]:
            reply = admin.get(url, {parameter["name"]: "ture"})
            assert reply.status_code in (400, 404) or reply.json()["count"] == 0, (url, parameter)


def test_options_in_a_body_are_refused_and_not_ignored(caller):
    world.everything("a", 1)
    admin, rollout = caller("admin"), Rollout.objects.get(state="awaiting-approval").pk
    before = AuditEvent.objects.count()
    for method, path, body in [
        ("DELETE", "mirror-sources/a/", '{"keep": true}'),
        ("POST", "delete/?kind=policies&name=a", "dry_run=true"),
        ("POST", f"rollouts/{rollout}/rollback/", '{"to": 1}'),
        ("POST", f"rollouts/{rollout}/approve/", '{"dry_run": true}'),
    ]:
        assert "takes no body" in admin.generic(method, f"/api/v1/{path}", body).json()["detail"]
    assert AuditEvent.objects.count() == before
    assert admin.post(f"/api/v1/rollouts/{rollout}/approve/", {}, "application/json").status_code == 200


@pytest.mark.parametrize("media_type", ["application/yaml", "application/json", "application/x-www-form-urlencoded"])
def test_a_login_can_apply_and_act_as_a_token_can(person, media_type):
    admin, source = person("admin", enforce_csrf_checks=True), world.source("tls", [])
    headers = {"X-CSRFToken": str(admin.get("/admin/").context["csrf_token"])}
    assert admin.post("/api/v1/apply/", yaml.dump(world.policy("p")), media_type, headers=headers).status_code == 200
    assert MirrorPolicy.objects.filter(name="p").exists()
    assert admin.post(f"/api/v1/sources/{source.pk}/sync/", "{}", media_type, headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("sources/?state=degraded", 1),
        ("sources/?kind=secret&namespace=certs&name=a-1", 1),
        ("sources/?kind=ConfigMap.v1", 0),
        ("mirrors/?cluster=hub&namespace=team-3", 3),
        ("mirrors/?state=conflict", 1),
        ("mirrors/?source=99999999999999999999999", 0),
        ("kinds/?granted=True", 1),
        ("kinds/?granted=false", 0),
        ("events/?actor=ops&since=2020-01-01T00:00:00Z", 3),
        ("events/?since=2999-01-01T00:00:00Z", 0),
    ],
)
def test_filters_select(caller, query, count):
    world.mirroring("a", 3, 9)
    assert caller("viewer").get(f"/api/v1/{query}").json()["count"] == count


@pytest.mark.parametrize(
    ("request_line", "status", "code", "cause"),
    [
        ("GET sources/?stat=synced", 400, "invalid", 'did you mean "state"'),
        ("GET sources/?state=", 400, "invalid", "one value"),
        ("GET sources/?state=synced&state=paused", 400, "invalid", "one value"),
        ("GET sources/?state=fine", 400, "invalid", "fine"),
        ("GET sources/?page_size=many", 400, "invalid", "whole number"),
        ("GET sources/?name=a%00b", 400, "invalid", "NUL"),
        ("GET policies/a%00b/", 400, "invalid", "NUL"),
        ("GET mirrors/?source=x", 400, "invalid", "source"),
        ("GET mirrors/?source=1.5", 400, "invalid", "whole number"),
        ("GET seeds/?paused=ture", 400, "invalid", "true"),
        ("GET seeds/?state=fine", 400, "invalid", "fine"),
        ("GET kinds/?granted=nope", 400, "invalid", "true"),
        ("GET events/?since=0001-01-01T00:00:00%2B02:00", 400, "invalid", "out of range"),
        ("DELETE policies/p", 404, "not-found", 'needs a "/"'),
        ("POST apply", 404, "not-found", 'needs a "/"'),
        ("GET sources/1/explain/", 400, "invalid", "namespace"),
        ("DELETE policies/p/?dryrun=true", 400, "invalid", "dry_run"),
        ("GET sources/?page=9", 404, "not-found", "page"),
        ("GET sources/99999999999999999999999/", 404, "not-found", "Source"),
        ("GET sauces/", 404, "not-found", "nothing at this address"),
        ("DELETE policies/q/", 404, "not-found", "no MirrorPolicy"),
        ("GET sources/1/sync/", 405, "method-not-allowed", "GET"),
        ("DELETE sources/1/", 405, "method-not-allowed", "DELETE"),
    ],
)
def test_every_error_has_one_shape_and_names_its_cause(caller, request_line, status, code, cause):
    world.declare(world.policy("p"))
    method, path = request_line.split()
    reply = caller("admin").generic(method, f"/api/v1/{path}")
    assert (reply.status_code, list(reply.json()), reply.json()["code"]) == (status, ["code", "detail", "errors"], code)
    assert cause in reply.json()["detail"]
    assert MirrorPolicy.objects.filter(name="p").exists()


def test_a_document_is_created_read_put_back_patched_and_deleted(caller):
    admin, url, json = caller("admin"), "/api/v1/policies/a.b/", "application/json"
    assert admin.post("/api/v1/policies/", {"name": "a.b", "spec": {"kinds": ["Secret.v1"]}}, json).status_code == 201
    assert admin.post("/api/v1/policies/", world.policy("a.b"), json).status_code == 409
    read = admin.get(url).json()
    assert admin.put(url, read, json).json() == read
    assert admin.patch(url, {"spec": {"allowAdopt": True}}, json).json()["spec"] == read["spec"] | {"allowAdopt": True}
    assert admin.patch(url, {"spec": {"allowAdopt": None}}, json).json() == read
    assert admin.patch(url, {"metadata": {"name": "other"}}, json).status_code == 400
    assert admin.delete(f"{url}?dry_run=true").json()["dry_run"]
    assert (admin.delete(url).status_code, admin.get(url).status_code) == (200, 404)
    events = admin.get("/api/v1/events/?actor=admin").json()["results"]
    assert [event["action"] for event in events] == ["delete", "update", "update", "create"]
