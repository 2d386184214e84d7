"""Runs that have ended, with results that have every part that the exporter shows."""

from datetime import timedelta

from evalplane.api.cards import MetricCard
from evalplane.api.judge import JudgeUsage
from evalplane.api.model import Prices
from evalplane.api.production import Drift, DriftCheck, Feedback, HardCases, MetricAgreement
from evalplane.api.samples import Outcome, Sample
from evalplane.api.status import EvalRunStatus, Failure
from evalplane.api.suite import run_labels
from evalplane.api.verdict import Delta, GateStatus, Health, RuleResult
from evalplane.planning.plan import RunKey
from evalplane.scoring.sample_stats import sample_stats
from evalplane.scoring.score_table import ScoreTable
from evalplane.scoring.usage import usage_metrics
from tests.support.builders import NOON, a_result, a_run

HEALTH = Health(score=62.5, grade="D", weakest="m0")
JUDGE = JudgeUsage(identity="j (p)", model="j", calls=3, cached=1, prompt_tokens=900, completion_tokens=60, cost=0.5)


def full_outcome(benchmark="a", category="algebra", **fields):
    """Four samples: two of three pass in `category`, and none of one in geometry."""
    rows = (category, 1, 40), (category, 1, 100), (category, 0, 400), ("geometry", 0, 2000)
    sheet = ScoreTable(
        Sample(id=str(ms), category=its, scores={"m0": score}, latency_ms=ms, prompt_tokens=20, completion_tokens=5)
        for its, score, ms in rows
    )
    result = a_result(benchmark)
    card, delta = MetricCard(minimum=0.6, target=0.8, owner="maths"), Delta(value=-0.1, low=-0.3, high=0.1)
    metric = result.primary.model_copy(update={"ratio": True, "low": 0.15, "high": 0.85, "card": card, "delta": delta})
    usage = usage_metrics(sheet, Prices(input=100, output=200))
    parts = {"samples": 4, "errors": 1, "truncated": 2, "metrics": [metric], "usage": usage, "judge": JUDGE}
    result = result.model_copy(update=parts | fields)
    return Outcome(attempt="aaaaaaaa", result=result, census=sample_stats(result, sheet))


def with_production(result, verdict="NoDriftFound"):
    """With all that `drift` and `feedback` add. Categories could not be tested."""
    topics = DriftCheck(aspect="topics", drifted=verdict == "Drifted", p_value=0.5, size=0.125, message="refund, card")
    checks = [DriftCheck(aspect="categories", message="It needs categories."), topics]
    sizes = {"evaluation_conversations": 100, "production_conversations": 200}
    agreement = MetricAgreement(metric="m0", conversations=50, value=0.8, low=0.7, high=0.9)
    parts = {
        "drift": Drift(verdict=verdict, evaluation_run="set", checks=checks, **sizes),
        "feedback": Feedback(column="thumbs", conversations=200, rated=50, disliked=10, metrics=[agreement]),
        "hard_cases": HardCases(failed=20, disliked=4, both=6),
    }
    return result.model_copy(update=parts)


def ended(*results, minute=0, at=None, model="m", suite=None, listed="", verdict=None, failure=None, **run):
    """With a verdict, the gate has one rule, on the first result's m0."""
    made = a_run(**{"name": f"run-{minute}", "uid": f"u-{minute}"} | run)
    made.metadata.labels = run_labels(suite, listed)
    status = EvalRunStatus(
        phase="Failed" if failure else "Succeeded",
        model=model,
        results=list(results),
        failure=Failure(reason=failure, message="It broke.") if failure else None,
        finished_at=at or NOON + timedelta(minutes=minute),
        gpu_seconds=30,
    )
    if verdict:
        rule = RuleResult(rule=0, benchmark=results[0].benchmark, metric="m0", verdict=verdict, message="It is so.")
        status.gate = GateStatus(blocked=verdict != "Passed", rules=[rule], health=HEALTH)
        status.verdict = rule.verdict
    return made.model_copy(update={"status": status})


def store_run(store, *outcomes, **run):
    made = ended(*(each.result for each in outcomes), benchmarks=[each.result.benchmark for each in outcomes], **run)
    for each in outcomes:
        store.finish(RunKey.of(made), each.result.benchmark, each)
    store.record(made)
    return made
