"""An install for many teams, in pods: failover, signing in, what a listener sees, and backup and restore."""

import asyncio
import base64
import json
import signal
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from evalplane.testing import ScriptedServer
from evalplane.web import routes
from tests.cluster.test_command_line import as_user, token_of
from tests.support.browser import accessibility_faults, chromium
from tests.support.cluster.capture import captured
from tests.support.cluster.lab import SMALL, SUMS, ended, ready, resource
from tests.support.cluster.operator import evalrun
from tests.support.cluster.shared_release import PAGE, PAGE_HOST, in_place_of
from tests.support.cluster.waiting import wait_until
from tests.support.oidc_provider import sign_in
from tests.support.slos import evalslo

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

RUNS, MODELS, KILLS, STEP = 20, 4, 5, 4
LEASE_SECONDS, PATIENCE = 15, 400
USERS = {"bo": ["staff"]} | {name: ["alpha", "staff"] for name in ("ada", "cy", "di", "ed", "flo")}


@pytest.fixture(scope="module")
def release(release, tmp_path_factory):
    with in_place_of(release, tmp_path_factory.mktemp("shared"), USERS) as shared:
        yield shared


class Models:
    """Model `mN` is wrong on each multiple of N + 2, and any other gives its name. None answers beyond `up_to`."""

    def __init__(self):
        self.up_to, self.asked, self.url = SUMS, 0, None

    async def answer(self, prompt, body):
        number, model = int(prompt.split()[-2]), body["model"]
        self.asked += 1
        while number >= self.up_to:
            await asyncio.sleep(0.2)
        if not model[1:].isdigit():
            return f"private words of {model}"
        return str(2 * number if number % (int(model[1:]) + 2) else -1)

    def run(self, name, model, **spec):
        model = {"name": f"model-of-{model}", "endpoint": {"url": self.url, "model": model}, "requestTimeout": "30m"}
        return evalrun(name, model, ["sums"], pods={"runner": SMALL}, **spec)


@pytest.fixture
def models(cluster):
    made = Models()
    with ScriptedServer(made.answer, host=cluster.host_address, slots=10_000) as server:
        made.url = server.url
        yield made


def add_sums(team):
    team.apply(resource("Benchmark", "sums", runner="sums", suites=["sums"], limit=SUMS))


def all_runs(team, names, condition, what):
    """The status of each run, once those of `names` meet the condition."""

    def holds():
        runs = {run["metadata"]["name"]: run.get("status", {}) for run in team.list("evalruns")}
        assert not [status["failure"] for status in runs.values() if "failure" in status]
        return all(condition(runs[name]) for name in names) and runs

    return wait_until(holds, what, PATIENCE, interval=1)


def succeeded(team, *names):
    return all_runs(team, names, lambda status: status.get("phase") == "Succeeded", "the runs to succeed")


def jobs_made(team):
    """How many pods each run's Jobs have had. The events outlast the Jobs."""
    made = (each for each in team.list("events") if each["reason"] == "SuccessfulCreate")
    return Counter(each["involvedObject"]["name"].partition("-sums-")[0] for each in made)


def test_twenty_runs_outlast_kills_of_the_leader_its_sleep_a_drain_and_an_upgrade(release, cluster, models, evalplane):
    home, takeovers = release.cluster, []

    @contextmanager
    def disturbed():
        """Gives the leader's pod and the standby's. Answers come in meanwhile, and must all arrive afterwards."""
        home.wait("poddisruptionbudget", "evalplane", lambda each: each["status"]["disruptionsAllowed"] == 1, PATIENCE)
        (leader,) = release.served()
        (standby,) = set(release.pods()) - {leader}
        models.up_to += STEP
        yield leader, standby
        all_runs(cluster, names, lambda status: status.get("progress", {}).get("done") == models.up_to, "progress")

    @contextmanager
    def taken_over_by(standby):
        began = time.monotonic()
        yield
        wait_until(lambda: release.served() == [standby], "the Service to lead to the standby", PATIENCE)
        takeovers.append(time.monotonic() - began)

    add_sums(cluster)
    calm, names = [f"calm-{index}" for index in range(MODELS)], [f"run-{index}" for index in range(RUNS)]
    cluster.apply(*(models.run(name, f"m{index}") for index, name in enumerate(calm)))
    succeeded(cluster, *calm)

    models.up_to = models.asked = 0  # The first kill comes while the Jobs are being made.
    cluster.apply(*(models.run(name, f"m{index % MODELS}") for index, name in enumerate(names)))
    for _ in range(KILLS):
        with disturbed() as (leader, standby), taken_over_by(standby):
            release.process_of(leader).kill()
            home.delete("pod", leader, "--force")

    with disturbed() as (leader, standby), ExitStack() as waking:
        sleeper = release.process_of(leader)
        waking.callback(sleeper.send_signal, signal.SIGCONT)
        with taken_over_by(standby):
            sleeper.send_signal(signal.SIGSTOP)
        waking.close()
        home.wait("pod", leader, lambda pod: pod["status"]["containerStatuses"][0]["restartCount"] == 1, PATIENCE)
        standing_by = f"Standing by, while {standby}:"
        wait_until(lambda: standing_by in home.kubectl("logs", leader, check=False).stdout, "it to stand by", PATIENCE)

    with disturbed() as (leader, standby), taken_over_by(standby):
        home.evict(leader)
        assert "disruption budget" in home.evict(standby, check=False).stderr

    with disturbed() as before:
        assert not [line for line in release.log_lines() if "exception" in line]
        release.values["store"]["patience"] = "3m"
        release.upgrade()
        assert not {*before} & {*release.pods()}

    models.up_to = SUMS
    runs = succeeded(cluster, *names)
    print("Seconds to take over after each kill, the sleep and the drain:", *(f"{each:.1f}" for each in takeovers))
    marks = {
        name: {each["id"]: each["scores"] for each in evalplane.json("samples", name, "--cluster")} for name in runs
    }
    for index, name in enumerate(names):
        twin = calm[index % MODELS]
        assert runs[name]["results"][0]["metrics"] == runs[twin]["results"][0]["metrics"]
        assert marks[name] == marks[twin] and len(marks[name]) == SUMS
    assert len({runs[name]["score"] for name in calm}) == MODELS
    assert jobs_made(cluster) == dict.fromkeys(runs, 1)
    assert models.asked == RUNS * SUMS
    assert max(takeovers) < 2 * LEASE_SECONDS
    assert not [line for line in release.log_lines() if "exception" in line]


@contextmanager
def signed_in(release, user, address):
    """A browser that reaches the page by its Service, as an Ingress would."""
    provider = release.cluster.host_address
    with chromium({PAGE_HOST: release.address_of(PAGE), provider: provider}) as browser:
        page = browser.new_context(ignore_https_errors=True).new_page()
        page.set_default_timeout(120_000)
        page.goto(address)
        sign_in(page, user)
        page.wait_for_url(f"*://{PAGE_HOST}/namespaces/**")
        yield page


def shows(page, text):
    page.get_by_text(text).filter(visible=True).first.wait_for()


def fetch(page, path):
    """As the page's own script would."""
    return page.evaluate("(path) => fetch(path).then(async (reply) => [reply.status, await reply.text()])", path)


def samples_of(run):
    return f"/namespaces/{run['metadata']['namespace']}/api/results/sums/{run['metadata']['uid']}/samples/0"


def every_route(run):
    class Parts(dict):
        def __missing__(self, name):
            known = {"benchmark": "sums", "page": "0", "metric": "right", "namespace": run["metadata"]["namespace"]}
            return known.get(name, run["metadata"]["uid"])

    return [route.path.format_map(Parts()) for module in routes.modules() for route in module.ROUTES]


def test_two_users_of_two_teams_each_see_only_their_own_runs_and_only_an_editor_labels(release, cluster, models):
    with cluster.new_namespace() as beta:
        teams, site = {"ada": cluster, "bo": beta}, f"https://{PAGE_HOST}"
        cluster.kubectl("create", "rolebinding", "team", "--clusterrole=view", "--group=oidc:alpha")
        beta.kubectl("create", "rolebinding", "team", "--clusterrole=edit", "--user=oidc:bo@example.test")
        for user, team in teams.items():
            add_sums(team)
            team.apply(models.run(user, user))
        runs = {user: ended(team, user, PATIENCE) for user, team in teams.items()}

        for user, other, may_label in ("ada", "bo", False), ("bo", "ada", True):
            own, theirs, name = teams[user].namespace, teams[other].namespace, f"oidc:{user}@example.test"
            with signed_in(release, user, runs[user]["status"]["url"]) as page:
                shows(page, f"model-of-{user}")
                assert page.url.startswith(runs[user]["status"]["url"])
                page.get_by_role("link", name=own, exact=True).click()
                shows(page, f"Signed in as {name}")
                assert page.locator("li").all_inner_texts() == [own]
                assert not accessibility_faults(page)
                assert page.goto(f"{site}/namespaces/{theirs}/").status == 403

                page.goto(f"{site}/namespaces/{own}")
                shows(page, f"model-of-{user}")
                assert f"model-of-{other}" not in page.content()
                status, text = fetch(page, samples_of(runs[user]))
                assert status == 200 and f"private words of {user}" in text
                for path in every_route(runs[other]):
                    assert fetch(page, f"/namespaces/{theirs}/api/{path}")[0] == 403
                    assert f"of-{other}" not in (text := fetch(page, f"/namespaces/{own}/api/{path}")[1])
                    assert f"words of {other}" not in text

                page.goto(f"{site}/namespaces/{own}/#benchmark=sums&run={runs[user]['metadata']['uid']}")
                page.get_by_role("button", name="Wrong").last.click()
                shows(page, f"Saved as {name}." if may_label else "may not create evalruns")
                record = {(each["path"], each["status"]) for each in release.audit(PAGE) if each["user"] == name}
                label = samples_of(runs[user]).replace("samples/0", "labels"), 200 if may_label else 403
                assert {(samples_of(runs[user]), 200), (samples_of(runs[other]), 403), label} <= record
                assert {status for _, status in record} <= {200, 400, 403, 404}

                teams[user].delete("rolebinding", "team")
                assert fetch(page, samples_of(runs[user]))[0] == 403
                page.goto(site)
                page.get_by_role("button", name="Sign out").click()
                shows(page, "signed out")
                assert fetch(page, samples_of(runs[user]))[0] == 401

        labels = [each for each in release.audit() if each["method"] == "POST" and each["path"].endswith("/labels")]
        assert [(each["user"].rpartition(":")[2], each["namespace"]) for each in labels] == [(PAGE, beta.namespace)]


def test_samples_come_from_memory_until_the_namespaces_name_goes_to_another_team(release, cluster, models):
    def admit(user):
        cluster.kubectl("create", "rolebinding", "team", "--clusterrole=view", f"--user=oidc:{user}@example.test")
        return signed_in(release, user, f"https://{PAGE_HOST}/namespaces/{cluster.namespace}/")

    with release.configured(values := {"watchNamespaces": [cluster.namespace]}):
        add_sums(cluster)
        cluster.apply(models.run("run", "run"))
        route, pods = samples_of(ended(cluster, "run", PATIENCE)), release.pods(PAGE)
        with admit("ed") as page:
            shows(page, "model-of-run")
            assert "private words" in fetch(page, route)[1]
            with release.operator_down():
                assert "private words" in fetch(page, route)[1]
        cluster.delete("namespace", cluster.namespace)
        cluster.ensure_namespace(cluster.namespace)
        release.upgrade(values)  # For the roles, which went with the namespace.
        with admit("flo") as page:
            shows(page, cluster.namespace)
            status, text = fetch(page, route)
        assert (status, "private words" in text, release.pods(PAGE)) == (404, False, pods)


@pytest.mark.parametrize(("tls", "user"), [(True, "cy"), (False, "di")])
def test_with_tls_a_listener_finds_tokens_and_samples_only_at_the_models_port(release, lab, evalplane, tls, user):
    team, site, question = lab.cluster, f"{'https' if tls else 'http'}://{PAGE_HOST}", "sums: 7 + 7 ="
    team.kubectl("create", "rolebinding", "team", "--clusterrole=view", "--group=oidc:alpha")
    as_user(team, evalplane, {"token": (token := token_of(team, "user", "view"))})
    any_token = token.partition(".")[0]  # Each service account's starts so.

    with release.configured({"tls": {"enabled": tls}, "ui": {"url": site}}), captured(team) as ports:
        run = lab.start("run", hold=True)
        team.wait("evalrun", "run", lambda run: run["status"]["progress"]["done"], PATIENCE)
        (keys,) = team.list("secrets", f"evalplane.dev/run-uid={run['metadata']['uid']}")
        keys = {name: base64.b64decode(value).decode() for name, value in keys["data"].items()}
        assert_policies_admit(release, lab, run, 8443 if tls else 8080)
        lab.release("run")
        succeeded(team, "run")
        assert question in evalplane("samples", "run", "--cluster", "-o", "json").stdout
        with signed_in(release, user, team.get("evalrun", "run")["status"]["url"]) as page:
            shows(page, team.namespace)
            assert question in fetch(page, samples_of(run))[1]
            (session,) = (each["value"] for each in page.context.cookies(site) if "session" in each["name"])
        assert "evalplane_score{" in release.scrape(tls=tls)
        lab.evalplane("prune", "--older-than", "1d")
        record = {(each["user"], each["path"].rpartition("/")[2]): each for each in release.audit()}

    assert record[f"system:serviceaccount:{team.namespace}:user", "samples"]["uid"] == run["metadata"]["uid"]
    pruning = record[f"system:serviceaccount:{release.namespace}:evalplane-cli", "prune"]
    assert (pruning["claimedUser"], json.loads(pruning["request"])["dryRun"]) == ("admin", False)

    carried = [
        ("collector", 8443 if tls else 8080, [keys["token"], question]),
        ("store", 8081, [token, any_token, question]),
        ("page", 8080, [session, question]),
        ("metrics", 9090, [any_token, "evalplane_score{"]),
    ]
    own_ports = b"".join(ports[port] for _, port, _ in carried)
    for name, port, texts in carried:
        print(f"{name}: {len(ports[port])} bytes")
        assert ports[port], name
        assert [text.encode() in (own_ports if tls else ports[port]) for text in texts] == [not tls] * len(texts), name
    on_the_models_port = [text.encode() in ports[8000] for text in (question, keys["server-key"], keys["token"])]
    assert on_the_models_port == [True, True, False]


def assert_policies_admit(release, lab, run, collector_port):
    """The test network enforces no policy, so the API server matches their selectors with the pods."""

    def selected(view, selector):
        found = view.list("pods", ",".join(f"{key}={value}" for key, value in selector["matchLabels"].items()))
        return {pod["metadata"]["name"] for pod in found if "deletionTimestamp" not in pod["metadata"]}

    team = lab.cluster
    runner, server = ({pod["metadata"]["name"] for pod in lab.pods(run, gpu=gpu)} for gpu in (False, True))
    for view, pods, port in (release.cluster, set(release.pods()), collector_port), (team, server, 8000):
        (policy,) = (each["spec"] for each in view.list("networkpolicies"))
        (rule,) = (each for each in policy["ingress"] if port in [listed["port"] for listed in each["ports"]])
        assert selected(view, policy["podSelector"]) == pods
        assert runner and runner <= selected(team, rule["from"][0]["podSelector"])


def test_a_restore_after_everything_is_deleted_brings_it_back_and_starts_no_finished_run(
    release, cluster, models, evalplane, tmp_path
):
    backup, template = tmp_path / "backup", models.run("", "m2", baseline={"suite": "nightly"})["spec"]
    suite = resource("EvalSuite", "nightly", template=template)

    def suites_run(count):
        status = cluster.wait("evalsuite", "nightly", lambda each: each["status"]["runCount"] == count)["status"]
        return cluster.wait("evalrun", status["runs"][0]["name"])["metadata"]["name"]

    def state():
        budget = cluster.wait("evalslo", "maths", lambda slo: slo["status"]["total"] == 3)["status"]
        history = {run["metadata"]["name"]: run for run in evalplane.json("ls", "--cluster")}
        del budget["conditions"], history["unfinished"]
        series = (line for line in release.scrape().splitlines() if line.startswith("evalplane_score{"))
        return history, budget, sorted(line for line in series if cluster.namespace in line)

    add_sums(cluster)
    cluster.apply(evalslo(selector={"benchmark": "sums"}, threshold=0.6), suite)
    cluster.apply(models.run("first", "m1"), models.run("deleted", "m0"))
    succeeded(cluster, "first", "deleted", nightly := suites_run(1))
    cluster.wait("evalsuite", "nightly", lambda each: ready(each)["status"] == "True")
    cluster.delete("evalrun", "deleted")
    models.up_to = STEP
    cluster.apply(models.run("unfinished", "m3"))
    cluster.wait("evalrun", "unfinished", lambda run: run["status"]["progress"]["done"] == STEP, PATIENCE)
    history, budget, scores = before = state()
    assert (len(history), budget["good"], len(scores)) == (3, 2, 3)
    samples = evalplane.json("samples", "deleted", "--cluster")
    wait_until(lambda: all(each["status"]["phase"] == "Active" for each in cluster.list("namespaces")), "other teams")
    assert evalplane.json("backup", backup)["resources"] == 6

    release.remove()
    cluster.delete("namespace", cluster.namespace)
    release.install()
    cluster.ensure_namespace(cluster.namespace)
    models.asked = 0
    assert evalplane.json("restore", backup)["resources"] == 6
    assert "failed" not in [each["state"] for each in evalplane.json("doctor", "-n", cluster.namespace)]
    cluster.apply(models.run("first", "m1"), suite)  # as a GitOps tool would

    cluster.wait("evalrun", "unfinished", lambda run: run["status"]["progress"]["done"] == STEP, PATIENCE)
    assert state() == before
    assert evalplane.json("samples", "deleted", "--cluster") == samples
    assert evalplane.json("get", "first", "--cluster") == history["first"]
    assert {run["metadata"]["name"] for run in cluster.list("evalruns")} == {"first", nightly, "unfinished"}
    assert ready(restored := cluster.get("evalsuite", "nightly"))["status"] == "True"
    assert cluster.get("evalrun", nightly)["metadata"]["ownerReferences"][0]["uid"] == restored["metadata"]["uid"]
    models.up_to = SUMS
    succeeded(cluster, "unfinished")
    assert (jobs_made(cluster), models.asked) == ({"unfinished": 1}, SUMS)

    cluster.apply(models.run("later", "m2", baseline={"run": "first"}))
    cluster.patch("evalsuite", "nightly", {"metadata": {"annotations": {"evalplane.dev/run-now": "again"}}})
    for name, baseline in ("later", "first"), (suites_run(2), nightly):
        status = succeeded(cluster, name)[name]
        assert status["provenance"]["baseline"] == {"name": baseline, "uid": history[baseline]["metadata"]["uid"]}
        assert status["results"][0]["metrics"][0]["delta"]["pairs"] == SUMS
