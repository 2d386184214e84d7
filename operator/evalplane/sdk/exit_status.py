"""What came of runs, as the number that the command exits with."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from evalplane.api.errors import NOT_YET_THERE, Fault, InputError, Reason

if TYPE_CHECKING:
    from evalplane.api.run import EvalRun
    from evalplane.api.suite import EvalSuite

GATE_FAILED = 1
GATE_INCONCLUSIVE = 4
INTERRUPTED = 130
_WORST_FIRST = (INTERRUPTED, InputError.exit_status, Fault.exit_status, GATE_FAILED, GATE_INCONCLUSIVE, 0)


def worst_status(runs: "Iterable[EvalRun]") -> int:
    """A pipeline that tolerates an inconclusive run must still hear of one that failed."""
    return min(map(exit_status, runs), key=_WORST_FIRST.index, default=0)


def sweep_status(suite: "EvalSuite", runs: "Iterable[EvalRun]") -> int:
    """A sweep is there to find one checkpoint, so the others may fail."""
    if any(each.state in ("Waiting", "Running") for each in suite.status.checkpoints or ()):
        return INTERRUPTED
    if suite.status.best:
        return 0
    return worst_status(runs) or (InputError.exit_status if suite.status.checkpoints else INTERRUPTED)


def suite_status(suite: "EvalSuite") -> int:
    """For a suite that is ready or stalled."""
    ready = suite.status.ready
    assert ready is not None
    statuses: dict[str, int] = {Reason.GATE_FAILED: GATE_FAILED, Reason.GATE_INCONCLUSIVE: GATE_INCONCLUSIVE}
    statuses |= dict.fromkeys((*NOT_YET_THERE, Reason.INVALID_SPEC, Reason.NOT_ALLOWED), InputError.exit_status)
    return 0 if ready.status == "True" else statuses.get(ready.reason, Fault.exit_status)


def exit_status(ended: "EvalRun") -> int:
    if ended.status.failure:
        return ended.status.failure.exit_status
    if ended.status.gate and ended.status.gate.blocked:
        return GATE_FAILED if ended.status.verdict == "Failed" else GATE_INCONCLUSIVE
    return 0 if ended.status.finished or ended.spec.model.external else INTERRUPTED
