"""Which namespaces a source asks for. Whether it may have them is for `policy` to say."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from controlplane.kube.namespaces import NamespaceFacts
from controlplane.kube.objects import Place
from controlplane.names import CLUSTER_LABEL, HUB, SYSTEM_NAMESPACE
from mirrors.rules.marks import ALLOW_MIRRORS
from mirrors.rules.options import Options
from mirrors.rules.patterns import SYSTEM_NAMESPACES


class Miss(StrEnum):
    """Why a namespace is no target."""

    CLUSTER = "target-clusters does not select this cluster"
    NOT_TARGETED = "neither target-namespaces nor target-namespace-selector matches the namespace"
    EXCLUDED = "a ! entry in target-namespaces excludes the namespace"
    SYSTEM = "a system namespace must be in target-namespaces by its exact name"
    RESERVED = f"{SYSTEM_NAMESPACE} never holds mirrors"
    OPTED_OUT = f"the namespace opted out with the label {ALLOW_MIRRORS}=false"
    TERMINATING = "the namespace is being deleted"
    ITSELF = "the source itself is there"


@dataclass(frozen=True)
class Targeting:
    """One source's wishes for one cluster."""

    source: Place
    options: Options
    cluster_labels: Mapping[str, str]

    @property
    def mirror_name(self) -> str:
        return self.options.target_name or self.source.name

    def among(self, namespaces: Iterable[NamespaceFacts]) -> list[str]:
        if not self.options.target_clusters.matches(self.cluster_labels):
            return []
        return [namespace.name for namespace in namespaces if not self._namespace_miss(namespace)]

    def miss(self, namespace: NamespaceFacts) -> Miss | None:
        if not self.options.target_clusters.matches(self.cluster_labels):
            return Miss.CLUSTER
        return self._namespace_miss(namespace)

    def is_moved_by(self, before: NamespaceFacts | None, after: NamespaceFacts | None) -> bool:
        """Whether a namespace's change adds or removes a target, or replaces one with a new namespace of its name."""
        was, now = (facts.uid if facts and not self.miss(facts) else None for facts in (before, after))
        return was != now

    def _namespace_miss(self, namespace: NamespaceFacts) -> Miss | None:
        listed, selector, name = self.options.target_namespaces, self.options.target_namespace_selector, namespace.name
        consent = namespace.labels.get(ALLOW_MIRRORS, "").lower()
        if not (
            name in listed.included
            or (listed.all_labeled and consent == "true")
            or (selector and selector.matches(namespace.labels))
        ):
            return Miss.NOT_TARGETED
        if name in listed.excluded:
            return Miss.EXCLUDED
        if name in SYSTEM_NAMESPACES and name not in listed.included.exact:
            return Miss.SYSTEM
        if name == SYSTEM_NAMESPACE:
            return Miss.RESERVED
        if consent == "false":
            return Miss.OPTED_OUT
        if namespace.terminating:
            return Miss.TERMINATING
        if (name, self.mirror_name) == self.source and self.cluster_labels[CLUSTER_LABEL] == HUB:
            return Miss.ITSELF
        return None
