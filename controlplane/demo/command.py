"""Starting the demo's clusters, running `serve` on them, and clearing all of it away."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import urllib3

from controlplane.arguments import Address, Parser, add_bind
from controlplane.demo import samples
from controlplane.errors import Problem
from controlplane.sandbox.cluster import PRODUCT, LocalCluster
from controlplane.sandbox.process import Process
from controlplane.sandbox.tools import tool

_MIRRORPLANE = [sys.executable, "-m", "controlplane"]


def run(arguments: Sequence[str]) -> None:
    parser = Parser(prog="mirrorplane demo", description="Run real local clusters with sample content, and serve them.")
    add_bind(parser)
    with parser.parse_args(arguments).bind.listen() as listener:  # A port in use is best found before the long part.
        address = Address(*listener.getsockname()[:2])
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), _demo(address) as server:
        server.child.wait()
        raise Problem(f"the demo's server ended: {server.last_words()}")


@contextlib.contextmanager
def _demo(address: Address) -> Iterator[Process]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mirrorplane-demo-")))
        kubectl = tool("kubectl")
        _say("Starting a real Kubernetes API server on loopback")
        hub = stack.enter_context(LocalCluster(folder / "hub", controllers=True))
        samples.fill_hub(hub)
        own = {"KUBECONFIG": str(hub.kubeconfig(PRODUCT)), "MIRRORPLANE_DATA_DIR": str(folder / "data")}
        env = {name: value for name, value in os.environ.items() if not name.startswith("MIRRORPLANE_")} | own
        _say("Starting mirrorplane")
        subprocess.run(
            [*_MIRRORPLANE, "apply", "-f", samples.DOCUMENTS], env=env, check=True, stdout=subprocess.DEVNULL
        )
        server = Process([*_MIRRORPLANE, "serve", "--bind", str(address)], folder / "serve.log", env=env)
        stack.callback(server.stop)
        server.wait_until(lambda: _is_ready(address))
        _say(f"""
mirrorplane is running.

  URL          http://{address}/
  Login        admin / {(folder / "data" / "admin-password").read_text().strip()}
  Kubeconfig   {hub.kubeconfig()}
  Log          {server.log}

Try this in another terminal:

  export KUBECONFIG={hub.kubeconfig()} MIRRORPLANE_DATA_DIR={folder / "data"}
  export PATH={kubectl.parent}:{Path(sys.executable).parent}:$PATH
  kubectl create namespace team-new
  kubectl get secrets,configmaps,widgets --namespace team-new
  mirrorplane status

Ctrl-C stops everything and deletes it.""")
        yield server


def _is_ready(address: Address) -> bool:
    try:
        return urllib3.request("GET", f"http://{address}/readyz", retries=False, timeout=5).status == 200
    except urllib3.exceptions.HTTPError:
        return False


def _say(text: str) -> None:
    print(text, flush=True)
