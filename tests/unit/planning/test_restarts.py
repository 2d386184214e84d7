import pytest

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.status import Failure
from evalplane.planning.restarts import ExitDiagnosis, diagnose_runner, give_up, pause_after

CRASH = Fault(Reason.MODEL_CRASHED, "It crashed.")
PASSING = ExitDiagnosis(CRASH, recurs=False)


def test_the_pause_doubles_up_to_a_minute():
    assert [pause_after(exits) for exits in (1, 2, 3, 5, 6, 100)] == [2, 4, 8, 32, 60, 60]


def test_the_last_try_keeps_its_reason_and_gives_the_count():
    assert give_up(PASSING, 3, 3) is None
    fault = give_up(PASSING, 4, 3)
    assert (fault.reason, fault.message) == (Reason.MODEL_CRASHED, "Given up after 4 tries. It crashed.")


def test_what_would_recur_or_has_no_restarts_is_given_up_at_once():
    assert give_up(ExitDiagnosis(CRASH, recurs=True), 1, 3) == give_up(PASSING, 1, 0) == CRASH


@pytest.mark.parametrize("reported", [InputError("No.", Reason.INVALID_DATA), Fault(Reason.STORE_FAILED, "No.")])
def test_a_runner_that_reports_its_failure_keeps_the_reason_and_the_exit_status(reported):
    fault, recurs = diagnose_runner("a", Failure.of(reported).encode().decode(), "exited.")
    assert (fault.reason, fault.exit_status, fault.message) == (reported.reason, reported.exit_status, "a: No.")
    assert recurs


@pytest.mark.parametrize("log", ["", "Traceback", '{"reason": "NoSuchReason", "message": ""}'])
def test_anything_else_in_a_termination_log_is_a_crash(log):
    fault, recurs = diagnose_runner("a", log, "exited.")
    assert (fault.reason, fault.message, recurs) == (Reason.RUNNER_CRASHED, "The runner of a exited.", False)
