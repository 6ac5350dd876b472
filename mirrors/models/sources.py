"""Kinds, and the objects that are mirrored."""

import functools
from enum import StrEnum

from django.db import models

from controlplane.engine.models import Reconciled
from controlplane.kube import objects as kube
from controlplane.kube.objects import KindName, ObjectKey
from controlplane.schema.teams import TeamFields
from mirrors.models.fields import choices
from mirrors.rules.desired import Mode, StoredState
from mirrors.rules.dialects import NATIVE, Link
from mirrors.rules.schemas import SourceRef
from mirrors.rules.summary import SourceState


class KindState(StrEnum):
    NOT_REGISTERED = "not-registered"
    SOURCE_ONLY = "source-only"
    FULLY_REGISTERED = "fully-registered"


class Catalog(Reconciled):
    """The one row whose reconcile compares what the hub serves with what the policies grant."""

    # The API server's discovery lags a moment behind a CRD's change, so discovery is read repeatedly until this time.
    unsettled_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return "the catalog of kinds"


class Kind(Reconciled):
    """A kind of object, whichever of its versions is in use."""

    identity = models.CharField(max_length=400, unique=True)
    name = models.CharField(max_length=400, db_index=True)
    granted = models.BooleanField(default=False)
    # Discovery sets either `plural`, the resource name in URLs, or `obstacle`, the reason why the kind is unavailable.
    plural = models.CharField(max_length=63, default="")
    obstacle = models.TextField(default="")
    obstacle_code = models.CharField(max_length=32, default="")
    state = models.CharField(max_length=16, choices=choices(KindState), default=KindState.NOT_REGISTERED.value)
    reason = models.TextField(default="")
    reason_code = models.CharField(max_length=32, default="")
    # Whether it has had a source or a mirror since it was registered.
    in_use = models.BooleanField(default=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def served(self) -> kube.Kind:
        return _served(self.name, self.plural)


@functools.lru_cache(maxsize=1024)
def _served(written: str, plural: str) -> kube.Kind:
    name = KindName.parse(written)
    return kube.Kind(name.kind, name.version, name.group, plural=plural)


class Source(Reconciled):
    """An object in the hub that is to be copied. Its reconciler reads the object, and creates and enqueues fan-outs."""

    kind = models.ForeignKey(Kind, models.PROTECT, related_name="sources")
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253, db_index=True)
    state = models.CharField(
        max_length=16, choices=choices(SourceState), default=SourceState.PENDING.value, db_index=True
    )
    reason = models.TextField(default="")
    reason_code = models.CharField(max_length=32, default="")
    # False while the row exists only because mirrors or a pause name the object, which was never seen as a source.
    known = models.BooleanField(default=True)
    # True from when a former hub's database or mirrors name the object, until it is seen as a source in this hub.
    awaits_restore = models.BooleanField(default=False, db_default=False)
    # Derived: whether a MirrorPause names this source, and the [cluster, namespace] of each mirror that one names.
    # Only `documents.pauses` writes these two.
    paused = models.BooleanField(default=False)
    paused_mirrors = models.JSONField(default=list, db_default=[])
    # Its MirrorSource was deleted with `--keep`, so its mirrors are to be unmarked and left in place.
    disowned = models.BooleanField(default=False)
    dialect = models.CharField(max_length=16, default=NATIVE.name)
    # When the watcher saw a change of the object that no reconcile has read yet.
    noticed_at = models.DateTimeField(null=True)
    # The object's resourceVersion when it was last read, and the `DesiredState` computed from it, down to `digest`.
    # `cause` is the reason for `mode`.
    version = models.CharField(max_length=64, default="")
    mode = models.CharField(max_length=16, default=Mode.WAIT.value)
    cause = models.TextField(default="")
    cause_code = models.CharField(max_length=32, default="")
    options = models.JSONField(default=dict)
    digest = models.CharField(max_length=32, default="")
    # How many fan-outs it had at its last reconcile.
    cluster_count = models.PositiveIntegerField(default=0, db_default=0)
    # The error of the last attempt to read or write the object, if that attempt failed.
    trouble = models.TextField(default="")
    # The sync-status annotation last written to the object. Null if the object gets no such annotation.
    published = models.TextField(null=True)  # noqa: DJ001
    # The message of the last Warning Event, so that the same Event is not sent twice.
    announced = models.TextField(default="")
    # The subject and expiry of the certificates in the object that expire first, and the earliest of those times.
    certificates = models.JSONField(default=list)
    expires_at = models.DateTimeField(null=True, db_index=True)
    # What the audit log and the Notifiers were last told of the object. See `reporting.history`.
    last_seen = models.JSONField(default=dict)
    # Whether it has ever had a mirror, so that losing the last one is reported.
    had_mirrors = models.BooleanField(default=False, db_default=False)
    # Why its deletions are held, and how many mirrors an operator chose to keep. Written by the hold reconciler.
    hold_reason = models.TextField(default="", db_default="")
    kept_mirrors = models.PositiveIntegerField(default=0, db_default=0)

    team_fields = TeamFields("namespace")

    class Meta:
        ordering = ["namespace", "name", "pk"]
        constraints = [models.UniqueConstraint(fields=["namespace", "name", "kind"], name="one_source_of_an_object")]

    def __str__(self) -> str:
        return f"{self.kind} {self.object_key}"

    @property
    def object_key(self) -> ObjectKey:
        return ObjectKey(self.namespace, self.name)

    @property
    def reference(self) -> str:
        """KIND/NAMESPACE/NAME, as commands take it. It stays the same across versions of the kind, and databases."""
        return f"{self.kind.identity}/{self.object_key}"

    @property
    def stored(self) -> StoredState:
        declared = self.declaration.spec.options if hasattr(self, "declaration") else None
        paused_mirrors = frozenset((cluster, namespace) for cluster, namespace in self.paused_mirrors)
        return StoredState(
            declared, self.known, self.paused, self.disowned, self.dialect, paused_mirrors, self.awaits_restore
        )

    @staticmethod
    def locked(ref: SourceRef) -> "Source":
        """Get or create, and lock, the row of the source that a document names."""
        return Source.locked_at(Source.kind_of(ref), ref.object_key)

    @staticmethod
    def kind_of(ref: SourceRef) -> Kind:
        return Kind.objects.get_or_create(identity=ref.kind.identity, defaults={"name": str(ref.kind)})[0]

    @staticmethod
    def locking() -> "models.QuerySet[Source]":
        """Sources, locked as they are read against any other writer.

        A full FOR UPDATE would also block a fan-out's commit, at which PostgreSQL checks the foreign key to the source.
        That deadlocks with whoever holds this lock and is waiting for the fan-out's row.
        """
        return Source.objects.select_for_update(of=["self"], no_key=True)

    @staticmethod
    def locked_at(kind: Kind, key: ObjectKey) -> "Source":
        """Get or create, and lock, a source's row. The lock stops its reconciler from deleting the row meanwhile."""
        return Source.locking().get_or_create(kind=kind, **key._asdict(), defaults={"known": False})[0]


class Pull(models.Model):
    """An object in the hub that asks for a source's data. Only the watcher writes these."""

    kind = models.ForeignKey(Kind, models.CASCADE, related_name="pulls")
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    source_namespace = models.CharField(max_length=63)
    source_name = models.CharField(max_length=253, db_index=True)
    dialect = models.CharField(max_length=16)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["namespace", "name", "kind"], name="one_pull_by_an_object")]

    def __str__(self) -> str:
        return f"{self.object_key} from {self.source}"

    @staticmethod
    def of(kind: Kind, key: ObjectKey, link: Link) -> "Pull":
        source = {"source_namespace": link.source.namespace, "source_name": link.source.name}
        return Pull(kind=kind, **key._asdict(), **source, dialect=link.dialect.name)

    @property
    def object_key(self) -> ObjectKey:
        return ObjectKey(self.namespace, self.name)

    @property
    def source(self) -> ObjectKey:
        return ObjectKey(self.source_namespace, self.source_name)
