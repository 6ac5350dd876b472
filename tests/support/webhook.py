"""An admission webhook on loopback that is down in the worst way: it accepts connections, and never answers."""

import contextlib
import select
import socket
from concurrent.futures import ThreadPoolExecutor

from controlplane.kube.objects import SECRET, Kind
from tests.support.waiting import eventually

WEBHOOKS = Kind(
    "MutatingWebhookConfiguration",
    "v1",
    "admissionregistration.k8s.io",
    plural="mutatingwebhookconfigurations",
    namespaced=False,
)


class Webhook:
    def __init__(self, listener):
        self._listener = listener

    def release(self):
        """Refuse connections from now on. The webhook fails open, so the writes that wait for it go through."""
        self._listener.close()


@contextlib.contextmanager
def hanging_webhook(cluster, *namespaces):
    """In the block, a write of a Secret in these namespaces hangs for 20 s, or until `release`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        selector = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE", "UPDATE"]}
        hook = {
            "clientConfig": {"url": f"https://127.0.0.1:{listener.getsockname()[1]}/"},
            "namespaceSelector": {"matchExpressions": [selector]},
            "rules": [rule],
            "failurePolicy": "Ignore",
            "timeoutSeconds": 10,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        # Mutating webhooks are called one after another.
        cluster.create(WEBHOOKS, "", namespaces[0], webhooks=[hook | {"name": f"{n}.example.com"} for n in "ab"])
        pool, webhook = ThreadPoolExecutor(), Webhook(listener)

        def is_called():
            probe = {"metadata": {"namespace": namespaces[0], "name": "probe"}}
            pool.submit(cluster.client.create, SECRET, probe, dry_run=True)
            return select.select([listener], [], [], 0.1)[0]

        try:
            eventually(is_called)
            yield webhook
        finally:
            webhook.release()
            pool.shutdown()
            cluster.delete(WEBHOOKS, "", namespaces[0])
