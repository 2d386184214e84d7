"""`import evalplane`, as a script, a thread, an event loop and a notebook use it."""

import asyncio
import inspect
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import typer
from jupyter_client import KernelManager

import evalplane as package
from evalplane import Client, Fault, InputError, arun, run
from evalplane.api.run import EvalRun
from evalplane.cli.main import app
from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.command import adds
from tests.support.python_example import COLUMNS, GATE, check_example

COUNT = 8


def answer(prompt, body):
    number = int(prompt.split()[1])
    return {"good": str(2 * number), "bad": "-1"}.get(body["model"]) or adds(prompt)


@pytest.fixture
def server():
    with ScriptedServer(answer) as server:
        yield server


@pytest.fixture
def pack(evalplane, as_the_command):
    Path("gate.yaml").write_text(GATE)
    return evalplane.pack(limit=COUNT)


def manifest(server, name, model="good"):
    spec = {"model": {"endpoint": {"url": server.url, "model": model}}, "benchmarks": [{"name": "sums"}]}
    return {"apiVersion": "evalplane.dev/v1alpha1", "kind": "EvalRun", "metadata": {"name": name}, "spec": spec}


def test_every_flag_of_the_command_is_a_keyword():
    command = typer.main.get_command(app).commands["run"]
    flags = {max(each.opts, key=len).lstrip("-").replace("-", "_") for each in command.params}
    for function in (run, arun):
        assert set(inspect.signature(function).parameters) - {"progress", "on_status"} == flags
    assert all(f"\n    {name}: " in inspect.getdoc(run) for name in inspect.signature(run).parameters)


def test_importing_loads_nothing_and_needs_no_site_packages():
    code = (
        "import sys; sys.path.append(sys.argv[1]); import evalplane; print(*(m for m in sys.modules if 'evalp' in m))"
    )
    loaded = subprocess.check_output([sys.executable, "-I", "-S", "-c", code, Path(package.__file__).parents[1]])
    assert sorted(loaded.split()) == [b"evalplane", b"evalplane._moved"]
    assert all(getattr(package, name).__doc__ for name in package.__all__)


def test_the_example_runs_in_a_thread_and_prints_nothing(pack, server, capfd):
    client = Client()
    assert client.submit([manifest(server, "old"), pack]).wait().exit_status == 0
    with ThreadPoolExecutor() as thread:
        keywords = {"endpoint": server.url, "name": "new", "baseline": "old", "gate": "gate.yaml", "junit": "j.xml"}
        result = thread.submit(run, [pack], model="bad", **keywords).result()

    check_example(result, client, COUNT)
    assert "<failure" in Path("j.xml").read_text()
    assert "Change from old" in repr(result) and "Gate: Failed" in str(result)
    assert "<td>0.0%</td>" in result._repr_html_()
    assert "Better in old" in repr(client.compare("old", "new")) and "100.0%" in repr(client.matrix())
    assert [line.split()[0] for line in repr(client.list()).splitlines()] == ["Name", "old", "new"]
    assert client.list(model="good").to_pandas()["value"].tolist() == [1]
    assert client.list(benchmark="other") == []
    assert len(client.list(since=result.run.metadata.creation_timestamp)) == 1
    assert list(client.get("old").samples(failed=True)) == []
    assert capfd.readouterr() == ("", "")


def test_a_dry_run_shows_what_the_keywords_come_to(pack, server):
    fields = {"generation.stop": ["#"], "model.series": "007", "model.step": 3}
    result = run(pack, model="good", endpoint=server.url, limit=2, set=fields, dry_run=True)
    [plan] = result.plans
    assert (plan.benchmarks[0].spec.limit, plan.spec.generation.stop, plan.spec.model.series) == (2, ["#"], "007")
    assert result.exit_status == 0 and "would evaluate" in repr(result)
    assert list(result.to_pandas().columns) == COLUMNS
    as_json = run(pack, model="good", endpoint=server.url, set="cache=false", dry_run=True, output="json")
    assert json.loads(str(as_json))["spec"]["cache"] is False
    assert (Client().list(), server.log) == ([], [])


def test_bad_input_raises(pack, server):
    model = {"model": "good", "endpoint": server.url}
    for call, words in [
        (lambda: run("gsm8", **model), "Did you mean 'gsm8k'"),
        (lambda: run(pack, **model, gate="absent.yaml"), "absent.yaml"),
        (lambda: run(pack, **model, limit=0), "limit"),
        (lambda: run(pack, **model, baseline="absent"), "absent"),
        (lambda: run(pack, **model, output="xml"), "output: write one of"),
        (lambda: Client().get("absent"), "has no run 'absent'"),
        (lambda: Client().submit(pack), "no EvalRun"),
        (lambda: Client().submit(manifest(server, "no-pack")), "sums"),
        (lambda: Client("folder", cluster=True), "Leave one of them out"),
    ]:
        with pytest.raises(InputError, match=words):
            call()


def test_of_several_runs_one_that_broke_has_no_score_and_sets_the_status(pack, server, evalplane):
    broken = manifest(server, "broken")
    broken["spec"]["benchmarks"] = [{"name": "raises"}]
    result = Client().submit([manifest(server, "fine"), broken, pack, evalplane.pack("raises", limit=1)]).wait()
    assert (result.exit_status, result.verdict, result.to_pandas()["run"].tolist()) == (3, None, ["fine"])
    with pytest.raises(Fault, match="the scorer broke"):
        result.raise_for_status()
    with pytest.raises(InputError, match="has 2 runs"):
        _ = result.name


def test_an_evalrun_is_submitted_without_its_defaults(pack, server):
    """Stated, they would replace the GPUs and replicas of the run that model.run names."""
    written = manifest(server, "typed")
    handle = Client().submit([EvalRun.model_validate(written), pack])
    handle.suspend()
    assert handle.wait().run.as_written()["spec"] == written["spec"]


def test_a_submitted_run_outlasts_a_timeout_and_can_be_suspended(pack, server):
    server.set(latency=60)
    handle = Client().submit([manifest(server, "slow"), pack])
    with pytest.raises(TimeoutError, match="slow has not ended"):
        handle.wait(0.01)
    assert Client().get("slow").exit_status == 130 and not handle.done()
    handle.suspend()
    assert handle.wait().run.status.phase == "Suspended"


def test_a_keyboard_interrupt_suspends_the_run(pack, server):
    server.set(latency=60)
    statuses = []

    def interrupt(status):
        statuses.append(status)
        if len(statuses) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            run(pack, model="good", endpoint=server.url, name="n", on_status=interrupt)
    finally:
        signal.signal(signal.SIGINT, before)
    assert statuses[-1].status.phase == Client().get("n").run.status.phase == "Suspended"


def test_a_program_for_the_first_release_still_suspends_its_run_on_a_signal(pack, server):
    from evalplane.local.laptop import Laptop

    from evalplane.api.manifests import Manifests
    from evalplane.api.packs import load_pack
    from evalplane.api.run import EvalRun

    server.set(latency=60)
    benchmark = load_pack(pack)
    given = Manifests(benchmarks={benchmark.metadata.name: (benchmark, pack)})
    laptop, wanted = Laptop(os.environ["EVALPLANE_STORE"]), EvalRun.model_validate(manifest(server, "old"))

    def interrupt(run):
        if run.status.phase == "Running":
            signal.raise_signal(signal.SIGINT)

    assert laptop.run(wanted, given, interrupt).status.phase == "Suspended"


async def test_a_cancelled_run_is_suspended_and_the_same_name_resumes_it(pack, server):
    server.set(latency=60)
    started, keywords = threading.Event(), {"model": "good", "endpoint": server.url, "name": "n"}
    task = asyncio.create_task(arun(pack, **keywords, on_status=lambda _: started.set()))
    assert await asyncio.to_thread(started.wait, 60)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    stopped = Client().get("n").run
    assert stopped.status.phase == "Suspended"
    server.set(latency=0)
    result = await arun(pack, **keywords)
    assert (result.run.metadata.uid, result.scores()[0]["value"]) == (stopped.metadata.uid, 1)


@pytest.mark.slow
def test_the_example_runs_in_a_jupyter_kernel_with_progress_and_a_table(pack, server, tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    common = f"[{str(pack)!r}], endpoint={server.url!r}"
    cells = [
        f"import sys, evalplane; old = await evalplane.arun({common}, model='good', name='old')",
        f"result = evalplane.run({common}, model='bad', name='new', baseline='old', gate='gate.yaml'); result",
        f"assert 'pandas' not in sys.modules; sys.path.append({str(needs.ROOT)!r})",
        f"from tests.support.python_example import check_example; check_example(result, evalplane.Client(), {COUNT})",
    ]
    kernel = KernelManager()
    kernel.start_kernel()
    notebook, outputs = kernel.client(), [[] for _ in cells]
    try:
        notebook.start_channels()
        notebook.wait_for_ready(120)
        for cell, heard in zip(cells, outputs, strict=True):
            reply = notebook.execute_interactive(cell, output_hook=heard.append, timeout=120)["content"]
            assert reply["status"] == "ok", "\n".join(reply["traceback"])
    finally:
        notebook.stop_channels()
        kernel.shutdown_kernel(now=True)

    def shown(cell, kind):
        return [each["content"]["data"]["text/html"] for each in outputs[cell] if each["msg_type"] == kind]

    for cell, name in enumerate(("old", "new")):
        assert any(f"</progress> {name}: " in bar for bar in shown(cell, "update_display_data"))
        assert len(shown(cell, "display_data")) == 1
    [table] = shown(1, "execute_result")
    assert "<table>" in table and "gate failed" in table
    assert [each for heard in outputs for each in heard if each["msg_type"] == "stream"] == []
