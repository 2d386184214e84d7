"""From the arguments of `evalplane rescore` to a run that scores an earlier one's stored answers."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalplane.api.base import API_VERSION
from evalplane.api.benchmark import Benchmark, BenchmarkSpec
from evalplane.api.benchmark_collections import with_members
from evalplane.api.documents import dump_yaml, validate
from evalplane.api.errors import InputError
from evalplane.api.judged import EXTRA_KEYS, is_calibration
from evalplane.api.manifests import ManifestSet
from evalplane.api.packs import is_pack, load_pack
from evalplane.api.rubric import Rubric
from evalplane.api.scorers import ScorerSettings
from evalplane.api.tasks import is_task
from evalplane.planning.plan import Plan, PlannedBenchmark
from evalplane.planning.resolve import BUILT_IN
from evalplane.planning.rubrics import OWN_FILE, own_rubrics
from evalplane.sdk.assignments import read_assignment
from evalplane.sdk.backend import Backend
from evalplane.sdk.compose import Document, RunArguments, benchmark_name, compose
from evalplane.sdk.file_benchmark import FileOptions, add_file_benchmark, columns_used, is_data, read_rubric, scoring
from evalplane.sdk.grid import GridArguments, Runs
from evalplane.sdk.score_flags import OwnMetrics

log = logging.getLogger(__name__)

_KEPT = {"sample", "max_error_rate", "allow_unsandboxed", "allow_unanswered", "export", "budget", "pods"}
"""Of the earlier run's spec. Its generation settings and its judge come with `model.run`."""
_ADDRESS = {"provider", "credentials_ref", "headers", "query"}


def compose_rescore(
    backend: Backend, name: str, arguments: RunArguments, own: GridArguments, given: ManifestSet
) -> tuple[Runs, ManifestSet]:
    """`own.benchmarks` take the place of the run's own."""
    earlier = backend.frozen_plan(backend.get(name))
    if earlier is None or earlier.model.external:
        why = "its scores were made elsewhere" if earlier else "it never started"
        raise InputError(f"{name} has no stored answers: {why}.")
    if given.runs or given.suites:
        raise InputError("-f: the run is described already. Give only Benchmarks, Rubrics, ConfigMaps and Secrets.")
    names = _add_benchmarks(backend, earlier, arguments, own, given)
    if given.functions and arguments.cluster:
        raise InputError("A function lives in this process, and a cluster needs it in a file. Name it as FILE.py:NAME.")
    spec = earlier.spec.model_dump(mode="json", include=_KEPT, exclude_none=True, exclude_defaults=True)
    spec |= {"model": {"run": name}, "storedOnly": True, "benchmarks": _entries(earlier, names, own, given)}
    if judge := _judge(earlier, arguments):
        spec["judge"] = judge
    elif own.rubric and not (arguments.judge or arguments.cluster or earlier.spec.judge):
        raise InputError("--rubric: name the model that grades by it, with --judge.")
    metadata = {"generateName": earlier.name, "namespace": earlier.namespace}
    document = {"apiVersion": API_VERSION, "kind": "EvalRun", "metadata": metadata, "spec": spec}
    runs, _ = compose(replace(arguments, encoding=None), replace(given, runs=[(document, Path("the command line"))]))
    return [(run, "") for run, _ in runs], given


def _add_benchmarks(
    backend: Backend, earlier: Plan, arguments: RunArguments, own: GridArguments, given: ManifestSet
) -> list[str]:
    flag = next(
        (name for name in ("input", "expect", "sheet") if getattr(own, name)), arguments.encoding and "encoding"
    )
    if flag and not any(map(is_data, own.benchmarks)):
        raise InputError(f"--{flag}: it is for a file of rows. Name the file after the run.")
    options = FileOptions(own.input, own.expect, own.score, own.rubric, arguments.encoding, own.sheet, None)
    files = [add_file_benchmark(each, options, given) for each in own.benchmarks if is_data(each)]
    others = [benchmark_name(each, given) for each in with_members([b for b in own.benchmarks if not is_data(b)])]
    if not own.benchmarks:
        others = [each.name for each in earlier.benchmarks]
    planned = {each.name: each for each in earlier.benchmarks if not arguments.cluster}  # A cluster has its own.
    for name in others:
        if name in planned and name not in given.benchmarks:
            _add_again(planned[name], given)
        if own.score or own.rubric:
            _change_scoring(name, backend, own, given, cluster=arguments.cluster)
        if name in planned:
            _add_rubrics(planned[name], given)
    return [*files, *others]


def _add_again(planned: PlannedBenchmark, given: ManifestSet) -> None:
    """A pack as it is now, and else the benchmark as the run had it. A built-in one needs no adding."""
    origin = Path(planned.origin)
    is_still_there = origin.name == "benchmark.yaml" and is_pack(origin.parent)
    if is_still_there and (pack := load_pack(origin.parent)).metadata.name == planned.name:
        given.add_benchmark(pack, origin)
    elif planned.origin != BUILT_IN:
        if origin.name == "benchmark.yaml":
            log.info("%s is not here, so the pack is taken as the run had it. Name another after the run.", origin)
        given.benchmarks[planned.name] = (_benchmark(planned.name, _fields(planned.spec)), origin)


def _add_rubrics(planned: PlannedBenchmark, given: ManifestSet) -> None:
    """Those that came in manifests of their own."""
    in_pack = own_rubrics(given.benchmarks[planned.name][0].spec) if planned.name in given.benchmarks else {}
    for name, spec in (planned.rubrics or {}).items():
        if name not in in_pack:
            given.rubrics.setdefault(name, Rubric.model_validate({"metadata": {"name": name}, "spec": spec}))


def _change_scoring(name: str, backend: Backend, own: GridArguments, given: ManifestSet, *, cluster: bool) -> None:
    if name in given.benchmarks:
        spec = given.benchmarks[name][0].spec
    elif cluster:
        raise InputError(
            f"--score and --rubric would change the Benchmark {name} for all who use it. To do that, name its file "
            "or pack after the run."
        )
    elif is_task(name):
        raise InputError(f"{name}: with --score or --rubric, name no task after the run. Its own are taken.")
    elif (entry := backend.catalogue().get(name)) is None:
        return  # Planning says which name is wrong.
    else:
        spec = entry.spec
    metrics = OwnMetrics(given.functions)
    metrics.add(own.score)
    has_own_rows = spec.runner == "judge" and not is_calibration(spec)
    fields = (_replaced if has_own_rows else _added)(name, _fields(spec), metrics, own.rubric)
    # No pack holds this, so a later rescore must take it from the plan.
    given.benchmarks[name] = (_benchmark(name, fields), Path("the command line"))


def _replaced(name: str, fields: Document, metrics: OwnMetrics, rubric: str | None) -> Document:
    """As `run` would score a file, so that the two are of one version."""
    new = scoring(metrics, rubric, name)
    dropped = {"rubric", "extraMetrics", *(() if "agent" in fields else ["runsCode"])}  # Its tools may be code too.
    kept = {field: value for field, value in fields.items() if field not in dropped}
    files = {file: text for file, text in fields.get("files", {}).items() if file != OWN_FILE} | new.get("files", {})
    unused = {f"--column={column}=" for column in columns_used(metrics)}
    arguments = [each for each in fields.get("extraArgs", ()) if each not in unused]
    return kept | new | {"files": files or None, "extraArgs": arguments or None}


def _added(name: str, fields: Document, metrics: OwnMetrics, rubric: str | None) -> Document:
    """A harness keeps its own metrics."""
    extras, files = list(fields.get("extraMetrics", ())), fields.get("files", {}) | metrics.files
    for metric in metrics.metrics:
        if metric["key"] in EXTRA_KEYS:
            extras.append(metric["key"])
        elif all(field.alias not in metric for field in ScorerSettings.model_fields.values()):
            raise InputError(
                f"--score {metric['key']}: {name} is scored by the {fields['runner']} runner. It can be given a judged "
                "metric, a function, or a scorer with a setting, such as regex:PATTERN or number:0."
            )
    if rubric:
        rubrics = own_rubrics(BenchmarkSpec.model_validate(fields)) | {"rubric": read_rubric(rubric, "rubric").spec}
        written = (Rubric.model_validate({"metadata": {"name": key}, "spec": spec}) for key, spec in rubrics.items())
        files[OWN_FILE] = "---\n".join(dump_yaml(each.as_written()) for each in written)
        extras.append("rubric")
    return fields | {
        "metrics": list({each["key"]: each for each in (*fields.get("metrics", ()), *metrics.metrics)}.values()),
        "extraMetrics": list(dict.fromkeys(extras)) or None,
        "files": files or None,
        "runsCode": fields.get("runsCode", False) or any("python" in metric for metric in metrics.metrics),
    }


def _fields(spec: BenchmarkSpec) -> Document:
    return spec.model_dump(mode="json", exclude_none=True, exclude_unset=True)


def _benchmark(name: str, fields: Document) -> Benchmark:
    spec = {field: value for field, value in fields.items() if value is not None}
    return validate(Benchmark, {"metadata": {"name": name}, "spec": spec}, "the command line")


def _entries(earlier: Plan, names: list[str], own: GridArguments, given: ManifestSet) -> list[Document]:
    """With the earlier run's limits and other settings. One benchmark in place of one takes them under any name."""
    replaced = {"rubric", "extra_metrics"} if own.score or own.rubric else set()
    entries = {}
    for ref in earlier.spec.benchmarks:
        task = {"task"} if ref.name in given.benchmarks or ref.name not in names else set()
        entries[ref.name] = ref.model_dump(mode="json", exclude=replaced | task, exclude_none=True)
    if len(entries) == len(names) == 1:
        entries = dict(zip(names, entries.values(), strict=True))
    return [entries.get(name, {}) | {"name": name} for name in names]


def _judge(earlier: Plan, arguments: RunArguments) -> Document | None:
    """What the judge's flags are put on. A key never goes with a new address."""
    judge, endpoint = earlier.spec.judge, earlier.model.endpoint
    how: dict[str, Any] = {"mode": "json", "exclude_none": True, "exclude_defaults": True}
    if arguments.judge_endpoint or arguments.judge_provider:
        return {"model": judge.model} if judge else None
    if arguments.judge and judge and arguments.judge != judge.model:
        return judge.model_dump(include={"endpoint", *_ADDRESS}, **how)
    if arguments.judge and endpoint and not judge:
        return endpoint.model_dump(include=_ADDRESS, **how) | {"endpoint": endpoint.url}
    is_set = any(read_assignment(each)[0].startswith("spec.judge.") for each in arguments.assignments)
    return judge.model_dump(**how) if judge and (is_set or arguments.judge or arguments.judge_credentials) else None
