"""The operator in its own pod, from the built image, under the chart's RBAC."""

import httpx
import pytest

from tests.support.cluster.release import OPERATOR


def test_the_installed_operator_publishes_the_built_in_benchmarks_and_serves_metrics(release):
    release.cluster.wait("benchmark", "gsm8k")
    with release.cluster.network(), release.cluster.port_forward(OPERATOR, 9090) as url:
        assert "evalplane_runs" in httpx.get(f"{url}/metrics").text
    assert release.refusals() == []


@pytest.mark.slow
def test_an_upgrade_to_listed_namespaces_handles_runs_there_and_keeps_the_key(release, cluster):
    key = release.cluster.get("secret", "evalplane-key")["data"]
    spec = {"model": {"name": "demo", "source": "hf://org/demo"}, "benchmarks": [{"name": "not-there-yet"}]}
    with release.operator_down():
        cluster.apply(
            {"apiVersion": "evalplane.dev/v1alpha1", "kind": "EvalRun", "metadata": {"name": "a"}, "spec": spec}
        )
    cluster.wait("evalrun", "a", lambda run: run["status"]["phase"] == "Pending")

    with release.configured({"watchNamespaces": [cluster.namespace]}):
        cluster.apply(
            {"apiVersion": "evalplane.dev/v1alpha1", "kind": "EvalRun", "metadata": {"name": "b"}, "spec": spec}
        )
        cluster.wait("evalrun", "b", lambda run: run["status"]["phase"] == "Pending")
        assert release.refusals() == []
    assert release.cluster.get("secret", "evalplane-key")["data"] == key
