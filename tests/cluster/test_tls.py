"""TLS on the operator's ports, the login for /metrics, and what rotates."""

import asyncio
import base64
import socket
import ssl

import httpx
import pytest

from evalplane.api.base import now
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.controller import authority, names
from evalplane.net.tls import trusting
from evalplane.sdk.cluster.backend import ClusterBackend
from evalplane.testing import ScriptedServer
from tests.support.cluster.capture import captured
from tests.support.cluster.lab import SUMS, ended, secret
from tests.support.cluster.operator import evalrun
from tests.support.cluster.site import Site
from tests.support.cluster.waiting import wait_until

pytestmark = pytest.mark.slow


class Model:
    """It adds rightly, but only up to `allowed` questions."""

    allowed = 0

    async def __call__(self, prompt, _):
        number = int(prompt.split("+")[0].split()[-1])
        while number >= self.allowed:
            await asyncio.sleep(0.05)
        return str(2 * number)


@pytest.fixture
def site(api, tmp_path):
    with Site(api, tmp_path) as made:
        yield made


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certificate_at(port):
    return ssl.get_server_certificate(("127.0.0.1", port))


def test_a_run_outlasts_turning_tls_on_and_every_rotation(api, site):
    def goes_on(runners):
        """Two more answers come in, by the last of so many runners in all."""
        model.allowed += 2
        site.until(api, "run", lambda status: status.get("progress", {}).get("done") == model.allowed)
        assert len(site.runners) == runners

    def replaced(runners):
        site.until(api, "run", lambda _: len(site.runners) == runners)
        goes_on(runners)

    with ScriptedServer(model := Model(), host=api.host_address, slots=100) as server:
        site.install(tls=False)
        site.apply_run(api, "run", server.url, count=14)
        goes_on(runners=1)

        site.install(tls=True)
        goes_on(runners=1)

        api.delete("secret", "evalplane-key")
        site.start_operator()
        replaced(runners=2)
        wait_until(lambda: not is_open(site.ports["plain"]), "the plain port to close")

        before = certificate_at(site.ports["tls"])
        api.delete("secret", "evalplane-tls")
        wait_until(lambda: certificate_at(site.ports["tls"]) != before, "a new certificate")
        site.start_operator()  # So that the runner must shake hands again.
        goes_on(runners=2)

        api.delete("secret", "evalplane-authority")
        replaced(runners=3)
        assert site.get("metrics", "/metrics", site.secret("evalplane-tls")["ca.crt"]).is_success

        site.install(tls=False)
        replaced(runners=4)
        model.allowed = 14
        (result,) = site.finished(api, "run")["status"]["results"]
    assert (result["metrics"][0]["value"], result["samples"]) == (1, 14)


def test_a_job_of_the_last_release_is_replaced_only_when_the_signing_key_is_newer(api, operator):
    def uids():
        return [job["metadata"]["uid"] for job in operator.jobs()]

    operator.start()
    api.apply(evalrun())
    before = wait_until(uids, "the runner's Job")
    operator.kill()
    api.kubectl("annotate", "jobs", "--all", f"{names.KEY_ID}-")
    operator.start().kill()
    assert uids() == before

    api.delete("secret", "evalplane-key")
    operator.start()
    wait_until(lambda: len(now := uids()) == 1 and now != before, "a new Job")


def test_a_secret_is_followed_while_it_is_good_and_metrics_need_a_login(api, site):
    def issue(host):
        pair = {key: value.decode() for key, value in authority.new_certificate(issuer, [host], now()).items()}
        api.apply(secret("given", **pair))
        return pair["tls.crt"]

    def status(account=None):
        token = api.kubectl("create", "token", account).stdout.strip() if account else "wrong"
        headers = {"Authorization": f"Bearer {token}"}
        return site.get("metrics", "/metrics", issuer["tls.crt"].decode(), headers=headers).status_code

    issuer = authority.new_authority(now())
    first = issue("localhost")
    site.install(tls={"enabled": True, "secretName": "given"}, metrics={"requireLogin": True})
    assert not is_open(site.ports["plain"])
    assert site.get("metrics", "/metrics").status_code == 401
    assert [status(), status("default"), status("evalplane-metrics")] == [401, 403, 200]

    issue("elsewhere.test")
    wait_until(lambda: "Hostname mismatch" in (site.folder / "evalplane.log").read_text(), "the cause in the log")
    assert certificate_at(site.ports["store"]) == first
    second = issue("localhost")
    wait_until(lambda: certificate_at(site.ports["store"]) == second, "the renewed certificate")


@pytest.mark.parametrize("tls", [False, True])
def test_planning_never_sends_the_users_own_token_in_plain_http(api, tmp_path, tls, monkeypatch, caplog):
    with api.new_namespace() as home, Site(home, tmp_path, [api]) as site:
        site.install(tls=tls)
        api.kubectl("create", "serviceaccount", "user")
        api.kubectl("create", "rolebinding", "user", "--clusterrole=edit", f"--serviceaccount={api.namespace}:user")
        api.apply(evalrun("base", suspend=True))
        api.wait("evalrun", "base", lambda run: run["status"])
        monkeypatch.setenv("KUBECONFIG", str(api.write_kubeconfig(tmp_path / "user", service_account="user")))
        monkeypatch.setenv(*next(iter(site.place.items())))
        with captured(api) as ports:
            ClusterBackend().plan(EvalRun.model_validate(evalrun(baseline={"run": "base"})), ManifestSet())
    assert bool(ports[site.ports["store"]]) == tls
    assert ("The operator gave no plan" in caplog.text) != tls


def test_in_pods_an_upgrade_turns_on_tls_and_the_page_under_a_served_run(release, lab):
    home, team = release.cluster, lab.cluster
    home.apply(secret("oidc", **{"client-secret": "unused", "cookie-secret": "c" * 32}))
    oidc = {"issuer": "https://login.test", "clientId": "evalplane", "secretName": "oidc"}
    ui = {"enabled": True, "url": "https://evals.test", "oidc": oidc, "ingress": {"enabled": True}}
    before = lab.start("before", hold=True)
    lab.halfway("before")
    (runner,) = lab.pods(before, gpu=False)

    with release.configured({"tls": {"enabled": True}, "ui": ui}):
        assert [pod["metadata"]["uid"] for pod in lab.pods(before, gpu=False)] == [runner["metadata"]["uid"]]
        lab.release("before")
        lab.start("after")
        for name in "before", "after":
            assert ended(team, name, timeout=240)["status"]["url"].startswith("https://evals.test/namespaces/")
            assert len(lab.evalplane("samples", name)) == SUMS
            assert set(lab.models[name].answered.values()) == {1}

        home.kubectl("rollout", "status", "deployment/evalplane-ui", "--timeout=180s")
        trusted = trusting(base64.b64decode(home.get("secret", "evalplane-tls")["data"]["ca.crt"]).decode())
        address = home.get("service", "evalplane-ui")["spec"]["clusterIP"]
        with httpx.Client(trust_env=False, transport=httpx.HTTPTransport(trusted, retries=5)) as client:
            name = {"sni_hostname": f"evalplane-ui.{home.namespace}.svc"}
            assert client.get(f"https://{address}/", extensions=name).status_code == 401
