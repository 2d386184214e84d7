"""The Benchmark that a file of labels stands for."""

import json
from pathlib import Path

from evalplane.api.base import resource_name
from evalplane.api.benchmark import Benchmark
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.judged import CALIBRATION
from evalplane.api.manifests import ManifestSet
from evalplane.api.packs import is_pack
from evalplane.api.rubric import Rubric
from evalplane.authoring.labelled_run import LabelledSet


def add_labelled_set(labelled: LabelledSet, run: str, folder: Path) -> tuple[ManifestSet, str]:
    """As `add_calibration`. The rows are written to `folder`, which must last until the run has ended."""
    file = folder / f"{run}.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in labelled.rows))
    given = ManifestSet()
    rubric = {"metadata": {"name": labelled.rubric_name}, "spec": labelled.rubric}
    given.rubrics[labelled.rubric_name] = Rubric.model_validate(rubric)
    return given, _add_benchmark(given, file, labelled.rubric_name, [], None)


def add_calibration(
    labels: Path, rubric: str | None, flags: list[str], encoding: str | None = None
) -> tuple[ManifestSet, str]:
    """Manifests with the calibration and its Rubric, and the calibration's name."""
    given = ManifestSet()
    if is_pack(labels):
        if rubric or flags or encoding:
            raise InputError(f"{labels}: a pack says its rubric, columns and encoding itself, in benchmark.yaml.")
        return given, given.add_pack(labels)
    if not labels.is_file():
        raise InputError(f"{labels}: give a file of labelled rows, a pack's folder, or a run that has labels.")
    if rubric and (rubric.endswith((".yaml", ".yml", ".json")) or Path(rubric).is_file()):
        given.read(Path(rubric))
        if len(given.rubrics) != 1:
            raise InputError(f"--rubric: {rubric} needs to hold exactly one Rubric.")
        (rubric,) = given.rubrics
    return given, _add_benchmark(given, labels, rubric, flags, encoding)


def _add_benchmark(given: ManifestSet, labels: Path, rubric: str | None, flags: list[str], encoding: str | None) -> str:
    name = "-".join(dict.fromkeys(filter(None, (CALIBRATION, resource_name(labels.stem[:40])))))
    data = {"path": str(labels.resolve()), "encoding": encoding}
    spec = {"runner": "judge", "suites": [CALIBRATION], "category": "judges", "data": data}
    document = {"metadata": {"name": name}, "spec": spec | {"rubric": rubric, "extraArgs": flags or None}}
    given.benchmarks[name] = validate(Benchmark, document, "the command line"), labels
    return name
