"""Runs that share a warm server, against a real API server. A pod's own steps run here, beside a scripted vLLM."""

import asyncio
import base64
import shutil
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from evalplane.collector.client import CollectorClient
from evalplane.planning import environment
from evalplane.serving import pool_pod
from evalplane.serving.launch import ServerPaths
from evalplane.serving.replica_api import ReplicaApi
from evalplane.testing import ScriptedServer
from tests.support.adapters import write_adapter
from tests.support.cluster.operator import evalrun, ready
from tests.support.cluster.waiting import wait_until
from tests.support.model_plans import write_files

FIRST, SECOND = ["http://10.0.0.1:8000/v1"], ["http://10.0.0.2:8000/v1"]


def eventually(check, what="the operator to act"):
    return wait_until(check, what, timeout=30)


class Sweep:
    def __init__(self, operator, folder, monkeypatch):
        self.operator, self.api, self.folder, self.monkeypatch = operator, operator.api, folder, monkeypatch
        self.volume = folder / "volumes" / "models"
        self.replicas = ExitStack()
        write_files(self.volume / "base", {"model.bin": "base"})

    def add(self, name, server=None, **adapter):
        """Apply a run of a new adapter, and return its runner."""
        write_adapter(self.volume / name, ord(name[0]), **adapter)
        model = {"source": "pvc://models/base", "adapter": f"pvc://models/{name}", "gpus": 2, "pool": {}}
        self.api.apply(evalrun(name, model | {"server": server or {}}))
        return self.operator.runner(name)

    def status(self, name):
        return self.api.get("evalrun", name)["status"]

    def objects(self, kinds):
        """Those of the warm server."""
        return self.api.list(kinds, "evalplane.dev/pool-group,!evalplane.dev/run")

    def pod(self):
        """The one that has not been started, once it could be."""
        (pod,) = eventually(lambda: [each for each in self.objects("pods") if each["status"]["phase"] == "Pending"])
        eventually(lambda: self.variable(pod, environment.RUN_TOKEN), "the pod's Secret")
        return pod

    def variable(self, pod, name):
        containers = (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"])
        variables = [each for container in containers for each in container["env"]]
        ref = next(each["valueFrom"]["secretKeyRef"] for each in variables if each["name"] == name)
        secrets = {each["metadata"]["name"]: each["data"] for each in self.api.list("secrets")}
        return ref["name"] in secrets and base64.b64decode(secrets[ref["name"]][ref["key"]]).decode()

    def serve(self, pod):
        """Do what the pod's containers would, and return its vLLM."""
        uid, key = pod["metadata"]["uid"], self.variable(pod, "VLLM_API_KEY")
        site = ServerPaths(scratch=self.folder / uid, cache=self.folder / uid, volumes=self.volume.parent)
        site.scratch.mkdir()
        self.monkeypatch.setenv(environment.REPLICA, uid)
        vllm = self.replicas.enter_context(ScriptedServer(model="base", api_key=key))
        link = CollectorClient(self.operator.collector_url, self.variable(pod, environment.RUN_TOKEN))

        async def containers():
            async with link:
                await pool_pod.prepare_base(link, site)
                await pool_pod.AdapterLoader(link, site, uid, ReplicaApi(vllm.url, key)).run()

        def run():
            with runner, suppress(asyncio.CancelledError):
                loop.run_until_complete(task)

        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        task = (loop := runner.get_loop()).create_task(containers())
        (thread := threading.Thread(target=run)).start()
        self.replicas.callback(thread.join)
        self.replicas.callback(loop.call_soon_threadsafe, task.cancel)
        return vllm

    def has_adapter(self, vllm, name):
        """Whether a replica serves the very files of a run, under the name that its runner asks for."""
        folder, file = vllm.adapters.get(f"adapter-{self.operator.key(name).uid}"), "adapter_model.safetensors"
        return folder and Path(folder, file).read_bytes() == (self.volume / name / file).read_bytes()


@pytest.fixture
def sweep(operator, tmp_path, monkeypatch):
    sweep = Sweep(operator.start(), tmp_path, monkeypatch)
    with sweep.replicas:
        yield sweep


def test_runs_share_one_job_across_restarts_and_its_gpu_seconds_are_counted_once(api, operator, sweep):
    runners = {name: sweep.add(name, {"idleTimeout": "3s"}) for name in ("a", "b", "cached")}
    a, b, cached = runners.values()
    cached.report("Scoring")
    cached.finish()
    assert operator.wait("cached", "Succeeded")["status"]["gpuSeconds"] == 0
    assert not sweep.objects("jobs,secrets")

    a.report("Asking"), b.report("Asking")
    pod = sweep.pod()  # so it passed the restricted level
    eventually(lambda: sweep.status("a").get("pool") == sweep.status("b").get("pool") is not None)
    (policy,) = sweep.objects("networkpolicies")
    (runner_pod,) = operator.pods("b")
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    admitted = policy["spec"]["ingress"][0]["from"][0]["podSelector"]["matchLabels"]
    assert admitted.items() <= runner_pod["metadata"]["labels"].items() and "evalplane.dev/pool-group" in admitted
    assert sweep.variable(runner_pod, environment.SERVER_KEY) == sweep.variable(pod, "VLLM_API_KEY")

    operator.run_pod(pod)
    began = datetime.fromisoformat(sweep.objects("pods")[0]["status"]["startTime"])
    eventually(lambda: "has not loaded the run's adapter" in ready(api.get("evalrun", "a"))["message"])
    assert a.report("Asking") == []
    vllm = sweep.serve(pod)
    eventually(lambda: a.report("Asking") == b.report("Asking") == FIRST)
    assert sweep.has_adapter(vllm, "a") and sweep.has_adapter(vllm, "b")

    def made():
        return {each["metadata"]["uid"] for each in sweep.objects("jobs,pods,secrets,networkpolicies")}

    operator.wait("a", "Asking"), operator.wait("b", "Asking")
    before = made()
    operator.kill()
    operator.start()
    assert a.report("Asking") == b.report("Asking") == FIRST
    assert made() == before and len(before) == 4

    a.finish()
    first = operator.wait("a", "Succeeded")["status"]
    api.delete("evalrun", "a")
    assert b.report("Asking") == FIRST and made() == before
    b.finish()
    last = operator.wait("b", "Succeeded")["status"]
    held = 2 * (datetime.fromisoformat(last["finishedAt"]) - began).total_seconds()
    # After a restart each goes on from its status, whose count and time are both in whole seconds.
    assert 60 <= first["gpuSeconds"] <= last["gpuSeconds"] + 2 and "pool" not in last
    assert first["gpuSeconds"] + last["gpuSeconds"] == pytest.approx(held, abs=8)

    eventually(lambda: not sweep.objects("jobs,secrets,networkpolicies"), "the idle server to go")
    ((_, idle),) = operator.samples("evalplane_idle_gpu_seconds_total")
    assert 2 * 3 - 1 <= idle <= 2 * (datetime.now(UTC) - datetime.fromisoformat(last["finishedAt"])).total_seconds()


@pytest.mark.slow
def test_a_bad_adapter_fails_alone_and_a_new_replica_serves_only_once_it_has_the_adapter(
    api, operator, sweep, monkeypatch
):
    sweep.add("missing").report("Asking")
    shutil.rmtree(sweep.volume / "missing")
    good = sweep.add("good", rank=16)
    good.report("Asking")
    operator.run_pod(pod := sweep.pod())
    vllm = sweep.serve(pod)
    operator.wait("missing", "ModelNotFound", phase="Failed")
    eventually(lambda: good.report("Asking") == FIRST)
    assert "max-lora-rank: 16" in (sweep.folder / pod["metadata"]["uid"] / "vllm.yaml").read_text()

    others = [sweep.add("dora", use_dora=True), sweep.add("empty"), sweep.add("wide", rank=128)]
    (sweep.volume / "empty" / "adapter_model.safetensors").write_bytes(b"")
    for runner in others:
        runner.report("Asking")
    for name, words in {"dora": "does not yet support DoRA", "empty": "missing or damaged"}.items():
        assert words in ready(operator.wait(name, "ModelLoadFailed", phase="Failed"))["message"]
    (own,) = operator.pods("wide", "server")
    assert "--lora-modules" in own["spec"]["containers"][0]["args"]
    assert "no room for rank 128" in eventually(lambda: sweep.status("wide").get("warnings"))[0]

    write_files(sweep.volume / "base", {"model.bin": "overwritten"})
    sweep.add("later").report("Asking")
    assert "has changed since" in eventually(lambda: sweep.status("later").get("warnings"))[0]
    assert good.report("Asking") == FIRST and len(vllm.adapters) == 1

    last = sweep.add("last")
    sweep.replicas.close()
    operator.end_pod(pod, 1)
    last.report("Asking")
    operator.run_pod(pod := sweep.pod(), "10.0.0.2")
    eventually(lambda: "has not loaded the run's adapter" in ready(api.get("evalrun", "last"))["message"])
    assert good.report("Asking") == last.report("Asking") == []
    vllm = sweep.serve(pod)
    operator.wait("good", "WeightsChanged", phase="Failed")  # Its answers so far are from the old base.
    eventually(lambda: last.report("Asking") == SECOND)
    assert sweep.has_adapter(vllm, "last")

    monkeypatch.setattr(pool_pod, "KEEP_SECONDS", 0.5)
    api.patch("evalrun", "last", {"spec": {"suspend": True}})
    eventually(lambda: not vllm.adapters and not list(sweep.folder.glob(f"{pod['metadata']['uid']}/adapters/*")))
    api.patch("evalrun", "last", {"spec": {"suspend": False}})
    operator.wait("last", "Starting")
    eventually(lambda: last.report("Asking") == SECOND)
    assert sweep.has_adapter(vllm, "last")


@pytest.mark.slow
def test_a_run_that_needs_a_server_of_its_own_leaves_the_pools_crashes_behind(operator, sweep):
    narrow = sweep.add("narrow", {"maxRestarts": 0}, rank=16)
    narrow.report("Asking")
    operator.end_pod(sweep.pod(), 1)  # It is dated before either run began, so it counts for neither.
    operator.run_pod(pod := sweep.pod())
    sweep.serve(pod)
    eventually(lambda: narrow.report("Asking"))
    sweep.add("wide", {"maxRestarts": 0}, rank=128).report("Asking")
    operator.pods("wide", "server")
