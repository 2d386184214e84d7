"""Files on this machine that a run names, carried to its pods in ConfigMaps."""

import base64
import re
from pathlib import Path
from typing import TypeVar

from evalplane.api.base import FILE_ANNOTATION, digest
from evalplane.api.benchmark import Benchmark
from evalplane.api.data import ConfigMapFile, FileSource
from evalplane.api.documents import read_bytes
from evalplane.api.errors import InputError
from evalplane.api.run import EvalRun
from evalplane.kube.client import Document

MAX_CONFIG_MAP_BYTES = 2**20

S = TypeVar("S", bound=FileSource)


def of_run(run: EvalRun) -> tuple[EvalRun, Document | None]:
    model = run.spec.model
    if not (model.file and _is_here(model.file)):
        return run, None
    file, config_map = _carry(model.file, run)
    metadata = run.metadata
    if not model.name:  # The matrix tells files of one name apart by their folders.
        end = "/".join(Path(model.file.path or "").parts[1:][-3:])
        metadata = metadata.model_copy(update={"annotations": (metadata.annotations or {}) | {FILE_ANNOTATION: end}})
    model = model.model_copy(update={"python" if model.python else "recorded": file, "name": model.display_name})
    return run.model_copy(
        update={"metadata": metadata, "spec": run.spec.model_copy(update={"model": model})}
    ), config_map


def of_benchmark(benchmark: Benchmark) -> tuple[Benchmark, Document | None]:
    if not (benchmark.spec.data and _is_here(benchmark.spec.data)):
        return benchmark, None
    data, config_map = _carry(benchmark.spec.data, benchmark)
    return benchmark.model_copy(update={"spec": benchmark.spec.model_copy(update={"data": data})}), config_map


def _is_here(source: FileSource) -> bool:
    """A path that was found on this machine is absolute by now. Any other is the pack's or the data mirror's."""
    return source.path is not None and Path(source.path).is_absolute()


def _carry(source: S, owner: EvalRun | Benchmark) -> tuple[S, Document]:
    path = Path(source.path or "")
    if path.is_dir() or (path.is_file() and path.stat().st_size > MAX_CONFIG_MAP_BYTES):
        raise InputError(
            f"{path}: only one file of up to 1 MiB can be sent to the cluster. "
            "Put it on a volume or a web server, and name it with pvc or url in place of path."
        )
    key = re.sub(r"[^-._a-zA-Z0-9]", "_", path.name).lstrip(".")[-253:]
    contents = {key: base64.b64encode(read_bytes(path, MAX_CONFIG_MAP_BYTES)).decode()}
    # The name follows the contents, so a changed file is a changed spec and never passes for the same run.
    name = f"evalplane-file-{digest([owner.kind, owner.metadata.name, contents], 16)}"
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "binaryData": contents}
    return source.model_copy(update={"path": None, "config_map": ConfigMapFile(name=name, key=key)}), config_map
