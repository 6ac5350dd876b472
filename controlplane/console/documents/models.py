from django.db import models


class SetMember(models.Model):
    """A document that was last applied as part of a named set, and that a prune of that set may delete."""

    set_name = models.CharField(max_length=253, db_index=True)
    kind = models.CharField(max_length=63)
    name = models.CharField(max_length=253)

    class Meta:
        app_label = "console"
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="one_set_for_a_document")]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"
