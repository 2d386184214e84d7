"""Packs: a Benchmark as a folder."""

import base64
import shlex
from pathlib import Path
from typing import Any

from evalplane.api.base import ObjectMeta, resource_name
from evalplane.api.benchmark import MAX_FILE_BYTES, Benchmark, BenchmarkSpec
from evalplane.api.documents import read_bytes, read_yaml, validate
from evalplane.api.errors import InputError
from evalplane.api.scorers import split_function

SCHEMA = "forge/benchmark/v1"
_DESCRIPTIONS = {"benchmark.yaml", "plugin.yaml", "README.md"}


def is_pack(folder: Path) -> bool:
    return (folder / "benchmark.yaml").is_file()


def load_pack(folder: Path) -> Benchmark:
    plugin = folder / "plugin.yaml"
    if plugin.exists() and _mapping(plugin).get("kind") != "benchmark":
        raise InputError(f"{plugin}: kind: write 'kind: benchmark'.")
    path = folder / "benchmark.yaml"
    fields = {key: value for key, value in _mapping(path).items() if value is not None}
    if fields.pop("schema", SCHEMA) != SCHEMA:
        raise InputError(f"{path}: schema: write 'schema: {SCHEMA}'.")
    name = resource_name(str(fields.pop("name", "")))
    if not name:
        raise InputError(f"{path}: name: this field is required, with letters or digits.")
    if isinstance(arguments := fields.get("extra_args"), str):
        try:
            fields["extra_args"] = shlex.split(arguments)
        except ValueError as error:
            raise InputError(f"{path}: extra_args: {str(error).lower()}.") from None
    elif isinstance(arguments, list):
        fields["extra_args"] = [str(argument) for argument in arguments]
    for metric in fields["metrics"] if isinstance(fields.get("metrics"), list) else ():
        if isinstance(metric, dict) and isinstance(function := metric.get("python"), str):
            metric.setdefault("key", split_function(function)[1])
    spec = validate(BenchmarkSpec, _files(folder) | fields, path, snake_case=True)
    return Benchmark(metadata=validate(ObjectMeta, {"name": name}, str(path)), spec=spec)


def editor_schema() -> dict[str, Any]:
    """The JSON Schema of benchmark.yaml."""
    schema = BenchmarkSpec.model_json_schema(by_alias=False)
    fields = schema["properties"]
    del fields["files"], fields["binary_files"], fields["metrics"]["x-kubernetes-list-map-keys"]
    del schema["$defs"]["Metric"]["required"]  # A function's name is its key.
    fields["extra_args"]["anyOf"].append({"type": "string"})
    own = {"schema": {"const": SCHEMA}, "name": {"type": "string", "description": "The benchmark's name."}}
    return (
        {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        | schema
        | {
            "title": "benchmark.yaml",
            "properties": own | fields,
            "required": ["name", *schema["required"]],
        }
    )


def built_in_packs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel carries the packs inside the package, and a checkout keeps them at its top.
    folder = package / "_benchmarks" if (package / "_benchmarks").is_dir() else package.parents[1] / "benchmarks"
    return {pack.name: pack for pack in sorted(folder.iterdir()) if is_pack(pack)}


def _mapping(path: Path) -> dict[str, Any]:
    match read_yaml(path):
        case [dict() as fields]:
            return fields
    raise InputError(f"{path}: write one YAML mapping of fields.")


def _files(folder: Path) -> dict[str, dict[str, str]]:
    """The pack's other files, which travel inside the Benchmark."""
    fields: dict[str, dict[str, str]] = {}
    size = 0
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if not path.is_file() or name in _DESCRIPTIONS or "/." in f"/{name}" or "__pycache__" in name:
            continue
        raw = read_bytes(path, MAX_FILE_BYTES)
        try:
            field, content = "files", raw.decode()
        except UnicodeDecodeError:
            field, content = "binary_files", base64.b64encode(raw).decode()
        if (size := size + len(content.encode())) > MAX_FILE_BYTES:
            raise InputError(
                f"{folder}: its files pass the limit of {MAX_FILE_BYTES:,} bytes at {name}. "
                "Move large data out of the pack, and name it with data.path, data.url or data.pvc."
            )
        fields.setdefault(field, {})[name] = content
    return fields
