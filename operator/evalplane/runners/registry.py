"""Finding a runner by its entry point."""

from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points

from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.judged import RUNNERS, added_keys
from evalplane.runners.contract import Evaluation, Workspace

GROUP = "evalplane.runners"


def find_runner(name: str) -> EntryPoint:
    known = entry_points(group=GROUP)
    if name not in known.names:
        raise InputError(f"runner: there is no runner {name!r}.{suggest(name, known.names)}", Reason.RUNNER_UNAVAILABLE)
    return known[name]


def load_evaluation(workspace: Workspace) -> Evaluation:
    name = workspace.spec.runner
    adds_extras = added_keys(workspace.spec) and name not in RUNNERS
    try:
        evaluation: Evaluation = find_runner(name).load()(_without_extras(workspace) if adds_extras else workspace)
    except ModuleNotFoundError as error:
        extra = "judge" if name in RUNNERS else name
        raise InputError(
            f'The {name} runner cannot import {error.name or error}. Install it with: pip install ".[{extra}]", '
            "and any package that the suite itself needs.",
            Reason.RUNNER_UNAVAILABLE,
        ) from error
    if workspace.spec.sample and not evaluation.description.sample:
        raise InputError(f"sample: the {name} runner cannot take a random subset. Leave it out, or use limit.")
    if not adds_extras:
        return evaluation
    from evalplane.runners.judge.extras import WithExtras

    return WithExtras(evaluation, workspace)


def _without_extras(workspace: Workspace) -> Workspace:
    """A harness would take the key of an extra metric for a mistake."""
    own = [metric for metric in workspace.spec.metrics if metric.key not in added_keys(workspace.spec)]
    return replace(workspace, spec=workspace.spec.model_copy(update={"metrics": own}))
