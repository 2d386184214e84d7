"""The rules of a gate that can be tested after each problem, and their tests."""

from collections.abc import Iterator, Sequence

from evalplane.api.benchmark import BenchmarkSpec, metric_name
from evalplane.api.categories import same_category
from evalplane.api.directions import direction_of
from evalplane.api.gate import Gate, GateRule
from evalplane.api.samples import Sample
from evalplane.api.status import MetricResult
from evalplane.api.verdict import RuleResult, Verdict
from evalplane.runners.contract import Description
from evalplane.scoring.fitness import baseline_problem
from evalplane.scoring.rules import EARLY_PASS_ALPHA, concerns, result_of, unit_problem
from evalplane.scoring.score_table import ScoredResult, mean
from evalplane.scoring.sequential import BelowThreshold, BeyondMargin
from evalplane.scoring.verdicts import ALPHA


class RuleWatch:
    """One rule, looked at after each problem. `before` has the baseline's scores, for maxRegression.

    `count` is how many problems there are, where the rule is about those alone.
    """

    def __init__(
        self,
        index: int,
        rule: GateRule,
        benchmark: str,
        metric: MetricResult,
        alpha: float,
        before: dict[str, float] | None = None,
        count: int | None = None,
    ) -> None:
        self.index, self._rule, self._benchmark, self._metric, self._before = index, rule, benchmark, metric, before
        self._seen = 0
        self._is_ratio = all(0 <= score <= 1 for score in (before or {}).values())
        # A rule is met when the same test would show that the reverse fails: 1 less the score, or the baseline.
        # Passing takes two such tests: one of every problem, and one of the first copy of each question.
        self._passing: dict[str, BelowThreshold | BeyondMargin]
        if before is None:
            threshold = self._higher_is_better(rule.amount.value)
            self._failing: BelowThreshold | BeyondMargin = BelowThreshold(threshold, alpha, count)
            self._passing = {"all": BelowThreshold(1 - threshold, EARLY_PASS_ALPHA, count)}
        else:
            self._failing = BeyondMargin(rule.amount.value, alpha)
            self._passing = {each: BeyondMargin(-rule.amount.value, EARLY_PASS_ALPHA) for each in ("all", "first")}
        if before is None and rule.use_interval:
            self._passing["first"] = BelowThreshold(1 - threshold, EARLY_PASS_ALPHA)

    def failure(self, samples: Sequence[Sample]) -> RuleResult | None:
        """Takes one problem's samples. An error counts in the model's favour."""
        if (score := self._score(samples, error=1)) is None:
            return None
        self._seen += 1
        if isinstance(self._failing, BelowThreshold):
            shown = self._failing.shown(score)
        else:
            before = self._baseline(samples)
            shown = before is not None and self._failing.shown(before, score)
        if not shown:
            return None
        message = f"it had surely failed after {self._seen:,} problems, so the run was stopped."
        return result_of(self.index, self._rule, self._benchmark, self._metric, verdict=Verdict.FAILED, message=message)

    def is_met(self, samples: Sequence[Sample], *, copy: bool) -> bool:
        """Takes one problem's samples. An error, in this run or in the baseline, counts against the model."""
        if (score := self._score(samples, error=0)) is not None:
            before = self._baseline(samples)
            for name, test in [each for each in self._passing.items() if not (copy and each[0] == "first")]:
                if isinstance(test, BelowThreshold):
                    shown = test.shown(1 - score)
                else:
                    shown = test.shown(score, 1 if before is None else before)
                if shown:
                    del self._passing[name]
        return self._is_ratio and not self._passing

    def _score(self, samples: Sequence[Sample], *, error: float) -> float | None:
        """Where higher is better. None for a problem that the rule is not about."""
        found = (self._higher_is_better(error) if each.error else each.scores.get(self._metric.key) for each in samples)
        scores = [score for score in found if score is not None]
        # Passing over only the scores that are out of range would leave a biased rest.
        self._is_ratio &= all(0 <= score <= 1 for score in scores)
        category = self._rule.category
        if not (scores and self._is_ratio and (category is None or same_category(samples[0].category, category))):
            return None
        return self._higher_is_better(mean(scores))

    def _baseline(self, samples: Sequence[Sample]) -> float | None:
        before = (self._before or {}).get(samples[0].id)
        return None if before is None else self._higher_is_better(before)

    def _higher_is_better(self, score: float) -> float:
        return score if self._metric.direction == "higher" else 1 - score


def watches_for(
    gate: Gate, name: str, spec: BenchmarkSpec, about: Description, base: ScoredResult | None, benchmarks: int
) -> list[RuleWatch]:
    """For the rules that can be tested as the run goes."""
    # A rule with no benchmark and no metric is tested on every benchmark.
    alpha = ALPHA / 2 / sum(1 if rule.benchmark or rule.metric else benchmarks for rule in gate.required)
    found = []
    for index, rule, metric in rules_on(gate, name, spec, about, base):
        if metric.key not in about.mean_keys:
            continue
        earlier = base and base.result.metric(metric.key)
        column = base.column(earlier) if base and earlier and not baseline_problem(rule, metric, base) else None
        if rule.threshold is not None:
            # With repeats the problems cannot be counted, since some, such as multiple choice, are asked once.
            count = about.total if rule.category is None and not rule.use_interval and about.repeats == 1 else None
            found.append(RuleWatch(index, rule, name, metric, alpha, count=count))
        elif column:
            before = {problem: score for problem, score in column.means.items() if problem not in column.errors}
            found.append(RuleWatch(index, rule, name, metric, alpha, before))
    return found


def rules_on(
    gate: Gate, name: str, spec: BenchmarkSpec, about: Description, base: ScoredResult | None
) -> Iterator[tuple[int, GateRule, MetricResult]]:
    """The rules on a ratio whose direction is known beforehand: from its declaration, the baseline or the runner."""
    others = {each.key for each in base.result.metrics if not each.ratio} if base else set()
    declared = [
        MetricResult(
            key=each.key,
            name=each.public_name,
            direction=direction_of(each, "lower" if each.key in about.lower_keys else None) or "higher",
            ratio=each.key not in others if each.ratio is None else each.ratio,
            value=0,
        )
        for each in ([spec.primary, *spec.metrics] if spec.metrics else [])
    ]
    known = declared or (sorted(base.result.metrics, key=lambda each: not each.primary) if base else [])
    known = known or [MetricResult(key=key, name=metric_name(key), ratio=True, value=0) for key in about.accuracy_keys]
    for index, rule in enumerate(gate.required):
        metric = next((each for each in known if rule.metric in (None, each.name, each.key)), None)
        usable = metric and metric.ratio and metric.direction != "neutral" and not unit_problem(rule, metric.name, True)
        if metric and usable and concerns(rule, name):
            yield index, rule, metric
