"""The database and the releases of a hub that this one replaces."""

import re

import pytest

from controlplane.clusters.hub import hub_uid, verified_hub
from controlplane.clusters.models import Cluster
from controlplane.console.models import AuditEvent
from controlplane.errors import Problem
from controlplane.kube.objects import SECRET
from mirrors.management.commands import preview
from mirrors.models import Kind, Source
from seeds.documents.hooks import REGISTRATIONS
from tests.seeds import rows
from tests.seeds.test_diffs import diffs
from tests.seeds.test_recovering import backup

FORMER = "0b5c8f0e-6a3d-4e7b-9c21-5d4f3a2b1c0d"


def pin(uid):
    Cluster.objects.filter(name="hub").update(uid=uid)


def test_another_hubs_database_is_refused_until_that_hub_is_listed(shared_hub, settings):
    own = hub_uid()
    pin(FORMER)
    with pytest.raises(Problem, match=f"add {FORMER} to MIRRORPLANE_FORMER_HUBS"):
        verified_hub()

    settings.FORMER_HUBS = (FORMER,)
    seed = Cluster.objects.create(name="promoted", uid=own)
    with pytest.raises(Problem, match="this cluster is the seed promoted"):
        verified_hub()

    seed.delete()
    verified_hub()
    verified_hub()
    assert (hub_uid(), AuditEvent.objects.filter(message__contains=FORMER).count()) == (own, 1)


def test_preview_foresees_the_first_start_on_a_former_hubs_database_and_leaves_it_so(shared_hub, settings, capsys):
    kind = Kind.objects.create(identity=SECRET.identity, name="Secret.v1", granted=True)
    Source.objects.create(kind=kind, namespace="default", name="unrestored")
    pin(FORMER)
    with pytest.raises(Problem, match=f"add {FORMER} to MIRRORPLANE_FORMER_HUBS"):
        preview.Command().run(None)

    settings.FORMER_HUBS = (FORMER,)
    preview.Command().run(None)

    assert re.search(r"wait +Secret.v1 +default/unrestored .*former hub", capsys.readouterr().out)
    assert (hub_uid(), Source.objects.get().awaits_restore, AuditEvent.objects.exists()) == (FORMER, False, False)


def test_on_a_new_database_a_former_hubs_release_is_taken_over_without_helm(addon, settings):
    own, lose_database = hub_uid(), backup()
    pin(FORMER)
    addon.apply()
    lose_database()
    pin(own)
    assert "MIRRORPLANE_FORMER_HUBS" in addon.apply().condition("Installed").message

    settings.FORMER_HUBS = (FORMER,)
    [diff] = diffs(*addon.documents({"note": "next"}))
    assert (diff.notes, any("next" in line for line in diff.lines)) == ([], True)
    row = addon.reconcile()
    assert (row.hold, row.verdict, row.adopted_in, addon.records()) == ("", "healthy", None, {1: "deployed"})

    settings.FORMER_HUBS = ()
    assert (addon.sync().verdict, addon.records()) == ("healthy", {1: "deployed"})
    rows.delete(REGISTRATIONS, addon.name)
    assert (addon.reconcile(), addon.records()) == (None, {})


def test_a_former_hubs_release_that_is_newer_than_the_database_waits_for_approval(addon, settings):
    own = hub_uid()
    pin(FORMER)
    addon.apply({"note": "old"})
    restore = backup()
    addon.apply({"note": "new"})
    restore()
    settings.FORMER_HUBS = (FORMER,)
    verified_hub()
    assert (hub_uid(), addon.sync().hold, addon.note) == (own, "approval", "new")
