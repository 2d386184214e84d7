"""Passing a benchmark's rules before all its problems are scored."""

from collections.abc import Sequence

from evalplane.api.gate import Gate, MetricRef
from evalplane.api.samples import Sample
from evalplane.api.verdict import RuleResult, Verdict
from evalplane.planning.plan import PlannedBenchmark
from evalplane.runners.contract import Description
from evalplane.runners.result_builder import ResultBuilder
from evalplane.scoring.lifecycle import named
from evalplane.scoring.rules import OF_EVERY_BENCHMARK, concerns, evaluate_rules
from evalplane.scoring.score_table import ScoredResult
from evalplane.worker.rule_watches import RuleWatch

_NEXT_CHECK = 1.25
"""A check reads every sample so far, so one that fails is repeated only when there are this many times as many."""


class EarlyPass:
    """Each rule's sequential test must show that it is met. The problems so far must then pass as a sampled run would,
    which keeps out what only a whole run's checks see, such as lost answers or an unfit baseline."""

    def __init__(
        self,
        gate: Gate,
        watches: Sequence[RuleWatch],
        tally: ResultBuilder,
        about: Description,
        base: ScoredResult | None,
    ) -> None:
        self._gate, self._watches, self._tally, self._base = gate, watches, tally, base
        self._samples_left = about.total
        self._problems, self._next_check = 0, 0.0
        self._questions: set[int | str] = set()

    def passed(self, samples: Sequence[Sample]) -> list[RuleResult]:
        """Takes one problem's samples, which the tally has. Gives the rules' results once all are surely met."""
        self._problems += 1
        self._samples_left -= len(samples)
        question = self._tally.sheet.question_of(samples[0].id)
        met = [watch.is_met(samples, copy=question in self._questions) for watch in self._watches]
        self._questions.add(question)
        if not (all(met) and self._samples_left and self._problems >= self._next_check):
            return []
        self._next_check = self._problems * _NEXT_CHECK
        result = self._tally.partial_result(None).model_copy(update={"partial": None, "sample": self._problems})
        rules = evaluate_rules(self._gate, ScoredResult(result, self._tally.sheet), self._base)
        if [rule.rule for rule in rules if rule.verdict == Verdict.PASSED] != [each.index for each in self._watches]:
            return []
        for rule in rules:
            rule.message += f" It was surely met after {self._problems:,} problems, so the rest were left out."
        return rules


def why_not_early(gate: Gate, benchmark: PlannedBenchmark, watches: Sequence[RuleWatch]) -> str | None:
    """Why a benchmark must be scored whole."""
    declared, watched = benchmark.spec.metrics, {watch.index for watch in watches}

    def is_here(ref: MetricRef) -> bool:
        meant = ref.benchmark or not declared or ref.metric in OF_EVERY_BENCHMARK or named(ref.metric, declared)
        return concerns(ref, benchmark.name) and bool(meant)

    if any(map(is_here, gate.optimize)):
        return "runs are ranked by its whole score"
    for index, rule in enumerate(gate.required):
        if index not in watched and is_here(rule):
            return f"required[{index}] can only be judged on all its problems"
    return None
