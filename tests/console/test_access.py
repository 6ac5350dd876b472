"""Who may do what, in the admin and the API alike."""

import contextlib
import io
import os
import subprocess
import sys
from datetime import timedelta

import pytest
import yaml
from axes.models import AccessAttempt
from django.core import management
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane import audit
from controlplane.console.models import AuditEvent, Token, User
from controlplane.errors import Problem
from controlplane.urls import router
from mirrors.models import MirrorPolicy
from tests.console import world
from tests.console.conftest import PASSWORD
from tests.support.plane import COMMAND

pytestmark = pytest.mark.django_db
ROLES = ["viewer", "operator", "admin"]


@pytest.fixture
def command(capsys, monkeypatch):
    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        management.load_command_class("controlplane.console", arguments[0]).run_from_argv(["mirrorplane", *arguments])
        return capsys.readouterr().out.strip()

    return run


def log_in(name, password, **options):
    return Client().post("/admin/login/", {"username": name, "password": password}, **options).status_code


def with_token(secret):
    return Client().get("/api/v1/sources/", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_nothing_but_the_probes_is_open(client):
    for url in ["/metrics", "/api/schema/", "/api/docs/", "/api/v1/", *(f"/api/v1/{r[0]}/" for r in router.registry)]:
        assert client.get(url).status_code == 401, url
    for url in ["/admin/", "/admin/apply/", "/admin/mirrors/source/do/sync/", *world.OTHER_PAGES]:
        assert client.get(url).url.startswith("/admin/login/"), url
    assert client.get("/healthz").status_code == 200


def test_a_browser_finds_the_icon_without_a_login(client):
    reply = client.get("/favicon.ico", follow=True)
    assert (reply.status_code, reply["Content-Type"]) == (200, "image/svg+xml")
    assert b"<svg" in reply.getvalue()


@pytest.mark.parametrize("role", ROLES)
def test_a_role_allows_the_same_in_the_admin_and_the_api(person, caller, role):
    source, text = world.source("tls", []), yaml.dump(world.policy("new"))
    world.declare(world.policy("one"), world.policy("two"))
    one, page, api = MirrorPolicy.objects.get(name="one").pk, person(role), caller(role)
    tried = [
        ("viewer", page.get("/admin/mirrors/source/"), api.get("/api/v1/sources/")),
        (
            "operator",
            page.post("/admin/mirrors/source/do/sync/", {"rows": source.pk}),
            api.post(f"/api/v1/sources/{source.pk}/sync/"),
        ),
        ("admin", page.post("/admin/apply/", {"text": text}), api.post("/api/v1/apply/", text, "application/yaml")),
        (
            "admin",
            page.get(f"/admin/mirrors/mirrorpolicy/{one}/edit/"),
            api.patch("/api/v1/policies/one/", "{}", "application/json"),
        ),
        ("admin", page.post("/admin/mirrors/mirrorpolicy/remove/", {"rows": one}), api.delete("/api/v1/policies/two/")),
        ("admin", page.get("/admin/console/token/"), api.get("/api/v1/tokens/")),
        ("admin", page.get("/admin/console/user/"), page.get("/admin/console/token/add/")),
    ]
    for needed, *replies in tried:
        expected = (200, 302) if ROLES.index(role) >= ROLES.index(needed) else (403,)
        assert all(reply.status_code in expected for reply in replies), replies[0].request["PATH_INFO"]


def test_a_token_is_stored_hashed_and_can_be_listed_and_revoked(command):
    secret = command("token", "ci", "--role", "Viewer")
    assert with_token(secret) == 200
    assert secret not in str([*Token.objects.values(), *AuditEvent.objects.values()])
    assert command("token", "--list").splitlines()[1].split()[:2] == ["ci", "viewer"]
    command("token", "ci", "--revoke")
    assert with_token(secret) == 401
    assert [event.action for event in AuditEvent.objects.all()] == ["revoke", "create"]


def test_one_of_two_tokens_of_a_name_is_found_by_its_last_use_and_revoked_by_its_id(command, caller):
    old, new = (command("token", "ci", "--role", "viewer") for _ in range(2))
    with_token(new)
    head, unused, used = (line.split() for line in command("token", "--list").splitlines())
    assert head == ["NAME", "ROLE", "CREATED", "EXPIRES", "ID", "LAST-USED", "TEAM"]
    assert (unused[5], used[5][-1]) == ("never", "Z")
    listed = caller("admin").get("/api/v1/tokens/?name=ci").json()["results"]
    assert [(str(row["id"]), bool(row["last_used_at"])) for row in listed] == [(unused[4], False), (used[4], True)]
    with pytest.raises(Problem, match='is named "ci", not "other"'):
        command("token", "other", "--revoke", "--id", unused[4])
    command("token", "--revoke", "--id", unused[4])
    assert (with_token(old), with_token(new)) == (401, 200)


def test_a_tokens_last_use_is_written_once_a_minute(monkeypatch):
    secret, start = Token.issue("ci", "viewer"), timezone.now()
    with_token(secret)
    with CaptureQueriesContext(connection) as queries:
        with_token(secret)
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    monkeypatch.setattr(timezone, "now", lambda: start + timedelta(minutes=2))
    with_token(secret)
    assert Token.objects.get().last_used_at == start + timedelta(minutes=2)


@pytest.mark.both_databases
@pytest.mark.django_db(transaction=True)
def test_a_token_reads_while_the_database_is_locked_or_read_only():
    secret = Token.issue("ci", "viewer")
    with contextlib.closing(connection.copy()) as other, other.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("UPDATE console_token SET role = role")
        assert with_token(secret) == 200
    read_only = "PRAGMA query_only = {}" if connection.vendor == "sqlite" else "SET default_transaction_read_only = {}"
    with connection.cursor() as cursor:
        cursor.execute(read_only.format("true"))
        status = with_token(secret)
        cursor.execute(read_only.format("false"))
    assert (status, Token.objects.get().last_used_at) == (200, None)
    with_token(secret)
    assert Token.objects.get().last_used_at


def test_a_token_form_that_is_sent_again_makes_no_second_token_even_after_a_revocation(person, command):
    admin, url = person("admin"), "/admin/console/token/add/"

    def filled():
        return admin.get(url).context["form"].initial | {"name": "ci", "role": "viewer"}

    form = filled()
    secret, again = admin.post(url, form).context["secret"], admin.post(url, form)
    assert (again.status_code, secret in again.text, Token.objects.count()) == (409, False, 1)
    command("token", "ci", "--revoke")
    assert (admin.post(url, form).status_code, Token.objects.count()) == (409, 0)
    assert with_token(admin.post(url, filled()).context["secret"]) == 200


@pytest.mark.parametrize("name", ["kim", audit.SYSTEM, audit.COMMAND_LINE])
def test_a_token_never_passes_for_a_person_or_for_mirrorplane_and_is_still_found_by_its_name(name):
    api = Client(headers={"Authorization": f"Bearer {Token.issue(name, 'operator')}"})

    def actors(**filters):
        return [(row["actor"], row["principal"]) for row in api.get("/api/v1/events/", filters).json()["results"]]

    api.post(f"/api/v1/sources/{world.source('tls', []).pk}/sync/")
    token, person = f"token:{name}", "kim" if name == "kim" else f"user:{name}"
    assert actors(actor=name, action="sync") == [("kim" if name == "kim" else token, token)]

    Client().force_login(User.objects.create(username=name), "django.contrib.auth.backends.ModelBackend")
    assert actors(actor=name)[:2] == [(person, person), (token, token)]
    assert (actors(principal=person), actors(actor=token)) == ([(person, person)], [(token, token)])


def test_events_are_filtered_by_a_span_of_time(caller):
    for day in "123":
        AuditEvent.objects.create(actor=day, time=f"2020-01-0{day}T00:00:00Z")
    found = caller("viewer").get("/api/v1/events/?since=2020-01-02T00:00:00Z&until=2020-01-02T00:00:00Z").json()
    assert [event["actor"] for event in found["results"]] == ["2"]


@pytest.mark.parametrize("way", ["page", "command"])
def test_enabling_someone_again_does_not_revive_their_logins(person, command, way):
    admin, viewer = person("admin"), person("viewer")
    url = f"/admin/console/user/{User.objects.get(username='viewer').pk}/change/"
    admin.post(url, {"role": "operator", "is_active": "on"})
    assert viewer.get("/admin/").status_code == 200
    admin.post(url, {"role": "viewer"})
    if way == "page":
        admin.post(url, {"role": "viewer", "is_active": "on"})
    else:
        command("user", "viewer", "--role", "viewer")
    assert (viewer.get("/admin/").status_code, log_in("viewer", PASSWORD)) == (302, 302)


def test_a_token_stops_working_when_it_expires(command, monkeypatch):
    secret, later = (
        command("token", "ci", "--role", "viewer", "--expires", "1h"),
        timezone.now() + timedelta(minutes=61),
    )
    assert with_token(secret) == 200
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert with_token(secret) == 401


def test_a_token_from_the_admin_is_shown_once_and_revoked_through_the_api(person):
    admin = person("admin")
    secret = admin.post("/admin/console/token/add/", {"name": "ci", "role": "viewer", "days": 1}).context["secret"]
    assert with_token(secret) == 200
    assert secret not in admin.get("/admin/console/token/").text + admin.get("/api/v1/tokens/").text
    assert admin.post(f"/api/v1/tokens/{Token.objects.get().pk}/revoke/").status_code == 200
    assert with_token(secret) == 401


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("token <b> --role viewer", "letters, digits"),
        ("token --role viewer", "name the token"),
        ("token ci --role viewer --expires 0", "too short"),
        ("token ci --revoke", 'no token "ci"'),
        ("token --revoke --id 7", "no token with the id 7"),
        ("token --revoke --id x", "not an id"),
        ("token ci --role viewer --id 7", "needs --revoke"),
        ("user <b> --role viewer", "letters, digits"),
        ("user kim --role root", "invalid choice"),
        ("user kim --role viewer --password-stdin", "too short"),
    ],
)
def test_a_bad_command_names_its_cause_and_grants_nothing(command, arguments, cause):
    with pytest.raises(Problem, match=cause):
        command(*arguments.split())
    assert not Token.objects.exists()
    assert not User.objects.exists()


def test_the_user_command_adds_a_person_and_later_changes_only_their_role(command):
    password = command("user", "oncall", "--role", "viewer")
    assert command("user", "oncall", "--role", "operator") == ""
    assert (log_in("oncall", password), User.objects.get().role) == (302, "operator")
    command("user", "oncall", "--role", "operator", "--password-stdin", stdin=f"\ufeff{PASSWORD}\r\n")
    assert (log_in("oncall", password), log_in("oncall", PASSWORD)) == (200, 302)


def test_five_wrong_passwords_lock_that_name_out_until_a_reset(command):
    password, other = command("user", "oncall", "--role", "viewer"), command("user", "other", "--role", "viewer")
    assert [log_in("oncall", "nearly right") for _ in range(5)] == [200, 200, 200, 200, 429]
    assert (log_in("oncall", password), log_in("other", other)) == (429, 302)
    assert "nearly" not in str(list(AccessAttempt.objects.values()))
    assert log_in("oncall", command("user", "oncall", "--role", "viewer", "--reset-password")) == 302


def test_an_admin_manages_others_but_cannot_demote_or_delete_themselves(person):
    admin, viewer = person("admin"), person("viewer")
    own, other = (f"/admin/console/user/{User.objects.get(username=name).pk}" for name in ("admin", "viewer"))
    admin.post(f"{own}/change/", {"role": "viewer"})
    assert admin.post(f"{own}/delete/", {"post": "yes"}).status_code == 403
    admin.post(f"{other}/change/", {"role": "viewer"})
    assert viewer.get("/api/v1/sources/").status_code == 401
    admin.post(f"{other}/delete/", {"post": "yes"})
    admin.post(
        "/admin/console/user/add/", {"username": "new", "role": "operator", "is_active": 1, "new_password": PASSWORD}
    )
    assert dict(User.objects.values_list("username", "role")) == {"admin": "admin", "new": "operator"}
    assert log_in("new", PASSWORD) == 302


def test_a_change_of_ones_own_password_is_recorded(person):
    viewer, form = person("viewer"), {"new_password1": PASSWORD * 2, "new_password2": PASSWORD * 2}
    for old in ("wrong", PASSWORD):
        viewer.post("/admin/password_change/", form | {"old_password": old})
    event = AuditEvent.objects.get(action="update")
    assert (event.actor, event.object, event.message) == ("viewer", "user viewer", "new password")


def test_events_are_kept_for_the_retention_and_for_ever_with_none(settings):
    for days in (89, 91):
        AuditEvent.objects.create(actor=days, time=timezone.now() - timedelta(days=days))
    retention, settings.AUDIT_RETENTION = settings.AUDIT_RETENTION, timedelta(0)
    audit.forget_old()
    assert AuditEvent.objects.count() == 2
    settings.AUDIT_RETENTION = retention
    audit.forget_old()
    assert [event.actor for event in AuditEvent.objects.all()] == ["89"]


def test_a_production_configuration_passes_the_deployment_checks():
    env = os.environ | {"MIRRORPLANE_PUBLIC_URL": "https://mirrorplane.example"}
    done = subprocess.run([*COMMAND, "check", "--deploy", "--fail-level", "WARNING"], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_behind_a_tls_proxy_forms_work_and_links_are_https(person, settings):
    settings.PUBLIC_URL = "https://mirrorplane.example"
    row, _ = world.source("one", []), world.source("two", [])
    proxied = person("operator", enforce_csrf_checks=True, headers={"Host": "mirrorplane.example"})
    form = {"rows": row.pk, "csrfmiddlewaretoken": str(proxied.get("/admin/").context["csrf_token"])}
    for origin, status in (("https://elsewhere.example", 403), (settings.PUBLIC_URL, 302)):
        assert proxied.post("/admin/mirrors/source/do/sync/", form, headers={"Origin": origin}).status_code == status
    assert proxied.get("/api/v1/sources/?page_size=1").json()["next"].startswith(settings.PUBLIC_URL)
    assert person("viewer").get("/api/v1/sources/?page_size=1").json()["next"].startswith("http://")
