"""Admission webhooks and policies write their own refusals, which may quote the Secret that they refuse."""

import base64
import json
import re
from collections.abc import Iterable

from controlplane.kube.objects import SECRET, KindName, Object

REDACTED = "[redacted]"
# A shorter value would match ordinary words, and a shorter part of a value tells little.
_SHORTEST_VALUE = 4
_SHORTEST_PART = 12
_LONG_WORD = re.compile(rf"[^\s\"'\\,:;()\[\]{{}}]{{{_SHORTEST_PART},}}")
_LOOKS_ENCODED = re.compile(r"(?=[a-z0-9+/]*[A-Z])(?=[A-Za-z+/]*[0-9=])[A-Za-z0-9+/]{24,}={0,2}")


def withhold(message: str, values: Iterable[str]) -> str:
    """`message` without a transform's values, as they were written or as a Secret holds them."""
    plain = {value for value in values if len(value) >= _SHORTEST_VALUE}
    encoded = {base64.b64encode(value.encode()).decode() for value in plain}
    for form in sorted(plain | encoded, key=len, reverse=True):
        message = message.replace(form, REDACTED)
    return message


def scrub(message: str, kind: KindName, source: Object | None) -> str:
    """`message` without the source's data, nor anything that looks like data that it once had."""
    if kind.identity != SECRET.identity:
        return message
    forms: set[str] = set()
    for encoded in ((source or {}).get("data") or {}).values():
        plain = base64.b64decode(encoded or "").decode(errors="replace").strip()
        if len(plain) >= _SHORTEST_VALUE:
            forms |= {encoded, plain, json.dumps(plain, ensure_ascii=False)[1:-1]}
    for form in sorted(forms, key=len, reverse=True):
        message = message.replace(form, REDACTED)
    message = _LONG_WORD.sub(lambda word: REDACTED if any(word[0] in form for form in forms) else word[0], message)
    return _LOOKS_ENCODED.sub(REDACTED, message)
