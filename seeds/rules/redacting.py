"""Messages from Helm and from clusters are stored and shown to every viewer, and they may quote a release's values."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

_SHORTEST_SECRET = 3
# Shorter values are mostly ordinary words, without which a message could not be read.
_SHORTEST_VALUE = 8
_GO_ESCAPES = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})


def redacted(message: str, secrets: Iterable[str] = (), values: Any = None) -> str:
    """`message` without the values of Secrets, and with its path in the place of each text among Helm's `values`."""
    if not message:
        return message
    stand_ins = {
        form: f"[value of {path}]"
        for path, text in _texts(values, "")
        for form in _forms(text, _SHORTEST_VALUE)
        if form in message
    } | {form: "[redacted]" for secret in secrets for form in _forms(secret, _SHORTEST_SECRET) if form in message}
    if not stand_ins:
        return message
    longest_first = sorted(stand_ins, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda match: stand_ins[match[0]], message)


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path.removeprefix("."), value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, f"{path}[{index}]")


def _forms(whole: str, shortest: int) -> Iterator[str]:
    """As it is, and as a template or an error would have written it or one of its lines."""
    for text in {whole, whole.strip(), *whole.splitlines()}:
        if len(text.strip()) >= shortest:
            quoted = json.dumps(text, ensure_ascii=False)[1:-1]
            yield from (text, quoted, quoted.translate(_GO_ESCAPES), base64.b64encode(text.encode()).decode())
