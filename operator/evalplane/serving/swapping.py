"""Which full checkpoints a running vLLM may exchange for each other.

vLLM takes any folder with status 200. It reads only the tensors, and keeps those that the new checkpoint lacks.
"""

import json
from dataclasses import replace
from pathlib import Path

from evalplane.api.base import digest
from evalplane.api.model import WeightsSource
from evalplane.planning.plan import Plan
from evalplane.serving import sharing
from evalplane.serving.adapters import read_tensors
from evalplane.serving.identity import SOURCE
from evalplane.serving.launch import ServerCommand
from evalplane.serving.weights import model_files
from evalplane.serving.weights.folder import fingerprint

# What a trainer leaves that differs between checkpoints, and that no server reads.
_NOTES = {"README.md", "scaler.pt", "latest"}


class NotSwappableError(Exception):
    """Its text completes "The weights get a new server, because"."""


def layout(plan: Plan) -> str:
    """Equal for checkpoints that differ in nothing but their tensors' values. Raises NotSwappableError."""
    assert plan.model.source is not None
    source = WeightsSource.parse(plan.model.source)
    if source.scheme != "folder" or not sharing.can_change_while_running(plan):
        raise NotSwappableError("only a vLLM with one API process can swap, and only to a folder")
    folder = Path(source.root)
    names = model_files(path.name for path in folder.glob("*") if path.is_file() and path.name not in _NOTES)
    shards = [read_tensors(folder / name) for name in names if name.endswith(".safetensors")]
    if not (shards and all(shards) and "config.json" in names):
        raise NotSwappableError("they are not safetensors with a config.json")
    tensors = {name: [each.get("dtype"), each.get("shape")] for shard in shards for name, each in shard.items()}
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError):
        raise NotSwappableError("their config.json is damaged") from None
    # Tied is transformers' default. A swap leaves such a head with the old embeddings.
    if config.get("tie_word_embeddings") is not False:
        raise NotSwappableError("config.json does not say that the output head is untied from the embeddings")
    if config.get("quantization_config"):
        raise NotSwappableError("they are quantized")
    others = {name: fingerprint(folder / name, SOURCE) for name in names if not name.endswith(".safetensors")}
    return digest([sorted(tensors.items()), others])


def with_swap_routes(command: ServerCommand) -> ServerCommand:
    """They ask for no key, so pass the result through `sharing.guarded`."""
    return replace(command, env=command.env | {"VLLM_SERVER_DEV_MODE": "1"})
