"""Where does the model fail, and is it getting better?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.parts import Filter, Query, bars, board, by, colours, dashed, listing, select, trend

FILTERS = tuple(map(Filter, ("namespace", "suite", "model", "benchmark")))
RESULT = "namespace, suite, model, benchmark, limit"
SCORE = f"{RESULT}, metric, version"
CATEGORY = f"{RESULT}, category"
NAME = "{{model}} {{benchmark}}"
BARS = 15


def build() -> Dashboard:
    rates = bars(
        "Pass rate by category",
        f"The {BARS} lowest. A sample passes when it has the best score on the primary metric.",
        "percentunit",
        Query(f"sort(bottomk({BARS}, {_pass_rate(CATEGORY)}))", f"{NAME} {{{{category}}}}"),
    )
    failures = bars(
        "Failures by category",
        f"The {BARS} with the most. `evalplane samples RUN --failed` lists them.",
        "short",
        Query(f"sort_desc(topk({BARS}, {_samples(CATEGORY, 'fail')}))", f"{NAME} {{{{category}}}}"),
    )
    changes = listing(
        "Change from the baseline",
        "Each primary score less its baseline's.",
        _primary("score_delta"),
        {name: name.capitalize() for name in SCORE.split(", ")} | {"Value": "Change"},
    )
    scores = trend(
        "Scores and their thresholds",
        "Each primary score, with its card's minimum and target. A new version of a benchmark starts a new line.",
        "none",
        Query(_primary("score"), f"{NAME} {{{{metric}}}} {{{{version}}}}"),
        Query(by("benchmark, metric", _primary("score_minimum")), "{{benchmark}} {{metric}} minimum"),
        Query(by("benchmark, metric", _primary("score_target")), "{{benchmark}} {{metric}} target"),
    )
    overall = trend(
        "Pass rate",
        "Over all categories.",
        "percentunit",
        Query(_pass_rate(f"{RESULT}, version"), NAME + " {{version}}"),
    )
    return board(
        "Product",
        "Pass rates and failures by category, and scores against their thresholds.",
        "30d",
        "score",
        FILTERS,
        [rates.max(1).thresholds(colours("blue")), failures.thresholds(colours("orange")), changes.decimals(3)],
        [scores.override_by_query("B", dashed("red")).override_by_query("C", dashed("green")), overall],
    )


def _primary(name: str) -> str:
    primary = select("score_info", FILTERS, 'primary="true"', 'calibration="false"')
    return by(SCORE, f"{select(name, FILTERS)} and on ({SCORE}) {primary}")


def _samples(labels: str, outcome: str) -> str:
    counts = by(f"{CATEGORY}, version, outcome", select("category_samples", FILTERS, f'outcome=~"{outcome}"'))
    # A calibration's passes are its judge's, and say nothing of a model.
    return f"sum by ({labels}) ({counts} unless on ({RESULT}) {select('judge_calibration', FILTERS)})"


def _pass_rate(labels: str) -> str:
    return f"{_samples(labels, 'pass')} / {_samples(labels, 'pass|fail')}"
