"""Our own annotations, which a MirrorSource's fields follow."""

from mirrors.rules import marks
from mirrors.rules.dialects.base import Dialect, Metadata, Strings
from mirrors.rules.wishes import Options, read_options


class Native(Dialect):
    name = "mirrorplane"
    prefix = marks.PREFIX
    label = marks.ENABLED
    copy_label = marks.MIRROR
    finalizer = marks.FINALIZER
    sync_status = marks.SYNC_STATUS

    def claims(self, metadata: Metadata) -> bool:
        return marks.is_enabled(metadata.labels)

    def _options(self, annotations: Strings) -> dict[str, str]:
        return {
            key.removeprefix(self.prefix): value
            for key, value in annotations.items()
            if key.startswith(self.prefix) and key != self.sync_status
        }

    def parse(self, written: Strings) -> Options:
        return read_options(written)
