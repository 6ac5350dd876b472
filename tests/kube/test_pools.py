"""A write on a socket that has just answered skips urllib3, and must fail and recover in the same ways."""

import pytest

from controlplane.kube.errors import Cause, Unreachable
from controlplane.kube.objects import CONFIG_MAP


@pytest.fixture
def write(client, namespace, monkeypatch):
    def write(name):
        return client.create(CONFIG_MAP, {"metadata": {"namespace": namespace, "name": name}})["metadata"]["name"]

    monkeypatch.setattr("controlplane.kube.pools._JUST_NOW_SECONDS", 600)
    write("first")
    return write


def test_the_socket_is_used_again_and_again(write, monkeypatch):
    monkeypatch.delattr("urllib3.HTTPConnectionPool.urlopen")

    assert [write("second"), write("third")] == ["second", "third"]


def test_a_write_is_repeated_if_the_socket_has_been_closed(write, relay):
    relay.cut()

    assert write("second") == "second"


def test_a_silent_socket_times_out_and_is_not_used_again(write, relay, monkeypatch):
    monkeypatch.setattr("controlplane.kube.waiting.Liveness.is_worth_waiting", lambda *_: False)
    relay.silence()

    with pytest.raises(Unreachable) as caught:
        write("second")

    assert (caught.value.cause, write("third")) == (Cause.TIMEOUT, "third")
