from typing import Any

from django.db import migrations


def create(apps: Any, _editor: object) -> None:
    manifest = {
        "apiVersion": "mirrorplane.io/v1",
        "kind": "MirrorPolicy",
        "metadata": {"name": "default"},
        "spec": {
            "kinds": ["Secret.v1", "ConfigMap.v1"],
            "sourceNamespaces": ["*"],
            "targetNamespaces": ["*"],
            "allowAdopt": False,
        },
    }
    apps.get_model("mirrors", "MirrorPolicy").objects.create(name="default", manifest=manifest)


class Migration(migrations.Migration):
    dependencies = [("mirrors", "0001_initial")]
    operations = [migrations.RunPython(create, migrations.RunPython.noop)]
