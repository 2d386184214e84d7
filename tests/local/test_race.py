"""`evalplane sweep --race`, on served models and on folders that a scripted server stands in for."""

import asyncio
import csv
import lzma
import re
import shutil
import signal
import sys
import time
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest
from aiohttp import web

from evalplane import Client, InputError, run, sweep
from evalplane.sdk.backend import open_backend
from evalplane.testing import ScriptedServer, scripted_server
from tests.support import needs
from tests.support.browser import page_data
from tests.support.checkpoints import write_checkpoint
from tests.support.command import SUPPORT
from tests.support.in_process import invoke, invoke_json
from tests.support.judging import verdict

COUNT = 600
PERCENT_RIGHT = {"poor": 10, "fair": 50, "best": 90}


def number_in(prompt):
    return int(re.search(r"(\d+) =", prompt)[1])


async def answer(prompt, body):
    """A wrong answer comes late. Only the best model is wrong on all of the benchmark `other`."""
    number = number_in(prompt)
    if number % 100 < PERCENT_RIGHT[body["model"]] and not (body["model"] == "best" and "other:" in prompt):
        return str(2 * number)
    await asyncio.sleep(0.02)
    return "-1"


@pytest.fixture
def server():
    with ScriptedServer(answer) as server:
        yield server


@pytest.fixture
def pack(evalplane, as_the_command):
    return evalplane.pack(limit=COUNT)


def asked(server):
    """How often each model was asked each prompt."""
    return Counter((each["body"]["model"], each["body"]["prompt"]) for each in server.log)


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def relay_to(server):
    """The command of a server that answers by its checkpoint's `weights`, and tells `server` of each question."""
    shutil.copy(scripted_server.__file__, ".")
    (script := Path("relay.py")).write_text((SUPPORT / "cluster/relay_server.py").read_text())
    return [sys.executable, str(script.absolute()), "$(MODEL_PATH)", "$(PORT)", server.url]


def flags(models):
    return [word for name in models for word in ("-m", name)]


def test_only_the_winner_is_scored_in_full_until_the_same_sweep_runs_without_a_race(pack, server):
    command = ["sweep", pack, *flags(PERCENT_RIGHT), "--endpoint", server.url, "--name", "sft"]
    shown = invoke(*command, "--race", "--within", "1%")
    assert shown.count("dropped at 100") == 2 and "The best is best, with 90.0%" in shown
    assert "800 of 1,800 answers (44%)" in shown and len(server.log) == 800
    on_page = page_data(open_backend(None, False, None), "groups/sweep/default/sft")["sweep"]
    assert (on_page["best"]["model"], on_page["answersTaken"]) == ("best", 800)
    assert [each.get("droppedAfter") for each in on_page["race"]["entries"]].count(100) == 2
    dropped = next(each for each in Client().list() if each.run.spec.model.name == "fair")
    assert (dropped.run.status.ready.reason, dropped.run.status.results[0].partial) == ("Dropped", True)
    assert len(list(dropped.samples("sums"))) == 100
    (used,) = invoke_json("usage")
    assert (used["skippedByRacing"], used["skippedByEarlyStopping"]) == (3 * COUNT - len(server.log), 0)
    with pytest.raises(InputError, match="cannot be a baseline"):
        run(pack, model="best", endpoint=server.url, baseline=dropped.run.metadata.name)

    assert "3 of 3 checkpoints scored" in invoke(*command)
    assert len(server.log) == len(asked(server)) == 3 * COUNT


@pytest.mark.slow
def test_a_winner_that_fails_the_gate_on_another_benchmark_gives_way_to_the_next(evalplane, pack, server):
    Path("gate.yaml").write_text("{required: [{benchmark: other, threshold: 0.3}], optimize: [{benchmark: sums}]}")
    packs = [evalplane.pack("other", limit=10), pack]
    result = sweep(packs, model=list(PERCENT_RIGHT), endpoint=server.url, gate="gate.yaml", race=True)
    assert (result.best.model, result.verdict, result.exit_status) == ("fair", "Passed", 0)
    entries = {each.model: (each.state, each.problems, each.dropped_for) for each in result.suite.status.race.entries}
    assert entries == {"best": ("Blocked", 600, None), "fair": ("Won", 600, None), "poor": ("Dropped", 100, "fair")}
    assert len(server.log) == len(asked(server)) == 600 + 600 + 100 + 2 * 10


@pytest.mark.slow
def test_a_race_that_is_killed_goes_on_and_asks_nothing_twice(evalplane, pack, server):
    async def until_the_last_round(prompt, body):
        if len(server.log) > 300 and stalling:
            await asyncio.Event().wait()
        return await answer(prompt, body)

    server.answer, stalling = until_the_last_round, True
    command = ["sweep", pack, *flags(PERCENT_RIGHT), "--endpoint", server.url, "--name", "sft", "--race"]
    with evalplane.start(*command) as process:
        until(lambda: len(server.log) > 300)
        process.send_signal(signal.SIGKILL)
    until(lambda: not server.stats()["inside"])
    stalling, server.log = False, server.log[:300]
    race = sweep(pack, model=list(PERCENT_RIGHT), endpoint=server.url, name="sft", race=True).suite.status.race
    assert (race.winner, sorted(each.problems for each in race.entries)) == ("best", [100, 100, 600])
    assert len(server.log) == len(asked(server)) == 800


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"within": "2%"}, "Add --race"),
        ({"race": True, "within": 5}, "such as 1% or 0.01"),
        ({"race": True, "skip_to_newest": True}, "compares all the checkpoints"),
        ({"race": True, "model": [f"step-{step}" for step in range(101)]}, "a race takes 100"),
        ({"race": True, "gate": "latency.yaml", "baseline_model": "poor"}, "cannot be raced on"),
    ],
)
def test_what_cannot_race_is_refused_before_any_question(pack, server, keywords, message):
    Path("latency.yaml").write_text("optimize: [{metric: latency_p95}]")
    with pytest.raises(InputError, match=message):
        sweep(pack, **{"model": ["fair", "best"], "endpoint": server.url} | keywords)
    assert not server.log


@pytest.mark.parametrize("race", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_with_early_passing_the_pick_rests_on_a_whole_score(evalplane, pack, server, race):
    Path("gate.yaml").write_text("{required: [{threshold: 0.2}], earlyPass: true}")
    packs = [evalplane.pack(name, limit=COUNT, metrics=[{"key": "right", "ratio": True}]) for name in ("sums", "more")]
    result = sweep(packs, model=["fair", "best"], endpoint=server.url, gate="gate.yaml", race=race)
    assert (result.best.model, result.best.value, result.exit_status) == ("best", 0.9, 0)
    ranked, other = Client().get(result.best.run).run.status.results
    assert (ranked.partial, other.passed_early) == (None, True) and "(partial)" in repr(result)
    assert [each.verdict for each in result.suite.status.checkpoints] == ["Passed", None if race else "Passed"]
    assert sum(run.status.verdict == "Passed" for run in result.runs) == (1 if race else 2)
    with pytest.raises(InputError, match="cannot be a baseline"):
        run(packs, model="best", endpoint=server.url, baseline=result.best.run)


@pytest.mark.slow
def test_while_watching_each_new_checkpoint_races_the_best_so_far(evalplane, pack, server):
    to_come, server.answer = [(1, 3), (2, 100), (3, 2)], lambda *_: "go"

    on_page = set()

    def train(run=None):
        for suite in open_backend(None, False, None).suites():
            on_page.add((tuple(each.state for each in suite.status.checkpoints), bool(suite.status.best)))
        if to_come and (run is None or (run.status.finished and run.spec.model.step == to_come[0][0] - 1)):
            step, wrong_every = to_come.pop(0)
            Path("new").mkdir()
            Path("new/weights").write_text(str(wrong_every))
            write_checkpoint(Path("new"), step=step, seed=step, steps=3).rename(f"out/checkpoint-{step}")

    Path("out").mkdir()
    train()
    settings = {"model.server.command": relay_to(server)}
    result = sweep(pack, model="out/*", race=True, watch=True, set=settings, on_status=train)
    assert [each.state for each in result.suite.status.checkpoints] == ["Scored", "Scored", "Dropped"]
    assert result.best.model == result.suite.status.race.winner == "checkpoint-2"
    assert len(server.log) == len(asked(server)) == 2 * COUNT + 400
    assert (("Running",), False) in on_page


@pytest.mark.slow
@pytest.mark.parametrize("late", [0, 0.1], ids=["at once", "wrong answers late"])
def test_eighteen_real_models_are_asked_under_a_fifth_of_all_answers(evalplane, late, record_testsuite_property):
    with lzma.open(needs.data("racing/mmlu-pro-correct.csv.xz"), "rt") as file:
        columns = {name: list(map(int, rest)) for name, *rest in list(zip(*csv.reader(file), strict=True))[2:]}
    right = {name: marks for name, marks in columns.items() if sum(marks) < 0.55 * len(marks)}
    total = len(next(iter(right.values())))

    async def as_recorded(prompt, body):
        if right[body["model"]][number := number_in(prompt)]:
            return str(2 * number)
        await asyncio.sleep(late)
        return "-1"

    with ScriptedServer(as_recorded, log_bodies=False) as server:
        arguments = [evalplane.pack(limit=total), *flags(right), "--endpoint", server.url]
        best = evalplane.json("sweep", *arguments, "--race", "--within", "1%")["status"]["best"]
    share = len(server.log) / (len(right) * total)
    record_testsuite_property(f"race of 18, {late=}", f"{len(server.log):,} answers, {share:.1%}, {best['model']}")
    assert len(right) == 18 and share <= 0.18
    assert best["value"] == pytest.approx(sum(right[best["model"]]) / total)
    assert best["value"] >= max(map(sum, right.values())) / total - 0.01


@pytest.mark.slow
def test_whole_weights_get_doubling_rounds_and_a_server_only_for_those(evalplane, pack, server):
    for step, wrong_every in enumerate((2, 10, 11), 1):
        (write_checkpoint(Path(f"out/checkpoint-{step}"), step=step, seed=step) / "weights").write_text(
            str(wrong_every)
        )
    server.answer = lambda *_: "go"
    result = sweep(
        evalplane.pack(limit=2000), model="out/*", race=True, within=0, set={"model.server.command": relay_to(server)}
    )
    assert result.best.model == "checkpoint-3"
    turns = [(model, len(list(its))) for model, its in groupby(each["body"]["model"][-1] for each in server.log)]
    assert [count for step, count in turns if step == "1"] == [400]
    assert len(server.log) == len(asked(server)) == 400 + 2 * 2000 and len(turns) <= 1 + 2 * 4


@pytest.mark.slow
def test_errors_are_no_scores_and_a_failed_run_leaves_the_race(pack, server):
    async def with_errors(prompt, body):
        if body["model"] == "poor" or (body["model"] == "best" and number_in(prompt) % 50 == 0):
            return web.json_response({"error": {"message": "This model's maximum context length is 4096"}}, status=400)
        return await answer(prompt, body)

    server.answer = with_errors
    result = sweep(pack, model=list(PERCENT_RIGHT), endpoint=server.url, race=True, set={"maxErrorRate": 0.05})
    entries = {each.model: each for each in result.suite.status.race.entries}
    assert {name: each.state for name, each in entries.items()} == {"best": "Won", "fair": "Dropped", "poor": "Failed"}
    assert entries["best"].score == pytest.approx(528 / 588) == result.best.value


@pytest.mark.slow
def test_early_stopping_goes_on_from_round_to_round(evalplane, pack, server):
    evalplane.pack(limit=COUNT, metrics=[{"key": "right", "ratio": True}])
    Path("gate.yaml").write_text("{required: [{threshold: 0.58}], earlyStop: true}")
    result = sweep(pack, model=["poor", "fair"], endpoint=server.url, gate="gate.yaml", race=True)
    assert [each.state for each in result.suite.status.race.entries] == ["Blocked", "Blocked"]
    assert result.exit_status == 1 and all(run.status.results[0].partial for run in result.runs)
    taken = page_data(open_backend(None, False, None), f"groups/sweep/default/{result.suite.metadata.name}")["sweep"]
    assert sum(run.status.results[0].samples for run in result.runs) <= taken["answersTaken"] <= len(server.log)


@pytest.mark.slow
def test_a_runner_that_cannot_take_rounds_says_so(evalplane, pack, server):
    with pytest.raises(InputError, match="a part at a time"):
        sweep(evalplane.pack("slow"), model=["poor", "fair"], endpoint=server.url, race=True)
    assert not server.log


@pytest.mark.slow
@pytest.mark.parametrize("benchmark", ["gsm8k", "humaneval"])
def test_a_harness_scores_a_raced_run_as_it_does_a_plain_one(pack, benchmark):
    settings = {"benchmarks": benchmark, "data_dir": needs.data(), "sample": 130}
    with ScriptedServer(gold=str(needs.data("gsm8k/test.jsonl"))) as server:
        raced = sweep(**settings, model=["one", "two"], endpoint=server.url, race=True, within=0)
        assert len(server.log) == len(asked(server)) == sum(each.problems for each in raced.suite.status.race.entries)
        plain = run(**settings, model=raced.best.model, endpoint=server.url)
    assert plain.run.status.results[0].metrics == Client().get(raced.best.run).run.status.results[0].metrics


@pytest.mark.slow
def test_a_round_waits_for_its_judge(pack):
    Path("rows.jsonl").write_text(
        "".join(f'{{"question": "{n} + {n} =", "reference": "{2 * n}"}}\n' for n in range(300))
    )
    Path("judged").mkdir()
    Path("judged/benchmark.yaml").write_text(
        "{name: judged, runner: judge, suites: [rows], data: {path: ../rows.jsonl}, "
        "metrics: [{key: exact_match}, {key: rating}]}"
    )

    async def judge(*_):
        await asyncio.sleep(0.05)
        return verdict(7)

    with ScriptedServer(answer) as server, ScriptedServer(judge) as judges:
        settings = {"judge": {"endpoint": judges.url, "model": "judge"}}
        arguments = {"model": ["poor", "best"], "endpoint": server.url, "race": True, "set": settings}
        race = sweep("judged", **arguments).suite.status.race
        Path("gate.yaml").write_text("optimize: [{metric: rating}]")
        with pytest.raises(InputError, match="rating cannot be raced on"):
            sweep("judged", **arguments, gate="gate.yaml")
    assert [(each.state, each.problems) for each in race.entries] == [("Won", 300), ("Dropped", 100)]
