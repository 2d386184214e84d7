"""Rows with tools, a simulated user and images, through the command line."""

import asyncio
import base64
import json
import re
import threading
from collections import Counter

import psutil
import pyarrow
import pyarrow.parquet
import pytest

import evalplane as ep
from evalplane.api.images import Image, image_urls
from evalplane.sdk.backend import open_backend
from evalplane.testing import ScriptedServer
from tests.support.agents import PNG, TOOLS, call, clerk
from tests.support.judging import asked, result, values, verdict, write_rows

CLOCK = """
import time, uuid
def find(order: int):
    with open({log!r}, "a") as log:
        log.write(f"{{order}}\\n")
    time.sleep({seconds})
    return uuid.uuid4().hex
"""


def as_clerk(_prompt, body):
    return clerk(body["messages"])


def flags(server):
    return ["-m", "clerk", "--endpoint", server.url, "--revision", "1"]


def finding(folder, lengths, seconds=0):
    """Episodes of so many calls, each of a function whose result is never the same."""
    (folder / "tools.py").write_text(CLOCK.format(log=str(folder / "calls"), seconds=seconds))
    orders = [[100 * row + step for step in range(length)] for row, length in enumerate(lengths)]
    rows = [
        {
            "prompt": ", ".join(f"find {n}" for n in own),
            "expected_tool_calls": [call("find", n) for n in own[row % 2 :]],
        }
        for row, own in enumerate(orders)
    ]
    return [write_rows(folder / "tasks.jsonl", rows), "--tools", "tools.py"]


def test_after_a_kill_no_stored_step_is_taken_again_and_a_repeated_run_makes_no_call(evalplane):
    held, killed = threading.Semaphore(0), threading.Event()

    async def stalls_at_the_third_step(prompt, body):
        if len(body["messages"]) == 5 and not killed.is_set():
            held.release()
            await asyncio.Future()
        return as_clerk(prompt, body)

    with ScriptedServer(stalls_at_the_third_step) as server:
        command = ["run", *finding(evalplane.folder, [3, 3]), *flags(server), "--repeats", 2]
        with evalplane.start(*command, "--name", "first") as process:
            try:
                assert all(held.acquire(timeout=120) for _ in range(4))
            finally:
                for each in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
                    each.kill()
        killed.set()
        server.reset()

        resumed = evalplane.json(*command, "--name", "first")
        assert Counter(len(entry["body"]["messages"]) for entry in server.log) == {5: 4, 7: 4}
        server.reset()
        repeated = evalplane.json(*command)
        assert not server.log

    assert set(Counter((evalplane.folder / "calls").read_text().split()).values()) == {2}
    exact = {"trajectory_exact": 0.5, "trajectory_exact,pass@2": 0.5, "trajectory_exact,pass^2": 0.5}
    assert values(resumed) == values(repeated) == pytest.approx({"tool_call_f1": 0.9} | exact)


def test_a_second_model_plays_the_user_and_the_judge_sees_the_whole_trace(evalplane):
    def second(_prompt, body):
        instructions, *seen = body["messages"]
        if "You play a person" not in instructions["content"]:
            return verdict("excellent")
        return {1: "Where is my parcel?", 3: "find 7"}.get(len(seen), "###STOP###")

    rows = [{"simulated_user": "Your order is 7.", "tools": TOOLS, "tool_results": {"find": "late"}}]
    with ScriptedServer(as_clerk) as server, ScriptedServer(second) as judge:
        command = ["run", write_rows(evalplane.folder / "chats.jsonl", rows), *flags(server), "--rubric", "It is true."]
        run = evalplane.json(*command, "--judge", "second", "--judge-endpoint", judge.url)
        *_, last_turn, grading = (entry["body"] for entry in judge.log)

    assert (values(run), result(run)["judge"]["calls"]) == ({"score": 1}, 4)
    assert [each["content"] for each in last_turn["messages"][2:]] == [
        "Where is my parcel?",
        "Which order?",
        "find 7",
        "It is late.",
    ]
    material = asked(grading)[1]
    assert [each["content"] for each in material["steps_before_answer"]] == ["Which order?", "find 7", None, "late"]
    assert material["steps_before_answer"][2]["tool_calls"][0]["function"]["name"] == "find"
    assert (material["question"], material["answer"]) == ("Where is my parcel?", "It is late.")


@pytest.mark.slow
def test_a_user_that_only_reasons_has_not_ended_the_conversation(evalplane):
    rows = [{"prompt": "Hello.", "simulated_user": "Be brief.", "tools": TOOLS, "expected_tool_calls": []}]
    with ScriptedServer(as_clerk) as server, ScriptedServer(lambda *_: "<think>What now?</think>") as user:
        command = ["run", write_rows(evalplane.folder / "chats.jsonl", rows), *flags(server)]
        status = evalplane.json(*command, "--judge", "second", "--judge-endpoint", user.url, status=3)["status"]
    assert "The simulated user gave no message" in status["failure"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize("dead", ["model", "user"])
def test_a_dead_server_is_never_a_score(evalplane, dead):
    rows = [{"prompt": "Hello.", "simulated_user": "Be brief.", "tools": TOOLS, "expected_tool_calls": []}]
    with ScriptedServer(as_clerk) as server, ScriptedServer(lambda *_: "###STOP###") as user:
        (server if dead == "model" else user).set(fail_share=1, fail_status=400)
        command = ["run", write_rows(evalplane.folder / "chats.jsonl", rows), *flags(server)]
        status = evalplane.json(*command, "--judge", "second", "--judge-endpoint", user.url, status=None)["status"]
    assert "Scripted failure" in status["failure"]["message"] and not status.get("results")


def test_an_image_reaches_the_model_and_the_judge_byte_for_byte_and_is_stored_once(evalplane):
    (evalplane.folder / "box.png").write_bytes(PNG)
    cells = [{"bytes": PNG, "path": None}, {"bytes": None, "path": "box.png"}]
    table = pyarrow.table({"question": ["What is it?", "And this?"], "image": cells})
    pyarrow.parquet.write_table(table, evalplane.folder / "photos.parquet")

    with ScriptedServer(lambda _, body: verdict("good") if body["model"] == "j" else "A box.") as server:
        evalplane("run", "photos.parquet", *flags(server), "--rubric", "It is right.", "--judge", "j", "--name", "seen")
        sent = [url for entry in server.log for url in image_urls(entry["body"]["messages"])]

    assert [base64.b64decode(url.removeprefix("data:image/png;base64,")) for url in sent] == [PNG] * 4
    (stored,) = {url for sample in evalplane.json("samples", "seen") for url in image_urls(sample["prompt"])}
    assert [path.read_bytes() for path in evalplane.store.glob("images/*/files/*")] == [PNG]
    backend = open_backend(str(evalplane.store), False, None)
    assert backend.image(backend.get("seen"), stored.removeprefix("sha256:")) == Image.of(PNG)


@pytest.mark.slow
def test_a_gate_stops_failing_episodes_early_and_a_new_scorer_needs_no_call(evalplane):
    gate = {"required": [{"metric": "trajectory_exact", "threshold": 0.95}], "earlyStop": True}
    with ScriptedServer(as_clerk) as server:
        command = ["run", *finding(evalplane.folder, [2] * 100), *flags(server)]
        stopped = evalplane.json(*command, "--set", f"gate={json.dumps(gate)}", status=1)
        evalplane(*command, "--name", "whole")
        server.reset()
        rescored = evalplane.json("rescore", "whole", "--score", "trajectory_superset")
        assert not server.log
    assert result(stopped)["partial"] and values(rescored)["trajectory_superset"] == 1


@pytest.mark.slow
def test_a_notebooks_functions_are_tools(tmp_path):
    def cancel(order: int, state):
        state["cancelled"] = order
        return "off"

    def done(answer, row, state, trace):
        return state == {"cancelled": 7} and len(trace) == 3

    with ScriptedServer(as_clerk) as server:
        own = {"tools": [cancel], "score": done, "repeats": 3, "pass_at": [2], "store": tmp_path}
        (run,) = ep.run([{"prompt": "cancel 7"}], model="clerk", endpoint=server.url, **own).runs
    found = {metric.aggregate: metric.value for metric in run.status.results[0].metrics}
    assert found == dict.fromkeys(["avg@3", "pass@2", "pass@3", "pass^2", "pass^3"], 1)


@pytest.mark.slow
def test_episodes_with_slow_tools_do_not_wait_for_each_other(evalplane):
    """The first episode's function returns only once all the others have made their last call."""
    command = finding(evalplane.folder, [1, *(1 + row % 5 for row in range(63))])
    total = sum(1 + row % 5 for row in range(63)) + 1
    log = str(evalplane.folder / "calls")
    waiting = f"while order == 0 and len(open({log!r}).readlines()) < {total}: time.sleep(0.05)"
    tools = evalplane.folder / "tools.py"
    tools.write_text(re.sub(r"time\.sleep\(0\)", waiting, tools.read_text()))
    with ScriptedServer(as_clerk, slots=8) as server:
        run = evalplane.json("run", *command, *flags(server), "--set", "benchmarks[0].agent.toolTimeout=1m")
    assert (result(run)["samples"], result(run)["errors"]) == (64, 0)
