"""One task's scores, by its own metrics and reducers."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from inspect_ai._eval.task.results import ScorerInfo, eval_results
from inspect_ai._util.registry import registry_info, registry_log_name
from inspect_ai.scorer import SampleScore
from inspect_ai.scorer._reducer.registry import reducer_log_name
from inspect_ai.scorer._scorer import unique_scorer_name

from evalplane.runners.contract import Score
from evalplane.runners.inspect.keys import MEANS, SPREADS, metric_key

RESAMPLES = 200

Marks = Mapping[str, Any]
"""Inspect's SampleScore of one epoch, by scorer."""


class Aggregator:
    def __init__(self, task: Any) -> None:
        self._names: list[str] = []
        for scorer in task.scorer or ():
            self._names.append(unique_scorer_name(scorer, self._names))
        scorers = map(ScorerInfo.from_scorer, task.scorer or ())
        self._scorers = [replace(each, metrics=_without_spreads(each.metrics)) for each in scorers]
        self._only_scorer = self._names[0] if len(self._names) == 1 else None
        self._metrics = task.metrics and _without_spreads(task.metrics)
        self._reducers = task.epochs_reducer
        self._averages = self._reducers is None or "mean" in map(reducer_log_name, self._reducers)
        self._marks: dict[str, dict[int, Marks]] = defaultdict(dict)
        self._values: dict[str, list[float]] = defaultdict(list)
        declared = dict(self._declared())
        self.mean_keys = [key for key, is_mean in declared.items() if is_mean]
        is_plain = all(declared.values()) and [reducer_log_name(each) for each in self._reducers or ()] in (
            [],
            ["mean"],
        )
        self.keys = self.mean_keys if declared and is_plain and not task.headline_metric else None
        """All of them, unless the task's own code decides."""
        self._headline = task.headline_metric

    def add(self, problem: str, repeat: int, logged: Any) -> dict[str, float] | None:
        """Keep an epoch's marks, and give each metric of that epoch alone. None if no scorer could score it."""
        marks = {
            name: SampleScore(
                score=score,
                sample_id=logged.id,
                sample_metadata=logged.metadata,
                scorer=name if name in self._names else None,
            )
            for name, score in (logged.scores or {}).items()
            if not (isinstance(score.value, float) and math.isnan(score.value))
        }
        if not marks:
            return None
        self._marks[problem][repeat] = marks
        values = {}
        with suppress(ArithmeticError, LookupError, ValueError):  # A metric may need more than one sample.
            values = self._figures([marks], None if self._averages else [])
        for key, value in values.items():
            self._values[key].append(value)
        return values

    @property
    def size(self) -> int:
        return sum(map(len, self._marks.values()))

    def scores(self) -> dict[str, Score]:
        """The task's headline comes first. One that is not a number stays, so that no other takes its place."""
        if not self._marks:
            return {}
        figures = self._figures(self._all_marks(sorted(self._marks)), self._reducers, keep_headline=True)
        figures |= {key: fmean(self._values[key]) for key in self.mean_keys if self._values[key]}
        return {key: self._score(key, value) for key, value in figures.items()}

    def _score(self, key: str, value: float) -> Score:
        is_mean = self._values[key] and math.isclose(fmean(self._values[key]), value, abs_tol=1e-9)
        drawn = [] if is_mean else [figures[key] for figures in self._resamples if key in figures]
        if not drawn:
            return Score(value, higher_is_better=True if key.endswith("accuracy") else None)
        low, high = map(float, np.quantile(drawn, [0.025, 0.975], method="weibull"))
        return Score(value, (min(low, value), max(high, value)), True if "accuracy" in key else None)

    @cached_property
    def _resamples(self) -> list[dict[str, float]]:
        """The problems drawn anew, with their epochs kept together."""
        draws, problems, found = random.Random(0), sorted(self._marks), []
        for _ in range(RESAMPLES):
            with suppress(ArithmeticError, LookupError, ValueError):
                drawn = self._all_marks(draws.choices(problems, k=len(problems)), renumber=True)
                found.append(self._figures(drawn, self._reducers))
        return found

    def _all_marks(self, problems: Sequence[str], *, renumber: bool = False) -> list[Marks]:
        """Inspect groups epochs by id, and a problem that was drawn twice must count twice."""
        return [
            {name: mark.model_copy(update={"sample_id": number}) if renumber else mark for name, mark in marks.items()}
            for number, problem in enumerate(problems)
            for _, marks in sorted(self._marks[problem].items())
        ]

    def _figures(self, marks: list[Marks], reducers: Any, *, keep_headline: bool = False) -> dict[str, float]:
        results, _ = eval_results(
            len(marks), marks, reducers, self._scorers, self._metrics, self._names, headline_metric=self._headline
        )
        figures = {
            metric_key(score.name, name, score.reducer, self._only_scorer): float(metric.value)
            for score in results.scores
            for name, metric in score.metrics.items()
            if name not in SPREADS
        }
        top = results.headline if keep_headline else None
        first = top and metric_key(top.score or top.scorer, top.metric, top.reducer, self._only_scorer)
        finite = {key: value for key, value in figures.items() if math.isfinite(value)}
        return {first: figures[first]} | finite if first in figures else finite

    def _declared(self) -> Iterator[tuple[str, bool]]:
        """Each metric's key, and whether it is a plain mean under that very key."""
        for scorer, info in zip(self._names, self._scorers, strict=True):
            for entry in info.metrics if isinstance(info.metrics, list) else [info.metrics]:
                for name, metrics in entry.items() if isinstance(entry, dict) else [(scorer, [entry])]:
                    for metric in metrics:
                        is_mean = _is_one_of(metric, MEANS) and not set(name) & set("*?[")
                        yield metric_key(name, registry_log_name(metric), None, self._only_scorer), is_mean


def _is_one_of(metric: Any, names: Sequence[str]) -> bool:
    return registry_info(metric).name in [f"inspect_ai/{name}" for name in names]


def _without_spreads(metrics: Any) -> Any:
    if isinstance(metrics, dict):
        return {name: _without_spreads(each) for name, each in metrics.items()}
    return [
        _without_spreads(each) if isinstance(each, dict) else each
        for each in metrics
        if isinstance(each, dict) or not _is_one_of(each, SPREADS)
    ]
