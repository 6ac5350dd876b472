"""A hub, two seeds and every role twice, and the base class of the models that act on them."""

import abc
import contextlib

import urllib3

from controlplane.kube.client import Scope
from controlplane.kube.objects import key_of, version_of
from controlplane.kube.request import JSON
from tests.support import fleet
from tests.support.site import Site

ROLES = ("watch-1", "watch-2", "worker-1", "worker-2", "beat-1", "beat-2")
SEEDS = ("canary", "rest")
WHOLE_HISTORY = ["--watch-cache=false", "--etcd-compaction-interval=0"]


class World:
    """`clusters` has the hub and the seeds by name. Each seed has the label `ring=NAME`."""

    def __init__(self, clusters, site, chance):
        self.clusters, self.site, self.chance = clusters, site, chance
        self.hub = clusters["hub"]
        self.seeds = {name: clusters[name] for name in SEEDS}

    def try_to(self, method, path, body=None):
        """Call the API, and say whether the call was accepted. During a fault, mirrorplane may be unable to answer."""
        return self._accepted(method, path, body) is not None

    def try_to_list(self, route):
        """The first page of a list, or nothing while mirrorplane can't answer."""
        reply = self._accepted("GET", f"{route}/")
        return reply.json()["results"] if reply else []

    def _accepted(self, method, path, body=None):
        try:
            reply = self.site.http(method, f"/api/v1/{path}", body)
        except urllib3.exceptions.HTTPError:
            return None
        assert reply.status in (200, 202, 204, 409, 503), (reply.status, reply.data)
        return reply if reply.status < 300 else None


@contextlib.contextmanager
def running_world(folder, chance):
    with contextlib.ExitStack() as stack:
        clusters = stack.enter_context(fleet.clusters(folder, "hub", *SEEDS, flags=WHOLE_HISTORY))
        site = stack.enter_context(Site(clusters["hub"], folder, relayed=True, watch_timeout="3s"))
        site.start("web", *ROLES)
        for cluster in clusters.values():
            stack.enter_context(fleet.nodes(cluster))
        for name in SEEDS:
            fleet.join(site, name, clusters[name], {"ring": name})
        yield World(clusters, site, chance)


class Model(abc.ABC):
    """Random use of one feature, and a record of what that use must lead to. The constructor sets the feature up.

    A model takes what is true from the clusters, and never from mirrorplane's own account.
    """

    def __init__(self, world):
        self.world, self.site, self.chance = world, world.site, world.chance

    @abc.abstractmethod
    def edit(self):
        """Make one random change. The hub is up, but any role, the database, the broker or a seed may be down."""

    @abc.abstractmethod
    def advance(self):
        """Make a change that an older backup must not take back."""

    @abc.abstractmethod
    def documents_for_restore(self):
        """The newest documents, which are applied to a restored database before the roles start."""

    @abc.abstractmethod
    def operate(self):
        """Do what the manual asks of an operator. This is called again and again while the world converges."""

    @abc.abstractmethod
    def check_converged(self):
        """Assert that the clusters are as the edits demand."""

    @abc.abstractmethod
    def check_states(self):
        """Assert that what reads `synced` or `healthy` is exactly what is so in the clusters."""

    @abc.abstractmethod
    def check_history(self):
        """Assert that nothing forbidden happened at any moment. This is called once, after the last round."""

    @abc.abstractmethod
    def break_for_good(self):
        """A context in which something can't be put right, so that `check_states` has a wrong state to look for."""


class History:
    """Every version that the objects of one kind have in a cluster from now on."""

    def __init__(self, cluster, kind):
        self._cluster, self._kind = cluster, kind
        self._start = self.now()

    def now(self):
        """The cluster's current resource version."""
        return version_of(next(self._cluster.client.pages(Scope(self._kind))))

    def until(self, last):
        """Yields (key, resource version, object) in order. `last` is the object to stop at, as a write returned it."""
        query = {"watch": "true", "resourceVersion": self._start}
        for event in self._cluster.client.connection.stream(self._kind.path(), query, JSON, 60):
            item = event["object"]
            if version_of(item) == version_of(last):
                return
            yield key_of(item), version_of(item), item
        raise AssertionError("the history is cut short")
