"""The chart's install as processes beside a control plane: the operator and each runner.

Settings, roles and the Service are the chart's. The API server's proxy reaches the operator through a pod that only
has a status.
"""

import base64
import json
import os
import ssl
import sys
from contextlib import ExitStack, suppress

import httpx
import yaml

from evalplane.net.tls import trusting
from tests.support.cluster.lab import resource
from tests.support.cluster.operator import _free_ports
from tests.support.cluster.release import CHART, NAME
from tests.support.cluster.waiting import wait_until
from tests.support.command import SUPPORT

_APPLIED = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "Service")
_RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


class Site:
    def __init__(self, home, folder, teams=None):
        self.home, self.folder, self.teams = home, folder, teams or [home]
        self.ports = dict(zip(("plain", "tls", "store", "metrics"), _free_ports(4), strict=True))
        self.place = {"EVALPLANE_OPERATOR": f"{home.namespace}/{NAME}"}
        self.runners = {}
        self._operator, self._others = ExitStack(), ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._others.close()
        self._operator.close()
        for log in self.folder.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text()[-6000:]}")

    def install(self, *, tls, **values):
        """Install or upgrade, which restarts the operator."""
        self._operator.close()
        self.tls, self.scheme = bool(tls), "https" if tls else "http"
        values |= {"tls": tls if isinstance(tls, dict) else {"enabled": tls}, "crds": {"install": False}}
        values["watchNamespaces"] = [team.namespace for team in self.teams]
        rendered = self.home.helm("template", NAME, CHART, "--values=-", input=json.dumps(values)).stdout
        self._objects = list(filter(None, yaml.safe_load_all(rendered)))
        self.home.within("").apply(*(each for each in self._objects if each["kind"] in _APPLIED))
        self._stand_in_for_the_pod()
        self.start_operator()

    def start_operator(self):
        self._operator.close()
        ports, settings = self.ports, yaml.safe_load(self._object("ConfigMap", NAME)["data"]["settings.yaml"])
        settings |= {
            "store": str(self.folder / "store"),
            "collectorUrl": f"{self.scheme}://localhost:{ports['tls' if self.tls else 'plain']}",
            "collectorPort": ports["plain"],
            "readingPort": ports["store"],
            "metricsPort": ports["metrics"],
        }
        settings["images"]["runners"]["sums"] = "operator.test/sums:1"
        if self.tls:
            settings["tls"] |= {"collectorPort": ports["tls"], "hosts": ["localhost"], "checkEvery": "1s"}
        self._start(settings)

    def secret(self, name, team=None):
        found = (team or self.home).wait("secret", name)
        return {key: base64.b64decode(value).decode() for key, value in found["data"].items()}

    def get(self, port, path, authority=None, **options):
        """Without an `authority`, whatever answers is trusted."""
        verify = trusting(authority) if authority else ssl._create_unverified_context()
        url = f"{self.scheme}://localhost:{self.ports[port]}{path}"
        return httpx.get(url, verify=verify, trust_env=False, **options)

    def apply_run(self, team, name, endpoint, count=6):
        model = {"name": f"model-of-{name}", "endpoint": {"url": endpoint, "model": name}, "maxConcurrency": 1}
        benchmark = resource("Benchmark", "sums", runner="sums", suites=["sums"], limit=count)
        team.apply(benchmark, resource("EvalRun", name, model=model, benchmarks=[{"name": "sums"}]))

    def until(self, team, name, condition):
        """A run, once its status meets the condition. Meanwhile this is the kubelet of the team's pods."""

        def met():
            self._follow_pods(team)
            status = (run := team.get("evalrun", name)).get("status", {})
            assert status.get("phase") != "Failed", status
            return "phase" in status and condition(status) and run

        return wait_until(met, f"the run {name}", 120, interval=0.3)

    def finished(self, team, name):
        return self.until(team, name, lambda status: status["phase"] == "Succeeded")

    def _follow_pods(self, team):
        pods = team.list("pods", "app.kubernetes.io/component=runner")
        pods = {(team.namespace, p["metadata"]["uid"]): p for p in pods if "deletionTimestamp" not in p["metadata"]}
        for key, (process, _) in self.runners.items():
            if key[0] == team.namespace and key not in pods:
                process.terminate()
            elif key in pods:
                assert not process.poll(), (self.folder / "runners.log").read_text()
        for key in pods.keys() - self.runners.keys():
            (container,) = pods[key]["spec"]["containers"]
            env = {each["name"]: self._value(team, each) for each in container["env"]}
            env["EVALPLANE_TERMINATION_LOG"] = str(self.folder / "termination")
            env["PYTHONPATH"] = os.pathsep.join([str(SUPPORT / "plugin"), os.environ.get("PYTHONPATH", "")])
            command = sys.executable, *container["command"][1:], *container["args"]
            process = self._others.enter_context(team.spawn(*command, log=self.folder / "runners.log", env=env))
            self.runners[key] = process, env

    def _value(self, team, variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return self.secret(reference["name"], team)[reference["key"]]
        return variable.get("value", "")

    def _object(self, kind, name):
        return next(each for each in self._objects if (each["kind"], each["metadata"]["name"]) == (kind, name))

    def _start(self, settings):
        (path := self.folder / f"{NAME}.yaml").write_text(json.dumps(settings))
        kubeconfig = self.home.write_kubeconfig(self.folder / f"{NAME}.kubeconfig", service_account=NAME)
        env, log = self.place | {"KUBECONFIG": str(kubeconfig), "HOSTNAME": "operator"}, self.folder / f"{NAME}.log"
        command = sys.executable, "-m", "evalplane.controller", path
        process = self._operator.enter_context(self.home.spawn(*command, log=log, env=env))

        def is_ready():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return self.get("metrics", "/readyz").text == "ok"

        wait_until(is_ready, "the operator to be ready", 90, interval=0.2)

    def _stand_in_for_the_pod(self):
        service, address = self._object("Service", NAME)["spec"], self.home.host_address
        ports = [{"name": "store", "containerPort": self.ports["store"]}]
        container = {"name": "operator", "image": "none", "ports": ports, "securityContext": _RESTRICTED}
        metadata = {"name": "operator", "labels": service["selector"]}
        # Only a pod on a node becomes an endpoint. This node goes with the namespace.
        home = self.home.get("namespace", self.home.namespace)["metadata"]
        owner = {"apiVersion": "v1", "kind": "Namespace", "name": home["name"], "uid": home["uid"]}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": home["name"], "ownerReferences": [owner]}}
        tolerations = [{"operator": "Exists"}]
        spec = {"containers": [container], "nodeName": home["name"], "tolerations": tolerations}
        spec["terminationGracePeriodSeconds"] = 0
        self.home.apply(node, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
        status["conditions"] = [{"type": "Ready", "status": "True"}]
        self.home.patch("pod", "operator", {"status": status}, subresource="status")
        wanted = "store-tls" if self.tls else "store"
        # With no kubelet the node soon counts as lost, and its pods as not ready.
        self.home.patch("service", NAME, {"spec": {"publishNotReadyAddresses": True}})
        self.home.wait("endpoints", NAME, lambda each: wanted in [p["name"] for p in each["subsets"][0]["ports"]])
