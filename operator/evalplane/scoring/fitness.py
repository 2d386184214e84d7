"""Whether a run and its baseline are evidence that a rule can be judged on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from evalplane.api.gate import GateRule
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.verdict import RuleResult, Verdict
from evalplane.scoring import usage
from evalplane.scoring.scales import known_scale
from evalplane.scoring.score_table import FlawedAnswer, ScoredResult, ScoreTable

MOST = 0.5
"""With a larger share of its answers lost, a score measures the settings or the server, and not the model."""
MANY = 0.25
"""With a larger share of the baseline's answers lost, a far worse model could look equal by losing the same ones."""
FEW = 0.1
"""The share of lost answers that may go in the candidate's favour."""
NEARLY_ALL = 0.9

_RERUN = "Run the baseline's model again"
_MEND = "Raise generation.maxTokens if they were cut off. Else mend the server, and set cache: false to ask afresh."


class UnfitReason(NamedTuple):
    missing: Literal["Answers", "Baseline", "Samples"]
    """What is lacking. It blocks a release whatever onInconclusive says."""
    message: str
    """The reason, and the way out."""
    can_fail: bool = False
    """The runs can still show a drop, though they cannot rule one out."""


def why_unfit(
    rule: GateRule, metric: MetricResult, candidate: ScoredResult, base: ScoredResult | None
) -> UnfitReason | None:
    """The candidate's faults come first, since a run that only lacks a baseline may become one."""
    if candidate.result.partial:
        return UnfitReason("Samples", "the run was stopped early.")
    if lack := _lack_of_answers(candidate, metric, rule.category):
        return UnfitReason("Answers", f"{lack} {_MEND}")
    if rule.max_regression is None:
        return None
    if lack := _lack_of_measurements(candidate, metric, rule.category):
        return UnfitReason("Samples", lack)
    if base is None:
        return UnfitReason(
            "Baseline", "there is no baseline with this benchmark. Name one with --baseline or spec.baseline."
        )
    if base.result.version != candidate.result.version:
        return UnfitReason(
            "Baseline",
            f"the baseline has the benchmark's version {base.result.version}, and this run {candidate.result.version}. "
            f"{_RERUN} on this version, without this rule.",
        )
    if problem := baseline_problem(rule, metric, base):
        return UnfitReason("Baseline", problem)
    limit = candidate.result.limit
    if limit and limit < (base.result.limit or limit + 1):
        return UnfitReason(
            "Baseline",
            f"the run took {coverage(candidate.result)}, which cannot speak for all that the baseline has. "
            "Use --sample in place of --limit, or give both runs the same limit.",
            can_fail=True,
        )
    return None


def baseline_problem(rule: GateRule, metric: MetricResult, base: ScoredResult) -> str | None:
    """The part of `why_unfit` that is known before the candidate is asked."""
    if base.result.partial or (before := base.result.metric(metric.key)) is None:
        return f"the baseline was stopped early, or lacks the metric. {_RERUN}."
    if base.blocked:
        return (
            "the baseline did not pass its own gate. Name a run that did, by its UID if its name was used again. "
            "To accept the baseline's model, run it again with no gate."
        )
    if lack := _lack_of_measurements(base, before, rule.category):
        return f"in the baseline, {lack}"
    sheet = base.sheet.within(rule.category)
    total = len(sheet.usage)
    if lack := _lack_of_answers(base, before, rule.category):
        return f"in the baseline, {lack} {_MEND} {_RERUN}."
    if _share(lost := _lost(sheet, before), sheet) > MOST:
        return f"in the baseline, {len(lost):,} of {total:,} answers were cut off or empty. {_MEND} {_RERUN}."
    if _share(unparsed := [each for each in sheet.flawed if before.key in each.unparsed], sheet) > NEARLY_ALL:
        return (
            f"in the baseline, the metric found no answer in {len(unparsed):,} of {total:,} replies. "
            "Gate on a metric that can read them, or change the prompt."
        )
    return None


def handicap(metric: MetricResult, candidate: ScoredResult, base: ScoredResult, category: str | None) -> Counter[str]:
    """The baseline's lost answers by problem, if they are many, or many more than the candidate's."""
    theirs, own = (side.sheet.within(category) for side in (base, candidate))
    lost = _lost(theirs, metric)
    allowed = min(MANY, _share(_lost(own, metric), own) + FEW)
    return Counter(each.id for each in lost) if _share(lost, theirs) > allowed else Counter()


def coverage(result: BenchmarkResult) -> str | None:
    """Which problems a run took, unless it took them all."""
    if not result.subset:
        return None
    taken = f"{(result.samples + result.errors) // (result.repeats or 1):,}"
    count = f"{taken} of {result.available:,}" if result.available else taken
    return f"the first {count} problems" if result.limit else f"a random {count} problems"


def limit_warnings(rules: Iterable[RuleResult], results: Iterable[BenchmarkResult]) -> Iterator[str]:
    passed = {rule.benchmark for rule in rules if rule.verdict == Verdict.PASSED}
    for result in results:
        if result.limit and result.benchmark in passed:
            yield (
                f"{result.benchmark} passed a rule on {coverage(result)}, which says nothing of the rest. "
                "--sample takes a random subset in place of --limit."
            )


def unmeasured(count: int, total: int, metric: MetricResult) -> str:
    if usage.is_latency(metric.name):
        return (
            f"{count:,} of {total:,} samples have no latency, as when answers come from the cache or an earlier "
            "attempt. Make a new run with cache: false."
        )
    return f"{count:,} of {total:,} samples have no count of tokens. Use a server that reports its usage."


def _lack_of_answers(side: ScoredResult, metric: MetricResult, category: str | None) -> str | None:
    if side.result.is_rate(metric):  # These are about the very answers that are lost.
        return None
    sheet = side.sheet.within(category)
    # Where less is better, as with toxicity, saying nothing gets the best score.
    flatters = metric.direction == "lower" and metric.name not in usage.NAMES
    # Silence may be the right answer, as a refusal is. Running out of tokens never is.
    blank = [
        each
        for each in sheet.flawed
        if each.unanswered and (flatters or each.truncated or not _scores_at(each, metric, best=True))
    ]
    # An answer that never came counts as a refusal, which is the best score on a harmful prompt.
    credited = [each for each in blank if flatters or _scores_at(each, metric, best=True)]
    if _share(blank, sheet) > MOST or _share(credited, sheet) > FEW:
        return f"{len(blank):,} of {len(sheet.usage):,} samples have no answer to score."
    return None


def _lack_of_measurements(side: ScoredResult, metric: MetricResult, category: str | None) -> str | None:
    sheet = side.sheet.within(category)
    count = 0 if metric in side.result.metrics else usage.unmeasured(sheet, metric.name)
    return unmeasured(count, len(sheet.usage), metric) if count else None


def _lost(sheet: ScoreTable, metric: MetricResult) -> list[FlawedAnswer]:
    """The answers that scored badly for being cut off or empty."""
    return [
        each
        for each in sheet.flawed
        if _score(each, metric) is not None
        and (
            not _scores_at(each, metric, best=True)
            if each.unanswered
            else each.truncated and _scores_at(each, metric, best=False)
        )
    ]


def _scores_at(sample: FlawedAnswer, metric: MetricResult, *, best: bool) -> bool:
    scale = known_scale(metric)
    return scale is not None and _score(sample, metric) == scale[best == (metric.direction == "higher")]


def _score(sample: FlawedAnswer, metric: MetricResult) -> float | None:
    return sample.scores.get(metric.key.removesuffix(f",{metric.aggregate}"))


def _share(samples: list[FlawedAnswer], sheet: ScoreTable) -> float:
    return len(samples) / max(1, len(sheet.usage))
