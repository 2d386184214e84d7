"""Talking to a cluster: kubectl, Helm, and processes that can reach it."""

import copy
import json
import os
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
import yaml

from tests.support import needs
from tests.support.cluster.waiting import wait_until


class CommandError(Exception):
    pass


class Cluster:
    """Any cluster that a kubeconfig names, seen from one namespace."""

    def __init__(self, kubeconfig):
        self.kubeconfig = Path(kubeconfig).resolve()
        self.namespace = "default"

    def within(self, namespace):
        """The same cluster, seen from another namespace."""
        view = copy.copy(self)
        view.namespace = namespace
        return view

    def ensure_namespace(self, name, level="restricted"):
        """The cluster seen from a namespace that exists, and enforces a Pod Security level."""
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}}
        view = self.within(name)
        view.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        view.wait("serviceaccount", "default")
        return view

    @contextmanager
    def new_namespace(self, name=None, level="restricted"):
        """The cluster seen from a fresh namespace, which is deleted afterwards."""
        view = self.ensure_namespace(name or f"test-{uuid.uuid4().hex[:8]}", level)
        try:
            yield view
        finally:
            view.kubectl("delete", "namespace", view.namespace, "--wait=false", "--ignore-not-found")

    def network(self):
        """A context in which this thread, and the threads and processes it starts, can reach the cluster."""
        return nullcontext()

    def run(self, *command, check=True, input=None, env=None, timeout=300, **options):
        """Run a program to its end, with KUBECONFIG set."""
        with self.network():
            done = subprocess.run(
                [*map(str, command)],
                input=input,
                env=self._environment(env),
                capture_output=True,
                text=True,
                timeout=timeout,
                **options,
            )
        if check and done.returncode:
            raise CommandError(f"{' '.join(done.args)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    @contextmanager
    def spawn(self, *command, log=None, env=None, **options):
        """Keep a program running, with KUBECONFIG set. Its output is added to the file `log`, or to the test's."""
        with Path(log).open("a") if log else nullcontext() as output:
            with self.network():
                process = subprocess.Popen(
                    [*map(str, command)], env=self._environment(env), stdout=output, stderr=output, **options
                )
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()

    def kubectl(self, *arguments, **options):
        return self.run(needs.tool("kubectl"), "--namespace", self.namespace, *arguments, **options)

    def helm(self, *arguments, **options):
        return self.run(needs.tool("helm"), "--namespace", self.namespace, *arguments, **options)

    def apply(self, *manifests, check=True):
        """Apply dicts, YAML text or files. With check=False, a refusal is in the result's `stderr`."""
        text = "\n---\n".join(map(_as_yaml, manifests))
        return self.kubectl("apply", "--filename=-", input=text, check=check)

    def get(self, kind, name):
        """One object, or None."""
        return json.loads(self.kubectl("get", kind, name, "--output=json", "--ignore-not-found").stdout or "null")

    def list(self, kind, selector=""):
        return json.loads(self.kubectl("get", kind, "--output=json", f"--selector={selector}").stdout)["items"]

    def patch(self, kind, name, patch, subresource=""):
        self.kubectl("patch", kind, name, "--type=merge", f"--subresource={subresource}", "--patch", json.dumps(patch))

    def delete(self, kind, name, *flags):
        self.kubectl("delete", kind, name, *flags)

    def evict(self, pod, **options):
        """As a drain does."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}/eviction"
        return self.kubectl("create", "--raw", path, "--filename=-", input=json.dumps(eviction), **options)

    def logs(self, target, *flags):
        """The whole log of a pod, or of a target such as `deployment/NAME`."""
        return self.kubectl("logs", target, "--tail=-1", *flags).stdout

    def wait(self, kind, name, condition=bool, timeout=120):
        """The object, once it exists and `condition(object)` holds. A field that is not there yet is waited for."""
        seen = None

        def holds():
            nonlocal seen
            seen = self.get(kind, name)
            try:
                return seen is not None and condition(seen)
            except (KeyError, IndexError):
                return False

        try:
            wait_until(holds, f"{kind}/{name}", timeout)
        except TimeoutError as error:
            error.add_note(f"last seen:\n{yaml.safe_dump(seen)}")
            raise
        return seen

    def wait_gone(self, kind, name, timeout=120):
        wait_until(lambda: self.get(kind, name) is None, f"{kind}/{name} to go", timeout)

    def install_crds(self):
        self.kubectl("apply", "--server-side", "--filename", needs.ROOT / "crds")
        for crd in self.list("crd"):
            self.wait("crd", crd["metadata"]["name"], lambda crd: has_condition(crd, "Established"))

    def write_kubeconfig(self, path, service_account=None):
        """Write a kubeconfig whose current namespace is this one, optionally as one of its service accounts."""
        config = json.loads(self.kubectl("config", "view", "--minify", "--flatten", "--output=json").stdout)
        config["contexts"][0]["context"]["namespace"] = self.namespace
        if service_account:
            config["users"][0]["user"] = {"token": self.kubectl("create", "token", service_account).stdout.strip()}
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        return path

    @contextmanager
    def port_forward(self, target, port):
        """The loopback URL of a port of a pod, `deployment/NAME` or `service/NAME`."""
        command = needs.tool("kubectl"), "--namespace", self.namespace, "port-forward", target, f":{port}"
        with tempfile.NamedTemporaryFile("r") as log, self.spawn(*command, log=log.name):
            line = wait_until(log.readline, f"a port-forward to {target}")
            assert line.startswith("Forwarding from"), line
            yield f"http://{line.split()[2]}"

    def run_pod(self, image, *command):
        """Run a command in a restricted pod with a read-only root, as runners are. Returns the ended pod."""
        container = {
            "name": "probe",
            "image": image,
            "command": command,
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": True,
                "runAsNonRoot": True,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        spec = {"restartPolicy": "Never", "containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}]}
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": spec})
        return self.wait("pod", "probe", lambda pod: pod["status"]["phase"] in {"Succeeded", "Failed"}, timeout=300)

    def diagnostics(self):
        """What a person would look at after a failure in this namespace."""
        commands = [
            ("get", "pods,jobs,persistentvolumeclaims", "--output=wide"),
            ("get", "evalruns", "--output=jsonpath={range .items[*]}{.metadata.name}: {.status}{'\\n'}{end}"),
            ("events",),
        ]
        pods = self.kubectl("get", "pods", "--output=name", check=False).stdout.split()
        commands += [("logs", pod, "--all-containers", "--prefix", "--tail=40") for pod in pods[:10]]
        results = [(command, self.kubectl(*command, check=False)) for command in commands]
        return "\n".join(
            f"$ kubectl -n {self.namespace} {' '.join(command[:2])}\n{(done.stdout + done.stderr)[-8000:]}"
            for command, done in results
        )

    def _environment(self, extra):
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig), **(extra or {})}

    @property
    def host_address(self):
        """The address at which pods reach a server that a test starts."""
        pytest.skip("only on the tests' own node can pods reach a server that a test starts")

    def volume(self, name, folder=None):
        pytest.skip("only the tests' own node can mount this machine's folders")

    def restart_api_server(self):
        pytest.skip("only the tests' own API server can be restarted")

    def api_server_down(self):
        pytest.skip("only the tests' own API server can be stopped")


def has_condition(resource, kind, status="True"):
    conditions = resource.get("status", {}).get("conditions") or []
    return any(condition["type"] == kind and condition["status"] == status for condition in conditions)


def _as_yaml(manifest):
    if isinstance(manifest, Path):
        return manifest.read_text()
    return manifest if isinstance(manifest, str) else json.dumps(manifest)
