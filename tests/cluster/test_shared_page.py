"""The shared page, in a real browser and with a real OpenID Connect provider."""

import json
import sys
from contextlib import ExitStack

import httpx
import pytest
import yaml

from evalplane.api.base import now
from evalplane.api.labels import Label
from evalplane.sdk.cluster.backend import ClusterBackend
from evalplane.testing import ScriptedServer
from evalplane.web import routes
from evalplane.web.shared.sign_in import CALLBACK
from tests.cluster.test_namespaces import remove
from tests.support.browser import accessibility_faults, chromium, served
from tests.support.cluster.capture import captured
from tests.support.cluster.site import Site
from tests.support.oidc_provider import oidc_provider, sign_in

pytestmark = pytest.mark.slow

USERS = {"ada": ["alpha", "staff"], "bo": ["staff"]}


def answer(_, body):
    return f"private words of {body['model']}"


@pytest.fixture
def team(api):
    with api.new_namespace() as view:
        yield view


@pytest.fixture
def start(api, tmp_path):
    """Starts an install with a page, and gives it with a scripted model and a way to open a browser's profile."""
    with ExitStack() as stack:

        def start(teams, *, tls, **values):
            site = stack.enter_context(Site(api, tmp_path, teams))
            (folder := tmp_path / "provider").mkdir()
            provider = oidc_provider(folder, site.ports["provider"], site.page_url(tls) + CALLBACK, USERS)
            site.install(tls=tls, issuer=stack.enter_context(provider), **values)
            site.start_page()
            model = stack.enter_context(ScriptedServer(answer, host=api.host_address))
            browser = stack.enter_context(chromium())
            return site, model, lambda: browser.new_context(ignore_https_errors=True).new_page()

        yield start


def fetch(page, path, **options):
    """As the page's own script would."""
    script = "([path, options]) => fetch(path, options).then(async (reply) => [reply.status, await reply.text()])"
    return page.evaluate(script, [path, options])


def samples_of(run):
    return f"/namespaces/{run['metadata']['namespace']}/api/results/sums/{run['metadata']['uid']}/samples/0"


def test_two_users_of_two_teams_each_see_only_their_own_runs(api, start):
    with api.new_namespace() as alpha, api.new_namespace() as beta:
        site, model, new_page = start([alpha, beta], tls=True)
        alpha.kubectl("create", "rolebinding", "team", "--clusterrole=view", "--group=oidc:alpha")
        beta.kubectl("create", "rolebinding", "team", "--clusterrole=edit", "--user=oidc:bo@example.test")
        runs = {}
        for user, team in ("ada", alpha), ("bo", beta):
            site.apply_run(team, user, model.url)
            runs[user] = site.finished(team, user)

        for user, other in ("ada", "bo"), ("bo", "ada"):
            own, theirs = (runs[name]["metadata"]["namespace"] for name in (user, other))
            assert site.get("page", samples_of(runs[user])).status_code == 401
            (page := new_page()).goto(runs[user]["status"]["url"])
            sign_in(page, user)
            page.get_by_text(f"model-of-{user}").filter(visible=True).first.wait_for()
            assert page.url.startswith(runs[user]["status"]["url"])

            page.get_by_role("link", name=own, exact=True).click()
            page.get_by_text(f"Signed in as oidc:{user}@example.test").wait_for()
            assert page.locator("li").all_inner_texts() == [own]
            assert not accessibility_faults(page)
            assert page.goto(f"{site.page_url(True)}/namespaces/{theirs}/").status == 403

            page.goto(f"{site.page_url(True)}/namespaces/{own}")
            page.get_by_text(f"model-of-{user}").filter(visible=True).first.wait_for()
            assert f"model-of-{other}" not in page.content()
            status, text = fetch(page, samples_of(runs[user]))
            assert status == 200 and f"private words of {user}" in text
            for path in every_route(runs[other]):
                assert fetch(page, f"/namespaces/{theirs}/api/{path}")[0] == 403
                assert f"of-{other}" not in (text := fetch(page, f"/namespaces/{own}/api/{path}")[1])
                assert f"words of {other}" not in text
            reads = {(line["user"], line["path"], line["status"]) for line in site.audit("evalplane-ui")}
            name = f"oidc:{user}@example.test"
            assert {(name, samples_of(runs[user]), 200), (name, samples_of(runs[other]), 403)} <= reads
            assert {status for _, _, status in reads} <= {200, 400, 403, 404}

            labels = samples_of(runs[user]).replace("samples/0", "labels")
            label = {"body": json.dumps({"id": "sums/0", "verdict": "wrong"}), "method": "POST"}
            status, text = fetch(page, labels, headers={"Content-Type": "application/json"}, **label)
            assert status == {"ada": 403, "bo": 200}[user], text  # Only `edit` may label.
            assert status == 403 or json.loads(text)["by"] == name
            (line,) = (each for each in site.audit("evalplane-ui") if (each["user"], each["method"]) == (name, "POST"))
            assert (line["path"], line["status"]) == (labels, status)

        beta.delete("rolebinding", "team")
        assert fetch(page, samples_of(runs["bo"]))[0] == 403
        page.goto(site.page_url(True))
        page.get_by_role("button", name="Sign out").click()
        page.get_by_text("signed out").wait_for()
        assert fetch(page, samples_of(runs["bo"]))[0] == 401


def test_a_label_is_stored_in_the_name_of_whoever_signed_in_and_a_viewer_gives_none(start, team):
    site, model, new_page = start([team], tls=False)
    team.kubectl("create", "rolebinding", "readers", "--clusterrole=view", "--group=oidc:staff")
    team.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", "--user=oidc:bo@example.test")
    site.apply_run(team, "run", model.url)
    metadata = site.finished(team, "run")["metadata"]
    address = f"{site.page_url(False)}/namespaces/{metadata['namespace']}/#benchmark=sums&run={metadata['uid']}"
    for user, reply in ("bo", "Saved as oidc:bo@example.test."), ("ada", "may not create evalruns"):
        (page := new_page()).goto(address)
        sign_in(page, user)
        page.get_by_role("button", name="Wrong").last.click()
        page.get_by_text(reply).wait_for()
    assert page.locator(".given").all_inner_texts()[0].split()[:2] == ["Wrong", "oidc:bo@example.test"]

    route = f"/v1/namespaces/{metadata['namespace']}/runs/{metadata['uid']}/benchmarks/sums/labels"
    writes = [line for line in site.audit("evalplane") if line["method"] == "POST" and line["path"] == route]
    assert [(line["user"].rpartition(":")[2], line["status"]) for line in writes] == [("evalplane-ui", 200)]


def test_a_user_of_the_stores_port_labels_only_in_the_name_of_their_token(api, team, tmp_path, monkeypatch):
    with Site(api, tmp_path, [team]) as site, ScriptedServer(answer, host=api.host_address) as model:
        site.install(tls=True, issuer="https://login.test")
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


def test_samples_come_from_memory_until_the_namespaces_name_goes_to_another_team(api, start):
    name = f"{api.namespace}-team"

    def admit(view, user):
        view.kubectl("create", "rolebinding", "team", "--clusterrole=view", f"--user=oidc:{user}@example.test")
        (page := new_page()).goto(site.page_url(False))
        sign_in(page, user)
        page.get_by_text("Signed in as").wait_for()
        page.goto(f"{site.page_url(False)}/namespaces/{name}/")
        return page

    with api.new_namespace(name) as first:
        site, model, new_page = start([first], tls=False)
        site.apply_run(first, "run", model.url)
        route, page = samples_of(site.finished(first, "run")), admit(first, "ada")
        assert "private words" in fetch(page, route)[1]
        site.stop_operator()
        assert "private words" in fetch(page, route)[1]
        remove(first)
    with api.new_namespace(name) as second:
        site.install(tls=False, issuer="https://login.test")  # For the roles, which went with the namespace.
        status, text = fetch(admit(second, "bo"), route)
        assert (status, "private words" in text) == (404, False)


def every_route(run):
    class Parts(dict):
        def __missing__(self, name):
            known = {"benchmark": "sums", "page": "0", "metric": "right", "namespace": run["metadata"]["namespace"]}
            return known.get(name, run["metadata"]["uid"])

    return [route.path.format_map(Parts()) for module in routes.modules() for route in module.ROUTES]


@pytest.mark.parametrize("tls", [True, False])
def test_a_capture_holds_tokens_and_sample_text_only_without_tls(api, team, start, tls):
    site, model, new_page = start([team], tls=tls, metrics={"requireLogin": True})
    team.kubectl("create", "serviceaccount", "user")
    subjects = f"--serviceaccount={team.namespace}:user", "--group=oidc:alpha"
    team.kubectl("create", "rolebinding", "team", "--clusterrole=edit", *subjects)
    kubeconfig = team.write_kubeconfig(site.folder / "user", service_account="user")
    users_token = yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]["token"]
    scrapers_token = api.kubectl("create", "token", "evalplane-metrics").stdout.strip()
    command, words = (sys.executable, "-m", "evalplane", "--cluster", "-n", team.namespace), "private words of run"

    with captured(api) as ports:
        site.apply_run(team, "run", model.url)
        run = site.finished(team, "run")
        shown = api.run(*command, "samples", "run", "-o", "json", env=site.place | {"KUBECONFIG": str(kubeconfig)})
        assert words in shown.stdout
        (page := new_page()).goto(f"{site.page_url(tls)}/namespaces/{team.namespace}/")
        sign_in(page, "ada")
        page.get_by_text("model-of-run").filter(visible=True).first.wait_for()
        assert words in fetch(page, samples_of(run))[1]
        assert (
            "model-of-run"
            in site.get("metrics", "/metrics", headers={"Authorization": f"Bearer {scrapers_token}"}).text
        )

    ((_, runners_env),) = site.runners.values()
    (session,) = (each["value"] for each in page.context.cookies() if each["name"].endswith("evalplane-session"))
    carried = {
        "tls" if tls else "plain": [runners_env["EVALPLANE_RUN_TOKEN"], words],
        "store": [users_token, site.token_of("evalplane-ui"), words],
        "page": [session, words],
        "metrics": [scrapers_token, "model-of-run"],
    }
    own_ports = b"".join(ports[port] for name, port in site.ports.items() if name != "provider")
    for name, texts in carried.items():
        stream = ports[site.ports[name]]
        assert stream, name
        print(f"{name}: {len(stream)} bytes")
        assert [text.encode() in (own_ports if tls else stream) for text in texts] == [not tls] * len(texts), name
    assert words.encode() in ports[model.port]

    api.run(*command, "prune", "--older-than", "1d", env=site.place)
    record = {(each["user"], each["path"].rpartition("/")[2]): each for each in site.audit("evalplane")}
    assert record[f"system:serviceaccount:{team.namespace}:user", "samples"]["uid"] == run["metadata"]["uid"]
    pruning = record[f"system:serviceaccount:{api.namespace}:evalplane-cli", "prune"]
    assert (pruning["claimedUser"], json.loads(pruning["request"])["dryRun"]) == ("admin", False)
