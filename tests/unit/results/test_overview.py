"""What the page is told of runs, sweeps and grids, beside what the verbs print."""

import json
from datetime import UTC, datetime

import pytest

from evalplane.api.base import SUITE_LABEL, SUITE_MODEL_LABEL
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.grid import GRID_LABEL, GRID_PLACE_LABEL
from evalplane.api.race import RaceEntry, RaceStatus
from evalplane.api.status import Failure, Progress
from evalplane.planning.plan import RunKey
from evalplane.results.compare import compare_runs
from evalplane.results.grid import compare_grid
from evalplane.results.index import ResultsIndex
from evalplane.results.reader import ResultsReader
from evalplane.results.report_contents import choose_contents
from evalplane.results.sweep import answers_of
from evalplane.scoring.frontier import frontier
from evalplane.web.route import Report, Visit
from evalplane.web.routes import matrix
from evalplane.web.routes import runs as routes
from tests.support import release_story
from tests.support.builders import a_result, a_run
from tests.support.release_story import MARKUP, SLO
from tests.support.showcase import Shelf, marks

GRID = {"kind": "grid", "namespace": "team", "name": "prompts"}


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    return release_story.fill(Shelf(tmp_path_factory.mktemp("store")))


def read(shelf, route, slos=(), **parts):
    return route.filled(Visit(ResultsIndex(shelf.backend, slos=slos)), **parts)[1]


def page_of(shelf, name):
    return read(shelf, routes.RUN, uid=shelf.runs[name].metadata.uid)


def in_report(shelf, *names):
    index, uids, *_ = choose_contents(shelf.backend, names, None, everything=not names)
    return {route: record.document() for route, record in routes.in_report(Report(Visit(index), uids))}


def test_each_rule_keeps_its_verdict_and_is_drawn_with_the_figures_of_compare(shelf):
    page, stored = page_of(shelf, "tuned"), shelf.runs["tuned"].status.gate.rules
    assert [(each.verdict, each.message, each.samples_needed) for each in page.rules] == [
        (each.verdict, each.message, each.samples_needed) for each in stored
    ]
    sums, _ = compare_runs(ResultsReader(shelf.backend), "base", "tuned").benchmarks
    whole, odd, unsure, threshold, latency = page.rules
    by_category = {each.category: each.delta for each in sums.slices}
    for rule, delta in (whole, sums.metrics[0].delta), (odd, by_category["odd"]):
        assert (rule.figure.value, rule.figure.low, rule.figure.high) == (delta.value, delta.low, delta.high)
    assert (whole.figure.limit, whole.figure.regressed, odd.figure.regressed) == (-0.02, 30, 15)
    assert (unsure.verdict, unsure.problems, unsure.samples_needed) == ("Inconclusive", 200, 505)
    assert (threshold.figure.caveat, threshold.samples) == ("score-alone", {"tab": "missed"})
    assert (latency.figure.limit, latency.figure.unit, latency.figure.direction) == (3000, "ms", "lower")
    assert page.benchmarks[0].changed == sums.changed == ["model", "generation settings"]
    assert [(each.name, each.base, each.own) for each in page.settings][-1] == ("generation.temperature", None, "0.7")


@pytest.mark.parametrize(
    ("rule", "own", "expected"),
    [
        ({"maxRegression": "5%"}, [0] * 3 + marks(77, 97), ("Inconclusive", -0.05, None, "worse")),
        ({"maxRegression": "8%"}, [0] * 2 + marks(78, 98), ("Passed", -0.08, None, "worse")),
        ({"maxRegression": "6.8%"}, [0] * 2 + marks(78, 98), ("Passed", -0.068, "one-sided", "worse")),
        ({"maxRegression": "8%"}, [None] * 9 + marks(71, 91), ("Inconclusive", -0.08, "more-than-interval", "worse")),
        ({"threshold": 0.75, "useInterval": True}, marks(80), ("Inconclusive", 0.75, None, "missed")),
        ({"threshold": 0.9, "category": "odd"}, marks(80), ("Failed", 0.9, None, "missed")),
        ({"metric": "error_rate", "threshold": "1%"}, [None] * 9 + marks(71, 91), ("Failed", 0.01, None, "errors")),
        ({"metric": "error_rate", "maxRegression": "1%"}, [None] * 9 + marks(71, 91), ("Failed", 0.01, None, "errors")),
    ],
)
def test_a_verdict_that_the_interval_does_not_suggest_is_explained(tmp_path, rule, own, expected):
    shelf = Shelf(tmp_path)
    shelf.add("base", {"a": marks(80)})
    shelf.add("new", {"a": own}, baseline="base", gate={"required": [rule]}, maxErrorRate=0.5)
    [shown] = page_of(shelf, "new").rules
    assert (shown.verdict, pytest.approx(shown.figure.limit), shown.figure.caveat, shown.samples["tab"]) == expected


def test_a_run_whose_baseline_was_pruned_keeps_its_verdict(tmp_path):
    release_story.add_runs(shelf := Shelf(tmp_path))
    shelf.store.objects.delete(["ledger/team/u0.json"])
    page = page_of(shelf, "tuned")
    assert (page.run.verdict, page.baseline.name, page.baseline_model) == ("Failed", "base", None)
    assert [each.figure is not None for each in page.rules] == [False, False, False, True, True]


def test_a_grid_is_paired_with_its_first_row_whichever_run_began_first(shelf):
    page = read(shelf, routes.GROUP, **GRID)
    assert [each.name for each in page.latest] == [f"prompts-{place}" for place in (1, 2, 3, 4)]
    printed = compare_grid(ResultsReader(shelf.backend), [shelf.runs[each.name] for each in page.latest]).deltas
    shown = {run.name: page.grid.tables[0].scores[run.uid][0].change for run in page.latest}
    assert shown.pop("prompts-1") is None
    assert {name: each.p_value for name, each in shown.items()} == {
        key[0]: each.p_value for key, each in printed.items()
    }
    names = {run.uid: run.name[-1] for run in page.latest}
    assert {
        chart.against: [names[each.uid] for each in chart.points if each.on_frontier] for chart in page.trade_offs
    } == {"cost_per_1k": ["1", "2", "3"], "latency_p50": ["1", "3"]}


def test_the_frontier_keeps_equals_and_drops_what_is_only_as_good_for_more():
    assert frontier([(1, 5), (1, 5), (2, 5), (1, 4), (3, 9), (0, 0)]) == [True, True, False, False, True, True]


def test_questions_on_which_runs_differ_come_first(shelf):
    questions = read(shelf, routes.QUESTIONS, **GRID, benchmark="quiz")
    assert (questions.total, questions.differing, questions.ids[0], questions.ids[24]) == (100, 24, "quiz/60", "quiz/0")
    found = read(shelf, routes.ANSWERS, **GRID, benchmark="quiz", number=0)
    assert [(each.answer, each.standing) for each in found.answers] == [
        ("121", "worst"),
        ("120", "best"),
        ("120", "best"),
        (MARKUP, "best"),
    ]
    with pytest.raises(InputError, match="not the number of a question"):
        read(shelf, routes.ANSWERS, **GRID, benchmark="quiz", number=100)


def test_a_grids_name_may_be_used_again_and_a_laptops_suite_is_known_by_its_runs(tmp_path):
    release_story.add_grid(shelf := Shelf(tmp_path))
    for place in 1, 2:
        labels = {GRID_LABEL: "prompts", GRID_PLACE_LABEL: f"{place}-of-2"}
        shelf.add(f"again-{place}", {"quiz": marks(50)}, labels=labels)
    for name, right in ("old", 10), ("new", 90):
        labels = {SUITE_LABEL: "nightly", SUITE_MODEL_LABEL: "m"}
        shelf.add(name, {"quiz": marks(right)}, labels=labels, gate={"required": [{"threshold": 0.5}]})
    assert [each.name for each in read(shelf, routes.GROUP, **GRID).latest] == ["again-1", "again-2"]
    suite = read(shelf, routes.LISTING).groups[0]
    assert (suite.kind, suite.name, suite.verdict, suite.runs) == ("suite", "nightly", "Passed", 2)


def test_a_sweep_has_its_baseline_its_ties_and_its_partial_scores(shelf):
    sweep = read(shelf, routes.GROUP, kind="sweep", namespace="team", name="sft").sweep
    assert [each.role for each in sweep.checkpoints] == ["", "", "tie", "best", ""]
    [curve] = sweep.curves
    assert (curve.baseline, curve.partial) == (pytest.approx(0.8), ["checkpoint-500", "checkpoint-2500"])
    assert (sweep.answers_taken, sweep.answers_possible) == (750, 1000)


@pytest.mark.parametrize("repeats", [None, 2])
def test_a_races_answers_include_the_round_that_a_gate_or_a_failure_cut_short(repeats):
    states = {"won": ("Won", 600), "stopped": ("Blocked", 100), "broke": ("Failed", 100), "gone": ("Dropped", 100)}
    entries = [RaceEntry(model=model, state=state, problems=done) for model, (state, done) in states.items()]
    runs = {model: a_run(model) for model in ("stopped", "broke")}
    runs["stopped"].status.results = [
        a_result().model_copy(update={"repeats": repeats, "spared": 430 * (repeats or 1)})
    ]
    runs["broke"].status.progress = Progress(done=130, total=600)
    assert answers_of(RaceStatus(benchmark="a", problems=600, entries=entries), runs) == (600 + 170 + 130 + 100, 2400)


def test_the_list_prints_a_ratio_as_a_percentage_and_keeps_its_caveat(tmp_path):
    (shelf := Shelf(tmp_path)).add("whole", {"a": marks(75), "b": marks(10)})
    shelf.add("trial", {"a": {"marks": marks(3, 4), "limit": 4}})
    shelf.add("points", {"c": [2, 3]})
    assert [each.score for each in read(shelf, routes.LISTING).runs] == ["2.5", "75.0% (limit 4)", "75.0%"]


def test_a_sweep_goes_when_its_last_run_is_pruned(tmp_path):
    (shelf := Shelf(tmp_path)).add("base", {"sums": marks(160, 200)})
    release_story.add_sweep(shelf)
    shelf.store.prune(datetime.now(UTC), keep=[RunKey.of(shelf.runs["sft-2000"])])
    assert len(read(shelf, routes.GROUP, kind="sweep", namespace="team", name="sft").latest) == 1
    shelf.store.prune(datetime.now(UTC))
    assert shelf.backend.suites() == []


def test_the_list_has_the_budgets_of_slo_and_does_without_suites_that_it_may_not_read(shelf, monkeypatch):
    def refuse():
        raise Fault(Reason.CLUSTER_UNAVAILABLE, "You may not list EvalSuites.")

    monkeypatch.setattr(shelf.backend, "suites", refuse)
    listing = read(shelf, routes.LISTING, [SLO])
    assert (listing.budgets[0].status.good, listing.budgets[0].status.budget_summary) == (330, "41.6%")
    assert (len(listing.runs), listing.unread) == (14, ["You may not list EvalSuites."])


def test_a_report_tells_of_no_other_run_and_of_no_address(shelf):
    held = in_report(shelf, "broken", "prompts-1", "prompts-2", "sft-2000")
    assert [route for route in held if not route.startswith("runs")] == ["titles"]
    assert [each["name"] for each in held["runs"]["runs"]] == ["sft-2000", "prompts-1", "prompts-2", "base", "broken"]
    assert held["runs/u-broken/logs"]["logs"][0]["text"] == f"POST [withheld]\n{MARKUP}\n"
    assert not any(word in json.dumps(held) for word in ("http", "tuned", "checkpoint-1500", "prompts-3"))
    whole = in_report(shelf)
    assert [route for route in whole if route.startswith("groups") or "logs" in route] == [
        "groups/sweep/team/sft",
        "groups/grid/team/prompts",
    ]


def test_a_report_has_no_log_of_a_confidential_benchmark(tmp_path):
    (shelf := Shelf(tmp_path)).publish("secret", confidential=True)
    run = shelf.add("run", {"secret": marks(1, 2)})
    run.status.phase, run.status.failure = type(run.status.phase).FAILED, Failure(reason="HarnessFailed", message="No.")
    shelf.store.record(run)
    shelf.store.put_log(RunKey.of(run), "runner-secret", "The question was 1 + 1.")
    assert in_report(shelf, "run")["runs/u0/logs"] == {"logs": []}
    assert read(shelf, routes.LOGS, uid="u0").logs[0].text == "The question was 1 + 1."


def test_a_report_holds_the_first_answers_that_fit(shelf, monkeypatch):
    monkeypatch.setattr(routes, "ANSWER_BYTES", 2000)
    held = in_report(shelf, *(f"prompts-{place}" for place in (1, 2, 3, 4)))
    questions = held[route := "groups/grid/team/prompts/questions/quiz"]
    assert (questions["ids"], questions["total"]) == (["quiz/60", "quiz/61", "quiz/62", "quiz/63"], 100)
    assert [held[each]["id"] for each in held if each.startswith(f"{route}/")] == questions["ids"]


def test_a_report_has_the_samples_of_a_rule_on_a_second_metric_that_barely_moved(tmp_path):
    (shelf := Shelf(tmp_path)).publish("a", metrics=[{"key": "right"}, {"key": "polite"}])
    shelf.add("base", {"a": marks(80)})
    rule = {"metric": "polite", "maxRegression": "1%"}
    shelf.add("new", {"a": marks(78)}, baseline="base", gate={"required": [rule]})
    assert page_of(shelf, "new").rules[0].samples == {"tab": "worse", "metric": "polite"}
    index, uids, *_ = choose_contents(shelf.backend, ["new"], None, everything=False)
    assert "results/a/u1/against/u0/polite" in dict(matrix.in_report(Report(Visit(index), uids)))
