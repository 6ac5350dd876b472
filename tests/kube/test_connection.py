"""Answers that a healthy API server doesn't give, from a local stand-in, and kubeconfigs as people save them."""

import contextlib
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from kubernetes.client import Configuration

from controlplane.errors import Problem
from controlplane.kube import kubeconfig
from controlplane.kube.connection import Connection
from controlplane.kube.errors import ApiError, Cause, Unreachable
from controlplane.kube.rate_limit import RateLimiter

CONFIG = {
    "current-context": "c",
    "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
    "users": [{"name": "u", "user": {"token": "hunter2"}}],
}


@pytest.fixture
def answering():
    """Makes a connection to a server that gives these (status, body, Retry-After) answers in turn."""
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, *wait = answers.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", wait[0] if wait else "0")
            self.end_headers()
            self.wfile.write(body)

    def connect(*given):
        answers.extend(given)
        return Connection(Configuration(f"http://127.0.0.1:{server.server_port}"))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield connect
        server.shutdown()


def test_a_throttled_request_is_repeated_but_not_for_ever(answering):
    assert answering((429, b"{}"), (429, b"{}"), (200, b'{"a": 1}')).request("GET", "/") == {"a": 1}
    with pytest.raises(ApiError, match="429"):
        answering(*[(429, b"{}")] * 4).request("GET", "/")


@pytest.fixture
def waits(monkeypatch):
    """Collects the seconds that this thread is asked to sleep, and skips the sleep."""
    seconds, sleep, test = [], time.sleep, threading.current_thread()
    monkeypatch.setattr(time, "sleep", lambda n: seconds.append(n) if threading.current_thread() is test else sleep(n))
    return seconds


def test_retry_after_is_waited_out_unless_it_is_very_long(answering, waits):
    answering((429, b"{}", "20"), (429, b"{}", "soon"), (200, b"{}")).request("GET", "/")
    with pytest.raises(ApiError, match="429") as caught:
        answering((429, b"a proxy's page", "600")).request("GET", "/")
    assert (waits, caught.value.retry_after) == ([20, 1], 600)


def test_each_try_waits_its_turn_and_is_checked_after_that(answering, waits):
    limited = answering((429, b"{}", "3"), (200, b"{}"))
    limited.rate_limiter = RateLimiter(1, clock=lambda: 0)
    limited.request("GET", "/", check=lambda: waits.append("check"))
    assert waits == [0, "check", 3, 1, "check"]


def test_a_proxys_404_page_proves_nothing_absent(answering):
    with pytest.raises(ApiError, match="not as Kubernetes does") as caught:
        answering((404, b"<h1>Not found</h1>")).request("GET", "/")
    assert not caught.value.absent


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(Unreachable) as caught:
        Connection(Configuration(f"http://127.0.0.1:{mute.getsockname()[1]}"), read_timeout=0.1).request("GET", "/")
    assert caught.value.cause == Cause.TIMEOUT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_kubeconfig_may_have_a_bom_and_crlf(tmp_path, encoding, dump):
    (tmp_path / "config").write_text(dump(CONFIG), encoding, newline="\r\n")
    assert kubeconfig.from_files(str(tmp_path / "config")).server == "https://127.0.0.1:1"


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"just words",
        b"- a list",
        b"users: [{token: hunter2",
        json.dumps(CONFIG).encode("utf-16"),
        json.dumps(CONFIG | {"current-context": "gone"}).encode(),
        json.dumps(CONFIG | {"users": [{"user": {"token": "hunter2"}}]}).encode(),
        json.dumps(CONFIG | {"clusters": [{"name": "c", "cluster": {}}]}).encode(),
    ],
    ids=["empty", "text", "list", "cut short", "UTF-16", "no such context", "nameless user", "no server"],
)
def test_a_broken_kubeconfig_is_named_and_never_quoted(tmp_path, content):
    (file := tmp_path / "config").write_bytes(content)
    with pytest.raises(Problem, match=f"kubeconfig {file}: ") as caught:
        kubeconfig.from_files(str(file))
    assert "hunter2" not in str(caught.value)


@pytest.fixture
def raw():
    """Makes a connection to a server that sends these bytes on each socket, and then closes it."""

    def serve(answer):
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as peer:
                    peer.recv(65536)
                    peer.sendall(answer)

    def connect(answer):
        threading.Thread(target=serve, args=[answer], daemon=True).start()
        return Connection(Configuration(f"http://127.0.0.1:{server.getsockname()[1]}"))

    with socket.create_server(("127.0.0.1", 0)) as server:
        yield connect


@pytest.mark.parametrize(
    "answer",
    [
        b'HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\n{"a"\r\n3\r\n:1}\r\n0\r\n\r\n',
        b'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\n{"a":1}',
        b'HTTP/1.0 200 OK\r\n\r\n{"a":1}',
    ],
    ids=["in chunks", "after an interim reply", "ended by the socket"],
)
def test_a_reply_is_read_however_it_is_framed(raw, answer):
    server = raw(answer)
    assert [server.request("GET", "/") for _ in range(2)] == [{"a": 1}] * 2


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0-hunter2\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}"])
def test_a_reply_that_is_cut_short_or_is_not_http_is_never_taken_or_quoted(raw, answer):
    with pytest.raises(Unreachable) as caught:
        raw(answer).request("GET", "/")
    assert (caught.value.cause, "hunter2" in str(caught.value)) == (Cause.BROKEN, False)


def test_a_token_cannot_add_a_header(answering):
    configuration = Configuration(
        answering((200, b"{}")).server, api_key={"BearerToken": "hunter2\r\nImpersonate-User: x"}
    )
    with pytest.raises(Unreachable, match="control character") as caught:
        Connection(configuration).request("GET", "/")
    assert "hunter2" not in str(caught.value)
