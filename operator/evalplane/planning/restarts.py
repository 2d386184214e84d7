"""Whether a runner or a model server that ended by itself is started again, on a laptop and on a cluster alike."""

from typing import NamedTuple

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.status import Failure

RUNNER_RESTARTS = 3
FIRST_PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 60.0


class ExitDiagnosis(NamedTuple):
    fault: Fault
    recurs: bool
    """Whether another process would end in the same way, so that starting one would be a waste."""


def give_up(last: ExitDiagnosis, exits: int, max_restarts: int) -> Fault | None:
    """Why nothing follows the `last` of so many `exits` of one runner or one replica. None if another try does."""
    if last.recurs or max_restarts == 0:
        return last.fault
    return _fault(Failure.of(last.fault), f"Given up after {exits} tries. ") if exits > max_restarts else None


def pause_after(exits: int) -> float:
    return min(FIRST_PAUSE_SECONDS * 2.0 ** (exits - 1), LONGEST_PAUSE_SECONDS)


def diagnose_runner(benchmark: str, termination_log: str, how: str) -> ExitDiagnosis:
    """A runner that left no outcome. `how` it ended completes a sentence, and counts only if it reported no cause."""
    if fault := reported_fault(termination_log, f"{benchmark}: "):
        return ExitDiagnosis(fault, recurs=True)
    return ExitDiagnosis(Fault(Reason.RUNNER_CRASHED, f"The runner of {benchmark} {how}"), recurs=False)


def exited(code: int, log: str) -> str:
    return f"exited with code {code} and no result." + (f" Its log ends:\n{log.rstrip()}" if log else "")


def reported_fault(termination_log: str, prefix: str = "") -> Fault | None:
    """What a process wrote to its TERMINATION_LOG, if that holds a Failure."""
    try:
        return _fault(Failure.model_validate_json(termination_log), prefix)
    except ValueError:
        return None


def _fault(failure: Failure, prefix: str) -> Fault:
    reason, message = Reason(failure.reason), prefix + failure.message
    return InputError(message, reason) if failure.bad_input else Fault(reason, message)
