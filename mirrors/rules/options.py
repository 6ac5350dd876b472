"""Reading a source's options, in whichever dialect they were written."""

import functools
from collections.abc import Mapping

from mirrors.rules.dialects import dialect_of
from mirrors.rules.wishes import HUB_ALONE, PARSERS, BadOption, OnConflict, Options

__all__ = ["HUB_ALONE", "OUTLINE", "PARSERS", "BadOption", "OnConflict", "Options", "parse_options", "storable"]

# No annotation or field can have this name.
OUTLINE = "transform (values not shown)"


def parse_options(written: Mapping[str, str]) -> Options:
    """Raises `BadOption`. Each text is parsed once, however often it is asked for."""
    return _parsed(tuple(sorted(item for item in written.items() if item[0] != OUTLINE)))


def storable(written: Mapping[str, str]) -> dict[str, str]:
    """Readable options, for the database. A transform's values can be a Secret's, so only its paths stay."""
    kept = {option: text.replace("\x00", "") for option, text in written.items() if option != "transform"}
    rules = parse_options(written).transform if "transform" in written else ()
    return kept | ({OUTLINE: "; ".join(map(str, rules))} if rules else {})


@functools.lru_cache(maxsize=2048)
def _parsed(written: tuple[tuple[str, str], ...]) -> Options:
    options = dict(written)
    return dialect_of(options).parse(options)
