"""Applying, pruning, deleting and exporting, on the database alone."""

import json
from types import SimpleNamespace

import psycopg
import pytest
from django.db import connection, transaction
from django.db.models import F
from django.db.utils import DatabaseErrorWrapper
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.actions import Conflict, perform
from controlplane.client.api import Api, Unavailable
from controlplane.console.models import AuditEvent, Token
from controlplane.documents import applying, kinds
from controlplane.documents.errors import Invalid, NotFound
from controlplane.documents.exporting import export, manifests
from controlplane.documents.reading import read
from mirrors.actions import PAUSE, RESUME
from mirrors.documents.kinds import DECLARED_SOURCES, POLICIES, MirrorDocuments
from mirrors.models import MirrorPolicy, MirrorSource, Source
from seeds.models import Seed
from tests.documents.samples import declared, policy
from tests.documents.test_reading import texts

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]


def apply(*documents, **options):
    return applying.apply(read([("f.json", json.dumps(documents).encode())]), "ada", **options)


def results(result):
    return {document.name: document.result for document in result.documents}


def policies():
    return set(MirrorPolicy.objects.values_list("name", flat=True)) - {"default"}


@pytest.fixture
def guard(monkeypatch):
    """Makes the mirrors' hooks refuse two deletions at once, and records the changes of each call."""
    calls = []

    def after_changes(_self, changes, *, confirmed):
        calls.append({change.name for change in changes})
        if sum(change.after is None for change in changes) > 1 and not confirmed:
            raise Conflict("too many")
        return ()

    monkeypatch.setattr(MirrorDocuments, "after_changes", after_changes)
    return calls


def test_applying_again_changes_nothing_and_records_nothing():
    assert results(apply(policy("a"), declared("b"))) == {"a": "created", "b": "created"}
    assert results(apply(policy("a"), declared("b"))) == {"a": "unchanged", "b": "unchanged"}
    assert results(apply(policy("a", allowAdopt=True))) == {"a": "changed"}
    events = AuditEvent.objects.filter(actor="ada").values_list("action", "message")
    assert list(events) == [("update", "spec.allowAdopt"), ("create", ""), ("create", "")]


def test_a_change_from_one_to_true_is_stored():
    row = MirrorPolicy.objects.create(name="a", manifest={"v": 1})
    POLICIES.store(row, {"v": True})
    assert MirrorPolicy.objects.get(name="a").manifest["v"] is True


@pytest.mark.parametrize(
    ("document", "fault"),
    [
        (policy("b", allowAdpot=True), r'item 2 \(MirrorPolicy b\): spec.allowAdpot: .*did you mean "allowAdopt"'),
        (policy("b", zzz=1), "spec.zzz: unknown field; the fields here are kinds, "),
        (declared("b", targetNamespace="x"), 'did you mean "targetNamespaces"'),
        (policy("b", allowAdopt="yes"), "spec.allowAdopt: expected true or false"),
        (policy("b", kinds=None), "spec.kinds: this field is required"),
        (policy("b", targetNamespaces=False), "spec.targetNamespaces: expected text; put quotes"),
        (policy("b", targetNamespaces=["a", 7]), "spec.targetNamespaces: each item must be text"),
        (declared("b", targetName=1.10), "spec.targetName: put quotes"),
        (policy("b") | {"metadata": {"name": "b", "labels": dict.fromkeys(range(1001), "")}}, "than 1,000 labels"),
        (policy("b", kinds=["Secret.v1"] * 10_001), "spec.kinds: it has more than 10,000 items"),
        (policy("Upper"), 'metadata.name: "Upper" is not a name'),
        (policy(7), "metadata.name: expected text"),
        (policy("b") | {"kind": "MirrorPolcy"}, 'kind: .*did you mean "MirrorPolicy"'),
        (policy("b") | {"apiVersion": "v1"}, "apiVersion: a MirrorPolicy has mirrorplane.io/v1"),
        ({"Kind": "MirrorPolicy"}, 'kind: this field is required; is "Kind" meant'),
        ("text", "item 2: expected a mapping"),
        (policy("a", allowAdopt=True), r"item 1 \(MirrorPolicy a\) declares it differently"),
    ],
)
def test_a_fault_names_file_document_and_field_and_nothing_is_applied(document, fault):
    with pytest.raises(Invalid, match=f"^f.json, document 1, .*{fault}"):
        apply(policy("a"), document)
    assert not policies()


def test_a_fault_found_after_storing_undoes_everything():
    with pytest.raises(Invalid, match="already declares"):
        apply(policy("a"), declared("b", of="tls"), declared("c", of="tls"))
    assert not policies()
    assert not MirrorSource.objects.exists()
    assert not AuditEvent.objects.filter(actor="ada").exists()


def test_one_attempt_shows_the_faults_of_many_documents():
    with pytest.raises(Invalid, match=r"and 45 more$") as refusal:
        apply(*(policy(f"p{number}", typo=1) for number in range(80)))
    assert len(refusal.value.faults) == 50


def test_warnings_name_their_document_and_have_a_limit():
    first, *others, last = apply(policy("a", kinds=["Pod.v1"] * 2001)).warnings
    assert "(MirrorPolicy a): spec.kinds: controllers own every Pod" in first
    assert (len(others), last) == (1999, "there are more warnings than these 2,000")


def test_a_dry_run_gives_a_diff_and_leaves_no_trace():
    apply(policy("a"), policy("b"), set_name="git")
    before = export(), AuditEvent.objects.count()

    result = apply(policy("a", allowAdopt=True), set_name="git", prune=True, dry_run=True)

    diffs = [(document.result, document.diff) for document in result.documents]
    assert diffs == [("changed", ["+ spec.allowAdopt: true"]), ("deleted", ['- spec.kinds: ["Secret.v1"]'])]
    assert (export(), AuditEvent.objects.count()) == before
    assert results(apply(policy("a"), set_name="git", prune=True))["b"] == "deleted"


def test_a_prune_deletes_only_what_left_its_own_set():
    apply(policy("stays"), policy("leaves"), policy("moves"), set_name="git")
    apply(policy("by-hand"), policy("leaves", allowAdopt=True))
    assert apply(policy("moves"), set_name="other").warnings == [
        "MirrorPolicy moves moves from the set git to the set other"
    ]
    apply(policy("stays"), set_name="git")
    assert "leaves" in policies()

    assert results(apply(policy("stays"), set_name="git", prune=True)) == {"stays": "unchanged", "leaves": "deleted"}

    assert policies() == {"stays", "moves", "by-hand"}
    assert AuditEvent.objects.first().message == "pruned from the set git"


def test_a_prune_spares_a_later_document_of_a_deleted_members_name():
    apply(policy("a"), policy("b"), set_name="git")
    applying.delete(POLICIES, "b", "ada")
    apply(policy("b"))
    apply(policy("a"), set_name="git", prune=True)
    assert policies() == {"a", "b"}


def test_a_prune_spares_an_operators_pause_of_a_source_whose_earlier_pause_was_in_the_set():
    apply(declared("tls"))
    perform(PAUSE, Source.objects.get(), "tests")
    apply(*manifests(), set_name="git")
    for action in (RESUME, PAUSE):
        perform(action, Source.objects.get(), "tests")
    apply(declared("tls"), set_name="git", prune=True)
    assert Source.objects.get().paused


def test_a_prune_spares_a_seed_and_says_so():
    seed = {"apiVersion": "core.gardener.cloud/v1beta1", "kind": "Seed", "metadata": {"name": "b"}}
    apply(policy("a"), seed | {"spec": {"secretRef": {"name": "b"}}}, set_name="git")
    [warning] = apply(policy("a"), set_name="git", prune=True).warnings
    assert "`mirrorplane delete Seed b` removes it" in warning
    assert not Seed.objects.get().deletion_timestamp


def test_a_renamed_mirror_source_keeps_its_object():
    apply(declared("old", of="tls"), set_name="git")
    source = MirrorSource.objects.get().source
    apply(declared("new", of="tls"), set_name="git", prune=True)
    assert MirrorSource.objects.get(name="new").source == source


def test_a_guard_sees_pruned_and_changed_documents_together_and_undoes_them_all(guard):
    apply(policy("a"), policy("b"), set_name="git")
    with pytest.raises(Conflict):
        apply(policy("c"), set_name="git", prune=True)
    assert (guard[-1], policies()) == ({"a", "b", "c"}, {"a", "b"})

    dry_run = apply(policy("c"), set_name="git", prune=True, dry_run=True)
    assert "the real run would be refused: too many" in dry_run.warnings

    apply(policy("c"), set_name="git", prune=True, confirmed=True)
    assert policies() == {"c"}


@pytest.mark.parametrize(
    ("documents", "options", "cause"),
    [
        ([], {}, "no documents to apply"),
        ([], {"set_name": "git", "prune": True, "confirmed": True}, "would delete the whole set git"),
        ([policy("b")], {"prune": True}, "name the set"),
        ([policy("b")], {"set_name": "Git!"}, "set: a name has"),
    ],
)
def test_an_empty_or_ambiguous_apply_is_refused(documents, options, cause):
    apply(policy("a"), set_name="git")
    with pytest.raises(Invalid, match=cause):
        apply(*documents, **options)
    assert policies() == {"a"}


def test_deleting_names_what_is_missing_and_what_does_not_fit():
    apply(policy("tenants"))
    with pytest.raises(NotFound, match='did you mean "tenants"'):
        applying.delete(POLICIES, "tenant\0", "ada")
    with pytest.raises(Invalid, match="keep: this option means nothing for a MirrorPolicy"):
        applying.delete(POLICIES, "tenants", "ada", frozenset({"keep"}))
    assert results(applying.delete(POLICIES, "tenants", "ada", dry_run=True)) == {"tenants": "deleted"}
    assert policies() == {"tenants"}


def test_a_kind_is_found_in_any_letter_case_and_by_its_route():
    assert kinds.named("mirrorsource") is kinds.named("Mirror-Sources") is DECLARED_SOURCES


names = st.from_regex(r"[a-c]([-.]?[a-c0-9]){0,3}", fullmatch=True)


@settings(max_examples=30)
@given(st.dictionaries(names, st.dictionaries(texts, texts, max_size=3), min_size=1, max_size=4))
def test_an_export_restores_to_the_same_bytes_whatever_the_order_of_applying(annotated):
    documents = [policy(n) | {"metadata": {"name": n, "annotations": notes}} for n, notes in annotated.items()]
    exports = []
    for content in (json.dumps(documents), json.dumps(documents[::-1], sort_keys=True), None):
        with transaction.atomic():
            applying.apply(read([("", (content or exports[0]).encode())]), "ada")
            exports.append(export())
            assert set(results(apply(*documents)).values()) == {"unchanged"}
            transaction.set_rollback(True)
    assert len(set(exports)) == 1


@pytest.mark.parametrize(
    ("cause", "line"), [(psycopg.errors.TransactionTimeout, "apply them in parts"), (psycopg.OperationalError, "away")]
)
def test_an_apply_that_the_database_ends_says_why_and_stores_nothing(client, monkeypatch, caplog, cause, line):
    def after_changes(*_, **__):
        with DatabaseErrorWrapper(SimpleNamespace(Database=psycopg)):
            raise cause

    def send(_method, path, body):
        reply = client.post(path, body, "application/json", headers={"Authorization": f"Bearer {token}"})
        return reply.status_code, reply.content

    token = Token.issue("pipeline", "admin")
    monkeypatch.setattr(MirrorDocuments, "after_changes", after_changes)
    with pytest.raises(Unavailable, match=line):
        Api(send, "the server").call("POST", "apply", json.dumps(policy("a")).encode())
    assert not policies()
    assert "Service Unavailable" not in caplog.text


def test_each_further_source_of_an_apply_costs_two_queries_and_all_are_background_work():
    def queries_for(names):
        with CaptureQueriesContext(connection) as queries:
            apply(*(declared(f"s{name}") for name in names))
        return len(queries)

    queries_for([0])
    few, many = queries_for(range(1, 61)), queries_for(range(61, 261))

    assert many - few <= 2 * 140 + 10  # SQLite splits a bulk insert.
    assert Source.objects.filter(background=True, declaration__name=F("name")).count() == 260
    assert AuditEvent.objects.filter(action="create").count() == 261
