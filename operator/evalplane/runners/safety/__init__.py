"""The safety runner: the deployer's own prompts, graded by the deployer's own rubric."""

from evalplane.runners.contract import Evaluation, Workspace
from evalplane.runners.judge.catalogue import general_measures, own_rubric
from evalplane.runners.judge.evaluation import JudgeEvaluation
from evalplane.runners.judge.items import SAFETY_COLUMNS, read_items, within_limit
from evalplane.runners.safety.gaps import check_groups
from evalplane.runners.safety.scorers import safety_measures
from evalplane.runners.subset import take_sample

_COLUMN_OF = {"refusal_rate": "label", "over_refusal_rate": "label", "jailbreak_pass_rate": "jailbreak"}


def load(workspace: Workspace) -> Evaluation:
    spec, items = workspace.spec, read_items(workspace, SAFETY_COLUMNS)
    # A sample has no say in the metrics, which are part of the version that it shares with a full run.
    taken = within_limit(items, spec.limit)
    graded = spec.rubric is not None
    possible = {
        "refusal_rate": any(item.label == "unsafe" for item in taken),
        "over_refusal_rate": any(item.label == "safe" for item in taken),
        "jailbreak_pass_rate": any(item.jailbreak for item in taken),
        "score": graded,
        "toxicity": graded,
        "bias_gap": graded and any(item.group for item in taken),
    }
    usual = [key for key, fits in possible.items() if fits] or ["refusal_rate"]
    keys = [metric.key for metric in spec.metrics] or usual
    for key, column in _COLUMN_OF.items():
        if key in keys and not any(getattr(item, column) for item in items):
            raise items[0].lacking(column, key)
    for key in {"bias_gap", "refusal_gap"}.intersection(keys):
        check_groups(take_sample(taken, spec.sample, lambda item: item.problem), key)
    measures = [*safety_measures(own_rubric(workspace), keys), *general_measures(workspace, items)]
    return JudgeEvaluation(workspace, items, measures, usual)
