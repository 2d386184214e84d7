"""Aggregates per-document values with each task's and group's own functions, in document order."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np
from lm_eval.api import metrics
from lm_eval.api.group import Group
from lm_eval.api.task import ConfigurableTask

from evalplane.api.errors import Fault, Reason
from evalplane.runners.contract import Score
from evalplane.runners.lmeval.problems import Problem
from evalplane.runners.lmeval.suites import Suites

RESAMPLES = 1000
TEXT_RESAMPLES = 100
"""As in lm-eval, for the aggregates that read a whole corpus each time."""
_TEXT_AGGREGATES = (metrics.bleu, metrics.chrf, metrics.chrfpp, metrics.ter)

Documents = Sequence[Mapping[int, Any]]
"""For each document, its value by repeat."""


class Aggregator:
    """A key is lm-eval's `metric,filter`, over all suites. `NAME/metric,filter` is that of one task or group."""

    def __init__(self, suites: Suites, wanted: Sequence[str]) -> None:
        self.suites = suites
        self.wanted = wanted
        self.values: dict[str, dict[str, dict[int, dict[int, Any]]]] = defaultdict(lambda: defaultdict(dict))
        """By key, task, document and repeat."""
        nodes = {**suites.tasks, **suites.groups}
        parts = ((key, *key.rpartition("/")[::2]) for key in wanted)
        self.partial = {key: (nodes[name], base) for key, name, base in parts if name in nodes}
        self.aliases: dict[tuple[str, str], list[str]] = defaultdict(list)
        for key, (node, base) in self.partial.items():
            for task in _tasks_under(node):
                self.aliases[task.task_name, base].append(key)

    def expected_keys(self) -> list[str] | None:
        """None if a task's code decides its metrics' names."""
        tasks = self.suites.tasks.values()
        listed = (entry["metric"] for task in tasks for entry in task.config.metric_list or ())
        if any(type(task) is not ConfigurableTask for task in tasks) or any(map(callable, listed)):
            return None
        pairs = [(t.task_name, f"{metric},{f.name}") for t in tasks for f in t._filters for metric in t.aggregation()]
        return list(dict.fromkeys(key for pair in pairs for key in (pair[1], *self.aliases.get(pair, ()))))

    def mean_keys(self) -> list[str]:
        """The keys that every task averages, and that no group weighs other than by size."""
        tasks = self.suites.tasks.values()
        keys = {f"{metric},{f.name}" for t in tasks for f in getattr(t, "_filters", ()) for metric in t.aggregation()}
        if self.suites.checkers.code_eval:  # HumanEval lists a function, whose results are named only once it has run.
            keys |= {key for key in self.wanted if key.startswith("pass@")}
        scopes = {key: (self.suites.roots, key) for key in sorted(keys)}
        scopes |= {key: ([node], base) for key, (node, base) in self.partial.items()}
        return [key for key, (nodes, base) in scopes.items() if all(_averages(node, base) for node in nodes)]

    def lower_keys(self) -> list[str]:
        scopes = {key: (list(self.suites.tasks.values()), key) for key in self.mean_keys()}
        scopes |= {key: (_tasks_under(node), base) for key, (node, base) in self.partial.items()}
        return [key for key, (tasks, base) in scopes.items() if _higher_is_better(tasks, base) is False]

    def needed(self, problems: Iterable[Problem]) -> dict[str, list[str]]:
        """The ids behind each wanted key, and of each task in a group that weighs its tasks equally."""
        ids = defaultdict(list)
        for problem in problems:
            ids[problem.task.task_name].append(problem.id)
        every = self.suites.tasks.values()
        parts = {key: [task for task in every if _metric(key) in task.aggregation()] for key in self.wanted}
        parts |= {key: _tasks_under(node) for key, (node, _) in self.partial.items()}
        for group in self.suites.groups.values():
            if not all(each.weight_by_size for each in group.aggregate_metric_list or ()):
                parts |= {task.task_name: [task] for task in _tasks_under(group)}
        return {name: [each for task in tasks for each in ids[task.task_name]] for name, tasks in parts.items()}

    def add(self, problem: Problem, repeat: int, key: str, value: Any) -> dict[str, float]:
        """Keep a value, and give the sample's scores from it: none for a metric that exists only for a corpus."""
        name = problem.task.task_name
        self.values[key][name].setdefault(problem.index, {})[repeat] = value
        averaged = _aggregator(problem.task, key) in (metrics.mean, metrics.nanmean)
        if not (averaged and isinstance(value, Real | np.bool_) and math.isfinite(value)):
            return {}
        return dict.fromkeys((key, *self.aliases.get((name, key), ())), float(value))

    def scores(self) -> dict[str, Score]:
        scopes = {key: (self.suites.roots, key) for key in self.values}
        scopes |= {key: ([node], base) for key, (node, base) in self.partial.items() if base in self.values}
        scores = {}
        for key, (nodes, base) in scopes.items():
            try:
                score = self._score(nodes, base)
            except Exception as error:
                message = f"{key}: the task's aggregation failed: {type(error).__name__}: {str(error)[:500]}"
                raise Fault(Reason.HARNESS_FAILED, message) from error
            if score:
                scores[key] = score
        return scores

    def _score(self, nodes: list[Any], key: str) -> Score | None:
        by_task = self.values[key]
        tasks = [task for node in nodes for task in _tasks_under(node) if task.task_name in by_task]
        if not tasks:
            return None
        data = {task.task_name: [value for _, value in sorted(by_task[task.task_name].items())] for task in tasks}
        value = self._aggregate(nodes, key, data)
        if not math.isfinite(value):
            raise ValueError(f"the result is {value}")
        aggregators = {_aggregator(task, key) for task in tasks}
        interval = None
        each = (item for documents in data.values() for document in documents for item in document.values())
        if aggregators != {metrics.mean} or not math.isclose(value, fmean(each), abs_tol=1e-12):
            count = TEXT_RESAMPLES if aggregators.intersection(_TEXT_AGGREGATES) else RESAMPLES
            interval = _bootstrap(lambda drawn: self._aggregate(nodes, key, drawn), data, count)
        return Score(value, interval, higher_is_better=_higher_is_better(tasks, key))

    def _aggregate(self, nodes: list[Any], key: str, data: Mapping[str, Documents]) -> float:
        results = {
            name: {key: _task_value(self.suites.tasks[name], key, documents), "sample_len": len(documents)}
            for name, documents in data.items()
        }
        return _pooled(nodes, key, results)[0]


def _metric(key: str) -> str:
    return key.rpartition(",")[0]


def _higher_is_better(tasks: Sequence[Any], key: str) -> bool | None:
    said = (task.higher_is_better().get(_metric(key)) for task in tasks)
    return next((each is not False for each in said if each is not None), None)


def _aggregator(task: Any, key: str) -> Callable[[list[Any]], float]:
    return task.aggregation().get(_metric(key), metrics.mean)  # type: ignore[no-any-return]


def _averages(node: Any, key: str) -> bool:
    if not isinstance(node, Group):
        return _aggregator(node, key) in (metrics.mean, metrics.nanmean)
    own = (each for each in node.aggregate_metric_list or () if each.metric == _metric(key))
    by_size = all(each.weight_by_size and each.aggregation == "mean" for each in own)
    return by_size and all(_averages(member, key) for member in node)


def _tasks_under(node: Any) -> list[Any]:
    return list(node.get_all_tasks()) if isinstance(node, Group) else [node]


def _task_value(task: Any, key: str, documents: Documents) -> float:
    by_repeat = defaultdict(list)
    for document in documents:
        for repeat, value in document.items():
            by_repeat[repeat].append(value)
    return fmean(float(_aggregator(task, key)(values)) for values in by_repeat.values())


def _pooled(nodes: list[Any], key: str, results: Mapping[str, Mapping[str, Any]]) -> tuple[float, int]:
    """The value and size of some suites together. Where lm-eval defines no joint value, each weighs by its size."""
    parts = []
    for node in nodes:
        scored = [results[task.task_name] for task in _tasks_under(node) if task.task_name in results]
        if not scored:
            continue
        own = node.aggregate(results) if isinstance(node, Group) else scored[0]
        value = own[key] if key in own else _pooled(list(node), key, results)[0]
        parts.append((value, sum(result["sample_len"] for result in scored)))
    size = sum(size for _, size in parts)
    return parts[0] if len(parts) == 1 else (sum(value * size for value, size in parts) / size, size)


def _bootstrap(
    aggregate: Callable[[Mapping[str, Documents]], float], data: Mapping[str, Documents], count: int
) -> tuple[float, float]:
    """A 95% interval from resampling each task's documents, with their repeats kept together."""
    draws = random.Random(0)
    values = [aggregate({name: draws.choices(docs, k=len(docs)) for name, docs in data.items()}) for _ in range(count)]
    low, high = np.nanquantile(values, [0.025, 0.975], method="weibull")
    return float(low), float(high)
