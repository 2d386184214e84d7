"""Real runners on an S3 store, while two operators are killed and frozen. The test stands in for the nodes."""

import asyncio
import base64
import json
import signal
import socket
import socketserver
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import pytest

from evalplane.planning import environment
from evalplane.store.runs import Store
from evalplane.testing import ScriptedServer
from tests.support.cluster.lab import resource
from tests.support.cluster.operator import evalrun
from tests.support.cluster.waiting import wait_until
from tests.support.command import SUPPORT
from tests.support.s3 import S3Server

RUNS, MODELS, STEP, KILLS = 20, 4, 5, 5
SUMS = STEP * (KILLS + 1)
LEASE_SECONDS = 15


class Models:
    """Model N is wrong on each multiple of N + 2. None answers beyond `up_to`."""

    def __init__(self):
        self.up_to = SUMS
        self.asked = 0

    async def answer(self, prompt, body):
        number = int(prompt.split()[-2])
        self.asked += 1
        while number >= self.up_to:
            await asyncio.sleep(0.2)
        return str(2 * number if number % (int(body["model"][1:]) + 2) else -1)


@contextmanager
def service(operator):
    """The URL of a relay that sends each new connection to the Service's endpoint, as kube-proxy would."""
    ports, done = [], threading.Event()

    def follow():
        while not done.wait(0.5):
            ports[:] = operator.served_ports()

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError, IndexError), socket.create_connection(("127.0.0.1", ports[0])) as endpoint:
                threading.Thread(target=copy, args=(self.request, endpoint), daemon=True).start()
                copy(endpoint, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threads = [threading.Thread(target=work) for work in (follow, server.serve_forever)]
        for thread in threads:
            thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            done.set()
            server.shutdown()
            for thread in threads:
                thread.join()


class Kubelet:
    """Runs the runner of each pod as a process. It acts only when `sync` is called."""

    def __init__(self, operator, url, stack):
        self.started = Counter()
        self._operator, self._url, self._stack = operator, url, stack
        self._processes = {}

    def sync(self):
        api = self._operator.api
        for pod in api.list("pods", "app.kubernetes.io/component=runner"):
            uid, labels = pod["metadata"]["uid"], pod["metadata"]["labels"]
            if uid not in self._processes:
                (secret,) = api.list("secrets", f"evalplane.dev/run-uid={labels['evalplane.dev/run-uid']}")
                env = {
                    environment.COLLECTOR_URL: self._url,
                    environment.RUN_TOKEN: base64.b64decode(secret["data"]["token"]).decode(),
                    "PYTHONPATH": ":".join([str(SUPPORT / "plugin"), *sys.path]),
                }
                command = sys.executable, "-m", "evalplane.runners", "sums"
                log = self._operator.folder / "runners.log"
                self._processes[uid] = self._stack.enter_context(api.spawn(*command, env=env, log=log))
                self.started[labels["evalplane.dev/run"]] += 1
                self._operator.run_pod(pod)
            elif pod["status"]["phase"] == "Running" and (code := self._processes[uid].poll()) is not None:
                with suppress(Exception):  # The operator may have deleted it meanwhile.
                    self._operator.end_pod(pod, code)

    def until(self, names, condition, what):
        def holds():
            self.sync()
            runs = {run["metadata"]["name"]: run["status"] for run in self._operator.api.list("evalruns")}
            assert not [status["failure"] for status in runs.values() if "failure" in status]
            return all(condition(runs[name]) for name in names) and runs

        return wait_until(holds, what, timeout=180, interval=1)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_twenty_runs_outlast_five_kills_of_the_leader_and_its_sleep(api, operator, tmp_path, monkeypatch):
    models, takeovers = Models(), []
    with ExitStack() as stack:
        bucket = stack.enter_context(S3Server(tmp_path / "s3")).bucket()
        for name, value in bucket.env.items():
            monkeypatch.setenv(name, value)
        url = stack.enter_context(ScriptedServer(models.answer, slots=10_000)).url
        pods = {"first": operator, "second": operator.replica()}
        stack.callback(pods["second"].stop)
        leader, standby = "first", "second"

        def start(name, role):
            images = {"operator": "operator.test/operator:1", "runners": {"sums": "operator.test/sums:1"}}
            pods[name].start_in_pod(name, role, store=bucket.url, images=images)

        def apply(names):
            endpoints = ({"url": url, "model": f"m{index % MODELS}"} for index in range(len(names)))
            specs = ({"endpoint": each, "requestTimeout": "10m"} for each in endpoints)
            api.apply(*(evalrun(name, spec, ["sums"]) for name, spec in zip(names, specs, strict=True)))

        def take_over(number):
            began, port = time.monotonic(), pods[standby].collector_port
            pods[leader].process.send_signal(number)
            wait_until(lambda: operator.served_ports() == [port], "the standby to lead", 10 * LEASE_SECONDS)
            takeovers.append(time.monotonic() - began)

        start(leader, "ok")
        start(standby, "standby")
        kubelet = Kubelet(operator, stack.enter_context(service(operator)), stack)
        api.apply(resource("Benchmark", "sums", runner="sums", suites=["sums"], limit=SUMS))
        apply(calm := [f"calm-{index}" for index in range(MODELS)])
        kubelet.until(calm, lambda status: status.get("phase") == "Succeeded", "the undisturbed runs")

        models.up_to = models.asked = 0
        apply(names := [f"run-{index}" for index in range(RUNS)])  # The first kill comes before any runner starts.
        for _ in range(KILLS):
            models.up_to += STEP
            take_over(signal.SIGKILL)
            pods[leader].stop()
            leader, standby = standby, leader
            start(standby, "standby")
            kubelet.until(names, lambda status: status.get("progress", {}).get("done") == models.up_to, "progress")

        models.up_to, sleeper = SUMS, pods[leader].process
        stack.callback(sleeper.send_signal, signal.SIGCONT)
        take_over(signal.SIGSTOP)
        sleeper.send_signal(signal.SIGCONT)
        assert sleeper.wait(30) != 0
        runs = kubelet.until(names, lambda status: status.get("phase") == "Succeeded", "the disturbed runs")

        store = Store(bucket.url)
        for index, name in enumerate(names):
            twin = calm[index % MODELS]
            assert runs[name]["results"][0]["metrics"] == runs[twin]["results"][0]["metrics"]
            marks = [{s.id: s.scores for s in store.samples(operator.key(each), "sums")} for each in (name, twin)]
            assert marks[0] == marks[1] and len(marks[0]) == SUMS
        wait_until(lambda: all(run.status.phase == "Succeeded" for run in store.ledger()), "the ledger")

    print("Seconds to take over:", *(f"{each:.1f}" for each in takeovers))
    assert len({runs[name]["score"] for name in calm}) == MODELS
    assert kubelet.started == dict.fromkeys([*calm, *names], 1)
    assert len([each for each in api.list("events") if each["reason"] == "SuccessfulCreate"]) == MODELS + RUNS
    assert models.asked == RUNS * SUMS
    assert max(takeovers) < 2 * LEASE_SECONDS
    assert not [line for line in map(json.loads, pods["second"].log.read_text().splitlines()) if "exception" in line]
