from datetime import timedelta

import pytest

from evalplane.api.errors import InputError
from evalplane.api.judge import JudgeSpec
from evalplane.api.samples import Outcome
from evalplane.api.status import Failure, ModelIdentity, Phase, Unscorable
from evalplane.local.resume import differences
from evalplane.planning.plan import CatalogEntry, ReferencedRun, make_plan
from evalplane.planning.protocol import HeartbeatRequest, Stage
from evalplane.planning.state import STRAGGLER_SECONDS, RunState, failure_of, server_demand
from evalplane.planning.status import SUSPENDED, compute_status
from evalplane.scoring.conclusion import compare_and_gate
from tests.support.builders import NOON, a_plan, a_run, failed, scored
from tests.support.sides import side

RUN = a_run(benchmarks=["a", "b"])
PLAN = a_plan(RUN)


def state(outcomes=None, **stages):
    reports = {name: HeartbeatRequest(attempt="x", stage=stage, done=1, total=10) for name, stage in stages.items()}
    return RunState(reports=reports, outcomes=outcomes or {})


def conditions(status):
    return {condition.type: condition.status for condition in status.conditions}


def test_the_ready_message_has_the_scores_rounded_and_status_has_them_whole():
    run = a_run(benchmarks=list("abcdefghij"))
    outcomes = {name: scored(name, value=2 / 3) for name in "abcdefghij"}
    outcomes["a"].result.metrics[0].ratio, outcomes["a"].result.limit = True, 30
    outcomes["b"].result.metrics[0].ratio = False
    status = compute_status(run, a_plan(run), state(outcomes), now=NOON)
    assert status.ready.message.startswith("Every benchmark is scored. Scores: a 66.7% (limit 30), b 0.6667, c ")
    assert status.ready.message.endswith(", and 2 more.") and status.results[0].primary.value == 2 / 3


def test_each_level_overrides_only_what_it_names():
    run = a_run(
        benchmarks=[{"name": "a", "numFewshot": 0, "generation": {"seed": 3}}], generation={"temperature": 0, "seed": 2}
    )
    spec = a_plan(run, num_fewshot=5, limit=9, generation={"temperature": 1, "max_tokens": 7}).benchmarks[0].spec
    assert (spec.num_fewshot, spec.limit) == (0, 9)
    assert spec.generation.document() == {"temperature": 0, "maxTokens": 7, "seed": 3}


def test_an_unknown_benchmark_offers_its_near_match():
    with pytest.raises(InputError, match=r"benchmarks\[0\].name.*Did you mean 'gsm8k'"):
        make_plan(a_run(benchmarks=["gsm8"]), {"gsm8k": CatalogEntry(PLAN.benchmarks[0].spec, "")})


def test_a_run_that_names_an_earlier_one_takes_its_model_and_answers():
    earlier = ReferencedRun(PLAN, ModelIdentity(scope="run-u1"))
    catalogue = {"a": CatalogEntry(PLAN.benchmarks[0].spec, "")}
    plan = make_plan(a_run(uid="u2", model={"run": "run", "replicas": 3}), catalogue, earlier=earlier)
    assert (plan.model.source, plan.model.replicas, plan.identity.scope) == ("hf://org/model", 3, "run-u1")


def after(earlier, judge=None, runner="sums", **spec):
    """The plan of a run of the benchmarks a and b that names an earlier plan's model."""
    found = CatalogEntry(PLAN.benchmarks[0].spec.model_copy(update={"runner": runner}), "")
    run = a_run(uid="u2", model={"run": "run"}, **{"benchmarks": ["a", "b"]} | spec)
    return make_plan(
        run, dict.fromkeys("ab", found), earlier=ReferencedRun(earlier, ModelIdentity(scope="s")), judge=judge
    )


def test_an_earlier_runs_model_is_asked_as_it_was_but_for_the_settings_that_are_given():
    entries = [{"name": "a", "generation": {"maxTokens": 9, "repeats": 8}}, "b"]
    first = a_plan(a_run(benchmarks=entries, generation={"systemPrompt": "Be brief.", "maxTokens": 5}))

    def settings(plan):
        return [each.spec.generation.document() for each in plan.benchmarks]

    a, b = settings(first)
    assert settings(after(first)) == settings(after(after(first))) == [a, b]
    assert settings(after(first, generation={"maxTokens": 99})) == [a | {"maxTokens": 99}, b | {"maxTokens": 99}]
    assert settings(after(first, benchmarks=[{"name": "a", "generation": {"repeats": 1}}])) == [a | {"repeats": 1}]


def test_an_earlier_runs_judge_comes_after_the_runs_own_and_before_the_default():
    old, own, default = (JudgeSpec(endpoint="http://judge.test/v1", model=name) for name in ("old", "own", "default"))
    first = a_plan(a_run(judge=old), runner="judge")

    assert after(first, default, "judge").spec.judge == old
    assert (
        make_plan(
            a_run(model={"run": "run"}, judge=own),
            {"a": CatalogEntry(first.benchmarks[0].spec, "")},
            earlier=ReferencedRun(first, ModelIdentity(scope="s")),
        ).spec.judge
        == own
    )
    assert after(PLAN, default, "judge").spec.judge == default
    assert after(first).spec.judge is None


def test_an_earlier_runs_model_is_served_with_that_runs_environment():
    first = {"nodeSelector": {"pool": "a"}, "env": [{"name": "VLLM_BATCH_INVARIANT", "value": "1"}]}
    earlier = ReferencedRun(a_plan(a_run(pods={"server": first})), ModelIdentity(scope="s"))

    def server(**pods):
        run = a_run(uid="u2", model={"run": "run"}, pods=pods)
        return make_plan(
            run, {"a": CatalogEntry(PLAN.benchmarks[0].spec, "")}, earlier=earlier
        ).spec.pods.server.document()

    assert server() == first
    assert server(server={"nodeSelector": {"pool": "b"}}) == first | {"nodeSelector": {"pool": "b"}}
    with pytest.raises(InputError, match=r"spec\.pods\.server\.env"):
        server(server={"env": []})


@pytest.mark.parametrize(
    ("seen", "running", "waited", "wanted"),
    [
        (state(), False, 0, False),
        (state(a=Stage.ASKING), False, 0, False),
        (state(a=Stage.ASKING), False, STRAGGLER_SECONDS, True),
        (state(a=Stage.ASKING), True, 0, True),
        (state(a=Stage.ASKING, b=Stage.SCORING), False, 0, True),
        (state({"b": scored("b")}, a=Stage.ASKING), False, 0, True),
        (state(a=Stage.SCORING, b=Stage.SCORING), True, 0, False),
        (state(), True, 119, True),
        (state(), True, 120, False),
        (state({"b": failed(bad_input=True)}, a=Stage.ASKING), True, 0, False),
    ],
)
def test_the_gpu_is_held_only_while_it_can_answer(seen, running, waited, wanted):
    assert server_demand(PLAN, seen, running=running, now=waited).wanted == wanted


def test_an_endpoint_needs_no_server():
    plan = a_plan(a_run(model={"endpoint": {"url": "http://h/v1", "model": "m"}}))
    assert not server_demand(plan, state(a=Stage.ASKING), running=False, now=0).wanted


def test_one_broken_benchmark_lets_the_other_finish_and_then_fails_the_run():
    assert failure_of(PLAN, state({"a": failed()})) is None
    status = compute_status(RUN, PLAN, state({"a": failed(), "b": scored("b")}), now=NOON)
    assert (status.phase, status.failure.message, status.score) == (Phase.FAILED, "a: It broke.", None)
    assert [result.benchmark for result in status.results] == ["b"]
    assert conditions(status) == {"Ready": "False", "Stalled": "True"}


def test_conditions_follow_the_run_as_flux_reads_them():
    assert conditions(compute_status(RUN, PLAN, state(), now=NOON)) == {"Ready": "Unknown", "Reconciling": "True"}
    assert conditions(compute_status(RUN, PLAN, state(), now=NOON, held=SUSPENDED)) == {"Ready": "False"}
    done = compute_status(RUN, PLAN, state({"a": scored("a"), "b": scored("b")}), now=NOON)
    assert (conditions(done), done.score, done.progress.summary) == ({"Ready": "True"}, "0.5", "20/20")


def test_a_run_that_was_ended_from_outside_never_reads_succeeded():
    ended = Failure(reason="Terminated", message="Deleted.")
    status = compute_status(RUN, PLAN, state({"a": scored("a"), "b": scored("b")}), now=NOON, failure=ended)
    assert status.phase == Phase.FAILED


def test_status_does_not_change_with_time_or_when_reports_are_forgotten():
    first = compute_status(RUN, PLAN, state(a=Stage.PREPARING), now=NOON)
    later = compute_status(RUN.model_copy(update={"status": first}), PLAN, state(), now=NOON + timedelta(hours=1))
    assert later == first


def test_a_runner_that_has_scored_samples_and_lets_go_of_the_model_is_not_loading_data():
    def reason(**reports):
        return compute_status(RUN, PLAN, RunState(reports=reports), now=NOON).ready.reason

    loading, between = (HeartbeatRequest(attempt="x", stage=Stage.PREPARING, done=done, total=10) for done in (0, 4))
    assert reason(a=between, b=between) == "Scoring"
    assert reason(a=between, b=loading) == reason(a=between) == "Preparing"


@pytest.mark.parametrize(
    ("benchmark", "unused"),
    [
        ({"runner": "lm-eval"}, True),
        ({"runner": "judge", "metrics": [{"key": "exact_match"}]}, True),
        ({"runner": "judge", "metrics": [{"key": "exact_match"}, {"key": "rating"}]}, False),
        ({"runner": "lm-eval", "extra_metrics": ["rating"]}, False),
        ({"runner": "inspect", "metrics": [{"key": "choice/accuracy"}]}, False),
    ],
)
def test_a_judge_that_no_benchmark_uses_is_warned_of(benchmark, unused):
    run = a_run(judge={"model": "large", "endpoint": "http://localhost/v1"})
    warnings = compute_status(run, a_plan(run, **benchmark), state(), now=NOON).warnings or []
    assert ["The judge large is not asked" in each for each in warnings] == [True] * unused
    assert a_plan(**benchmark).warnings is None


def test_status_stays_under_64_kib_and_keeps_every_primary_metric():
    names = [f"{'long-' * 10}{index}" for index in range(32)]
    run = a_run(benchmarks=names)
    status = compute_status(run, a_plan(run), state({name: scored(name, metrics=64) for name in names}), now=NOON)
    assert len(status.encode()) < 64 * 1024
    assert all(r.primary and len(r.metrics) + r.metrics_omitted == 64 for r in status.results)


def test_status_stays_under_64_kib_with_deltas_warnings_and_a_failed_gate():
    names, third = [f"{'long-' * 10}{index}" for index in range(32)], 1 / 3
    run = a_run(benchmarks=names, gate={"required": [{"threshold": 0.9, "reason": "上线标准" * 50}] * 32})
    outcomes = {}
    for name in names:
        base, candidate = side([third / n for n in range(1, 8)]), side([third / n for n in range(2, 9)])
        candidate.result.benchmark, candidate.result.warnings = name, ["A long warning. " * 8] * 4
        rules = compare_and_gate(candidate, base, run.spec.gate)
        outcomes[name] = Outcome(attempt="aaaaaaaa", result=candidate.result, rules=rules)
    status = compute_status(run, a_plan(run), state(outcomes), now=NOON)
    assert len(status.encode()) < 64 * 1024
    assert (status.verdict, len(status.gate.rules) + status.gate.rules_omitted) == ("Failed", 32 * 32)


@pytest.mark.parametrize("benchmarks", [1, 32])
def test_status_lists_only_some_unscorable_problems_and_counts_the_rest(benchmarks):
    outcomes = {f"b{index}": scored(f"b{index}") for index in range(benchmarks)}
    for outcome in outcomes.values():
        outcome.result.unscorable = [
            Unscorable(id=f"{'long' * 30}/{n}", reason="It needs a judge.") for n in range(300)
        ]
    run = a_run(benchmarks=list(outcomes))
    status = compute_status(run, a_plan(run), state(outcomes), now=NOON)
    assert len(status.encode()) < 64 * 1024
    assert all(0 < len(r.unscorable) <= 20 and len(r.unscorable) + r.unscorable_omitted == 300 for r in status.results)


@pytest.mark.parametrize(
    ("server", "pods", "changed"),
    [
        ({"loadTimeout": "2h", "maxRestarts": 9}, {}, []),
        (None, {"runner": {"env": [{"name": "A", "value": "1"}]}}, []),
        ({"args": ["--quantization=fp8"]}, {}, ["the server"]),
        (None, {"server": {"env": [{"name": "A", "value": "1"}]}}, ["the server"]),
    ],
)
def test_a_run_resumes_only_with_a_server_that_gives_the_same_answers(server, pods, changed):
    model = {"source": "hf://a/b"}
    assert (
        differences(a_plan(a_run(model=model)), a_plan(a_run(model=model | {"server": server}, pods=pods))) == changed
    )


def test_a_revision_beside_an_earlier_run_is_refused_and_not_ignored():
    run, earlier = a_run(model={"run": "first", "revision": "v2"}), ReferencedRun(PLAN, ModelIdentity(scope="s"))
    with pytest.raises(InputError, match=r"spec\.model\.revision"):
        make_plan(run, {}, earlier=earlier)


def test_a_status_with_no_plan_at_hand_keeps_the_name_of_an_earlier_runs_model():
    run = a_run(model={"run": "first"})
    run.status.model = "org/model"
    assert compute_status(run, None, RunState(), now=NOON, held=SUSPENDED).model == "org/model"
