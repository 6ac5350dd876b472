"""What is to be done about a source, given the object as it is this moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from controlplane.kube.objects import KindName, Object, annotations_of, finalizers_of, is_terminating, labels_of
from controlplane.names import AUTO_IMPORT_SECRET, SYSTEM_NAMESPACE
from mirrors.rules import marks
from mirrors.rules.content import Content, Hub, content_of
from mirrors.rules.kinds import DATA_KINDS, is_refused_secret
from mirrors.rules.options import BadOption, Options, parse_options, written_options


class Mode(StrEnum):
    MIRROR = "mirror"
    # The source is going, and each mirror's stamp says what becomes of it.
    RELEASE = "release"
    # It is going, and every copy stays, unmarked.
    DISOWN = "disown"
    # One cluster is being handed back, and the mirrors there are deleted.
    EVACUATE = "evacuate"
    # In these three, no mirror is written or deleted.
    REFUSE = "refuse"
    PAUSE = "pause"
    WAIT = "wait"

    @property
    def is_leaving(self) -> bool:
        return self in (Mode.RELEASE, Mode.DISOWN, Mode.EVACUATE)


@dataclass(frozen=True)
class Standing:
    """What the database knows of a source."""

    # The options of its MirrorSource, if it has one.
    declared: Mapping[str, str] | None = None
    # Whether it was ever seen to be a source. If not, all we have is some mirrors that name it.
    known: bool = True
    paused: bool = False
    disowned: bool = False


@dataclass(frozen=True)
class Intent:
    mode: Mode
    cause: str = ""
    # The options as they were written, if they could be read.
    written: Mapping[str, str] = field(default_factory=dict)
    content: Content | None = None

    @property
    def options(self) -> Options:
        return parse_options(self.written)

    @property
    def may_recreate(self) -> bool:
        chosen = self.options.recreate_on_immutable_change
        return bool(self.content and self.content.kind.identity in DATA_KINDS) if chosen is None else chosen

    def digest(self, hub: Hub) -> str:
        """Changes exactly when the mirrors have something to hear."""
        return hub.digest([self.mode, self.written, self.content and self.content.digest])


def decide(kind: KindName, live: Object | None, standing: Standing, hub: Hub) -> Intent:
    """`live` is None only if the hub confirmed that there is no such object."""
    declared = standing.declared
    written = declared if declared is not None else written_options(annotations_of(live)) if live else {}
    pause = _pause(written, standing)
    if declared is None and (standing.disowned or not live or is_terminating(live) or not _is_labelled(live)):
        return pause or _leaving(live, standing)
    if not live:
        return pause or Intent(Mode.WAIT, "the object does not exist; any mirrors stay as they are", written)
    if refusal := _refusal(kind, live, labelled=declared is None):
        return Intent(Mode.REFUSE, refusal)
    try:
        content = content_of(kind, live, parse_options(written), hub)
    except BadOption as error:
        return Intent(Mode.REFUSE, str(error))
    if content.name == AUTO_IMPORT_SECRET:
        return Intent(Mode.REFUSE, f"no mirror may be named {AUTO_IMPORT_SECRET}, since that name imports a seed")
    note = f"keys: the source has no {', '.join(content.missing_keys)}" if content.missing_keys else ""
    return Intent(Mode.PAUSE, pause.cause, written) if pause else Intent(Mode.MIRROR, note, written, content)


def limited(intent: Intent, targets: int) -> Intent:
    """Refuse a source that has more targets than it allows itself. Nothing is ever truncated."""
    limit = intent.options.max_targets
    if limit is None or targets <= limit:
        return intent
    return Intent(Mode.REFUSE, f"max-targets: {targets} namespaces match, and the limit is {limit}", intent.written)


def _is_labelled(live: Object) -> bool:
    return marks.is_enabled(labels_of(live))


def _pause(written: Mapping[str, str], standing: Standing) -> Intent | None:
    if standing.paused:
        return Intent(Mode.PAUSE, "an operator paused it; resume it to go on")
    if written.get("paused", "").strip().lower() == "true":
        return Intent(Mode.PAUSE, "its paused option is true")
    return None


def _leaving(live: Object | None, standing: Standing) -> Intent:
    if standing.disowned:
        return Intent(Mode.DISOWN)
    if live and not (standing.known or is_terminating(live) or marks.FINALIZER in finalizers_of(live)):
        return Intent(
            Mode.WAIT,
            "mirrors name this object, but it has no label and no MirrorSource; "
            "they stay until it is a source again or is deleted",
        )
    return Intent(Mode.RELEASE)


def _refusal(kind: KindName, live: Object, *, labelled: bool) -> str:
    if marks.is_mirror(labels_of(live)):
        return "it is a mirror, and a mirror is never a source"
    if live["metadata"]["namespace"] == SYSTEM_NAMESPACE:
        return f"{SYSTEM_NAMESPACE} holds no sources"
    if is_refused_secret(kind, live):
        return f"Secrets of type {live['type']} are never mirrored"
    stray = [key for key in labels_of(live) if key.startswith(marks.PREFIX) and key != marks.ENABLED]
    if labelled and stray:
        return f"{min(stray)} is not a label of sources; options are annotations"
    return ""
