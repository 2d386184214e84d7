"""The runner and the provider in examples/plugins, as a user runs them."""

import asyncio
import json
import os
import re
import signal
import threading

import pytest

from evalplane.testing.scripted_server import ScriptedServer, error
from tests.support.command import primary
from tests.support.example_plugins import PLUGINS, CohereServer, install, message

PACK = PLUGINS / "calculator"


@pytest.fixture
def evalplane(evalplane, tmp_path):
    evalplane.env["PYTHONPATH"] += os.pathsep + os.pathsep.join(install(tmp_path))
    return evalplane


def factors(text):
    return dict(zip("ab", map(int, re.findall(r"\d+", text)), strict=True))


def uses_the_tool(_prompt, body):
    """It misspells the tool once, and gives a wrong product for 1234."""
    first, *rest = body["messages"]
    if len(rest) == 4:
        return "It is 7" if "1234" in first["content"] else f"It is {rest[-1]['content']}"
    function = {"name": "multiply" if rest else "times", "arguments": json.dumps(factors(first["content"]))}
    return {"tool_calls": [{"id": "1", "type": "function", "function": function}], "finish_reason": "tool_calls"}


def test_a_conversation_with_tools_is_scored_and_no_turn_is_paid_for_twice(evalplane):
    def refuses_one_last_turn(prompt, body):
        return error(400, "No.") if "9871" in prompt and len(body["messages"]) == 5 else uses_the_tool(prompt, body)

    with ScriptedServer(refuses_one_last_turn) as server:
        run = ("run", PACK, "-m", "m", "--endpoint", server.url, "--set", "model.revision=1")
        first = evalplane.json(*run, "--set", "maxErrorRate=0.5")
        assert (primary(first)["value"], len(server.log)) == (pytest.approx(2 / 3), 12)
        server.answer = uses_the_tool
        assert (primary(evalplane.json(*run))["value"], len(server.log)) == (0.75, 13)


def test_the_runner_asks_through_the_provider(evalplane):
    def answer(body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return message(last["content"])
        function = {"name": "multiply", "arguments": json.dumps(factors(last["content"]))}
        return message("Let me see.", [{"id": "1", "type": "function", "function": function}], "TOOL_CALL")

    with CohereServer(answer) as server:
        run = evalplane.json(
            "run", PACK, "-m", "m", "--endpoint", server.url, "--set", "model.endpoint.provider=cohere"
        )
    assert (primary(run)["value"], len(server.log)) == (1, 8)


def test_a_fault_inside_a_conversation_keeps_its_reason(evalplane):
    with ScriptedServer(api_key="another") as server:
        said = evalplane("run", PACK, "-m", "m", "--endpoint", server.url, status=None)
    assert "wants an API key" in said.stdout + said.stderr and "HarnessFailed" not in said.stdout + said.stderr


@pytest.mark.slow
def test_a_stopped_conversation_resumes_from_its_stored_turns(evalplane):
    hanging = threading.Semaphore(0)

    async def hangs_on_the_last_turn(prompt, body):
        if len(body["messages"]) == 5:
            hanging.release()
            await asyncio.Future()
        return uses_the_tool(prompt, body)

    with ScriptedServer(hangs_on_the_last_turn) as server:
        run = ("run", PACK, "-m", "m", "--endpoint", server.url, "--name", "stopped")
        with evalplane.start(*run) as process:
            try:
                assert all(hanging.acquire(timeout=60) for _ in range(4))
            finally:
                process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        server.answer = uses_the_tool
        assert (primary(evalplane.json(*run))["value"], len(server.log)) == (0.75, 16)
