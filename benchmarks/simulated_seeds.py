"""Thousands of seeds behind one TLS port, in a process of its own. A request's token says which seed it is for.

Each has a few namespaces, and stores Secrets. It answers as little as mirroring needs, and checks nothing.
"""

import asyncio
import contextlib
import itertools
import multiprocessing
import resource
import ssl
from collections import defaultdict
from urllib.parse import parse_qs, urlsplit

import orjson

from controlplane.sandbox.certificates import Authority
from controlplane.sandbox.process import free_port

NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")
_processes = multiprocessing.get_context("spawn")


class SimulatedSeeds:
    """`writes` and `sockets` count the Secrets that were written, and the connections that are open."""

    def __init__(self, folder):
        folder.mkdir()
        self.authority, port = Authority(folder), free_port()
        self.url = f"https://127.0.0.1:{port}"
        self.writes, self.sockets, self._is_up = (_processes.RawValue("i", 0) for _ in range(3))
        shared = (self.writes, self.sockets, self._is_up)
        self._process = _processes.Process(target=_serve, args=(port, self.authority.issue("seeds"), *shared))

    def __enter__(self):
        self.come_back()
        self._process.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    def go_away(self):
        self._is_up.value = False

    def come_back(self):
        self._is_up.value = True


def _serve(port, certificate, writes, sockets, is_up):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*certificate)
    asyncio.sslproto.SSLProtocol.max_size = 16 * 1024  # The buffer of each connection, which is 256 KiB by default.
    asyncio.run(_Server(writes, sockets).run(port, tls, is_up))


class _Server:
    def __init__(self, writes, sockets):
        self._writes, self._sockets = writes, sockets
        self._secrets, self._watching, self._open = defaultdict(dict), defaultdict(set), set()
        self._versions = itertools.count(2)

    async def run(self, port, tls, is_up):
        while True:
            server = await asyncio.start_server(self._converse, "127.0.0.1", port, ssl=tls, backlog=4096)
            while is_up.value:
                self._sockets.value = len(self._open)
                await asyncio.sleep(0.1)
            server.close()
            for writer in list(self._open):
                writer.transport.abort()
            while not is_up.value:
                await asyncio.sleep(0.1)

    async def _converse(self, reader, writer):
        self._open.add(writer)
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                method, target, _ = first.split()
                url, seed = urlsplit(target), headers["authorization"]
                if "watch" in (query := parse_qs(url.query)):
                    await self._watch(writer, (seed, url.path), int(query["timeoutSeconds"][0]))
                else:
                    status, item = self._answer(seed, method, url.path, body)
                    content = orjson.dumps(item)
                    writer.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (status, len(content), content))
        self._open.discard(writer)

    async def _watch(self, writer, what, seconds):
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        self._watching[what].add(writer)
        await asyncio.sleep(seconds)
        self._watching[what].discard(writer)
        if writer.is_closing():
            raise EOFError
        writer.write(b"0\r\n\r\n")

    def _answer(self, seed, method, path, body):
        if body:
            return 200, self._store(seed, path, orjson.loads(body))
        if path == "/api/v1/namespaces":
            items = [{"metadata": {"name": name, "uid": name, "resourceVersion": "1"}} for name in NAMESPACES]
        elif path == "/api/v1/secrets":
            items = [{"metadata": secret["metadata"]} for secret in self._secrets[seed].values()]
        else:
            secret = self._secrets[seed].get(tuple(path.split("/")[4::2]))
            return (200, secret) if secret and method == "GET" else (404, {"reason": "NotFound"})
        return 200, {"metadata": {"resourceVersion": str(next(self._versions))}, "items": items}

    def _store(self, seed, path, secret):
        key = path.split("/")[4], secret["metadata"]["name"]
        secret["metadata"] |= {"namespace": key[0], "uid": "-".join(key), "resourceVersion": str(next(self._versions))}
        self._secrets[seed][key] = secret
        self._writes.value += 1
        event = orjson.dumps({"type": "MODIFIED", "object": {"metadata": secret["metadata"]}}) + b"\n"
        for writer in self._watching[seed, "/api/v1/secrets"]:
            if not writer.is_closing():
                writer.write(b"%x\r\n%s\r\n" % (len(event), event))
        return secret
