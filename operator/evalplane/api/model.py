"""The model that a run evaluates."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from evalplane.api.base import (
    CredentialsRef,
    Duration,
    LongStr,
    Name,
    ShortStr,
    Spec,
    Url,
    ValidationRule,
    exactly_one,
    only_with,
)
from evalplane.api.data import FileSource, FunctionSpec, RecordedSpec
from evalplane.api.pod import Quantity
from evalplane.api.providers import BATCH_PROVIDERS, HOSTED_APIS, ModelOptions
from evalplane.api.service import ServiceSpec

SOURCE_PATTERN = (
    r"^(hf://[\w.-]+(/[\w.-]+)?(@[\w./-]+)?|pvc://[a-z0-9][-a-z0-9.]*(/.*)?|s3://[a-z0-9][-a-z0-9._]*(/.*)?"
    r"|[^:]+(:[^/][^:]*)*)$"
)
SourceText = Annotated[str, Field(max_length=1024, pattern=SOURCE_PATTERN)]
BUILT_IN_PROVIDER = "openai-compatible"
ProviderName = Annotated[str, Field(max_length=63, pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$")]
_KEY_FLAG = "^--(api|hf)[-_](key|token)([= ]|$)"


@dataclass(frozen=True)
class WeightsSource:
    """Where weights are. `root` is the hub repository, claim, bucket or folder, and `path` is inside it."""

    scheme: Literal["hf", "pvc", "s3", "folder"]
    root: str
    path: str = ""
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        scheme, _, rest = text.partition("://")
        if scheme == "hf" and rest:
            repository, _, revision = rest.partition("@")
            return cls("hf", repository, revision=revision or None)
        if scheme in ("pvc", "s3") and rest:
            root, _, path = rest.partition("/")
            return cls("pvc" if scheme == "pvc" else "s3", root, path.strip("/"))
        return cls("folder", text)


@dataclass(frozen=True)
class Credentials:
    """A parsed credentialsRef. A Secret with no key stands for all its keys, as S3 needs."""

    kind: Literal["env", "secret"]
    name: str
    key: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, _, rest = text.partition(":")
        name, _, key = rest.partition("/")
        return cls("env" if kind == "env" else "secret", name, key or None)


class ServerSpec(Spec):
    """The server for a model's weights."""

    image: LongStr | None = None
    """Another OpenAI-compatible server's image, in place of the pinned vLLM. It gets only the arguments in args."""
    command: list[LongStr] | None = Field(None, min_length=1, max_length=32)
    """Another server's command. Here and in args, $(MODEL_PATH), $(MODEL_NAME), $(PORT) and $(API_KEY) expand."""
    args: list[LongStr] = Field([], max_length=64)
    """More arguments for the server, such as --max-model-len."""
    health_path: str = Field("/health", max_length=253, pattern=r"^/\S*$")
    """The route that answers 200 once the model is loaded."""
    load_timeout: Duration = "30m"
    """How long a started replica may take to load."""
    idle_timeout: Duration = "2m"
    """How long the servers are kept when no runner is asking, but one still might."""
    shared_memory: Quantity | None = None
    """The size of /dev/shm, which tensor parallelism needs."""
    max_restarts: int = Field(3, ge=0, le=100)
    """How often a replica that exits by itself is replaced. A disruption does not count."""
    engine: Literal["vllm"] | None = None
    """Use vLLM also with no NVIDIA GPU, as its CPU and ROCm builds allow. Then image and command name a vLLM."""

    rules = (
        ValidationRule(
            "args cannot hold a key: the server's is made for each run, and the hub's comes from credentialsRef",
            f"!has(self.args) || has(self.image) || has(self.command) || self.args.all(a, !a.matches('{_KEY_FLAG}'))",
            lambda s: s.image or s.command or not any(re.match(_KEY_FLAG, arg) for arg in s.args),
        ),
    )


class PoolSpec(Spec):
    """A warm server: one vLLM that loads the adapters of several runs while it runs."""

    max_lora_rank: int | None = Field(None, ge=1, le=512)
    """A rank to make room for, if later adapters have a higher one than those that the server starts with."""
    swap_weights: bool | None = None
    """On a laptop, also put full weights into a running server, where that equals a new start."""


class EndpointSpec(ModelOptions):
    """A service that is already running, with OpenAI's API or that of a provider."""

    url: Url
    """The base address, usually ending in /v1."""
    model: ShortStr
    """The name that the service knows the model by."""
    credentials_ref: CredentialsRef | None = None
    """The API key: env:NAME on a laptop, secret:name/key on a cluster."""
    api: Literal["auto", "chat", "completions"] = "auto"
    """The route to use. With auto, messages go to chat and plain prompts to completions."""
    requests_per_minute: int | None = Field(None, ge=1, le=100_000_000)
    """A rate limit that all of the run's benchmarks share."""
    provider: ProviderName | None = None
    """The API's format: openai-compatible, which is the default, openai, openai-responses, azure, anthropic, gemini,
    bedrock, ollama, or a provider that is installed in the runner's image."""
    batch: bool | None = None
    """Ask through the service's batch routes, which cost less and may take a day."""

    rules = (
        *ModelOptions.rules,
        ValidationRule(
            f"batch needs one of the providers {', '.join(BATCH_PROVIDERS)}",
            f"!has(self.batch) || !self.batch || (has(self.provider) && self.provider in {BATCH_PROVIDERS})",
            lambda s: not s.batch or s.provider in BATCH_PROVIDERS,
            lambda _: ("batch",),
        ),
        ValidationRule(
            "this provider has only a chat route",
            "",
            lambda s: not (s.api == "completions" and s.chat_only),
            lambda _: ("api",),
        ),
    )

    @property
    def chat_only(self) -> bool:
        hosted = HOSTED_APIS.get(self.provider or "")
        return self.api == "chat" or bool(hosted and hosted.chat_only)

    @property
    def plugin(self) -> str | None:
        """The provider, unless it is the default one."""
        return None if self.provider == BUILT_IN_PROVIDER else self.provider


class Prices(Spec):
    """What a million tokens cost, in a currency of your choice."""

    input: float = Field(ge=0)
    """For the prompt."""
    output: float = Field(ge=0)
    """For the answer."""


class ExternalSpec(Spec):
    """Scores that are made elsewhere, and given with `evalplane external submit`."""

    description: LongStr | None = None
    """What makes the scores, such as a licensed harness or a rig."""


class ModelSpec(Spec):
    """Weights to serve, a running endpoint, recorded answers, an earlier run's model, or one measured elsewhere."""

    name: ShortStr | None = None
    """The name in tables and metrics. By default taken from the source, the endpoint or the file."""
    source: SourceText | None = None
    """Weights: hf://org/name@revision, pvc://claim/path, s3://bucket/path, or a folder on a laptop."""
    endpoint: EndpointSpec | None = None
    """A service that is already running."""
    service: ServiceSpec | None = None
    """A running service with an API of its own, such as a RAG application."""
    python: FunctionSpec | None = None
    """A Python function. It runs unconfined in the runner, so a cluster must allow code."""
    recorded: RecordedSpec | None = None
    """Answers made elsewhere."""
    external: ExternalSpec | None = None
    """Nothing is run: the scores are made elsewhere, and given with `evalplane external submit`."""
    run: Name | None = None
    """An earlier run in this namespace, whose model, stored answers, generation settings and judge are used."""
    judge: Literal[True] | None = None
    """No model is asked: the run calibrates its judge."""
    series: ShortStr | None = None
    """The training run that this model is a checkpoint of. Its checkpoints are drawn as a curve."""
    step: int | None = Field(None, ge=0)
    """The checkpoint's training step."""
    revision: ShortStr | None = None
    """States which weights these are, so that later runs can reuse the answers. For the hub, a branch or commit."""
    adapter: SourceText | None = None
    """A LoRA adapter, written as source is."""
    adapter_revision: ShortStr | None = None
    """States which adapter this is, as revision does for the weights."""
    credentials_ref: CredentialsRef | None = None
    """A hub token as env:NAME or secret:name/key, or for S3 secret:name, a Secret of AWS_ variables."""
    gpus: int = Field(1, ge=0, le=64)
    """GPUs for each replica. Above 1, the model is split by tensor parallelism."""
    replicas: int = Field(1, ge=1, le=256)
    """Servers that share the requests."""
    server: ServerSpec | None = None
    """The server's image, arguments and time limits."""
    prices: Prices | None = None
    """What a million tokens cost. With these, results have cost_per_1k."""
    max_concurrency: int | None = Field(None, ge=1, le=65536)
    """A cap on the requests in flight at each server. By default the client finds the number that fills it."""
    request_timeout: Duration | None = None
    """How long one request may take. By default it follows the latency seen so far."""
    pool: PoolSpec | None = None
    """Share a warm server with other runs whose adapters have the same base. Write {} for the defaults."""

    rules: ClassVar[tuple[ValidationRule, ...]] = (
        exactly_one("source", "endpoint", "service", "recorded", "run", "external", "judge", "python"),
        only_with("step", "series"),
        only_with("external", "name"),
        only_with("adapter", "source"),
        only_with("adapter_revision", "adapter"),
        only_with("server", "source"),
        only_with("pool", "source"),
        only_with("credentials_ref", "source"),
        ValidationRule(
            "replicas applies only with source",
            "!has(self.replicas) || self.replicas == 1 || has(self.source) || has(self.run)",
            lambda s: s.replicas == 1 or s.source or s.run,
        ),
        ValidationRule(
            "give the revision once: after the @ in source, or in revision",
            "!has(self.revision) || !has(self.source) || !self.source.matches('^hf://.*@')",
            lambda s: not (s.revision and s.source and re.match("hf://.*@", s.source)),
        ),
        ValidationRule(
            "a path cannot hold ..",
            "(!has(self.source) || !self.source.matches('^(pvc|s3)://.*/[.][.](/|$)')) && "
            "(!has(self.adapter) || !self.adapter.matches('^(pvc|s3)://.*/[.][.](/|$)'))",
            lambda s: not any(re.match(r"(pvc|s3)://.*/\.\.(/|$)", text or "") for text in (s.source, s.adapter)),
        ),
    )

    @property
    def serving(self) -> ServerSpec:
        return self.server or ServerSpec()

    @property
    def live(self) -> EndpointSpec | ServiceSpec | None:
        """What is asked, if others run it."""
        return self.endpoint or self.service

    @property
    def file(self) -> FileSource | None:
        """The one that a runner must be given, if answers come from it."""
        return self.recorded or self.python

    @property
    def display_name(self) -> str:
        if self.name:
            return self.name
        if self.endpoint:
            return self.endpoint.model
        if self.service:
            return self.service.url.partition("://")[2].partition("?")[0].rstrip("/")[:253]
        if self.source:
            return "+".join(_short(WeightsSource.parse(text)) for text in (self.source, self.adapter) if text)[:253]
        if self.python:
            return self.python.function
        if self.recorded and self.recorded.path:
            return PurePosixPath(self.recorded.path).stem
        return self.run or ("judge" if self.judge else "recorded")


def _short(source: WeightsSource) -> str:
    return PurePosixPath(source.root).name if source.scheme == "folder" else source.path or source.root
