"""A cluster that the tests start themselves, in network, mount and PID namespaces of its own."""

import ctypes
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support import needs
from tests.support.cluster import components, images, supervisor
from tests.support.cluster.client import Cluster, has_condition
from tests.support.cluster.reading import reader_of
from tests.support.cluster.waiting import wait_until

CLONE_NEWNET = 0x40000000
PRETEND_GPUS = 8
SPARE_VOLUMES = 32
# These exit or back off when they find no API server, so they start after it.
API_CLIENTS = {"controller-manager", "scheduler", "kubelet", "proxy", "coredns"}


class Write(NamedTuple):
    time: float
    verb: str
    resource: str
    name: str


class OwnCluster(Cluster):
    """A running cluster, known by the folder that holds its state and its programs' logs."""

    def __init__(self, folder):
        self.folder = Path(folder)
        super().__init__(self.folder / "kubeconfig")
        self._launcher = None

    @classmethod
    def start(cls, *, node, standing=False):
        """Start a cluster. Unless it is `standing`, it ends with this process at the latest."""
        if sys.platform != "linux" or os.geteuid() != 0:
            needs.missing("starting a test cluster needs root on Linux")
        cluster = cls(tempfile.mkdtemp(prefix="evalplane-cluster-"))
        try:
            cluster._launch(node, standing)
            cluster._wait_for_api_server()
            for name in API_CLIENTS:
                (cluster.folder / f"{name}.stopped").unlink()
            cluster.wait("serviceaccount", "default")
            if node:
                cluster._equip_node()
        except BaseException as error:
            error.add_note(cluster._log_tails())
            cluster.stop()
            raise
        return cluster

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            self._kill()
        if self._launcher:
            self._launcher.communicate()
        shutil.rmtree(self.folder)

    @contextmanager
    def network(self):
        with (
            Path("/proc/thread-self/ns/net").open("rb") as previous,
            Path(f"/proc/{self._process().pid}/ns/net").open("rb") as own,
        ):
            _enter_network(own)
            try:
                yield
            finally:
                _enter_network(previous)

    def get(self, kind, name):
        with self.network():
            return reader_of(self.folder / "kubeconfig").get(self.namespace, kind, name)

    def list(self, kind, selector=""):
        reader = reader_of(self.folder / "kubeconfig")
        with self.network():
            return [item for each in kind.split(",") for item in reader.list(self.namespace, each, selector)]

    @property
    def host_address(self):
        return components.HOST_ADDRESS

    def volume(self, name, folder=None):
        """Make the PVC `name` from a folder of this machine, by default a new one that pods can write. Returns it."""
        folder = Path(folder or self._new_folder(0o777)).resolve()
        assert folder.stat().st_mode & stat.S_IXOTH, f"pods are not root, and could not enter {folder}"
        size, access = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = f"{self.namespace}-{name}"
        claim = {"namespace": self.namespace, "name": name}
        self.apply(
            _core("PersistentVolume", volume, capacity=size, hostPath={"path": str(folder)}, claimRef=claim, **access),
            _core("PersistentVolumeClaim", name, resources={"requests": size}, volumeName=volume, **access),
        )
        self.wait("pvc", name, lambda claim: claim["status"]["phase"] == "Bound")
        return folder

    def processes(self):
        """The cluster's own programs, and those in its pods."""
        return self._process().children(recursive=True)

    def writes(self):
        """Every write that this namespace's service accounts have tried, from the API server's audit log."""
        entries = map(json.loads, (self.folder / "audit.jsonl").read_text().split("\n")[:-1])
        return [
            Write(
                datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp(),
                entry["verb"],
                entry["objectRef"]["resource"],
                entry["objectRef"].get("name", ""),
            )
            for entry in entries
            if f"system:serviceaccounts:{self.namespace}" in entry["user"]["groups"]
        ]

    @contextmanager
    def api_server_down(self):
        """Kill the API server, and bring it back when the context ends."""
        marker = self.folder / "apiserver.stopped"
        marker.touch()
        try:
            wait_until(lambda: not self._api_server_is_ready(), "the API server to stop")
            yield
        finally:
            marker.unlink()
            self._wait_for_api_server()

    def restart_api_server(self):
        with self.api_server_down():
            pass

    def _environment(self, extra):
        # kubectl caches what a server offers by its address, which all of these clusters share.
        return super()._environment({"KUBECACHEDIR": str(self.folder / "kubectl-cache"), **(extra or {})})

    def _launch(self, node, standing):
        prepare, services = components.network_commands(), components.control_plane(self.folder)
        if node:
            prepare += components.mount_commands(self.folder)
            services |= components.node(self.folder)
            images.publish_pause()
        plan = {"prepare": prepare, "services": services, "standing": standing}
        (self.folder / "services.json").write_text(json.dumps(plan))
        for name in API_CLIENTS:
            (self.folder / f"{name}.stopped").touch()
        isolate = [needs.tool("unshare"), "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        with (self.folder / "supervisor.log").open("w") as log:
            self._launcher = subprocess.Popen(
                [*isolate, sys.executable, "-P", supervisor.__file__],
                cwd=self.folder,
                env={"PATH": needs.search_path()},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.folder / "pid").write_text(str(self._launcher.pid))
        wait_until(lambda: (self.folder / "etcd.log").exists() or self._launcher.poll(), "the cluster's namespaces")
        if self._launcher.returncode:
            needs.missing(f"this machine cannot host a test cluster: {self._log_tails()}")

    def _process(self):
        process = psutil.Process(int((self.folder / "pid").read_text()))
        if process.cwd() != str(self.folder.resolve()):
            raise psutil.NoSuchProcess(process.pid, msg="the cluster has ended, and its process id was reused")
        return process

    def _kill(self):
        launcher = self._process()
        tasks = Path(f"/proc/{launcher.pid}/root/run/containerd/io.containerd.runtime.v2.task/k8s.io")
        containers = [task.name for task in tasks.glob("*")] if (self.folder / "containerd.log").exists() else []
        first = launcher.children()
        for process in first:
            process.kill()
        psutil.wait_procs(first, timeout=60)
        # Control groups belong to no namespace, so they would outlive the cluster.
        for container in containers:
            for pattern in f"k8s.io/{container}", f"*/k8s.io/{container}":
                for group in Path("/sys/fs/cgroup").glob(pattern):
                    with suppress(OSError):
                        group.rmdir()

    def _api_server_is_ready(self):
        return self.kubectl("get", "--raw=/readyz", "--request-timeout=5s", check=False).returncode == 0

    def _wait_for_api_server(self):
        wait_until(self._api_server_is_ready, "the API server")

    def _equip_node(self):
        self.wait("node", components.NODE_NAME, lambda node: has_condition(node, "Ready"))
        gpus = {"nvidia.com/gpu": str(PRETEND_GPUS)}
        self.patch("node", components.NODE_NAME, {"status": {"capacity": gpus, "allocatable": gpus}}, "status")
        default_class = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            "provisioner": "kubernetes.io/no-provisioner",
        }
        self.apply(default_class, *(self._spare_volume(f"spare-{index}") for index in range(SPARE_VOLUMES)))

    def _spare_volume(self, name):
        """Stands in for a provisioner. As on a real disk, only a pod with an fsGroup can write to it."""
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        return _core(
            "PersistentVolume",
            name,
            storageClassName="local",
            capacity={"storage": "1Ti"},
            accessModes=["ReadWriteOnce"],
            local={"path": str(self._new_folder(0o755))},
            nodeAffinity={"required": {"nodeSelectorTerms": [anywhere]}},
        )

    def _new_folder(self, mode):
        folder = Path(tempfile.mkdtemp(prefix="volume-", dir=self.folder))
        folder.chmod(mode)
        return folder

    def _log_tails(self):
        logs = sorted(self.folder.glob("*.log"))
        return "\n".join(f"--- {log.name}\n{log.read_text(errors='replace')[-1500:]}" for log in logs)


def _core(kind, name, **spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _enter_network(namespace):
    # os.setns needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the network namespace")
