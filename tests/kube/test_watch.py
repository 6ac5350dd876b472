"""A watch misses nothing, whatever happens to its connection."""

import contextlib
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.client import Configuration

from controlplane.errors import Problem
from controlplane.kube.client import METADATA, Scope
from controlplane.kube.connection import Connection
from controlplane.kube.objects import SECRET, version_of
from controlplane.kube.stream import Stream
from controlplane.kube.watch import LAST_APPLIED, ListWatcher, backoff_after
from tests.support.waiting import eventually


class Recorder:
    """A listener that keeps what it is told."""

    def __init__(self):
        self.events, self.lists, self.failures = [], [], []
        self.on_event, self.failed = self.events.append, self.failures.append
        self.may_connect = threading.Event()
        self.may_connect.set()

    def listed(self, present):
        self.lists.append({key.name for key in present})

    @property
    def seen(self):
        return [(event.object_key.name, event.gone) for event in self.events]


@pytest.fixture
def start_watch(client, namespace):
    watchers = []

    def start(timeout=300, selector="", **options):
        recorder = Recorder()
        scope = Scope(SECRET, namespace, selector=selector)
        watchers.append(
            ListWatcher(lambda: recorder.may_connect.wait() and client.connection, scope, recorder, timeout, **options)
        )
        watchers[-1].start()
        eventually(lambda: recorder.lists)
        return recorder

    yield start
    for watcher in watchers:
        watcher.stop()
        eventually(lambda watcher=watcher: not watcher.is_alive())


def test_a_watch_reports_what_exists_and_then_each_change(hub, namespace, start_watch):
    hub.secret(namespace, "old", {}, labels={"on": "yes"})
    recorder = start_watch(selector="on=yes")

    hub.secret(namespace, "unrelated", {})
    hub.secret(namespace, "new", {}, labels={"on": "yes"})
    hub.patch(SECRET, namespace, "old", labels={"on": None})
    hub.delete(SECRET, namespace, "new")

    eventually(lambda: recorder.seen == [("old", False), ("new", False), ("old", True), ("new", True)])
    assert recorder.lists == [{"old"}]


def test_a_burst_of_own_writes_waits_until_they_end_and_then_arrives_whole(hub, namespace, start_watch, monkeypatch):
    monkeypatch.setattr("controlplane.kube.watch._BURST", 1)
    monkeypatch.setattr("controlplane.kube.watch._LONGEST_PAUSE", 600)
    monkeypatch.setattr("controlplane.kube.watch._ANSWER_SECONDS", 600)
    asked, has_written = threading.Event(), threading.Event()
    paused = start_watch(is_writing=lambda: asked.set() or not has_written.is_set())
    other = start_watch(is_writing=lambda: False)
    hub.secret(namespace, "first", {})
    eventually(asked.is_set)

    for number in range(30):
        hub.secret(namespace, f"s{number}", {})
    hub.delete(SECRET, namespace, "s0")

    expected = [("first", False), *((f"s{number}", False) for number in range(30)), ("s0", True)]
    eventually(lambda: other.seen == expected)
    assert paused.seen == [("first", False)]
    has_written.set()
    eventually(lambda: paused.seen == expected)
    assert (len(paused.lists), paused.failures) == (1, [])


@pytest.mark.parametrize("seconds", [0, 600], ids=["writes that never end", "no answer"])
def test_no_pause_lasts(hub, namespace, start_watch, monkeypatch, seconds):
    monkeypatch.setattr("controlplane.kube.watch._BURST", 1)
    asked = threading.Event()
    recorder = start_watch(is_writing=lambda: asked.set() or not threading.Event().wait(seconds))
    hub.secret(namespace, "first", {})
    eventually(asked.is_set)

    hub.secret(namespace, "second", {})

    eventually(lambda: recorder.seen == [("first", False), ("second", False)])


def test_events_that_were_on_their_way_when_a_stream_was_interrupted_are_whole(hub, client, namespace):
    stream = client.connection.stream(SECRET.path(namespace), {"watch": "true"}, METADATA, 30)
    hub.secret(namespace, "s", {})
    assert select.select([stream], [], [], 30)[0]

    stream.interrupt()

    assert [event["object"]["metadata"]["name"] for event in stream] == ["s"]


def test_an_event_of_many_reads_arrives_whole(hub, namespace, start_watch):
    recorder = start_watch(extract=lambda _kind, item: len(item["data"]["k"]))
    hub.secret(namespace, "s", {"k": "x" * 900_000})
    eventually(lambda: [event.facts for event in recorder.events] == [1_200_000])


@pytest.mark.parametrize("byte", [b"x", b"\n"], ids=["one endless event", "endless blank lines"])
def test_a_server_that_floods_its_watch_holds_up_no_other(hub, namespace, start_watch, byte):
    class Flooding(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            with contextlib.suppress(OSError):
                while "watch=true" in self.path:
                    self.wfile.write(byte * 65536)
                self.wfile.write(b'{"metadata": {"resourceVersion": "1"}}')

    with ThreadingHTTPServer(("127.0.0.1", 0), Flooding) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        connection, flooded = Connection(Configuration(f"http://127.0.0.1:{server.server_port}")), Recorder()
        watcher = ListWatcher(lambda: connection, Scope(SECRET), flooded, 300)
        watcher.start()
        try:
            eventually(lambda: flooded.lists)
            recorder = start_watch()
            hub.secret(namespace, "s", {})
            eventually(lambda: recorder.seen == [("s", False)])
            if byte == b"x":
                assert str(eventually(lambda: flooded.failures)[0]) == "the watch brought an event of over 32 MiB"
        finally:
            watcher.stop()
            server.shutdown()


def test_watches_that_wait_hold_no_thread(hub, namespace, start_watch):
    start_watch()
    before = set(threading.enumerate())
    recorders = [start_watch() for _ in range(20)]

    eventually(lambda: not [each for each in set(threading.enumerate()) - before if each.name.startswith("watch")])
    hub.secret(namespace, "s", {})

    eventually(lambda: all(recorder.seen == [("s", False)] for recorder in recorders))


def test_clusters_that_hang_hold_up_no_other_watch(hub, namespace, start_watch):
    answers, scope = threading.Event(), Scope(SECRET, namespace)
    hanging = [ListWatcher(answers.wait, scope, Recorder(), 300) for _ in range(100)]
    for watcher in hanging:
        watcher.start()
    try:
        recorder = start_watch()
        hub.secret(namespace, "s", {})
        eventually(lambda: recorder.seen == [("s", False)])
    finally:
        for watcher in hanging:
            watcher.stop()
        answers.set()


def test_a_listener_that_blocks_holds_up_no_watch_of_another_loop(hub, namespace, start_watch):
    goes_on = threading.Event()
    start_watch(loop="blocked").on_event = lambda _event: goes_on.wait()
    recorder = start_watch()
    try:
        for name in "ab":
            hub.secret(namespace, name, {})
            eventually(lambda name=name: (name, False) in recorder.seen)
    finally:
        goes_on.set()


def test_a_watch_that_the_server_ends_leaves_its_socket_to_the_next(client, namespace, relay):
    query = {"watch": "true", "timeoutSeconds": 1}
    for _ in range(2):
        assert list(client.connection.stream(SECRET.path(namespace), query, METADATA, 30)) == []
    assert len(relay.callers) == 1


def test_a_stopped_watch_closes_its_socket(client, namespace, relay):
    recorder = Recorder()
    watcher = ListWatcher(lambda: client.connection, Scope(SECRET, namespace), recorder, 300)
    watcher.start()
    eventually(lambda: recorder.lists and relay.callers)

    watcher.stop()

    eventually(lambda: not relay.callers)


def test_kubectls_copy_of_a_secret_is_dropped_on_arrival(hub, namespace, start_watch):
    hub.secret(namespace, "s", {"k": "hunter2"}, annotations={LAST_APPLIED: "hunter2", "kept": "yes"})
    assert start_watch().events[0].annotations == {"kept": "yes"}


def test_a_cut_watch_resumes_without_listing_again(hub, namespace, relay, start_watch):
    recorder = start_watch()
    relay.cut()
    hub.secret(namespace, "s", {})

    eventually(lambda: recorder.seen == [("s", False)])
    assert (len(recorder.lists), recorder.failures) == (1, [])


def test_a_silent_watch_is_reopened(hub, namespace, relay, start_watch):
    recorder = start_watch(timeout=1)
    relay.silence()
    hub.secret(namespace, "s", {})

    eventually(lambda: ("s", False) in recorder.seen)


def test_a_watch_whose_version_has_expired_lists_again_and_is_no_failure(hub, namespace, relay, start_watch):
    hub.secret(namespace, "goes", {})
    recorder = start_watch()
    recorder.may_connect.clear()
    relay.cut()
    hub.delete(SECRET, namespace, "goes")
    hub.secret(namespace, "comes", {})
    latest = version_of(hub.patch(SECRET, namespace, "comes", labels={"a": "b"}))
    assert urllib3.request("POST", f"{hub.etcd_url}/v3/kv/compaction", json={"revision": latest}).status == 200

    recorder.may_connect.set()

    eventually(lambda: recorder.lists == [{"goes"}, {"comes"}])
    assert recorder.failures == []


def test_a_watch_reports_its_failure_and_recovers_when_the_api_server_is_back(hub, namespace, start_watch):
    recorder = start_watch()
    hub.stop_api_server()
    try:
        eventually(lambda: recorder.failures)
    finally:
        hub.start_api_server()
    hub.secret(namespace, "s", {})

    eventually(lambda: ("s", False) in recorder.seen and len(recorder.lists) == 2)


@given(st.floats(0, 1e9))
def test_a_backoff_is_never_over_a_third_of_the_outage_or_a_minute(outage):
    assert backoff_after(outage) == pytest.approx(min(outage / 3, 60))


def test_a_watch_that_is_backing_off_can_be_told_to_try_now(client, namespace, monkeypatch):
    def connect():
        if not recorder.failures:
            raise Problem("down")
        return client.connection

    monkeypatch.setattr("controlplane.kube.watch._FIRST_WAIT", 3600)
    monkeypatch.setattr("controlplane.kube.watch.backoff_after", lambda _outage: 3600)
    recorder = Recorder()
    watcher = ListWatcher(connect, Scope(SECRET, namespace), recorder, 300, backs_off=True)
    watcher.start()
    eventually(lambda: recorder.failures)
    assert not recorder.lists

    watcher.retry_now()

    eventually(lambda: recorder.lists)
    watcher.stop()


def test_a_watch_that_breaks_just_after_listing_waits_even_if_told_to_try_now(client, namespace, monkeypatch):
    monkeypatch.setattr("controlplane.kube.watch._FIRST_WAIT", 3600)
    monkeypatch.setattr("controlplane.kube.watch._LONGEST_WAIT", 3600)
    monkeypatch.setattr(Stream, "read", lambda _stream: [{"type": "ERROR", "object": {"code": 500}}])
    recorder = Recorder()
    watcher = ListWatcher(lambda: client.connection, Scope(SECRET, namespace), recorder, 300, backs_off=True)
    watcher.start()
    eventually(lambda: recorder.failures)

    for _ in range(5):
        watcher.retry_now()
        watcher.join(0.1)

    watcher.stop()
    assert len(recorder.lists) == 1
