"""What defines a measurement, for the benchmark's version. No path, display text, limit or `generation` is in it."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lm_eval.api.group import Group
from lm_eval.api.samplers import FirstNSampler

from evalplane.api.base import digest
from evalplane.data.table import Row
from evalplane.runners.lmeval.suites import name_of

# Where the data lies does not matter, since the data itself is hashed.
_NOT_DEFINING = {"dataset_path", "dataset_name", "dataset_kwargs", "task_alias", "tag", "metadata"}


def task_definition(task: Any, docs: Sequence[Row]) -> dict[str, object]:
    config = {name: value for name, value in vars(task.config).items() if name not in _NOT_DEFINING}
    examples = getattr(getattr(task, "sampler", None), "df", ()) if task.config.num_fewshot else ()
    return {
        "config": digest(_plain(config)),
        "version": str(task.VERSION),
        "data": _rows_digest(docs),
        "examples": _rows_digest(examples),
    }


def row_digest(task: Any, doc: Row, index: int) -> str:
    """Where solved examples are drawn at random, those that a row gets depend on its place."""
    drawn = task.config.num_fewshot and type(getattr(task, "sampler", None)) is not FirstNSampler
    return _rows_digest([doc, {"task": task.task_name, "place": index if drawn else None}])[:12]


def structure(node: Any) -> object:
    """How tasks are grouped and weighed."""
    if not isinstance(node, Group):
        return name_of(node)
    return {"group": node.name, "weights": _plain(node.aggregate_metric_list), "members": list(map(structure, node))}


def code_digests(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        for path in folder.rglob("*.py")
    }


def _rows_digest(rows: Iterable[Row]) -> str:
    total = hashlib.sha256()
    encode = json.JSONEncoder(sort_keys=True, default=_plain).encode
    for row in rows:
        total.update(encode(row).encode())
    return total.hexdigest()


def _plain(value: Any) -> Any:
    """A JSON value with no memory address in it. A function goes by its name: its source is hashed elsewhere."""
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    if dataclasses.is_dataclass(value):
        return _plain(vars(value))
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)
