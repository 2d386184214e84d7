"""Outside scores whose meaning is in doubt, and those that only look so."""

import json

import pytest

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import InputError
from evalplane.planning.plan import PlannedBenchmark
from evalplane.results.importers.scores import read_scores
from evalplane.results.importers.values import FileLayout

HALF = "".join(f"t{n},{n % 2}\n" for n in range(100))
ERRORS = "id,result,seconds\nt,pass,3\n" + "".join(f"t{n},ERROR,{n + 0.5}\n" for n in range(9))
TRANSLATION = {
    "results": {"wmt": {"bleu,none": 21.0, "ter,none": 71.0}},
    "higher_is_better": {"wmt": {"bleu": True, "ter": True}},
}


@pytest.fixture
def read(tmp_path):
    def outcome(content, declared=(), name="rig", harness=None, **layout):
        path = tmp_path / ("s.csv" if isinstance(content, str) else "s.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content), layout.get("encoding"))
        spec = BenchmarkSpec(runner="external", suites=[name], metrics=list(declared))
        planned = PlannedBenchmark(name=name, origin="test", spec=spec)
        return read_scores(path, planned, harness=harness, layout=FileLayout(**layout))[0]

    return outcome


def numbered(header, count=40):
    return f"{header},passed\n" + "".join(f"{n},0\n" for n in range(1, count + 1))


@pytest.mark.parametrize(
    ("content", "layout", "expected"),
    [
        *((numbered(name), {}, {"passed": 0}) for name in ("question_id", "No.", "#", "Unnamed: 0", "", "caseId")),
        (numbered("Aufgabe"), {"metrics": ["Passed"]}, {"passed": 0}),
        ("id;result;seconds\na;FALSCH;1,5\nb;WAHR;2,5\n", {}, {"result": 0.5, "seconds": 2}),
        ("id,seconds,passed\na,3,1\nb,5,0\n", {"metrics": ["passed", "seconds"]}, {"passed": 0.5, "seconds": 4}),
        ("id,status,passed,notes\na,done,1,no\nb,done,0,slow\nc,done,1,hot\nd,done,0,\n", {}, {"passed": 0.5}),
        ("id,rating\na,7\nb,8\nc,7\nd,10\n", {}, {"rating": 8}),
        (f"id,passed\n{HALF}Total,50\nPass rate,0.5\n", {"summary_rows": "drop"}, {"passed": 0.5}),
        (f"id,passed\n{HALF},50\n", {"summary_rows": "drop"}, {"passed": 0.5}),
        ("id,passed\nadd,1\nsum,0\n", {"summary_rows": "keep"}, {"passed": 0.5}),
        ("id,passed\nadd,1\nsum,0\nmean,1\nmax,0\n", {}, {"passed": 0.5}),
        ("category,score\naccuracy,0.25\naccuracy,0.75\n", {}, {"score": 0.5}),
        ('id,watts\na,"1,250.5"\nb,"1,250"\n', {}, {"watts": 1250.25}),
        ("id;watts\na;1.250\nb;2,5\n", {}, {"watts": 626.25}),
        ("id;watts\na;1.250\nb;0.75\n", {}, {"watts": 1}),
        ("id,watts\na,1.250\nb,1.750\n", {}, {"watts": 1.5}),
        ("id;watts\na;1.250\nb;750\n", {"decimal": "comma"}, {"watts": 1000}),
        ("id,score\n" + "".join(f"t{n},{n % 2}\n" for n in range(6)) + "t6,0.5\n", {}, {"score": 0.5}),
        ("score\n1\n0.5\n0\n1\n0\n1\n0\n", {}, {"score": 0.5}),
        ("id,score\na,１\nb,５０％\n", {}, {"score": 0.75}),
        ("test,result\na,passed\nb,failed\n", {}, {"result": 0.5}),
        (TRANSLATION, {"metrics": ["ter,none"]}, {"ter,none": 71}),
        ({"n": 200, "accuracy": 0.5}, {"metrics": ["accuracy"]}, {"accuracy": 0.5}),
        ("id,准确率\n甲,1\n乙,0\n", {"encoding": "gbk"}, {"准确率": 0.5}),
    ],
)
def test_a_clear_file_is_read_and_a_flag_settles_any_other(read, content, layout, expected):
    result = read(content, **layout).result
    assert [(metric.key, metric.value) for metric in result.metrics] == list(expected.items())
    assert result.headline.key == next(iter(expected))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (numbered("Aufgabe"), "'Aufgabe' may number the rows.*--metric 'passed'"),
        (ERRORS, "'result' may hold the scores, but 'ERROR' is none.*--metric"),
        (ERRORS.replace("pass", "ERROR"), "'result' may hold the scores"),
        ("id,Ergebnis,seconds\na,gut,3\nb,schlecht,5\n", "'Ergebnis' may hold the scores"),
        ("id,passed,watts\na,,3\nb,,5\n", "'passed' may hold the scores, but an empty value"),
        ("id,seconds,passed\na,3,1\nb,5,0\n", "'seconds' comes first.*--metric 'passed'"),
        ({"n": 200, "accuracy": 0.5}, "'n' comes first"),
        (f"id,passed\n{HALF}Total,50\nPass rate,0.5\n", "line 102: the row 'Total'.*--summary-rows drop"),
        (f"id,passed\nTotal,50\n{HALF}", "line 2: the row 'Total'"),
        (f"id,passed\n{HALF}Summe,50\n", "line 102: the row 'Summe'"),
        (f"id,passed\n{HALF}Bestanden,50\n", "line 102: the row 'Bestanden'"),
        (f"id,passed\n{HALF}Subtotal,50\n{HALF.replace('t', 'u')}", "line 102: the row 'Subtotal'"),
        ("id,watts\n" + "".join(f"t{n},2.5\n" for n in range(6)) + "all,15\n", "line 8: the row 'all'"),
        ("id;watts\na;1.250\nb;750\n", "line 2: .*1.250 may stand for thousands or decimals.*--decimal"),
        ("Case,Values\ntest,passed\na,0\nb,1\n", "line 2: Values: 'passed' looks like a heading"),
        ("id,score\na,1\nb,٣\n", "line 3: score: '٣' is not a number"),
        ({"results": {"wmt": {"bleu,none": float("nan"), "ter,none": 71}}}, "first metric, 'bleu,none', is not a"),
        ({"evalId": "1", "results": {}}, "log of promptfoo"),
        ({"results": {"task": {"acc": 0.5}}}, "not from lm-eval.*--harness"),
    ],
)
def test_a_file_in_doubt_is_refused_with_the_place_and_the_flag(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_primary_metric_that_only_its_position_chose_is_named(read, caplog):
    read("id,share,passed\na,0.5,1\nb,0.25,0\n", metrics=["passed", "share"])
    assert not caplog.text
    read("id,share,passed\na,0.5,1\nb,0.25,0\n")
    assert "share is primary because it comes first" in caplog.text


def test_results_by_task_are_read_once_their_harness_is_named(read):
    result = read({"results": {"task": {"acc": 0.5}}}, harness="own 1").result
    assert (result.harness, result.headline.value) == ("own 1", 0.5)


def test_a_lighteval_file_keeps_its_name_limit_counts_and_directions(read):
    scores = {"match": 0.4, "match_stderr": 0.1, "drift": 3}
    config = {"effective_num_docs": 10, "metrics": [{"metric_name": "drift", "higher_is_better": False}]}
    keys = ["lighteval|gsm8k|5", "mmlu:law|0", "mmlu:art|0"]
    document = {
        "config_general": {"max_samples": 10},
        "results": dict.fromkeys([*keys, "mmlu:_average|0", "all"], scores),
        "config_tasks": dict.fromkeys(["lighteval|gsm8k", *keys[1:]], config),
    }
    result = read(document, name="gsm8k").result
    assert (result.harness, result.limit, result.samples) == ("lighteval", 10, 10)
    assert [(m.key, m.value, m.direction) for m in result.metrics] == [("match", 0.4, "higher"), ("drift", 3, "lower")]
    assert [(each.category, each.samples) for each in read(document, name="mmlu").slices] == [
        ("mmlu", 20),
        ("mmlu:law", 10),
        ("mmlu:art", 10),
    ]


@pytest.mark.parametrize(
    ("content", "metrics", "directions", "unstated"),
    [
        (TRANSLATION, [], ["higher", "lower"], None),
        (TRANSLATION, [{"key": "bleu,none"}, {"key": "ter,none"}], ["higher", "lower"], None),
        (TRANSLATION, [{"key": "ter,none", "direction": "higher"}], ["higher", "higher"], None),
        (TRANSLATION | {"higher_is_better": {"wmt": {"bleu": False}}}, [{"key": "bleu,none"}], ["lower"] * 2, None),
        (TRANSLATION | {"higher_is_better": {}}, [], ["higher", "lower"], "bleu"),
        ({"WER": 0.2, "drift": 3}, [], ["lower", "higher"], "drift"),
        ("id,cer,drift\na,0.5,1\nb,0.25,0\n", [], ["lower", "higher"], "drift"),
    ],
)
def test_a_direction_is_the_packs_a_known_one_or_the_files_or_else_warned_of(
    read, content, metrics, directions, unstated
):
    result = read(content, metrics).result
    assert [metric.direction for metric in result.metrics] == directions
    warned = [text.split(",")[0].split()[-1] for text in result.warnings or () if "counts as better" in text]
    assert warned == ([unstated] if unstated else [])


def test_spellings_of_a_category_are_one_slice(read):
    outcome = read("id,category,passed\na,billing,1\nb,billing ,0\nc,Billing,0\nd,BILLING\u00a0,0\n")
    assert [(each.category, each.samples, each.scores) for each in outcome.slices] == [("billing", 4, {"passed": 0.25})]
