"""From the arguments of `evalplane run` to EvalRuns."""

import copy
import hashlib
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalplane.api.base import API_VERSION, resource_name, user_path
from evalplane.api.benchmark_collections import entry_for, with_members
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.manifests import ManifestSet, anchored, read_gate
from evalplane.api.packs import is_pack
from evalplane.api.run import EvalRun
from evalplane.api.scorers import IN_MEMORY, split_function
from evalplane.api.suite import EvalSuite, run_labels
from evalplane.api.tasks import is_task
from evalplane.planning.checkpoints import has_wildcard
from evalplane.sdk.assignments import Assignment, parts_of, read_assignment
from evalplane.sdk.export import LogTo, with_destinations
from evalplane.sdk.hosted import add_default_address
from evalplane.sdk.task_file import add_task_file, is_task_file
from evalplane.serving.checkpoints import adapter_base, is_adapter

Document = dict[str, Any]

_SERVED_ALIKE = {
    "endpoint": ("maxConcurrency", "requestTimeout"),
    "source": ("maxConcurrency", "requestTimeout", "gpus", "replicas", "server", "pool", "credentialsRef"),
}


@dataclass(frozen=True)
class RunArguments:
    benchmarks: Sequence[str] = ()
    files: Sequence[Path] = ()
    suite: EvalSuite | None = None
    cluster: bool = False
    model: str | None = None
    name: str | None = None
    namespace: str | None = None
    endpoint: str | None = None
    credentials: str | None = None
    revision: str | None = None
    recorded: Path | None = None
    external: bool = False
    limit: int | None = None
    num_fewshot: int | None = None
    replicas: int | None = None
    baseline: str | None = None
    gate: Path | None = None
    assignments: Sequence[Assignment] = ()
    judge: str | None = None
    judge_endpoint: str | None = None
    judge_credentials: str | None = None
    sample: int | None = None
    encoding: str | None = None
    log_to: Sequence[LogTo] | None = None
    provider: str | None = None
    judge_provider: str | None = None
    reasoning_effort: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    repeats: int | None = None
    batch: bool = False
    baseline_model: str | None = None
    max_steps: int | None = None
    pass_at: int | str | Sequence[int] | None = None


def compose(arguments: RunArguments, given: ManifestSet | None = None) -> tuple[list[tuple[EvalRun, str]], ManifestSet]:
    """The runs, each with where it was written, and all else that the files held."""
    if arguments.limit is not None and arguments.sample is not None:
        raise InputError("--limit takes the first problems, and --sample takes random ones. Give one of them.")
    if arguments.baseline and arguments.baseline_model:
        raise InputError("--baseline names an earlier run, and --baseline-model a model to score. Give one of them.")
    given = given or ManifestSet()
    for path in arguments.files:
        given.read(path)
    names = [benchmark_name(text, given) for text in with_members(arguments.benchmarks)]
    written = [(document, path.parent, str(path)) for document, path in given.runs]
    for suite, path in given.suites:
        written += [(document, path.parent, str(path)) for document in _runs_of(suite, arguments)]
    if live := arguments.suite:
        written += [(document, Path(), f"The EvalSuite {live.metadata.name}") for document in _runs_of(live, arguments)]
    if len(written) > 1 and arguments.name:
        raise InputError("--name: there are several runs, which cannot share one name.")
    if written:
        return [(_run(each, names, arguments, folder, origin), origin) for each, folder, origin in written], given
    if not (names := names or list(given.benchmarks)):
        raise InputError(
            "Name a benchmark or a pack's folder, or give a manifest with an EvalRun or EvalSuite with -f."
        )
    if not (arguments.model or arguments.recorded or arguments.assignments):
        raise InputError("Name the model with -m: a hub name, a folder, run:NAME, or with --endpoint its served name.")
    document = {"apiVersion": API_VERSION, "kind": "EvalRun"}
    return [(_run(document, names, arguments, Path(), "the command line"), "")], given


def _runs_of(suite: EvalSuite, arguments: RunArguments) -> Iterator[Document]:
    """A run for each model. On a cluster only the operator's runs count as the suite's, so these only borrow."""
    name, specs = suite.metadata.name, suite.spec.run_specs()
    if _model(arguments):
        specs = {"": suite.as_written()["spec"]["template"]}
    for model, shared in specs.items():
        spec = copy.deepcopy(shared)
        if arguments.cluster:
            spec["export"] = False
            spec.pop("destinations", None)
            if _at(spec, "baseline", "lastPassed"):
                spec["baseline"] = {"suite": name}
        metadata = {
            "generateName": f"{name}-{model}",
            "namespace": suite.metadata.namespace,
            "labels": run_labels(None if arguments.cluster else name, model),
        }
        yield {"apiVersion": API_VERSION, "kind": "EvalRun", "metadata": metadata, "spec": spec}


def benchmark_name(text: str, given: ManifestSet) -> str:
    path = user_path(text)
    if is_pack(path) or (path.name == "benchmark.yaml" and is_pack(path := path.parent)):
        return given.add_pack(path)
    if is_task_file(text):
        return add_task_file(text, given)
    if is_task(text):
        return text
    if text.endswith(".py") and path.is_file():
        raise InputError(f"{text}: write inspect:{text} for an Inspect task, or name it with --tools or --score.")
    if text.endswith((".yaml", ".yml")):
        raise InputError(f"{text}: give a manifest with -f, or a pack by its folder.")
    if _looks_like_path(text) or ("/" in text and path.exists()):
        raise InputError(f"{text}: this is not a pack: it has no benchmark.yaml.")
    return resource_name(text) or text


def _run(document: Document, names: Sequence[str], arguments: RunArguments, folder: Path, origin: str) -> EvalRun:
    document.pop("status", None)
    _anchor_models(document, folder)
    for path, value in _settings(document, names, arguments):
        _assign(document, path, value)
    _anchor_models(document, Path())
    for assignment in arguments.assignments:
        _assign(document, *read_assignment(assignment))
    if arguments.provider:
        add_default_address(_at(document, "spec", "model", "endpoint"), "url", "--endpoint", cluster=arguments.cluster)
    if arguments.judge:
        _share_endpoint(_at(document, "spec", "model", "endpoint"), _at(document, "spec", "judge"))
    if arguments.judge_provider:
        add_default_address(_at(document, "spec", "judge"), "endpoint", "--judge-endpoint", cluster=arguments.cluster)
    if arguments.baseline_model and isinstance(assigned := _at(document, "spec", "baseline", "model"), dict):
        model = _baseline_model(arguments.baseline_model, _at(document, "spec", "model") or {})
        _assign(document, "spec.baseline.model", model | assigned)
    for model in _anchor_models(document, Path()):
        if "source" not in model and _is_adapter_folder(model.get("adapter")):
            model["source"] = adapter_base(Path(model["adapter"]))
    if _at(document, "metadata", "name") is None:
        _assign(document, "metadata.name", "unnamed")
        shown = validate(EvalRun, document, origin).spec.model.display_name.rpartition("/")[2]
        stem = resource_name(str(_at(document, "metadata", "generateName") or shown)[:40]) or "run"
        _assign(document, "metadata.name", f"{stem}-{secrets.token_hex(3)}")
    run = validate(EvalRun, document, origin)
    return with_destinations(run, arguments.log_to or (), folder, cluster=arguments.cluster)


def _settings(document: Document, names: Sequence[str], arguments: RunArguments) -> list[tuple[str, Any]]:
    """The fields that the flags stand for."""
    model = _model(arguments)
    benchmarks = [entry_for(name, arguments.benchmarks) for name in names] or _at(document, "spec", "benchmarks")
    has_endpoint = "endpoint" in (model or _at(document, "spec", "model") or ()) or arguments.endpoint
    if not has_endpoint and (arguments.provider or arguments.reasoning_effort or arguments.batch):
        raise InputError("--provider, --reasoning-effort and --batch are for an endpoint: give -m with --provider.")
    if arguments.encoding and not _at(model or _at(document, "spec", "model"), "recorded"):
        raise InputError("--encoding: it is that of the --recorded file. For a benchmark's rows, set data.encoding.")
    settings: list[tuple[str, Any]] = [
        ("metadata.name", arguments.name),
        ("metadata.namespace", arguments.namespace),
        ("spec.benchmarks", benchmarks),
        ("spec.sample", arguments.sample),
        ("spec.model", model),
        ("spec.model.endpoint.url", arguments.endpoint),
        ("spec.model.endpoint.provider", arguments.provider),
        ("spec.model.endpoint.reasoningEffort", arguments.reasoning_effort),
        ("spec.model.endpoint.batch", arguments.batch or None),
        ("spec.generation.maxTokens", arguments.max_tokens),
        ("spec.generation.temperature", arguments.temperature),
        ("spec.generation.repeats", arguments.repeats),
        (f"spec.model.{'endpoint.' if has_endpoint else ''}credentialsRef", arguments.credentials),
        ("spec.model.recorded.encoding", arguments.encoding),
        ("spec.model.revision", arguments.revision),
        ("spec.model.replicas", arguments.replicas),
        ("spec.judge.model", arguments.judge),
        ("spec.judge.provider", arguments.judge_provider),
        ("spec.judge.endpoint", arguments.judge_endpoint),
        ("spec.judge.credentialsRef", arguments.judge_credentials),
        ("spec.baseline", arguments.baseline and {"run": arguments.baseline}),
        ("spec.baseline", {"model": {}} if arguments.baseline_model else None),
        ("spec.gate", arguments.gate and read_gate(arguments.gate).model_dump(mode="json", exclude_unset=True)),
    ]
    settings = [(path, value) for path, value in settings if value is not None]
    for index in range(len(benchmarks) if isinstance(benchmarks, list) else 0):
        entry = f"spec.benchmarks.{index}"
        if arguments.limit is not None or arguments.sample is not None:  # Either replaces a manifest's subset.
            settings += [(f"{entry}.limit", arguments.limit), (f"{entry}.sample", None)]
        if arguments.num_fewshot is not None:
            settings.append((f"{entry}.numFewshot", arguments.num_fewshot))
        if arguments.max_steps is not None:
            settings.append((f"{entry}.agent.maxSteps", arguments.max_steps))
        if arguments.pass_at:
            settings.append((f"{entry}.passAt", _whole_numbers(arguments.pass_at)))
    return settings


def _whole_numbers(given: int | str | Sequence[int]) -> list[int]:
    words = str(given).replace(",", " ").split() if isinstance(given, int | str) else list(map(str, given))
    if not all(word.isdecimal() and int(word) for word in words):
        raise InputError("--pass-at: write whole numbers above zero, such as 1,2,4.")
    return sorted(set(map(int, words)))


def _model(arguments: RunArguments) -> Document | None:
    text = arguments.model
    if arguments.external:
        return {"external": {}, "name": text}
    if arguments.recorded:
        return {"recorded": {"path": str(arguments.recorded)}} | ({"name": text} if text else {})
    if text is None:
        return None
    file, function = split_function(text.removeprefix("python:"))
    if text.startswith("python:") or (file.endswith(".py") and not (arguments.endpoint or arguments.provider)):
        if not (text.startswith("python:") and (file.startswith(IN_MEMORY) or user_path(file).is_file())):
            raise InputError(f"-m {text}: write python:FILE.py:FUNCTION, with a file that exists.")
        return {"python": {"path": file, "function": function}}
    if arguments.endpoint or arguments.provider:
        return {"endpoint": {"model": text}}
    if text.startswith("run:"):
        return {"run": text.removeprefix("run:")}
    if text.startswith(("http://", "https://")):
        raise InputError("-m: give an address with --endpoint, and with -m the name that it serves the model under.")
    if has_wildcard(text) and not user_path(text).exists():
        raise InputError(f"{text}: this must be one model. `evalplane sweep` takes all that a wildcard matches.")
    is_hub_name = "://" not in text and not _looks_like_path(text) and not Path(text).exists()
    return {"source": f"hf://{text}" if is_hub_name else text}


def _baseline_model(text: str, model: Document) -> Document:
    """It is served as the run's own model is: at the same endpoint, or with the same settings."""
    if isinstance(endpoint := _at(model, "endpoint"), dict) and "://" not in text and not text.startswith("run:"):
        own: Document = {"endpoint": endpoint | {"model": text}}
    elif text.startswith(("http://", "https://")):
        raise InputError("--baseline-model: give the name that --endpoint serves it under, a hub name or a folder.")
    else:
        own = _model(RunArguments(model=text)) or {}
    alike = next((fields for kind, fields in _SERVED_ALIKE.items() if kind in own and _at(model, kind)), ())
    return own | {field: model[field] for field in alike if field in model}


def _share_endpoint(endpoint: Any, judge: Any) -> None:
    """A judge that has no address is at the model's. Only then does it get the model's key."""
    if isinstance(endpoint, dict) and isinstance(judge, dict) and judge.keys().isdisjoint(("endpoint", "provider")):
        names = ("provider", "credentialsRef", "headers", "query")
        judge.update({name: endpoint[name] for name in names if name in endpoint} | judge, endpoint=endpoint.get("url"))


def _looks_like_path(text: str) -> bool:
    return text.startswith((".", "/", "~"))


def _anchor_models(document: Document, folder: Path) -> list[Document]:
    """The run's model and its baseline's. A source that turns out to be an adapter becomes the adapter.

    Paths are relative to the file that holds them, and a resumed run may start from another folder.
    """
    found = (_at(document, "spec", "model"), _at(document, "spec", "baseline", "model"))
    models = [model for model in found if isinstance(model, dict)]
    for model in models:
        code = _at(model, "python")
        for holder, field in ((model, "source"), (model, "adapter"), (_at(model, "recorded"), "path"), (code, "path")):
            if isinstance(text := _at(holder, field), str) and "://" not in text:
                holder[field] = anchored(text, folder)
        # Edited code is another model, whose answers must not join those of a run that it resumes.
        if isinstance(path := _at(code, "path"), str) and Path(path).is_file():
            code.setdefault("sha256", hashlib.sha256(Path(path).read_bytes()).hexdigest())
        if "adapter" not in model and _is_adapter_folder(model.get("source")):
            model["adapter"] = model.pop("source")
    return models


def _is_adapter_folder(source: object) -> bool:
    return isinstance(source, str) and "://" not in source and is_adapter(Path(source))


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _assign(document: Document, path: str, value: Any) -> None:
    """Set a field by a path such as spec.benchmarks[0].limit. None removes it."""
    *parents, last = parts_of(path)
    holder: Any = document
    try:
        for part in parents:
            holder = holder[int(part)] if isinstance(holder, list) else holder.setdefault(part, {})
        key = int(last) if isinstance(holder, list) else last
        holder[key] = value
        if value is None:
            del holder[key]
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InputError(
            f"{path}: there is no such place to set. A list takes an index, as in benchmarks[0]."
        ) from None
