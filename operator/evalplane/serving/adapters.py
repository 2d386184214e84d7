"""What a LoRA adapter's files say, and what vLLM must be told to serve it."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from evalplane.api.errors import InputError, Reason
from evalplane.serving.identity import ADAPTER, SOURCE

VLLM_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
_LONGEST_HEADER = 100 * 2**20  # the safetensors format's own limit
# vLLM is sure to find these by name. It would silently leave out a layer that it names otherwise, such as an expert's.
PLAIN_LAYERS = {
    *(f"self_attn.{name}_proj" for name in ("q", "k", "v", "qkv", "o")),
    *(f"mlp.{name}_proj" for name in ("gate", "up", "gate_up", "down")),
}
_READS_HIDDEN_STATE = re.compile(r"\.(self_attn\.(q|k|v|qkv)|mlp\.(gate|up|gate_up))_proj\.lora_A\.")


class LoraAdapter(NamedTuple):
    rank: int
    layers: set[str]
    """The kinds of layer that it changes, such as self_attn.q_proj. Empty if its weights are not safetensors."""

    @property
    def is_plain(self) -> bool:
        return bool(self.layers) and self.layers <= PLAIN_LAYERS

    def fits(self, room: "LoraAdapter") -> bool:
        """Whether a server that was started for `room` serves all of this one. It would leave other layers out."""
        has_layers = self.layers <= room.layers or not room.is_plain
        return self.is_plain == room.is_plain and has_layers and self.rank <= _rounded_up(room.rank)


def read_adapter(folder: Path) -> LoraAdapter:
    try:
        config = json.loads((folder / "adapter_config.json").read_bytes())
        rank = int(max([config["r"], *(config.get("rank_pattern") or {}).values()]))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{ADAPTER}: this is not a LoRA adapter as peft saves it, with the rank `r` in adapter_config.json.",
            Reason.MODEL_LOAD_FAILED,
        ) from error
    names = read_tensors(folder / "adapter_model.safetensors")
    return LoraAdapter(rank, {".".join(name.partition(".lora_")[0].split(".")[-2:]) for name in names})


def widths(folder: Path) -> set[int]:
    """The hidden sizes that an adapter was made for, as the inputs of its first projections show them."""
    tensors = read_tensors(folder / "adapter_model.safetensors")
    shapes = (about.get("shape") for name, about in tensors.items() if _READS_HIDDEN_STATE.search(name))
    return {shape[-1] for shape in shapes if isinstance(shape, list) and shape and isinstance(shape[-1], int)}


def check_base(made_for: set[int], config_file: Path) -> None:
    """vLLM pads the adapter of a narrower model with zeros, and answers with status 200."""
    try:
        config = json.loads(config_file.read_bytes())
        parts = [part for part in (config, *config.values()) if isinstance(part, dict)]  # such as text_config
        sizes = {int(part["hidden_size"]) for part in parts if "hidden_size" in part}
    except (OSError, ValueError, TypeError, AttributeError):
        return  # The base is the server's to judge.
    if sizes and sizes.isdisjoint(made_for):
        raise InputError(
            f"{ADAPTER}: it was made for a base with a hidden size of {max(made_for)}, and {SOURCE} has "
            f"{max(sizes)}. Name the base that it was trained on.",
            Reason.MODEL_LOAD_FAILED,
        )


def vllm_settings(adapter: LoraAdapter, *, on_cpu: bool) -> dict[str, object]:
    """For vLLM's --config.

    Unless it is told which layers to wrap, vLLM wraps the output head too, and its CPU engine then crashes on a batch
    that holds an echo.
    """
    settings: dict[str, object] = {"max-lora-rank": _rounded_up(adapter.rank)}
    if adapter.is_plain:
        settings["lora-target-modules"] = sorted(layer.partition(".")[2] for layer in adapter.layers)
    elif on_cpu:
        settings["max-num-seqs"] = 1
    return settings


def _rounded_up(rank: int) -> int:
    if rank > VLLM_LORA_RANKS[-1]:
        raise InputError(f"{ADAPTER}: vLLM serves ranks up to {VLLM_LORA_RANKS[-1]}, not {rank}. Merge the adapter.")
    return next(allowed for allowed in VLLM_LORA_RANKS if allowed >= rank)


def read_tensors(path: Path) -> dict[str, dict[str, object]]:
    """A safetensors file's header. Empty if the file cannot be read, which is the server's to report."""
    try:
        with path.open("rb") as file:
            size = min(int.from_bytes(file.read(8), "little"), _LONGEST_HEADER)
            return {name: dict(about) for name, about in json.loads(file.read(size)).items() if name != "__metadata__"}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
