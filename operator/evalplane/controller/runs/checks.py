"""What a cluster refuses to run, beyond what the API server can tell from a manifest."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from evalplane.api.base import GROUP
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.model import Credentials, ModelSpec, WeightsSource
from evalplane.api.pod import Pods, PodSettings, Resources
from evalplane.api.run import EvalRunSpec
from evalplane.controller import names
from evalplane.controller.settings import OperatorSettings
from evalplane.net.guard import check_url
from evalplane.planning.environment import runner_credentials
from evalplane.planning.plan import Plan
from evalplane.results.exporters.registry import checked_exporter, installed_exporters
from evalplane.serving import launch

_RESERVED_KEYS = {
    **dict.fromkeys((f"{GROUP}/*", names.MANAGED_BY, names.COMPONENT), "evalplane sets it"),
    **dict.fromkeys(("batch.kubernetes.io/*", "controller-uid", "job-name"), "Kubernetes sets it"),
    "app.kubernetes.io/instance": "Argo CD and the operator's Service would take the pod for their own",
    "*.security.*.kubernetes.io/*": "it could lift the pod above the restricted level",
    names.KUEUE_QUEUE: "use spec.queue",
}


def check(plan: Plan, settings: OperatorSettings) -> None:
    """Raise an InputError for a plan that cannot run here, or may not."""
    check_destinations(plan.spec, settings)
    if plan.model.external:
        return
    _check_places(plan.model, settings)
    _check_credentials(plan)
    _check_code(plan, settings)
    if plan.model.live:
        check_url(plan.model.live.url)
    judge = plan.spec.judge
    for service in (judge, judge and judge.embeddings):
        if service and service.endpoint:
            check_url(service.endpoint)
    if plan.model.source:
        launch.check(plan.model)
        check_gpus(plan, settings)
    image = plan.model.serving.image
    if image and not any(fnmatchcase(image, pattern) for pattern in settings.allowed_server_images):
        raise InputError(
            f"spec.model.server.image: {image} is not allowed on this cluster. "
            + _allowed(settings.allowed_server_images),
            Reason.NOT_ALLOWED,
        )
    for role, pod in plan.spec.pods or Pods():
        check_pod(f"spec.pods.{role}", pod or PodSettings(), settings)
    for index, benchmark in enumerate(plan.benchmarks):
        if image := benchmark.spec.image:
            if not any(fnmatchcase(image, pattern) for pattern in settings.allowed_runner_images):
                raise InputError(
                    f"spec.benchmarks[{index}]: {benchmark.name} names the image {image}, which is not allowed on this "
                    f"cluster (the chart's runs.allowedRunnerImages). {_allowed(settings.allowed_runner_images)}",
                    Reason.NOT_ALLOWED,
                )
        elif (runner := benchmark.spec.runner) not in settings.images.runners:
            raise InputError(
                f"spec.benchmarks[{index}]: {benchmark.name} needs the runner {runner!r}, for which the operator has "
                f"no image.{suggest(runner, settings.images.runners)}",
                Reason.RUNNER_UNAVAILABLE,
            )


def check_gpus(plan: Plan, settings: OperatorSettings) -> None:
    model, limit = plan.model, settings.limits_of(plan.namespace).gpus
    if limit is not None and (wanted := model.gpus * model.replicas) > limit and not plan.spec.stored_only:
        advice = "Lower spec.model.gpus or spec.model.replicas" if limit else "Use an endpoint, or gpus: 0 for a CPU"
        raise InputError(
            f"spec.model.gpus: the run asks for {wanted} in all, and the namespace {plan.namespace} may hold {limit}, "
            f"so it could never start. {advice}, or have the administrator raise `gpus` in the chart's limits.",
            Reason.NOT_ALLOWED,
        )


def check_destinations(spec: EvalRunSpec, settings: OperatorSettings) -> None:
    """Only an image of the administrator's can hold a plugin, or W&B's library."""
    own_image = settings.images.exporter is not None
    for index, destination in enumerate(spec.destinations or ()):
        field = f"spec.destinations[{index}]"
        if destination.credentials_ref:
            _check_reference(f"{field}.credentialsRef", Credentials.parse(destination.credentials_ref), needs_key=True)
        if destination.type == "wandb" and not own_image:
            problem = "wandb needs an image with its library, which this cluster lacks (the chart's images.exporter)."
            raise InputError(f"{field}: {problem}", Reason.NOT_ALLOWED)
        if destination.type in installed_exporters() or not own_image:
            try:
                checked_exporter(destination, on_cluster=True)
            except InputError as error:
                raise InputError(f"{field}: {error.message}") from None


def _check_code(plan: Plan, settings: OperatorSettings) -> None:
    """The declaration is enough to go by, since a runner refuses code that is not declared."""
    if plan.spec.allow_unsandboxed and not settings.allow_unsandboxed:
        raise InputError(
            "spec.allowUnsandboxed: this cluster's administrator forbids running code outside the sandbox. Remove it.",
            Reason.NOT_ALLOWED,
        )
    if plan.model.python and not settings.allow_code:
        raise InputError(
            "spec.model.python: it runs code, which this cluster's administrator forbids (the chart's runs.allowCode).",
            Reason.NOT_ALLOWED,
        )
    for index, benchmark in enumerate(plan.benchmarks):
        if benchmark.spec.declares_code and not settings.allow_code:
            raise InputError(
                f"spec.benchmarks[{index}]: {benchmark.name} runs code, which this cluster's administrator forbids "
                "(the chart's runs.allowCode).",
                Reason.NOT_ALLOWED,
            )


def _check_places(model: ModelSpec, settings: OperatorSettings) -> None:
    for field, text in (("source", model.source), ("adapter", model.adapter)):
        if text and WeightsSource.parse(text).scheme == "folder":
            raise InputError(
                f"spec.model.{field}: a pod cannot see the folder {text!r}. "
                "Write hf://org/name, pvc://claim/path or s3://bucket/path."
            )
    if model.file and model.file.path and not settings.data_mirror:
        field = "python" if model.python else "recorded"
        raise InputError(f"spec.model.{field}.path: a pod cannot see this file. Name it with configMap, pvc or url.")


def _check_credentials(plan: Plan) -> None:
    for field, credentials, needs_key in _credentials(plan):
        _check_reference(field, credentials, needs_key=needs_key)


def _check_reference(field: str, credentials: Credentials, *, needs_key: bool) -> None:
    if credentials.kind == "env":
        raise InputError(f"{field}: env: is for a laptop. Put the key in a Secret, and write secret:name/key.")
    if needs_key and credentials.key is None:
        raise InputError(f"{field}: name the key in the Secret too, as secret:{credentials.name}/key.")


def _credentials(plan: Plan) -> Iterator[tuple[str, Credentials, bool]]:
    model = plan.model
    if model.credentials_ref:
        uses_s3 = any(WeightsSource.parse(text).scheme == "s3" for text in (model.source, model.adapter) if text)
        yield "spec.model.credentialsRef", Credentials.parse(model.credentials_ref), not uses_s3
    if model.endpoint and model.endpoint.credentials_ref:
        yield "spec.model.endpoint.credentialsRef", Credentials.parse(model.endpoint.credentials_ref), True
    for credential in runner_credentials(plan):
        yield credential.field, credential.source, True


def check_pod(field: str, pod: PodSettings, settings: OperatorSettings) -> None:
    if pod.service_account_name and pod.service_account_name not in settings.allowed_service_accounts:
        raise InputError(
            f"{field}.serviceAccountName: {pod.service_account_name} is not allowed on this cluster. "
            + _allowed(settings.allowed_service_accounts),
            Reason.NOT_ALLOWED,
        )
    if any(settings.gpu_resource in (amounts or {}) for _, amounts in pod.resources or Resources()):
        raise InputError(f"{field}.resources: ask for GPUs with spec.model.gpus, not with {settings.gpu_resource}.")
    for kind, keys in ("labels", pod.labels), ("annotations", pod.annotations):
        for key in keys or ():
            _check_key(f"{field}.{kind}", key, settings)


def _check_key(field: str, key: str, settings: OperatorSettings) -> None:
    for pattern, why in _RESERVED_KEYS.items():
        if fnmatchcase(key, pattern):
            raise InputError(f"{field}: {key} cannot be set here: {why}.")
    if not any(fnmatchcase(key, pattern) for pattern in settings.allowed_pod_keys):
        raise InputError(
            f"{field}: {key} is not allowed on this cluster (the chart's runs.allowedPodKeys). "
            + _allowed(settings.allowed_pod_keys),
            Reason.NOT_ALLOWED,
        )


def _allowed(choices: list[str]) -> str:
    return f"Its administrator allows {', '.join(choices) or 'none'}."
