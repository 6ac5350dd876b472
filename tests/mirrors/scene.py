"""One test's corner of a shared hub: a home namespace for its source, and others to mirror into."""

from controlplane.kube.objects import CRD, EVENT, SECRET, Kind, annotations_of, finalizers_of
from tests.support.kube import encoded
from tests.support.waiting import eventually

ENABLED = {"mirrorplane.io/enabled": "true"}
FINALIZER = "mirrorplane.io/finalizer"


def ours(**options):
    return _under("mirrorplane.io", options)


def kubemirror(**keys):
    return _under("kubemirror.raczylo.com", keys)


def reflector(**keys):
    return _under("reflector.v1.k8s.emberstack.com", keys)


def replicator(**keys):
    return _under("replicator.v1.mittwald.de", keys)


def _under(prefix, keys):
    return {f"{prefix}/{name.replace('_', '-')}": value for name, value in keys.items()}


def document(kind, name, **spec):
    return {"apiVersion": "mirrorplane.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def crd_version(name, *, served=True, storage=True, spec=None):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = anything | {"properties": {"spec": anything | {"properties": spec or {}}}}
    return {"name": name, "served": served, "storage": storage, "schema": {"openAPIV3Schema": schema}}


def define(hub, name, group, *, scope="Namespaced", spec=None):
    """Install a CRD, and return its kind once that is served."""
    kind = Kind(name, "v1", group, plural=f"{name.lower()}s", namespaced=scope == "Namespaced")
    names, versions = {"kind": name, "plural": kind.plural}, [crd_version("v1", spec=spec)]
    hub.create(
        CRD, "", f"{kind.plural}.{group}", spec={"group": group, "scope": scope, "names": names, "versions": versions}
    )

    def established():
        conditions = hub.get(CRD, "", f"{kind.plural}.{group}")["status"]["conditions"] or []
        return ("Established", "True") in [(condition["type"], condition["status"]) for condition in conditions]

    eventually(established)
    return kind


class Scene:
    """The source is `home`/`name`. Unless told otherwise it targets `a` and `b`, and any later PREFIX-? too."""

    def __init__(self, hub, plane, prefix):
        self.hub, self.plane, self.prefix, self.name = hub, plane, prefix, f"{prefix}-s"
        self.home, self.a, self.b = hub.namespaces(f"{prefix}-home", f"{prefix}-a", f"{prefix}-b")
        self._newest = self.b

    def namespace(self, suffix, labels=None):
        [self._newest] = self.hub.namespaces(f"{self.prefix}-{suffix}", labels=labels)
        return self._newest

    def create(self, kind=SECRET, *, labels=None, annotations=None, options=None, **fields):
        if self.plane.process:  # Or the source could be synced, with no mirrors, before its namespaces are heard of.
            is_stored = f"SELECT COUNT(*) FROM clusters_namespace WHERE name = '{self._newest}'"
            eventually(lambda: self.plane.query(is_stored))
        options = ours(**{"target_namespaces": f"{self.prefix}-?"} | (options or {}))
        labels, annotations = ENABLED | (labels or {}), options | (annotations or {})
        return self.hub.create(kind, self.home, self.name, labels, annotations, **fields)

    def secret(self, data=None, **options):
        return self.create(data=encoded(data or {"k": "1"}), options=options)

    def mirrored(self, data=None, **options):
        self.secret(data, **options)
        self.reaches("synced")

    def declare(self, **options):
        source = {"kind": "Secret.v1", "namespace": self.home, "name": self.name}
        return document("MirrorSource", self.prefix, source=source, **{"targetNamespaces": [self.a]} | options)

    def edit(self, kind=SECRET, data=None, **changes):
        return self.hub.patch(kind, self.home, self.name, **changes | ({"data": encoded(data)} if data else {}))

    def set(self, **options):
        self.edit(annotations=ours(**options))

    def delete(self, kind=SECRET):
        self.hub.delete(kind, self.home, self.name)

    def get(self, namespace, kind=SECRET):
        return self.hub.get(kind, namespace, self.name)

    def data(self, namespace):
        return self.hub.data(namespace, self.name)

    def holds(self, data, *namespaces):
        """Wait for the data, or for None, in these namespaces: by default `a` and `b`."""
        for namespace in namespaces or (self.a, self.b):
            eventually(lambda namespace=namespace: self.data(namespace) == data)

    def is_held(self):
        return FINALIZER in finalizers_of(self.get(self.home))

    def sync_status(self):
        return annotations_of(self.get(self.home)).get("mirrorplane.io/sync-status")

    def row(self):
        return self.plane.one("sources", namespace=self.home)

    def mirror(self, namespace):
        return self.plane.one("mirrors", namespace=namespace, source=eventually(self.row)["id"])

    def reaches(self, state, *words, mirror=None):
        """Wait until the source, or its mirror in a namespace, is in a state with these words in its reason."""

        def reached():
            row = self.mirror(mirror) if mirror else self.row()
            assert row.get("state") == state, row
            assert all(word in row["reason"] for word in words), row
            return row

        return eventually(reached)

    def act(self, action):
        self.plane.api("POST", f"sources/{self.row()['id']}/{action}/")

    def warnings(self):
        return [event["message"] for event in self.hub.list(EVENT, self.home) if event["type"] == "Warning"]

    def requests(self, verb=None, namespace=None):
        """Mirrorplane's requests for Secrets in this scene so far."""
        return [
            request
            for request in self.hub.requests()
            if request.resource == "secrets"
            and request.namespace.startswith(f"{self.prefix}-")
            and verb in (None, request.verb)
            and namespace in (None, request.namespace)
        ]
