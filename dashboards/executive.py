"""Is each model fit to serve, and how much room is left?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.parts import Filter, Query, bars, board, by, colours, listing, select, tiles, trend

FILTERS = (Filter("namespace"),)
GATE = "namespace, suite, model, limit"
WHO = {"namespace": "Namespace", "suite": "Suite", "model": "Model", "limit": "Limit"}


def build() -> Dashboard:
    budget = Query(by("namespace, slo", select("slo_error_budget_remaining_ratio", FILTERS)), "{{namespace}}/{{slo}}")
    states = colours("red", (0.2, "orange"), (0.5, "green"))
    grades = tiles(
        "Health grade",
        "The health score, from 0 to 100, and its grade. It needs targets, in a gate or on metric cards.",
        Query(_health_with("grade"), "{{suite}} {{model}}: {{grade}}"),
    )
    weakest = listing(
        "Weakest metric",
        "The metric that is furthest from its target, with the least healthy model first.",
        f"sort({_health_with('weakest')})",
        WHO | {"weakest": "Weakest metric", "Value": "Health"},
    )
    verdicts = listing(
        "Gates",
        "The latest verdict of each gate.",
        by(f"{GATE}, verdict, owner", select("gate_verdict", FILTERS)) + " == 1",
        WHO | {"verdict": "Verdict", "owner": "Owner"},
    )
    left = bars("Error budget left", "Healthy from 50%, Burning from 20%, and else Exhausted.", "percentunit", budget)
    over_time = trend("Error budget over time", "Below zero, a budget is overspent.", "percentunit", budget)
    return board(
        "Executive",
        "The health of each model, and the error budgets.",
        "30d",
        "runs_finished_total",
        FILTERS,
        [grades.decimals(1).thresholds(colours("red", (60, "orange"), (70, "yellow"), (80, "green"))), weakest],
        [left.max(1).thresholds(states), over_time.axis_soft_min(0).axis_soft_max(1), verdicts],
    )


def _health_with(label: str) -> str:
    score, about = by(GATE, select("health_score", FILTERS)), by(f"{GATE}, {label}", select("health_info", FILTERS))
    return f"{about} * on ({GATE}) group_left () {score}"
