"""What a run's `drift` and `feedback` add to a benchmark's result."""

from evalplane.api.errors import InputError
from evalplane.api.production import Drift
from evalplane.api.samples import Sample
from evalplane.api.status import BenchmarkResult
from evalplane.planning.evaluation_set import EvaluationSet, benchmarks_to_compare
from evalplane.planning.plan import Plan
from evalplane.scoring.conversations import ScoredConversation, conversation_of, conversations_of, merge_conversations
from evalplane.worker.session import WorkerSession


class ProductionChecks:
    """One that cannot be made leaves a warning, and the scores stand."""

    def __init__(self, plan: Plan, session: WorkerSession) -> None:
        self._plan = plan
        self._session = session
        self._wanted = bool(plan.spec.drift or plan.spec.feedback)
        self._samples: list[ScoredConversation] = []

    def add(self, sample: Sample) -> None:
        if self._wanted:
            self._samples.append(conversation_of(sample))

    def complete(self, result: BenchmarkResult) -> None:
        if not self._wanted:
            return
        from evalplane.scoring.feedback import count_hard_cases, measure_feedback

        conversations, feedback = merge_conversations(self._samples), self._plan.spec.feedback
        try:
            result.feedback = measure_feedback(conversations, result, feedback) if feedback else None
        except InputError as error:
            _warn(result, f"spec.feedback.column: {error.message}")
        result.hard_cases = count_hard_cases(conversations, result, feedback if result.feedback else None)
        if known := self._plan.evaluation_set:
            result.drift = self._drift(known, conversations, result)

    def _drift(
        self, known: EvaluationSet, production: list[ScoredConversation], result: BenchmarkResult
    ) -> Drift | None:
        from evalplane.scoring.drift import find_drift

        names = benchmarks_to_compare(known.benchmarks, result.benchmark)
        evaluation = [each for name in names for each in conversations_of(self._session.evaluation_set(name))]
        if not evaluation:
            _warn(result, f"spec.drift: {known.name} has only totals, or has been pruned, so drift was not tested.")
            return None
        share, quotes = 1 / len(self._plan.benchmarks), not self._plan.benchmark(result.benchmark).spec.is_confidential
        drift = find_drift(evaluation, production, result.metrics, known.name, share=share, quotes=quotes)
        for example in (example for gap in drift.gaps for example in gap.examples):
            example.text = None  # Status is copied to places that users' messages should not reach.
        return drift


def _warn(result: BenchmarkResult, warning: str) -> None:
    result.warnings = [*(result.warnings or ()), warning]
