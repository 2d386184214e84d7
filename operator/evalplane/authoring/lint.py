"""What is wrong with a pack, found before a model is asked."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from evalplane.api.benchmark import Benchmark
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.manifests import ManifestSet
from evalplane.api.packs import is_pack
from evalplane.api.scratch import temporary_folder
from evalplane.authoring.card_checks import check_cards
from evalplane.authoring.estimate import OF_THIS_MACHINE
from evalplane.authoring.findings import LintFinding, error, warning
from evalplane.planning.plan import EXTERNAL
from evalplane.planning.rubrics import find_rubrics
from evalplane.runners.registry import find_runner, load_evaluation
from evalplane.runners.result_builder import ResultBuilder
from evalplane.runners.workspace import make_workspace


def lint(path: Path, *, load: bool, data_dir: Path | None) -> Iterator[LintFinding]:
    """Check a pack, or the Benchmarks in a manifest. With `load`, their runners read them too."""
    given = ManifestSet()
    try:
        given.read(path)
        if not given.benchmarks:
            raise InputError(f"{path}: it holds no pack and no Benchmark.")
    except InputError as fault:
        yield from (error(line) for line in fault.message.splitlines())
        return
    yield from check_benchmarks(given, path, load=load, data_dir=data_dir)


def check_benchmarks(given: ManifestSet, path: Path, *, load: bool, data_dir: Path | None) -> Iterator[LintFinding]:
    """`given` was read from `path`."""
    for file in ("plugin.yaml", "README.md") if is_pack(path) else ():
        if not (path / file).exists():
            yield warning(f"{path}: it has no {file}.")
    for benchmark, origin in given.benchmarks.values():
        for finding in (
            *_of_text(benchmark),
            *check_cards(benchmark.spec),
            *_of_runner(benchmark, given, load, data_dir),
        ):
            yield finding.model_copy(update={"message": f"{origin}: {finding.message}"})


def _of_text(benchmark: Benchmark) -> Iterator[LintFinding]:
    spec = benchmark.spec
    for language in spec.i18n or {}:
        for index, metric in enumerate(spec.metrics):
            if metric.label and language not in (metric.i18n or {}):
                yield warning(f"metrics[{index}].i18n: the label has no {language} translation.")


def _of_runner(benchmark: Benchmark, given: ManifestSet, load: bool, data_dir: Path | None) -> Iterator[LintFinding]:
    spec = benchmark.spec
    if spec.runner == EXTERNAL:
        return
    try:
        find_runner(spec.runner)
    except InputError as fault:
        yield (warning if spec.image else error)(fault.message)
        return
    # Loading would run a pack's own Python, which someone who only checks a pack has not agreed to.
    files = [*(spec.files or {}), *(spec.binary_files or {})]
    if load and any(file.endswith((".py", ".pyc", ".so")) for file in files) and spec.declares_code:
        yield warning("it has code of its own, so its suites and metric keys were not checked.")
    elif load and not (spec.data and (spec.data.pvc or spec.data.config_map)):
        yield from _of_loading(benchmark, given, data_dir)


def _of_loading(benchmark: Benchmark, given: ManifestSet, data_dir: Path | None) -> Iterator[LintFinding]:
    name, spec = benchmark.metadata.name, benchmark.spec
    try:
        with temporary_folder() as folder, redirect_stdout(sys.stderr):
            workspace = make_workspace(name, spec, Path(folder), data_dir)
            workspace = replace(workspace, rubrics=find_rubrics(spec, given.rubric_specs))
            ResultBuilder(name, spec, load_evaluation(workspace).description, 0)
    except Fault as fault:
        if fault.reason in (*OF_THIS_MACHINE, Reason.RUBRIC_NOT_FOUND, Reason.SANDBOX_UNAVAILABLE):
            yield warning(f"its suites and metric keys were not checked. {fault.message}")
        else:
            yield error(fault.message)
    except Exception as raised:
        yield error(f"the harness raised {type(raised).__name__}: {raised}")
