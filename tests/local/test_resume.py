"""No answer is paid for twice, and no disturbance changes a score."""

import json
import signal
import subprocess
import threading
import time
from collections import Counter

import psutil
import pytest

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.cluster.waiting import wait_until
from tests.support.command import SCRIPTED, adds, primary
from tests.support.hub import Handler, hub  # noqa: F401

COUNT = 400


def asked(server):
    return Counter(entry["prompts"][0] for entry in server.log)


def start_slowly(evalplane, server, *extra):
    """Start a run, and return its command and its process once a quarter of the answers are in."""
    server.set(slots=4, latency=0.04)
    arguments = ("run", evalplane.pack(limit=COUNT), "-m", "m", "--endpoint", server.url, "--name", "n", *extra)
    process = evalplane.start(*arguments)
    wait_until(lambda: server.stats()["answered"] > COUNT / 4, "a quarter of the answers")
    return arguments, process


def assert_undisturbed(evalplane, run):
    assert primary(run)["value"] == 0.75
    ids = [sample["id"] for sample in evalplane.json("samples", run["metadata"]["name"])]
    assert ids == [f"sums/{index}" for index in range(COUNT)]


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def server():
    with ScriptedServer(adds) as server:
        yield server


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])
def test_a_stopped_command_leaves_no_process_or_folder_and_resumes(evalplane, server, number, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    evalplane.env["TMPDIR"] = str(temporary)
    arguments, process = start_slowly(evalplane, server)
    assert list(temporary.iterdir())
    wait_until(lambda: list(evalplane.store.glob("answers/*/*/segments/*.gz")), "stored answers")
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    _, stderr = process.communicate()
    wait_until(lambda: all(map(gone, children)), "the children to end")
    assert not list(temporary.iterdir())
    if number == signal.SIGINT:
        assert (process.returncode, "--name n" in stderr) == (130, True)
    stopped = evalplane.json("get", "n")
    assert (stopped["status"]["phase"], stopped["status"]["results"]) == ("Suspended", [])
    assert "differs from this one in the benchmark sums" in evalplane(*arguments, "--limit", 3, status=2).stderr

    server.reset()
    server.set(latency=0)
    run = evalplane.json(*arguments)
    assert run["metadata"]["uid"] == stopped["metadata"]["uid"]
    assert 0 < run["status"]["results"][0]["cached"] == COUNT - len(server.log)
    assert_undisturbed(evalplane, run)


@pytest.mark.slow
def test_a_killed_runner_is_replaced_and_a_second_command_is_kept_off(evalplane, server):
    arguments, process = start_slowly(evalplane, server)
    (runner,) = (child for child in psutil.Process(process.pid).children() if "evalplane.runners" in child.cmdline())
    runner.suspend()
    assert "Another command is running 'n'" in evalplane(*arguments, status=2).stderr
    runner.kill()
    process.communicate()
    assert_undisturbed(evalplane, evalplane.json("get", "n"))


@pytest.mark.slow
def test_a_flaky_server_changes_no_score(evalplane, server):
    server.set(fail_share=0.2, cut_share=0.05, hang_share=0.01)
    model = ("-m", "m", "--endpoint", server.url, "--set", "model.requestTimeout=2s")
    assert_undisturbed(evalplane, evalplane.json("run", evalplane.pack(limit=COUNT), *model))


@pytest.mark.slow
def test_answers_are_shared_only_by_runs_of_a_known_revision(evalplane, server):
    def calls(*extra, model=("-m", "m", "--endpoint", server.url)):
        server.reset()
        assert primary(evalplane.json("run", evalplane.pack(), *model, *extra))["value"] == 0.75
        return len(server.log)

    assert calls("--name", "anonymous") == 20
    assert calls("--name", "anonymous") == 20
    assert calls(model=("-m", "run:anonymous")) == 0
    assert calls("--revision", "r1") == 20
    assert calls("--revision", "r1", "--name", "again") == 0
    assert calls("--revision", "r1", "--set", "cache=false") == 20
    assert calls("--revision", "r2") == 20
    assert calls("--revision", "r1", "--set", "generation.repeats=3") == 40
    assert all(sample["cached"] and "latencyMs" not in sample for sample in evalplane.json("samples", "again"))


def test_a_prompt_that_comes_twice_is_asked_once(evalplane, server):
    run = evalplane.json("run", evalplane.pack("twins", limit=600), "-m", "m", "--endpoint", server.url)
    assert run["status"]["results"][0]["samples"] == 600
    assert list(asked(server).values()) == [1] * 300


def test_replicas_serve_every_benchmark_and_a_cached_run_starts_none(evalplane, tmp_path):
    (weights := tmp_path / "checkpoint").mkdir()

    def run(content):
        (weights / "model.safetensors").write_text(content)
        served = ("-m", weights, "--replicas", 2, "--set", f"model.server.command={SCRIPTED}")
        done = evalplane.json("run", evalplane.pack("one"), evalplane.pack("two"), *served)
        logs = evalplane.json("logs", done["metadata"]["name"])
        return [result["cached"] for result in done["status"]["results"]], sorted(n for n in logs if "server" in n)

    assert run("step 1") == ([0, 0], ["server-0", "server-1"])
    assert run("step 1") == ([20, 20], [])
    assert run("step 2") == ([0, 0], ["server-0", "server-1"])


def test_the_server_is_stopped_while_scoring_goes_on(evalplane, tmp_path):
    (tmp_path / "weights.gguf").write_text("weights")
    evalplane.env["SUMS_SCORING_SECONDS"] = "600"
    served = ("-m", "weights.gguf", "--name", "n", "--set", f"model.server.command={SCRIPTED}")
    with evalplane.start("run", evalplane.pack("slow"), *served) as process:
        try:
            next(line for line in process.stderr if "is being scored" in line)
            commands = [" ".join(child.cmdline()) for child in psutil.Process(process.pid).children()]
        finally:
            process.terminate()
    assert any("evalplane.runners" in command for command in commands)
    assert not any("scripted_server" in command for command in commands)


def test_a_killed_command_leaves_no_folder_of_its_server(evalplane, tmp_path):
    (tmp_path / "weights.gguf").write_text("weights")
    (temporary := tmp_path / "temporary").mkdir()
    evalplane.env["TMPDIR"] = str(temporary)
    command = ["sh", "-c", f"touch {tmp_path}/started; sleep 600"]
    served = ("-m", "weights.gguf", "--set", f"model.server.command={command}")
    with evalplane.start("run", evalplane.pack(), *served) as process:
        try:
            wait_until((tmp_path / "started").exists, "the server to start")
            assert len(list(temporary.iterdir())) == 2
        finally:
            process.kill()
    wait_until(lambda: not list(temporary.iterdir()), "the folders to go")


@pytest.fixture
def small_disk(evalplane):
    evalplane.store.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", evalplane.store], check=False).returncode:
        needs.missing("mounting a small disk needs root")
    yield evalplane.store
    subprocess.run(["umount", "--lazy", evalplane.store], check=True)


@pytest.mark.slow
def test_a_full_disk_fails_the_run_clearly_and_corrupts_nothing(evalplane, server, small_disk):
    arguments, process = start_slowly(evalplane, server)
    with (small_disk / "ballast").open("wb", buffering=0) as ballast:
        while process.poll() is None:  # Whatever space the store frees is taken too.
            try:
                ballast.write(bytes(2**20))
            except OSError:
                time.sleep(0.01)
    assert process.returncode == 3
    assert "No space left on device" in process.communicate()[1]
    (small_disk / "ballast").unlink()
    run = evalplane.json(*arguments)
    assert run["status"]["results"][0]["cached"] > 0
    assert_undisturbed(evalplane, run)


def test_ctrl_c_does_not_wait_for_a_download_of_weights(evalplane, hub, tmp_path):  # noqa: F811
    downloading, released = threading.Event(), threading.Event()

    class Stalling(Handler):
        def answer(self, **route):
            if (self.command, route["verb"]) == ("GET", "resolve"):
                downloading.set()
                released.wait()
            return super().answer(**route)

    hub.RequestHandlerClass = Stalling
    hub.push("acme/llm", {"model.gguf": "weights"})
    evalplane.env |= {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_DOWNLOAD_TIMEOUT": "600"}
    command = [*SCRIPTED, "$(MODEL_PATH)"]
    with evalplane.start("run", evalplane.pack(), "-m", "acme/llm", "--set", f"model.server.command={command}") as run:
        try:
            wait_until(downloading.is_set, "the download to begin")
            run.send_signal(signal.SIGINT)
            assert run.wait(30) == 130
        finally:
            released.set()
            run.kill()


def test_a_resumed_run_keeps_no_score_of_answers_that_were_recorded_anew(evalplane, tmp_path):
    def run(answer, suites, status):
        rows = (json.dumps({"id": f"{suite}/0", "answer": answer}) for suite in suites)
        (tmp_path / "said.jsonl").write_text("\n".join(rows))
        packs = (evalplane.pack("one", limit=1), evalplane.pack("two", limit=1))
        return evalplane.json("run", *packs, "--recorded", "said.jsonl", "--name", "n", status=status)

    assert primary(run("0", ["one"], 3))["value"] == 1
    again = run("7", ["one", "two"], 0)
    assert [primary(again, index)["value"] for index in (0, 1)] == [0, 0]
