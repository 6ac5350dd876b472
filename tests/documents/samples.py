"""Small valid documents, and folders of files."""

import json


def policy(name, **spec):
    return _document("MirrorPolicy", name, {"kinds": ["Secret.v1"]} | spec)


def declared(name, of=None, **spec):
    source = {"kind": "Secret.v1", "namespace": "certs", "name": of or name}
    return _document("MirrorSource", name, {"source": source, "targetNamespaces": "team-*"} | spec)


def _document(kind, name, spec):
    return {"apiVersion": "mirrorplane.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def write(folder, files):
    """What isn't text or bytes is written as JSON."""
    for name, content in files.items():
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
