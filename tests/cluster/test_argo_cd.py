"""The Argo CD example against a real API server and operator. Argo CD itself is only its rules, as of 3.5.1."""

import json
import sys

import pytest
import yaml

from tests.cluster.test_suites import judge, nth_run, showing
from tests.support.cluster.gitops import EXAMPLE, argo
from tests.support.cluster.waiting import wait_until

HOOK, WAVE = "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"


def annotations(resource):
    return resource["metadata"].get("annotations", {})


def wave(resource):
    return int(annotations(resource).get(WAVE, 0))


def example(api):
    application = yaml.safe_load((EXAMPLE / "argocd/application.yaml").read_text())
    built = api.kubectl("kustomize", EXAMPLE / application["spec"]["source"]["path"]).stdout
    moved = yaml.safe_load_all(built.replace("namespace: models", f"namespace: {api.namespace}"))
    return sorted((each for each in moved if each["kind"] != "Namespace"), key=wave)


class OutOfSyncOnly:
    """With ApplyOutOfSyncOnly=true, what is applied already is neither applied nor awaited, unless it is a hook."""

    def __init__(self, api, folder):
        self.api, self.folder, self.applied = api, folder, []

    def sync(self, resources, meanwhile=lambda: None):
        """Whether it got through every wave. `meanwhile` is what happens while the release suite is awaited."""
        due = [each for each in resources if HOOK in annotations(each) or each not in self.applied]
        return all(self.apply(each, meanwhile) for each in due)

    def apply(self, resource, meanwhile):
        if HOOK in annotations(resource):
            assert not self.api.kubectl("create", "--dry-run=server", "--filename=-", input=json.dumps(resource)).stderr
            with self.hook(resource) as process:
                self.hook_status = process.wait(60)
            return self.hook_status == 0
        self.api.apply(resource)
        self.applied.append(resource)
        if (resource["kind"], resource["metadata"]["name"]) != ("EvalSuite", "release"):
            return True
        meanwhile()

        def health():
            return (found := argo(self.api.get("evalsuite", "release"))[0]) != "Progressing" and found

        return wait_until(health, "the suite's health", 30) == "Healthy"

    def hook(self, job):
        """The Job's command, with its service account's rights."""
        pod = job["spec"]["template"]["spec"]
        config = self.api.write_kubeconfig(self.folder / "hook", service_account=pod["serviceAccountName"])
        (container,) = pod["containers"]
        command = sys.executable, "-m", *container["command"], *container["args"]
        return self.api.spawn(*command, env={"KUBECONFIG": str(config)})


def test_a_retry_does_not_ship_a_model_that_failed_and_a_fix_is_shipped(api, operator, tmp_path):
    resources, argo_cd = example(api), OutOfSyncOnly(api, tmp_path)
    order = [(each["kind"], each["metadata"]["name"]) for each in resources if wave(each)]
    assert order == [
        ("EvalSuite", "release"),
        ("Job", "release-gate"),
        ("Deployment", "chat"),
        ("EvalSuite", "nightly"),
    ]
    operator.start()

    assert not argo_cd.sync(resources, lambda: judge(operator, nth_run(api, 1), "Failed"))
    assert not argo_cd.sync(resources) and argo_cd.hook_status == 1
    assert not api.list("deployments")

    fixed = json.loads(json.dumps(resources).replace("4000", "5000"))
    assert argo_cd.sync(fixed, lambda: judge(operator, nth_run(api, 2), "Passed"))
    (container,) = api.get("deployment", "chat")["spec"]["template"]["spec"]["containers"]
    assert container["volumeMounts"][0]["subPath"] == "chat/5000"

    # The control: with waves alone, the retry ships.
    bare = json.loads(json.dumps([each for each in resources if each["kind"] != "Job"]).replace("4000", "6000"))
    assert not argo_cd.sync(bare, lambda: judge(operator, nth_run(api, 3), "Failed"))
    assert argo_cd.sync(bare) and "chat/6000" in json.dumps(api.get("deployment", "chat")["spec"])


@pytest.mark.slow
def test_the_hook_does_not_take_the_last_specs_verdict_for_this_ones(api, operator, tmp_path):
    resources, argo_cd = example(api), OutOfSyncOnly(api, tmp_path)
    operator.start()
    early = [each for each in resources if wave(each) < 2]
    assert argo_cd.sync(early, lambda: judge(operator, nth_run(api, 1), "Passed"))
    operator.stop()
    api.patch("evalsuite", "release", {"spec": {"template": {"model": {"revision": "step-5000"}}}})
    with argo_cd.hook(next(each for each in resources if HOOK in annotations(each))) as process:
        operator.start()
        judge(operator, nth_run(api, 2), "Inconclusive")
        showing(api, "GateInconclusive")
        assert process.wait(30) == 4
