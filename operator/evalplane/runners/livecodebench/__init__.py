"""The livecodebench runner: contest problems of a window of dates, whose programs are tested in the sandbox."""

from evalplane.api.errors import InputError
from evalplane.runners.contract import Evaluation, Workspace
from evalplane.runners.livecodebench.evaluation import CodeGeneration


def load(workspace: Workspace) -> Evaluation:
    if len(workspace.spec.suites) > 1:
        raise InputError("suites: the livecodebench runner takes one suite. Make a benchmark for each.")
    if workspace.spec.num_fewshot:
        raise InputError("numFewshot: LiveCodeBench has no solved examples. Leave it out.")
    if workspace.generation.chat is False:
        raise InputError("generation.chat: the livecodebench runner has only the prompt for chat models. Leave it on.")
    return CodeGeneration(workspace)
