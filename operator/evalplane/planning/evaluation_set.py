"""Which run a run's `drift` names, and which of its benchmarks are the evaluation set."""

from collections.abc import Sequence

from evalplane.api.base import SUITE_LABEL, Record
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.run import EvalRun
from evalplane.api.status import Phase


class EvaluationSet(Record):
    """A run in the same namespace."""

    name: str
    uid: str
    benchmarks: list[str]


def choose_evaluation_set(run: EvalRun, history: Sequence[EvalRun]) -> EvaluationSet | None:
    """`history` holds the namespace's runs, oldest first. A suite may have none to give yet."""
    if (wanted := run.spec.drift) is None:
        return None
    earlier = [each for each in reversed(history) if each.metadata.uid != run.metadata.uid]
    if wanted.suite:
        its = (each for each in earlier if (each.metadata.labels or {}).get(SUITE_LABEL) == wanted.suite)
        return next(filter(None, map(_of, its)), None)
    found = next((each for each in earlier if wanted.run in (each.metadata.name, each.metadata.uid)), None)
    if found is None:
        hint = suggest(wanted.run or "", (each.metadata.name for each in earlier), 0)
        raise InputError(f"spec.drift.run: there is no run {wanted.run!r}.{hint}", Reason.RUN_NOT_FOUND)
    if not found.status.finished:
        raise InputError(f"spec.drift.run: {wanted.run} has not finished.", Reason.RUN_NOT_FOUND)
    if whole := _of(found):
        return whole
    raise InputError(f"spec.drift.run: {wanted.run} failed or was stopped early, so it lacks some of its samples.")


def benchmarks_to_compare(evaluation: Sequence[str], production: str) -> list[str]:
    """Of the evaluation run's benchmarks, the one with the name of production's, or else all."""
    return [production] if production in evaluation else list(evaluation)


def _of(run: EvalRun) -> EvaluationSet | None:
    results = run.status.results
    if run.status.phase != Phase.SUCCEEDED or any(result.partial for result in results):
        return None
    benchmarks = [result.benchmark for result in results]
    return EvaluationSet(name=run.metadata.name, uid=run.metadata.uid or "", benchmarks=benchmarks)
