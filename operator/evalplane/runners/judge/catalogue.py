"""Every metric of the judge runner."""

from collections.abc import Callable, Sequence
from functools import partial

from evalplane.api.base import resource_name
from evalplane.api.judged import extra_keys
from evalplane.api.rubric import RubricSpec
from evalplane.runners.contract import Score, Workspace
from evalplane.runners.judge import quality, rag, schemas, simpleqa, text_metrics, traces
from evalplane.runners.judge.checks import check_measures
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.scorer import MetricScorer, ScoredAnswer, ScorerInput, Scores

_AGAINST_REFERENCES: dict[str, Callable[[str, Sequence[str]], float]] = {
    "exact_match": text_metrics.exact_match,
    "token_f1": text_metrics.token_f1,
    **{kind: partial(text_metrics.rouge, kind) for kind in ("rouge1", "rouge2", "rougeL")},
}
_OF_CALLS = (
    *("trajectory_exact", "trajectory_any_order", "trajectory_superset"),
    *("tool_name_accuracy", "tool_call_precision", "tool_call_recall", "tool_call_f1"),
)


def own_rubric(workspace: Workspace) -> RubricSpec | None:
    return workspace.rubrics[resource_name(workspace.spec.rubric)] if workspace.spec.rubric else None


def judged_measures(workspace: Workspace, *, in_turns: bool = False) -> list[MetricScorer]:
    """Those that need no library, and so can be added to any runner's benchmark."""
    extras = (
        quality.by_rubric(key, workspace.rubrics[name]) for key, name in extra_keys(workspace.spec).items() if name
    )
    return [*extras, *quality.measures(own_rubric(workspace), in_turns=in_turns), *rag.MEASURES]


def general_measures(workspace: Workspace, items: Sequence[Item] = ()) -> list[MetricScorer]:
    bleu = MetricScorer(
        keys=("bleu",), needs=("reference",), definition=text_metrics.versions, totals={"bleu": _bleu}, ratio=True
    )
    in_turns = any(item.turn > 1 for item in items)
    with_expected = dict.fromkeys(_OF_CALLS, _has_expected_calls) if in_turns else None
    return [
        *check_measures(workspace, items),
        *judged_measures(workspace, in_turns=in_turns),
        *(_against_references(key, compare) for key, compare in _AGAINST_REFERENCES.items()),
        bleu,
        simpleqa.MEASURE,
        MetricScorer(keys=("answered",), by_rule=lambda case: {"answered": float(bool(case.answer.strip()))}),
        MetricScorer(keys=("json_schema_valid",), by_rule=_json_schema_valid, needs=("schema",)),
        MetricScorer(keys=_OF_CALLS, by_rule=_of_calls, needs=("trace", "expected_tool_calls"), applies=with_expected),
        MetricScorer(keys=("tool_schema_validity",), by_rule=_tool_schema_validity, needs=("trace", "tools")),
    ]


def _against_references(key: str, compare: Callable[[str, Sequence[str]], float]) -> MetricScorer:
    return MetricScorer(
        keys=(key,),
        by_rule=lambda case: {key: compare(case.answer, case.item.reference or [])},
        needs=("reference",),
        definition=text_metrics.versions if key.startswith("rouge") else None,
    )


def _bleu(marked: Sequence[ScoredAnswer]) -> Score:
    references = [each.item.reference or [] for each in marked]
    return Score(*text_metrics.corpus_bleu([each.answer for each in marked], references))


def _json_schema_valid(case: ScorerInput) -> Scores:
    return {"json_schema_valid": schemas.json_schema_valid(case.answer, case.item.schema)}


def _has_expected_calls(item: Item) -> bool:
    """Those of a whole conversation are scored at its end."""
    return item.is_last or item.expected_tool_calls is not None


def _of_calls(case: ScorerInput) -> Scores:
    return traces.score_calls(
        traces.tool_calls(case.scored_trace), traces.expected_calls(case.item.expected_tool_calls)
    )


def _tool_schema_validity(case: ScorerInput) -> Scores:
    key = "tool_schema_validity"
    made = traces.tool_calls(case.steps if case.item.turn > 1 else case.trace)
    return {key: traces.score_calls(made, [], case.item.tools)[key]}
