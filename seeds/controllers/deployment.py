"""The ControllerDeployment reconciler, and the other ways in which a chart gets into the database.

`apply` itself stores a chart that is in a document or a Helm repository. The reconciler pulls one from an OCI registry.
It runs when the deployment or its pull Secret changes, and again after a failure. It writes the Chart row and the
deployment's `chart` or `error`, and enqueues whatever references the deployment.
"""

import time
from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from controlplane.engine.db.locks import FLEET, exclusive
from controlplane.engine.registry import Reconciler
from controlplane.engine.workqueue.context import ReconcileContext
from controlplane.engine.workqueue.result import Done, Result, Retry
from controlplane.errors import Problem
from controlplane.kube.client import Client
from controlplane.redaction import redacted
from seeds.controllers import values_from
from seeds.events import enqueue
from seeds.events.watches import Inputs
from seeds.helm import cli, pull
from seeds.models import Chart, ControllerDeployment, ControllerInstallation, Revision
from seeds.rules.charts import inspect
from seeds.rules.release_spec import SecretKey
from seeds.rules.schemas.controllers import HelmSpec, OciRepository, Repository, helm_key

_FETCH_SECONDS = 60
_DOCKER_CONFIG = ".dockerconfigjson"


def origin_of(spec: HelmSpec) -> str:
    if spec.repository:
        return f"{spec.repository.url} {spec.repository.chart} {spec.repository.version}"
    return spec.oci_repository.url if spec.oci_repository else f"sha256:{inspect(spec.raw_chart or b'').digest}"


def store(origin: str, archive: bytes) -> Chart:
    """Raises ValueError if the archive is not an acceptable chart."""
    facts = inspect(archive)
    return Chart.objects.get_or_create(origin=origin, defaults={**vars(facts), "archive": archive})[0]


def from_repository(repository: Repository, hub: Callable[[], Client]) -> bytes:
    login = {}
    if repository.secret_ref:
        keys = [SecretKey(repository.secret_ref.name, key) for key in ("username", "password")]
        login = {key.key: value.strip() for key, value in _required(hub(), keys).items()}
    with cli.session(_deadline(), lambda message: redacted(message, [login.get("password", "")])) as helm:
        return pull.from_repository(helm, repository.url, repository.chart, repository.version, login)


def reconcile(deployment: ControllerDeployment, context: ReconcileContext) -> Result:
    """A registry is asked here and not at `apply`, so that published documents apply where it can't be reached."""
    oci = deployment.manifest[helm_key(deployment.manifest)].get("ociRepository")
    if deployment.chart_id or not oci:
        context.watch([])
        return Done()
    try:
        chart, error = store(deployment.origin, _from_registry(OciRepository.model_validate(oci), context)), ""
    except (Problem, ValueError) as problem:
        chart, error = None, f"{deployment.origin}: {problem}"
    with exclusive(FLEET):
        rows = ControllerDeployment.objects.filter(pk=deployment.pk, origin=deployment.origin)
        if (chart or error != deployment.error) and rows.update(chart=chart, error=error):
            enqueue.for_deployment(deployment.name)
    return Retry(error) if error else Done()


RECONCILER = Reconciler(ControllerDeployment, reconcile, reads=[Inputs])


def forget_unused() -> None:
    """Delete unused gardenlet revisions and charts. A new chart is spared: `apply` stores it before its document."""
    with exclusive(FLEET):
        gardenlets = ControllerInstallation.objects.filter(registration=None).values_list("target", "begun", "revision")
        in_use = {pk for row in gardenlets for pk in row}
        for pk in set(Revision.objects.filter(registration=None).values_list("pk", flat=True)) - in_use:
            Revision.objects.filter(pk=pk).delete()
        old = Chart.objects.filter(created_at__lt=timezone.now() - timedelta(days=1))
        old.filter(deployments=None, revisions=None).defer("archive").delete()


def _from_registry(oci: OciRepository, context: ReconcileContext) -> bytes:
    context.watch(Inputs.named([oci.pull_secret_ref.name] if oci.pull_secret_ref else []))
    return pull_oci(oci, context.cluster(), context.check)


def pull_oci(oci: OciRepository, hub: Client, check: Callable[[], None]) -> bytes:
    """`check` ends Helm by raising."""
    logins = _required(hub, [SecretKey(oci.pull_secret_ref.name, _DOCKER_CONFIG)] if oci.pull_secret_ref else [])
    with cli.session(check) as helm:
        return pull.from_registry(helm, oci.url, next(iter(logins.values()), None))


def _required(hub: Client, keys: list[SecretKey]) -> dict[SecretKey, str]:
    values = values_from.read_values(hub, keys)
    if missing := values_from.lacking(keys, values):
        raise Problem(missing)
    return values


def _deadline() -> Callable[[], None]:
    end = time.monotonic() + _FETCH_SECONDS

    def check() -> None:
        if time.monotonic() > end:
            raise Problem(f"the repository did not answer within {_FETCH_SECONDS} s")

    return check
