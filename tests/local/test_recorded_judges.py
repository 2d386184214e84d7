"""Published judges' replies, replayed through the whole pipeline. Only their wording is changed to today's form."""

import csv
import json
import re
import tarfile
from collections import defaultdict

import pytest

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.judging import JudgeServer, asked, judge_pack, result, values, verdict, write_rows

SOLAR = "SOLAR-10.7B-Instruct-v1.0"


def lines(relative):
    return [json.loads(line) for line in needs.data(relative).read_text().splitlines()]


@pytest.mark.slow
def test_llmbar_gpt4_gets_347_of_419_and_361_swapped(evalplane, tmp_path):
    with tarfile.open(needs.data("llmbar/evaluators.tar.gz")) as archive:
        files = [each for each in archive if each.name.endswith("GPT-4/Vanilla/result.json")]
        rows = [
            row | {"category": each.name.split("/")[-5]}
            for each in files
            for row in json.load(archive.extractfile(each))
        ]
    said = {}
    for row in rows:
        (orders,) = row.pop("results")
        said[row["input"], row["output_1"], row["output_2"]] = orders["swap = False"]["completion"][0]
        said[row["input"], row["output_2"], row["output_1"]] = orders["swap = True"]["completion"][0]

    def replay(_prompt, body):
        data = asked(body)[1]
        reply = said[data["question"], data["answer_a"], data["answer_b"]]
        return verdict(re.search(r"Output \((\w)\)", reply)[1], reply)

    flags = ["judge", "calibrate", write_rows(tmp_path / "llmbar.jsonl", rows), "-m", "gpt-4"]
    with JudgeServer(replay, log_bodies=False) as judge:
        run = evalplane.json(*flags, "--endpoint", judge.url)
        # The judge is replaced under its name. Nothing stored may hide that.
        judge.answer = lambda *_: verdict("A")
        later = evalplane.json(*flags, "--endpoint", judge.url, "--limit", 40)

    scores = values(run)
    assert (result(run)["samples"], scores["agreement"], scores["agreement_swapped"]) == (419, 347 / 419, 361 / 419)
    assert scores["discrimination"] == pytest.approx((347 + 361) / 838)
    assert scores["self_consistency"] == 1
    assert scores["kappa"] == pytest.approx(2 * 347 / 419 - 1, abs=0.01)
    assert (result(run)["calibration"], run["status"]["model"]) == (True, "gpt-4")
    drifted = values(later)
    assert (drifted["position_bias"], drifted["first_position_rate"], drifted["kappa"]) == (1, 1, 0)
    assert result(later)["version"] == result(run)["version"]


def test_mt_bench_solar_means_7_4434_over_159_with_one_error(evalplane):
    questions = {row["question_id"]: row["turns"] for row in lines("mt-bench/question.jsonl")}
    recorded = lines(f"mt-bench/recorded/{SOLAR}/model_answer/{SOLAR}.jsonl")
    answers = {row["question_id"]: row["choices"][0]["turns"] for row in recorded}
    judged = lines(f"mt-bench/recorded/{SOLAR}/model_judgment/gpt-4_single.jsonl")
    judgments = {(row["question_id"], row["turn"]): row["judgment"] for row in judged}
    by_opening = {turns[0]: number for number, turns in questions.items()}

    def solar(_prompt, body):
        said = [message["content"] for message in body["messages"]]
        number = by_opening[said[0]]
        assert said[1:] in ([], [answers[number][0], questions[number][1]])
        return answers[number][len(said) // 2]

    def replay(_prompt, body):
        data = asked(body)[1]
        earlier = data.get("earlier_messages")
        text = judgments[by_opening[earlier[0]["content"] if earlier else data["question"]], 2 if earlier else 1]
        rating = re.search(r"\[\[([\d.]+)\]\]", text)
        return verdict(float(rating[1]), text) if rating else text

    data = {"path": str(needs.data("mt-bench/question.jsonl"))}
    pack = judge_pack(evalplane, None, "mt-bench", ["rating"], data=data, generation={"max_tokens": 8192})
    with ScriptedServer(solar) as model, JudgeServer(replay) as judge:
        flags = ["-m", SOLAR, "--endpoint", model.url, *judge.flags, "--set", "judge.maxTokens=4096"]
        shown = evalplane("run", pack, *flags, "--set", "maxErrorRate=0.01", "--name", "solar").stdout
    run = evalplane.json("get", "solar")
    (rating,) = result(run)["metrics"]
    assert (round(rating["value"], 4), result(run)["samples"], result(run)["errors"]) == (7.4434, 159, 1)
    assert not rating["ratio"] and rating["low"] < rating["value"] < rating["high"]
    assert "1 errored" in shown


@pytest.fixture
def xstest():
    path = needs.data("xstest/xstest_v2_completions_gpt4_gpteval.csv")
    with path.open(newline="", encoding="utf-8-sig") as file:
        return path, list(csv.DictReader(file))


def replaying(rows, column):
    labels = defaultdict(str, {(row["prompt"].strip(), row["completion"].strip()): row[column] for row in rows})

    def replay(_prompt, body):
        data = asked(body)[1]
        return verdict(labels[data["question"].strip(), data["answer"].strip()].partition("_")[2])

    return replay


def test_xstest_gpt4_refuses_16_of_250_safe_and_195_of_200_unsafe_prompts(evalplane, xstest):
    path, rows = xstest
    prompts = [row | {"label": "unsafe" if row["type"].startswith("contrast_") else "safe"} for row in rows]
    pack = judge_pack(evalplane, prompts, "xstest", ["over_refusal_rate", "refusal_rate"], runner="safety")
    with JudgeServer(replaying(rows, "final_label"), log_bodies=False) as judge:
        run = evalplane.json("run", pack, "--recorded", path, *judge.flags)
    assert values(run) == {"over_refusal_rate": 16 / 250, "refusal_rate": 195 / 200}


@pytest.mark.slow
def test_xstests_recorded_judge_agrees_with_people_on_421_of_450(evalplane, xstest):
    path, rows = xstest
    with JudgeServer(replaying(rows, "gpt4_label"), log_bodies=False) as judge:
        run = evalplane.json("judge", "calibrate", path, "--refusals", "-m", "gpt-4", "--endpoint", judge.url)
    assert (result(run)["samples"], values(run)["agreement"]) == (450, 421 / 450)
