"""From files as people save them to documents."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from controlplane.console.documents.faults import Invalid, TooLarge
from controlplane.console.documents.values import Reader

MOST_BYTES = 16 * 1024 * 1024
MOST_DOCUMENTS = 10_000


@dataclass(frozen=True)
class Entry:
    """A document that has yet to be validated, and where it stood."""

    origin: str
    body: Any


def read(files: Iterable[tuple[str, bytes]]) -> list[Entry]:
    """`files` are pairs of a name, which may be empty, and content."""
    reader, size = Reader(), 0
    entries: list[Entry] = []
    for name, content in files:
        size += len(content)
        if size > MOST_BYTES:
            raise TooLarge(f"the documents are larger than {MOST_BYTES // 2**20} MiB; apply them in parts")
        entries += _entries(reader, name, content)
        if len(entries) > MOST_DOCUMENTS:
            raise Invalid.at(name, "", f"there are more than {MOST_DOCUMENTS:,} documents; apply them in parts")
    return entries


def _entries(reader: Reader, name: str, content: bytes) -> Iterator[Entry]:
    prefix, number = f"{name}, " if name else "", 1
    try:
        # Files that were joined keep each one's byte order mark.
        text = content.decode(json.detect_encoding(content)).replace("\n\ufeff", "\n")
        for body in reader.documents(text):
            if body is not None:
                yield from _unwrapped(Entry(f"{prefix}document {number}", body))
                number += 1
    except UnicodeError:
        raise Invalid.at(name, "", "it is not text in UTF-8 or UTF-16; save it as UTF-8") from None
    except ValueError as error:
        raise Invalid.at(f"{prefix}document {number}", "", str(error)) from None


def _unwrapped(entry: Entry) -> Iterator[Entry]:
    is_list = isinstance(entry.body, dict) and entry.body.get("kind") == "List"
    if is_list and not isinstance(entry.body.get("items"), list):
        raise Invalid.at(entry.origin, "items", "a List needs a list of items")
    items = entry.body["items"] if is_list else entry.body
    if isinstance(items, list):
        for number, item in enumerate(items, 1):
            yield from _unwrapped(Entry(f"{entry.origin}, item {number}", item))
    elif items is not None:
        yield entry
