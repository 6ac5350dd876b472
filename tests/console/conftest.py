import pytest
from django.test import Client

from controlplane.console.models import Token, User

PASSWORD = "correct horse battery"


@pytest.fixture
def person(db):
    """A browser session for a user who is named after their role."""

    def log_in(role, **options):
        user, _ = User.objects.get_or_create(username=role, role=role)
        user.set_password(PASSWORD)
        user.save()
        client = Client(**options)
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        return client

    return log_in


@pytest.fixture
def caller(db):
    """An API client whose token is named after its role."""
    return lambda role: Client(headers={"Authorization": f"Bearer {Token.issue(role, role)}"})
