"""The operator as a process beside a control plane, under the chart's RBAC, with the test as kubelet and runner."""

import base64
import copy
import json
import socket
import sys
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import httpx
from prometheus_client.parser import text_string_to_metric_families

from evalplane.api.samples import Outcome
from evalplane.planning.plan import RunKey
from evalplane.store.runs import Store
from tests.support.builders import a_result
from tests.support.cluster.release import CHART
from tests.support.cluster.waiting import wait_until
from tests.support.polling import HTTP

ENDPOINT = {"endpoint": {"url": "http://llm.test/v1", "model": "chat"}}
WEIGHTS = {"source": "pvc://checkpoints/step-1"}
_PORT_NAMES = {"collector": "collectorPort", "metrics": "metricsPort", "store": "readingPort"}


def evalrun(name="run", model=ENDPOINT, benchmarks=("gsm8k",), **spec):
    spec = {"model": model, "benchmarks": [{"name": each} for each in benchmarks], **spec}
    return {"apiVersion": "evalplane.dev/v1alpha1", "kind": "EvalRun", "metadata": {"name": name}, "spec": spec}


def ready(run):
    return next((c for c in run["status"].get("conditions", []) if c["type"] == "Ready"), {})


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class OperatorProcess:
    """It lives in the namespace of `home`, and watches that of `api` unless the chart's `values` say otherwise."""

    def __init__(self, api, folder, home=None, values=None):
        self.api, self.home, self.folder = api, home or api, folder
        self.log = folder / "operator.log"
        self._watched = values or {"watchNamespaces": [api.namespace]}
        rbac = "--show-only=templates/rbac.yaml", "--values=-"
        self.rbac = self.home.helm("template", "evalplane", CHART, *rbac, input=json.dumps(self._watched)).stdout
        self.env = {}
        self.grant()
        self._kubeconfig = self.home.write_kubeconfig(folder / "kubeconfig", service_account="evalplane")
        self._running = ExitStack()
        self._ports = dict(zip(("collectorPort", "metricsPort", "readingPort"), _free_ports(3), strict=True))
        self.store = Store(str(folder / "store"))

    def grant(self):
        self.api.within("").apply(self.rbac)

    @property
    def reading_port(self):
        return self._ports["readingPort"]

    @property
    def collector_url(self):
        return f"http://127.0.0.1:{self._ports['collectorPort']}"

    @property
    def address_for_pods(self):
        """The collector's URL, if the operator listens on every address."""
        return f"http://{self.api.host_address}:{self._ports['collectorPort']}"

    def start(self, role="ok", **settings):
        settings = {
            "namespace": self.home.namespace,
            **self._watched,
            "store": self.store.location,
            "collectorUrl": "http://collector.test:8080",
            "listenAddress": "127.0.0.1",
            "keySecret": "evalplane-key",
            "images": {"operator": "operator.test/operator:1", "runners": {"lm-eval": "operator.test/lm-eval:1"}},
            **self._ports,
            **settings,
        }
        path = self.folder / "settings.yaml"
        path.write_text(json.dumps(settings))
        command = sys.executable, "-m", "evalplane.controller", path
        self.process = self._running.enter_context(
            self.api.spawn(*command, log=self.log, env={"KUBECONFIG": str(self._kubeconfig), **self.env})
        )
        wait_until(lambda: self.is_ready(role), "the operator to be ready", interval=0.05)
        return self

    def start_in_pod(self, name="operator", role="ok", **settings):
        """Start it as if in a pod behind the chart's Service, so that the API server's proxy reaches its store."""
        if self.home.get("service", "evalplane") is None:
            self.home.apply(self.home.helm("template", "evalplane", CHART, "--show-only=templates/service.yaml").stdout)
        if self.home.get("pod", name) is None:
            self._make_pod(name)
        self.env["HOSTNAME"] = name
        return self.start(role, listenAddress="0.0.0.0", podSelector="app.kubernetes.io/name=evalplane", **settings)

    def _make_pod(self, name):
        ports = [{"name": each, "containerPort": self._ports[setting]} for each, setting in _PORT_NAMES.items()]
        confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": True}
        confined["seccompProfile"] = {"type": "RuntimeDefault"}
        container = {"name": "operator", "image": "none", "ports": ports, "securityContext": confined}
        labels = {"app.kubernetes.io/name": "evalplane", "app.kubernetes.io/instance": "evalplane"}
        # Only a pod on a node becomes an endpoint. This node goes with the namespace.
        home = self.home.get("namespace", self.home.namespace)["metadata"]
        owner = {"apiVersion": "v1", "kind": "Namespace", "name": home["name"], "uid": home["uid"]}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": home["name"], "ownerReferences": [owner]}}
        spec = {"containers": [container], "nodeName": home["name"], "terminationGracePeriodSeconds": 0}
        spec["tolerations"] = [{"operator": "Exists"}]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}
        self.home.apply(node, pod)
        self.seeing(self.home).run_pod(pod, self.api.host_address)

    def served_ports(self):
        """The collector's ports among the Service's endpoints."""
        slices = self.home.list("endpointslices", "kubernetes.io/service-name=evalplane")
        ports = (port for each in slices if each["endpoints"] for port in each["ports"])
        return [port["port"] for port in ports if port["name"] == "collector"]

    @property
    def collector_port(self):
        return self._ports["collectorPort"]

    def seeing(self, api):
        """The same process, for looking at the runs of another namespace."""
        view = copy.copy(self)
        view.api = api
        return view

    def replica(self):
        """Another process with the same rights and store, which is not started yet."""
        other = copy.copy(self)
        (folder := self.folder / "replica").mkdir()
        other.folder, other.log, other.env, other._running = (
            folder,
            folder / "operator.log",
            dict(self.env),
            ExitStack(),
        )
        other._ports = dict(zip(self._ports, _free_ports(len(self._ports)), strict=True))
        return other

    def kill(self):
        self.process.kill()
        self.stop()

    def stop(self):
        self._running.close()

    def get(self, path):
        return HTTP.get(f"http://127.0.0.1:{self._ports['metricsPort']}{path}")

    def samples(self, name):
        """A metric's samples, as (labels, value)."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [(s.labels, s.value) for family in families for s in family.samples if s.name == name]

    def wait(self, name, reason, phase=None):
        """A run, once it shows a reason."""

        def shows(run):
            return ready(run).get("reason") == reason and phase in (None, run["status"]["phase"])

        return self.api.wait("evalrun", name, shows, timeout=30)

    def jobs(self, name="run", role="runner"):
        return self.api.list("jobs", f"evalplane.dev/run={name},app.kubernetes.io/component={role}")

    def pods(self, name="run", role="runner", count=1):
        """The pods that have not ended, once there are that many."""

        def found():
            pods = self.api.list("pods", f"evalplane.dev/run={name},app.kubernetes.io/component={role}")
            pods = [p for p in pods if p["status"]["phase"] in ("Pending", "Running")]
            pods = [p for p in pods if "deletionTimestamp" not in p["metadata"]]
            return pods if len(pods) == count else None

        return wait_until(found, f"{count} {role} pods of {name}", 30)

    def runner(self, name="run", benchmark="gsm8k"):
        """What a run's runner can do, with the token that its pod would be given."""
        selector = f"evalplane.dev/run-uid={self.key(name).uid}"
        (secret,) = wait_until(lambda: self.api.list("secrets", selector), f"the Secret of {name}", 30)
        return Runner(self._ports["collectorPort"], base64.b64decode(secret["data"]["token"]).decode(), benchmark)

    def key(self, name="run"):
        return RunKey(self.api.namespace, self.api.get("evalrun", name)["metadata"]["uid"])

    def run_pod(self, pod, ip="10.0.0.1", ready=True):
        """Report a pod as running since a minute ago, as a kubelet would."""
        conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": _ago(30 if ready else 60)}]
        state = {"running": {"startedAt": _ago(60)}}
        self._report(pod, state, phase="Running", podIP=ip, podIPs=[{"ip": ip}], conditions=conditions)

    def end_pod(self, pod, code, message=""):
        state = {"terminated": {"exitCode": code, "message": message, "startedAt": _ago(60), "finishedAt": _ago(20)}}
        conditions = [{"type": "Ready", "status": "False", "lastTransitionTime": _ago(20)}]
        self._report(pod, state, phase="Failed" if code else "Succeeded", conditions=conditions)

    def _report(self, pod, state, **status):
        main = pod["spec"]["containers"][0]
        container = {"name": main["name"], "image": main["image"], "imageID": f"id-of-{main['name']}", "state": state}
        status |= {"startTime": _ago(60), "containerStatuses": [container | {"ready": False, "restartCount": 0}]}
        self.api.patch("pod", pod["metadata"]["name"], {"status": status}, subresource="status")

    def is_ready(self, role="ok"):
        """As the leader, or as a `standby`."""
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.get("/readyz").text == role


class Runner:
    def __init__(self, port, token, benchmark):
        self._url, self._token, self._benchmark = f"http://127.0.0.1:{port}/v1", token, benchmark
        self._sequence = 0

    def send(self, method, path, body=None):
        return HTTP.request(method, self._url + path, json=body, headers={"Authorization": f"Bearer {self._token}"})

    def call(self, method, path, body=None):
        """The reply, once the collector has opened the run."""

        def reply():
            response = self.send(method, path, body)
            return response.status_code != 503 and response

        return wait_until(reply, "the collector", 30)

    def report(self, stage, done=0, total=10):
        """Returns the servers that the runner is told of."""
        self.call("POST", "/identity", {"scope": "weights"}).raise_for_status()
        self._sequence += 1
        report = {"attempt": "aaaaaaaa", "sequence": self._sequence, "stage": stage, "done": done, "total": total}
        # Servers that are out of date get a reply at once.
        reply = self.call("POST", f"/benchmarks/{self._benchmark}/report", report | {"servers": ["stale"]})
        return reply.raise_for_status().json()["servers"]

    def finish(self, value=0.5):
        result = a_result(self._benchmark, value)
        result.metrics[0].low, result.metrics[0].high = value - 0.25, value + 0.25
        outcome = Outcome(attempt="aaaaaaaa", result=result)
        self.call("PUT", f"/benchmarks/{self._benchmark}/outcome", outcome.document()).raise_for_status()


def _ago(seconds):
    return (datetime.now(UTC) - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")
