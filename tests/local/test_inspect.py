"""The Inspect runner, through the command line."""

import json
import os
import socket
import subprocess

import psutil
import pytest

from evalplane.testing.scripted_server import ScriptedServer, error
from tests.support import scope
from tests.support.cluster.waiting import wait_until
from tests.support.command import adds, primary
from tests.support.judging import result, values
from tests.support.tau2 import Replay

SUMS = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match

@task
def sums():
    return Task([Sample(f"{n} + {n} =", target=str(2 * n), id=n) for n in range(1, 301)], scorer=match(), epochs=2)
"""
STUBBORN = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import solver

@solver
def stubborn():
    async def solve(state, generate):
        try:
            return await generate(state)
        except Exception:
            return state
    return solve

@task
def sums():
    rows = [Sample(f"{'Add. ' * 50}{n} + {n} =", target=str(2 * n), id=n) for n in range(1, 9)]
    return Task(rows, solver=stubborn(), scorer=match(), epochs=2)
"""


@pytest.fixture
def evalplane(evalplane):
    return scope.lend(evalplane, "inspect")


def tau2(agent, customer, replay):
    judge = "--judge", "gpt-4.1", "--judge-endpoint", customer.url
    return "run", "tau2", "-m", "gpt-4.1", "--revision", "1", "--endpoint", agent.url, *judge, *replay.flags


def bodies(log):
    return [json.dumps(entry["body"], sort_keys=True) for entry in log]


def test_the_runner_passes_its_own_tests_in_its_environment(tmp_path):
    done = scope.run_pytest(tmp_path, "tests/inspect_runner", runner="inspect")
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]


@pytest.mark.slow
def test_telecom_replayed_has_the_authors_verdicts_also_after_a_kill_and_then_costs_no_call(evalplane):
    replay = Replay("telecom")
    with ScriptedServer(replay.agent, slots=1, latency=0.05) as agent, ScriptedServer(replay.customer) as customer:
        command = tau2(agent, customer, replay)
        with evalplane.start(*command, "--name", "killed") as process:
            wait_until(lambda: len(agent.log) > 150 or process.poll() is not None, "episodes under way", timeout=300)
            assert process.poll() is None, process.stderr.read()
            children = psutil.Process(process.pid).children(recursive=True)
            for each in (*children, process):
                each.kill()
        psutil.wait_procs(children, timeout=5)
        before = [*agent.log, *customer.log]
        agent.set(slots=1024, latency=0)
        resumed = evalplane.json(*command, "--name", "killed")
        asked = len(agent.log) + len(customer.log)
        again = evalplane.json(*command)
        assert len(agent.log) + len(customer.log) == asked

    # A step is known to be stored once a later one of its episode has been asked for.
    last = {entry["body"]["seed"]: entry for entry in sorted(before, key=lambda entry: entry["arrival"])}
    stored = set(bodies(before)) - set(bodies(last.values()))
    sent = bodies([*agent.log, *customer.log])
    assert len(stored) > 100 and all(sent.count(body) == 1 for body in stored)
    assert primary(resumed)["value"] == 18 / 40 and primary(again) == primary(resumed)
    samples = evalplane.json("samples", "killed")
    assert {sample["id"]: sample["scores"]["accuracy"] for sample in samples} == replay.rewards
    assert all("customer service agent" in sample["prompt"][0]["content"] for sample in samples)
    print(f"{len(stored)} steps stored before the kill, {len(sent) - len(set(sent))} of {len(sent)} asked twice")


@pytest.mark.slow
def test_with_the_agents_server_down_tau2_has_errors_and_no_score(evalplane):
    """An agent that does nothing passes airline's task 0, and Inspect alone scores it so."""
    flags = "--set", "benchmarks[0].extraArgs=[--sample-id=tau2_airline/0,--sample-id=tau2_airline/8]"
    with ScriptedServer(fail_share=1) as agent, ScriptedServer(lambda *_: "Hello.") as customer:
        run = evalplane.json(*tau2(agent, customer, Replay("airline"))[:-2], *flags, status=3)
    assert run["status"]["phase"] == "Failed" and not run["status"].get("results")
    assert agent.log and len(customer.log) == 2
    print(run["status"]["failure"])


@pytest.mark.slow
def test_a_task_file_has_two_answers_for_two_epochs_and_stops_early_at_a_gate(evalplane, tmp_path):
    (tmp_path / "sums.py").write_text(SUMS)
    with ScriptedServer(adds) as good, ScriptedServer(lambda *_: "0", slots=4, latency=0.05) as bad:
        command = "run", f"inspect:{tmp_path / 'sums.py'}", "-m", "m"
        whole = evalplane.json(*command, "--endpoint", good.url, "--limit", "8")
        gate = "--set", "gate={earlyStop: true, required: [{metric: accuracy, threshold: 0.9}]}"
        few = "--set", "benchmarks[0].extraArgs=[--max-samples=8]"
        stopped = evalplane.json(*command, "--endpoint", bad.url, *gate, *few, status=1)

    assert len(set(bodies(good.log))) == result(whole)["samples"] == 16
    assert values(whole) == {"accuracy": 0.75, "accuracy,pass@2": 0.75, "accuracy,pass^2": 0.75}
    assert result(stopped)["partial"] and len(bad.log) < 150


@pytest.mark.slow
def test_the_shell_of_a_new_pack_has_neither_the_models_key_nor_the_network(evalplane):
    evalplane("bench", "new", "shell", "--runner", "inspect")
    evalplane.env["MODEL_KEY"] = "hunter2-hunter2"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        script = f"env; cat /proc/$PPID/environ; echo hello >/dev/tcp/127.0.0.1/{port} || echo refused"
        function = {"name": "bash", "arguments": json.dumps({"command": script})}
        calls = {"content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]}
        with ScriptedServer(
            lambda _, body: "4" if body["messages"][1:] else calls, api_key="hunter2-hunter2"
        ) as server:
            key = "--set", "model.endpoint.credentialsRef=env:MODEL_KEY"
            run = evalplane.json("run", "./shell", "-m", "m", "--endpoint", server.url, *key)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    printed = server.log[-1]["body"]["messages"][-1]["content"]
    assert "PATH=" in printed and "refused" in printed and "hunter2" not in printed
    assert primary(run)["value"] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("form", ["eval", "json"])
def test_a_log_that_inspect_wrote_is_submitted_with_its_samples_and_its_hidden_errors(evalplane, tmp_path, form):
    (tmp_path / "sums.py").write_text(STUBBORN)
    with ScriptedServer(lambda prompt, _: error(400, "No.") if "7 =" in prompt else adds(prompt)) as server:
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LOCAL_BASE_URL": server.url, "LOCAL_API_KEY": "none"}
        command = [scope.python("inspect").with_name("inspect"), "eval", "sums.py", "--model", "openai-api/local/m"]
        subprocess.run([*command, "--log-format", form, "--display", "none"], cwd=tmp_path, env=env, check=True)
    (log,) = (tmp_path / "logs").glob(f"*.{form}")

    evalplane("external", "create", "--name", "sums", "-m", "m", "--run", "strict")
    assert "sums/7 ended in an error" in evalplane("external", "submit", "strict", "--scores", log, status=2).stderr
    evalplane("external", "create", "--name", "sums", "-m", "m", "--run", "lenient", "--set", "maxErrorRate=0.2")
    run = evalplane.json("external", "submit", "lenient", "--scores", log)

    assert (primary(run)["value"], result(run)["errors"], result(run)["harness"]) == (5 / 7, 2, "inspect 0.3.298")
    first = evalplane.json("samples", "lenient")[0]
    assert (first["id"], first["answer"], first["scores"]) == ("sums/1", "2", {"accuracy": 1})
    assert first["prompt"].endswith("Add. 1 + 1 =")
