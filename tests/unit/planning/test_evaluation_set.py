"""Which run `spec.drift` names."""

import pytest

from evalplane.api.errors import InputError
from evalplane.planning.evaluation_set import choose_evaluation_set
from tests.support.builders import a_result, a_run
from tests.support.ended import ended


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
