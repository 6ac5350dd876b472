"""Connections from the kubeconfigs of whoever runs mirrorplane. These are trusted: their `exec` plugins run."""

import os
from pathlib import Path

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config, load_kube_config
from urllib3.exceptions import LocationValueError
from urllib3.util import parse_url

from controlplane.errors import Problem
from controlplane.kube.connection import Connection


def from_environment() -> Connection:
    """By KUBECONFIG, else ~/.kube/config, else the pod's ServiceAccount."""
    if paths := os.environ.get("KUBECONFIG"):
        return from_files(paths)
    if (usual := Path("~/.kube/config").expanduser()).exists():
        return from_files(str(usual))
    configuration = Configuration()
    try:
        load_incluster_config(configuration)
    except ConfigException:
        raise Problem("no kubeconfig: set KUBECONFIG to the hub's, or try `mirrorplane demo`") from None
    return Connection(configuration)


def from_files(paths: str, context: str | None = None) -> Connection:
    """`paths` is one kubeconfig, or several as in KUBECONFIG."""
    return Connection(load(paths, context))


def load(paths: str, context: str | None = None) -> Configuration:
    if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep) if path):
        raise Problem(f"kubeconfig {paths}: no such file; point KUBECONFIG or --kubeconfig at one")
    configuration = Configuration()
    try:
        load_kube_config(paths, context, configuration, persist_config=False)
        if not parse_url(configuration.host).host:
            raise ConfigException("its cluster has no server")
    except OSError as error:
        cause = str(error)
    except ConfigException as error:
        # Some of these messages go on to quote a whole entry, with its credentials.
        cause = str(error).partition("{")[0].rstrip("/ ")
    except (yaml.YAMLError, LocationValueError, AttributeError, KeyError, TypeError, ValueError):
        cause = "it is not a kubeconfig in UTF-8"
    else:
        return configuration
    raise Problem(f"kubeconfig {paths}: {cause}; check it with `kubectl config view`")
