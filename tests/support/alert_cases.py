"""What each alert rule must and must not fire on."""

from typing import NamedTuple

HOUR = 3600


class Case(NamedTuple):
    """Series are mapped to their values. For a timestamp, the value is its age."""

    name: str
    well: dict[str, float]
    during: dict[str, float]
    description: str = ""
    """Empty if the rule must stay quiet."""
    labels: dict[str, str] | None = None


def series(name, **labels):
    return f"evalplane_{name}{{{''.join(f'{key}={value!r},' for key, value in labels.items())}}}"


NAMED = {"owner": "search", "severity": "info"}
SLO = {"namespace": "team", "slo": "maths"}
SUITE = {"namespace": "team", "suite": "nightly"}
MODEL = SUITE | {"model": "chat"}
RESULT = MODEL | {"benchmark": "chats"}
SCORE = MODEL | {"benchmark": "gsm8k", "metric": "right"}
CALIBRATION = MODEL | {"benchmark": "labelled", "metric": "kappa", "version": "v1", "judge": "critic"}
OWNED_SUITE = {series("suite_info", **SUITE, owner="search"): 1}
WARNING = {"owner": "evalplane", "severity": "warning"}
OWNED = WARNING | {"owner": "search"}


def burning(rates, objective=0.9, **named):
    rates = dict.fromkeys(("latest", "1h", "6h", "3d"), 0) | rates
    about = {series("slo_info", **SLO, **named): 1, series("slo_objective_ratio", **SLO): objective}
    return about | {series("slo_burn_rate", **SLO, window=window): rate for window, rate in rates.items()}


def budget(state, left=None, **named):
    states = {series("slo_state", **SLO, state=each): int(each == state) for each in ("Burning", "Exhausted", "NoData")}
    remaining = {} if left is None else {series("slo_error_budget_remaining_ratio", **SLO): left}
    return {series("slo_info", **SLO, **named): 1} | states | remaining


def room(percent):
    return {series("store_free_bytes"): percent, series("store_capacity_bytes"): 100}


def margin(value, **labels):
    return {series("score_margin", **SCORE, **{"version": "v1"} | labels): value}


def verdict(found, subject=MODEL, **named):
    verdicts = "Passed", "Failed", "Inconclusive"
    return {series("gate_verdict", **subject, **named, verdict=each): int(each == found) for each in verdicts}


def kappa(value, **labels):
    return {series("judge_calibration", **CALIBRATION | labels): value}


def drifted(*aspects, **labels):
    every = "lengths", "topics", "scores"
    return {series("drift_detected", **RESULT, **labels, aspect=each): int(each in aspects) for each in every}


def agreement(high, primary="true", **labels):
    return {series("feedback_agreement_high", **SCORE, **labels, primary=primary): high}


def due(hours_ago):
    return OWNED_SUITE | {series("suite_result_due_timestamp_seconds", **SUITE): hours_ago * HOUR}


def failures(count, subject=MODEL):
    return OWNED_SUITE | {series("runs_failed_in_a_row", **subject): count}


def idle(phase, hours, subject=SUITE):
    return OWNED_SUITE | {series("run_progress_timestamp_seconds", **subject, phase=phase): hours * HOUR}


def no_data(hours, **named):
    return budget("NoData", **named) | {series("slo_no_data_timestamp_seconds", **SLO): hours * HOUR}


def inconclusive(hours, **named):
    since = {series("gate_inconclusive_timestamp_seconds", **MODEL, **named): hours * HOUR}
    return verdict("Inconclusive", **named) | since


def failing(count):
    return {series("reconcile_failing", controller="runs"): count}


def spending(rate):
    return f"EvalSLO team/maths is spending its budget {rate} times as fast as it may."


NO_SUITE = {"namespace": "team", "model": "chat"}
UP = {series("build_info", version="1"): 1}
CALM = burning({})

CASES = {
    "FastBurn": [
        Case("every recent run is bad", CALM, burning({"1h": 10, "latest": 10}), spending(10),
             SLO | WARNING | {"severity": "critical"}),
        Case("a tight objective, with its own owner", CALM, burning({"1h": 15, "latest": 100}, 0.99, **NAMED),
             spending(15), SLO | NAMED),
        Case("a tight objective, under the rate", CALM, burning({"1h": 14, "latest": 100}, 0.99)),
        Case("one bad night after a good one", CALM, burning({"1h": 5, "latest": 10})),
        Case("the latest run is good", CALM, burning({"1h": 9})),
        Case("a loose objective that is kept", CALM, burning({"1h": 0.95, "latest": 1.1}, 0.2)),
        Case("no data", CALM, budget("NoData")),
    ],
    "SlowBurn": [
        Case("two bad nights in ten, one lately", CALM, burning({"3d": 2, "6h": 3.3}), spending(2), SLO | WARNING),
        Case("its own owner", CALM, burning({"3d": 2, "6h": 2}, **NAMED), spending(2), SLO | NAMED),
        Case("exactly what the objective allows", CALM, burning({"3d": 1, "6h": 3.3})),
        Case("it has stopped", CALM, burning({"3d": 2})),
    ],
    "BudgetExhausted": [
        Case("nothing is left", budget("Burning", 0.2), budget("Exhausted", 0),
             "EvalSLO team/maths has 0% of its budget left. Gates that require it fail.", SLO | WARNING),
        Case("overspent", budget("Burning", 0.2), budget("Exhausted", -0.5, **NAMED),
             "EvalSLO team/maths has -50% of its budget left. Gates that require it fail.", SLO | NAMED),
        Case("no data", budget("Burning", 0.2), budget("NoData")),
    ],
    "SloNoData": [
        Case("two days", budget("Burning", 0.4), no_data(48, **NAMED),
             "EvalSLO team/maths has had no data for 2d 0h 0m 0s. Gates that require it cannot pass.", SLO | NAMED),
        Case("a new one, before its first night", {}, no_data(25)),
    ],
    "ScoreBelowMinimum": [
        Case("below, and of another version", margin(0.1), margin(-0.05, version="v2", **NAMED),
             "On gsm8k, right of team/chat misses its minimum by 0.05.", SCORE | NAMED),
        Case("a card with no owner", margin(0.1), margin(-2),
             "On gsm8k, right of team/chat misses its minimum by 2.", SCORE | WARNING),
        Case("exactly the minimum", margin(0.1), margin(0)),
    ],
    "GateFailed": [
        Case("a suite", verdict("Passed"), verdict("Failed", **NAMED),
             "The latest result of team/chat failed the gate of EvalSuite nightly.", MODEL | NAMED),
        Case("a run that is then deleted", {}, verdict("Failed", NO_SUITE),
             "The latest result of team/chat failed the gate of its run.", NO_SUITE | WARNING),
        Case("inconclusive", verdict("Passed"), verdict("Inconclusive")),
    ],
    "GateInconclusive": [
        Case("two nights", verdict("Passed"), inconclusive(48, **NAMED),
             "The gate of EvalSuite nightly has neither passed nor failed team/chat for 2d 0h 0m 0s.", MODEL | NAMED),
        Case("one night", verdict("Passed"), inconclusive(25)),
    ],
    "JudgeDrift": [
        Case("worse", kappa(0.7, **NAMED), kappa(0, **NAMED),
             "On team/labelled, kappa of the judge critic is 0.7 away from its usual value.", CALIBRATION | NAMED),
        Case("better, which moves scores too", kappa(0.5), kappa(0.75),
             "On team/labelled, kappa of the judge critic is 0.25 away from its usual value.", CALIBRATION | WARNING),
        Case("noise", kappa(0.7), kappa(0.62)),
        Case("other labelled rows", kappa(0.7), kappa(0.3, version="v2")),
    ],
    "EvaluationSetDrift": [
        Case("two aspects, on another day's conversations", drifted(version="v1"),
             drifted("topics", "lengths", version="v2", **NAMED),
             "On chats, the conversations of team/chat differ from the evaluation set in 2 of categories, lengths, "
             "topics and scores.", RESULT | NAMED),
        Case("none", drifted(), drifted(version="v2")),
    ],
    "MetricDisagreesWithUsers": [
        Case("surely near chance", agreement(0.9), agreement(0.55),
             "On team/gsm8k, right agrees with users' feedback at most 55% of the time, where chance gives 50%.",
             SCORE | WARNING),
        Case("too little feedback to tell", agreement(0.9), agreement(0.75)),
        Case("a metric that is not the primary", agreement(0.9), agreement(0.55, "false")),
    ],
    "ResultsStale": [
        Case("overdue", due(-20), due(7),
             "EvalSuite team/nightly was due to run 7h 0m 0s ago, and has given no result since.", SUITE | OWNED),
        Case("a long run", due(-20), due(5)),
        Case("suspended", due(-20), OWNED_SUITE),
    ],
    "RunsFailing": [
        Case("one", failures(0), failures(1),
             "EvalSuite team/nightly got no score for chat from its last run.", MODEL | OWNED),
        Case("three", failures(0), failures(3),
             "EvalSuite team/nightly got no score for chat from its last 3 runs.", MODEL | OWNED),
        Case("a run with no suite", failures(0), failures(1, NO_SUITE)),
    ],
    "RunStuck": [
        Case("running", idle("Running", 1), idle("Running", 3),
             "A run in team, of EvalSuite nightly, has been Running with no progress for 3h 0m 0s.",
             SUITE | OWNED | {"phase": "Running"}),
        Case("queued, with no suite", {}, idle("Queued", 13, {"namespace": "team"}),
             "A run in team has been Queued with no progress for 13h 0m 0s.",
             WARNING | {"namespace": "team", "phase": "Queued"}),
        Case("a usual wait in a queue", {}, idle("Queued", 11)),
    ],
    "SeriesOmitted": [
        Case("the cap bites", {series("series_omitted"): 0}, {series("series_omitted"): 40},
             "The operator has left out 40 series, which can raise no alert.", WARNING),
        Case("the cap on scores bites", {series("score_series_dropped_total"): 0},
             {series("series_omitted"): 0, series("score_series_dropped_total"): 3},
             "The operator has left out 3 series, which can raise no alert.", WARNING),
    ],
    "ReconcileErrors": [
        Case("two runs", failing(0), failing(2),
             "The operator's controller of runs gets an error each time that it looks at 2 of them.",
             WARNING | {"controller": "runs"}),
        Case("errors that passed", failing(0), failing(0) | {series("reconcile_errors_total", controller="runs"): 9}),
    ],
    "StoreFilling": [
        Case("a tenth is free", room(50), room(10),
             "Only 10% of the store's volume is free. When it is full, every team's runs fail.", WARNING),
        Case("a fifth is free", room(50), room(20)),
        Case("a bucket", {series("store_writable"): 1}, {series("store_writable"): 1}),
    ],
    "StoreFailing": [
        Case("writes fail", {series("store_writable"): 1}, {series("store_writable"): 0},
             "The operator cannot write to the store, so every team's runs wait and then fail.",
             WARNING | {"severity": "critical"}),
    ],
    "WatchRefused": [
        Case("a deleted namespace", {series("watch_refused", watched_namespace="team"): 0},
             {series("watch_refused", watched_namespace="team"): 1},
             "The operator may not watch the namespace team, so no run starts or ends there.",
             WARNING | {"watched_namespace": "team"}),
        Case("the ClusterRole", {series("watch_refused"): 0}, {series("watch_refused"): 1},
             "The operator may not watch the cluster, so no run starts or ends there.", WARNING),
    ],
    "OperatorDown": [
        Case("gone", UP, {}, "Prometheus has no metrics from the operator, so no other evalplane alert can start.",
             WARNING | {"severity": "critical"}),
    ],
}  # fmt: skip
