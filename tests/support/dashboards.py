"""The queries of the chart's dashboards, and results that give each of them something to show."""

import json
import math
import re
from string import Template

from evalplane.api.base import now
from tests.support.cluster.lab import resource
from tests.support.cluster.release import CHART
from tests.support.ended import full_outcome, store_run, with_production

SUITE, MODEL, BENCHMARK = "seeded", "seeded-model", "judged"


def boards():
    return [json.loads(path.read_text()) for path in sorted((CHART / "files/dashboards").glob("*.json"))]


def queries(namespace, interval="2s"):
    """Yields where each query is, and its PromQL. Variables are at All where they can be, and else as `seed` has it."""
    chosen = {"namespace": namespace, "model": MODEL, "benchmark": BENCHMARK, "metric": "m0"}
    for board in boards():
        variables = [each for each in board["templating"]["list"] if each["type"] == "query"]
        values = {each["name"]: each.get("allValue") or chosen[each["name"]] for each in variables}
        values |= {"__interval": interval, "__rate_interval": "1m"}
        for each in variables:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", each["query"]).groups()
            yield f"{board['title']}: ${each['name']}", Template(f"count by ({label}) ({series})").substitute(values)
        for panel in board["panels"]:
            for target in panel["targets"]:
                where = f"{board['title']}: {panel['title']} {target['refId']}"
                yield where, Template(target["expr"]).substitute(values)


def unanswered(prometheus, namespace):
    """Where the queries are that give no number. Rates need two scrapes."""
    return [
        where
        for where, query in queries(namespace)
        if not any(math.isfinite(float(each["value"][1])) for each in prometheus.query(query))
    ]


def seed(api, store):
    """A suspended suite with a judged result, a calibration and a budget. Call it before the operator starts."""
    template = {"model": {"source": "hf://org/model"}, "benchmarks": [{"name": BENCHMARK}]}
    selector = {"suite": SUITE, "benchmark": BENCHMARK}
    api.apply(
        resource("EvalSuite", SUITE, suspend=True, template=template),
        resource("EvalSLO", SUITE, selector=selector, threshold=0.4, objective=0.9),
    )
    outcomes = full_outcome(BENCHMARK), full_outcome("labels", calibration=True)
    for outcome in outcomes:  # So that they raise no alert.
        outcome.result.primary.card = outcome.result.primary.card.model_copy(update={"minimum": 0.4})
    outcomes[0].result = with_production(outcomes[0].result)
    store_run(store, *outcomes, namespace=api.namespace, suite=SUITE, model=MODEL, verdict="Passed", at=now())
