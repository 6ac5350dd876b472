"""The baseline: the standard library's HTTP client on 16 threads, in a process of its own. It checks nothing."""

import http.client
import multiprocessing
import ssl
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import orjson

from controlplane.kube.objects import NAMESPACE, SECRET
from controlplane.sandbox.cluster import PRODUCT
from tests.support.kube import encoded

_threads, _local = ThreadPoolExecutor(16), threading.local()


class Bare:
    def __init__(self, hub):
        self._server = hub.port, hub.authority.certificate, hub.tokens[PRODUCT]
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.shutdown()

    def add_namespaces(self, names):
        self._run([("POST", NAMESPACE.path(), orjson.dumps({"metadata": {"name": name}})) for name in names])

    def write(self, method, names, namespaces, data=None):
        """POST, PUT or DELETE a Secret of each name in each namespace."""
        bodies = {name: data and orjson.dumps({"metadata": {"name": name}, "data": encoded(data)}) for name in names}
        self._run(
            [
                (method, SECRET.path(namespace, "" if method == "POST" else name), body)
                for name, body in bodies.items()
                for namespace in namespaces
            ]
        )

    def _run(self, requests):
        self._process.submit(_send_all, self._server, requests).result()


def _send_all(server, requests):
    list(_threads.map(partial(_send, *server), requests))


def _send(port, authority, token, request):
    if not hasattr(_local, "connection"):
        tls = ssl.create_default_context(cafile=authority)
        _local.connection = http.client.HTTPSConnection("127.0.0.1", port, context=tls)
    _local.connection.request(*request, {"Authorization": f"Bearer {token}", "Content-Type": "application/json"})
    reply = _local.connection.getresponse()
    answer = reply.read()
    assert reply.status < 300, answer
