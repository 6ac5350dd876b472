"""A source's options for people: what each reader may see of them, and how they were understood."""

from controlplane.kube.selectors import Selector
from mirrors.models import Source
from mirrors.rules.options import HUB_ALONE, OnConflict, parse_options
from mirrors.rules.patterns import ALL_LABELED, split

_WORDS = {"all": "*", ALL_LABELED: "those labelled allow-mirrors=true"}
_ON_DELETE = {
    "delete": "its mirrors are deleted",
    "keep": "its mirrors stay, and lose their marks",
    "freeze": "its mirrors stay, marked, until it is back",
}


def written_options(source: Source, *, to_admin: bool) -> dict[str, str]:
    """A transform can hold values that are meant for a Secret."""
    return {
        option: text if to_admin or option != "transform" else "(shown only to admins)"
        for option, text in source.options.items()
    }


def understood(source: Source) -> dict[str, str]:
    """In plain words, with the defaults filled in. Empty while its options can't be read."""
    if not source.options:
        return {}
    options = parse_options(source.options)
    words = split(source.options.get("target-namespaces", "").lower())
    clusters = {HUB_ALONE: "the hub alone", Selector(): "all"}.get(options.target_clusters)
    keys = [key if key == name else f"{key} as {name}" for key, name in options.keys or ()]
    facts = {
        "Namespaces": ", ".join(_WORDS.get(word, word) for word in words if word[0] != "!"),
        "Namespaces labelled": source.options.get("target-namespace-selector", ""),
        "But not": ", ".join(word[1:] for word in words if word[0] == "!"),
        "Clusters": clusters or f"those labelled {source.options['target-clusters']}",
        "Name of mirrors": options.target_name or source.name,
        "Keys": ", ".join(keys) or "all",
        "Most targets": "" if options.max_targets is None else str(options.max_targets),
        "If the name is taken": "adopt the object"
        if options.on_conflict is OnConflict.ADOPT
        else "leave the object alone",
        "When the source goes": _ON_DELETE[options.on_delete],
    }
    return {name: text for name, text in facts.items() if text}
