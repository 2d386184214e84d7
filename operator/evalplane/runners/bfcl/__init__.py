"""The bfcl runner: the Berkeley Function Calling Leaderboard's problems and checkers, from its authors' package."""

from evalplane.api.errors import InputError, Reason, suggest
from evalplane.runners.bfcl.harness import import_harness
from evalplane.runners.contract import Evaluation, Workspace

_SUITES = ("single_turn", "multi_turn")


def load(workspace: Workspace) -> Evaluation:
    spec = workspace.spec
    suite, *others = spec.suites
    if others or suite not in _SUITES:
        message = f"suites: the bfcl runner takes one suite, {' or '.join(_SUITES)}.{suggest(suite, _SUITES)}"
        raise InputError(message, Reason.UNKNOWN_SUITE)
    if spec.data:
        raise InputError("data: the bfcl runner has only its authors' problems. For your own, use the judge runner.")
    if spec.num_fewshot:
        raise InputError("numFewshot: BFCL has no solved examples. Leave it out.")
    if workspace.generation.chat is False:
        raise InputError("generation.chat: tools are offered through the chat template. Leave chat on.")
    import_harness(workspace.scratch)
    from evalplane.runners.bfcl.multi_turn import MultiTurn
    from evalplane.runners.bfcl.single_turn import SingleTurn

    return SingleTurn(workspace) if suite == "single_turn" else MultiTurn(workspace)
