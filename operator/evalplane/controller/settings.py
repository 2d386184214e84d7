"""The operator's configuration file, which the chart renders."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from evalplane.api.base import Duration, LongStr, Name, ShortStr, Spec, Url
from evalplane.api.documents import read_yaml, validate
from evalplane.api.errors import InputError
from evalplane.api.judge import JudgeSpec
from evalplane.api.pod import Resources
from evalplane.planning.plan import RunKey

MAX_SERIES = 100_000


class Images(Spec):
    operator: LongStr
    """The operator's own image, which also prepares a server's weights."""
    runners: dict[str, LongStr]
    """By runner name, such as lm-eval."""
    vllm: LongStr | None = None
    """A copy of the pinned vLLM image, in place of the upstream one."""
    exporter: LongStr | None = None
    """For the Jobs that send runs to their destinations, in place of the operator's: one with plugins, or wandb."""
    pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    pull_secrets: list[Name] = []
    """Secrets that each namespace with runs is expected to have."""


class DataMirror(Spec):
    claim: Name
    """A PersistentVolumeClaim that each namespace with runs is expected to have."""
    sub_path: LongStr | None = None


class DefaultResources(Spec):
    """A run's own requests and limits take the place of these, resource by resource."""

    runner: Resources = Resources(requests={"cpu": "250m", "memory": "512Mi"})
    server: Resources = Resources()


class PodDefaults(Spec):
    """A run's own labels and annotations are added to these. Its other fields take their place."""

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    affinity: dict[str, Any] | None = None
    priority_class_name: Name | None = None


class DefaultPods(Spec):
    runner: PodDefaults = PodDefaults()
    """Also for the pods that list checkpoints and export runs."""
    server: PodDefaults = PodDefaults()


class NamespaceLimits(Spec):
    """What is unset has no limit."""

    runs: int | None = Field(None, ge=1)
    """Runs under way at once."""
    gpus: int | None = Field(None, ge=0)
    """GPUs that its servers hold at once, warm ones included."""
    retention: Duration | None = None
    """In place of the store's."""


class TeamLimits(Spec):
    default: NamespaceLimits = NamespaceLimits()
    """For each namespace by itself."""
    namespaces: dict[Name, NamespaceLimits] = {}
    """These take the place of the default, field by field."""


class LabelRequirement(Spec):
    key: LongStr
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = []

    @property
    def query(self) -> str:
        if self.operator in ("In", "NotIn"):
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(Spec):
    match_labels: dict[str, str] = {}
    match_expressions: list[LabelRequirement] = []

    @property
    def query(self) -> str:
        """As `kubectl --selector` takes it."""
        equal = (f"{key}={value}" for key, value in self.match_labels.items())
        return ",".join([*equal, *(each.query for each in self.match_expressions)])


class TlsSettings(Spec):
    secret: Name
    """In the operator's namespace, with tls.crt, tls.key and ca.crt."""
    authority_secret: Name | None = None
    """If set, the operator keeps an authority of its own there, and writes `secret` itself."""
    hosts: list[LongStr] = []
    """The names in a certificate that it writes."""
    page_secret: Name | None = None
    """Where it writes another certificate of its authority, for the shared page."""
    page_hosts: list[LongStr] = []
    collector_port: int = Field(8443, ge=1, le=65535)
    """The plain one is then open only while a Job from before still uses it."""
    check_every: Duration = "30s"


class OperatorSettings(Spec):
    namespace: Name
    """The operator's own, where it keeps the built-in Benchmarks and its key."""
    watch_namespaces: list[Name] = []
    """Where runs are watched for. Everywhere, if empty."""
    watch_namespace_selector: LabelSelector | None = None
    """With no `watch_namespaces`, the labels that a namespace needs."""
    lease: Name = "evalplane"
    """The Lease, in the operator's namespace, that its leader holds."""
    lease_duration: Duration = "15s"
    """How long a standby waits for a leader that has stopped renewing it."""
    pod_selector: LongStr | None = None
    """The labels of the operator's pods, of which the leader marks its own. Unset outside a pod."""
    single_node_store: bool = False
    """Whether only one node can reach the store. The leader then keeps storing answers while it cannot renew."""
    store: LongStr
    """A folder, or s3://bucket/prefix."""
    store_patience: Duration = "2m"
    """How long the store may refuse a run before the run fails."""
    retention: Duration | None = None
    """How long finished runs stay in the store. For ever, if unset."""
    collector_url: Url
    """Where pods reach the collector."""
    collector_port: int = Field(8080, ge=1, le=65535)
    reading_port: int = Field(0, ge=0, le=65535)
    """Where `evalplane --cluster` reaches the store. 0 is any free port."""
    metrics_port: int = Field(9090, ge=1, le=65535)
    """For /metrics, /healthz and /readyz."""
    metrics_login: bool = False
    """Whether /metrics needs the token of an account that may get that non-resource URL."""
    tls: TlsSettings | None = None
    page_url: Url | None = None
    """Where people open the shared page."""
    page_account: LongStr | None = None
    """The page's user name on the cluster. No other may store a label in someone else's name."""
    listen_address: ShortStr | None = None
    """By default, every address."""
    key_secret: Name = "evalplane-collector-key"
    """The Secret that the operator makes for the key that signs run tokens."""
    images: Images
    env: dict[str, str] = {}
    """Variables for every container of a run, such as HTTPS_PROXY, NO_PROXY and HF_ENDPOINT."""
    ca_bundle_file: Path | None = None
    """PEM certificates that a run's containers trust, in place of their image's own."""
    data_mirror: DataMirror | None = None
    allowed_service_accounts: list[Name] = []
    allowed_server_images: list[LongStr] = ["*"]
    """Shell patterns for spec.model.server.image."""
    allow_code: bool = True
    """Whether a benchmark may run code: the model's, in the sandbox, or its own."""
    allow_unsandboxed: bool = True
    """Whether a run may set allowUnsandboxed."""
    allowed_runner_images: list[LongStr] = []
    """Shell patterns for a Benchmark's image."""
    judge: JudgeSpec | None = None
    """The judge of runs that name none. Its Secret is read from each run's own namespace."""
    default_queue: Name | None = None
    """The Kueue LocalQueue for runs that name none."""
    max_concurrent_runs: int = Field(0, ge=0)
    """0 is no cap."""
    limits: TeamLimits = TeamLimits()
    gpu_resource: ShortStr = "nvidia.com/gpu"
    resources: DefaultResources = DefaultResources()
    pods: DefaultPods = DefaultPods()
    allowed_pod_keys: list[LongStr] = ["*"]
    """Shell patterns for the labels and annotations that a run may set."""
    network_policies: bool = True
    """Whether each run's servers get a NetworkPolicy that admits only its runners."""
    assign_user: bool = True
    """Whether pods name their user and group. Turn it off where the platform assigns them, as OpenShift does."""
    max_score_series: int = Field(10_000, ge=0)
    """The most label sets of evalplane_score. The oldest results give way."""
    max_series: int = Field(MAX_SERIES, ge=0)
    """The most series that describe results and ended runs. The details of the oldest results give way first."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def load(cls, path: Path) -> Self:
        documents = read_yaml(path)
        if len(documents) != 1:
            raise InputError(f"{path}: write one YAML mapping of settings.")
        return validate(cls, documents[0], str(path))

    def page_of(self, run: RunKey) -> str | None:
        return self.page_url and f"{self.page_url.rstrip('/')}/namespaces/{run.namespace}/#view=run&id={run.uid}"

    def limits_of(self, namespace: str) -> NamespaceLimits:
        layers = self.limits.default, self.limits.namespaces.get(namespace, ())
        stated = {name: value for layer in layers for name, value in layer if value is not None}
        return NamespaceLimits().model_copy(update={"retention": self.retention} | stated)

    @property
    def has_retention(self) -> bool:
        return any(self.limits_of(namespace).retention for namespace in ("", *self.limits.namespaces))

    def watches(self, namespace: str) -> bool:
        return not self.watch_namespaces or namespace in self.watch_namespaces
