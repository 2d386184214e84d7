"""evalscope's suites that ask a judge or take turns, through the command line."""

import json

import pytest

from evalplane.testing import ScriptedServer
from tests.support import scope
from tests.support.judging import result, values, write_rows

pytestmark = pytest.mark.slow


def pack(evalplane, suite, rows):
    folder = scope.lend(evalplane).pack("own", runner="evalscope", suites=[suite], data={"path": "rows.jsonl"})
    write_rows(folder / "rows.jsonl", rows)
    return folder


def test_mt_bench_takes_two_turns_is_judged_on_both_and_is_paid_for_once(evalplane):
    rows = [{"prompt_id": n, "category": "writing", "prompt": [f"Write {n}.", "Again."]} for n in range(3)]

    def writes(_prompt, body):
        return f"<think>Hm.</think>Draft after {len(body['messages'])}"

    def rates(prompt, _body):
        return json.dumps({"explanation": "So.", "score": 8 if "Draft after 3" in prompt else 4})

    with ScriptedServer(answer=writes) as model, ScriptedServer(answer=rates) as judge:
        flags = ["run", pack(evalplane, "mt_bench", rows), "-m", "m", "--endpoint", model.url, "--revision", "1"]
        assert "give --judge" in evalplane(*flags, status=2).stderr
        flags += ["--judge", "j", "--judge-endpoint", judge.url]
        first, again = evalplane.json(*flags, "--name", "one"), evalplane.json(*flags)
        assert [server.stats()["answered"] for server in (model, judge)] == [6, 6]

    assert values(first) == values(again)
    assert sorted(values(first).values()) == [4, 6, 8]
    sample = evalplane.json("samples", "one")[0]
    assert [turn["content"] for turn in sample["trace"]] == ["Draft after 1", "Again.", "Draft after 3"]
    assert len(sample["judgments"]) == 2


def test_recorded_answers_are_judged_and_an_unreadable_verdict_is_no_score(evalplane):
    rows = [{"problem": f"Question {n}?", "answer": "yes", "metadata": "{}"} for n in range(4)]
    answers = write_rows(evalplane.folder / "answers.jsonl", [{"output": f"Reply {n}"} for n in range(4)])

    def grades(prompt, _body):
        return "Who knows?" if "Reply 3" in prompt else json.dumps({"verdict": "A" if "Reply 0" in prompt else "B"})

    with ScriptedServer(answer=grades) as judge:
        flags = ["--recorded", answers, "--judge", "j", "--judge-endpoint", judge.url, "--set", "maxErrorRate=0.3"]
        run = evalplane.json("run", pack(evalplane, "simple_qa", rows), *flags, "--name", "one")

    assert (result(run)["errors"], next(iter(values(run).values()))) == (1, 0.3333)
    assert evalplane.json("samples", "one")[3]["error"]["reason"] == "VerdictUnreadable"
