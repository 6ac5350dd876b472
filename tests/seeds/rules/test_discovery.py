import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.clusters.credentials import BadCredentials, Credentials
from controlplane.kube.objects import is_dns_label
from seeds.rules.discovery import formats
from seeds.rules.discovery.standing import to_hold
from tests.support.kube import encoded

METADATA = {"namespace": "argocd", "name": "cluster-10.0.0.1-42"}
SERVER = "https://127.0.0.1:6443"


def argo(config="{}", metadata=None, **data):
    text = config if isinstance(config, str) else json.dumps(config)
    data = encoded({"server": SERVER, "config": text} | data)
    return formats.from_argo_cd({"metadata": METADATA | (metadata or {}), "data": data})


def credentials(found):
    return Credentials.from_secret({"data": {"kubeconfig": found.access.kubeconfig}})


@pytest.mark.parametrize("spelt", [str, str.lower, lambda text: f"\ufeff{text}\r\n"])
def test_argos_config_becomes_credentials_however_go_would_read_it(spelt):
    config = '{"bearerToken": "t", "tlsClientConfig": {"insecure": false, "serverName": "api", "caData": "%s"}}'
    found = credentials(argo(spelt(config) % base64.b64encode(b"CA").decode(), server=f"{SERVER}\n"))
    assert (found.server, found.token, found.server_name, found.authority) == (SERVER, "t", "api", "CA")


def test_argos_client_certificate_and_proxy_are_passed_on():
    assert credentials(argo({"tlsClientConfig": encoded({"certData": "C", "keyData": "K"})})).certificate == "C\nK"
    kubeconfig = json.loads(base64.b64decode(argo({"proxyUrl": "socks5://127.0.0.1:1080"}).access.kubeconfig))
    assert kubeconfig["clusters"][0]["cluster"]["proxy-url"] == "socks5://127.0.0.1:1080"


@pytest.mark.parametrize(
    ("config", "refusal", "obstacle"),
    [
        ({"awsAuthConfig": {"clusterName": "a"}}, "runs a program", "awsAuthConfig"),
        ({"bearerToken": "t", "execProviderConfig": {"command": "x"}}, "runs a program", "execProviderConfig"),
        ({"bearerToken": "t", "tlsClientConfig": {"insecure": True}}, "TLS is always verified", "caData"),
        ({"username": "u", "password": "p"}, "username", ""),
        ({"bearerToken": 7}, "can't be read", ""),
        ("bearerToken: t", "can't be read", "JSON"),
        ("[]", "can't be read", "JSON"),
    ],
)
def test_a_config_that_cannot_be_used_is_refused_by_name(config, refusal, obstacle):
    with pytest.raises(BadCredentials, match=refusal):
        credentials(found := argo(config))
    assert obstacle in found.access.obstacle


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("EU_1.example", "eu-1-example"),
        ("arn:aws:eks:eu-west-1:1:cluster/prod", "arn-aws-eks-eu-west-1-1-cluster-prod"),
        (SERVER, "cluster-10-0-0-1-42"),
        ("", "cluster-10-0-0-1-42"),
    ],
)
def test_a_seed_is_named_as_in_argo(name, seed):
    assert argo(name=name).seed_name == seed


@given(st.text("aZ0-._:é İ\n"), st.integers(0, 70))
def test_any_name_gives_a_valid_one_and_long_names_stay_apart(text, length):
    first, second = (argo(name="a" * length + text + end).seed_name for end in "xy")
    assert is_dns_label(first)
    assert first != second


def test_a_cluster_cannot_label_itself_as_another_seed():
    labels = {"ring": "a", "mirrorplane.io/cluster": "b", "name.seed.gardener.cloud/b": "true"}
    assert argo(metadata={"labels": labels | {formats.ARGO_CD_LABEL: "cluster"}}).labels == {"ring": "a"}


@pytest.mark.parametrize(
    ("status", "is_ready"),
    [
        (None, False),
        ({"phase": "Provisioned", "infrastructureReady": True, "controlPlaneReady": False}, False),
        ({"initialization": {"infrastructureProvisioned": True}}, False),
        ({"conditions": [{"type": "Ready", "status": "False"}, {"type": "Paused", "status": "True"}]}, False),
        ({"controlPlaneReady": True}, True),
        ({"conditions": [{"type": "ControlPlaneInitialized", "status": "True"}]}, True),
        ({"initialization": {"controlPlaneInitialized": True}}, True),
    ],
)
def test_a_cluster_is_ready_once_its_control_plane_answers_in_either_version(status, is_ready):
    assert formats.from_cluster_api({"metadata": METADATA, "status": status}, None).is_ready == is_ready


@given(st.lists(st.sets(st.integers(0, 9).map(str))))
def test_no_sequence_of_changes_uninstalls_from_more_seeds_than_the_limit(changes):
    uninstalled, held = set(), set()
    for change in changes:
        losing = change | held
        held = to_hold(losing, uninstalled, held, 3)
        uninstalled |= losing - held
    assert len(uninstalled) <= 3
