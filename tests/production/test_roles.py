"""The roles apart, on PostgreSQL and Valkey, behind a TLS proxy.

These tests share one site, which the first one starts, and one Firefox.
"""

import contextlib
import itertools
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest
import urllib3

from controlplane.kube.objects import SECRET
from controlplane.sandbox.process import Process
from tests.mirrors.objects import document
from tests.support import fleet
from tests.support.browser import firefox
from tests.support.kube import encoded
from tests.support.plane import COMMAND
from tests.support.provider import Provider
from tests.support.site import Site
from tests.support.waiting import eventually

ROLES = ("web", "watch", "worker", "beat")
PASSWORD = "correct horse battery"


@pytest.fixture(scope="module")
def absent_provider(tmp_path_factory):
    """The site knows of it from the start, so the tests of local logins run while it is down."""
    return Provider(tmp_path_factory.mktemp("provider"))


@pytest.fixture(scope="module")
def provider(absent_provider):
    with absent_provider as running:
        running.knows("7", preferred_username="oncall", groups=["sre"])
        yield running


@pytest.fixture(scope="module")
def unmigrated(hub, absent_provider, tmp_path_factory):
    with Site(hub, tmp_path_factory.mktemp("site"), migrated=False, proxied=True, **absent_provider.settings) as site:
        yield site


@pytest.fixture
def site(unmigrated):
    if "web" not in unmigrated.processes:
        unmigrated.output("migrate")
    unmigrated.start(*(role for role in ROLES if role not in unmigrated.processes))
    return unmigrated


@pytest.fixture
def mirrors(hub, prefix):
    """A function that changes a source, and waits for its mirror to follow."""
    home, target = hub.namespaces(f"{prefix}-home", f"{prefix}-a")
    options = {"mirrorplane.io/target-namespaces": target}
    hub.secret(home, "s", {}, labels={"mirrorplane.io/enabled": "true"}, annotations=options)

    def change(value):
        hub.patch(SECRET, home, "s", data=encoded({"k": value}))
        eventually(lambda: hub.data(target, "s") == {"k": value})

    return change


@pytest.fixture(scope="module")
def browser(unmigrated, tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox"), unmigrated.public_url, any_certificate=True) as page:
        yield page


@pytest.fixture
def page(site, browser):
    """Nobody is logged in, and the admin `oncall` exists."""
    if not site.query("SELECT count(*) FROM console_user WHERE username = 'oncall'"):
        site.output("user", "oncall", "--role", "admin", "--password-stdin", stdin=PASSWORD)
    browser.open("/healthz")
    browser.driver.delete_all_cookies()
    browser.faults()
    return browser


def add_viewer(site, name):
    """With the password of `oncall`. The command would take seconds."""
    with psycopg.connect(site.postgres.url) as database:
        database.execute(
            "INSERT INTO console_user (username, role, is_active, password) "
            "SELECT %s, 'viewer', true, password FROM console_user WHERE username = 'oncall'",
            [name],
        )


def send_login(page, name, password):
    """Fill in the login form that is showing, and wait for the answer."""
    page.field("Name").fill(name)
    page.field("Password").fill(password)
    page.evaluate("document.body.id = 'sent'")
    page.button("Log in").click()
    page.find("body:not(#sent)").appears()


@contextlib.contextmanager
def second_tab(page):
    first = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    try:
        yield
    finally:
        page.driver.close()
        page.driver.switch_to.window(first)


def all_say(site, text):
    eventually(lambda: {role: text in site.readiness(role) for role in ROLES} == dict.fromkeys(ROLES, True))


def metrics(site, name):
    return site.get(name, "/metrics", site.token).data.decode()


def test_roles_wait_for_pending_migrations_and_then_start_by_themselves(unmigrated, mirrors):
    site = unmigrated
    site.start(*ROLES, wait=False)
    all_say(site, "pending migrations; run `mirrorplane migrate`")
    assert {site.get(role, "/healthz").status for role in ROLES} == {200}
    eventually(lambda: all("pending migrations" in site.log_of(role) for role in ROLES))

    site.output("migrate")

    all_say(site, "ok")
    mirrors("1")
    assert [site.log_of(role).count("pending migrations") for role in ROLES] == [1] * 4


@pytest.mark.parametrize(
    ("command", "setting"), [("web", "MIRRORPLANE_BROKER_URL"), ("worker", "MIRRORPLANE_SECRET_KEY")]
)
def test_a_role_apart_refuses_the_embedded_broker_and_a_generated_key(unmigrated, command, setting):
    assert f"set {setting}" in unmigrated.error(command, "--bind", "127.0.0.1:0", env={setting: ""})


@pytest.mark.parametrize(("service", "word"), [("valkey", "broker"), ("postgres", "database")])
def test_an_outage_is_one_line_and_a_failing_probe_and_the_roles_recover(site, mirrors, service, word):
    line, token = f"the {word} can't be used", site.token
    before = [site.log_of(role).count(line) for role in ROLES]

    getattr(site, service).stop()
    try:
        all_say(site, f"{word}: it can't be reached")
        assert site.get("web", "/api/v1/sources/", token).status == (503 if word == "database" else 200)
        assert [site.log_of(role).count(line) for role in ROLES] == [count + 1 for count in before]
    finally:
        getattr(site, service).start()

    all_say(site, "ok")
    mirrors("after")
    assert "/readyz" not in site.log


def test_a_roles_port_has_its_own_metrics_behind_a_token_and_nothing_else(site, mirrors):
    mirrors("1")
    eventually(lambda: "mirrorplane_reconcile_duration_seconds_count" in metrics(site, "worker"))
    assert "mirrorplane_queue_depth" not in metrics(site, "worker")
    assert site.get("worker", "/metrics").status == 401
    assert site.get("worker", "/api/v1/sources/", site.token).status == 404


def test_a_standby_takes_over_from_a_frozen_watcher_which_then_stands_by(site, mirrors):
    leads, stands_by = (f'mirrorplane_leader{{role="watcher"}} {value}' for value in ("1.0", "0.0"))
    sessions = "SELECT pid FROM pg_stat_activity WHERE application_name = 'mirrorplane dispatcher'"
    mirrors("1")
    site.start("watch-2")
    assert stands_by in metrics(site, "watch-2")

    with psycopg.connect(site.postgres.url, autocommit=True) as database, site.frozen("watch"):
        old = set(database.execute(sessions))
        mirrors("2")
        assert old
        assert not old & set(database.execute(sessions))

    eventually(lambda: stands_by in metrics(site, "watch"))
    assert site.end("watch-2", signal.SIGTERM) == 0
    eventually(lambda: leads in metrics(site, "watch"))
    mirrors("3")


def test_watchers_share_the_seeds_and_a_killed_ones_move_with_no_change_lost(hub, site, prefix, tmp_path):
    def shares():
        return [
            line.split()[1] for name in watchers for line in metrics(site, name).splitlines() if line.startswith(gauge)
        ]

    gauge, watchers = "mirrorplane_watched_seeds ", ["watch", "watch-2"]
    (home,) = hub.namespaces(f"{prefix}-home")
    options = {"mirrorplane.io/target-namespaces": "team-*", "mirrorplane.io/target-clusters": "ring=far"}
    site.apply(document("MirrorPolicy", "far", kinds=["Secret.v1"], targetClusters="ring=far"))
    with fleet.clusters(tmp_path, "eu", "us") as seeds:
        for name, seed in seeds.items():
            fleet.join(site, name, seed, {"ring": "far"})
        hub.secret(home, "far", {"k": "1"}, labels={"mirrorplane.io/enabled": "true"}, annotations=options)
        site.start("watch-2")
        eventually(lambda: shares() == ["1.0", "1.0"])
        eventually(lambda: site.query("SELECT bool_and(synced) FROM clusters_cluster"))

        site.processes["watch-2"].send(signal.SIGSTOP)
        for seed in seeds.values():
            seed.namespaces("team-a")
        site.end(watchers.pop())
        for seed in seeds.values():
            seed.namespaces("team-b")

        for seed, namespace in itertools.product(seeds.values(), ("team-a", "team-b")):
            eventually(lambda seed=seed, namespace=namespace: seed.data(namespace, "far") == {"k": "1"})
        assert shares() == ["2.0"]
        for name in seeds:
            site.output("delete", "managedseed", name, "--keep", "--yes")
        eventually(lambda: shares() == ["0.0"])


def test_a_worker_that_resumes_past_its_lease_writes_no_older_value(hub, site, prefix):
    home, *targets = hub.namespaces(prefix, *(f"{prefix}-{number}" for number in range(100)))
    options = {"mirrorplane.io/target-namespaces": f"{prefix}-*"}
    hub.secret(home, "late", {}, labels={"mirrorplane.io/enabled": "true"}, annotations=options)

    def copies():
        return hub.list(SECRET, fieldSelector=f"metadata.name=late,metadata.namespace!={home}")

    def holding(value):
        return sum(copy.get("data") == encoded({"k": value}) for copy in copies())

    for older in map(str, range(20)):  # Until the freeze falls in the middle of a fan-out.
        hub.patch(SECRET, home, "late", data=encoded({"k": older}))
        eventually(lambda older=older: holding(older))
        with site.frozen("worker"):
            if holding(older) < len(targets) - 10:
                hub.patch(SECRET, home, "late", data=encoded({"k": "newer"}))
                site.start("worker-2")
                eventually(lambda: holding("newer") == len(targets))
                settled = copies()
                break
    else:
        pytest.fail("the worker was never caught at work")

    eventually(lambda: site.readiness("worker") == "ok")
    hub.wait_for_silence()
    assert copies() == settled
    assert site.end("worker-2", signal.SIGTERM) == 0


def test_a_process_that_freezes_inside_a_transaction_loses_its_locks(site):
    code = """
import datetime, signal
from controlplane.engine.db import locks, pool
pool.limit_transactions(datetime.timedelta(seconds=1))
with locks.exclusive("anything"):
    print("locked", flush=True)
    signal.pause()
"""
    held = "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND query ~ 'xact'"
    process = Process([*COMMAND, "shell", "--command", code], site.folder / "shell.log", env=site.env)
    try:
        process.wait_until(lambda: process.last_words() == "locked")
        with psycopg.connect(site.postgres.url, autocommit=True) as database:
            eventually(lambda: not database.execute(held).fetchall())
    finally:
        process.stop()


def test_release_and_serve_are_refused_beside_a_watcher(site):
    assert "a watcher is running" in site.error("release")
    assert "another mirrorplane runs on this database" in site.error("serve", "--bind", "127.0.0.1:0")


def test_a_login_leads_from_the_api_page_back_to_it_and_on_to_the_console(page):
    page.open("/api/docs/")
    page.link("Log in").click()
    send_login(page, "oncall", PASSWORD)
    page.find(".mp-bar").shows("run as oncall")
    page.link("Back to the console").click()

    page.find(".mp-head").shows("watcher alive worker alive beat alive")
    cookie = page.driver.get_cookie("mirrorplane_session")
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
    assert not page.faults()


def test_five_wrong_passwords_lock_a_name_out_and_nobody_else_behind_the_proxy(site, page):
    add_viewer(site, "hasty")
    page.open("/")
    for _ in range(5):
        send_login(page, "hasty", "nearly right")
    page.find("body").shows("try again in 15 minutes")
    page.open("/")
    send_login(page, "hasty", PASSWORD)
    page.find("body").shows("try again in 15 minutes")
    page.log_in("oncall", PASSWORD)


def test_the_later_of_two_edits_at_one_time_is_refused_and_undoes_nothing(site, page):
    add_viewer(site, "kim")
    access = "SELECT role || ' ' || is_active FROM console_user WHERE username = 'kim'"
    page.log_in("oncall", PASSWORD)
    page.open("/admin/console/user/")
    page.link("kim").click()
    page.field("Role").choose("operator")
    form = page.driver.current_url
    with second_tab(page):
        page.open(form)
        page.find("#id_is_active").click()
        page.find("[name=_save]").click()
        eventually(lambda: site.query(access) == "viewer false")

    page.find("[name=_save]").click()
    page.find("body").shows("kim was changed while this page was open: the account was disabled")
    assert site.query(access) == "viewer false"
    page.find("[name=_save]").click()
    eventually(lambda: site.query(access) == "operator false")


def test_a_source_that_changes_while_paused_is_stale_across_a_restart_until_it_is_resumed(
    hub, site, page, mirrors, prefix
):
    home, target = f"{prefix}-home", f"{prefix}-a"
    mirrors("old")
    source = f"/admin/mirrors/source/{site.one('sources', namespace=home)['id']}/change/"

    def press(action):
        page.open(source)
        page.link(action).click()
        page.button(action).click()

    def is_shown_as_stale():
        page.open("/admin/")
        page.link(f"{home}/s").click()
        page.row(f"{target}/s on hub").shows("stale")
        assert hub.data(target, "s") == {"k": "old"}

    page.log_in("oncall", PASSWORD)
    press("Pause")
    page.find(".mp-head .mp-badge").shows_only("paused")
    hub.patch(SECRET, home, "s", data=encoded({"k": "new"}))
    is_shown_as_stale()

    site.kill()
    site.start(*ROLES)
    is_shown_as_stale()

    press("Resume")
    page.find(".mp-head .mp-badge").shows_only("synced")
    assert [mirror["state"] for mirror in site.list("mirrors", namespace=target)] == ["synced"]
    assert hub.data(target, "s") == {"k": "new"}


def at_provider(page):
    """Start a single sign-on, and return the address of the provider's page."""
    page.open("/admin/mirrors/source/")
    page.link("single sign-on").click()
    page.button("Authorize").appears()
    return page.driver.current_url


def test_single_sign_on_leads_to_the_page_that_was_asked_for_and_refuses_someone_in_no_group(site, provider, page):
    provider.knows("8", preferred_username="visitor", groups=["sales"])
    for subject, words in (("8", "is in no group that may use mirrorplane"), ("7", "sso:oncall")):
        at_provider(page)
        page.find("input[name=sub]").fill(subject)
        page.button("Authorize").click()
        page.find("body").shows(words)
    assert page.driver.current_url == f"{site.public_url}/admin/mirrors/source/"
    assert site.query("SELECT role FROM console_user WHERE subject = '7'") == "operator"


def test_a_wrong_state_and_a_replayed_code_log_nobody_in(site, provider, page):
    answer = provider.answer(at_provider(page), sub="7")
    state, code = (parse_qs(urlsplit(answer).query)[name][0] for name in ("state", "code"))
    page.open(answer.replace(state, "wrong"))
    page.find("body").shows("was not started in this browser")
    page.open(answer)
    page.find("body").shows("sso:oncall")
    page.driver.delete_cookie("mirrorplane_session")

    page.open(answer)
    page.find("body").shows("was used before")
    page.open(answer.replace(state, parse_qs(urlsplit(at_provider(page)).query)["state"][0]))
    page.find("body").shows("it refused the login's code")
    assert not page.driver.get_cookie("mirrorplane_session")
    assert (code in site.log, provider.SECRET in site.log) == (False, False)


def test_a_provider_that_hangs_leaves_threads_for_local_logins_and_the_api(site, provider, page):
    http, token = urllib3.PoolManager(retries=False, maxsize=12, timeout=60), site.token
    started = http.request("GET", f"{site.url}/sso/login/")
    answer = provider.answer(started.headers["Location"], sub="7")
    cookie = {"Cookie": started.headers["Set-Cookie"].partition(";")[0]}
    with provider.frozen(), ThreadPoolExecutor(12) as pool:
        logins = [pool.submit(http.request, "GET", answer, headers=cookie) for _ in range(12)]
        assert site.get("web", "/api/v1/sources/", token).status == 200
        page.log_in("oncall", PASSWORD)
        pages = [login.result().data.decode() for login in logins]
    waited, turned_away = (sum(words in text for text in pages) for words in ("did not answer", "tries again"))
    assert (waited > 0, turned_away > 0, waited + turned_away) == (True, True, 12)


def test_each_role_ends_cleanly_on_sigterm(site):
    assert {role: site.end(role, signal.SIGTERM) for role in ROLES} == dict.fromkeys(ROLES, 0)
