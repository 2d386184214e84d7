"""What a checkpoint's files say: whether they are all there, its step, and an adapter's base."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

ADAPTER_CONFIG = "adapter_config.json"
TRAINER_STATE = "trainer_state.json"
_LONGEST_JSON = 100 * 2**20  # also the limit of a safetensors header
_WEIGHTS = re.compile(r"(adapter_model|model|pytorch_model|consolidated)[^/]*\.(safetensors|bin)")
_SHARD = re.compile(r"(.*-)([0-9]{5})(-of-([0-9]{5})\.\w+)")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_ZIP_END = b"PK\x05\x06"  # begins the last 22 bytes of an archive with no comment


class FileInfo(NamedTuple):
    size: int
    changed: float
    """When it was last written, in seconds since 1970."""
    tag: str
    """Differs once the contents do: a time or an ETag."""


Read = Callable[[str, int, int], bytes]
"""Gives the bytes of a file from one offset to another."""


class CheckpointError(Exception):
    """A file is missing, cut short or unreadable."""


class CheckpointFiles:
    """The files of one checkpoint, by their paths inside it."""

    def __init__(self, files: Mapping[str, FileInfo], read: Read) -> None:
        self._files = files
        self._read = read

    @property
    def has_config(self) -> bool:
        return "config.json" in self._files or ADAPTER_CONFIG in self._files

    @property
    def changed(self) -> float:
        return max((each.changed for each in self._files.values()), default=0)

    @property
    def state_came_last(self) -> bool:
        """Hugging Face's Trainer writes its state after all else. Times in whole seconds are too coarse to tell."""
        state = self._files.get(TRAINER_STATE)
        return state is not None and state.changed == self.changed and state.changed % 1 > 0

    @property
    def is_adapter(self) -> bool:
        """A folder with whole weights beside an adapter's config is a merged model."""
        whole = any(_WEIGHTS.fullmatch(name) and not name.startswith("adapter_") for name in self._files)
        return ADAPTER_CONFIG in self._files and not whole

    def check(self) -> None:
        """Raise CheckpointError unless the config and all the weights are there, to their last byte."""
        if not self.has_config:
            holds_some = any(name.startswith("checkpoint-") for name in self._files)
            hint = " For the checkpoints inside it, add /checkpoint-* to its path." * holds_some
            raise CheckpointError(f"It has neither config.json nor {ADAPTER_CONFIG}.{hint}")
        self._json(ADAPTER_CONFIG if self.is_adapter else "config.json")
        if not (weights := sorted(filter(_WEIGHTS.fullmatch, self._files))):
            raise CheckpointError(f"It has no weights, such as {'adapter_' * self.is_adapter}model.safetensors.")
        for name in weights:
            if shard := _SHARD.fullmatch(name):
                self._check_siblings(shard)
            if name.endswith(".safetensors"):
                self._check_safetensors(name)
            else:
                self._check_zip(name)

    def base(self) -> str:
        """The base that an adapter names, as a source if it is a hub name. Empty if it names none."""
        config = self._json(ADAPTER_CONFIG)
        named, revision = str(config.get("base_model_name_or_path") or ""), config.get("revision")
        return f"hf://{named}{f'@{revision}' if revision else ''}" if _HUB_NAME.fullmatch(named) else named

    def progress(self) -> tuple[int | None, bool]:
        """The step, and whether it is the last. The weights can be scored without them."""
        try:
            state = self._json(TRAINER_STATE)
        except CheckpointError:
            return None, False
        step, steps = state.get("global_step"), state.get("max_steps")
        if type(step) is not int or step < 0:
            return None, False
        return step, type(steps) is int and 0 < steps <= step

    def _json(self, name: str) -> dict[str, Any]:
        if name not in self._files:
            raise CheckpointError(f"It lacks {name}.")
        return self._parse(name, 0, self._files[name].size)

    def _parse(self, name: str, start: int, end: int) -> dict[str, Any]:
        try:
            found = json.loads(self._read(name, start, end)) if 0 < end - start <= _LONGEST_JSON else None
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise CheckpointError(f"{name} is cut short, or is not what its name says.")
        return found

    def _check_siblings(self, shard: re.Match[str]) -> None:
        """A shard's name tells how many there are. Their index is written after the last."""
        for number in range(1, int(shard[4]) + 1):
            if (name := f"{shard[1]}{number:05}{shard[3]}") not in self._files:
                raise CheckpointError(f"It lacks {name}.")
        self._json(f"{shard[1].removesuffix('-')}.{shard[0].rpartition('.')[2]}.index.json")

    def _check_safetensors(self, name: str) -> None:
        size = self._files[name].size
        start = 8 + int.from_bytes(self._read(name, 0, 8), "little") if size > 8 else 0
        tensors = self._parse(name, 8, start if start <= size else 0)
        try:
            ends = [int(each["data_offsets"][1]) for key, each in tensors.items() if key != "__metadata__"]
        except (LookupError, TypeError, ValueError):
            raise CheckpointError(f"{name} has a header that lists no tensors.") from None
        if size < (whole := start + max(ends, default=0)):
            raise CheckpointError(f"{name} is cut short: it has {size:,} of {whole:,} bytes.")

    def _check_zip(self, name: str) -> None:
        """torch.save writes a zip archive, whose directory comes last. Its older format cannot be checked."""
        size = self._files[name].size
        if size < 22 or (self._read(name, 0, 2) == b"PK" and self._read(name, size - 22, size - 18) != _ZIP_END):
            raise CheckpointError(f"{name} is cut short.")
