"""Every series that is computed from state, and their text format. docs/reference/metrics.md describes them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

SUITE_LABELS = ("namespace", "suite")
MODEL_LABELS = (*SUITE_LABELS, "model")
GATE_LABELS = (*MODEL_LABELS, "limit")
RESULT_LABELS = (*MODEL_LABELS, "benchmark", "version", "limit")
SCORE_LABELS = (*MODEL_LABELS, "benchmark", "metric", "version", "limit")
_ROUTING = ("owner", "severity")


class MetricFamily(NamedTuple):
    name: str
    labels: tuple[str, ...]
    help: str
    type: str = "gauge"

    def of(self, value: float | None, *labels: str, suffix: str = "") -> "list[Series]":
        """Nothing where there is no value, since a zero would be read as one."""
        return [] if value is None else [Series(self, labels, value, suffix)]


class Series(NamedTuple):
    family: MetricFamily
    labels: tuple[str, ...]
    value: float
    suffix: str


def _gauge(name: str, labels: tuple[str, ...], text: str) -> MetricFamily:
    return MetricFamily(f"evalplane_{name}", labels, text)


SCORE = _gauge("score", SCORE_LABELS, "The latest score of a model on a benchmark.")
SCORE_LOW = _gauge("score_low", SCORE_LABELS, "The lower end of the score's 95% interval.")
SCORE_HIGH = _gauge("score_high", SCORE_LABELS, "The upper end of the score's 95% interval.")
SCORE_TIME = _gauge("score_timestamp_seconds", SCORE_LABELS, "When the run that gave the score finished.")
DELTA = _gauge("score_delta", SCORE_LABELS, "The score less the baseline's.")
DELTA_LOW = _gauge("score_delta_low", SCORE_LABELS, "The lower end of the difference's 95% interval.")
DELTA_HIGH = _gauge("score_delta_high", SCORE_LABELS, "The upper end of the difference's 95% interval.")
MINIMUM = _gauge("score_minimum", SCORE_LABELS, "The worst score that the metric's card accepts.")
TARGET = _gauge("score_target", SCORE_LABELS, "The score that the metric's card aims for.")
MARGIN = _gauge(
    "score_margin",
    (*SCORE_LABELS, *_ROUTING, "calibration"),
    "How much better the score is than its card's minimum. Below zero, it is worse.",
)
SCORE_INFO = _gauge(
    "score_info",
    (*SCORE_LABELS, *_ROUTING, "calibration", "direction", "primary", "judge"),
    "What kind of score it is, and who answers for it.",
)
CALIBRATION = _gauge(
    "judge_calibration", (*SCORE_LABELS, *_ROUTING, "direction", "judge"), "A judge's latest score against labels."
)

SAMPLES = _gauge("result_samples", RESULT_LABELS, "Samples that were scored.")
ERRORS = _gauge("result_errors", RESULT_LABELS, "Samples that ended in an error, and are in no score.")
TRUNCATED = _gauge("result_truncated", RESULT_LABELS, "Answers cut off by the token limit.")
CACHED = _gauge("result_cached", RESULT_LABELS, "Answers that came from the cache.")
CATEGORY = _gauge(
    "category_samples", (*RESULT_LABELS, "category", "outcome"), "Samples that pass or fail on the primary metric."
)
LATENCY = MetricFamily(
    "evalplane_latency_seconds", RESULT_LABELS, "The model's latency in the latest result.", "histogram"
)
PERCENTILE = _gauge(
    "latency_percentile_seconds", (*RESULT_LABELS, "percentile"), "Exact percentiles of the model's latency."
)
MODEL_TOKENS = _gauge("model_tokens_per_sample", (*RESULT_LABELS, "kind"), "The model's mean tokens for a sample.")
MODEL_COST = _gauge("model_cost_per_1k_samples", RESULT_LABELS, "What 1,000 samples cost at the model's prices.")
JUDGE_CALLS = _gauge("judge_calls", (*RESULT_LABELS, "judge"), "Calls that the judge answered.")
JUDGE_CACHED = _gauge("judge_cached", (*RESULT_LABELS, "judge"), "Verdicts that came from the cache.")
JUDGE_TOKENS = _gauge("judge_tokens", (*RESULT_LABELS, "judge", "kind"), "The tokens of the judge's calls.")
JUDGE_COST = _gauge("judge_cost", (*RESULT_LABELS, "judge"), "What the judge's calls cost.")

DRIFT = _gauge(
    "drift_detected", (*RESULT_LABELS, *_ROUTING, "aspect"), "1 if the evaluation set differs from production, else 0."
)
DRIFT_SIZE = _gauge("drift_size", (*RESULT_LABELS, "aspect"), "How far apart the shares of the clearest group are.")
HARD_CASES = _gauge("hard_cases", (*RESULT_LABELS, "cause"), "Conversations that failed, were disliked, or both.")
CONVERSATIONS = _gauge("feedback_conversations", RESULT_LABELS, "Conversations, with feedback or without.")
RATED = _gauge("feedback_rated", RESULT_LABELS, "Conversations that have feedback.")
DISLIKED = _gauge("feedback_disliked", RESULT_LABELS, "Conversations whose feedback is bad.")
_AGREEMENT_LABELS = (*SCORE_LABELS, *_ROUTING, "primary")
AGREEMENT = _gauge("feedback_agreement", _AGREEMENT_LABELS, "How often a metric orders two conversations as users did.")
AGREEMENT_LOW = _gauge("feedback_agreement_low", _AGREEMENT_LABELS, "The lower end of the agreement's 95% interval.")
AGREEMENT_HIGH = _gauge("feedback_agreement_high", _AGREEMENT_LABELS, "The upper end of the agreement's 95% interval.")

VERDICT = _gauge("gate_verdict", (*GATE_LABELS, *_ROUTING, "verdict"), "1 for the gate's latest verdict, else 0.")
BLOCKED = _gauge("gate_blocked", (*GATE_LABELS, *_ROUTING), "1 if the latest verdict blocks a release, else 0.")
INCONCLUSIVE_TIME = _gauge(
    "gate_inconclusive_timestamp_seconds", (*GATE_LABELS, *_ROUTING), "Since when each verdict has been Inconclusive."
)
HEALTH = _gauge("health_score", GATE_LABELS, "The latest health score, from 0 to 100.")
HEALTH_INFO = _gauge("health_info", (*GATE_LABELS, "grade", "weakest"), "The health grade, and the weakest metric.")

FAILED_IN_A_ROW = _gauge("runs_failed_in_a_row", MODEL_LABELS, "Runs that have failed since one last succeeded.")
FAILURE_INFO = _gauge("last_run_failure_info", (*MODEL_LABELS, "reason"), "Why the last run failed, if it did.")
LAST_RUN_TIME = _gauge("last_run_timestamp_seconds", MODEL_LABELS, "When the last run ended.")
LAST_RUN_GPU = _gauge("last_run_gpu_seconds", MODEL_LABELS, "GPUs times the seconds that the last run held them.")

RUNS = _gauge("runs", ("namespace", "phase"), "The EvalRuns that exist.")
PROGRESS_TIME = _gauge(
    "run_progress_timestamp_seconds", (*SUITE_LABELS, "phase"), "When the unfinished run that is most idle last moved."
)
SUITE_INFO = _gauge("suite_info", (*SUITE_LABELS, "owner"), "An EvalSuite that exists, and who answers for it.")
LAST_RESULT_TIME = _gauge(
    "suite_last_result_timestamp_seconds", SUITE_LABELS, "The time since which each of the suite's models has a result."
)
DUE_TIME = _gauge("suite_result_due_timestamp_seconds", SUITE_LABELS, "The first tick after the suite's last result.")
INTERVAL = _gauge("suite_schedule_interval_seconds", SUITE_LABELS, "From that tick to the next.")

BUILD_INFO = _gauge("build_info", ("operator_namespace", "version"), "The operator's version, and where it runs.")
SHOWN = _gauge("series", (), "Series that describe results and ended runs.")
LIMIT = _gauge("series_limit", (), "The cap on those series.")
OMITTED = _gauge("series_omitted", (), "Series that are left out now because of that cap.")


Lines = Mapping[MetricFamily, bytes]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def write(series: Iterable[Series]) -> Lines:
    """A piece to keep and join. prometheus_client writes only a whole page, and takes seconds over one at the cap."""
    lines = defaultdict(list)
    for family, labels, value, suffix in series:
        lines[family].append(_template(family, suffix).format(*map(_escape, labels), value=float(value)))
    return {family: "".join(each).encode() for family, each in lines.items()}


def join(pieces: Iterable[Lines]) -> bytes:
    """A family's lines must stand together, under its heading."""
    families = defaultdict(list)
    for piece in pieces:
        for family, lines in piece.items():
            families[family].append(lines)
    return b"".join(part for family, parts in families.items() for part in (_heading(family), *parts))


def _heading(family: MetricFamily) -> bytes:
    return f"# HELP {family.name} {family.help}\n# TYPE {family.name} {family.type}\n".encode()


@cache
def _template(family: MetricFamily, suffix: str) -> str:
    names = (*family.labels, "le") if suffix == "_bucket" else family.labels
    pairs = ",".join(f'{name}="{{{names.index(name)}}}"' for name in sorted(names))
    return family.name + suffix + ("{{" + pairs + "}}" if pairs else "") + " {value}\n"


@lru_cache(maxsize=1024)
def _escape(text: str) -> str:
    return text.translate(_ESCAPES)
