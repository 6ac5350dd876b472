"""The server's half of `seed add`: applying the seed's document, and writing its auto-import Secret.

The credentials pass through this process to the hub. They are in no row, message or log line.
"""

from dataclasses import dataclass, field

from django.utils.functional import cached_property

from controlplane import audit
from controlplane.actions import Conflict
from controlplane.clusters.access import ensure_namespace
from controlplane.clusters.credentials import Credentials, credentials_secret_key
from controlplane.clusters.hub import verified_hub
from controlplane.documents import applying
from controlplane.documents.reading import Entry
from controlplane.documents.versions import Precondition
from controlplane.engine.db.locks import is_held
from controlplane.engine.watching.manager import Watcher
from controlplane.engine.workqueue.queue import mark_due
from controlplane.kube.client import Client
from controlplane.kube.connection import FIELD_MANAGER
from controlplane.kube.objects import NAMESPACE, SECRET, Object, ObjectKey
from controlplane.kube.permissions import forbidden_verbs
from controlplane.names import AUTO_IMPORT_SECRET
from seeds.controllers.seed import importing
from seeds.controllers.seed.options import MIRRORS_ONLY, ImportOptions
from seeds.documents.seeds import MANAGED_SEED_API_VERSION
from seeds.models import Seed
from seeds.rules.release_spec import merged


@dataclass(frozen=True)
class Addition:
    name: str
    actor: object
    labels: dict[str, str] = field(default_factory=dict)
    options: ImportOptions = field(default_factory=ImportOptions)
    # Whether a seed that is for mirrors only may stop being so.
    widens: bool = False
    # The uid of the cluster's kube-system namespace, if the caller knows it.
    cluster_uid: str = ""
    precondition: Precondition | None = None

    def check(self) -> Seed | None:
        """Raise what can be known without credentials, so that the caller makes nothing in the cluster in vain.

        Returns the seed, if it exists already.
        """
        seed = self._stored()
        entries = [Entry("", self._document(seed))]
        applying.apply(entries, self.actor, check_only=True, precondition=self.precondition)
        if not is_held(Watcher.name):
            raise Conflict(
                "no mirrorplane is running on this database, so nothing would import the seed; start it first, "
                "or set MIRRORPLANE_URL and MIRRORPLANE_TOKEN"
            )
        hub, key = self._hub, self.secret_key(seed)
        importing.refuse_duplicate(self.name, self.cluster_uid)
        if forbidden_verbs(hub, SECRET, ["patch"], key):
            raise Conflict(f"mirrorplane may not write the Secret {key}; write it yourself, or set the chart's seedAdd")
        is_explicit = self.options.mirrors_only or self.widens
        if not is_explicit and importing.is_for_mirrors_only(seed, hub.get(SECRET, credentials_secret_key(self.name))):
            raise Conflict(
                f"the seed {self.name} is for mirrors only; add --mirrors-only to keep it so, "
                "or --with-charts to let registrations install on it"
            )
        if seed:
            importing.check_options(seed, self.options)
        return seed

    def secret_key(self, seed: Seed | None) -> ObjectKey:
        return ObjectKey(seed.import_namespace if seed else self.name, AUTO_IMPORT_SECRET)

    def start(self, credentials: Credentials) -> str:
        """Returns the digest that the Seed has in `imported_offer` once these credentials are imported."""
        self.check()
        with applying.editing(lambda: self._document(self._stored())) as entries:
            applying.apply(entries, self.actor, precondition=self.precondition)
        seed = Seed.objects.get(name=self.name)
        key = self.secret_key(seed)
        secret = _write_secret(self._hub, key, credentials, self.options)
        # A new generation, so that an earlier Secret's refusal isn't taken for this one's.
        mark_due(seed, changed=True)
        audit.record(self.actor, "add", seed, f"wrote the Secret {key}{self.options.remark}")
        return importing.bootstrap_digest(secret)

    @cached_property
    def _hub(self) -> Client:
        return verified_hub()

    def _stored(self) -> Seed | None:
        return Seed.objects.filter(name=self.name).first()

    def _document(self, seed: Seed | None) -> Object:
        """The seed's document if it has one, or else a new ManagedSeed, with the labels added."""
        labelled = {"metadata": {"labels": self.labels}}
        if seed and not seed.managed_by:
            return merged(seed.manifest, labelled)
        head = {"apiVersion": MANAGED_SEED_API_VERSION, "kind": "ManagedSeed", "metadata": {"name": self.name}}
        new = head | {"spec": {"shoot": {"name": self.name}}}
        manifest = seed.managed_by.manifest if seed and seed.managed_by else new
        return merged(manifest, {"spec": {"gardenlet": {"config": {"seedConfig": labelled}}}} if self.labels else {})


def _write_secret(hub: Client, key: ObjectKey, credentials: Credentials, options: ImportOptions) -> Object:
    data = credentials.secret_data()
    annotations = options.annotations | {MIRRORS_ONLY: str(options.mirrors_only).lower()}
    if earlier := hub.get(SECRET, key):
        only_ours = dict.fromkeys(earlier.get("data", ())) | data
        return hub.amend(SECRET, earlier, {"metadata": {"annotations": annotations}, "data": only_ours})
    if not hub.get(NAMESPACE, ObjectKey("", key.namespace)):
        ensure_namespace(hub, key.namespace)
    metadata = key._asdict() | {"annotations": {name: value for name, value in annotations.items() if value}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
    # RBAC can limit a server-side apply to one name, but not a POST. So the web role need create no other Secret.
    apply = "application/apply-patch+yaml"
    return hub.request("PATCH", SECRET.path(*key), secret, query={"fieldManager": FIELD_MANAGER}, content_type=apply)
