"""From a production log to a run, and from its hard cases to a regression set."""

import csv
import io
import subprocess
from pathlib import Path

import pytest

import evalplane as ep
from evalplane.api.errors import InputError
from evalplane.data.logs.conversations import LOG_COLUMNS, conversations
from evalplane.data.rows import read_table
from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.in_process import invoke, invoke_json
from tests.support.judging import JudgeServer, asked, result, values, verdict, write_rows
from tests.support.spans import ORDER, WEATHER, reply


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path / "store"))


def call(messages, **columns):
    return {"request": {"messages": messages[:-1]}, "response": {"choices": [{"message": messages[-1]}]}} | columns


def by_evidence(_prompt, body):
    """A judge for which an answer is good if a tool's result came before it."""
    return verdict("excellent" if asked(body)[1].get("steps_before_answer") == WEATHER[2:4] else "poor")


def test_a_log_is_graded_and_its_hard_cases_become_tests():
    failed = {"request": {"messages": [{"role": "user", "content": "Hi"}]}, "response": None, "error": "timeout"}
    write_rows(Path("log.jsonl"), [call(WEATHER[:3]), call(ORDER, thumbs="down"), call(WEATHER, thumbs="up"), failed])
    with JudgeServer(by_evidence) as judge:
        run = invoke_json("run", "--recorded", "log.jsonl", "--rubric", "Rests on facts", *judge.flags, "--name", "p")
    assert (values(run), result(run)["errors"]) == ({"score": 0.625}, 1)
    samples = {sample.answer: sample for sample in ep.Client().get("p").samples()}
    assert (samples["Yes."].trace, samples["Yes."].columns) == (WEATHER, {"thumbs": "up"})
    assert "timeout" in samples[None].error.message

    hard = ("samples", "p", "--where", 'score<0.5 or thumbs=="down" or error', "--sort", "score")
    listed = list(csv.DictReader(io.StringIO(invoke(*hard, "-o", "csv"))))
    assert [(row["question"], row["score"], row["thumbs"]) for row in listed] == [
        *(("Where is my order?", "0.25", "down"), ("Hi", "", ""))
    ]
    invoke(*hard, "--append-to", "regression.csv")
    assert ep.Client().get("p").samples(sort="-score").append_to("regression.csv") == (1, 2)
    with ScriptedServer(lambda *_: "Here") as server:
        again = invoke_json("run", "regression.csv", "-m", "new", "--endpoint", server.url, "--score", "regex:Here")
    sent = sorted((entry["body"]["messages"] for entry in server.log), key=str)
    assert (sent, values(again)) == ([WEATHER[:2], failed["request"]["messages"], ORDER[:1]], {"regex": 1})


@pytest.mark.slow
def test_spans_of_the_real_instrumentation_libraries_load(tmp_path):
    if not (python := needs.TOOLS / "tracing/venv/bin/python").exists():
        needs.missing("the instrumentation libraries are not installed: run scripts/test full")
    with ScriptedServer(reply) as server:
        subprocess.run([python, needs.ROOT / "tests/support/traced_app.py", server.url, tmp_path], check=True, env={})
    hidden = {
        "genai-hidden": "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
        "openinference-hidden": "OPENINFERENCE_HIDE_INPUTS",
        "openinference-redacted": "OPENINFERENCE_HIDE_OUTPUT_TEXT",
    }
    for form in ("otlp", "console"):
        for name in ("genai", "openinference", "openinference-anthropic"):
            rows = conversations(read_table(Path(f"{name}.{form}.json"), keep_whole=LOG_COLUMNS)).rows
            assert [(row["trace"], row.get("thumbs")) for row in rows] == [(WEATHER, None), (ORDER, "down")]
        for name, setting in hidden.items():
            with pytest.raises(InputError, match=setting):
                ep.run(recorded=f"{name}.{form}.json")
    assert values(invoke_json("run", "--recorded", "genai.otlp.json")) == {"answered": 1}
    Path("asked.csv").write_text("question,expected\nWhere is my order?,Here\nIs it raining in Oslo?,Yes\n")
    assert values(invoke_json("run", "asked.csv", "--recorded", "openinference.otlp.json"))["exact_match"] == 0.5
