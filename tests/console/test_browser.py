"""The main journeys, in Chromium, against `mirrorplane serve` on a real API server."""

import re
import shutil

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from controlplane.kube.objects import SECRET
from tests.console import world
from tests.support.waiting import PATIENCE, eventually

expect.set_options(timeout=PATIENCE * 1000)
OFFLINE = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def session(plane):
    chromium = shutil.which("chromium")
    assert chromium, "the browser tests need `chromium` on PATH"
    password = plane.output("user", "oncall", "--role", "admin").strip()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as browser:
        context = browser.new_context(base_url=plane.url)
        context.set_default_timeout(PATIENCE * 1000)
        # All tests share one tab, since closing one while it navigates can hang.
        tab, faults = context.new_page(), []
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda asked: asked.url.startswith((plane.url, "data:")) or faults.append(asked.url))
        tab.on("response", lambda reply: reply.status != 404 or faults.append(reply.url))
        tab.goto("/")
        tab.get_by_label("Name").fill("oncall")
        tab.get_by_label("Password").fill(password)
        tab.get_by_role("button", name="Log in").click()
        tab.wait_for_url("/admin/")
        yield tab, faults


@pytest.fixture
def page(session):
    """No page may raise a script error, open a dialog, miss a file or ask any other server for anything."""
    tab, faults = session
    tab.set_viewport_size({"width": 1360, "height": 850})
    yield tab
    tab.wait_for_load_state()
    found, faults[:] = list(faults), []
    assert not found


def labelled(hub, namespace, name, targets, more=None):
    annotations = {"mirrorplane.io/target-namespaces": targets} | (more or {})
    hub.secret(namespace, name, {"k": "v"}, labels={"mirrorplane.io/enabled": "true"}, annotations=annotations)


def test_three_clicks_lead_from_the_front_page_to_the_wrong_copy_its_cause_and_an_action(hub, plane, page, prefix):
    home, _, taken = hub.namespaces(f"{prefix}-home", f"{prefix}-a", f"{prefix}-b")
    page.goto("/admin/")
    hub.secret(taken, "tls", {"k": "a stranger's"})
    labelled(hub, home, "tls", f"{prefix}-?")

    page.get_by_role("link", name=f"Secret.v1 {home}/tls").click()  # It appears with no reload.
    expect(page.get_by_role("row").filter(has_text=f"{taken}/tls on hub")).to_contain_text("conflict")
    page.get_by_role("link", name="Sync").click()
    page.get_by_role("button", name="Sync").click()

    expect(page.get_by_role("row").filter(has_text="oncall")).to_contain_text("sync")
    page.get_by_label("Namespace", exact=True).fill("default")
    hub.delete(SECRET, taken, "tls")
    expect(page.locator(".mp-head .mp-badge")).to_have_text("synced")
    page.get_by_role("button", name="Explain").click()  # What was typed has outlived the refresh.
    expect(page.locator("#why")).to_contain_text("not-targeted")


def test_sources_are_paused_in_bulk(hub, plane, page, prefix):
    home, _ = hub.namespaces(f"{prefix}-home", f"{prefix}-a")
    for name in ("one", "two"):
        labelled(hub, home, name, f"{prefix}-a")
    eventually(lambda: len(plane.list("sources", namespace=home, state="synced")) == 2)

    page.goto(f"/admin/mirrors/source/?namespace={home}")
    page.locator("#action-toggle").check()
    page.get_by_label("Select action to run").select_option("pause")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("heading", name="Pause 2 sources?")).to_be_visible()
    page.get_by_role("button", name="Pause").click()

    eventually(lambda: len(plane.list("sources", namespace=home, state="paused")) == 2)


def test_a_pasted_document_is_previewed_applied_and_deleted(hub, plane, page, prefix):
    home, target = hub.namespaces(f"{prefix}-home", f"{prefix}-a")
    hub.secret(home, "owned", {"k": "v"})
    spec = {"source": {"kind": "Secret.v1", "namespace": home, "name": "owned"}, "targetNamespaces": target}
    eventually(lambda: plane.one("kinds", name="Secret").get("granted"))

    page.goto("/admin/apply/")
    page.get_by_label("Apply documents").fill(yaml.dump(world.policy(prefix) | {"kind": "MirrorSource", "spec": spec}))
    page.get_by_role("button", name="Dry run").click()
    expect(page.get_by_role("row").filter(has_text=target)).to_contain_text("create")
    assert hub.data(target, "owned") is None
    page.get_by_role("button", name="Apply").click()
    eventually(lambda: hub.data(target, "owned") == {"k": "v"})

    page.get_by_role("link", name="Delete").click()
    page.get_by_role("button", name="Delete").click()
    eventually(lambda: hub.data(target, "owned") is None)
    eventually(lambda: plane.one("events", action="release", object=f"source+Secret.v1+{home}/owned"))


def test_a_transform_is_previewed_by_path_and_never_by_value(hub, plane, page, prefix):
    home, dev, prod = hub.namespaces(f"{prefix}-home", f"{prefix}-dev", f"{prefix}-prod")
    rules = "rules: [{path: data.k, value: not-for-pages, namespacePattern: '*-prod'}]"
    labelled(hub, home, "shaped", f"{dev},{prod}", {"mirrorplane.io/transform": rules})
    source = eventually(lambda: plane.one("sources", namespace=home, state="synced"))["id"]

    page.goto(f"/admin/mirrors/source/{source}/change/?namespace={prod}")

    expect(page.locator("#why")).to_contain_text("its transform changes data.k")
    assert "not-for-pages" not in page.content()
    assert plane.api("GET", f"sources/{source}/explain/?namespace={dev}")["changed_paths"] == []


def test_a_hostile_annotation_stays_text_and_every_page_fits_a_phone(hub, plane, page, prefix):
    (home,) = hub.namespaces(f"{prefix}-home")
    labelled(hub, home, "long" * 60, "<img/src=x/onerror=alert(1)>")
    source = eventually(lambda: plane.one("sources", namespace=home, state="refused"))
    page.set_viewport_size({"width": 375, "height": 700})

    for url in ("/admin/", "/admin/mirrors/source/", f"/admin/mirrors/source/{source['id']}/change/"):
        page.goto(url)
        expect(page.get_by_text("<img/src=x/onerror=alert(1)>").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, url
        cut_off = "cells => cells.filter(cell => cell.scrollHeight > cell.clientHeight + 1).length"
        assert not page.locator("td:visible").evaluate_all(cut_off), url


def test_a_page_says_so_while_it_cannot_refresh_itself(page):
    page.goto("/admin/")
    page.route("**/admin/", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    page.unroute("**/admin/")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_dashboard_sees_the_roles_alive(page):
    page.goto("/admin/")
    expect(page.locator(".mp-head")).to_contain_text(re.compile(r"watcher alive\s+worker alive\s+beat alive"))


def test_the_api_docs_work_offline(page):
    page.goto("/api/docs/")
    expect(page.locator("[data-path='/api/v1/sources/{id}/explain/']")).to_be_visible()
