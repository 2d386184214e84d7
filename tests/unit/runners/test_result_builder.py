import pytest

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import Fault, InputError
from evalplane.api.samples import Sample
from evalplane.runners.contract import Description, Score
from evalplane.runners.result_builder import ResultBuilder
from evalplane.scoring.score_table import ScoredResult

ERROR = {"reason": "RequestFailed", "message": "HTTP 500"}


def tally(total, *, repeats=1, max_error_rate=0, metrics=(), pass_at=None):
    spec = BenchmarkSpec(runner="sums", suites=["s"], metrics=list(metrics), pass_at=pass_at)
    return ResultBuilder("a", spec, Description("sums 1", {}, total, ["right"], repeats=repeats), max_error_rate)


def filled(marks, **settings):
    """Marks by problem and repeat, where None is an error."""
    result = tally(sum(map(len, marks)), repeats=len(marks[0]), **settings)
    for index, row in enumerate(marks):
        for repeat, mark in enumerate(row):
            fields = {"error": ERROR} if mark is None else {"scores": {"right": mark}}
            result.add(Sample(id=str(index), repeat=repeat, **fields))
    return result


def test_a_share_gets_its_wilson_interval():
    (metric,) = filled([[1]] * 170 + [[0]] * 30).result({"right": Score(0.85)}).metrics
    assert (metric.low, metric.high) == pytest.approx((0.794, 0.893), abs=5e-4)
    assert metric.primary and metric.ratio


def test_repeats_give_avg_and_pass_at_k():
    result = filled([[1, 1], [1, 0], [0, 0], [0, 0]]).result({"right": Score(3 / 8)})
    assert [(m.name, m.aggregate, m.value) for m in result.metrics] == [
        ("right", "avg@2", 3 / 8),
        ("right_pass_at_2", "pass@2", 0.5),
        ("right_pass_hat_2", "pass^2", 0.25),
    ]


def test_any_k_gives_the_chance_that_one_and_that_all_of_k_tries_pass():
    built = filled([[1, 1, 1, 0], [1, 1, 0, 0]], pass_at=[1, 2, 8])
    result = built.result({"right": Score(5 / 8)})
    assert {m.aggregate: m.value for m in result.metrics} == pytest.approx(
        {"avg@4": 5 / 8, "pass@1": 5 / 8, "pass@2": 11 / 12, "pass@4": 1, "pass^1": 5 / 8, "pass^2": 1 / 3, "pass^4": 0}
    )
    assert "Add --repeats 8." in result.warnings[0]
    paired = ScoredResult(result, built.sheet).column(result.metric("right_pass_hat_2"))
    assert paired.values == pytest.approx([1 / 2, 1 / 6])


def test_an_errored_repeat_is_not_a_failed_try():
    result = filled([[1, 0], [None, 0]], max_error_rate=0.25).result({"right": Score(1 / 3)})
    assert (result.samples, result.errors, result.metrics[1].value) == (3, 1, 1)


def test_errors_are_allowed_up_to_the_rate_exactly():
    assert filled([[None]] * 29 + [[1]] * 71, max_error_rate=0.29).result({"right": Score(1)}).errors == 29
    with pytest.raises(Fault, match=r"HTTP 500.*allows 29 errors in 100.*--set maxErrorRate=0\.3\.$"):
        filled([[None]] * 30 + [[1]] * 70, max_error_rate=0.29)


def test_an_unknown_metric_key_is_refused_before_any_sample():
    with pytest.raises(InputError, match="Did you mean 'right'"):
        tally(1, metrics=[{"key": "rigth"}])


def test_a_lost_sample_a_doubled_one_or_a_nan_never_becomes_a_score():
    short = tally(2)
    short.add(Sample(id="0", scores={"right": 1}))
    with pytest.raises(Fault, match="1 of 2"):
        short.result({"right": Score(1)})
    with pytest.raises(Fault, match="twice"):
        short.add(Sample(id="0", scores={"right": 1}))
    with pytest.raises(Fault, match="no score"):
        filled([[1]]).result({"right": Score(float("nan"))})
