"""Helm against a real API server. No pod runs here: see test_release.py."""

import json
import shutil

import pytest
import yaml

from tests.support.cluster.client import CommandError
from tests.support.cluster.own import OwnCluster
from tests.support.cluster.release import CHART
from tests.support.cluster.waiting import wait_until

RUN = """
apiVersion: evalplane.dev/v1alpha1
kind: EvalRun
metadata: {name: kept}
spec:
  model: {name: demo, source: "hf://org/demo"}
  benchmarks: [{name: gsm8k}]
"""
OPERATOR = "system:serviceaccount:ops:evalplane"


@pytest.fixture(scope="module")
def bare():
    """A control plane of its own, since these tests install and upgrade the CRDs."""
    with OwnCluster.start(node=False) as cluster:
        for name in "team", "other":
            cluster.ensure_namespace(name)
        yield cluster.ensure_namespace("ops")


@pytest.fixture
def install(bare):
    def install(chart=CHART, **values):
        return bare.helm("upgrade", "--install", "evalplane", chart, "--values=-", input=json.dumps(values))

    yield install
    bare.helm("uninstall", "evalplane", "--ignore-not-found")


def may(cluster, user, action, namespace):
    return (
        cluster.within(namespace).kubectl("auth", "can-i", *action.split(), "--as", user, check=False).returncode == 0
    )


def test_with_no_values_a_restricted_namespace_admits_the_operators_pod(bare, install):
    install()
    [pod] = wait_until(lambda: bare.list("pods"), "the operator's pod", timeout=30)
    assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_an_upgrade_changes_the_crds_and_an_uninstall_keeps_runs_and_the_store(bare, install, tmp_path):
    older = shutil.copytree(CHART, tmp_path / "chart")
    file = older / "files/crds/evalruns.evalplane.dev.yaml"
    crd = yaml.safe_load(file.read_text())
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    del spec["properties"]["generation"]["properties"]["maxTokens"]
    file.write_text(yaml.safe_dump(crd))
    run = RUN + "  generation: {maxTokens: 8}"
    team = bare.within("team")

    install(older)
    wait_until(lambda: "maxTokens" in team.apply(run, check=False).stderr, "the older CRD to refuse the field", 30)
    install()
    wait_until(lambda: team.apply(run, check=False).returncode == 0, "the newer CRD to accept the field", 30)
    bare.helm("uninstall", "evalplane")

    assert bare.get("deployment", "evalplane") is None
    assert team.get("evalrun", "kept")["spec"]["generation"] == {"maxTokens": 8}
    for kind, name in ("crd", "evalruns.evalplane.dev"), ("pvc", "evalplane"):
        assert "deletionTimestamp" not in bare.get(kind, name)["metadata"]


def test_the_operator_can_read_no_secret_but_its_own_key_and_change_no_spec(bare, install):
    install()
    wait_until(lambda: may(bare, OPERATOR, "create jobs", "team"), "the role to take effect", 30)
    assert may(bare, OPERATOR, "get secrets/evalplane-key", "ops")
    assert may(bare, OPERATOR, "patch evalruns --subresource=status", "team")
    for action in "get secrets/evalplane-key", "list secrets", "patch evalruns", "patch benchmarks", "create pods":
        assert not may(bare, OPERATOR, action, "team"), action
    assert not may(bare, OPERATOR, "get secrets/another", "ops")


def test_with_listed_namespaces_the_operator_has_no_rights_elsewhere(bare, install):
    install(watchNamespaces=["team", "ops"])
    wait_until(lambda: may(bare, OPERATOR, "create jobs", "team"), "the role to take effect", 30)
    assert not may(bare, OPERATOR, "list evalruns", "other")
    assert not may(bare, OPERATOR, "create jobs", "other")
    bindings = bare.list("clusterrolebindings", "app.kubernetes.io/name=evalplane")
    assert [binding["roleRef"]["name"] for binding in bindings] == ["evalplane.ops-find"]


@pytest.mark.slow
def test_an_upgrade_passes_over_a_listed_namespace_that_was_deleted(bare, install):
    bare.ensure_namespace("leaving")
    install(watchNamespaces=["team", "leaving"])
    bare.delete("namespace", "leaving", "--wait=false")
    assert "There is no namespace leaving" in install(watchNamespaces=["team", "leaving"]).stdout
    assert bare.within("team").get("rolebinding", "evalplane.ops")


def test_two_replicas_are_refused_on_a_claim_that_one_node_mounts_whatever_the_values_say(bare, install):
    install()
    with pytest.raises(CommandError, match="only one node can mount the claim evalplane"):
        install(operator={"replicas": 2}, store={"volume": {"accessMode": "ReadWriteMany"}})
    install(operator={"replicas": 2}, store={"s3": {"url": "s3://evals"}})
    bare.wait("poddisruptionbudget", "evalplane", lambda budget: budget["status"]["expectedPods"] == 2, timeout=30)


def test_a_namespaces_viewers_and_editors_can_use_runs_but_not_forge_scores(bare, install):
    install()
    for role in "view", "edit":
        bare.within("team").kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    wait_until(lambda: may(bare, "edit", "create evalruns", "team"), "the edit role to be aggregated", 30)
    wait_until(lambda: may(bare, "view", "get evalruns", "team"), "the view role to be aggregated", 30)
    assert not may(bare, "view", "create evalruns", "team")
    assert not may(bare, "edit", "patch evalruns --subresource=status", "team")


def test_the_api_server_accepts_every_optional_part(bare, install):
    toleration = {"key": "dedicated", "operator": "Exists"}
    done = install(
        site={"caBundle": {"configMap": "bundle"}, "proxy": {"http": "http://proxy.test"}, "imagePullSecrets": ["a"]},
        store={"s3": {"url": "s3://evals", "credentialsSecret": "s3"}},
        operator={"nodeSelector": {"pool": "cpu"}, "tolerations": [toleration], "podAnnotations": {"a": "b"}},
        networkPolicy={"metricsFrom": [{"podSelector": {}}]},
    )
    pod = bare.get("deployment", "evalplane")["spec"]["template"]["spec"]
    assert (pod["nodeSelector"], pod["tolerations"]) == ({"pool": "cpu"}, [toleration])
    assert "Warning" not in done.stderr
