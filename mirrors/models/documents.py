"""The documents that users apply."""

import functools

import orjson
from django.db import models

from controlplane.console.models import Document
from controlplane.engine.db.prepared import prepared
from controlplane.schema.teams import TeamFields
from mirrors.models.sources import Source
from mirrors.rules.policy import Policy
from mirrors.rules.schemas import PolicySpec, SourceSpec


class MirrorPolicy(Document):
    class Meta(Document.Meta):
        verbose_name = "policy"
        verbose_name_plural = "policies"

    @property
    def policy(self) -> Policy:
        return _parsed_policy(orjson.dumps(self.manifest["spec"]))

    @staticmethod
    def all_stored() -> list["MirrorPolicy"]:
        return _all_policies()


_all_policies = prepared(lambda: MirrorPolicy.objects.all())


@functools.lru_cache(maxsize=1024)
def _parsed_policy(spec: bytes) -> Policy:
    return PolicySpec.model_validate(orjson.loads(spec)).policy


class MirrorSource(Document):
    # Null only inside the transaction that applies it.
    source = models.OneToOneField(Source, models.PROTECT, null=True, related_name="declaration")

    team_fields = TeamFields("source__namespace")

    class Meta(Document.Meta):
        verbose_name = "declared source"

    @property
    def spec(self) -> SourceSpec:
        return SourceSpec.model_validate(self.manifest["spec"])


class MirrorPause(Document):
    source = models.ForeignKey(Source, models.CASCADE, related_name="pauses")
    # Where the one mirror is that it pauses. Both are empty if it pauses the whole source.
    cluster = models.CharField(max_length=63, default="", db_default="")
    namespace = models.CharField(max_length=63, default="", db_default="")

    team_fields = TeamFields("source__namespace", "namespace")

    class Meta(Document.Meta):
        verbose_name = "pause"
