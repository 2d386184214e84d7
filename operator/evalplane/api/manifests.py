"""Manifest files, read as a cluster would take them."""

import base64
import binascii
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalplane.api.base import API_VERSION, GROUP, ObjectMeta, resource_name, user_path
from evalplane.api.benchmark import Benchmark
from evalplane.api.documents import read_yaml, validate
from evalplane.api.errors import InputError, suggest
from evalplane.api.gate import Approval, Gate, GateRule, HealthTarget, Objective, SloRule
from evalplane.api.packs import is_pack, load_pack
from evalplane.api.rubric import Rubric, RubricSpec
from evalplane.api.slo import EvalSLO
from evalplane.api.suite import EvalSuite

log = logging.getLogger(__name__)

KINDS = ("Benchmark", "EvalRun", "EvalSLO", "EvalSuite", "Rubric")
MAX_GATE_BYTES = 256 * 1024
_GATE_FIELDS = {
    spelling
    for part in (Gate, GateRule, Objective, HealthTarget, SloRule, Approval)
    for name, about in part.model_fields.items()
    for spelling in (name, about.alias)
}


@dataclass
class ManifestSet:
    """What the user gave. Runs stay documents, since flags may still change them."""

    runs: list[tuple[dict[str, Any], Path]] = field(default_factory=list)
    suites: list[tuple[EvalSuite, Path]] = field(default_factory=list)
    benchmarks: dict[str, tuple[Benchmark, Path]] = field(default_factory=dict)
    config_maps: dict[str, dict[str, bytes]] = field(default_factory=dict)
    secrets: dict[str, dict[str, bytes]] = field(default_factory=dict, repr=False)
    objects: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The ConfigMaps and Secrets as they were written, for a cluster."""
    rubrics: dict[str, Rubric] = field(default_factory=dict)
    slos: dict[str, tuple[EvalSLO, Path]] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """Scorers and models that were passed from Python as themselves, by the names that specs know them by."""

    @property
    def rubric_specs(self) -> dict[str, RubricSpec]:
        return {name: rubric.spec for name, rubric in self.rubrics.items()}

    def read(self, path: Path) -> None:
        """Add a file, a pack, or the manifests in a folder with the packs there that they name."""
        if is_pack(path):
            self.add_pack(path)
        elif path.is_dir():
            for file in files_in(path):
                self.read(file)
            for name in sorted(self._named_benchmarks() - self.benchmarks.keys()):
                if is_pack(path / name):
                    self.add_pack(path / name)
        else:
            self.add(read_yaml(path), path)

    def add(self, documents: Iterable[Any], path: Path) -> None:
        """Add resources as if the file at `path` held them."""
        for document in _flatten(documents, path):
            self._add(document, path)

    def add_pack(self, folder: Path) -> str:
        return self.add_benchmark(load_pack(folder), folder / "benchmark.yaml")

    def _named_benchmarks(self) -> set[str]:
        """A run is not checked yet, so it may have any shape."""
        names = {ref.name for suite, _ in self.suites for ref in suite.spec.template.benchmarks}
        for document, _ in self.runs:
            with suppress(LookupError, TypeError):
                names.update(resource_name(str(ref["name"])) for ref in document["spec"]["benchmarks"])
        return names

    def _add(self, document: dict[str, Any], path: Path) -> None:
        kind, version = str(document["kind"]), str(document.get("apiVersion"))
        if kind in KINDS and version != API_VERSION:
            raise InputError(f"{path}: apiVersion: write {API_VERSION}.")
        _refuse_pack_folders(document, path)
        if kind == "EvalRun":
            self.runs.append((document, path))
        elif kind == "EvalSuite":
            self.suites.append((validate(EvalSuite, document | {"status": {}}, path), path))
        elif kind == "EvalSLO":
            self._add_slo(
                validate(EvalSLO, document | {"status": {}} if "status" in document else document, path), path
            )
        elif kind == "Benchmark":
            self.add_benchmark(validate(Benchmark, document, path), path)
        elif kind == "Rubric":
            rubric = validate(Rubric, document, path)
            if self.rubrics.setdefault(rubric.metadata.name, rubric).spec != rubric.spec:
                raise InputError(f"{path}: another file has a different Rubric {rubric.metadata.name!r}. Rename one.")
        elif version.startswith(GROUP):
            raise InputError(f"{path}: kind: there is no {kind!r}.{suggest(kind, KINDS)}")
        elif kind in ("ConfigMap", "Secret"):
            name = validate(ObjectMeta, document.get("metadata"), f"{path}: {kind}'s metadata").name
            (self.secrets if kind == "Secret" else self.config_maps)[name] = _contents(document, path)
            self.objects.append(document)
        else:
            log.info("%s: its %s is not used here.", path, kind)

    def _add_slo(self, slo: EvalSLO, path: Path) -> None:
        first, first_path = self.slos.setdefault(slo.metadata.name, (slo, path))
        if first != slo:
            raise InputError(f"{path}: the EvalSLO {slo.metadata.name!r} is also in {first_path}. Rename one.")

    def add_benchmark(self, benchmark: Benchmark, path: Path) -> str:
        name, spec = benchmark.metadata.name, benchmark.spec
        if spec.data and spec.data.path and spec.data.path not in {**(spec.files or {}), **(spec.binary_files or {})}:
            data = spec.data.model_copy(update={"path": anchored(spec.data.path, path.parent)})
            benchmark = benchmark.model_copy(update={"spec": spec.model_copy(update={"data": data})})
        first, first_path = self.benchmarks.setdefault(name, (benchmark, path))
        if first.spec != benchmark.spec:
            raise InputError(f"{path}: the benchmark {name!r} is also in {first_path}. Rename one.")
        return name


def _refuse_pack_folders(document: dict[str, Any], path: Path) -> None:
    """The command line takes a pack by its folder, but a cluster has no folders. The document is not checked yet."""
    with suppress(LookupError, TypeError, OSError):
        is_suite = document["kind"] == "EvalSuite"
        for index, entry in enumerate((document["spec"]["template"] if is_suite else document["spec"])["benchmarks"]):
            text = str(entry["name"] if isinstance(entry, dict) else entry)
            places = (path.parent / user_path(text), user_path(text))
            if ("/" in text or text == ".") and (folder := next(filter(is_pack, places), None)):
                raise InputError(
                    f"{path}: spec.{'template.' * is_suite}benchmarks[{index}]: a manifest names a benchmark, and not "
                    f"a folder. Write {{name: {load_pack(folder).metadata.name}}}, and add -f {folder} to the command."
                )


def files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix.lower() in (".yaml", ".yml", ".json"))


def documents_in(path: Path) -> Iterator[dict[str, Any]]:
    return _flatten(read_yaml(path), path)


def read_gate(path: Path) -> Gate:
    """A file with a gate's fields, by themselves or under `gate`."""
    match read_yaml(path, MAX_GATE_BYTES):
        case [{"gate": _, **others}] if others:
            raise InputError(
                f"{path}: {next(iter(others))}: it is beside `gate`. Indent it under `gate`, or remove it."
            )
        case [{"gate": fields}] | [fields]:
            return validate(Gate, _without_nulls(fields, in_gate=True), str(path), snake_case=True)
    raise InputError(f"{path}: write one YAML mapping, with the rules under `required`.")


def anchored(text: str, folder: Path) -> str:
    """A path that is found from a folder, made absolute. Any other is left for the data mirror."""
    path = folder / user_path(text)
    return str(path.resolve()) if path.exists() else text


def _flatten(documents: Iterable[Any], path: Path) -> Iterator[dict[str, Any]]:
    for document in documents:
        if not isinstance(document, dict) or "kind" not in document:
            raise InputError(f"{path}: kind: each document needs one, such as EvalRun. For a pack, give its folder.")
        if document["kind"] == "List" and isinstance(document.get("items"), list):
            yield from _flatten(document["items"], path)
        else:
            yield _without_nulls(document)


def _without_nulls(value: Any, *, in_gate: bool = False) -> Any:
    """The API server drops a field that is left empty. In a gate, any other key is a slip, and stays to be refused."""
    if isinstance(value, dict):
        return {
            key: _without_nulls(child, in_gate=in_gate or key == "gate")
            for key, child in value.items()
            if child is not None or (in_gate and key not in _GATE_FIELDS)
        }
    return [_without_nulls(child, in_gate=in_gate) for child in value] if isinstance(value, list) else value


def _contents(document: dict[str, Any], path: Path) -> dict[str, bytes]:
    encoded, plain = ("data", "stringData") if document["kind"] == "Secret" else ("binaryData", "data")
    try:
        contents = {key: base64.b64decode(text) for key, text in document.get(encoded, {}).items()}
        return contents | {key: text.encode() for key, text in document.get(plain, {}).items()}
    except (binascii.Error, AttributeError, TypeError, ValueError):
        raise InputError(
            f"{path}: the {document['kind']} needs text under {plain} and base64 under {encoded}."
        ) from None
