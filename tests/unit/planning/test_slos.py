"""What an EvalSLO counts, and the budget that follows."""

import time
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import generate_latest

from evalplane.api.base import now
from evalplane.api.cards import MetricCard
from evalplane.api.documents import validate
from evalplane.api.gate import Gate
from evalplane.api.judge import SkippedMetric
from evalplane.api.samples import Outcome, Sample, SampleError
from evalplane.api.slo import EvalSLO
from evalplane.api.status import MetricResult, Progress
from evalplane.controller.observed import CachedSlo
from evalplane.controller.slos.series import SloSeries
from evalplane.planning.plan import RunKey
from evalplane.scoring.budget import DAY, EventTotals, error_budget, next_slide
from evalplane.scoring.freeze import evaluate_slo_rules
from evalplane.scoring.verdicts import combine_verdicts
from evalplane.store.runs import Store
from evalplane.store.slo_tracker import SloTracker, load, measure
from tests.support.builders import a_result
from tests.support.slos import BAD, GOOD, ended, evalslo

HOUR = 3600
ERROR = SampleError(reason="RequestFailed", message="It timed out.")


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path))


def an_slo(**spec):
    return validate(EvalSLO, evalslo(**spec), "slo.yaml").within("default")


def status_of(store, runs, **spec):
    meter = SloTracker(store, an_slo(**spec))
    for run in runs:
        meter.add(run, time.time())
    return meter.status(time.time())


def changed(run, metric=None, **result):
    first = run.status.results[0]
    first.metrics[0] = first.metrics[0].model_copy(update=metric or {})
    run.status.results[0] = first.model_copy(update=result)
    return run


def with_samples(store, run, *samples):
    samples = [Sample(id=f"s/{index}", **fields) for index, fields in enumerate(samples)]
    store.submit(RunKey.of(run), "gsm8k", Outcome(attempt="aaaaaaaa", result=run.status.results[0]), samples)
    return run


def budget_of(*runs, objective=0.9):
    """Runs as (seconds ago, whether good), oldest first."""
    return error_budget([EventTotals(-ago, int(good), 1) for ago, good in runs], objective, 30 * DAY, 0)


@pytest.mark.parametrize(
    ("bad", "left", "state", "days"),
    [
        (0, "100%", "Healthy", None),
        (5, "50%", "Healthy", 30),
        (6, "40%", "Burning", 20),
        (8, "20%", "Burning", 7.5),
        (9, "10%", "Exhausted", pytest.approx(10 / 3)),
        (15, "-50%", "Exhausted", 0),
    ],
)
def test_the_budget_of_100_runs(bad, left, state, days):
    budget = budget_of(*((1, index >= bad) for index in range(100)))
    assert (budget.percentage, budget.state, budget.days_left) == (left, state, days)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(1, 9999), st.integers(1, 1000))
def test_every_objective_has_exact_boundaries(allowed, scale):
    total, objective, tenth = 100_000 * scale, float(f"0.{10_000 - allowed:04}"), allowed * scale

    def state(bad):
        return error_budget([EventTotals(0, total - bad, total)], objective, DAY, 0).state

    states = [state(bad) for bad in (5 * tenth, 5 * tenth + 1, 8 * tenth, 8 * tenth + 1)]
    assert states == ["Healthy", "Burning", "Burning", "Exhausted"]


def test_a_percentage_never_shows_a_boundary_that_the_budget_is_below():
    assert error_budget([EventTotals(0, 949_999, 10**6)], 0.9, DAY, 0).percentage == "49.9%"


def test_burn_rates_hold_between_nightly_runs_and_drop_with_the_first_good_one():
    nights = [((night + 0.5) * DAY, night not in (1, 2)) for night in reversed(range(20))]
    assert budget_of(*nights[:-1]).burn_rates["latest"] == budget_of(*nights[:-1]).burn_rates["1h"] == 10
    rates = {"latest": 0, "1h": 5, "6h": pytest.approx(20 / 3), "1d": 4, "3d": 2, "full": 1}
    assert budget_of(*nights).burn_rates == rates


def test_burn_rates_of_frequent_runs_go_by_the_clock():
    rates = budget_of(*((minute * 60, minute >= 30) for minute in reversed(range(1440)))).burn_rates
    assert (rates["latest"], rates["1h"], rates["6h"] * 6, rates["1d"] * 24) == (10, 5, 5, 5)


def test_the_next_wake_is_when_a_run_leaves_any_window():
    assert [next_slide([0], 7 * DAY, at) for at in (0, HOUR, 4 * DAY, 7 * DAY)] == [HOUR, 6 * HOUR, 7 * DAY, None]


@pytest.mark.parametrize(
    ("run", "counts"),
    [
        (ended(0.8), (1, 1)),
        (ended(0.1 + 0.7), (1, 1)),
        (ended(0.799), (0, 1)),
        (changed(ended(0.799), {"direction": "lower"}), (1, 1)),
        (changed(ended(GOOD), {"ratio": True}, errors=2), (0, 1)),
        (changed(ended(GOOD), limit=5), (1, 1)),
        (changed(ended(GOOD), external=True), (1, 1)),
        (changed(ended(GOOD), partial=True), (0, 1)),
        (ended("EndpointUnreachable"), (0, 1)),
        (ended("Terminated"), (0, 0)),
        (ended(BAD, export=False), (0, 0)),
        (ended("EndpointUnreachable", export=False), (0, 0)),
        (ended(BAD, model="other"), (0, 0)),
        (ended("EndpointUnreachable", benchmarks=["mmlu"]), (0, 0)),
        (ended(BAD, 31 * DAY), (0, 0)),
    ],
)
def test_what_a_run_counts_as_however_often_it_is_recorded(store, run, counts):
    status = status_of(store, [run, run])
    assert (status.good, status.total) == counts


@pytest.mark.parametrize("events", ["runs", "samples"])
@pytest.mark.parametrize("reason", ["StoreFailed", "PodRefused", "Unschedulable", "ImageNotPulled", "RunnerCrashed"])
def test_the_platforms_failures_are_counted_apart(store, reason, events):
    alone = status_of(store, [ended(reason)], events=events)
    assert (alone.state, alone.platform_failures) == ("NoData", 1) and "the platform's" in alone.ready.message

    status = status_of(store, [ended(reason), ended("ModelCrashed"), ended(reason)], events=events)
    assert (status.good, status.total, status.platform_failures) == (0, 1, 2) and reason in status.warnings[0]


@pytest.mark.parametrize(("wait", "bad"), [("Queued", 0), ("Unschedulable", 0), ("SecretNotFound", 1), (None, 1)])
def test_a_missed_deadline_is_bad_unless_the_platform_kept_the_run_waiting(store, wait, bad):
    run = ended("DeadlineExceeded")
    run.status.failure.waiting_for = wait
    status = status_of(store, [run, ended(GOOD)])
    assert (status.good, status.total, status.platform_failures or 0) == (1, 1 + bad, 1 - bad)


def test_two_failures_of_the_store_in_twenty_runs_leave_the_whole_budget(store):
    status = status_of(store, [ended("StoreFailed" if index < 2 else GOOD, index) for index in range(20)])
    assert (status.state, status.budget_remaining, status.total) == ("Healthy", 1, 18)
    assert status.burn_rates["latest"] == 0


def test_the_series_give_the_platforms_failures_and_since_when_there_is_no_data(store):
    def values(status):
        slo = CachedSlo("team", "maths", "uid", 1, an_slo().spec, status)
        return {each.name: each.value for family in SloSeries([slo]).collect() for each in family.samples}

    empty = status_of(store, [ended("StoreFailed")])
    assert values(empty)["evalplane_slo_platform_failures"] == 1
    assert values(empty)["evalplane_slo_no_data_timestamp_seconds"] == empty.ready.last_transition_time.timestamp()
    assert "evalplane_slo_no_data_timestamp_seconds" not in values(status_of(store, [ended(GOOD)]))


def test_a_run_of_several_benchmarks_counts_once_and_is_good_only_if_all_are(store):
    runs = [
        ended(GOOD, suite="nightly", benchmarks="ab"),
        changed(ended(GOOD, suite="nightly", benchmarks="ab"), {"value": BAD}),
    ]
    status = status_of(store, [*runs, ended(GOOD)], selector={"suite": "nightly"})
    assert (status.good, status.total) == (1, 2)


def test_a_failure_is_left_out_only_when_its_benchmark_is_known_to_lack_the_metric(store):
    other = changed(ended(GOOD, benchmarks=["mmlu"]), {"key": "acc", "name": "acc"})
    runs = [other, ended("HarnessFailed", benchmarks=["mmlu"]), ended("HarnessFailed")]
    status = status_of(store, runs, selector={"model": "chat", "metric": "m0"})
    assert (status.good, status.total) == (0, 1) and "mmlu: there is no metric 'm0'" in status.warnings[0]


SKIPPED = [SkippedMetric(key="m0", name="m0", reason="The run has no judge.")]


@pytest.mark.parametrize(
    ("scored", "metric"),
    [(changed(ended(GOOD, 9), metrics=[], skipped=SKIPPED), "m0"), (ended(GOOD, 9), "latency_p95")],
    ids=["skipped", "all answers cached"],
)
def test_a_run_that_happens_to_lack_the_metric_hides_no_outage(store, scored, metric):
    status = status_of(store, [scored, ended("EndpointUnreachable")], selector={"model": "chat", "metric": metric})
    assert (status.state, status.total) == ("Exhausted", 1)


def test_a_run_that_is_counted_only_in_part_says_so(store):
    run = changed(ended(GOOD, benchmarks="ab"), metrics=[], skipped=SKIPPED)
    status = status_of(store, [run], selector={"model": "chat"})
    assert status.good == 1 and "a: m0 was skipped" in status.warnings[0]


def test_damaged_samples_hide_no_outage(store):
    run = with_samples(store, ended(GOOD, 9), {"scores": {"m0": 1}})
    store.put_samples(RunKey.of(run), "gsm8k", "aaaaaaaa", 0, b"damaged")
    assert status_of(store, [run, ended("EndpointUnreachable")], events="samples").state == "Exhausted"


def test_a_failure_adds_no_samples_of_a_benchmark_that_lacks_the_metric(store):
    failed, scored = ended("ModelCrashed", 9, benchmarks=["gsm8k", "mmlu"]), ended(GOOD, benchmarks=["gsm8k", "mmlu"])
    failed.status.progress = Progress(done=0, total=2 + 1000)
    scored.status.results[1].metrics[0] = MetricResult(key="acc", name="acc", direction="higher", value=GOOD)
    with_samples(store, scored, {"scores": {"m0": 1}}, {"scores": {"m0": 1}})
    status = status_of(store, [failed, scored], selector={"metric": "m0"}, events="samples")
    assert (status.good, status.total) == (2, 4)


@pytest.mark.parametrize(
    ("runs", "spec", "words"),
    [
        ([], {}, "matches no run in the namespace default: none has finished"),
        ([ended()], {"selector": {"model": "chta"}}, "none has the model 'chta'. Did you mean 'chat'?"),
        ([ended()], {"selector": {"suite": "nightly"}}, "none has the suite 'nightly'"),
        ([ended(benchmarks="a"), ended(model="b")], {}, "none matches all"),
        ([ended(GOOD, 31 * DAY)], {}, "before the window of 30d"),
        ([ended(), ended("HarnessFailed")], {"selector": {"metric": "m00"}}, "no metric 'm00'. Did you mean 'm0'?"),
        ([changed(ended(), {"ratio": True})], {"threshold": 80}, "such as 85%"),
        ([changed(ended(), {"direction": "neutral"})], {}, "neutral"),
        ([changed(ended(), metrics=[], skipped=SKIPPED)], {}, "m0 was skipped. The run has no judge."),
        ([changed(ended(), calibration=True)], {"selector": {"model": "chat"}}, "measures a judge"),
        ([ended()], {"events": "samples"}, "no sample has a value"),
    ],
)
def test_no_data_has_no_figures_and_says_why(store, runs, spec, words):
    status = status_of(store, runs, **spec)
    assert (status.state, status.ready.status, status.budget_remaining, status.burn_rates) == (
        "NoData",
        "Unknown",
        None,
        None,
    )
    assert words in status.ready.message


def test_a_metric_that_did_not_fit_in_status_comes_from_the_store(store):
    run = changed(ended(GOOD), metrics_omitted=1)
    store.finish(RunKey.of(run), "gsm8k", Outcome(attempt="aaaaaaaa", result=a_result("gsm8k", GOOD, metrics=2)))
    assert status_of(store, [run], selector={"metric": "m1"}).good == 1


def test_errors_are_bad_samples_and_a_failed_run_is_as_many_as_it_was_to_have(store):
    scores = [{"scores": {"m0": value}} for value in (1, 0.8, 0)]
    runs = [
        with_samples(store, ended(GOOD, 9), *scores, {"error": ERROR}),
        ended("Unauthorized", 8),
        ended("ModelCrashed", 7),
    ]
    runs[-1].status.progress = Progress(done=3, total=100)
    status = status_of(store, runs, events="samples")
    assert (status.good, status.total) == (2, 4 + 4 + 100)


def test_a_latency_objective_counts_each_answer_that_was_not_cached(store):
    run = changed(ended(), usage=[MetricResult(key="latency_p95", name="latency_p95", direction="lower", value=2900)])
    with_samples(store, run, {"latency_ms": 2000}, {"latency_ms": 3000}, {"cached": True})
    status = status_of(store, [run], selector={"metric": "latency_p95"}, events="samples", threshold="2s")
    assert (status.good, status.total) == (1, 2)


def test_samples_are_read_once_for_a_threshold_and_damage_leaves_out_only_its_run(store):
    store.record(run := with_samples(store, ended(), {"scores": {"m0": 1}}))
    load(store, "default", [an_slo(events="samples")], save_counts=True)
    store.put_samples(RunKey.of(run), "gsm8k", "aaaaaaaa", 0, b"damaged")
    same, other = measure(store, [an_slo(events="samples"), an_slo(name="other", events="samples", threshold=0.5)])
    assert same.status.good == 1 and "is damaged" in other.status.ready.message


def test_pruning_keeps_a_window_that_it_knows_of_and_one_that_it_cuts_says_so(store):
    for run in ended(BAD, 40 * DAY), ended(BAD, 9 * DAY), ended(BAD, 9 * DAY, model="other"), ended(GOOD):
        store.record(run)
    assert len(store.prune(now() - timedelta(days=1), slos=[an_slo()])) == 2
    (whole,) = measure(store, [an_slo()])
    assert (whole.status.total, whole.status.warnings) == (2, None)
    store.prune(now() - timedelta(days=1))
    cut, short = measure(store, [an_slo(), an_slo(name="short", window="7d")])
    assert "were pruned" in cut.status.warnings[0] and short.status.warnings is None


APPROVAL = {"by": "search-team", "reason": "It carries the fix.", "until": "2027-03-31"}


@pytest.mark.parametrize(
    ("bad", "rule", "day", "verdict", "words"),
    [
        (5, {}, 31, "Passed", "Healthy, with 50%"),
        (6, {}, 31, "Inconclusive", "Give the gate's rule an approval"),
        (6, {"approval": APPROVAL}, 31, "Passed", "Approved by search-team until 2027-03-31: It carries the fix."),
        (6, {"approval": APPROVAL}, 32, "Inconclusive", "ran out on 2027-03-31"),
        (9, {"approval": APPROVAL}, 31, "Failed", "Releases are frozen"),
        (None, {"approval": APPROVAL}, 31, "Inconclusive", "no data"),
        (0, {"name": "math"}, 31, "Inconclusive", "Did you mean 'maths'?"),
    ],
)
def test_a_gate_that_only_warns_is_still_blocked_by_a_budget(store, bad, rule, day, verdict, words):
    runs = [] if bad is None else [ended(BAD if index < bad else GOOD) for index in range(100)]
    gate = validate(Gate, {"slos": [{"name": "maths"} | rule], "onInconclusive": "warn"}, "gate.yaml")
    rules = evaluate_slo_rules(gate, {"maths": status_of(store, runs)}, date(2027, 3, 1) + timedelta(days=day - 1))
    found, status = combine_verdicts(gate, rules, [])
    assert (found, status.blocked) == (verdict, verdict != "Passed") and words in status.rules[0].message


def exposition(status, **spec):
    metadata = {"name": "maths", "namespace": "team", "uid": "u", "generation": 1}
    slo = CachedSlo.of(evalslo(**spec) | {"metadata": metadata, "status": status.document()})
    return generate_latest(SloSeries([slo])).decode()


def test_series_take_from_the_card_what_the_spec_does_not_say(store):
    runs = [changed(ended(GOOD, 9), {"card": MetricCard(owner='a "team"', severity="info")}), ended("Unauthorized")]
    text = exposition(status_of(store, runs, severity="critical"))
    assert 'owner="a \\"team\\"",severity="critical"' in text
    assert 'evalplane_slo_burn_rate{namespace="team",slo="maths",window="latest"} 10.0' in text
    assert 'evalplane_slo_error_budget_remaining_ratio{namespace="team",slo="maths"} -4.0' in text


def test_no_data_has_a_state_and_no_budget_series(store):
    text = exposition(status_of(store, []))
    assert 'state="NoData"} 1.0' in text and 'state="Healthy"} 0.0' in text
    assert "remaining_ratio{" not in text and "burn_rate{" not in text
