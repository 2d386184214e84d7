"""Which runs can share one vLLM, and how such a server is started.

A server that is given adapters answers for adapters only. The base model gets one of its own, since vLLM's CPU engine
applies the adapter in its last slot to requests that name none. An adapter is loaded as `Plan.served_name`, which
other weights never get: vLLM's prefix cache goes by the name and the path.
"""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from evalplane.api.base import digest
from evalplane.api.errors import InputError, Reason
from evalplane.api.model import ModelSpec, PoolSpec, WeightsSource
from evalplane.api.status import ModelIdentity
from evalplane.planning.plan import RUNNER_FIELDS, Plan
from evalplane.serving import key_guard, launch
from evalplane.serving.adapters import LoraAdapter, vllm_settings
from evalplane.serving.identity import ADAPTER, server_facts
from evalplane.serving.launch import ServerCommand, ServerPaths

ADAPTERS_IN_A_BATCH = 4
"""Each takes GPU memory. Requests for further adapters wait in vLLM's queue."""
ADAPTERS_IN_MEMORY = 16
"""vLLM reads any other from its path again, so an adapter's files must not change while it is loaded."""

_GUARD_MODULE = "evalplane_key_guard"
# Each of several API processes has its own list of adapters, and a request to load one reaches only one of them.
_SEVERAL_API_SERVERS = re.compile(r"(--api[-_]server[-_]count|-asc|--data[-_]parallel[-_]size|-dp)(=|$)")


def can_change_while_running(plan: Plan) -> bool:
    """Whether the run's server could be given adapters or other weights while it runs."""
    return launch.is_vllm(plan) and not any(map(_SEVERAL_API_SERVERS.match, plan.model.serving.args))


def server_settings(plan: Plan) -> list[object]:
    """All but the model that two runs must agree on to share a server."""
    model = plan.model
    parsers = ["parsers"] if launch.needs_parsers(plan) else []
    return [plan.namespace, *server_facts(plan), model.gpus, model.replicas, model.credentials_ref, *parsers]


def sharing_key(plan: Plan, identity: ModelIdentity) -> str:
    """Equal for runs that ask for the same server on the same base. A folder is known by its contents alone."""
    assert plan.model.source is not None
    source = WeightsSource.parse(plan.model.source)
    place = None if source.scheme == "folder" else [source.scheme, source.root, source.path]
    return digest([place, identity.weights, server_settings(plan)])


def with_pool(plan: Plan) -> Plan:
    """As if the run had asked for a warm server, if its adapter can have one."""
    if plan.model.pool or not (plan.model.adapter and can_change_while_running(plan)):
        return plan
    requires = sorted([*(plan.requires or ()), RUNNER_FIELDS[ModelSpec, "pool"]])
    return _with_model(plan, pool=PoolSpec()).model_copy(update={"requires": requires})


def without_adapter(plan: Plan) -> Plan:
    return _with_model(plan, adapter=None, adapter_revision=None)


def adapter_settings(plan: Plan, room: LoraAdapter) -> dict[str, object]:
    """For vLLM's --config, or as flags."""
    settings = vllm_settings(room, on_cpu=launch.is_vllm_on_cpu(plan))
    batch = 1 if "max-num-seqs" in settings else ADAPTERS_IN_A_BATCH
    return settings | {"max-loras": batch, "max-cpu-loras": ADAPTERS_IN_MEMORY}


def adapter_server(
    plan: Plan,
    identity: ModelIdentity,
    room: LoraAdapter | None,
    site: ServerPaths = launch.POD,
    port: int = launch.PORT,
) -> ServerCommand:
    """A server of the plan's base, for the adapters that fit `room`. Pass it through `guarded`.

    With no room, it reads its `adapter_settings` from the site's settings file, which a pod's first step writes.
    """
    base = launch.launch(without_adapter(plan), identity, site, port, name=launch.BASE_NAME)
    file = {} if str(site.settings_file) in base.args else {"config": site.settings_file}
    settings = adapter_settings(plan, room) if room else file
    flags = ["--enable-lora"]
    for name, value in settings.items():
        flags += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    weights, *own = base.args  # The run's own arguments come later, and so override ours.
    return replace(base, args=[weights, *flags, *own], env=base.env | {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"})


def guarded(command: ServerCommand, site: ServerPaths, python_path: str | None = None) -> ServerCommand:
    """With the key asked for on every route, once `install_guard` has run. `python_path` is the server's own."""
    path = os.pathsep.join(filter(None, [str(site.scratch / "guard"), python_path]))
    args = [*command.args, "--middleware", f"{_GUARD_MODULE}.{key_guard.RequireKey.__name__}"]
    return replace(command, args=args, env=command.env | {"PYTHONPATH": path})


def install_guard(site: ServerPaths) -> None:
    if not (target := site.scratch / "guard" / f"{_GUARD_MODULE}.py").exists():  # another replica may be reading it
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(key_guard.__file__, target)


def _with_model(plan: Plan, **fields: object) -> Plan:
    spec = plan.spec.model_copy(update={"model": plan.model.model_copy(update=fields)})
    return plan.model_copy(update={"spec": spec})


def copy_adapter(origin: Path, target: Path) -> None:
    """vLLM may read an adapter again at any time, and a trainer overwrites and deletes its checkpoints."""
    try:
        target.mkdir(exist_ok=True)
        for file in filter(Path.is_file, origin.glob("adapter_*")):
            shutil.copyfile(file, target / file.name)
    except OSError as error:
        message = f"{ADAPTER}: cannot copy {origin} to {target}: {error.strerror}."
        raise InputError(message, Reason.MODEL_LOAD_FAILED) from error
