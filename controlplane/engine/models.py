from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db import Error as DatabaseFailure
from django.db import connection, models, transaction

from controlplane.engine.conditions import Condition, merged
from controlplane.engine.db.outages import first_line
from controlplane.engine.watching.handlers import Watch
from controlplane.errors import Problem
from controlplane.kube.client import Scope
from controlplane.kube.errors import ApiError
from controlplane.kube.objects import Kind, KindName
from controlplane.names import HUB


class Row(models.Model):
    """A row that several processes write, each writing its own columns."""

    class Meta:
        abstract = True

    def update(self, **values: Any) -> bool:
        """Write those of `values` that differ, and say whether any did. `save` would undo other writes."""
        return self._update(values, {})

    def _update(self, values: dict[str, Any], conditions: dict[str, Any]) -> bool:
        changed = {name: value for name, value in values.items() if getattr(self, name) != value}
        if changed:
            self._write(changed, conditions)
            for name, value in changed.items():
                setattr(self, name, value)
        return bool(changed)

    def _write(self, values: dict[str, Any], conditions: dict[str, Any]) -> None:
        """The ORM would take ten times as long to compile this statement as it takes to run."""
        meta, quote, columns, parameters = self._meta, connection.ops.quote_name, [], []
        for name, value in (*values.items(), (self._meta.pk.name, self.pk), *conditions.items()):
            field: Any = meta.get_field(name)
            columns.append(f"{quote(field.column)} = %s")
            parameters.append(
                field.get_db_prep_save(value.pk if isinstance(value, models.Model) else value, connection)
            )
        with transaction.mark_for_rollback_on_error(), connection.cursor() as cursor:
            changes, where = ", ".join(columns[: len(values)]), " AND ".join(columns[len(values) :])
            cursor.execute(f"UPDATE {meta.db_table} SET {changes} WHERE {where}", parameters)


class Reconciled(Row):
    """Something that a reconciler looks after. Only `engine.workqueue` writes these columns."""

    generation = models.PositiveBigIntegerField(default=1, editable=False)
    observed_generation = models.PositiveBigIntegerField(default=0, editable=False)
    due_at = models.DateTimeField(null=True, db_index=True, editable=False)
    # Whether all that it is due for can wait for other work: see `workqueue.background`.
    background = models.BooleanField(default=False, db_default=False, editable=False)
    swept_at = models.DateTimeField(null=True, editable=False)
    lease = models.CharField(max_length=32, default="", editable=False)
    lease_until = models.DateTimeField(null=True, db_index=True, editable=False)
    failures = models.PositiveIntegerField(default=0, editable=False)
    error = models.TextField(default="", editable=False)

    class Meta:
        abstract = True

    def update_while_leased(self, **values: Any) -> None:
        """As `update`, but write nothing if the lease that the row was loaded with has been lost."""
        self._update(values, {"lease": self.lease})

    @property
    def key(self) -> str:
        """Names the row among all reconciled rows."""
        return f"{self._meta.label_lower}:{self.pk}"


class Conditioned(Row):
    conditions = models.JSONField(default=list, editable=False)

    class Meta:
        abstract = True

    def condition(self, kind: str) -> Condition:
        for stored in self.conditions:
            if stored["type"] == kind:
                return Condition(**stored)
        return Condition.unknown(kind)

    def report(self, *conditions: Condition) -> bool:
        """Store conditions, and say whether any changed."""
        return self.update(conditions=merged(self.conditions, conditions))


class WatchRequest(models.Model):
    """A watch that arose at run time. The watcher follows these rows, and the read guard consults them."""

    owner = models.CharField(max_length=300, db_index=True)
    subscription = models.CharField(max_length=63)
    cluster = models.CharField(max_length=63, db_index=True)
    kind = models.CharField(max_length=400)
    plural = models.CharField(max_length=63)
    namespaced = models.BooleanField()
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    selector = models.TextField()

    def __str__(self) -> str:
        return str(self.watch)

    @staticmethod
    def of(owner: str, watch: Watch) -> "WatchRequest":
        scope = watch.scope
        return WatchRequest(
            owner=owner,
            subscription=watch.subscription,
            cluster=watch.cluster,
            kind=str(scope.kind),
            plural=scope.kind.plural,
            namespaced=scope.kind.namespaced,
            namespace=scope.namespace,
            name=scope.name,
            selector=scope.selector,
        )

    @property
    def watch(self) -> Watch:
        name = KindName.parse(self.kind)
        kind = Kind(name.kind, name.version, name.group, plural=self.plural, namespaced=self.namespaced)
        return Watch(self.subscription, self.cluster, Scope(kind, self.namespace, self.name, self.selector))


class WatchStatus(models.Model):
    """How a running watch is doing. It has no row until it has either synced or failed."""

    key = models.CharField(max_length=64, primary_key=True)
    cluster = models.CharField(max_length=63, default=HUB, db_default=HUB, db_index=True)
    description = models.TextField()
    problem = models.TextField()
    # The status code of the answer that refused the watch, if the API server answered.
    http_status = models.PositiveSmallIntegerField(null=True)
    since: "models.DateTimeField[datetime, datetime]" = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.description

    @staticmethod
    def record(errors: Mapping[Watch, Problem | None]) -> None:
        """Store each watch's failure or, for None, that it has synced."""
        rows = [
            WatchStatus(
                key=watch.key,
                cluster=watch.cluster,
                description=str(watch),
                problem=str(error or ""),
                http_status=error.code if isinstance(error, ApiError) else None,
            )
            for watch, error in errors.items()
        ]
        updated = ["cluster", "problem", "http_status", "since"]
        WatchStatus.objects.bulk_create(rows, update_conflicts=True, unique_fields=["key"], update_fields=updated)


class WatcherReplica(models.Model):
    """A process that watches a share of the seeds. It is alive for as long as it holds the lock of its `slot`."""

    slot = models.PositiveSmallIntegerField(primary_key=True)
    name = models.TextField()

    def __str__(self) -> str:
        return self.name


class ClusterLease(models.Model):
    """Which watcher runs a seed's watches. See `watching.sharing`."""

    cluster = models.CharField(max_length=63, primary_key=True)
    watcher = models.ForeignKey(WatcherReplica, models.CASCADE, related_name="leases")
    # Whether the seed's broken watches are to try again at once, and not wait for their backoff.
    retry_now = models.BooleanField(default=False, db_index=True)

    def __str__(self) -> str:
        return self.cluster


class Presence(models.Model):
    """The latest heartbeat of a role."""

    role = models.CharField(max_length=16, primary_key=True)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.role


class StallState(models.TextChoices):
    """The ways in which mirrorplane itself fails to make progress. An earlier one often causes the later ones."""

    UNWRITABLE = "unwritable"
    BROKER_UNREACHABLE = "broker-unreachable"
    CLOCK_SKEW = "clock-skew"
    SILENT = "silent"
    DISPATCHER_STUCK = "dispatcher-stuck"
    QUEUE_STUCK = "queue-stuck"
    CRASHING = "crashing"
    SET_ASIDE = "set-aside"


class Stall(models.Model):
    """Something that makes no progress. Components store theirs with each heartbeat, and `status` works others out."""

    state = models.CharField(max_length=32)
    name = models.TextField()
    cause = models.TextField()
    reporter = models.TextField()
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"of {self.name}"

    @staticmethod
    def of(state: StallState, name: str, cause: str) -> "Stall":
        """An unsaved row. The name of an object that the database refused must not be refused here as well."""
        return Stall(state=state.value, name=_storable(name), cause=_storable(cause))

    @staticmethod
    def unwritable(refusal: str) -> "Stall":
        cause = f"it can't be written ({refusal}), so states are out of date; check its disk, its mode and its locks"
        return Stall.of(StallState.UNWRITABLE, "the database", cause)

    @staticmethod
    def cause_of(error: Exception) -> str:
        """What may be stored about an exception. The text of an unexpected exception could quote a Secret."""
        if isinstance(error, Problem):
            return str(error)
        if isinstance(error, DatabaseFailure):
            return f"the database answered: {first_line(error)}"
        return f"{type(error).__name__} in mirrorplane; see the log"


def _storable(text: str) -> str:
    shown = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text[:500])
    return f"{shown}…" if len(text) > 500 else shown
