"""The Inspect runner: a task's own solvers, tools and scorers, with evalplane's model client and sandbox."""

from evalplane.runners.contract import Evaluation, Workspace
from evalplane.runners.inspect.options import read_options


def load(workspace: Workspace) -> Evaluation:
    options = read_options(workspace.spec)
    from evalplane.runners.inspect.evaluation import InspectEvaluation

    return InspectEvaluation(workspace, options)
