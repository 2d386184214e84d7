"""From the arguments that bring a user's own rows, functions and prompts, to a run for each model and variant."""

import copy
import os
import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from evalplane.api.base import SUITE_MODEL_LABEL, digest, user_path
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.grid import GRID_LABEL, GRID_PLACE_LABEL, MAX_RUNS, Grid, GridVariant, slug
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.data.logs.conversations import has_failed
from evalplane.sdk.assignments import Assignment, read_assignment
from evalplane.sdk.compose import RunArguments, compose
from evalplane.sdk.file_benchmark import FileOptions, add_file_benchmark, add_log_benchmark, is_data
from evalplane.sdk.functions import reference_to
from evalplane.sdk.saving import save
from evalplane.sdk.texts import read_text

Runs = list[tuple[EvalRun, str]]
"""Each with where it was written."""


@dataclass(frozen=True)
class GridArguments:
    benchmarks: Sequence[Any] = ()
    """Names, packs, files of rows, or rows themselves."""
    models: Sequence[str | Callable[..., Any]] = ()
    system: Sequence[str | os.PathLike[str]] = ()
    prompt: Sequence[str | os.PathLike[str]] = ()
    input: str | None = None
    expect: str | None = None
    score: Any = ()
    rubric: str | None = None
    sheet: str | None = None
    save: Path | None = None
    tools: Any = ()

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """From the parameters of `run`, where `model` may be one or several."""
        model = keywords.get("model") or ()
        given = {each.name: keywords[each.name] for each in fields(cls) if keywords.get(each.name)}
        return cls(**given, models=[model] if isinstance(model, str) or callable(model) else model)


def compose_grid(arguments: RunArguments, own: GridArguments, given: ManifestSet) -> tuple[Runs, ManifestSet]:
    """`own` has the benchmarks and the models, `arguments` all that is the same for each run, and `given` the files."""
    arguments, of_suite = _take_grid_from_suite(arguments, own, given)
    grid = of_suite.overridden_by(_grid(own)) if of_suite else _grid(own)
    variants = grid.variants if grid else []
    models = [each if isinstance(each, str) else f"python:{reference_to(each, given.functions)}" for each in own.models]
    arguments = _with_benchmarks(arguments, own, grid, given)
    several = len(models) > 1 or len(variants) > 1 or of_suite is not None
    shared = replace(arguments, name=None) if several else arguments
    bases = [
        each
        for model in models or [""]
        for each in compose(_with_model(shared, model), replace(given, runs=copy.deepcopy(given.runs)))[0]
    ]
    if own.rubric and not arguments.cluster and not all(run.spec.judge or run.spec.model.run for run, _ in bases):
        raise InputError("--rubric: name the model that grades by it, with --judge.")
    if len(models) > 1:
        bases = _told_apart(bases, models)
    runs = [(_varied(run, variant), origin) for run, origin in bases for variant in variants] or bases
    if several:
        runs = _named_as_grid(runs, arguments.name)
    elif variants and not (arguments.name or given.runs):
        runs = [(_renamed(run, f"{_variant_name(run)}-{secrets.token_hex(3)}"), origin) for run, origin in runs]
    if own.save:
        save(own.save, [run for run, _ in (bases if several else runs)], (grid or Grid()) if several else None, given)
    return runs, given


def for_one_variant(arguments: RunArguments, own: GridArguments, given: ManifestSet) -> RunArguments:
    """For a sweep, whose checkpoints are all asked in one way."""
    grid = _grid(own)
    variants = grid.variants if grid else []
    if len(variants) > 1 or own.save:
        raise InputError("A sweep takes one --system and one --prompt, and no --save. Its checkpoints are what varies.")
    settings = [(f"generation.{field}", text) for each in variants for field, text in each.generation.items()]
    return replace(_with_benchmarks(arguments, own, grid, given), assignments=[*settings, *arguments.assignments])


def _with_model(arguments: RunArguments, model: str) -> RunArguments:
    """A function has no address, so beside one, --endpoint is that of the other models and of the judge."""
    if not (model.startswith("python:") and (arguments.endpoint or arguments.provider)):
        return replace(arguments, model=model or None)
    if arguments.judge and not (arguments.judge_endpoint or arguments.judge_provider):
        arguments = replace(
            arguments,
            judge_endpoint=arguments.endpoint,
            judge_provider=arguments.provider,
            judge_credentials=arguments.judge_credentials or arguments.credentials,
        )
    return replace(arguments, model=model, endpoint=None, provider=None, credentials=None)


def _grid(own: GridArguments) -> Grid | None:
    sides = {}
    for flag, values in (("system", own.system), ("prompt", own.prompt)):
        texts = [read_text(value, f"--{flag}") for value in values]
        if len({each.text for each in texts}) < len(texts):
            raise InputError(f"--{flag}: two of the texts are the same. Give each once.")
        uses = Counter(each.name for each in texts)
        if texts:
            sides[flag] = [{"name": n if uses[n] == 1 else f"{n} {digest(t, 4)}", "text": t} for n, t in texts]
    return validate(Grid, sides, "the command line") if sides else None


def _take_grid_from_suite(
    arguments: RunArguments, own: GridArguments, given: ManifestSet
) -> tuple[RunArguments, Grid | None]:
    """It is put together again after the flags, which may replace the suite's models or one side of its grid."""
    suites = [*(suite for suite, _ in given.suites), *filter(None, [arguments.suite])]
    if not any(suite.spec.grid for suite in suites):
        return arguments, None
    if len(suites) + len(given.runs) > 1:
        if own.models or own.system or own.prompt:
            raise InputError("-m, --system and --prompt can change a suite with a grid only when it is given alone.")
        return arguments, None
    [suite] = suites
    without = suite.model_copy(update={"spec": suite.spec.model_copy(update={"grid": None})})
    given.suites = [(without, path) for _, path in given.suites]
    return replace(arguments, suite=arguments.suite and without), suite.spec.grid


def _with_benchmarks(
    arguments: RunArguments, own: GridArguments, grid: Grid | None, given: ManifestSet
) -> RunArguments:
    """With a Benchmark for each file of rows."""
    log = _log_by_itself(arguments, own, given)
    has_rows = log or any(map(is_data, own.benchmarks))
    flag = next((name for name in ("input", "expect", "score", "rubric", "sheet", "tools") if getattr(own, name)), None)
    if flag and not has_rows:
        raise InputError(f"--{flag}: it is for a file of rows, such as questions.csv. A pack has this in its fields.")
    templates = tuple(each.text for each in grid.prompt or ()) if grid else ()
    inherits = given.runs or given.suites or any(str(model).startswith("run:") for model in own.models)
    options = FileOptions(
        own.input,
        own.expect,
        own.score,
        own.rubric,
        arguments.encoding,
        own.sheet,
        templates or (None if inherits else ()),
        own.tools,
        travels=bool(arguments.cluster or own.save),
    )
    if log:
        arguments = _with_log(arguments, log, options, given)
    else:
        names = [add_file_benchmark(each, options, given) if is_data(each) else each for each in own.benchmarks]
        arguments = replace(arguments, benchmarks=names)
    if given.functions and (arguments.cluster or own.save):
        name, place = next(iter(given.functions)), "--save" if own.save else "a cluster"
        raise InputError(f"{name} lives in this process, and {place} needs it in a file. Name it as FILE.py:{name}.")
    encoding = None if has_rows and not arguments.recorded else arguments.encoding
    return replace(arguments, encoding=encoding)


def _log_by_itself(arguments: RunArguments, own: GridArguments, given: ManifestSet) -> Path | None:
    """The recorded file, if there is no other benchmark."""
    if not arguments.recorded or arguments.suite or given.runs or given.suites or given.benchmarks:
        return None
    path = user_path(str(arguments.recorded))
    is_same = (isinstance(each, str) and user_path(each).resolve() == path.resolve() for each in own.benchmarks)
    return path if all(is_same) else None


def _with_log(arguments: RunArguments, log: Path, options: FileOptions, given: ManifestSet) -> RunArguments:
    """The failures that a log records are errors, and the run allows as many."""
    paths = (read_assignment(each)[0] for each in arguments.assignments)
    names_its_answers = any(path.endswith((".answerField", ".answer_field")) for path in paths)
    name, table = add_log_benchmark(log, options, given, as_it_is=names_its_answers)
    total, failed, sheet = len(table.rows), sum(map(has_failed, table.rows)), options.sheet or table.sheet
    taken = min(total, arguments.limit or arguments.sample or total)
    settings: list[Assignment] = [("model.recorded.sheet", sheet)] if sheet else []
    if failed:
        settings.append(("maxErrorRate", (min(failed, taken - 1) + 0.5) / taken))
    return replace(arguments, benchmarks=[name], assignments=[*settings, *arguments.assignments])


def _told_apart(runs: Runs, models: Sequence[str]) -> Runs:
    """Two folders may have one name, as checkpoints of two trainings do. They then go by what was given."""
    if len(set(models)) < len(models):
        raise InputError("-m: a model is named twice.")
    if len({run.spec.model.display_name for run, _ in runs}) >= len(models):
        return runs
    each_model = (model for model in models for _ in range(len(runs) // len(models)))
    named = []
    for (run, origin), name in zip(runs, each_model, strict=True):
        spec = run.spec.model_copy(update={"model": run.spec.model.model_copy(update={"name": name[-120:]})})
        named.append((run.model_copy(update={"spec": spec}), origin))
    return named


def _varied(run: EvalRun, variant: GridVariant) -> EvalRun:
    written, metadata = run.as_written(), run.metadata.document()
    if (labels := metadata.get("labels")) is not None:  # Each variant of a suite has a baseline of its own.
        labels[SUITE_MODEL_LABEL] = variant.label(labels.get(SUITE_MODEL_LABEL, ""))
    varied = written | {"metadata": metadata, "spec": variant.applied_to(written["spec"])}
    return validate(EvalRun, varied, "the command line")


def _named_as_grid(runs: Runs, name: str | None) -> Runs:
    """The same `name` gives the same names again, so that a grid can be resumed."""
    if len(runs) > MAX_RUNS:
        raise InputError(f"The grid has {len(runs)} runs, and the limit is {MAX_RUNS}. Give fewer models or prompts.")
    stem = name or f"{slug(runs[0][0].spec.benchmarks[0].name)[:24].rstrip('-')}-{secrets.token_hex(3)}"
    if len(stem) > 63:
        raise InputError("--name: use at most 63 characters for a grid.")
    parts = [_variant_name(run) for run, _ in runs]
    uses = Counter(parts)
    named = []
    for number, ((run, origin), part) in enumerate(zip(runs, parts, strict=True), 1):
        labels = {GRID_LABEL: stem, GRID_PLACE_LABEL: f"{number}-of-{len(runs)}"}
        named.append((_renamed(run, f"{stem}-{part}" + f"-{number}" * (uses[part] > 1), labels), origin))
    return named


def _variant_name(run: EvalRun) -> str:
    """The end of the model's name, which tells most."""
    return slug(run.spec.model.display_name)[-56:].lstrip("-")


def _renamed(run: EvalRun, name: str, labels: dict[str, str] | None = None) -> EvalRun:
    metadata = run.metadata.document() | {"name": name}
    metadata |= {"labels": (run.metadata.labels or {}) | labels} if labels else {}
    return run.model_copy(update={"metadata": validate(type(run.metadata), metadata, "--name")})
