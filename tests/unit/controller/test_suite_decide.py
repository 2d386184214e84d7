"""A suite's decisions, with a fake clock and the test in the cluster's part."""

from datetime import datetime, timedelta

import pytest

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.rubric import RubricSpec
from evalplane.api.suite import EvalSuite
from evalplane.controller.suites.schedule import next_tick
from tests.support.builders import NOON
from tests.support.cluster.gitops import evalsuite
from tests.support.suites import HOUR, World, template, weights

ENDPOINT = {"endpoint": {"url": "http://llm.test/v1", "model": "chat"}}
SERVICE = {"service": {"url": "http://rag.test/ask", "request": {"q": "{{prompt}}"}, "answerPath": "a"}}


def test_a_change_and_its_revert_each_make_one_run_and_never_show_the_old_verdict():
    world = World()
    assert world.reading == ("InProgress", None)
    world.finish()
    assert world.reading == ("Current", "Passed")

    world.apply(wait=0, template=template(weights(2)))
    assert world.reading == ("InProgress", None)
    world.wait()
    world.finish("Failed")
    assert world.reading == ("Failed", "Failed")
    assert world.events[-1] == ("GateFailed", f"{world.name(1)}: The bar.", True)

    world.apply(template=template(weights(1)))
    assert world.reading == ("InProgress", None)
    assert [run["spec"] for run in world.made] == [template(weights(step)) for step in (1, 2, 1)]
    assert len(world.members) == 3


@pytest.mark.parametrize(
    "fields",
    [
        {"historyLimit": 0},
        {"concurrencyPolicy": "Allow"},
        {"suspend": True},
        {"schedule": "0 11 * * *"},
        {"template": template(weights(1, gpus=1), cache=True)},
    ],
)
def test_what_does_not_change_the_measurement_makes_no_run_and_keeps_the_verdict(fields):
    world = World()
    world.finish()
    world.wait(48 * HOUR)
    world.apply(**fields)
    writes = world.writes
    world.wait(HOUR)
    assert (world.kept, len(world.made), world.reading, world.writes) == ([0], 1, ("Current", "Passed"), writes)


def test_a_grid_makes_a_run_for_each_variant_and_again_only_for_an_edited_one():
    world = World()
    for kind in ("Be kind.", "Be very kind."):
        world.apply(grid={"system": [{"name": "brief", "text": "Be brief."}, {"name": "kind", "text": kind}]})
    made = [run for run in world.made if "generation" in run["spec"]]
    assert [run["spec"]["generation"]["systemPrompt"] for run in made] == ["Be brief.", "Be kind.", "Be very kind."]
    brief, kind, kinder = ((run["spec"]["model"]["name"], run["metadata"]["labels"]) for run in made)
    assert brief[0].endswith(" (brief)") and brief[1] != kind[1] and kind == kinder


def test_editing_a_card_or_the_change_policy_makes_no_run():
    world = World()
    for card, policy in (({}, None), ({"target": 1, "owner": "search"}, "frozen")):
        metrics = [{"key": "right"} | card]
        world.catalogue["sums"] = BenchmarkSpec(runner="sums", suites=["sums"], metrics=metrics, change_policy=policy)
        world.wait()
        assert len(world.made) == 2


def test_a_benchmark_and_the_template_that_change_together_make_one_run_and_another_benchmark_none():
    world = World()
    world.finish()
    world.catalogue["other"] = BenchmarkSpec(runner="sums", suites=["other"])
    world.wait()
    assert len(world.made) == 1
    world.catalogue["sums"] = BenchmarkSpec(runner="sums", suites=["sums"], limit=5)
    world.wait(1)
    assert world.reading == ("InProgress", None)
    world.apply(template=template(weights(2)))
    assert len(world.made) == 2


def test_a_harnesss_task_needs_no_benchmark():
    world = World(template=template(weights(1), benchmarks=[{"name": "arc", "task": "lm-eval:arc_easy"}]))
    assert [run["spec"]["benchmarks"] for run in world.made] == [[{"name": "arc", "task": "lm-eval:arc_easy"}]]


def test_a_missing_benchmark_is_waited_for_then_fails_the_suite_and_its_arrival_makes_one_run():
    world = World(template=template(weights(1), benchmarks=[{"name": "sumz"}], waitTimeout="1m"))
    assert world.reading[0] == "InProgress" and "Did you mean 'sums'?" in world.ready.message
    world.wait(60)
    assert (world.reading[0], world.ready.reason, world.made) == ("Failed", "BenchmarkNotFound", [])
    world.catalogue["sumz"] = world.catalogue["sums"]
    world.wait()
    assert (world.reading[0], len(world.made)) == ("InProgress", 1)


@pytest.mark.parametrize(
    ("policy", "cause", "alive"),
    [
        ("Auto", "change", [1]),
        ("Auto", "tick", [0]),
        ("Auto", "request", [0]),
        ("Forbid", "change", [0]),
        ("Replace", "tick", [1]),
        ("Allow", "change", [0, 1]),
    ],
)
def test_the_policy_says_what_happens_to_a_run_that_is_under_way(policy, cause, alive):
    world = World(concurrencyPolicy=policy, schedule="@hourly")
    {
        "change": lambda: world.apply(template=template(weights(2))),
        "tick": lambda: world.wait(HOUR),
        "request": lambda: world.request("now"),
    }[cause]()
    assert world.kept == alive
    if 0 in alive:
        world.finish(index=0)
    assert len(world.made) == 2
    assert world.reading[0] == ("Current" if alive == [0] and cause == "tick" else "InProgress")


@pytest.mark.parametrize("model", [ENDPOINT, SERVICE])
def test_ticks_missed_in_an_outage_make_one_run_which_asks_an_endpoint_afresh(model):
    world = World(template=template(model), schedule="0 14 * * *", timeZone="Europe/Paris")
    assert world.suite.status.next_schedule_time == NOON + timedelta(hours=1)
    world.finish()
    world.now += timedelta(days=5)
    world.wait()
    assert [run["spec"].get("cache") for run in world.made] == [None, False]
    assert world.reading == ("Current", "Passed")
    world.finish(None)
    assert (world.reading, len(world.made)) == (("Failed", None), 2)


def test_a_suspended_suite_skips_its_ticks_and_holds_a_change_until_it_is_resumed():
    world = World(schedule="@hourly")
    world.finish()
    world.apply(suspend=True, wait=5 * HOUR)
    world.apply(suspend=False)
    assert len(world.made) == 1
    world.apply(suspend=True, template=template(weights(2)))
    assert (world.reading, world.ready.reason, len(world.made)) == (("InProgress", None), "Suspended", 1)
    world.apply(suspend=False)
    assert len(world.made) == 2


def test_each_new_request_makes_one_run_and_removing_the_annotation_none():
    world = World()
    world.finish()
    for value in ("a", "a", None):
        world.request(value)
    assert (len(world.made), world.reading) == (2, ("InProgress", None))
    world.finish()
    assert len(world.made) == 2


def test_the_history_limit_spares_the_baseline_until_another_run_passes():
    world = World(historyLimit=2)
    world.finish()
    for step in range(2, 6):
        world.apply(template=template(weights(step)))
        world.finish("Failed")
    assert world.kept == [0, 3, 4]
    world.request("again")
    world.finish()
    assert world.kept == [4, 5]


def test_a_run_that_only_lacked_a_baseline_is_kept_beside_the_last_one_to_pass():
    world = World(historyLimit=0)
    world.finish()
    for request, ending in (("a", {"verdict": "Inconclusive", "missing": "Baseline"}), ("b", {"verdict": "Failed"})):
        world.request(request)
        world.finish(**ending)
    assert world.kept == [0, 1, 2]


def test_a_suites_first_run_is_kept_while_it_is_the_baseline():
    world = World(historyLimit=0)
    world.finish("Inconclusive", missing="Baseline")
    for request, ending in (("a", {"verdict": "Inconclusive", "missing": "Baseline"}), ("b", {"verdict": "Passed"})):
        world.request(request)
        world.finish(**ending, baseline=world.name(0))
        assert (0 in world.kept) == (request == "a")


def test_a_deleted_run_is_not_made_again_and_only_a_finished_ones_verdict_stands():
    world = World()
    world.finish()
    world.members.clear()
    world.wait()
    assert (world.reading, len(world.made)) == (("Current", "Passed"), 1)
    world.request("again")
    world.members.clear()
    world.wait()
    assert (world.reading, world.ready.reason, len(world.made)) == (("Failed", None), "Terminated", 2)


def test_each_model_has_its_own_runs_and_the_suite_passes_only_when_all_do():
    small, large = weights(1, name="small"), weights(2, name="Acme/Large 70B")
    world = World(template=template(), models=[small, large], historyLimit=0)
    assert [run["spec"]["model"] for run in world.made] == [small, large]
    assert world.made[0]["metadata"]["labels"] == {
        "evalplane.dev/suite": "release",
        "evalplane.dev/suite-model": "small",
    }
    world.finish(index=0)
    assert world.reading == ("InProgress", None)
    world.finish(None)
    assert world.reading == ("Failed", None)
    world.apply(models=[small, large | weights(3)])
    world.finish("Inconclusive")
    assert (world.reading, world.kept) == (("Failed", "Inconclusive"), [0, 2])
    world.apply(models=[small])
    assert (world.reading, world.kept) == (("Current", "Passed"), [0])


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"schedule": "61 * * * *"}, "spec.schedule"),
        ({"schedule": "0 0 31 2 *"}, "spec.schedule"),
        ({"schedule": "@daily", "timeZone": "Paris"}, "spec.timeZone"),
        ({"schedule": "@daily", "timeZone": "../Europe"}, "spec.timeZone"),
        ({"schedule": "@daily", "timeZone": "Europe"}, "spec.timeZone"),
    ],
)
def test_a_bad_schedule_fails_the_suite_and_mending_it_repeats_no_run(fields, field):
    world = World()
    world.finish()
    world.apply(**fields)
    assert world.reading == ("Failed", None) and world.ready.message.startswith(field)
    assert world.events[-1].reason == "InvalidSpec"
    world.apply(schedule="@daily", timeZone="UTC")
    assert (world.reading, len(world.made)) == (("Current", "Passed"), 1)


@pytest.mark.parametrize(
    ("after", "tick"),
    [
        ("2026-03-29T00:00Z", "2026-03-29T01:00Z"),  # 02:30 is skipped that night, so the run is at 03:00.
        ("2026-10-25T00:00Z", "2026-10-25T00:30Z"),
        ("2026-10-25T01:10Z", "2026-10-26T01:30Z"),  # 02:30 is about to come a second time.
    ],
)
def test_a_nightly_tick_comes_once_when_the_clocks_change(after, tick):
    assert next_tick("30 2 * * *", "Europe/Paris", datetime.fromisoformat(after)) == datetime.fromisoformat(tick)


@pytest.mark.parametrize(
    ("suite", "problem"),
    [
        (evalsuite("s", template()), "exactly one of template.model, models"),
        (evalsuite("s", template(), models=[weights(1)]), r"models\[0\].name: this field is required"),
        (evalsuite("s", template(ENDPOINT), schedule="nightly"), "five cron fields"),
        (evalsuite("s" * 64, template(ENDPOINT)), "at most 63"),
    ],
)
def test_a_bad_suite_is_refused_by_its_field(suite, problem):
    with pytest.raises(InputError, match=problem):
        validate(EvalSuite, suite, "suite.yaml")


def test_a_suite_waits_for_its_rubric_and_runs_again_when_its_criteria_change():
    world = World(template=template(weights(1), benchmarks=[{"name": "sums", "extraMetrics": ["acme/tone"]}]))
    assert (world.made, world.ready.reason) == ([], "RubricNotFound")
    changes = [
        ("acme.tone", {"criteria": "Polite."}),
        ("acme.tone", {"criteria": "Polite.", "title": "Tone"}),
        ("other", {"criteria": "Brief."}),
        ("acme.tone", {"criteria": "Warm."}),
    ]
    runs = []
    for name, fields in changes:
        world.rubrics[name] = RubricSpec(**fields)
        world.wait()
        runs.append(len(world.made))
    assert runs == [1, 1, 1, 2]
