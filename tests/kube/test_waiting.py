"""A server that is slow is waited for, and a server that is frozen is not."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from controlplane.clusters.credentials import Credentials
from controlplane.kube import connection
from controlplane.kube.client import Client
from controlplane.kube.errors import Cause, Unreachable
from controlplane.kube.objects import SECRET
from controlplane.kube.request import WRITE_TIMEOUT
from controlplane.kube.waiting import when_slow
from tests.support.tunnel import Tunnel
from tests.support.webhook import hanging_webhook


@pytest.fixture(autouse=True)
def _short_silences(monkeypatch):
    monkeypatch.setattr(connection, "SILENCE", 0.02)


def connect(hub, server=None, proxy_url=""):
    authority = hub.authority.certificate.read_text()
    return Credentials(server or hub.url, authority, hub.tokens["mirrorplane"], proxy_url=proxy_url).connect()


def secret(namespace, name="s"):
    return {"metadata": {"namespace": namespace, "name": name}}


def test_a_write_is_waited_for_as_long_as_the_server_works_on_it(hub, namespace):
    def create(name, client):
        def count():
            silences.append(name)
            if all(silences.count(name) >= 3 for name in clients):
                webhook.release()

        with when_slow(count):
            return client.create(SECRET, secret(namespace, name))["metadata"]["name"]

    silences = []
    with Tunnel("https", hub) as https, Tunnel("socks5", hub) as socks, hanging_webhook(hub, namespace) as webhook:
        clients = {tunnel.scheme: Client(connect(hub, tunnel.server, tunnel.url())) for tunnel in (https, socks)}
        clients["direct"] = Client(connect(hub))
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(create, clients, clients.values())) == list(clients)
    assert all(silences.count(name) >= 3 for name in clients)
    writes = [request for request in hub.requests() if (request.verb, request.namespace) == ("create", namespace)]
    assert [request.uri.partition("?")[2] for request in writes] == ["timeout=34s"] * 3


def test_a_live_server_that_never_answers_a_request_is_given_up_on(hub, namespace, monkeypatch):
    client = Client(connect(hub))
    monkeypatch.setattr(client.connection, "_read_timeout", 0.1)
    with hanging_webhook(hub, namespace), pytest.raises(Unreachable) as caught:
        client.create(SECRET, secret(namespace))
    assert caught.value.cause == Cause.TIMEOUT


def test_a_frozen_server_is_given_up_on_after_one_probe(hub, namespace, monkeypatch):
    client = Client(connect(hub))
    client.create(SECRET, secret(namespace))  # So that the next request has an open socket to wait on.
    monkeypatch.setattr(connection, "PROBE_TIMEOUT", 0.1)
    hub.processes["kube-apiserver"].send(signal.SIGSTOP)
    try:
        with ThreadPoolExecutor(1) as pool:
            error = pool.submit(client.create, SECRET, secret(namespace, "t")).exception(WRITE_TIMEOUT / 2)
    finally:
        hub.processes["kube-apiserver"].send(signal.SIGCONT)
    assert error.cause == Cause.TIMEOUT
