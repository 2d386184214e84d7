"""The chart as many teams would share it: two replicas on S3, TLS, a login for /metrics, and the page."""

import base64
import json
from contextlib import contextmanager, suppress

import httpx
import psutil

from evalplane.net.tls import trusting
from evalplane.web.shared.sign_in import CALLBACK
from tests.support.cluster.lab import secret
from tests.support.cluster.release import NAME, Release
from tests.support.needs import ROOT
from tests.support.oidc_provider import CLIENT_ID, CLIENT_SECRET, oidc_provider
from tests.support.s3 import S3Server

NAMESPACE = "evalplane-shared"
PAGE, PAGE_HOST = f"{NAME}-ui", "evals.test"


@contextmanager
def in_place_of(release, folder, users):
    """`release` is uninstalled meanwhile, and comes back with its store and its key."""
    cluster, host = release.cluster, release.cluster.host_address
    addresses = [f"{scheme}://{PAGE_HOST}{CALLBACK}" for scheme in ("https", "http")]
    with (
        cluster.network(),
        S3Server(folder / "s3", host) as s3,
        oidc_provider(folder, host, addresses, users) as (issuer, certificate),
    ):
        oidc = {"issuer": issuer, "clientId": CLIENT_ID, "secretName": "oidc"}
        values = {
            "operator": {"replicas": 2},
            "tls": {"enabled": True},
            "metrics": {"requireLogin": True},
            "site": {"caBundle": {"pem": certificate}},
            "ui": {
                "enabled": True,
                "url": f"https://{PAGE_HOST}",
                "oidc": oidc | {"usernamePrefix": "oidc:", "groupsPrefix": "oidc:"},
            },
        }
        shared = SharedRelease(cluster.within(NAMESPACE), release.values | values, s3)
        try:
            release.uninstall()
            shared.remove()
            shared.install()
            yield shared
        finally:
            shared.remove()
            release.upgrade()


class SharedRelease(Release):
    def __init__(self, cluster, values, s3):
        super().__init__(cluster, values)
        self._s3 = s3

    def install(self):
        """In a new namespace, on an empty bucket."""
        bucket = self._s3.bucket()
        self.values["store"] = {"s3": {"url": bucket.url, "endpoint": bucket.endpoint, "credentialsSecret": "s3"}}
        self.cluster.ensure_namespace(self.namespace).apply(
            secret("s3", **{name: value for name, value in bucket.env.items() if "KEY" in name}),
            secret("oidc", **{"client-secret": CLIENT_SECRET + "\n", "cookie-secret": "c00c1e" * 8}),
        )
        self.upgrade()

    def remove(self):
        """Everything, as the manual says."""
        self.uninstall()
        self.cluster.kubectl("delete", "--filename", ROOT / "crds", "--ignore-not-found")
        self.cluster.delete("namespace", self.namespace, "--ignore-not-found")

    def wait_ready(self):
        super().wait_ready()
        self.cluster.kubectl("rollout", "status", f"deployment/{PAGE}", "--timeout=240s")

    def pods(self, deployment=NAME):
        """The names of those that are not on their way out."""
        pods = (pod["metadata"] for pod in self.cluster.list("pods", f"app.kubernetes.io/name={deployment}"))
        return [pod["name"] for pod in pods if "deletionTimestamp" not in pod]

    def process_of(self, pod):
        """Kubernetes has no way to stop a container without a warning."""
        for process in self.cluster.processes():
            with suppress(psutil.NoSuchProcess):
                if "evalplane.controller" in process.cmdline() and process.environ()["HOSTNAME"] == pod:
                    return process
        raise LookupError(f"{pod} has no process")

    def address_of(self, service):
        return self.cluster.get("service", service)["spec"]["clusterIP"]

    def scrape(self, *, tls=True):
        """/metrics, as the chart's ServiceMonitor reads it."""
        token = self.cluster.kubectl("create", "token", f"{NAME}-metrics").stdout.strip()
        authority = base64.b64decode(self.cluster.get("secret", f"{NAME}-tls")["data"]["ca.crt"]).decode()
        with httpx.Client(verify=trusting(authority), trust_env=False, timeout=60) as client:
            reply = client.get(
                f"{'https' if tls else 'http'}://{self.metrics_address}/metrics",
                headers={"Authorization": f"Bearer {token}"},
                extensions={"sni_hostname": f"{NAME}.{self.namespace}.svc"},
            )
        return reply.raise_for_status().text

    def log_lines(self, deployment=NAME):
        return [json.loads(line) for pod in self.pods(deployment) for line in self.cluster.logs(pod).splitlines()]

    def audit(self, deployment=NAME):
        return [line for line in self.log_lines(deployment) if line["logger"] == "evalplane.audit"]
