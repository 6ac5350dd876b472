"""The roles as separate processes, on a PostgreSQL and a Valkey of their own."""

import contextlib
import secrets
import signal

import urllib3

from controlplane.sandbox.postgres import LocalPostgres
from controlplane.sandbox.process import free_port
from controlplane.sandbox.valkey import LocalValkey
from tests.support.plane import Plane
from tests.support.relay import Relay
from tests.support.tls_proxy import tls_proxy


class Site(Plane):
    """A process's name is its command and an optional suffix, as in `worker-2`. `http` calls the `web` process.

    With `relayed`, the roles reach the hub and the broker through `relays`. With `proxied`, browsers reach `web` at
    `public_url`, through a proxy that ends TLS.
    """

    def __init__(self, hub, folder, *, relayed=False, migrated=True, proxied=False, **settings):
        self.postgres, self.valkey = LocalPostgres(folder / "postgres"), LocalValkey(folder / "valkey")
        shared = {"database_url": self.postgres.url, "broker_url": self.valkey.url, "secret_key": secrets.token_hex()}
        super().__init__(hub, folder, **shared | settings)
        self.relays = {"hub": Relay(hub.port), "broker": Relay(self.valkey.port)} if relayed else {}
        if relayed:
            self.env["KUBECONFIG"] = str(hub.kubeconfig_with("relayed", port=self.relays["hub"].port))
            ports = (f":{self.valkey.port}/", f":{self.relays['broker'].port}/")
            self.env["MIRRORPLANE_BROKER_URL"] = self.valkey.url.replace(*ports)
        self._proxies = []
        if proxied:
            port = free_port()
            self.public_url = self.env["MIRRORPLANE_PUBLIC_URL"] = f"https://127.0.0.1:{port}"
            self._proxies.append(tls_proxy(folder, port, self.port))
        self.processes = {}
        self._ports = {"web": self.port}
        self._migrated = migrated

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for service in (self.postgres, self.valkey, *self.relays.values(), *self._proxies):
                stack.enter_context(service)
            if self._migrated:
                self.output("migrate")
            self._services = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self._services:
            super().__exit__()

    def start(self, *names, wait=True):
        for name in names:
            address = f"127.0.0.1:{self._ports.setdefault(name, free_port())}"
            self.processes[name] = self.spawn(name.partition("-")[0], "--bind", address, log=f"{name}.log")
        for name in names if wait else ():
            self.processes[name].wait_until(lambda name=name: self.readiness(name) == "ok")

    def end(self, name, number=signal.SIGKILL):
        return self.processes.pop(name).stop(number)

    def kill(self):
        for name in list(self.processes):
            self.end(name)

    @contextlib.contextmanager
    def frozen(self, name):
        self.processes[name].send(signal.SIGSTOP)
        try:
            yield
        finally:
            self.processes[name].send(signal.SIGCONT)

    def get(self, name, path, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self._http.request("GET", f"http://127.0.0.1:{self._ports[name]}{path}", headers=headers)

    def readiness(self, name):
        """The text of a process's /readyz."""
        try:
            reply = self.get(name, "/readyz")
        except urllib3.exceptions.HTTPError:
            return "no answer"
        text = reply.data.decode().strip()
        assert reply.status == (200 if text == "ok" else 503)
        return text

    def log_of(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    @property
    def log(self):
        return "\n".join(f"== {file.stem}\n{self.log_of(file.stem)}" for file in sorted(self.folder.glob("*.log")))
