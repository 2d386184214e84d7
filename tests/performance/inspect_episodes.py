"""How busy a server is kept by an Inspect task's episodes, through evalplane and under Inspect alone."""

import json
import os
import re
from statistics import median

from evalplane.testing.scripted_server import ScriptedServer, utilisation
from tests.performance.figures import Figure, at_least, at_most
from tests.performance.processes import timed
from tests.support import scope
from tests.support.command import primary

EPISODES, SLOTS, LATENCY, TOOL_SECONDS = 64, 16, 0.5, 1
TURNS = 3
TASK = f"""
import asyncio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool

@tool
def wait():
    async def execute():
        "Wait for the warehouse."
        await asyncio.sleep({TOOL_SECONDS})
        return "Not yet."
    return execute

@task
def episodes():
    rows = [Sample(f"{{n}}: wait {{1 + n * 7 % 8}} times.", target="Done", id=n) for n in range(1, {EPISODES + 1})]
    return Task(rows, solver=[use_tools(wait()), generate()], scorer=includes())
"""


def waits(prompt, body):
    step = sum(message["role"] == "tool" for message in body["messages"])
    if step == int(re.search(r"wait (\d+)", prompt)[1]):
        return "Done."
    call = {"id": f"call-{step}", "type": "function", "function": {"name": "wait", "arguments": "{}"}}
    return {"content": None, "tool_calls": [call], "finish_reason": "tool_calls"}


def measure(bench):
    folder = bench.folder()
    (task := folder / "episodes.py").write_text(TASK)
    theirs = [scope.python("inspect").with_name("inspect"), "eval", task.name, "--model", "openai-api/local/m"]
    with ScriptedServer(waits, slots=SLOTS, latency=LATENCY, sigma=0) as server:
        ours = "run", f"inspect:{task}", "-m", "m", "--revision", "1", "--endpoint", server.url
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LOCAL_BASE_URL": server.url, "LOCAL_API_KEY": "none"}

        def busy():
            log = server.log
            server.reset()
            assert len({json.dumps(entry["body"]["messages"]) for entry in log}) == len(log) == EPISODES * 5.5
            # To the last answer, so that a run which leaves its longest episodes for the end pays for it.
            return 100 * utilisation(log, SLOTS, end=max(entry["finish"] for entry in log))

        def alone(*flags):
            timed([*theirs, "--display", "none", *flags], folder, env)
            return busy()

        own, default, tuned = [], [], []
        for _ in range(TURNS):
            evalplane = scope.lend(bench.evalplane(), "inspect")
            assert primary(evalplane.json(*ours))["value"] == 1
            own.append(busy())
            default.append(alone())
            tuned.append(alone("--max-connections", EPISODES))
        assert primary(evalplane.json(*ours))["value"] == 1
        again = len(server.log)

    for name, other in ("with its defaults", default), (f"with {EPISODES} connections", tuned):
        detail = f"{median(own):.1f}% against {median(other):.1f}% of {SLOTS} slots, medians of {TURNS}"
        yield Figure(
            f"Slots kept busy by episodes, against Inspect {name}", median(own) / median(other), at_least(1), detail
        )
    yield Figure("Calls of a repeated Inspect task", again, at_most(0), unit="")
