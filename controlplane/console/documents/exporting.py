"""Documents as YAML."""

import yaml

from controlplane.console.documents.kinds import all_kinds
from controlplane.kube.objects import Object

_FIRST = ("apiVersion", "kind", "metadata")


def as_yaml(manifest: Object) -> str:
    """Keys are sorted, but for those that people expect at the top."""
    parts = [{key: manifest[key]} for key in _FIRST if key in manifest]
    if rest := {key: value for key, value in manifest.items() if key not in _FIRST}:
        parts.append(rest)
    return "".join(yaml.dump(part, Dumper=yaml.CSafeDumper, allow_unicode=True, width=120) for part in parts)


def export() -> str:
    # Sorted here, since databases collate differently.
    manifests = [
        kind.exported(row) for kind in all_kinds() for row in sorted(kind.declared(), key=lambda row: row.name)
    ]
    return "".join(f"---\n{as_yaml(manifest)}" for manifest in manifests)
