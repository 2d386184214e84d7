"""MATH-500 beside the stock lm_eval command. `scripts/test full` compares all 500 problems."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalplane.runners.lmeval import load
from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.harness import CAPITALS, capitals, run, workspace
from tests.support.stock import Stock

TASK = "minerva_math500"


def problems():
    needs.module("math_verify")
    with needs.data("math/test.jsonl").open() as lines:
        return {row["problem"]: row for row in map(json.loads, lines)}


def asked(prompt):
    return prompt.rpartition("Problem:\n")[2].removesuffix("\n\nSolution:")


@pytest.mark.slow
def test_the_reference_solutions_get_the_prompts_and_verdicts_of_stock_lm_eval(evalplane, tmp_path):
    rows, stock = problems(), Stock(tmp_path)
    count, verified = (500, 494) if needs.FULL else (40, 40)
    limit = "--limit", count
    with ScriptedServer(lambda prompt, _: rows[asked(prompt)]["solution"]) as server, ThreadPoolExecutor() as threads:
        flags = "--log_samples", "--gen_kwargs", "max_gen_toks=1024", *limit
        beside = threads.submit(stock.run, TASK, server.url, *flags)
        ours = evalplane.json("run", "math", "--endpoint", server.url, "-m", "m", "--data-dir", needs.data(), *limit)
        theirs = beside.result()[TASK]

    keys = ["math_verify,none", "exact_match,none"]
    assert {m["key"]: m["value"] for m in ours["status"]["results"][0]["metrics"]} == {key: theirs[key] for key in keys}
    samples = evalplane.json("samples", ours["metadata"]["name"])
    assert len(samples) == count
    assert {sample["prompt"]: sample["scores"] for sample in samples} == {
        row["arguments"]["gen_args_0"]["arg_0"]: {key: row[key.removesuffix(",none")] for key in keys}
        for row in stock.samples(TASK)
    }
    assert theirs["math_verify,none"] == verified / count


def test_exact_match_needs_the_closing_sentence_and_neither_metric_credits_a_wrong_answer(tmp_path):
    rows = problems()
    closing = "Final Answer: The final answer is ${}$. I hope it is correct.".format
    first, second, third = list(rows)[:3]
    answers = {first: closing(rows[first]["answer"]), second: rows[second]["solution"], third: closing(-12345)}

    evaluation = load(workspace(tmp_path, data_dir=needs.data(), suites=[TASK], limit=3))
    samples, _ = run(evaluation, lambda request: answers[asked(request.prompt)])

    scores = {asked(s.prompt): (s.scores["exact_match,none"], s.scores["math_verify,none"]) for s in samples}
    assert scores == {first: (1, 1), second: (0, 1), third: (0, 0)}


SLOW_SCORER = """
import time
from math_verify.errors import TimeoutException
from math_verify.utils import timeout

@timeout(1)
def compare(answer):
    started = time.thread_time()
    while time.thread_time() < started + 0.1:
        pass
    time.sleep(1.1 if answer == "held up" else 60)

def score(doc, results):
    try:
        compare(results[0])
    except TimeoutException:
        return {"exact_match": 0}
    return {"exact_match": 1}
"""


@pytest.mark.parametrize(("answer", "score"), [("held up", 1), ("stuck", 0)])
def test_a_scorers_time_limit_leaves_out_time_without_the_cpu(tmp_path, answer, score):
    needs.module("math_verify")
    task = "include: task.txt\nprocess_results: !function slow.score"
    files = {"task.txt": capitals()["task.yaml"], "t.yaml": task, "slow.py": SLOW_SCORER, "rows.jsonl": CAPITALS[:1]}

    _, scores = run(load(workspace(tmp_path, files, runs_code=True)), lambda _: answer)

    assert scores == {"exact_match,none": score}
