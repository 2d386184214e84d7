"""How a model's server is started, in a pod or on a laptop. Nothing here touches the world."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from evalplane.api.errors import InputError
from evalplane.api.model import ModelSpec, WeightsSource
from evalplane.api.status import ModelIdentity
from evalplane.planning.environment import POD_IP
from evalplane.planning.plan import Plan

VLLM_VERSION = "0.32.0"
VLLM_IMAGE = f"vllm/vllm-openai:v{VLLM_VERSION}"
# The image's unprivileged user, whose files belong to group 0.
USER, GROUP = 2000, 0
PORT = 8000
CPU_ENGINE = "transformers"
"""How `plan.engine` starts when the CPU server is the engine."""

# With an adapter, the base model must not answer to the name that requests use.
BASE_NAME = "base"
_CPU_DEFAULTS = [
    *("--dtype", "float32"),  # A CPU with no instructions for bfloat16 is several times slower in it.
    *("--kv-cache-memory-bytes", "4G"),  # vLLM would ask for nine tenths of the machine's memory, and fail.
    *("--block-size", "32"),  # The prefix cache holds whole blocks, which would have 128 tokens.
    "--enforce-eager",  # Compiling takes minutes, and a C++ compiler.
]
_SEND_NO_TOOLS = ("lm-eval", "rtl")
_OUR_FLAGS = {
    "--api-key": "each run has a key of its own",
    "--hf-token": "use spec.model.credentialsRef",
    "--host": "evalplane chooses the address",
    "--port": "evalplane chooses the address",
    "--model": "use spec.model.source",
    "--revision": "use spec.model.revision",
    "--served-model-name": "use spec.model.name",
    "--lora-modules": "use spec.model.adapter",
}


@dataclass(frozen=True)
class ServerPaths:
    """Where a server runs."""

    scratch: Path
    """What preparation leaves for the server."""
    cache: Path
    """Downloads, which may outlast the run."""
    volumes: Path | None = None
    """Where claims are mounted. Only a pod has them."""
    host: str = "127.0.0.1"

    @property
    def is_pod(self) -> bool:
        return self.volumes is not None

    @property
    def settings_file(self) -> Path:
        """vLLM's settings that are known only once the adapter and the chat template have been read."""
        return self.scratch / "vllm.yaml"


# Probes and runners call the pod's first address. 0.0.0.0 would miss it where that is IPv6, and :: where there is none.
POD = ServerPaths(scratch=Path("/scratch"), cache=Path("/cache"), volumes=Path("/mnt/pvc"), host=f"$({POD_IP})")
PREPARE = ["python", "-m", "evalplane.serving.prepare"]
PREPARE_ENV = {"HOME": str(POD.scratch), "HF_HUB_CACHE": str(POD.cache / "hub"), "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


@dataclass(frozen=True)
class ServerCommand:
    command: list[str] | None
    """None for the engine's own: the image's entry point, or a laptop's server."""
    args: list[str]
    env: dict[str, str]
    key_variables: tuple[str, ...]
    """Variables to fill with the run's server key."""
    token_variables: tuple[str, ...]
    """Variables to fill with the hub token, if the run has one."""


def is_custom(model: ModelSpec) -> bool:
    """Whether the server is one that evalplane knows nothing of, and that gets only the run's own arguments."""
    return bool(model.serving.image or model.serving.command) and model.serving.engine is None


def is_vllm(plan: Plan) -> bool:
    return not is_custom(plan.model) and not (plan.engine or "").startswith(f"{CPU_ENGINE} ")


def is_vllm_on_cpu(plan: Plan) -> bool:
    """A laptop knows by vLLM's version. An image does not tell, so there the run says it by asking for no GPU."""
    return plan.model.serving.engine == "vllm" and (plan.model.gpus == 0 or is_cpu_build(plan.engine or ""))


def needs_parsers(plan: Plan) -> bool:
    """Whether the run's own vLLM may be sent tools."""
    return is_vllm(plan) and any(each.spec.runner not in _SEND_NO_TOOLS for each in plan.benchmarks)


def is_cpu_build(version: str) -> bool:
    return "cpu" in version.partition("+")[2]


def image(model: ModelSpec, vllm_image: str = VLLM_IMAGE) -> str:
    return model.serving.image or vllm_image


def shared_memory(model: ModelSpec) -> str:
    return str(model.serving.shared_memory or f"{2 * max(model.gpus, 1)}Gi")


def claims(model: ModelSpec) -> dict[str, str]:
    """The claims that hold the model, each with the path at which a pod mounts it."""
    sources = [WeightsSource.parse(text) for text in (model.source, model.adapter) if text]
    return {source.root: f"{POD.volumes}/{source.root}" for source in sources if source.scheme == "pvc"}


def check(model: ModelSpec) -> None:
    """Refuse a server that would not serve the model that the run names."""
    server = model.serving
    if is_custom(model):
        if model.adapter and not any("$(ADAPTER_PATH)" in word for word in _words(model)):
            raise InputError(
                "spec.model.server.args: pass $(ADAPTER_PATH) to the server, or the base model would answer in the "
                "adapter's name."
            )
        return
    for index, arg in enumerate(server.args):
        flag = re.split("[= ]", arg)[0].replace("_", "-")
        if flag in _OUR_FLAGS:
            raise InputError(f"spec.model.server.args[{index}]: {flag} cannot be set here: {_OUR_FLAGS[flag]}.")


def reads_remotely(plan: Plan, source: WeightsSource, site: ServerPaths) -> bool:
    """Whether the server fetches the weights itself. Only vLLM's image is sure to have its S3 reader."""
    if source.scheme == "s3":
        return is_vllm(plan) and site.is_pod
    return source.scheme == "hf" and not is_custom(plan.model)


def local_path(source: WeightsSource, role: str, site: ServerPaths) -> Path:
    """Where a source's files are, once preparation has fetched them. `role` is "model" or "adapter"."""
    if source.scheme == "folder":
        return Path(source.root)
    if source.scheme != "pvc":
        return site.scratch / role / PurePosixPath(source.root, source.path).name
    assert site.volumes is not None
    return site.volumes / source.root / source.path


def files_named(model: ModelSpec, variable: str) -> list[str] | None:
    """Patterns for the files that another server is pointed at, or None if it is given the whole folder.

    A repository of GGUF files holds the same model many times over.
    """
    uses = [use for word in _words(model) for use in re.findall(rf"\$\({variable}\)/?([^\s\"',;]*)", word)]
    if not is_custom(model) or not uses or not all(use.endswith(".gguf") for use in uses):
        return None
    return [re.sub(r"-\d{5}-of-", "-*-of-", use) for use in uses]


def launch(
    plan: Plan, identity: ModelIdentity, site: ServerPaths = POD, port: int = PORT, name: str | None = None
) -> ServerCommand:
    """`name` is that of the weights, if it is not the one that requests use."""
    model = plan.model
    check(model)
    assert model.source is not None
    source = WeightsSource.parse(model.source)
    weights = str(local_path(source, "model", site))
    adapter = str(local_path(WeightsSource.parse(model.adapter), "adapter", site)) if model.adapter else None
    # Under a user that the image does not know, Python and torch find a home and a name only here.
    env = {**PREPARE_ENV, "USER": "vllm"} if site.is_pod else {}

    if is_custom(model):
        env |= {"MODEL_PATH": weights, "MODEL_NAME": plan.served_name, "HOST": site.host, "PORT": str(port)}
        env |= {"ADAPTER_PATH": adapter} if adapter else {}
        return ServerCommand(
            model.serving.command, model.serving.args, env, ("API_KEY", "VLLM_API_KEY", "LLAMA_API_KEY"), ()
        )

    # The last of a repeated flag counts, so the run's own arguments override the defaults and not what is pinned.
    pinned = ["--port", str(port), "--served-model-name", BASE_NAME if adapter else name or plan.served_name]
    pinned += ["--lora-modules", f"{plan.served_name}={adapter}"] if adapter else []
    if source.scheme == "hf":
        assert identity.weights is not None
        weights = source.root
        pinned += ["--revision", identity.weights]
    elif reads_remotely(plan, source, site):
        weights = f"s3://{source.root}/{source.path}"
        # vLLM's reader would put the bucket in the host name, which MinIO and its like do not resolve.
        env |= {"RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING": "0"}
    defaults = []
    if is_vllm(plan):
        defaults = _vllm_defaults(plan, site)
        pinned += ["--host", site.host]
        env |= {"VLLM_NO_USAGE_STATS": "1"}
    if is_vllm_on_cpu(plan) and "--no-enforce-eager" not in model.serving.args:
        env |= {"TORCH_COMPILE_DISABLE": "1"}  # Even an eager server compiles a few functions, at its first requests.
    args = [weights, *defaults, *model.serving.args, *pinned]
    return ServerCommand(
        model.serving.command, args, env, ("VLLM_API_KEY",), ("HF_TOKEN",) if source.scheme == "hf" else ()
    )


def expand(word: str, env: Mapping[str, str]) -> str:
    """Fill in $(NAME) as Kubernetes does: an unknown name stays as it is, and $$ is a plain $."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda use: "$" if use[0] == "$$" else env.get(use[1], use[0]), word)


def _vllm_defaults(plan: Plan, site: ServerPaths) -> list[str]:
    model = plan.model
    # Without the first, the checkpoint's generation_config.json would fill in whatever a request leaves out.
    flags = ["--generation-config", "vllm", "--enable-tokenizer-info-endpoint", "--disable-uvicorn-access-log"]
    if is_vllm_on_cpu(plan):
        flags += _CPU_DEFAULTS
    elif model.gpus > 1:
        flags += ["--tensor-parallel-size", str(model.gpus)]
    if model.adapter:
        flags += ["--enable-lora"]
    if (model.adapter or needs_parsers(plan)) and "--config" not in model.serving.args:  # vLLM takes only one
        flags += ["--config", str(site.settings_file)]
    return flags


def _words(model: ModelSpec) -> list[str]:
    return [*(model.serving.command or []), *model.serving.args]
