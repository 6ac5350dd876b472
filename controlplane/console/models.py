import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.functional import cached_property

from controlplane.engine.models import Row
from controlplane.schema.teams import TeamFields, TeamSpec

# The audit log's actors that are neither people nor tokens.
RESERVED_NAMES = ("mirrorplane", "command-line")
# In the audit log, these go before every token's name, and before a person's name that is reserved.
TOKEN_PREFIX, PERSON_PREFIX = "token:", "user:"
# Starts the name of each person of single sign-on. A local name can't have a colon.
SSO_PREFIX = "sso:"
# The `team` of a person of single sign-on who has no role outside the Teams that name their groups.
IN_TEAMS_BY_GROUPS = "*"


class Role(models.TextChoices):
    """A viewer reads, an operator also runs actions, and an admin also changes documents and access."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class User(AbstractBaseUser):
    """A person who logs in. Their role, and their team if they have one, decide what they may do."""

    username = models.CharField("name", max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    role = models.CharField(max_length=16, choices=Role.choices, default=Role.VIEWER)
    # The name of the Team in which alone they have that role. It is no foreign key, so that it outlasts the Team.
    team = models.CharField(max_length=253, blank=True, default="", db_default="")
    is_active = models.BooleanField("active", default=True)
    # Raising this number ends every login that the person has.
    login_epoch = models.PositiveIntegerField(default=0, db_default=0, editable=False)
    # Who the person is to the provider of single sign-on, and their groups at the last login. Empty for a local person.
    issuer = models.CharField(max_length=255, default="", db_default="", editable=False)
    subject = models.CharField(max_length=255, default="", db_default="", editable=False)
    groups = models.JSONField(default=list, db_default=models.Value([], models.JSONField()), editable=False)

    USERNAME_FIELD = "username"
    objects = BaseUserManager["User"]()
    is_staff = True  # Django's word for someone who may open the admin.

    class Meta:
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                fields=["issuer", "subject"], condition=~models.Q(issuer=""), name="one_user_for_a_subject"
            )
        ]

    def __str__(self) -> str:
        return PERSON_PREFIX * (self.username in RESERVED_NAMES) + self.username

    def get_session_auth_hash(self) -> str:
        """Django ends a session whose stored hash differs from this one."""
        of_password = super().get_session_auth_hash()
        if not self.login_epoch:
            return of_password
        return salted_hmac("login epoch", f"{self.login_epoch} {of_password}", algorithm="sha256").hexdigest()

    def has_perm(self, perm: str, obj: object = None) -> bool:
        """For Django's own pages. mirrorplane's ask `access.may`."""
        return self.role == Role.ADMIN and not self.team

    def has_module_perms(self, app_label: str) -> bool:
        return True


class Token(models.Model):
    """A caller of the API. It has a role of its own, and only the hash of its secret is stored."""

    name = models.CharField(max_length=150, validators=[UnicodeUsernameValidator()])
    role = models.CharField(max_length=16, choices=Role.choices, default=Role.VIEWER)
    # As for a User.
    team = models.CharField(max_length=253, blank=True, default="", db_default="")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField("created", auto_now_add=True)
    expires_at = models.DateTimeField("expires", null=True, blank=True)
    last_used_at = models.DateTimeField("last used", null=True, editable=False)

    is_authenticated = True

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def issue(name: str, role: str, lifetime: timedelta | None = None, team: str = "") -> str:
        """Create a token and return its secret, which is never shown again."""
        secret = f"mpt_{secrets.token_urlsafe(32)}"
        token = Token(
            name=name,
            role=role,
            team=team,
            digest=_digest(secret),
            expires_at=timezone.now() + lifetime if lifetime else None,
        )
        token.clean_fields()
        token.save()
        return secret

    @staticmethod
    def having(secret: str) -> "Token | None":
        return Caller.objects.exclude(expires_at__lte=timezone.now()).filter(digest=_digest(secret)).first()


class Caller(Token):
    """A token as the user of a request. The audit log stores its text, which no person's name can equal."""

    class Meta:
        proxy = True

    def __str__(self) -> str:
        return TOKEN_PREFIX + self.name


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class AuditEvent(models.Model):
    time = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.CharField(max_length=200, db_index=True)
    action = models.CharField(max_length=32)
    object = models.CharField(max_length=800, db_index=True)
    message = models.TextField(default="")
    # The values of the object's `team_fields`. They outlast the object.
    source_namespace = models.CharField(max_length=63, default="", db_default="")
    target_namespace = models.CharField(max_length=63, default="", db_default="")
    registration = models.CharField(max_length=253, default="", db_default="")

    team_fields = TeamFields("source_namespace", "target_namespace", "registration")

    class Meta:
        verbose_name = "event"
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.object}"


class Document(Row):
    """Something that an admin declared. Only `documents.applying` writes these rows."""

    name = models.CharField(max_length=253, unique=True)
    manifest = models.JSONField(default=dict)

    class Meta:
        abstract = True
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Team(Document):
    @cached_property
    def spec(self) -> TeamSpec:
        return TeamSpec.model_validate(self.manifest["spec"])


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
