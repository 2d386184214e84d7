"""The Helm chart, installed on a cluster."""

import json
from contextlib import contextmanager

from tests.support.cluster.client import CommandError
from tests.support.cluster.waiting import wait_until
from tests.support.needs import ROOT

CHART = ROOT / "charts/evalplane"
NAME = "evalplane"
OPERATOR = f"deployment/{NAME}"


class Release:
    def __init__(self, cluster, values):
        self.cluster = cluster
        self.namespace = cluster.namespace
        self.values = values

    def upgrade(self, values=None):
        """Install or upgrade with the release's own values and these, and wait until the operator is ready."""
        overrides = ["--set-json", json.dumps(values)] if values else []
        self.cluster.helm("upgrade", "--install", NAME, CHART, "--values=-", *overrides, input=json.dumps(self.values))
        self.wait_ready()

    def uninstall(self):
        self.cluster.helm("uninstall", NAME, "--ignore-not-found")

    @contextmanager
    def configured(self, values):
        """Other values, until the context ends. Each change restarts the operator."""
        try:
            self.upgrade(values)
            yield
        finally:
            self.upgrade()

    @contextmanager
    def operator_down(self):
        """Kill the operator's pods, and start others when the context ends."""
        replicas = self.cluster.get("deployment", NAME)["spec"]["replicas"]
        self._scale(0)
        try:
            self.cluster.kubectl("delete", "pods", "--selector=app.kubernetes.io/name=evalplane", "--grace-period=1")
            yield
        finally:
            self._scale(replicas)
            self.wait_ready()

    def wait_ready(self):
        try:
            self.cluster.kubectl("rollout", "status", OPERATOR, "--timeout=240s")
        except CommandError as error:
            error.add_note(self.diagnostics())
            raise
        wait_until(self.served, "the operator's Service to have an endpoint")

    @property
    def metrics_address(self):
        """The Service's `IP:port` for /metrics, which a test on the tests' own node can reach."""
        return f"{self.cluster.get('service', NAME)['spec']['clusterIP']}:9090"

    def served(self):
        """The names of the pods to which the operator's Service leads."""
        slices = self.cluster.list("endpointslices", f"kubernetes.io/service-name={NAME}")
        endpoints = (endpoint for part in slices for endpoint in part["endpoints"] or [])
        return [endpoint["targetRef"]["name"] for endpoint in endpoints if endpoint["conditions"]["ready"]]

    def logs(self):
        return self.cluster.logs(OPERATOR)

    def refusals(self):
        """What the API server has forbidden the operator, but for writes to a namespace that a test was deleting."""
        lines = self.logs().splitlines()
        return [line for line in lines if "forbidden" in line.lower() and "is being terminated" not in line]

    def diagnostics(self):
        return self.cluster.diagnostics()

    def _scale(self, replicas):
        # As Helm, which would otherwise find the field taken by another manager at its next upgrade.
        patch = json.dumps({"spec": {"replicas": replicas}})
        self.cluster.kubectl("patch", OPERATOR, "--field-manager=helm", "--patch", patch)
