"""Put a model's files where its server will look. Run as a program, this is a server pod's first step."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

import yaml

from evalplane.api.base import digest
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.model import WeightsSource
from evalplane.api.status import Failure, ModelIdentity
from evalplane.collector.client import CollectorClient
from evalplane.planning import environment
from evalplane.planning.plan import Plan
from evalplane.serving import adapters, launch, parsers
from evalplane.serving.identity import ADAPTER, SOURCE
from evalplane.serving.launch import ServerPaths
from evalplane.serving.weights import folder, s3

VLLM_LORA_RANKS = adapters.VLLM_LORA_RANKS
CONFIG = "config.json"
EXIT_MAY_PASS, EXIT_WOULD_RECUR = 1, 2


def prepare(plan: Plan, identity: ModelIdentity, site: ServerPaths, token: str | None, env: Mapping[str, str]) -> str:
    """Fetch what the server cannot, and return a fingerprint of the weights and the adapter as they are now."""
    model = plan.model
    assert model.source is not None
    found = [_provide(plan, WeightsSource.parse(model.source), "model", identity.weights, site, token, env)]
    settings: dict[str, object] = {}
    if model.adapter:
        adapter = WeightsSource.parse(model.adapter)
        found.append(_provide(plan, adapter, "adapter", identity.adapter, site, token, env))
        if not launch.is_custom(model):
            lora = adapters.read_adapter(path := launch.local_path(adapter, "adapter", site))
            if made_for := adapters.widths(path):
                adapters.check_base(made_for, _base_folder(plan, identity, site, token, env, [CONFIG]) / CONFIG)
            settings |= adapters.vllm_settings(lora, on_cpu=launch.is_vllm_on_cpu(plan))
    wanted = launch.needs_parsers(plan) or (model.adapter and launch.is_vllm(plan))
    if wanted and not site.settings_file.exists():  # another replica may be reading it
        if launch.needs_parsers(plan):
            template = parsers.given_template(model.serving.args)
            template = template or parsers.own_template(
                _base_folder(plan, identity, site, token, env, parsers.TEMPLATE_FILES)
            )
            settings |= parsers.parser_settings(template)
        site.settings_file.write_text(yaml.safe_dump(settings))
    return digest(found)


def _base_folder(
    plan: Plan,
    identity: ModelIdentity,
    site: ServerPaths,
    token: str | None,
    env: Mapping[str, str],
    names: Sequence[str],
) -> Path:
    """A folder with those of these files that the base has. Where the server reads the rest, only they are fetched."""
    source = WeightsSource.parse(plan.model.source or "")
    if not launch.reads_remotely(plan, source, site):
        return launch.local_path(source, "model", site)
    if source.scheme == "s3":
        return s3.S3Weights(source, SOURCE, env).fetch(site.cache / "s3", names)
    from evalplane.serving.weights.hub import HubRepository  # slow to import

    assert identity.weights is not None
    return HubRepository(source.root, SOURCE, token, env).fetch(identity.weights, names)


def _provide(
    plan: Plan,
    source: WeightsSource,
    role: str,
    version: str | None,
    site: ServerPaths,
    token: str | None,
    env: Mapping[str, str],
) -> str:
    field = SOURCE if role == "model" else ADAPTER
    path = launch.local_path(source, role, site)
    if source.scheme == "pvc":
        _check_digest(path, version, field)
        return folder.quick_fingerprint(path, field)
    if source.scheme == "folder":
        if (found := folder.fingerprint(path, field)) != version:
            raise Fault(Reason.WEIGHTS_CHANGED, f"{field}: {path} has changed since the run began. Start a new run.")
        return found

    remote = role == "model" and launch.reads_remotely(plan, source, site)
    only = launch.files_named(plan.model, f"{role.upper()}_PATH")
    if source.scheme == "hf":
        assert version is not None
        if not remote:
            from evalplane.serving.weights.hub import HubRepository  # slow to import, and a GPU is waiting

            _link(path, HubRepository(source.root, field, token, env).fetch(version, only))
        return version

    objects = s3.S3Weights(source, field, env)
    if not remote:
        _link(path, objects.fetch(site.cache / "s3", None if folder.stated_dir_hash(version) else only))
        _check_digest(path, version, field)
    elif folder.stated_dir_hash(version):
        raise InputError(f"{field}: vLLM reads S3 itself, so the digest cannot be checked. Use a volume.")
    elif not any(name.endswith(".safetensors") for name in objects.names):
        raise InputError(f"{field}: vLLM reads only .safetensors from S3, and there are none.", Reason.MODEL_NOT_FOUND)
    return objects.fingerprint


def _check_digest(path: Path, revision: str | None, field: str) -> None:
    """Any other revision is taken on trust. This kind is what `evalplane sign` vouches for."""
    stated = folder.stated_dir_hash(revision)
    if stated is not None and (found := folder.dir_hash(folder.file_hashes(path, field))) != stated:
        problem = f"{field}: the files are {folder.DIR_HASH}{found}, and the revision says {revision}."
        raise Fault(Reason.WEIGHTS_CHANGED, f"{problem} State what `evalplane digest` prints for them.")


def _link(path: Path, target: Path) -> None:
    if path.resolve() != target.resolve():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target.absolute())


def would_recur(fault: Fault) -> bool:
    return isinstance(fault, InputError) or fault.reason == Reason.WEIGHTS_CHANGED


async def prepare_pod(link: CollectorClient, site: ServerPaths) -> None:
    plan, identity = await link.plan(), await link.identity()
    assert identity is not None  # the operator makes this pod only once a runner has settled it
    token = os.environ.get(environment.MODEL_CREDENTIAL)
    try:
        found = await asyncio.to_thread(prepare, plan, identity, site, token, os.environ)
    except Fault as fault:
        if would_recur(fault):
            await link.fail(Failure.of(fault))
        raise
    await link.confirm_weights(found)


async def main(
    site: ServerPaths = launch.POD, step: Callable[[CollectorClient, ServerPaths], Awaitable[None]] = prepare_pod
) -> int:
    try:
        async with CollectorClient.from_environment() as link:
            await step(link, site)
    except Fault as fault:
        failure = Failure.of(fault)
        print(failure.message, file=sys.stderr)
        if log := os.environ.get(environment.TERMINATION_LOG):
            Path(log).write_bytes(failure.encode())
        return EXIT_WOULD_RECUR if would_recur(fault) else EXIT_MAY_PASS
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
