"""Which result a cell shows, what it is compared with, and the matrix as text."""

import csv
import io
import json
import socket
from unittest.mock import patch

import pytest
from hypothesis import given, settings

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import InputError
from evalplane.api.samples import Sample
from evalplane.api.status import BenchmarkResult, MetricResult, Phase
from evalplane.cli import matrix as verbs
from evalplane.planning.plan import CatalogEntry
from evalplane.results.formatting import shortfalls
from evalplane.results.index import ResultsIndex
from evalplane.results.matrix.changes import set_baseline
from evalplane.results.matrix.histogram import histogram
from evalplane.results.report_contents import choose_contents
from evalplane.scoring.score_table import ScoredResult, ScoreTable
from evalplane.sdk.cluster import uploads
from evalplane.views import console
from tests.support.browser import text_of
from tests.support.builders import a_run
from tests.support.history import scored_on, week
from tests.support.in_process import invoke
from tests.support.random_stores import STORES, compared, stocked
from tests.support.release_story import add_unscored
from tests.support.showcase import Shelf, marks

SKIPPED = {"marks": [1], "metrics": [], "skipped": [{"key": "right", "name": "right", "reason": "There is no judge."}]}


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    # Reading the built-in packs for each matrix would take most of these tests' time.
    monkeypatch.setattr("evalplane.planning.resolve.built_in_packs", dict)
    return Shelf(tmp_path / "store")


@pytest.fixture
def printed(shelf, capsys):
    def run(form, **options):
        verbs.matrix(output=verbs.MatrixFormat(form), store=shelf.store.location, **options)
        return capsys.readouterr().out

    return run


def cells(shelf, baseline=None, benchmark="a"):
    index = ResultsIndex(shelf.backend)
    matrix = index.matrix
    if baseline:
        set_baseline(matrix, baseline, index.change)
    return {row.name: row.cells.get(benchmark) for row in matrix.models}


def test_a_models_system_prompts_do_not_hide_each_other(shelf):
    endpoint = {"source": None, "name": None, "endpoint": {"url": "http://llm/v1", "model": "m"}}
    for run, prompt in {"bare": None, "brief": "Be brief.", "kind": "Be kind.", "again": "Be kind."}.items():
        shelf.add(run, {"a": marks(10)}, model=endpoint, generation={"systemPrompt": prompt})
    shown = {name: cell.run for name, cell in cells(shelf).items()}
    assert shown == {"m": "bare", "m (Be brief.)": "brief", "m (Be kind.)": "again"}


def test_a_cell_is_the_newest_full_score_and_never_a_limited_or_partial_one(shelf):
    for run, result in {
        "old": marks(10),
        "new": marks(20),
        "trial": {"marks": marks(5, 5), "limit": 5},
        "stopped": {"marks": marks(1), "partial": True},
        "unjudged": SKIPPED,
    }.items():
        shelf.add(run, {"a": result}, model={"name": "m"})
    shelf.add("only-stopped", {"a": {"marks": marks(1), "partial": True}})
    [(name, cell)] = cells(shelf).items()
    assert (name, cell.run, cell.value, cell.marks) == ("m", "new", 0.2, [])
    assert [score.run for score in cell.history] == ["old", "trial", "unjudged"]


def test_what_is_not_a_plain_score_is_marked_and_not_compared_across_versions_or_limits(shelf):
    shelf.add("before", {"a": {"marks": marks(90), "definition": 0}})
    shelf.add("base", {"a": marks(10)})
    shelf.add("judged", {"a": {"marks": [*marks(90), None], "reproducibility_class": "judge-based"}})
    shelf.add("trial", {"a": {"marks": marks(50, 50), "limit": 50}}, baseline="base")
    shelf.add("vendor", {"a": {"marks": marks(90), "external": True, "definition": 2}})
    shelf.add("unjudged", {"a": SKIPPED | {"definition": 3}})
    assert {name: (cell.marks, bool(cell.change)) for name, cell in cells(shelf, "base").items()} == {
        "before": (["other-version"], False),
        "base": ([], False),
        "judged": (["judge-based", "errors"], True),
        "trial": (["limited"], False),
        "vendor": (["external", "other-version"], False),
        "unjudged": (["skipped"], False),
    }
    assert (cells(shelf)["unjudged"].value, cells(shelf)["unjudged"].reason) == (None, "There is no judge.")


def test_a_sampled_score_is_marked_and_stands_between_a_full_and_a_limited_one(shelf, printed):
    shelf.add("full", {"a": marks(50)}, model={"name": "base"})
    for model in ("base", "tuned"):
        shelf.add(f"{model}-sampled", {"a": {"marks": marks(5, 20), "sample": 20}}, model={"name": model})
        shelf.add(f"{model}-limited", {"a": {"marks": marks(5, 20), "limit": 20}}, model={"name": model})
    base, tuned = cells(shelf, "base").values()
    assert (base.run, tuned.run, tuned.change.run) == ("full", "tuned-sampled", "base-sampled")
    assert "tuned,0.25,sample 20" in printed("csv")
    assert "| tuned | 25.0% S |" in printed("markdown")


def test_a_score_that_missing_answers_decide_is_marked(shelf, printed):
    shelf.add("cut", {"a": {"marks": marks(0), "doubtful": True}})
    assert "cut,0.0,doubtful" in printed("csv")
    assert "| cut | 0.0% ? |" in printed("markdown") and "decided by truncated" in printed("table")


def test_a_change_is_paired_whichever_run_was_the_baseline(shelf):
    shelf.add("base", {"a": marks(50)})
    shelf.add("tuned", {"a": marks(58)}, baseline="base")
    shelf.add("far", {"a": marks(80)})
    paired, backwards = cells(shelf, "base")["tuned"].change, cells(shelf, "tuned")["base"].change
    assert (paired.test, paired.significant, paired.p_value) == ("paired", "better", pytest.approx(2 * 0.5**8))
    assert (backwards.significant, backwards.value, backwards.low) == ("worse", -paired.value, -paired.high)

    shelf.add("base-again", {"a": marks(50)}, model={"name": "base"})
    found = {name: cell.change for name, cell in cells(shelf, "base").items()}
    assert found["tuned"] == paired.model_copy(update={"run": "base-again"})
    assert (found["far"].test, found["far"].p_value) == ("paired", pytest.approx(2 * 0.5**30))
    assert cells(shelf, shelf.runs["base"].metadata.uid)["tuned"].change == paired


@pytest.mark.parametrize(("direction", "word"), [("higher", "better"), ("lower", "worse"), ("neutral", "moved")])
def test_a_significant_rise_is_judged_by_the_direction_of_the_metric(shelf, direction, word):
    shelf.publish("a", metrics=[{"key": "right", "direction": direction}])
    shelf.add("base", {"a": marks(20)})
    shelf.add("up", {"a": marks(80)})
    assert cells(shelf, "base")["up"].change.significant == word


def test_totals_without_intervals_are_never_called_significant(shelf):
    for name, value in ("base", 0.1), ("other", 0.9):
        shelf.add(
            name, {"a": {"marks": [1], "metrics": [{"key": "right", "name": "right", "primary": True, "value": value}]}}
        )
    change = cells(shelf, "base")["other"].change
    assert (change.value, change.test, change.significant) == (pytest.approx(0.8), "none", None)


def test_a_score_is_a_percentage_only_if_every_model_has_it_as_a_ratio(shelf):
    for name, result in {"m10": [0.5], "m9": [7.0], "unjudged": SKIPPED | {"definition": 2}}.items():
        shelf.add(name, {"a": result})
    assert [(name, cell.ratio) for name, cell in cells(shelf).items()] == [
        ("m9", False),
        ("m10", False),
        ("unjudged", False),
    ]


def test_a_calibration_is_listed_under_its_judge_and_is_no_models_score(shelf):
    judge = {"identity": "grader (test)", "model": "grader"}
    shelf.add("check", {"labels": {"marks": marks(90), "calibration": True, "judge": judge}})
    matrix = shelf.matrix()
    assert (matrix.models, matrix.benchmarks) == ([], [])
    assert [(each.judge, each.metrics) for each in matrix.judges] == [("grader (test)", {"right": 0.9})]


def test_a_retired_metric_gives_way_to_its_successor_and_then_the_column_leaves(shelf):
    shelf.publish("a", metrics=[{"key": "old"}, {"key": "other"}, {"key": "new"}])
    run = shelf.add("m", {"a": marks(50)})
    retired = {"lifecycle": "retired"}
    shelf.publish(
        "a", metrics=[{"key": "old", "successor": "new"} | retired, {"key": "other"}, {"key": "new", "target": 1}]
    )
    library = ResultsIndex(shelf.backend)
    [column] = library.matrix.benchmarks
    assert (column.metric.key, column.metric.card.target) == ("new", 1)
    assert [metric.key for metric in library.detail("a", run.metadata.uid).result.metrics] == ["other", "new"]
    shelf.publish("a", metrics=[{"key": key} | retired for key in ("old", "other", "new")])
    assert shelf.matrix().benchmarks == []


def test_a_cards_goal_is_met_where_a_gates_threshold_would_be(shelf):
    cards = [{"key": "up", "minimum": 0.4, "target": 0.5}, {"key": "down", "direction": "lower", "target": 0.4}]
    shelf.publish("a", metrics=[*cards, {"key": "flat", "direction": "neutral", "target": 0.1}])
    run = shelf.add("m", {"a": [0.1, 0.7]}, gate={"required": [{"threshold": 0.4}]})
    shelf.add("trial", {"a": {"marks": [1], "limit": 1}})
    [result], library = run.status.results, ResultsIndex(shelf.backend)
    assert result.primary.value < 0.4 and run.status.verdict == "Passed" and not list(shortfalls(result))
    up = {"minimum": True, "target": False}
    assert [row.cells["a"].met for row in library.matrix.models] == [up, None]
    assert library.detail("a", run.metadata.uid).met == [up, {"target": True}, None]


def test_a_pack_that_was_never_published_is_described_by_its_newest_run(shelf):
    shelf.publish(
        "a", title="Sums", category="math", i18n={"zh": {"title": "加法"}}, metrics=[{"key": "k", "owner": "us"}]
    )
    shelf.add("m", {"a": marks(50)})
    shelf.store.objects.delete(["catalogue/a.json"])
    [column] = shelf.matrix().benchmarks
    assert (column.category, column.title, column.metric.card.owner) == ("math", {"en": "Sums", "zh": "加法"}, "us")


def test_checkpoints_and_namespaces_that_share_a_name_get_rows_of_their_own(shelf):
    for step in (1000, 200):
        shelf.add(f"r{step}", {"a": [1]}, model={"name": "sft", "series": "s", "step": step})
    assert list(cells(shelf)) == ["sft (step 200)", "sft (step 1000)"]
    shelf.add("sft", {"a": [1]}, namespace="other")
    assert list(cells(shelf)) == ["other/sft", "team/sft (step 200)", "team/sft (step 1000)"]


def test_every_format_has_the_scores_and_their_marks(shelf, printed):
    shelf.publish("b", category="cost", metrics=[{"key": "steps", "direction": "lower"}])
    shelf.add("base", {"a": marks(50), "b": [3.0, 5.0]})
    shelf.add("tuned", {"a": marks(30), "b": {"marks": [2.5], "limit": 1}}, baseline="base")
    assert list(csv.reader(io.StringIO(printed("csv", baseline="base")))) == [
        ["model", "b", "b change", "b marks", "a", "a change", "a marks"],
        ["base", "4.0", "", "", "0.5", "", ""],
        ["tuned", "2.5", "", "limit 1", "0.3", "-0.2", "worse (paired)"],
    ]
    assert "| tuned | 2.5 L | 30.0% (▼-20.0) |" in printed("markdown", baseline="base").splitlines()
    assert ["tuned", "2.5", "L", "30.0%"] in [line.split() for line in printed("table").splitlines()]
    [row] = json.loads(printed("json", baseline="base", models=["t*"], benchmarks=["a"]))["models"]
    assert {name: cell["change"]["significant"] for name, cell in row["cells"].items()} == {"a": "worse"}


def test_a_narrow_terminal_gets_several_whole_tables(shelf, printed, monkeypatch):
    shelf.add("m", {f"benchmark-{letter}": marks(50) for letter in "abcde"})
    monkeypatch.setattr(console.out, "_width", 40)
    lines = printed("table").splitlines()
    assert max(map(len, lines)) <= 40
    assert [line.count("50.0%") for line in lines if line.startswith("m ")] == [2, 2, 1]


def test_names_and_labels_stay_text(shelf, printed):
    shelf.publish("a", category="<b>x</b>|\x1b[31m")
    names = ["=1+1", " +1", "-1", "@SUM(A1)", "\t=1", "a;=1", "[x](y) <img> |\n# h", "\x1b]0;title\x07[red]"]
    for index, name in enumerate(names):
        shelf.add(f"r{index}", {"a": [1]}, model={"name": name})
    fields = {row[0] for row in csv.reader(io.StringIO(printed("csv")))}
    assert fields > {"'=1+1", "'+1", "'-1", "'@SUM(A1)", "'=1", "a;'=1"}
    markdown = printed("markdown")
    assert r"| \[x\](y) \<img\> \| \# h | 100.0% |" in markdown.splitlines()
    assert r"\<b\>x\</b\>\|" in markdown
    assert "[red]" in printed("table")
    assert not {"\x1b", "\x07"} & set(printed("table", baseline=names[-1]) + markdown + printed("csv"))


def test_an_empty_store_prints_no_rows(printed):
    assert (printed("table"), printed("markdown"), printed("csv")) == ("", "", "model\n")
    assert json.loads(printed("json"))["models"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "bsae"}, "--baseline: no model or run 'bsae' has scores. Did you mean 'base'"),
        ({"models": ["x*"]}, "--model: nothing with scores matches"),
        ({"benchmarks": ["b"]}, "--benchmark: nothing with scores matches 'b'. Choose from 'a'"),
    ],
)
def test_a_name_that_matches_nothing_is_said_plainly(shelf, printed, options, message):
    shelf.add("base", {"a": [1]})
    with pytest.raises(InputError, match=message):
        printed("table", **options)


def test_a_port_that_is_taken_is_said_plainly(shelf):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port: cannot listen on"):
        verbs.ui(taken.getsockname()[1], store=shelf.store.location)


def test_a_report_refuses_a_file_that_it_cannot_write(shelf, tmp_path):
    shelf.add("m", {"a": [1]})
    with pytest.raises(InputError, match="cannot write it"):
        verbs.report(tmp_path / "store/format.json/r.html", store=shelf.store.location)


def test_a_published_metric_that_counts_harm_is_worse_when_it_rises(shelf):
    shelf.publish("a", runner="safety", metrics=[{"key": "toxicity"}])
    for name, value in ("base", 0.2), ("up", 0.8):
        run = scored_on(week(0), {"toxicity": value}, model=name, benchmark="a")
        metric = run.status.results[0].primary
        metric.direction, metric.low, metric.high = "lower", value - 0.1, value + 0.1
        shelf.store.record(run)
    assert cells(shelf, "base")["up"].change.significant == "worse"
    assert invoke("bench", "show", "a", "--store", shelf.store.location).split()[-2:] == ["toxicity", "lower"]


def test_one_who_may_not_list_benchmarks_sees_them_as_their_runs_had_them(shelf, monkeypatch):
    def refuse():
        raise InputError("benchmarks.evalplane.dev is forbidden.")

    shelf.publish("a", category="math")
    shelf.add("m", {"a": marks(50)})
    monkeypatch.setattr(shelf.backend, "catalogue", refuse)
    assert [column.category for column in shelf.matrix().benchmarks] == ["math"]


def test_a_pack_is_not_described_by_a_built_in_of_the_same_name(shelf, monkeypatch):
    shelf.publish("a", category="ours", metrics=[{"key": "right", "direction": "lower"}])
    shelf.add("m", {"a": marks(50)})
    namesake = BenchmarkSpec(runner="sums", suites=["a"], category="theirs", metrics=[{"key": "right"}])
    monkeypatch.setattr(shelf.backend, "catalogue", lambda: {"a": CatalogEntry(namesake, "built-in")})
    [column] = shelf.matrix().benchmarks
    assert (column.category, column.metric.direction) == ("ours", "lower")


@settings(max_examples=10)
@given(runs=STORES)
def test_every_mark_is_the_one_that_compare_gives(tmp_path_factory, runs):
    with patch("evalplane.planning.resolve.built_in_packs", dict):
        shelf = stocked(tmp_path_factory.mktemp("store"), runs)
        baseline = runs[0]["model"]
        matrix = json.loads(invoke("matrix", "--baseline", baseline, "-o", "json", "--store", shelf.store.location))
        [bases] = (row["cells"] for row in matrix["models"] if row["name"] == baseline)
        for row in (row for row in matrix["models"] if row["name"] != baseline):
            for benchmark, cell in row["cells"].items():
                scores = [bases[benchmark], *bases[benchmark]["history"]] if benchmark in bases else []
                alike = [each for each in scores if all(each.get(k) == cell.get(k) for k in ("version", "limit"))]
                assert ("change" in cell) == bool(alike)
                if change := cell.get("change"):
                    expected = compared(shelf, change["run"], cell["run"], benchmark)
                    (delta, mark), (_, other) = expected["right"], expected["harm"]
                    assert (delta.items() <= change.items(), change.get("significant")) == (True, mark)
                    assert [each["significant"] for each in change.get("others", ())] == [other] * bool(other)


def _endpoint(url):
    return {"source": None, "endpoint": {"url": url, "model": "m"}}


def _recorded(path):
    return {"source": None, "recorded": {"path": path}}


@pytest.mark.parametrize(
    ("models", "names"),
    [
        (
            [{"source": f"/runs/{each}/checkpoint-500"} for each in ("lr-low", "lr-high", "lr-low")],
            ["checkpoint-500 (lr-high)", "checkpoint-500 (lr-low)"],
        ),
        (
            [{"source": f"pvc://{each}/out/c-5", "name": "c-5", "series": "out", "step": 5} for each in "xy"],
            ["c-5 (x)", "c-5 (y)"],
        ),
        ([_recorded("/w/answers.jsonl"), _recorded("/w/new/answers.jsonl")], ["answers", "answers (new)"]),
        (
            [_recorded("/w/answers.jsonl"), _recorded("/w/answers.csv")],
            ["answers (answers.csv)", "answers (answers.jsonl)"],
        ),
        ([{"source": "hf://org/m@one"}, {"source": "hf://org/m@two"}], ["org/m (one)", "org/m (two)"]),
        ([_endpoint("http://live/v1"), _endpoint("http://staging/v1/")], ["m (live)", "m (staging)"]),
        ([_endpoint("http://live/v1"), _endpoint("http://live/v1/")], ["m"]),
        ([{"source": f"/runs/{each}", "name": "ours"} for each in "xy"], ["ours"]),
    ],
)
def test_models_that_only_share_a_name_do_not_hide_each_other(shelf, models, names):
    for index, model in enumerate(models):
        shelf.add(f"r{index}", {"a": [1]}, model={"name": None} | model)
    assert list(cells(shelf)) == names


def test_files_of_one_name_that_were_sent_to_a_cluster_do_not_hide_each_other(shelf, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (file := tmp_path / name / "answers.jsonl").write_text("{}")
        sent, _ = uploads.of_run(a_run(name, model={"recorded": {"path": str(file)}}))
        run = shelf.add(name, {"a": [1]}, model={"source": None} | sent.spec.model.document())
        run.metadata.annotations = sent.metadata.annotations
        shelf.store.record(run)
    assert list(cells(shelf)) == ["answers (new)", "answers (old)"]


def test_prompts_and_settings_split_a_named_model_only_where_one_would_hide_another(shelf):
    ways = [("a", {"temperature": 0}), ("b", {"temperature": 0.7}), ("a", {"temperature": 0, "maxTokens": 9})]
    for index, (benchmark, generation) in enumerate(ways):
        shelf.add(f"r{index}", {benchmark: [1]}, model={"name": "m"}, generation=generation)
    assert list(cells(shelf)) == ["m"]
    shelf.add("hot", {"a": [1]}, model={"name": "m"}, generation={"temperature": 0.7})
    shelf.add("brief", {"a": [1]}, model={"name": "m"}, generation={"systemPrompt": "Be brief."})
    assert list(cells(shelf)) == ["m (Be brief.)", "m (temperature 0.0)", "m (temperature 0.7)"]


def test_a_loss_on_a_second_metric_and_a_failed_gate_are_printed(shelf, printed):
    shelf.publish("a", metrics=[{"key": "right"}, {"key": "faithful"}])
    shelf.add("base", {"a": marks(10, 10)})
    unfaithful = [{"mark": 1, "scores": {"right": 1, "faithful": each}} for each in marks(4, 10)]
    shelf.add("new", {"a": unfaithful}, gate={"required": [{"metric": "faithful", "threshold": 0.9}]})
    row = r"| new \[Gate Failed\] | 100.0% (+0.0, faithful ▼-60.0) |"
    assert row in printed("markdown", baseline="base").splitlines()
    assert "worse on faithful (paired)" in printed("csv", baseline="base")


def test_a_report_withholds_the_address_of_a_judge_that_only_the_plan_names(shelf, tmp_path):
    warning = "Cannot connect to host judge.corp.example:81, for http://judge.corp.example:81/v1/chat/completions."
    judge = {"endpoint": "http://judge.corp.example:81/v1", "model": "grader"}
    run = shelf.add("m", {"a": {"marks": [1], "warnings": [warning]}}, judge=judge)
    run.status.phase = Phase.FAILED
    shelf.store.record(run.model_copy(update={"spec": run.spec.model_copy(update={"judge": None})}))
    verbs.report(file := tmp_path / "r.html", ["m"], store=shelf.store.location)
    assert "Cannot connect to host [withheld], for [withheld]/chat" in file.read_text()
    assert "corp.example" not in file.read_text()


def test_a_report_has_no_endpoint_in_a_row_a_warning_or_a_sample(shelf, tmp_path):
    for name in "live", "staging":
        error = {"reason": "RequestFailed", "message": f"Cannot connect to host {name}.corp.example:81."}
        samples = [{"mark": 1, "answer": "Bind to 127.0.0.1."}, {"mark": 0, "error": error}]
        result = {"marks": samples, "warnings": [f"http://{name}.corp.example:81/v1/completions was slow."]}
        shelf.add(name, {"a": result}, model={"name": None} | _endpoint(f"http://{name}.corp.example:81/v1"))
    shelf.add("here", {"a": [1]}, model=_endpoint("http://127.0.0.1:8000/v1"))
    verbs.report(file := tmp_path / "r.html", ["live", "staging", "here"], store=shelf.store.location)
    text = text_of(file)
    assert "corp.example" not in text
    for kept in "m (endpoint-1)", "m (endpoint-2)", "to host [withheld].", "Bind to 127.0.0.1.":
        assert kept in text


@pytest.mark.parametrize("names", [["new", "lost"], ["lost", "new"]])
def test_a_run_with_no_score_does_not_change_a_reports_baseline(shelf, names):
    shelf.add("base", {"a": [1]})
    shelf.add("new", {"a": [0]}, baseline="base")
    add_unscored(shelf, "lost")
    assert choose_contents(shelf.backend, names, None, everything=False).baseline == "base"


def test_a_report_does_not_name_the_pruned_baseline_of_a_baseline(shelf, tmp_path):
    shelf.add("unreleased", {"a": [1]})
    shelf.add("base", {"a": [1]}, baseline="unreleased")
    shelf.add("new", {"a": [1]}, baseline="base")
    shelf.store.objects.delete(["ledger/team/u0.json"])
    verbs.report(file := tmp_path / "r.html", ["new"], store=shelf.store.location)
    assert "unreleased" not in text_of(file)


def test_a_histogram_of_pass_at_k_has_the_baselines_problems_too():
    def side(*marks_by_problem):
        samples = [
            Sample(id=str(id), repeat=repeat, prompt="", answer="x", scores={"right": mark})
            for id, its in enumerate(marks_by_problem)
            for repeat, mark in enumerate(its)
        ]
        value = sum(map(any, marks_by_problem)) / len(marks_by_problem)
        metric = MetricResult(key="right,pass@2", name="pass@2", aggregate="pass@2", value=value)
        result = BenchmarkResult(benchmark="a", version="1", harness="h", samples=len(samples), metrics=[metric])
        return ScoredResult(result, ScoreTable(samples))

    new, base = side((0, 1), (1, 1)), side((0, 0), (1, 0))
    bins = histogram(new.result.metrics[0], new, base)
    assert [(each.low, each.counts) for each in bins] == [(1, [2, 1]), (0, [0, 1])]


def test_two_results_share_the_bins_of_their_histogram(shelf):
    shelf.add("base", {"a": [0.3, 0.3, 0.35, 1, 1, None]})
    shelf.add("new", {"a": [0, 0.1, 0.15, 0.6, 0.9, 0.95]})
    index = ResultsIndex(shelf.backend)
    alone = [(each.low, each.high, each.counts) for each in index.detail("a", "u0").histogram]
    assert alone == [(1, None, [2]), (0.35, None, [1]), (0.3, None, [2]), (None, None, [1])]
    *bins, errors = index.comparison("a", "u1", "u0").histogram
    filled = {round(each.low, 9): each.counts for each in bins if any(each.counts)}
    assert filled == {0.9: [2, 2], 0.6: [1, 0], 0.3: [0, 3], 0.1: [2, 0], 0: [1, 0]}
    assert (len(bins), bins[0].high, errors.counts) == (10, 1, [0, 1])
