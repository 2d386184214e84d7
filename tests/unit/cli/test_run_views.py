"""What a reader of a finished run is told."""

import pytest

from evalplane.api.status import MetricResult, Phase
from evalplane.api.verdict import Delta
from evalplane.scoring.comparison import Comparison, MetricComparison
from evalplane.views.runs import show_notes, show_run
from evalplane.views.verdicts import show_comparison
from tests.support.builders import a_run
from tests.support.sides import judge, side


@pytest.mark.parametrize("gated", [False, True])
def test_a_runs_warning_is_shown_once_with_or_without_a_gate(capsys, gated):
    run, scored = a_run(), side([1, 1, 0])
    run.status.phase, run.status.results = Phase.SUCCEEDED, [scored.result]
    run.status.gate = judge(scored, threshold=0.5)[1] if gated else None
    run.status.warnings = ["The model is taken on trust."]
    show_run(run)
    assert capsys.readouterr().out.count("warning: The model is taken on trust.") == 1


@pytest.mark.parametrize(("threshold", "shown"), [("50%", "33.33%"), (0.5, "0.3333")])
def test_a_score_is_written_as_its_threshold_is(threshold, shown):
    assert judge(side([1, 0, 0]), threshold=threshold)[1].rules[0].message.endswith(f"score is {shown}.")


@pytest.mark.parametrize(("mean", "shown"), [(1.2, "1 token an"), (21, "21 tokens an")])
def test_one_token_is_not_plural(capsys, mean, shown):
    result = side([1, 0]).result
    result.usage = [MetricResult(key="completion_tokens_mean", name="completion_tokens_mean", value=mean)]
    show_notes(result)
    assert f": {shown} answer" in capsys.readouterr().out


def test_a_comparison_shows_no_test_of_latency(capsys):
    delta = Delta(value=2, low=1.5, high=2.5, p_value=3e-14)
    names = ("rating", "latency_p50")
    metrics = [MetricComparison(name=n, primary=False, ratio=False, base=3, candidate=5, delta=delta) for n in names]
    show_comparison("a", "b", Comparison(benchmark="sums", metrics=metrics, focus="rating"))
    lines = {words[0]: words[1:] for line in capsys.readouterr().out.splitlines() if (words := line.split())}
    assert "3e-14" in lines["rating"] and lines["latency_p50"] == lines["rating"][:3]
    assert lines["Latency"][:3] == ["is", "not", "tested:"]
