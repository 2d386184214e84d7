"""`--save`: the pack and the manifest that do what a command did."""

import base64
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evalplane.api.base import API_VERSION
from evalplane.api.benchmark import MAX_FILE_BYTES, Benchmark
from evalplane.api.documents import dump_yaml, read_bytes, validate
from evalplane.api.errors import InputError
from evalplane.api.grid import Grid, slug
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.api.suite import EvalSuite
from evalplane.data.rows import MAX_BYTES

log = logging.getLogger(__name__)

Document = dict[str, Any]


def save(folder: Path, runs: Sequence[EvalRun], grid: Grid | None, given: ManifestSet) -> None:
    """`runs` has one for each model, without the grid's variants. A file that was edited since is never replaced."""
    if given.runs or given.suites:
        raise InputError("--save: the run already has a manifest. Edit that, or leave out -f.")
    name = slug(runs[0].spec.benchmarks[0].name)[:48].rstrip("-")
    manifest = _manifest(name, runs, grid, folder)
    files = {folder / ("run.yaml" if manifest["kind"] == "EvalRun" else "suite.yaml"): dump_yaml(manifest).encode()}
    for benchmark, origin in given.benchmarks.values():
        if origin.name != "benchmark.yaml":
            files |= _pack(benchmark, folder)
        elif origin.parent.resolve() != (folder / benchmark.metadata.name).resolve():
            log.info("%s is not copied. Give it with -f too.", origin.parent)
    stale = {folder / "run.yaml", folder / "suite.yaml"} - files.keys()
    changed = (path for path, content in files.items() if path.exists() and path.read_bytes() != content)
    if other := next(changed, None) or next(filter(Path.exists, stale), None):
        raise InputError(f"--save: {other} is there already, and differs. Remove it, or name another folder.")
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"--save: cannot write {error.filename}: {error.strerror}.") from None
    log.info("Saved. To do the same again: evalplane run -f %s", folder)


def _manifest(name: str, runs: Sequence[EvalRun], grid: Grid | None, folder: Path) -> Document:
    specs = [run.as_written()["spec"] for run in runs]
    for spec in specs:
        _make_relative(spec["model"], folder)
    head = {"apiVersion": API_VERSION, "kind": "EvalRun", "metadata": {"name": name}}
    if len(runs) == 1 and grid is None:
        return head | {"spec": specs[0]}
    models = [{"name": run.spec.model.display_name} | spec.pop("model") for run, spec in zip(runs, specs, strict=True)]
    if any(spec != specs[0] for spec in specs):
        raise InputError("--save: the runs differ in more than their models and prompts, which one suite cannot say.")
    suite = {"models": models} | ({"grid": grid.document()} if grid else {}) | {"template": specs[0]}
    validate(EvalSuite, document := head | {"kind": "EvalSuite", "spec": suite}, "--save")
    return document


def _make_relative(model: Document, folder: Path) -> None:
    """Paths are read from the manifest's folder, so they hold in another clone. A function may be edited there."""
    model.get("python", {}).pop("sha256", None)
    places = (
        (model, "source"),
        (model, "adapter"),
        (model.get("recorded", {}), "path"),
        (model.get("python", {}), "path"),
    )
    for holder, field in places:
        if Path(holder.get(field, "")).is_absolute():
            holder[field] = os.path.relpath(holder[field], folder.resolve())


def _pack(benchmark: Benchmark, folder: Path) -> Iterator[tuple[Path, bytes]]:
    """Rows that are too many for a pack lie beside it."""
    name, spec = benchmark.metadata.name, benchmark.spec
    fields = spec.model_dump(mode="json", by_alias=False, exclude_unset=True, exclude={"files", "binary_files"})
    files = {file: text.encode() for file, text in (spec.files or {}).items()}
    size = sum(map(len, [*files.values(), *(spec.binary_files or {}).values()]))
    files |= {file: base64.b64decode(text) for file, text in (spec.binary_files or {}).items()}
    if spec.data and spec.data.path and spec.data.path not in files:
        source = Path(spec.data.path)
        content = read_bytes(source, MAX_BYTES)
        fits = len(content) * 4 / 3 + size < MAX_FILE_BYTES  # as base64
        fields["data"]["path"] = f"rows{source.suffix}" if fits else f"../{name}-rows/rows{source.suffix}"
        files[fields["data"]["path"]] = content
    files["benchmark.yaml"] = dump_yaml({"name": name} | fields).encode()
    return ((Path(os.path.normpath(folder / name / file)), content) for file, content in files.items())
