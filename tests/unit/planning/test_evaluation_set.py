"""Which run `spec.drift` names, and the room that the findings take in status."""

import pytest

from evalplane.api.errors import InputError
from evalplane.planning.evaluation_set import choose_evaluation_set
from evalplane.planning.state import RunState
from evalplane.planning.status import MAX_RESULT_BYTES, compute_status
from tests.support.builders import NOON, a_plan, a_result, a_run, scored
from tests.support.ended import ended, with_production


def test_a_suite_gives_its_latest_whole_run():
    partial = a_result().model_copy(update={"partial": True})
    history = [
        ended(a_result(), minute=0, suite="nightly"),
        ended(a_result("a"), a_result("b"), minute=1, suite="nightly"),
        ended(partial, minute=2, suite="nightly"),
        ended(minute=3, suite="nightly", failure="HarnessFailed"),
        ended(a_result(), minute=4, suite="other"),
    ]
    run = a_run(drift={"suite": "nightly"})
    assert choose_evaluation_set(run, history).document() == {"name": "run-1", "uid": "u-1", "benchmarks": ["a", "b"]}
    assert choose_evaluation_set(run, history[2:]) is None
    with pytest.raises(InputError, match="run-3 failed or was stopped early"):
        choose_evaluation_set(a_run(drift={"run": "run-3"}), history)


@pytest.mark.parametrize(("count", "fits"), [(1, True), (32, False)])
def test_findings_that_do_not_fit_are_left_to_the_store_before_any_metric(count, fits):
    run = a_run(benchmarks=[f"b{index}" for index in range(count)])
    outcomes = {ref.name: scored(ref.name, metrics=7) for ref in run.spec.benchmarks}
    for outcome in outcomes.values():
        outcome.result = with_production(outcome.result)
    results = compute_status(run, a_plan(run), RunState(outcomes=outcomes), now=NOON).results
    assert sum(len(each.encode()) for each in results) <= MAX_RESULT_BYTES
    assert {(bool(each.drift), not each.metrics_omitted, len(each.metrics)) for each in results} == {(fits, fits, 7)}
