"""What the apps hand the console."""

from collections.abc import Callable

from controlplane.console import findings
from controlplane.console.documents import kinds


def register(*, documents: kinds.Family, report: Callable[[int], findings.Report]) -> None:
    kinds.families.append(documents)
    findings.reporters.append(report)
