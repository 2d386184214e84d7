"""Which runs are of one model, and what tells its row from those of its namesakes."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple, TypeVar

from evalplane.api.base import FILE_ANNOTATION, SUITE_LABEL, digest
from evalplane.api.generation import Generation
from evalplane.api.grid import first_words
from evalplane.api.run import EvalRun
from evalplane.planning.plan import RunKey
from evalplane.results.matrix.records import MatrixRow

_SETTINGS = {"temperature", "top_p", "chat", "chat_template_kwargs"}
"""Those that make another model of the same weights. A run with more tokens or another seed replaces the last."""

T = TypeVar("T")


class _Model(NamedTuple):
    namespace: str
    name: str
    series: str | None
    step: int | None
    place: str
    """Where its weights or answers are, unless it was given a name."""
    prompt: str
    settings: str
    run: str = ""
    """Set for a run that has a row to itself."""


def rows_of(runs: Sequence[EvalRun], apart: Collection[str] = ()) -> dict[RunKey, MatrixRow]:
    """The runs of one model share one row. No other run hides a score of those whose UIDs are in `apart`."""
    models = _models(runs)
    scored = {RunKey.of(run): {result.benchmark for result in run.status.results} for run in runs}
    for keys in _grouped(models, lambda key: models[key]._replace(settings="")):
        # Settings that each benchmark needs for itself do not split a row.
        ways = {(benchmark, models[key].settings) for key in keys for benchmark in scored[key]}
        if len(ways) == len({benchmark for benchmark, _ in ways}):
            models.update({key: models[key]._replace(settings="") for key in keys})
    by_key = {RunKey.of(run): run for run in runs}
    for keys in _grouped(models, models.__getitem__):
        for place, key in ((place, key) for place, key in enumerate(keys) if key.uid in apart):
            name = by_key[key].metadata.name
            is_plain = not any(each.subset or each.external for each in by_key[key].status.results)
            rivals = [each for at, each in enumerate(keys) if at > place or each.uid in apart or not is_plain]
            if rivals := [each for each in rivals if each != key and scored[each] & scored[key]]:
                is_shared = any(by_key[each].metadata.name == name for each in rivals)
                models[key] = models[key]._replace(run=name + f" {key.uid[:8]}" * is_shared)
    several_namespaces = len({key.namespace for key in models}) > 1
    rows: dict[_Model, MatrixRow] = {}
    taken: set[str] = set()
    for namesakes in _grouped(dict.fromkeys(models.values()), lambda model: model[:2]):
        for model in namesakes:
            prefix = f"{model.namespace}/" * several_namespaces
            name = prefix + model.name + (f" ({which})" if (which := _which(model, namesakes)) else "")
            name += f" {digest(list(model), 4)}" * (name in taken)
            taken.add(name)
            rows[model] = MatrixRow(name=name, series=model.series and prefix + model.series, step=model.step)
    return {key: rows[model] for key, model in models.items()}


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _models(runs: Sequence[EvalRun]) -> dict[RunKey, _Model]:
    models: dict[RunKey, _Model] = {}
    by_run_name: dict[tuple[str, str | None], _Model] = {}
    for run in runs:
        key, spec = RunKey.of(run), run.spec.model
        name = run.status.model or spec.display_name
        model = _Model(key.namespace, name, spec.series, spec.step, _place(run), *_way_of_asking(run))
        if earlier := by_run_name.get((key.namespace, spec.run)):
            model = model._replace(
                place=earlier.place if name == earlier.name else "",
                prompt=model.prompt or earlier.prompt,
                settings=model.settings or earlier.settings,
            )
            model = model if spec.series else model._replace(series=earlier.series, step=earlier.step)
        models[key] = by_run_name[key.namespace, run.metadata.name] = model
    # A run that does not say its step is of the one checkpoint that it can be.
    for keys in _grouped(models, lambda key: models[key]._replace(series=None, step=None)):
        if len(checkpoints := {models[key] for key in keys if models[key].series}) == 1:
            models.update(dict.fromkeys(keys, checkpoints.pop()))
    return models


def _place(run: EvalRun) -> str:
    """A name that someone chose stands for whatever has it now. One taken from a path or an address does not."""
    spec = run.spec.model
    if uploaded := (run.metadata.annotations or {}).get(FILE_ANNOTATION):
        return uploaded
    parts: list[str | None] = []
    if spec.source:
        parts = [spec.source, spec.revision, spec.adapter, spec.adapter_revision]
    elif spec.endpoint:
        parts = [spec.endpoint.url.rstrip("/").partition("://")[2].partition("?")[0]]
    elif file := spec.file:
        stored = file.config_map or file.pvc
        parts = [file.path, file.url and file.url.partition("?")[0], *(dict(stored).values() if stored else ())]
    taken_from_it = spec.name in (None, spec.model_copy(update={"name": None}).display_name) or any(
        part and part.endswith(f"/{spec.name}") for part in parts
    )
    return " ".join(filter(None, parts)) if taken_from_it else ""


def _way_of_asking(run: EvalRun) -> tuple[str, str]:
    """Its prompt and its settings. A suite's replace its last."""
    if SUITE_LABEL in (run.metadata.labels or {}):
        return "", ""
    asked = run.spec.generation or Generation()
    prompt = ", ".join(first_words(text) for text in (asked.system_prompt, asked.prompt_template) if text)
    settings = asked.model_dump(include=_SETTINGS, exclude_none=True)
    return prompt, ", ".join(f"{name} {json.dumps(value, sort_keys=True)}" for name, value in settings.items())


def _which(model: _Model, namesakes: Sequence[_Model]) -> str:
    """Only what it takes to tell a model from its namesakes."""
    words = []
    if model.series and len({(each.series, each.step) for each in namesakes}) > 1:
        words += [model.series] * (len({each.series for each in namesakes if each.series}) > 1 or model.step is None)
        words += [f"step {model.step}"] * (model.step is not None)
    alike = [each for each in namesakes if (each.series, each.step) == (model.series, model.step)]
    for field in ("place", "prompt", "settings", "run"):
        own, texts = getattr(model, field), {getattr(each, field) for each in alike}
        if len(texts) > 1:
            words.append(_own_part(own, texts) if field == "place" else own)
        alike = [each for each in alike if getattr(each, field) == own]
    return ", ".join(filter(None, words))


def _own_part(place: str, places: Collection[str]) -> str:
    """Without the folders that all begin or end with: `lr-low` of /runs/lr-low/checkpoint-500."""
    split = [re.split(r"(?=[/@ ])", each) for each in places if each]
    start = _shared_length(split)
    end = _shared_length([each[start:][::-1] for each in split])
    parts = re.split(r"(?=[/@ ])", place)
    return "".join(parts[start : len(parts) - end]).strip("/@ ")


def _shared_length(lists: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*lists, strict=False))))
