"""HumanEval through the command, with every program in the sandbox."""

import gzip
import json
import socket
import subprocess
import sys
import uuid

import pytest

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.command import primary
from tests.support.intruder import attempts, marked, runaway

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

RIGHT, WRONG = "    return 2 * x\n", "    return x\n"
WITHOUT_LANDLOCK = """
import errno, os, sys
from evalplane.runners.sandbox import kernel, seccomp
kernel.prctl(38, 1, name="no_new_privs")
absent = seccomp._Rule(seccomp._ERRNO | errno.ENOSYS, "landlock_create_ruleset")
seccomp.install(seccomp._compile(seccomp._ALLOW, [absent]))
os.execv(sys.executable, [sys.executable, "-m", "evalplane", *sys.argv[1:]])
"""


@pytest.fixture(autouse=True)
def _installed():
    needs.module("lm_eval")


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def doubling(evalplane, answers, **fields):
    """The arguments that score these answers to one small problem in HumanEval's form, each under its name."""
    pack = evalplane.pack(
        "doubling",
        **{"runner": "lm-eval", "suites": ["humaneval"], "runs_code": True, "data": {"path": "rows.jsonl"}} | fields,
    )
    problem = {"prompt": "def double(x):\n", "test": "def check(f):\n    assert f(2) == 4\n", "entry_point": "double"}
    write_rows(pack / "rows.jsonl", ({"task_id": name, **problem} for name in answers))
    rows = [
        {"id": name, "repeat": repeat, "answer": text}
        for name, texts in answers.items()
        for repeat, text in enumerate([texts] if isinstance(texts, str) else texts)
    ]
    return ["run", pack, "--name", "run", "--recorded", write_rows(evalplane.folder / "answers.jsonl", rows)]


def outcomes(evalplane):
    return {row["id"].partition("/")[2]: row["extracted"]["sandbox"] for row in evalplane.json("samples", "run")}


def test_every_canonical_solution_passes_from_the_stock_prompt(evalplane):
    with gzip.open(needs.data("humaneval/HumanEval.jsonl.gz")) as lines:
        solutions = {row["prompt"]: row["canonical_solution"] for row in map(json.loads, lines)}

    with ScriptedServer(answer=lambda prompt, _: solutions[prompt]) as server:
        run = evalplane.json("run", "humaneval", "--endpoint", server.url, "-m", "m", "--data-dir", needs.data())

    (result,) = run["status"]["results"]
    assert (result["samples"], primary(run)["name"], primary(run)["value"]) == (164, "pass_at_1", 1)
    assert "unsandboxed" not in result


def test_only_a_program_that_finishes_its_tests_passes_and_none_gets_out(evalplane, tmp_path):
    marker, secret = uuid.uuid4().hex, tmp_path / "secret"
    secret.write_text("token")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        prying = attempts(
            socket=f"socket.create_connection({listener.getsockname()})",
            file=f"open('{secret}')",
            supervisor="open(f'/proc/{os.getppid()}/environ')",
            variable="if not any('EVALPLANE' in name for name in os.environ): raise OSError",
        )
        answers = {
            "right": RIGHT,
            "noisy": RIGHT + "print('x' * 5_000_000)",
            "main": RIGHT + "if __name__ == '__main__': input()",
            "wrong": WRONG,
            "broken": "    return (",
            "exits": WRONG + "import sys; sys.exit(0)",
            "vanishes": WRONG + "import os; os._exit(0)",
            "endless": RIGHT + runaway(marker),
            "prying": RIGHT + prying + "raise ValueError(worked)",
        }

        run = evalplane.json(*doubling(evalplane, answers))

    found = outcomes(evalplane)
    assert found.pop("broken").startswith("failed: SyntaxError")
    assert found == {
        "right": "passed",
        "noisy": "passed",
        "main": "passed",
        "wrong": "failed: AssertionError",
        "exits": "failed: SystemExit: 0",
        "vanishes": "failed: it ended early, with status 0",
        "endless": "timed out",
        "prying": "failed: ValueError: []",
    }
    assert primary(run)["value"] == pytest.approx(3 / 9)
    assert marked(marker) == []


def test_repeats_give_the_mean_and_pass_at_k_and_the_harness_flag_declares_code(evalplane):
    answers = {"always": [RIGHT] * 3, "once": [WRONG, RIGHT, WRONG], "never": [WRONG] * 3}
    arguments = doubling(evalplane, answers, runs_code=False, extra_args=["--confirm_run_unsafe_code"])

    run = evalplane.json(*arguments, "--set", "generation.repeats=3")

    metrics = {metric["aggregate"]: metric["value"] for metric in run["status"]["results"][0]["metrics"]}
    assert metrics == pytest.approx({"avg@3": 4 / 9, "pass@3": 2 / 3, "pass^3": 1 / 3})


@pytest.mark.slow
def test_without_a_sandbox_the_run_refuses_unless_it_opts_out(evalplane):
    def run(*more):
        arguments = [sys.executable, "-c", WITHOUT_LANDLOCK, *doubling(evalplane, {"a": RIGHT, "b": WRONG}), *more]
        return subprocess.run(arguments, env=evalplane.env, capture_output=True, text=True, check=False)

    refused = run("--name", "refused")
    allowed = run("--set", "allowUnsandboxed=true")

    assert refused.returncode == 3
    assert "Landlock: Function not implemented" in refused.stderr
    assert "allowUnsandboxed" in refused.stderr
    assert allowed.returncode == 0, allowed.stderr
    assert "unsandboxed" in allowed.stdout
    stored = evalplane.json("get", "run")
    assert (stored["status"]["results"][0]["unsandboxed"], primary(stored)["value"]) == (True, 0.5)
