"""Judged runs from the command line: rubrics, the verdict cache, budgets and what is skipped."""

import json
from collections import Counter

import pytest
import yaml
from aiohttp import web

from evalplane.api.run import EvalRun
from evalplane.planning.baseline import can_be_baseline
from evalplane.testing import ScriptedServer
from tests.support.command import SCRIPTED, adds
from tests.support.judging import JudgeServer, asked, judge_pack, result, rubric, values, verdict

GRADES = ["excellent", "good", "fair", "poor"]
ROWS = [{"id": n, "prompt": f"Say {grade}", "category": "top" if n < 2 else "rest"} for n, grade in enumerate(GRADES)]


def repeats_the_word(_prompt, body):
    return body["messages"][-1]["content"].removeprefix("Say ")


def takes_its_word(_prompt, body):
    return verdict(asked(body)[1]["answer"], "It says so.")


@pytest.fixture
def model():
    with ScriptedServer(repeats_the_word) as server:
        server.flags = ["-m", "chat", "--endpoint", server.url, "--revision", "1"]
        yield server


def test_a_rubric_scores_by_arithmetic_and_nothing_is_paid_for_twice(evalplane, model, tmp_path):
    pack = judge_pack(evalplane, ROWS)
    evalplane.env["KEY"] = "sk-of-the-judge"
    with JudgeServer(takes_its_word, api_key="sk-of-the-judge") as judge:
        flags = [*model.flags, *judge.flags, "--judge-credentials", "env:KEY"]
        assert "up to 4 calls" in evalplane("run", pack, *flags, "--dry-run").stdout
        assert judge.log == model.log == []

        first = evalplane.json("run", pack, *flags, "--name", "first", "--set", "judge.prices={input: 1, output: 2}")
        assert values(first) == {"score": (1 + 0.75 + 0.5 + 0.25) / 4}
        assert result(first)["reproducibilityClass"] == "judge-based"
        paid = result(first)["judge"]
        assert paid["calls"] == 4
        assert paid["cost"] == pytest.approx((paid["promptTokens"] + 2 * paid["completionTokens"]) / 1e6)
        assert judge.log[0]["body"]["response_format"]["json_schema"]["schema"]["properties"]["verdict"] == {
            "type": "string",
            "enum": GRADES,
        }
        (judgment,) = evalplane.json("samples", "first")[1]["judgments"]
        assert (judgment["verdict"], judgment["reasoning"]) == ("good", "It says so.")
        assert judgment["judge"] == f"judge (openai-compatible:{judge.url})"
        assert len(judgment["promptHash"]) == 16

        second = evalplane.json("run", pack, *flags)
        assert (len(judge.log), len(model.log)) == (4, 4)
        assert (values(second), result(second)["version"]) == (values(first), result(first)["version"])
        assert (result(second)["judge"]["calls"], result(second)["judge"]["cached"]) == (0, 4)

        stricter = rubric(criteria="It is flawless.", verdicts={"excellent": 1, "good": 0, "fair": 0, "poor": 0})
        (tmp_path / "stricter.yaml").write_text(yaml.safe_dump(stricter))
        third = evalplane.json("run", pack, "-f", "stricter.yaml", *flags, "--name", "third")
        assert (len(judge.log), len(model.log)) == (8, 4)
        assert values(third) == {"score": 0.25}
        assert result(third)["version"] != result(first)["version"]
    stored = b"".join(path.read_bytes() for path in evalplane.store.rglob("*") if path.is_file())
    assert b"sk-of-the-judge" not in stored


@pytest.mark.slow
def test_another_judge_rescores_a_served_model_without_starting_it(evalplane, tmp_path):
    pack, started = judge_pack(evalplane, ROWS), tmp_path / "started"
    (weights := tmp_path / "weights").mkdir()
    (weights / "config.json").write_text("{}")
    (weights / "model.safetensors").write_text("0")
    command = ["sh", "-c", f'echo >> {started}; exec "$@"', "sh", *SCRIPTED]
    served = ["-m", weights, "--set", f"model.server.command={json.dumps(command)}"]
    with JudgeServer() as judge, JudgeServer(lambda *_: verdict("fair")) as other:
        first = evalplane.json("run", pack, *served, *judge.flags)
        second = evalplane.json("run", pack, *served, *other.flags)
    assert (values(first), values(second)) == ({"score": 1}, {"score": 0.5})
    assert result(first)["version"] != result(second)["version"]
    assert started.read_text() == "\n"


def test_without_a_judge_nothing_is_asked_and_a_gate_does_not_pass(evalplane, model, tmp_path):
    (tmp_path / "gate.yaml").write_text("required: [{threshold: 0.5}]\nonInconclusive: warn")
    rules = judge_pack(evalplane, [{"prompt": "Say yes", "reference": "yes"}], "rules", ["exact_match"])
    flags = ["--gate", "gate.yaml", "--summary", "summary.md", "--junit", "junit.xml"]
    done = evalplane("run", judge_pack(evalplane, ROWS), rules, *model.flags, *flags, status=4)
    assert "| judged | score | skipped |" in (tmp_path / "summary.md").read_text()
    assert 'skipped="1"' in (tmp_path / "junit.xml").read_text()
    assert "skipped: judged: score. No judge is configured" in done.stdout
    assert [entry["body"]["messages"][0]["content"] for entry in model.log] == ["Say yes"]


def test_an_unreadable_verdict_is_retried_and_then_is_an_error_that_is_not_cached(evalplane, model):
    tries = Counter()

    def stumbles(_prompt, body):
        answer = asked(body)[1]["answer"]
        tries[answer] += 1
        if answer == "poor" or (answer == "good" and tries[answer] == 1):
            return {"refusal": "I cannot grade this."} if tries[answer] > 1 else {"finish_reason": "content_filter"}
        return f'Sure!\n```json\n{{"reasoning": "Fine.", "Verdict": "\u200b{answer.upper()}",}}\n```'

    def no_schemas(prompt, body):
        refusal = web.json_response({"error": "response_format is not supported"}, status=400)
        return refusal if "response_format" in body else stumbles(prompt, body)

    pack = judge_pack(evalplane, ROWS)
    with JudgeServer(no_schemas) as judge:
        run = evalplane.json("run", pack, *model.flags, *judge.flags, "--set", "maxErrorRate=0.25")
        assert (values(run), result(run)["samples"], result(run)["errors"]) == ({"score": 0.75}, 3, 1)
        assert tries == {"excellent": 1, "good": 2, "fair": 1, "poor": 3}
        assert sum("response_format" in entry["body"] for entry in judge.log) == 1

        strict = evalplane.json("run", pack, *model.flags, *judge.flags, status=3)
    assert strict["status"]["failure"]["reason"] == "VerdictUnreadable"
    assert strict["status"]["results"] == []
    assert tries == {"excellent": 1, "good": 2, "fair": 1, "poor": 6}


def test_draws_and_repeats_stay_separate_and_a_tie_goes_to_the_worse_verdict(evalplane, model):
    votes = {"excellent": ["excellent"] * 2 + ["poor"], "good": ["excellent", "fair", "good"]}

    def by_seed(_prompt, body):
        return verdict(votes[asked(body)[1]["answer"]][body["seed"] // 3 % 100])

    pack = judge_pack(evalplane, ROWS[:2], judge_samples=3, generation={"repeats": 2})
    with JudgeServer(by_seed) as judge:
        run = evalplane.json("run", pack, *model.flags, *judge.flags)
    assert values(run) == {"score": (1 + 0.5) / 2}
    assert len(judge.log) == 2 * 2 * 3
    assert {entry["body"]["temperature"] for entry in judge.log} == {0.7}


@pytest.mark.slow
def test_a_budget_is_shared_by_the_benchmarks_and_a_higher_one_resumes_the_run(evalplane, model):
    rows = {name: [{"prompt": f"Say {name} {n}"} for n in range(20)] for name in ("one", "two")}
    packs = [judge_pack(evalplane, its, name) for name, its in rows.items()]
    with JudgeServer(latency=0.01) as judge:
        flags = [*packs, *model.flags, *judge.flags, "--name", "capped"]
        stopped = evalplane.json("run", *flags, "--set", "budget.calls=15", status=3)
        assert (stopped["status"]["failure"]["reason"], len(judge.log)) == ("BudgetExceeded", 15)
        resumed = evalplane.json("run", *flags, "--set", "budget.calls=40")
    assert resumed["metadata"]["uid"] == stopped["metadata"]["uid"]
    assert [result(resumed, index)["samples"] for index in (0, 1)] == [20, 20]
    assert len(judge.log) == 40


def test_a_benchmark_waits_for_the_part_of_a_budget_that_another_only_holds(evalplane, model):
    packs = [judge_pack(evalplane, [{"prompt": f"Say {name} {n}"} for n in range(6)], name) for name in ("one", "two")]
    with JudgeServer(latency=0.1, sigma=0.01) as judge:
        # There is room for one call at its worst, and for all of them as they turn out.
        limits = ["--set", "budget.tokens=19000", "--set", "judge.maxTokens=10000"]
        run = evalplane.json("run", *packs, *model.flags, *judge.flags, *limits)
    assert ([result(run, index)["samples"] for index in (0, 1)], judge.peak) == ([6, 6], 1)


@pytest.mark.slow
def test_extra_metrics_join_a_rule_scored_benchmark(evalplane, tmp_path):
    (tmp_path / "tone.yaml").write_text(yaml.safe_dump(rubric("acme.tone")))
    (tmp_path / "gate.yaml").write_text("required: [{metric: acme_tone, threshold: 0.9}]")
    extras = ["--set", "benchmarks[0].extraMetrics=[acme/tone, rating]", "-f", "tone.yaml", "--gate", "gate.yaml"]
    with ScriptedServer(adds) as server, JudgeServer() as judge:
        flags = [evalplane.pack(limit=8), "-m", "adder", "--endpoint", server.url, "--revision", "1", *extras]
        skipped = evalplane.json("run", *flags, status=4)
        judged = evalplane.json("run", *flags, *judge.flags)
    assert [each["name"] for each in result(skipped)["skipped"]] == ["acme_tone", "rating"]
    assert "reproducibilityClass" not in result(skipped)
    assert values(judged) == values(skipped) | {"acme_tone": 1, "rating": 10}
    assert 0 < next(iter(values(skipped).values())) < 1
    assert (len(server.log), len(judge.log), judged["status"]["verdict"]) == (8, 16, "Passed")


@pytest.mark.slow
def test_a_win_rate_is_judged_in_both_orders_against_the_baseline(evalplane, tmp_path):
    (tmp_path / "gate.yaml").write_text("required: [{metric: win_rate, threshold: 0.5}]")

    def prefers_long_else_first(_prompt, body):
        data = asked(body)[1]
        return verdict("B" if len(data["answer_b"]) > len(data["answer_a"]) else "A")

    rows = [{"id": word, "prompt": word} for word in ("better", "best", "alike", "worse")]
    longer = {"better": "12345", "best": "123456", "alike": "321", "worse": "1"}
    pack = judge_pack(evalplane, rows, keys=["win_rate"])
    with (
        ScriptedServer(
            lambda _, body: longer[body["messages"][0]["content"]] if body["model"] == "new" else "123"
        ) as s,
        JudgeServer(prefers_long_else_first) as judge,
    ):
        base = evalplane.json(
            "run",
            pack,
            "-m",
            "old",
            "--endpoint",
            s.url,
            *judge.flags,
            "--name",
            "base",
            "--gate",
            "gate.yaml",
            status=4,
        )
        assert can_be_baseline(EvalRun.model_validate(base))
        assert (judge.log, result(base)["samples"], result(base)["skipped"][0]["key"]) == ([], 4, "win_rate")
        run = evalplane.json("run", pack, "-m", "new", "--endpoint", s.url, *judge.flags, "--baseline", "base")
    assert (values(run), len(judge.log)) == ({"win_rate": (1 + 1 + 0.5 + 0) / 4}, 8)
    assert result(run)["version"] == result(base)["version"]


def test_another_provider_registers_under_the_entry_point(evalplane, model):
    settings = "judge={provider: parrot, model: polly, options: {verdict: fair}}"
    run = evalplane.json("run", judge_pack(evalplane, ROWS), *model.flags, "--set", settings)
    assert (values(run), result(run)["judge"]["identity"]) == ({"score": 0.5}, "polly (parrot)")


def test_a_refused_key_names_the_judges_field(evalplane, model):
    with JudgeServer(api_key="other") as judge:
        done = evalplane("run", judge_pack(evalplane, ROWS), *model.flags, *judge.flags, status=3)
    assert "JudgeFailed" in done.stderr
    assert "judge.credentialsRef" in done.stderr
