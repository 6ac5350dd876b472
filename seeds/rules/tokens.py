"""Whose a seed's token is and when it expires, as far as the token itself says. The seed is the one to verify it."""

import base64
import json
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

_LONGEST_WARNING = timedelta(days=14)


class Expiry(NamedTuple):
    at: datetime | None = None
    # From when on the token needs attention. mirrorplane renews its own tokens well before that.
    warn_at: datetime | None = None


def subject_of(token: str) -> str:
    return str(_claims(token).get("sub", ""))


def expiry_of(token: str) -> Expiry:
    """The warning is for the last quarter of the token's life, since some providers grant no more than a day."""
    claims = _claims(token)
    try:
        expires, issued = (datetime.fromtimestamp(seconds, UTC) for seconds in (claims["exp"], claims.get("iat", 0)))
        return Expiry(expires, expires - min(max(expires - issued, timedelta(0)) / 4, _LONGEST_WARNING))
    except (KeyError, OSError, OverflowError, TypeError, ValueError):
        return Expiry()


def _claims(token: str) -> dict[str, Any]:
    """A JSON Web Token's claims. Any other token has none."""
    try:
        _, payload, _ = token.split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    except (RecursionError, ValueError):
        return {}
    return claims if isinstance(claims, dict) else {}
