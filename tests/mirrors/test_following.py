"""A mirror follows its source."""

from controlplane.kube.objects import SECRET
from tests.support.kube import encoded
from tests.support.waiting import eventually


def test_a_labelled_secret_appears_in_its_targets_and_follows_changes(hub, plane, prefix):
    home, target = hub.namespaces(f"{prefix}-home", f"{prefix}-a")
    options = {"mirrorplane.io/target-namespaces": f"{prefix}-?"}
    hub.secret(home, "s", {"k": "1", "old": "x"}, labels={"mirrorplane.io/enabled": "true"}, annotations=options)
    eventually(lambda: hub.data(target, "s") == {"k": "1", "old": "x"})

    hub.patch(SECRET, home, "s", data=encoded({"k": "2", "old": None}))

    eventually(lambda: hub.data(target, "s") == {"k": "2"})
    eventually(lambda: plane.one("sources", namespace=home).get("state") == "synced")
