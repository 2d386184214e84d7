"""One model on one benchmark: how sure is the score, what did it take, and has the judge moved?"""

from grafana_foundation_sdk.builders import timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.parts import Filter, Query, board, by, dashed, options, select, trend

NAMESPACE = (Filter("namespace", several=False),)
RESULTS = (*NAMESPACE, Filter("suite"), Filter("model", several=False), Filter("benchmark", several=False))
SCORES = (*RESULTS, Filter("metric", several=False))
LINE = "suite, version, limit"
NAME = "{{suite}} {{version}} {{limit}}"


def build() -> Dashboard:
    samples = _line("result_samples")
    percentiles = select("latency_percentile_seconds", RESULTS, 'percentile=~"50|95|99"')
    latency = trend(
        "Latency",
        "Of the answers that each run asked for. A cached answer has none.",
        "s",
        Query(by("suite, limit, percentile", percentiles), "p{{percentile}} {{suite}} {{limit}}"),
    )
    cost = trend(
        "Cost per 1,000 samples",
        "In the currency of model.prices and judge.prices. The judge's counts only the calls that were paid for.",
        "none",
        Query(_line("model_cost_per_1k_samples"), f"model {NAME}"),
        Query(f"1000 * {_line('judge_cost')} / ({samples} > 0)", f"judge {NAME}"),
    )
    asked = f"({samples} + {_line('result_errors')} > 0)"
    shares = trend(
        "Errors, truncations and cache hits",
        "As shares of the samples.",
        "percentunit",
        *(
            Query(f"{_line(f'result_{each}')} / {asked}", f"{each} {NAME}")
            for each in ("errors", "truncated", "cached")
        ),
    )
    return board(
        "Engineer",
        "One model on one benchmark: intervals, latency and cost, and the judges' drift.",
        "7d",
        "score",
        SCORES,
        [_score(), _drift()],
        [latency.min(0), cost.min(0), shares.min(0)],
    )


def _line(name: str) -> str:
    return by(LINE, select(name, RESULTS))


def _score() -> timeseries.Panel:
    # Grafana fills between two series by their names, so the band is one pair for all versions, with a gap cut in it.
    now, before = (by("version", select("score", SCORES) + offset) for offset in ("", " offset $__interval"))
    gap = f"unless on () ({before} unless {now})"
    edge = {"custom.lineWidth": 0, "custom.showPoints": "never", "color": {"mode": "fixed", "fixedColor": "blue"}}
    return (
        trend(
            "Score and its 95% interval",
            "Scores are comparable only within a version, so the line and the band break where it changes.",
            "none",
            Query(by(LINE, select("score", SCORES)), NAME),
            Query(f"max({select('score_high', SCORES)}) {gap}", "high"),
            Query(f"min({select('score_low', SCORES)}) {gap}", "low"),
        )
        .override_by_name("high", options(edge | {"custom.fillBelowTo": "low", "custom.fillOpacity": 20}))
        .override_by_name("low", options(edge))
    )


def _drift() -> timeseries.Panel:
    labels, calibration = "benchmark, metric, version, limit", select("judge_calibration", NAMESPACE)
    minimum = f"{select('score_minimum', NAMESPACE)} and on ({labels}) {calibration}"
    return trend(
        "Judge drift",
        "The namespace's judges against fixed labels. When these move, the judge has changed, whatever the model did.",
        "none",
        Query(by(f"judge, {labels}", calibration), "{{judge}} {{benchmark}} {{metric}}"),
        Query(by("benchmark, metric", minimum), "{{benchmark}} {{metric}} minimum"),
    ).override_by_query("B", dashed("red"))
