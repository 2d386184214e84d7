"""Passing early: how soon, how seldom in error, and what keeps a benchmark whole."""

import json
import statistics

import numpy as np
import pytest

from evalplane.api.answers import Answer, Generate, Question
from evalplane.api.samples import Sample
from evalplane.runners.contract import Description, Score
from evalplane.runners.result_builder import ResultBuilder
from evalplane.scoring.rules import evaluate_rules
from evalplane.scoring.score_table import ScoredResult, mean
from evalplane.scoring.verdicts import combine_verdicts
from evalplane.worker.early_stopping import EarlyStopper
from tests.support import needs
from tests.support.builders import a_plan, a_run
from tests.support.sides import side

MARGIN = {"maxRegression": 0.01}


class Replay:
    """A runner and its model in one. Wrong answers come last, and None is an error."""

    def __init__(self, marks, fields):
        self.marks, self.fields = marks, fields

    def ask(self, questions, last=True):
        for position in sorted(range(len(questions)), key=lambda p: not self.marks[int(questions[p].sample)]):
            yield position, Answer()

    def samples(self, model):
        for index, _ in model.ask([Question(Generate("", 1), str(each)) for each in range(len(self.marks))]):
            mark = self.marks[index]
            error = {"reason": "RequestFailed", "message": "500"} if mark is None else None
            yield Sample(id=str(index), scores={} if error else {"right": mark}, error=error, **self.fields(index))


def gated(marks, base, *rules, seed=0, fields=lambda _: {}, metric=None, **gate):
    """The verdict, how many samples it took, and the warnings."""
    run = a_run(gate={"required": list(rules), "earlyPass": True, **gate}, generation={"seed": seed})
    plan, replay = a_plan(run, metrics=[{"key": "right", **(metric or {})}]), Replay(marks, fields)
    benchmark, about = plan.benchmarks[0], Description("", {}, len(marks), streams=True, mean_keys=["right"])
    tally = ResultBuilder(benchmark.name, benchmark.spec, about, 0.99)
    if base:
        base.result.version = tally.version
    stopper = EarlyStopper(plan, benchmark, about, base, tally)
    for sample in stopper.samples(replay, replay):
        tally.add(sample)
    if not (found := [stopper.failure] if stopper.failure else stopper.passed):
        result = tally.result({"right": Score(mean(tally.sheet.column("right").values))})
        found = evaluate_rules(plan.spec.gate, ScoredResult(result, tally.sheet), base)
    return combine_verdicts(plan.spec.gate, found, [])[0], len(tally.sheet.categories), stopper.warnings


@pytest.mark.data
def test_gsm8ks_stronger_recorded_model_passes_early(record_property):
    rows = [json.loads(line) for line in needs.data("gsm8k/example_model_solutions.jsonl").read_text().splitlines()]
    base = side([float(row["175b_finetuning"]["is_correct"]) for row in rows])
    marks = [float(row["175b_verification"]["is_correct"]) for row in rows]
    verdicts, counts, _ = zip(*(gated(marks, base, MARGIN, seed=seed) for seed in range(41)), strict=True)
    record_property("median", statistics.median(counts))
    assert set(verdicts) == {"Passed"} and statistics.median(counts) <= 0.15 * 1319


@pytest.mark.slow
@pytest.mark.parametrize(("count", "margin", "gain"), [(1319, 0.01, 0.1), (400, 0.05, 0.1), (400, 0.05, 0)])
def test_a_model_that_is_worse_by_the_margin_seldom_passes_early_or_at_the_end(count, margin, gain, record_property):
    random, passed, early = np.random.default_rng(0), 0, 0
    for _ in range(trials := 2000):
        changes = random.choice([-1, 1, 0], count, p=[gain + margin, gain, 1 - 2 * gain - margin])
        base, marks = side((changes < 1).astype(float).tolist()), (changes > -1).astype(float).tolist()
        verdict, taken, _ = gated(marks, base, {"maxRegression": margin})
        passed, early = passed + (verdict == "Passed"), early + (verdict == "Passed" and taken < count)
    record_property("rates", (passed / trials, early / trials))
    assert passed / trials <= 0.05 and early / trials <= 0.01


def test_the_last_look_is_stricter_by_what_the_early_ones_spent():
    base, marks = side([1.0] * 500 + [0.0] * 500), [1.0] * 470 + [0.0] * 495 + [1.0] * 35
    rule = {"maxRegression": 0.009}
    assert gated(marks, base, rule, earlyPass=False)[:2] == ("Passed", 1000)
    assert gated(marks, base, rule)[:2] == ("Inconclusive", 1000)


@pytest.mark.parametrize(
    ("rule", "metric", "verdict"),
    [
        ({"threshold": 0.6}, {}, "Passed"),
        ({"threshold": 0.6, "useInterval": True}, {}, "Passed"),
        ({"threshold": 0.95}, {}, "Failed"),
        ({"threshold": 0.95}, {"direction": "lower"}, "Passed"),
        ({"threshold": 0.6}, {"direction": "lower"}, "Failed"),
        (MARGIN, {}, "Passed"),
        (MARGIN, {"direction": "lower"}, "Failed"),
    ],
)
def test_a_plain_case_is_decided_early_either_way(rule, metric, verdict):
    found, taken, _ = gated([1.0, 1.0, 1.0, 1.0, 0.0] * 200, side([1.0, 0.0] * 500, **metric), rule, metric=metric)
    assert (found, taken < 500) == (verdict, True)


def test_every_rule_must_be_met():
    marks, fields = [1.0] * 990 + [0.0] * 10, lambda index: {"category": "rare" if index >= 990 else "common"}
    assert gated(marks, None, {"threshold": 0.5}, {"threshold": 0.5, "category": "rare"}, fields=fields)[0] == "Failed"


@pytest.mark.parametrize(
    ("marks", "base", "fields"),
    [
        ([1.0, None] * 200, [1.0, 0.0] * 200, lambda _: {}),
        ([1.0] * 400, [1.0, None] * 200, lambda _: {}),
        ([1.0] * 400, [0.0, 1.0, 1.0, 1.0] * 100, lambda index: {"prompt": str(index % 4)}),
        ([1.0] * 400, [0.0] * 400, lambda _: {"answer": "", "truncated": True}),
    ],
    ids=["errors", "the baseline's errors", "copies", "lost answers"],
)
def test_what_is_no_evidence_passes_nothing_early(marks, base, fields):
    assert gated(marks, side(base), MARGIN, fields=fields)[1] == 400


@pytest.mark.parametrize(
    ("rules", "gate", "why"),
    [
        ([{"metric": "latency_p95", "threshold": "1s"}], {}, "required[1] can only be judged on all"),
        ([MARGIN], {}, "required[1] can only be judged on all"),
        ([], {"optimize": [{}]}, "ranked by its whole score"),
    ],
)
def test_a_benchmark_that_is_needed_whole_says_why(rules, gate, why):
    _, taken, warnings = gated([1.0] * 200, None, {"threshold": 0.5}, *rules, **gate)
    assert taken == 200 and why in warnings[-1]
