"""What follows from a benchmark's scores: their deltas from the baseline, and the gate's rules."""

from evalplane.api.gate import Gate
from evalplane.api.verdict import RuleResult
from evalplane.scoring.paired import delta_of
from evalplane.scoring.rules import evaluate_rules
from evalplane.scoring.score_table import ScoredResult
from evalplane.scoring.shared_rows import shared_rows, why_unpaired


def compare_and_gate(candidate: ScoredResult, base: ScoredResult | None, gate: Gate | None) -> list[RuleResult]:
    """Adds the deltas to the candidate's result, and returns the rules' results."""
    result = candidate.result
    if shared := shared_rows(base, candidate):
        for metric in result.metrics:
            on_shared = shared.metric(metric.key)
            metric.delta = delta_of(shared.base, shared.candidate, on_shared) if on_shared else None
        # It goes early, since status may lack room for all. A doubtful score's reason has to stay first.
        warnings, place = result.warnings or [], int(bool(result.doubtful))
        result.warnings = [*warnings[:place], shared.warning, *warnings[place:]]
    elif base and base.result.version != result.version:
        warning = f"There are no deltas, since the baseline has the benchmark's version {base.result.version}."
        warning += f" {why_unpaired(base.result, result) or 'No row is the same in both.'}"
        result.warnings = [*(result.warnings or ()), warning]
    elif base:
        for metric in result.metrics:
            metric.delta = delta_of(base, candidate, metric)
        pairs = max((metric.delta.pairs or 0 for metric in result.metrics if metric.delta), default=0)
        problems = len(base.sheet.categories.keys() | candidate.sheet.categories.keys())
        sampled = result.sample and pairs == len(candidate.sheet.categories)  # That is what a sample is for.
        if not sampled and (base.result.subset != result.subset or (pairs and pairs < problems)):
            warning = "This run and its baseline did not score all the same problems."
            result.warnings = [*(result.warnings or ()), warning]
    return evaluate_rules(gate, candidate, base) if gate else []
