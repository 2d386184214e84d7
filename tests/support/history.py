"""Weeks of scored runs, and the business figures of those weeks."""

import uuid
from datetime import UTC, date, datetime, time, timedelta

import numpy as np

from evalplane.api.base import SUITE_LABEL
from evalplane.api.status import BenchmarkResult, EvalRunStatus, MetricResult
from tests.support.builders import a_run

FIRST = date(2026, 1, 4)


def week(number):
    return FIRST + timedelta(weeks=number)


def scored_on(day, scores, *, model="chat", suite=None, namespace="default", spec=None, **result):
    metrics = [MetricResult(key=name, name=name, value=value) for name, value in scores.items()]
    metrics[0].primary = True
    uid = str(uuid.uuid4())
    run = a_run(f"run-{uid}", uid, namespace, ["support"], **(spec or {}))
    run.metadata.labels = {SUITE_LABEL: suite} if suite else None
    fields = {"benchmark": "support", "version": "v1", "samples": 100, "harness": "sums 1", "metrics": metrics} | result
    ended = datetime.combine(day, time(2), UTC)
    status = EvalRunStatus(phase="Succeeded", model=model, finished_at=ended, results=[BenchmarkResult(**fields)])
    return run.model_copy(update={"status": status})


def half_a_year(namespace="default"):
    """Runs, and a file in which churn falls as `resolved` rises, while revenue goes its own way."""
    random = np.random.default_rng(7)
    resolved, polite, revenue = np.cumsum(random.normal(size=(3, 27)), axis=1)
    churn = 5 - 0.1 * resolved + 0.02 * random.normal(size=27)
    scores = [
        {"resolved": 0.7 + one / 100, "polite": 0.8 + other / 100} for one, other in zip(resolved, polite, strict=True)
    ]
    runs = [scored_on(week(n) - timedelta(days=2), its, namespace=namespace) for n, its in enumerate(scores)]
    rows = [f"{week(n)},{churn[n]:.3f}%,{40_000 + 500 * revenue[n]:.2f}" for n in range(27)]
    return runs, "\n".join(["date,churn,revenue", *rows, ""])
