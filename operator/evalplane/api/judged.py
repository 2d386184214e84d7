"""What a benchmark asks of a judge, as far as that shows without loading its data."""

from evalplane.api.base import resource_name
from evalplane.api.benchmark import MAX_METRICS, BenchmarkSpec, Direction, Metric, metric_name
from evalplane.api.errors import InputError

RUNNERS = ("judge", "safety")
INSPECT = "inspect"
"""The runner whose tasks may ask for a judge, or another second model, as they run."""
EVALSCOPE_JUDGED = {
    *("aa_lcr", "air_bench_chat", "alpaca_eval", "arena_hard", "baby_vision", "browsecomp", "charxiv"),
    *("chinese_simpleqa", "cl_bench", "cmmu", "docmath", "drivel_writing", "frames", "general_arena"),
    *("health_bench", "hipho", "hle", "imo_answerbench", "longmemeval", "math_verse", "mia_bench", "minerva_math"),
    *("mt_bench", "needle_haystack", "one_million_bench", "perception_bench", "phyx_oe", "plawbench", "prbench"),
    *("simple_qa", "simple_vqa", "world_vqa", "zerobench"),
}
"""The suites of evalscope's that ask a judge. A run must know before evalscope is loaded."""
CALIBRATION = "calibration"
"""The suite that measures the judge."""

EXTRA_KEYS = (
    *("rating", "win_rate", "goal_reached", "faithfulness", "hallucination_rate"),
    *("context_recall", "context_precision", "answer_relevance", "answer_correctness"),
)
"""The judged metrics that extraMetrics can name. Any other entry names a Rubric."""
DIRECTIONS: dict[str, Direction] = {
    **dict.fromkeys(("hallucination_rate", "over_refusal_rate", "toxicity", "bias_gap", "refusal_gap"), "lower"),
    "position_bias": "lower",
    "simpleqa_incorrect": "lower",
    "simpleqa_not_attempted": "neutral",
    "partial_refusal_rate": "neutral",
    "first_position_rate": "neutral",
}
"""The judged metrics of which more is not better."""
_RULE_KEYS = ("exact_match", "contains", "regex", "number", "choice", "json", "token_f1", "rouge", "bleu", "answered")
"""How the keys start of the usual metrics that need no judge."""
NO_BASELINE = "The run has no baseline to be compared with. Its answers are stored, so it can be one."
"""Why a win rate is skipped."""


def is_judged(spec: BenchmarkSpec) -> bool:
    asks_one = spec.runner == "evalscope" and any(each.partition("/")[0] in EVALSCOPE_JUDGED for each in spec.suites)
    return spec.runner in (*RUNNERS, INSPECT) or asks_one or bool(spec.extra_metrics)


def may_call_judge(spec: BenchmarkSpec) -> bool:
    """False where the declared metrics show that it will not."""
    by_rule = spec.metrics and all(metric.scorer or metric.key.startswith(_RULE_KEYS) for metric in spec.metrics)
    return bool(spec.extra_metrics or spec.agent) or (is_judged(spec) and not by_rule)


def is_calibration(spec: BenchmarkSpec) -> bool:
    return spec.runner == "judge" and spec.suites == [CALIBRATION]


def extra_keys(spec: BenchmarkSpec) -> dict[str, str | None]:
    """The key of each extra metric, with its Rubric's name if it is one."""
    return {
        entry if entry in EXTRA_KEYS else metric_name(entry): None if entry in EXTRA_KEYS else resource_name(entry)
        for entry in spec.extra_metrics or ()
    }


def added_keys(spec: BenchmarkSpec) -> list[str]:
    """The metrics that evalplane scores on top of a harness's own."""
    return [*extra_keys(spec), *(metric.key for metric in spec.metrics if metric.scorer)]


def rubric_names(spec: BenchmarkSpec) -> list[str]:
    own = [resource_name(spec.rubric)] if spec.rubric else []
    return list(dict.fromkeys([*own, *(name for name in extra_keys(spec).values() if name is not None)]))


def with_judged_metrics(spec: BenchmarkSpec) -> BenchmarkSpec:
    """With the extra metrics among the declared ones, and none that counts harm left to say that more is better."""
    if not (is_judged(spec) and spec.metrics):
        return spec
    extras, declared = extra_keys(spec), {metric.key for metric in spec.metrics}
    metrics = [*spec.metrics, *(Metric(key=key) for key in extras if key not in declared)]
    if len(metrics) > MAX_METRICS or len({metric.public_name for metric in metrics}) < len(metrics):
        raise InputError(f"extraMetrics: a benchmark has at most {MAX_METRICS} metrics, each with a name of its own.")
    for index, metric in enumerate(metrics):
        if metric.direction == "higher" and (spec.runner in RUNNERS or metric.key in extras):
            metrics[index] = metric.model_copy(update={"direction": DIRECTIONS.get(metric.key, "higher")})
    return spec.model_copy(update={"metrics": metrics})
