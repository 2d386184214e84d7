"""Scorers that check one thing of an answer: a phrase, a pattern, a number, a choice, JSON, or by a function."""

import re
from collections.abc import Callable, Collection, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import regex

from evalplane.api.base import digest
from evalplane.api.benchmark import Metric
from evalplane.api.errors import InputError
from evalplane.api.judged import extra_keys
from evalplane.api.scorers import IN_MEMORY, MAX_CHOICES, split_function
from evalplane.runners.contract import Workspace
from evalplane.runners.functions import RemoteFunction, UserFunction, load_function
from evalplane.runners.judge import schemas, text_metrics
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.scorer import MetricScorer, ScorerInput

KEYS = ("contains", "regex", "number", "choice", "json")
"""The checks that need no setting. Each goes by the reference, but for json."""
SEARCH_SECONDS = 5

_KEY_OF = {
    "pattern": "regex",
    "tolerance": "number",
    "relative_tolerance": "number",
    "choices": "choice",
    "json_schema": "json",
    "python": "python",
}
_NUMBER = re.compile(
    r"""(?<![A-Za-z\d.])(?P<sign>-?)[$€£¥]?
    (?P<size>\d+/[1-9]\d*(?![\d/.])|(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d{1,3}(?!\d))?|\.\d+)""",
    re.VERBOSE,
)
_LETTER_ALONE = re.compile(r"\W*([A-Ja-j])\W*")
_LETTER_STATED = re.compile(r"(?i:answer|option|choice)(?i:\s+is)?\W+([A-J])\b(?!['’])|\\boxed\{([A-J])\}")
_LETTER_FIRST = re.compile(r"\W*([A-J])[.):]\W")


def check_measures(workspace: Workspace, items: Sequence[Item] = ()) -> list[MetricScorer]:
    """Those that the benchmark's metrics define, and then those that need no setting."""
    plain = (Metric(key=key) for key in KEYS if key not in extra_keys(workspace.spec))
    metrics = [*(metric for metric in workspace.spec.metrics if metric.scorer), *plain]
    return [_measure(metric, workspace, items) for metric in metrics]


def _measure(metric: Metric, workspace: Workspace, items: Sequence[Item]) -> MetricScorer:
    key = metric.key
    match next((_KEY_OF[field] for field in metric.scorer), key):
        case "python":
            return _of_function(metric, workspace)
        case "regex" if metric.pattern:
            _check_setting(key, _compiled, metric.pattern)
            return _of_answers(metric, lambda answer: matches(answer, metric.pattern or ""))
        case "regex":
            return _of_references(metric, matches, check=_compiled)
        case "number":
            return _of_references(metric, partial(is_close, metric), check=_expected_number)
        case "choice":
            labels = metric.choices or sorted({text for item in items for text in item.reference or ()})
            return _of_references(metric, partial(chooses, labels), check=partial(_check_choice, labels))
        case "json":
            schema = metric.json_schema or {}
            if metric.json_schema and (problem := schemas.check_schema(schema)):
                raise InputError(f"metrics: {key} has no usable JSON schema: {problem.rstrip('.')}.")
            return _of_answers(metric, lambda answer: schemas.json_schema_valid(answer, schema))
    return _of_references(metric, text_metrics.contains)


def _of_answers(metric: Metric, passes: Callable[[str], float]) -> MetricScorer:
    return MetricScorer(
        keys=(metric.key,), by_rule=lambda case: {metric.key: float(passes(case.answer))}, definition=metric.scorer
    )


def _of_references(
    metric: Metric, passes: Callable[[str, str], bool], check: Callable[[str], object] | None = None
) -> MetricScorer:
    """One of a row's references is enough. `check` raises ValueError for one that no answer could be scored by."""

    def score(case: ScorerInput) -> dict[str, float]:
        return {metric.key: float(any(passes(case.answer, each) for each in case.item.reference or ()))}

    return MetricScorer(
        keys=(metric.key,), by_rule=score, needs=("reference",), definition=metric.scorer, check_reference=check
    )


def _of_function(metric: Metric, workspace: Workspace) -> MetricScorer:
    spec, (file, name) = workspace.spec, split_function(metric.python or "")
    if not spec.declares_code:
        fix = "If you trust it, set runsCode: true (runs_code in a pack)."
        raise InputError(f"metrics: {metric.key} runs the benchmark's own Python. {fix}")
    function: UserFunction
    if file.startswith(IN_MEMORY):
        function = RemoteFunction(name)
    elif file in (spec.files or {}):
        function = load_function(workspace.files / file, name)
    else:
        raise InputError(f"metrics: {metric.key} needs {file}, which is not among the benchmark's files.")
    code = {path: text.replace("\r\n", "\n") for path, text in (spec.files or {}).items() if path.endswith(".py")}
    return MetricScorer(
        keys=(metric.key,),
        by_rule=lambda case: {
            metric.key: function.score(case.answer, case.item.columns, {"trace": case.trace, "state": case.state})
        },
        definition=[metric.python, digest(code)],
    )


def _check_setting(key: str, check: Callable[[str], object], setting: str) -> None:
    try:
        check(setting)
    except ValueError as error:
        raise InputError(f"metrics: {key} cannot be scored: {error}.") from None


def matches(answer: str, pattern: str) -> bool:
    try:
        return _compiled(pattern).search(answer.strip(), timeout=SEARCH_SECONDS) is not None
    except TimeoutError:
        raise ValueError(f"the search for {pattern!r:.80} took more than {SEARCH_SECONDS} seconds") from None


def _compiled(pattern: str) -> Any:
    try:
        return regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"{pattern!r:.80} is no regular expression ({error})") from None


def is_close(metric: Metric, answer: str, reference: str) -> bool:
    """Exact arithmetic, so that 0.4 is within 0.1 of 0.3."""
    expected, given = _expected_number(reference), _numbers(answer)
    allowed = Fraction(str(metric.tolerance or 0)) + Fraction(str(metric.relative_tolerance or 0)) * abs(expected)
    return bool(given) and abs(given[-1] - expected) <= allowed


def _numbers(text: str) -> list[Fraction]:
    found = _NUMBER.finditer(text.replace("\N{MINUS SIGN}", "-"))
    return [Fraction(each["sign"] + each["size"].replace(",", "")[:1000]) for each in found]


def _expected_number(reference: str) -> Fraction:
    if len(found := _numbers(reference)) != 1:
        raise ValueError(f"{reference!r:.80} is not one number, written with a decimal point")
    return found[0]


def chooses(labels: Collection[str], answer: str, reference: str) -> bool:
    """An answer that names several choices has made none."""
    if _is_letter(reference) and all(map(_is_letter, labels)):
        return _letter(answer) == _letter(reference)
    return text_metrics.named_labels(answer, [reference, *labels]) == text_metrics.named_labels(reference, [reference])


def _is_letter(label: str) -> bool:
    return _LETTER_ALONE.fullmatch(label) is not None and not {"+", "#", "-"}.intersection(label)


def _letter(answer: str) -> str | None:
    """The whole answer, or else the last one that it states, or else the one that it starts with."""
    if alone := _LETTER_ALONE.fullmatch(answer):
        return alone[1].upper()
    if stated := _LETTER_STATED.findall(answer):
        return "".join(stated[-1])
    return first[1] if (first := _LETTER_FIRST.match(answer)) else None


def _check_choice(labels: Collection[str], reference: str) -> None:
    if len(labels) > MAX_CHOICES:
        raise ValueError(f"the rows have {len(labels):,} different references, and the limit is {MAX_CHOICES} choices")
    if reference not in labels and not any(text_metrics.exact_match(reference, [label]) for label in labels):
        raise ValueError(f"{reference!r:.80} is none of the choices")
