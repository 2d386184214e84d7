"""The evalscope runner against the stock `evalscope` command.

`scripts/test full` compares all of C-Eval, in place of one subject from each of its four categories.
"""

import json

import psutil
import pytest

from evalplane.testing.scripted_server import ScriptedServer, digest
from tests.support import needs, punkt, scope
from tests.support.cluster.waiting import wait_until
from tests.support.command import primary

SUBJECTS = ["computer_network", "marxism", "logic", "accountant"]


def guesses(prompt, _body):
    """In several forms, some of which hold no answer, so that extraction is compared too."""
    form, letter = divmod(digest(prompt) % 20, 4)
    return ["答案：{}", "先想一想。\n答案: {}", "答案：A 不对。\n答案：{}", "选{}", "不知道"][form].format(
        "ABCD"[letter]
    )


def bodies(server):
    """The stock client sets no limit on an answer's length, and asks twice a question that the data holds twice."""
    sent = (entry["body"] for entry in server.log)
    return {json.dumps({k: v for k, v in body.items() if k != "max_tokens"}, sort_keys=True) for body in sent}


def stock_verdicts(folder):
    return {
        f"ceval/{file.stem.removeprefix('ceval_')}/{row['index']}": row["sample_score"]["score"]["value"]["accuracy"]
        for file in folder.glob("outputs/reviews/m/*.jsonl")
        for row in map(json.loads, file.read_text().splitlines())
    }


@pytest.mark.slow
def test_ceval_has_the_stock_requests_and_score_also_after_a_kill(evalplane, tmp_path):
    scope.lend(evalplane)
    subjects, flags = scope.ceval_rows(), []
    if not needs.FULL:
        subjects = {name: subjects[name] for name in SUBJECTS}
        settings = ["--dataset-args", json.dumps({"ceval": {"subset_list": SUBJECTS}})]
        flags = ["--set", f"benchmarks[0].extraArgs={json.dumps(settings)}"]
    total = sum(len(splits["val"]) for splits in subjects.values())

    with (
        ScriptedServer(guesses) as theirs,
        ScriptedServer(guesses) as ours,
        scope.start_stock(tmp_path, "ceval", subjects, theirs.url) as stock,
    ):
        command = "run", "ceval", "--endpoint", ours.url, "-m", "m", "--data-dir", needs.data(), *flags
        whole = evalplane.json(*command, "--name", "whole", "--store", tmp_path / "other")
        our_bodies = bodies(ours)

        ours.set(slots=1, latency=0.2)
        with evalplane.start(*command, "--name", "killed") as process:
            wait_until(lambda: list(evalplane.store.glob("answers/*/*/segments/*.gz")), "stored answers", timeout=120)
            children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
        psutil.wait_procs(children, timeout=2)
        ours.set(slots=1024, latency=0)
        resumed = evalplane.json(*command, "--name", "killed")
        report = scope.stock_report(stock, tmp_path)
        assert our_bodies == bodies(theirs) and len(theirs.log) == total

    (metric,) = report["metrics"]
    assert primary(whole)["value"] == metric["score"] > 0 and metric["num"] == total
    assert primary(whole)["low"] < metric["score"] < primary(whole)["high"]
    assert primary(resumed) == primary(whole)
    assert 0 < resumed["status"]["results"][0]["cached"] < total
    verdicts = {sample["id"]: sample["scores"]["accuracy:mean"] for sample in evalplane.json("samples", "killed")}
    assert verdicts == stock_verdicts(tmp_path)
    print(f"{total} questions: {metric['score']} by both")


def test_the_runner_passes_its_own_tests_in_its_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALPLANE_TEST_PUNKT", str(punkt.archive()))
    done = scope.run_pytest(tmp_path, "tests/evalscope")
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
