import asyncio
import contextlib
import os
import sys
import time
import venv

import httpx
import psutil
import pytest

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.local.servers import LocalServers
from evalplane.planning import restarts
from evalplane.serving import engines
from evalplane.serving.engines import choose_engine
from evalplane.serving.identity import identify
from evalplane.testing import scripted_server
from tests.support import small_model
from tests.support.model_plans import plan_for, write_files

KEY = "the-key-of-this-run"
SCRIPTED = [sys.executable, scripted_server.__file__, "--port", "$(PORT)", "--served-model-name", "$(MODEL_NAME)"]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(restarts, "FIRST_PAUSE_SECONDS", 0.01)


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return write_files(tmp_path / "weights", {"model.bin": "first"})


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """Puts an nvidia-smi on PATH that lists so many GPUs."""

    def pretend(count):
        program = write_files(tmp_path / "bin", {"nvidia-smi": f"#!/bin/sh\necho {' '.join(map(str, range(count)))}"})
        (program / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(program), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return pretend


class Serving:
    def __init__(self, folder, env=None, **model):
        plan = plan_for(**model)
        plan = plan.model_copy(update={"engine": choose_engine(plan.model)})
        self.changes = asyncio.Queue()
        self.log = lambda index: folder / f"server-{index}.log"
        self.servers = LocalServers(
            plan, identify(plan), key=KEY, credential=None, log=self.log, on_change=self.changes.put_nowait, env=env
        )

    async def __aenter__(self):
        self._before = set(psutil.Process().children(recursive=True))
        self.task = asyncio.create_task(self.servers.serve())
        return self

    async def __aexit__(self, *_):
        self.task.cancel()
        with contextlib.suppress(asyncio.CancelledError, Fault):
            await self.task
        assert set(psutil.Process().children(recursive=True)) <= self._before

    async def ready(self, count):
        """The URLs, when next there are so many."""
        while True:
            change = asyncio.create_task(self.changes.get())
            await asyncio.wait([change, self.task], return_when=asyncio.FIRST_COMPLETED)
            if self.task.done():
                await self.task
            if len(urls := await change) == count:
                return urls

    async def fault(self):
        with pytest.raises(Fault) as caught:
            await self.task
        return caught.value


async def ask(url, key=KEY, **body):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=120) as client:
        return await client.post(f"{url}/completions", json={"model": "model", "prompt": "Hello", **body})


def shell(script, **server):
    return {"command": ["/bin/sh", "-c", script, "sh", *SCRIPTED], **server}


async def test_replicas_get_their_own_ports_and_gpus_and_count_their_time(tmp_path, weights, gpus, monkeypatch):
    gpus(8)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    started, server = time.monotonic(), shell('echo $CUDA_VISIBLE_DEVICES; exec "$@"')
    async with Serving(tmp_path, source=str(weights), replicas=2, gpus=2, server=server) as serving:
        await serving.ready(1)
        urls, both_ready = await serving.ready(2), time.monotonic()
        assert len(set(urls)) == 2
        assert [(await ask(url)).status_code for url in urls] == [200, 200]
        assert (await ask(urls[0], key="a guess")).status_code == 401
        served = time.monotonic() - both_ready
    assert [serving.log(index).read_text().split()[0] for index in (0, 1)] == ["4,5", "6,7"]
    assert 4 * served < serving.servers.gpu_seconds < 4 * (time.monotonic() - started)
    assert serving.servers.gpu_seconds == serving.servers.gpu_seconds
    assert [len(serving.changes.get_nowait()) for _ in range(2)] == [1, 0]


async def test_a_replica_that_exits_0_is_replaced_a_bounded_number_of_times(tmp_path, weights):
    server = {"command": SCRIPTED, "args": ["--exit-after", "1"], "maxRestarts": 1}
    async with Serving(tmp_path, source=str(weights), server=server) as serving:
        for _ in range(2):
            (url,) = await serving.ready(1)
            with contextlib.suppress(httpx.TransportError):
                await ask(url)
        fault = await serving.fault()
    assert fault.reason == Reason.MODEL_CRASHED
    assert "exited with code 0" in fault.message
    assert serving.servers.gpu_seconds == 0


async def test_the_others_go_on_when_one_replica_is_lost_for_good(tmp_path, weights, caplog):
    server = shell(f'mkdir {tmp_path}/first || exit 1; exec "$@"')
    async with Serving(tmp_path, source=str(weights), replicas=2, server=server) as serving:
        (url,) = await serving.ready(1)
        while "Going on without a replica" not in caplog.text:
            await asyncio.sleep(0.01)
        assert (await ask(url)).status_code == 200


@pytest.mark.parametrize(
    ("script", "reason", "starts"),
    [
        ("echo CUDA out of memory; exit 1", Reason.OUT_OF_MEMORY, 1),
        ("echo not a checkpoint; exit 1", Reason.MODEL_LOAD_FAILED, 1),
        ("echo Address already in use; exit 1", Reason.MODEL_LOAD_FAILED, 4),
        ("exec sleep 600", Reason.MODEL_LOAD_TIMEOUT, 1),
    ],
)
async def test_only_a_fault_that_may_pass_is_retried(tmp_path, weights, script, reason, starts):
    server = shell(f"echo started with $(API_KEY); {script}", loadTimeout="1s" if "sleep" in script else "1m")
    async with Serving(tmp_path, source=str(weights), server=server) as serving:
        fault = await serving.fault()
    assert fault.reason == reason
    assert "started with [redacted]" in fault.message
    assert serving.log(0).read_text().count("started") == starts


async def test_weights_overwritten_during_the_load_answer_nothing(tmp_path, weights):
    server = shell('echo second > $(MODEL_PATH)/model.bin; exec "$@"')
    async with Serving(tmp_path, source=str(weights), server=server) as serving:
        assert (await serving.fault()).reason == Reason.WEIGHTS_CHANGED
    assert serving.changes.empty()


async def test_s3_weights_are_fetched_with_the_runs_own_credentials(tmp_path, weights, bucket, monkeypatch):
    for name, value in (bucket.env | {"AWS_SECRET_ACCESS_KEY": "the-machines-own"}).items():
        monkeypatch.setenv(name, value)
    bucket.store().put("sft/model.bin", b"from the bucket")
    server = shell('cat $(MODEL_PATH)/model.bin; exec "$@"')
    async with Serving(tmp_path, bucket.env, source=f"{bucket.url}/sft", server=server) as serving:
        await serving.ready(1)
    assert serving.log(0).read_text().startswith("from the bucket")


async def test_a_command_that_is_not_there_is_bad_input(tmp_path, weights):
    async with Serving(tmp_path, source=str(weights), server={"command": ["no-such-server"]}) as serving:
        assert "spec.model.server.command: cannot run no-such-server" in (await serving.fault()).message


@pytest.mark.slow
async def test_a_hub_model_is_served_on_the_cpu_at_its_commit(tmp_path):
    small_model.folder()
    async with Serving(tmp_path, source=f"hf://{small_model.NAME}", gpus=0) as serving:
        (url,) = await serving.ready(1)
        reply = await ask(url, prompt="The capital of France is", max_tokens=1, temperature=0)
    assert reply.json()["choices"][0]["text"] == " Paris"


@pytest.mark.parametrize(
    ("installed", "present", "model", "outcome"),
    [
        ("vllm torch transformers", 2, {"gpus": 2}, "vllm 1.0"),
        ("vllm torch transformers", 2, {"gpus": 0}, "transformers 1.0 on the CPU"),
        ("vllm torch transformers", 0, {"gpus": 2}, "transformers 1.0 on the CPU"),
        ("torch transformers", 2, {}, "transformers 1.0 on the CPU"),
        ("", 0, {"server": {"image": "llama.cpp", "command": ["llama-server"]}}, "command"),
        ("vllm torch transformers", 0, {"server": {"engine": "vllm"}}, "vllm 1.0"),
    ],
)
def test_the_engine_suits_the_machine(gpus, monkeypatch, installed, present, model, outcome):
    gpus(present)
    monkeypatch.setattr(engines, "_version", dict.fromkeys(installed.split(), "1.0").get)
    assert choose_engine(plan_for(source="hf://acme/llm", **model).model) == outcome


@pytest.mark.parametrize(
    ("installed", "present", "model", "words"),
    [
        ("vllm", 2, {"gpus": 2, "replicas": 2}, "need 4, and this machine shows 2"),
        ("", 1, {}, "the gpu extra"),
        ("", 0, {}, "the cpu extra"),
        ("torch transformers", 0, {"adapter": "hf://acme/lora"}, "the cpu extra"),
        ("vllm", 1, {"adapter": "pvc://tuning/lora"}, "pvc://tuning exists only on a cluster"),
        ("vllm", 1, {"server": {"image": "llama.cpp"}}, "only a cluster runs images"),
        ("vllm", 0, {"gpus": 0, "server": {"engine": "vllm"}}, "is no CPU build"),
    ],
)
def test_what_the_machine_cannot_serve_is_refused_with_the_fix(gpus, monkeypatch, installed, present, model, words):
    gpus(present)
    monkeypatch.setattr(engines, "_version", dict.fromkeys(installed.split(), "1.0").get)
    with pytest.raises(InputError, match=words):
        choose_engine(plan_for(source="hf://acme/llm", **model).model)


@pytest.fixture
def other_vllm(tmp_path, monkeypatch):
    """Makes an environment of its own whose vLLM has the given version. Ours has none, nor has PATH a GPU."""
    monkeypatch.setattr(engines, "_version", {}.get)
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    for name in (engines.VLLM_PYTHON, "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)

    def install(version):
        venv.create(tmp_path / "env", symlinks=True)
        (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
        write_files(packages, {"vllm-1.dist-info/METADATA": f"Name: vllm\nVersion: {version}\n"})
        (write_files(tmp_path / "env/bin", {"vllm": ""}) / "vllm").chmod(0o755)
        return tmp_path / "env/bin"

    return install


def vllm_plan(**model):
    plan = plan_for(source="hf://acme/llm", server={"engine": "vllm"}, **model)
    return plan.model_copy(update={"engine": choose_engine(plan.model)})


@pytest.mark.parametrize(("variable", "name"), [("PATH", ""), (engines.VLLM_PYTHON, "python3")])
def test_vllm_is_found_in_an_environment_of_its_own(other_vllm, monkeypatch, variable, name):
    programs = other_vllm("1.0+cpu")
    monkeypatch.setenv(variable, str(programs / name))
    plan = vllm_plan(replicas=2)
    assert (plan.engine, engines.gpus_for(plan)) == ("vllm 1.0+cpu", [])
    assert engines.engine_command(plan)[0] == str(programs / "python3")


def test_a_rocm_build_divides_the_gpus_that_its_variable_names(other_vllm, monkeypatch):
    monkeypatch.setenv("PATH", str(other_vllm("1.0+rocm7")))
    assert engines.gpus_for(vllm_plan(replicas=2)) == ["0", "1"]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "4,6")
    assert engines.gpus_for(vllm_plan(replicas=2)) == ["4", "6"]
    with pytest.raises(InputError, match="need 3, and this machine shows 2"):
        vllm_plan(replicas=3)


def test_a_run_that_asks_for_vllm_never_gets_another_server(other_vllm, monkeypatch):
    monkeypatch.setattr(engines, "_version", {"torch": "1.0", "transformers": "1.0"}.get)
    with pytest.raises(InputError, match=f"vLLM is not installed.*{engines.VLLM_PYTHON}"):
        vllm_plan()
    monkeypatch.setenv(engines.VLLM_PYTHON, "/no/python")
    with pytest.raises(InputError, match="/no/python is not a Python with vLLM"):
        vllm_plan()
