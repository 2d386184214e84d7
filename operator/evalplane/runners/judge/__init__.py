"""The judge runner: rubrics, conversations, RAG, agents, rule metrics, and the calibration of a judge.

Every runner's image imports parts of this package, so nothing is imported until it is loaded.
"""

from evalplane.runners.contract import Evaluation, Workspace


def load(workspace: Workspace) -> Evaluation:
    from evalplane.api.judged import is_calibration
    from evalplane.runners.judge.calibration import CalibrationEvaluation
    from evalplane.runners.judge.catalogue import general_measures
    from evalplane.runners.judge.evaluation import JudgeEvaluation
    from evalplane.runners.judge.items import read_items

    if is_calibration(workspace.spec):
        return CalibrationEvaluation(workspace)
    items = read_items(workspace)
    usual = ["score"] if workspace.spec.rubric else ["rating"] if any(item.turn for item in items) else []
    return JudgeEvaluation(workspace, items, general_measures(workspace, items), usual)
