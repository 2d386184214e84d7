"""In whose name a label is stored: the shared page's word counts, and no other. test_shared_install.py signs in."""

import httpx
import pytest

from evalplane.api.base import now
from evalplane.api.labels import Label
from evalplane.sdk.cluster.backend import ClusterBackend
from evalplane.testing import ScriptedServer
from tests.support.browser import served
from tests.support.cluster.site import Site
from tests.support.command import adds

pytestmark = pytest.mark.slow


@pytest.fixture
def team(api):
    with api.new_namespace() as view:
        yield view


def test_a_user_of_the_stores_port_labels_only_in_the_name_of_their_token(api, team, tmp_path, monkeypatch):
    with Site(api, tmp_path, [team]) as site, ScriptedServer(adds, host=api.host_address) as model:
        oidc = {"issuer": "https://login.test", "clientId": "evalplane", "secretName": "oidc"}
        site.install(tls=True, ui={"enabled": True, "url": "https://evals.test", "oidc": oidc})
        assert site.secret("evalplane-tls-ui")["tls.key"] != site.secret("evalplane-tls")["tls.key"]
        site.apply_run(team, "run", model.url)
        uid = site.finished(team, "run")["metadata"]["uid"]
        team.kubectl("create", "serviceaccount", "user")
        team.kubectl("create", "rolebinding", "team", "--clusterrole=edit", f"--serviceaccount={team.namespace}:user")
        monkeypatch.setenv("EVALPLANE_OPERATOR", site.place["EVALPLANE_OPERATOR"])

        def backend_of(view, account):
            monkeypatch.setenv("KUBECONFIG", str(view.write_kubeconfig(tmp_path / account, service_account=account)))
            return ClusterBackend(team.namespace)

        page, user = backend_of(api, "evalplane-ui"), backend_of(team, "user")
        run, name = user.get("run"), f"system:serviceaccount:{team.namespace}:user"
        adas = Label(id="sums/0", verdict="right", by="ada", time=now(), answer_digest="any")
        page.put_label(run, "sums", adas)
        user.put_label(run, "sums", adas.model_copy(update={"verdict": None}))
        user.put_label(run, "sums", adas.model_copy(update={"verdict": "wrong"}))
        assert {each.by: each.verdict for each in user.labels(run, "sums")} == {"ada": "right", name: "wrong"}

        with served(user) as url, httpx.Client(trust_env=False) as client:  # As `evalplane ui --cluster`.
            route = f"{url}api/results/sums/{uid}/labels"
            assert client.post(route, json={"id": "sums/1", "verdict": "right"}).json()["by"] == name
            assert client.get(route).json()["author"] == name
