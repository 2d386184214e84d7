"""The result files of lm-eval, lighteval and evalscope, old and new, as a tree of tasks."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evalplane.api.benchmark import Direction
from evalplane.api.directions import known_direction
from evalplane.scoring.intervals import Interval, Z, wilson

_NOT_METRICS = {"alias", "name", "sample_len", "sample_count", "samples"}
_LM_EVAL_KEYS = {"versions", "configs", "n-shot", "n-samples", "higher_is_better", "group_subtasks", "lm_eval_version"}


@dataclass(frozen=True)
class ReportedMetric:
    value: float
    count: int = 0
    stderr: float | None = None
    higher_is_better: bool | None = None
    """None where the file does not say."""

    @property
    def direction(self) -> Direction | None:
        return None if self.higher_is_better is None else "higher" if self.higher_is_better else "lower"

    @property
    def interval(self) -> Interval | None:
        if self.stderr is None:
            return None
        # This is the standard error of 0/1 scores, for which Wilson's interval holds at 0 and 1 too.
        variance = self.value * (1 - self.value)
        if self.count > 1 and variance >= 0 and math.isclose(self.stderr, math.sqrt(variance / (self.count - 1))):
            return wilson(self.value, self.count)
        return (self.value - Z * self.stderr, self.value + Z * self.stderr) if self.stderr else None


@dataclass(frozen=True)
class ReportedTask:
    name: str
    figures: Mapping[str, ReportedMetric]
    count: int = 0
    parts: list["ReportedTask"] = field(default_factory=list)
    settings: object = None
    """What the file says of how it was measured."""
    first: str | None = None
    """The metric that the file lists first, even if it has no number."""

    def walk(self) -> list["ReportedTask"]:
        return [self, *(each for part in self.parts for each in part.walk())]


@dataclass(frozen=True)
class HarnessReport:
    harness: str
    tasks: list[ReportedTask]
    limit: int | None = None
    errors: int = 0


def read_report(document: Mapping[str, Any]) -> HarnessReport | None:
    """None if it is no result file. A file of the wrong shape raises one of Python's usual errors."""
    if isinstance(document.get("results"), dict) and "config_general" in document:
        return _lighteval(document)
    if isinstance(document.get("results"), dict):
        return _lm_eval(document)
    if isinstance(document.get("metrics"), list) and "dataset_name" in document:
        return _evalscope(document)
    return None


def other_harness(document: Mapping[str, Any]) -> str | None:
    """The name of a harness whose result file this is, and which is not read."""
    if "evalId" in document and "results" in document:
        return "promptfoo"
    return None


def has_no_author(document: Mapping[str, Any]) -> bool:
    """Whether it has lm-eval's `results`, and nothing else to show that lm-eval wrote it."""
    if not isinstance(results := document.get("results"), dict) or document.keys() & {*_LM_EVAL_KEYS, "config_general"}:
        return False
    return not any(key == "alias" or "," in key for row in results.values() for key in row)


def _lighteval(document: Mapping[str, Any]) -> HarnessReport:
    """A task's key is [suite|]name|shots. `all` averages the tasks, and NAME:_average the tasks NAME:SUBSET."""
    configs = document.get("config_tasks") or {}

    def task(key: str, row: Mapping[str, Any]) -> ReportedTask:
        stem, _, shots = key.rpartition("|") if "|" in key else (key, "", "")
        config = configs.get(key) or configs.get(stem) or {}
        count = max(0, int(config.get("effective_num_docs") or 0))
        directions: dict[str, bool] = {}
        for metric in config.get("metrics") or config.get("metric") or ():
            if isinstance(metric, dict) and (higher := metric.get("higher_is_better")) is not None:
                directions |= higher if isinstance(higher, dict) else {str(metric.get("metric_name")): higher}
        figures = {
            name: ReportedMetric(
                value, count, error if _is_number(error := row.get(f"{name}_stderr")) else None, directions.get(name)
            )
            for name, value in row.items()
            if not name.endswith("_stderr") and _is_number(value)
        }
        settings = [(document.get("versions") or {}).get(key), shots]
        return ReportedTask(stem.rpartition("|")[2], figures, count, settings=settings, first=_first_metric(row))

    found = [task(key, row) for key, row in document["results"].items() if key != "all"]
    tasks = {each.name: each for each in found}
    if len(tasks) < len(found):
        raise ValueError("it has one task with several settings")
    for average in (each for each in found if each.name.endswith(":_average")):
        del tasks[average.name]
        name = average.name.removesuffix(":_average")
        parts = [tasks.pop(other) for other in list(tasks) if other.startswith(f"{name}:")]
        tasks[name] = replace(average, name=name, count=sum(part.count for part in parts), parts=parts)
    limit = document["config_general"].get("max_samples")
    return HarnessReport("lighteval", list(tasks.values()), int(limit) if limit else None)


def _lm_eval(document: Mapping[str, Any]) -> HarnessReport:
    results = {**(document.get("groups") or {}), **document["results"]}
    children = document.get("group_subtasks") or {}

    def task(name: str) -> ReportedTask:
        row, parts = results.get(name, {}), [task(child) for child in children.get(name, ())]
        size = (document.get("n-samples") or {}).get(name, {}).get("effective")
        count = int(row.get("sample_len") or size or sum(part.count for part in parts))
        directions = (document.get("higher_is_better") or {}).get(name) or {}
        figures = {}
        for key, value in row.items():
            metric, comma, filter_name = key.partition(",")
            if key not in _NOT_METRICS and not metric.endswith("_stderr") and _is_number(value):
                stderr = row.get(f"{metric}_stderr{comma}{filter_name}")
                figures[key] = ReportedMetric(
                    value,
                    (row.get("sample_count") or {}).get(key, count),
                    stderr if _is_number(stderr) else None,
                    False if known_direction(metric) else directions.get(metric),
                )
        shots = (document.get("n-shot") or {}).get(name, config.get("num_fewshot"))
        return ReportedTask(
            name, figures, count, parts, [(document.get("versions") or {}).get(name), shots], _first_metric(row)
        )

    config = document.get("config") or {}
    inner = {child for names in children.values() for child in names}
    tasks = [task(name) for name in results if name not in inner]
    limit = config.get("limit")
    if limit and limit < 1:  # A share of each task.
        limit = max(1, *(each.count for root in tasks for each in root.walk() if not each.parts))
    return HarnessReport(f"lm-eval {document.get('lm_eval_version', '')}".strip(), tasks, int(limit) if limit else None)


def _evalscope(document: Mapping[str, Any]) -> HarnessReport:
    headline = document.get("primary_metric_identity")
    metrics = sorted(document["metrics"], key=lambda metric: headline is None or metric.get("identity") != headline)
    figures: dict[str, ReportedMetric] = {}
    subsets: dict[str, dict[str, ReportedMetric]] = {}
    for metric in (metric for metric in metrics if _is_number(metric["score"])):
        key = _evalscope_key(metric)
        direction = (metric.get("semantics") or {}).get("direction")
        higher = "lower" not in direction if direction else None
        figures[key] = ReportedMetric(metric["score"], int(metric.get("num") or 0), None, higher)
        for subset in (subset for category in metric.get("categories", ()) for subset in category.get("subsets", ())):
            if _is_number(subset["score"]):
                subsets.setdefault(str(subset["name"]), {})[key] = ReportedMetric(
                    subset["score"], int(subset.get("num") or 0)
                )
    parts = [ReportedTask(name, its, _largest(its)) for name, its in subsets.items()]
    errors = (document.get("execution_summary") or {}).get("errored", 0)
    return HarnessReport(
        "evalscope",
        [ReportedTask(str(document["dataset_name"]), figures, _largest(figures), parts)],
        errors=int(errors),
    )


def _evalscope_key(metric: Mapping[str, Any]) -> str:
    if "identity" not in metric:
        return str(metric["name"])
    identity = metric["identity"]
    axes = ",".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in identity.get("dimensions", {}).items())
    return f"{identity['name']}:{identity['aggregation']}" + (f"[{axes}]" if axes else "")


def _first_metric(row: Mapping[str, Any]) -> str | None:
    return next((key for key in row if key.strip() and key not in _NOT_METRICS and "_stderr" not in key), None)


def _largest(figures: Mapping[str, ReportedMetric]) -> int:
    return max((figure.count for figure in figures.values()), default=0)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
