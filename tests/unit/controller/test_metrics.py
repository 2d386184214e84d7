"""What /metrics says of runs, suites and Benchmarks, and for how long."""

import asyncio
import itertools
import logging
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from evalplane.api.base import API_VERSION
from evalplane.api.cards import MetricCard
from evalplane.api.errors import Fault, Reason
from evalplane.api.status import Condition, EvalRunStatus, Progress
from evalplane.api.suite import EvalSuiteSpec, EvalSuiteStatus
from evalplane.api.verdict import GateStatus, Health, RuleResult
from evalplane.controller import ledger_upkeep, names
from evalplane.controller.cache import ClusterCache
from evalplane.controller.metrics import MetricsExporter, keep_reading, read_outcomes, series
from evalplane.controller.metrics.ended import warn_of_cap
from evalplane.controller.runs.status_writer import dated
from evalplane.controller.settings import OperatorSettings
from evalplane.controller.suites.schedule import follow_schedule
from evalplane.controller.work_queue import WorkQueue
from evalplane.planning.plan import RunKey
from evalplane.store.runs import Store
from tests.support.builders import NOON, a_result, a_run
from tests.support.ended import ended, full_outcome, store_run, with_production

TEMPLATE = {"model": {"source": "hf://org/model"}, "benchmarks": [{"name": "a"}]}
SCORE_GAUGES = {f"evalplane_score{end}" for end in ("", "_low", "_high", "_timestamp_seconds")}


class World:
    """An exporter, and the cache that the watches would fill."""

    def __init__(self, folder, cap=100, **options):
        self.store = Store(str(folder))
        self.exporter = MetricsExporter(cap, namespace="ops", **options)
        self.cache = ClusterCache(self.exporter.show)
        self.exporter.follow(self.cache)
        self._versions = itertools.count(1)

    def put(self, table, body):
        metadata = {"namespace": "team", "generation": 1, "resourceVersion": str(next(self._versions))}
        table.put(body | {"metadata": metadata | body["metadata"]})

    def runs(self, *runs):
        for body in (run.document() for run in runs):
            if suite := body["metadata"].get("labels", {}).get("evalplane.dev/suite"):
                body["metadata"]["ownerReferences"] = [{"apiVersion": API_VERSION, "kind": "EvalSuite", "uid": suite}]
                body["metadata"]["annotations"] = {names.SERIAL: "1"}
            self.put(self.cache.runs, body)
        return self

    def suite(self, status=None, **spec):
        body = {"metadata": {"name": "s", "uid": "s"}, "spec": {"template": TEMPLATE} | spec}
        self.put(self.cache.suites, body | {"status": {"revisedAt": NOON.isoformat()} | (status or {})})
        return self

    def benchmark(self, *metrics, namespace="team"):
        spec = {"runner": "sums", "suites": ["s"], "metrics": metrics}
        self.put(
            self.cache.benchmarks, {"metadata": {"name": "a", "uid": namespace, "namespace": namespace}, "spec": spec}
        )

    def scrape(self):
        page = self.exporter.snapshot(self.cache.runs).render().decode()
        return [sample for family in text_string_to_metric_families(page) for sample in family.samples]

    def values(self, name, *labels):
        """By one label's value, or by a tuple of several. With none, a list."""
        found = [each for each in self.scrape() if each.name == f"evalplane_{name}"]
        if not labels:
            return [each.value for each in found]
        keys = [tuple(each.labels[label] for label in labels) for each in found]
        assert len(set(keys)) == len(keys)
        return {key if len(key) > 1 else key[0]: each.value for key, each in zip(keys, found, strict=True)}

    def about_models(self):
        return {each.name for each in self.scrape() if "model" in each.labels}


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.05)


def result(value=0.5, card=None, direction="higher", **fields):
    made = a_result(value=value)
    made.primary.card, made.primary.direction = card and MetricCard(**card), direction
    return made.model_copy(update=fields)


async def test_every_part_of_a_result_has_its_series_and_the_judge_is_apart_from_the_model(world):
    world.runs(store_run(world.store, full_outcome(), verdict="Passed"))
    await read_outcomes(world.exporter, world.store)
    single = {
        "score": 0.5,
        "score_low": 0.15,
        "score_high": 0.85,
        "score_delta": -0.1,
        "score_delta_low": -0.3,
        "score_delta_high": 0.1,
        "score_minimum": 0.6,
        "score_target": 0.8,
        "score_timestamp_seconds": NOON.timestamp(),
        "health_score": 62.5,
        "result_samples": 4,
        "result_errors": 1,
        "result_truncated": 2,
        "result_cached": 0,
        "latency_seconds_count": 4,
        "latency_seconds_sum": 2.54,
        "model_cost_per_1k_samples": 3,
        "judge_calls": 3,
        "judge_cached": 1,
        "judge_cost": 0.5,
        "last_run_gpu_seconds": 30,
    }
    assert {name: world.values(name) for name in single} == {name: [value] for name, value in single.items()}
    assert world.values("health_info", "grade", "weakest") == {("D", "m0"): 1}
    assert world.values("model_tokens_per_sample", "kind") == {"prompt": 20, "completion": 5}
    assert world.values("judge_tokens", "judge", "kind") == {("j", "prompt"): 900, ("j", "completion"): 60}
    assert world.values("latency_percentile_seconds", "percentile")["50"] == 0.25
    buckets = world.values("latency_seconds_bucket", "le")
    assert [buckets[bound] for bound in ("0.025", "0.05", "0.1", "0.5", "2.5", "+Inf")] == [0, 1, 2, 3, 4, 4]
    assert world.values("category_samples", "category", "outcome") == {
        ("algebra", "pass"): 2,
        ("algebra", "fail"): 1,
        ("geometry", "pass"): 0,
        ("geometry", "fail"): 1,
    }
    assert world.values("judge_calibration") == []


def test_a_calibration_is_a_score_that_names_its_judge(world):
    world.runs(ended(full_outcome(calibration=True).result))
    assert world.values("judge_calibration", "judge", "metric") == {("j", "m0"): 0.5}
    assert world.values("score_margin", "calibration") == {"true": -0.1}


@pytest.mark.parametrize(
    ("direction", "value", "margin"), [("higher", 0.2, -0.1), ("lower", 0.2, 0.1), ("lower", 0.1 + 0.2, 0)]
)
def test_the_margin_is_below_zero_when_a_score_is_worse_than_its_minimum(world, direction, value, margin):
    world.runs(ended(result(value, {"minimum": 0.3, "owner": "maths", "severity": "critical"}, direction)))
    assert world.values("score_margin", "owner", "severity") == {("maths", "critical"): margin}


def test_a_neutral_metric_is_never_below_a_minimum(world):
    assert world.runs(ended(result(card={"minimum": 0.9}, direction="neutral"))).values("score_margin") == []


def test_cards_are_those_of_the_benchmark_as_it_is_now_and_a_retired_metric_leaves(world):
    world.runs(ended(result(card={"minimum": 0.4})))
    assert world.values("score_margin", "owner", "severity") == {("", ""): 0.1}
    world.benchmark({"key": "m0", "minimum": 0.75, "owner": "maths"}, namespace="ops")
    assert world.values("score_margin", "owner") == {"maths": -0.25}
    world.benchmark({"key": "m0", "lifecycle": "retired"})
    assert not [name for name in world.about_models() if name.startswith("evalplane_score")]


def test_a_new_version_ends_the_old_line_and_a_limited_result_stands_in_for_no_full_one(world):
    later = result(0.7, version="w"), result(0.9, version="w", limit=5)
    world.runs(
        ended(result(), verdict="Failed"), ended(later[0], minute=1), ended(later[1], minute=2, verdict="Passed")
    )
    assert world.values("score", "version", "limit") == {("w", ""): 0.7, ("w", "5"): 0.9}
    assert world.values("gate_blocked", "limit") == {"": 1, "5": 0}


def test_a_sampled_result_stands_in_for_no_full_one(world):
    world.runs(ended(result(0.7), verdict="Failed"), ended(result(0.9, sample=5), minute=1, verdict="Passed"))
    assert world.values("score", "limit") == {"": 0.7, "sample 5": 0.9}
    assert world.values("gate_blocked", "limit") == {"": 1, "sample 5": 0}


def test_a_private_run_gives_no_series(world):
    assert world.runs(ended(result(), verdict="Failed", export=False)).about_models() == set()


def test_a_run_that_was_stopped_early_gives_its_verdict_and_leaves_the_scores_as_they_were(world):
    stopped = ended(result(0.1, partial=True), a_result("b", 0.8), minute=1, suite="s", verdict="Failed")
    world.suite().runs(ended(result(), suite="s", verdict="Passed"), stopped)
    assert world.values("score", "benchmark") == {"a": 0.5, "b": 0.8}
    assert world.values("gate_verdict", "verdict") == {"Passed": 0, "Failed": 1, "Inconclusive": 0}


def test_a_failed_gate_stands_through_failed_runs_until_the_suite_passes_under_whatever_name(world):
    card = {"owner": "maths", "severity": "critical", "minimum": 0.6}
    first = ended(result(card=card), a_result("dropped"), suite="s", model="step-1", verdict="Failed")
    world.suite().runs(first, ended(minute=1, suite="s", model="step-2", failure="ModelUnavailable"))
    assert world.values("gate_blocked", "model", "owner", "severity") == {("step-1", "maths", "critical"): 1}
    assert world.values("last_run_failure_info", "model", "reason") == {("step-2", "ModelUnavailable"): 1}
    world.runs(ended(result(0.9, card), minute=2, suite="s", model="step-3", verdict="Passed"))
    assert world.values("gate_blocked") == [0]
    assert {each.labels["model"] for each in world.scrape() if "model" in each.labels} == {"step-3"}


def test_failures_in_a_row_are_counted_once_in_any_order_and_a_deleted_run_is_not_one(tmp_path):
    reasons = "HarnessFailed", None, "HarnessFailed", "HarnessFailed", "Terminated"
    runs = [ended(minute=minute, suite="s", failure=reason) for minute, reason in enumerate(reasons)]
    for order in (runs, runs[::-1], runs[2:] + runs):
        assert World(tmp_path).suite().runs(*order).values("runs_failed_in_a_row") == [2]


def test_a_suites_series_outlast_its_runs_and_go_with_the_suite_or_the_model(world):
    models = [{"name": name, "source": "hf://org/model"} for name in "xy"]
    template = {"benchmarks": TEMPLATE["benchmarks"]}
    world.suite(template=template, models=models)
    for minute, name in enumerate("xy"):
        world.runs(ended(result(), minute=minute, suite="s", model=name, listed=name, verdict="Failed"))
    world.cache.runs.delete("u-0")
    assert set(world.values("gate_blocked", "model")) == set(world.values("score", "model")) == {"x", "y"}
    world.suite(template=template, models=models[:1])
    assert set(world.values("gate_blocked", "model")) == set(world.values("score", "model")) == {"x"}
    world.cache.suites.delete("s")
    assert not [each for each in world.scrape() if each.labels.get("suite")]


async def test_a_deleted_run_of_no_suite_keeps_only_its_scores_until_it_is_pruned(world, monkeypatch):
    world.runs(store_run(world.store, full_outcome(), verdict="Failed"))
    world.cache.runs.delete("u-0")
    assert world.about_models() == SCORE_GAUGES

    store_run(world.store, full_outcome(), minute=9, model="later")
    world.store.prune(NOON + timedelta(minutes=1))
    monkeypatch.setattr(ledger_upkeep, "PRUNE_SECONDS", 0.01)
    settings = OperatorSettings.model_construct(namespace="ops")
    upkeep = asyncio.create_task(
        ledger_upkeep.LedgerUpkeep(world.store, world.cache, None, world.exporter, settings).run()
    )
    await until(lambda: set(world.values("score", "model")) == {"later"})
    upkeep.cancel()


def test_a_result_is_due_at_the_first_tick_after_the_last_one_and_failures_do_not_move_that(world):
    def hours(name):
        return [(value - NOON.timestamp()) / 3600 for value in world.values(f"suite_{name}_timestamp_seconds")]

    world.suite(schedule="0 18 * * 1-5").benchmark({"key": "m0", "owner": "maths"})
    assert world.values("suite_info", "owner") == {"maths": 1}
    assert (hours("last_result"), hours("result_due")) == ([], [6])  # NOON is a Thursday.
    world.runs(ended(result(), minute=7 * 60, suite="s"), ended(minute=31 * 60, suite="s", failure="HarnessFailed"))
    assert (hours("last_result"), hours("result_due")) == ([7], [30])
    assert world.values("suite_schedule_interval_seconds") == [3 * 86400]
    for spec in ({"suspend": True}, {"timeZone": "Nowhere"}, {"template": TEMPLATE | {"export": False}}, {"typo": 1}):
        world.suite(schedule="@daily", **spec)
        assert hours("result_due") == []


def test_no_result_is_due_for_the_ticks_that_a_suspended_suite_skipped(world):
    spec, status = EvalSuiteSpec(template=TEMPLATE, schedule="@daily"), EvalSuiteStatus()
    for day, suspend in ((0, False), (1, True), (9, False), (10, False)):
        follow_schedule(spec.model_copy(update={"suspend": suspend}), status, NOON + timedelta(days=day))
    world.suite(status.document(), schedule="@daily").runs(ended(result(), suite="s"))
    assert world.values("suite_result_due_timestamp_seconds") == [(NOON + timedelta(days=9.5)).timestamp()]


def test_a_run_with_a_health_score_and_no_verdict_leaves_the_last_verdict_standing(world):
    ungated = ended(result(), minute=1)
    ungated.status.gate = GateStatus(blocked=False, health=Health(score=95, grade="A", weakest="m0"))
    world.runs(ended(result(), verdict="Failed"), ungated)
    assert (world.values("gate_blocked"), world.values("health_score")) == ([1], [95])


def test_a_gate_that_an_slo_fails_has_the_slos_owner(world):
    frozen = ended(result(card={"owner": "maths"}), verdict="Failed")
    frozen.status.gate.rules = [RuleResult(rule=0, slo="uptime", verdict="Failed", message="It is exhausted.")]
    slo = {"spec": {"selector": {"model": "m"}, "threshold": 0.5, "objective": 0.9}, "status": {"owner": "sre"}}
    world.runs(frozen).put(world.cache.slos, slo | {"metadata": {"name": "uptime", "uid": "slo"}})
    assert world.values("gate_blocked", "owner") == {"sre": 1}


def test_the_most_idle_run_that_should_be_moving_dates_its_phase(world):
    def run(uid, phase, minute, reason="Asking", **spec):
        ready = Condition(type="Ready", status="Unknown", reason=reason, last_transition_time=NOON)
        status = EvalRunStatus(phase=phase, conditions=[ready], progressed_at=NOON + timedelta(minutes=minute))
        return a_run(uid=uid, **spec).model_copy(update={"status": status})

    world.runs(run("1", "Running", 9), run("2", "Running", 5), run("3", "Running", 1, suspend=True))
    world.runs(run("4", "Pending", 1, reason="AwaitingScores"))
    assert world.values("run_progress_timestamp_seconds", "phase") == {"Running": NOON.timestamp() + 300}


def test_a_status_is_dated_anew_only_when_the_run_has_moved():
    before = EvalRunStatus(phase="Running", progress=Progress(done=1), progressed_at=NOON)
    assert dated(before, before.model_copy(update={"gpu_seconds": 60})).progressed_at == NOON
    assert dated(before, before.model_copy(update={"progress": Progress(done=2)})).progressed_at > NOON


async def test_a_start_reads_the_latest_outcomes_alone_and_a_scrape_reads_nothing(world, monkeypatch):
    runs = [store_run(world.store, full_outcome(), minute=minute, suite="s") for minute in range(5)]
    runs.append(store_run(world.store, full_outcome(), minute=9, model="deleted"))
    read, get = [], world.store.objects.get
    monkeypatch.setattr(world.store.objects, "get", lambda name: read.append(name) or get(name))
    world.suite()
    for _ in range(2):
        for run in runs:
            world.exporter.show(run)
        await read_outcomes(world.exporter, world.store)
        assert sum(world.values("category_samples")) == 4
    assert read == ["runs/team/u-4/benchmarks/a/outcome.json"]


async def test_a_new_result_gets_its_counts_and_the_metrics_that_status_had_no_room_for(world):
    reading = asyncio.create_task(keep_reading(world.exporter, world.store))
    await asyncio.sleep(0)
    run = store_run(world.store, full_outcome(metrics=a_result(metrics=3).metrics))
    run.status.results = [result()]
    assert len(world.runs(run).values("score")) == 1
    await until(lambda: world.values("latency_seconds_count"))
    reading.cancel()
    assert len(world.values("score")) == 3


async def test_an_outcome_from_before_the_census_or_a_damaged_one_costs_only_its_own_counts(world):
    outcomes = full_outcome("old").model_copy(update={"census": None}), full_outcome("damaged"), full_outcome("new")
    run = store_run(world.store, *outcomes)
    world.store.objects.put("runs/team/u-0/benchmarks/damaged/outcome.json", b"{")
    (fault,) = await read_outcomes(world.runs(run).exporter, world.store)
    assert "damaged/outcome.json is damaged" in fault.message
    assert set(world.values("score", "benchmark")) == {"old", "damaged", "new"}
    assert set(world.values("latency_seconds_count", "benchmark")) == {"new"}
    assert [each.origin.key for each in world.exporter.latest.unread().values()] == [RunKey.of(run)]


async def test_the_cap_holds_takes_the_oldest_details_first_and_says_so(tmp_path, caplog):
    async def capped(cap):
        world = World(tmp_path, max_series=cap)
        for minute, model in enumerate(("old", "new")):
            world.runs(store_run(world.store, full_outcome(), minute=minute, model=model, verdict="Failed"))
        await read_outcomes(world.exporter, world.store)
        shown = sum("model" in each.labels for each in world.scrape())
        assert world.values("series") == [shown] and shown <= cap
        return world, shown, world.values("series_omitted")[0]

    warn_of_cap.cache_clear()
    _, everything, omitted = await capped(1000)
    assert omitted == 0 and not caplog.records
    world, shown, omitted = await capped(everything - 1)
    assert shown + omitted == everything
    assert set(world.values("result_samples", "model")) == {"new"}
    assert set(world.values("score_margin", "model")) == {"old", "new"}
    assert [record.levelno for record in caplog.records] == [logging.WARNING] and "maxSeries" in caplog.text
    world.cache.runs.delete("u-1")
    assert (set(world.values("result_samples", "model")), world.values("series_omitted")) == ({"old"}, [0])
    world, *_ = await capped(12)
    assert set(world.values("gate_blocked", "model")) == {"old", "new"}
    assert (await capped(0))[1:] == (0, everything)


def test_a_new_result_leaves_the_others_as_they_were_written(world, monkeypatch):
    world.runs(ended(result(), model="old")).scrape()
    written, write = [], series.write
    monkeypatch.setattr(series, "write", lambda found: written.extend(found) or write(found))
    assert set(world.runs(ended(result(), minute=1, model="new")).values("score", "model")) == {"old", "new"}
    assert {label for each in written for label in each.labels} & {"old", "new"} == {"new"}


def test_memory_is_bounded_though_nothing_scrapes(tmp_path):
    world, run = World(tmp_path, cap=5), ended(result())
    for index in range(1500):
        run.status.model, run.status.finished_at = f"m{index}", NOON + timedelta(seconds=index)
        world.exporter.show(run)
    assert len(world.exporter.latest) < 1100
    assert set(world.values("score", "model")) == {f"m{index}" for index in range(1495, 1500)}
    assert world.values("score_series_dropped_total") == [1495]


@pytest.mark.parametrize("cap", [{"cap": 3}, {"max_series": 30}])
def test_under_a_cap_one_namespaces_many_results_do_not_push_out_anothers(tmp_path, cap):
    world = World(tmp_path, **cap)
    world.exporter.show(ended(result(), namespace="quiet", model="old"))
    for minute in range(1, 20):
        world.exporter.show(ended(result(), minute=minute, model=f"m{minute}"))
    shown = world.values("score", "model")
    assert {"old", "m19"} <= set(shown) and "m1" not in shown


def test_two_keys_with_one_name_give_one_series(world):
    twice = a_result(metrics=2)
    twice.metrics[1].name = "m0"
    assert world.runs(ended(twice)).values("score") == [0.5]


def test_drift_feedback_and_hard_cases_have_series_with_no_users_words(world):
    run = ended(with_production(result(card={"owner": "search"}), "Drifted"))
    world.runs(run)
    assert world.values("drift_detected", "aspect", "owner") == {("topics", "search"): 1}
    assert world.values("drift_size", "aspect") == {"topics": 0.125}
    assert world.values("hard_cases", "cause") == {"failed": 20, "disliked": 4, "both": 6}
    assert [world.values(f"feedback_{name}") for name in ("conversations", "rated", "disliked")] == [[200], [50], [10]]
    for end, value in (("", 0.8), ("_low", 0.7), ("_high", 0.9)):
        assert world.values(f"feedback_agreement{end}", "metric", "primary") == {("m0", "true"): value}
    assert "refund" not in str(world.scrape())

    world.runs(ended(with_production(result(), "TooFewSamples"), minute=1))
    assert world.values("drift_detected") == []


def failed_gates(world):
    return [each for each in world.scrape() if each.labels.get("verdict") == "Failed" and each.value]


def upkeep_of(world):
    images = {"operator": "operator", "runners": {}}
    settings = OperatorSettings(namespace="ops", store="store", collector_url="http://collector", images=images)
    return ledger_upkeep.LedgerUpkeep(world.store, world.cache, None, world.exporter, settings)


@pytest.mark.parametrize("suite", [None, "s"])
async def test_a_verdict_that_a_deleted_run_replaced_does_not_show_after_a_restart(world, suite):
    old = store_run(world.store, full_outcome(), verdict="Failed", suite=suite)
    store_run(world.store, full_outcome(), verdict="Passed", suite=suite, minute=1)
    upkeep = upkeep_of(world.suite(schedule="0 * * * *").runs(old))
    assert world.values("score") and not failed_gates(world)
    assert not world.values("score_margin") and not world.values("suite_result_due_timestamp_seconds")
    await upkeep.catch_up(None)
    assert not failed_gates(world) and world.values("suite_result_due_timestamp_seconds")
    assert not failed_gates(world.runs(old))  # as when someone labels it


async def test_nor_does_one_whose_successor_has_been_pruned(world):
    old = store_run(world.store, full_outcome(), verdict="Failed")
    store_run(world.store, full_outcome(), verdict="Passed", minute=1)
    assert len(world.store.prune(NOON + timedelta(days=1))) == 2
    await upkeep_of(world.runs(old)).catch_up(None)
    assert not failed_gates(world)


async def test_a_verdict_that_stands_shows_again_once_the_ledger_is_read(world):
    upkeep = upkeep_of(world.runs(store_run(world.store, full_outcome(), verdict="Failed")))
    assert not failed_gates(world)
    await upkeep.catch_up(None)
    assert len(failed_gates(world)) == 1


@pytest.mark.parametrize(("made", "shown"), [(-1, 1), (5, 0)])
async def test_a_suite_that_was_made_again_inherits_no_verdict_from_the_ledger(world, made, shown):
    store_run(world.store, full_outcome(), verdict="Failed", suite="s")
    world.store.record(ended(failure="ModelCrashed", suite="s", minute=1))
    metadata = {"name": "s", "uid": "s", "creationTimestamp": (NOON + timedelta(minutes=made)).isoformat()}
    world.put(world.cache.suites, {"metadata": metadata, "spec": {"template": TEMPLATE}})
    await upkeep_of(world).catch_up(None)
    assert len(failed_gates(world)) == sum(world.values("runs_failed_in_a_row")) == shown


def test_a_gate_is_inconclusive_since_the_first_such_verdict_in_a_row_in_whatever_order_runs_are_read(tmp_path):
    verdicts = "Inconclusive", "Passed", "Inconclusive", "Inconclusive"
    runs = [ended(result(), minute=minute, verdict=verdict, suite="s") for minute, verdict in enumerate(verdicts)]
    for order in itertools.permutations(runs):
        world = World(tmp_path).suite().runs(*order)
        assert world.values("gate_inconclusive_timestamp_seconds") == [NOON.timestamp() + 120]
    world.runs(ended(result(), minute=9, verdict="Failed", suite="s"))
    assert not world.values("gate_inconclusive_timestamp_seconds")


async def test_an_object_counts_as_failing_until_a_look_at_it_succeeds(world):
    queue, problems = WorkQueue("tests"), [Fault(Reason.STORE_FAILED, "It is away.")]

    async def look(_):
        if problems:
            raise problems.pop()

    def figures():
        return [world.values(f"reconcile_{name}", "controller")["tests"] for name in kinds]

    kinds = "queue_depth", "failing", "errors_total"
    queue.add("run")
    assert figures() == [1, 0, 0]
    working = asyncio.create_task(queue.work(look, 1))
    await until(lambda: not problems)
    assert figures() == [0, 1, 1]
    await until(lambda: figures() == [0, 0, 1])
    working.cancel()
