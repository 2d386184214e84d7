"""Comparing a sweep's runs, from the store."""

from collections.abc import Sequence, Set

from evalplane.api.run import EvalRun
from evalplane.controller.suites.decision import CheckpointRanking
from evalplane.planning.plan import RunKey
from evalplane.results.reader import result_of, whole_result
from evalplane.scoring.pick import pick
from evalplane.scoring.score_table import ScoredResult, ScoreTable
from evalplane.store.runs import Store


def rank(store: Store, namespace: str, uids: Sequence[str], on_cluster: Set[str]) -> CheckpointRanking | None:
    """None while the ledger lacks the end of one of the runs. One that is in neither place was pruned. This blocks."""
    recorded = {uid: run for uid in uids if (run := store.run(RunKey(namespace, uid)))}
    runs = list(recorded.values())
    if any(uid in on_cluster and uid not in recorded for uid in uids) or not all(run.status.finished for run in runs):
        return None
    for run in runs:
        run.status.results = [
            whole_result(each, store.outcome(RunKey.of(run), each.benchmark)) if each.metrics_omitted else each
            for each in run.status.results
        ]

    def scores(run: EvalRun, benchmark: str) -> ScoredResult | None:
        result = result_of(run, benchmark)
        samples = store.samples(RunKey.of(run), benchmark)
        return ScoredResult(result, ScoreTable(samples), run.spec.model.prices) if result else None

    return CheckpointRanking(uids, pick(runs, scores))
