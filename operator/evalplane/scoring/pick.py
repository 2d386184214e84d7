"""The best of several runs on the same problems, and those that tie with it."""

from collections.abc import Callable, Sequence

from evalplane.api.checkpoints import BestCheckpoint
from evalplane.api.gate import Gate, Objective
from evalplane.api.run import EvalRun, EvalRunSpec
from evalplane.api.status import Phase
from evalplane.scoring.paired import delta_of, holm
from evalplane.scoring.rules import concerns
from evalplane.scoring.score_table import ScoredResult
from evalplane.scoring.verdicts import ALPHA, find, ranking_key

Scores = Callable[[EvalRun, str], ScoredResult | None]
"""A run's result on a benchmark. Without its samples, only totals are compared, and more runs tie."""


def ranking_gate(spec: EvalRunSpec) -> Gate:
    """What ranks the runs: the gate's optimize, or else the primary metric of each benchmark in turn."""
    if spec.gate and spec.gate.optimize:
        return spec.gate
    return Gate(optimize=[Objective(benchmark=ref.name) for ref in spec.benchmarks[:8]])


def may_be_picked(run: EvalRun) -> bool:
    """Whether its gate lets it through, with whole scores. A benchmark that ranks nothing may have passed early."""
    status, objectives = run.status, ranking_gate(run.spec).optimize
    whole = status.phase == Phase.SUCCEEDED and all(
        not result.partial or (result.passed_early and not any(find(each, [result]) for each in objectives))
        for result in status.results
    )
    return whole and not (status.gate and status.gate.blocked)


def pick(runs: Sequence[EvalRun], scores: Scores) -> BestCheckpoint | None:
    """Of runs that differ only in their model. Among equals the first wins. None if no run may be picked."""
    if not runs:
        return None
    gate = ranking_gate(runs[0].spec)
    objective = gate.optimize[0]
    passing = (run for run in runs if may_be_picked(run) and find(objective, run.status.results))
    ranked = sorted(passing, key=lambda run: ranking_key(gate, run.status.results), reverse=True)
    if not ranked:
        return None
    best, others = ranked[0], ranked[1:]
    measured = [
        (result.benchmark, metric)
        for result in best.status.results
        if concerns(objective, result.benchmark) and (metric := result.metric(objective.metric))
    ]
    p_values: list[tuple[int, float]] = []
    for benchmark, metric in measured:
        own = scores(best, benchmark) if others else None
        lower = objective.direction == "minimize" or (not objective.direction and metric.direction == "lower")
        for index, other in enumerate(others):
            lead = delta_of(its, own, metric) if own and (its := scores(other, benchmark)) else None
            if lead and lead.p_value is not None:
                p_values.append((index, lead.p_value if (lead.value < 0) == lower else 1))
    # The best was chosen for its score, and among many equals one lead would look significant by chance.
    adjusted = holm([p_value for _, p_value in p_values])
    behind = {index for (index, _), p_value in zip(p_values, adjusted, strict=True) if p_value <= ALPHA}
    benchmark, metric = measured[0]
    return BestCheckpoint(
        model=best.spec.model.display_name,
        step=best.spec.model.step,
        run=best.metadata.name,
        benchmark=benchmark,
        metric=metric.name,
        value=metric.value,
        ties=[other.spec.model.display_name for index, other in enumerate(others) if index not in behind],
    )
