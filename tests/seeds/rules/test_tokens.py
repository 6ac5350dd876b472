import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seeds.rules.tokens import Expiry, expiry_of, subject_of

END = datetime(2030, 1, 1, tzinfo=UTC)


def token(claims):
    return f"head.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.signature"


@pytest.mark.parametrize(("hours", "warning"), [(24, 6), (720, 180), (8760, 336), (None, 336)])
def test_the_warning_is_for_the_last_quarter_and_at_most_two_weeks(hours, warning):
    issued = {"iat": END.timestamp() - hours * 3600} if hours else {}
    assert expiry_of(token({"exp": END.timestamp(), **issued})) == (END, END - timedelta(hours=warning))


@pytest.mark.parametrize(
    "text",
    ["", "kubeconfig-u-1:abc", "a.b.c", token({"sub": "x"}), token([]), token({"exp": "x"}), token({"exp": 1e30})],
)
def test_a_token_that_does_not_say_has_no_expiry(text):
    assert expiry_of(text) == Expiry()


@pytest.mark.parametrize(("text", "subject"), [(token({"sub": "x"}), "x"), (token(["sub"]), ""), ("a.b", ""), ("", "")])
def test_only_a_json_web_token_has_a_subject(text, subject):
    assert subject_of(text) == subject


@given(st.dictionaries(st.sampled_from(["exp", "iat"]), st.integers() | st.floats() | st.sampled_from(["1", None])))
def test_no_claims_raise_or_warn_after_the_expiry(claims):
    at, warn_at = expiry_of(token(claims))
    assert (at, warn_at) == (None, None) or warn_at <= at
