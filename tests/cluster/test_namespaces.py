"""Namespaces that come and go, under an operator process beside a real API server."""

import json
import uuid
from contextlib import ExitStack, contextmanager

import pytest

from evalplane.planning.store_api import PREFIX, TOKEN_HEADER
from tests.cluster.test_command_line import one_error, token_of
from tests.support.cluster.operator import OperatorProcess, evalrun
from tests.support.cluster.waiting import wait_until
from tests.support.polling import HTTP
from tests.support.slos import ended, evalslo


def eventually(check, what="the operator to act"):
    return wait_until(check, what, timeout=60)


@pytest.fixture
def team(api):
    """Makes a namespace of a name, with labels. The test's own namespace is the operator's."""
    with ExitStack() as stack:

        def make(name, **labels):
            view = stack.enter_context(api.new_namespace(f"{api.namespace}-{name}"))
            if labels:
                view.patch("namespace", view.namespace, {"metadata": {"labels": labels}})
            return view

        yield make


@contextmanager
def operator_of(api, folder, **values):
    operator = OperatorProcess(api, folder, values=values)
    try:
        yield operator
    finally:
        operator.stop()
        print(text := operator.log.read_text())
    assert not [line for line in map(json.loads, text.splitlines()) if "exception" in line]


def labelled():
    labels = {"evals": uuid.uuid4().hex}
    return labels, {"watchNamespaceSelector": {"matchLabels": labels}}


def remove(view):
    view.delete("namespace", view.namespace, "--wait=false")
    view.wait_gone("namespace", view.namespace)


def finish(operator, view, name="run", score=0.5):
    view.apply(evalrun(name))
    operator = operator.seeing(view)
    operator.runner(name).finish(score)
    operator.wait(name, "Succeeded")
    eventually(lambda: not operator.jobs(name))
    return operator.key(name)


def read(operator, view, token, route="runs"):
    url = f"http://127.0.0.1:{operator.reading_port}{PREFIX}/{view.namespace}/{route}"
    return HTTP.get(url, headers={TOKEN_HEADER: token}, timeout=30)


def stored_names(operator, view, token):
    *lines, end = read(operator, view, token).raise_for_status().text.splitlines()
    assert end == "end"
    return sorted(json.loads(line)["metadata"]["name"] for line in lines)


def scores(operator, view):
    return [value for labels, value in operator.samples("evalplane_score") if labels["namespace"] == view.namespace]


def refused(operator):
    return {labels["watched_namespace"] for labels, value in operator.samples("evalplane_watch_refused") if value}


@pytest.mark.slow
def test_a_deleted_namespace_delays_no_other_teams_run_and_is_taken_up_again_when_it_returns(api, team, tmp_path):
    a, b, c = map(team, "abc")
    with operator_of(api, tmp_path, watchNamespaces=[a.namespace, b.namespace, c.namespace]) as operator:
        operator.start(maxConcurrentRuns=2)
        finish(operator, c, "old")
        a.apply(evalrun())
        c.apply(evalrun())
        runner = operator.seeing(a).runner()
        operator.seeing(c).runner()
        remove(c)
        eventually(lambda: refused(operator) == {c.namespace})
        assert f"may not read the namespace {c.namespace}" in operator.log.read_text()

        finish(operator, b, "before")  # in the place that the deleted run had
        assert operator.get("/healthz").is_success
        operator.kill()
        operator.start(maxConcurrentRuns=2)
        finish(operator, b, "after")
        runner.finish(0.25)
        assert operator.seeing(a).wait("run", "Succeeded")["status"]["score"] == "0.25"
        assert operator.get("/healthz").is_success and refused(operator) == {c.namespace}

        c = team("c")
        c.apply(evalrun("early"))
        operator.grant()
        operator.seeing(c).wait("early", "Starting")
        eventually(lambda: not refused(operator))
        assert stored_names(operator, c, token_of(c, "viewer", reader_role(c))) == ["early"]
        assert not scores(operator, c)


@pytest.mark.slow
def test_a_run_whose_namespace_lacked_its_role_for_minutes_goes_on_when_that_is_back(api, team, tmp_path):
    view = team("a")
    with operator_of(api, tmp_path, watchNamespaces=[view.namespace]) as operator:
        inside = operator.start().seeing(view)
        view.apply(evalrun())
        (job,), runner = eventually(inside.jobs), inside.runner()
        runner.report("Asking")
        view.kubectl("delete", "rolebindings", "--all")
        wait_until(lambda: "no longer handled" in operator.log.read_text(), "the operator to give up", 240)
        eventually(lambda: not runner.send("POST", "/identity", {"scope": "weights"}).is_success)

        operator.grant()
        eventually(lambda: runner.send("POST", "/identity", {"scope": "weights"}).is_success)
        assert [each["metadata"]["uid"] for each in inside.jobs()] == [job["metadata"]["uid"]]
        runner.finish()
        inside.wait("run", "Succeeded")
        eventually(lambda: operator.store.run(inside.key()).status.phase == "Succeeded")


def reader_role(view):
    """The chart's `view` is not installed here."""
    name = f"{view.namespace}-reader"
    rules = [{"apiGroups": ["evalplane.dev"], "resources": ["evalruns"], "verbs": ["get", "create", "delete"]}]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}}
    view.apply(role | {"rules": rules})
    return name


@pytest.mark.slow
def test_a_namespace_is_handled_while_it_has_the_label(api, team, tmp_path):
    labels, values = labelled()
    late, other = team("late"), team("other")
    with operator_of(api, tmp_path, **values) as operator:
        operator.start()
        for view in late, other:
            view.apply(evalrun())
        late.patch("namespace", late.namespace, {"metadata": {"labels": labels}})
        in_late = operator.seeing(late)
        in_late.runner().report("Asking")

        late.patch("namespace", late.namespace, {"metadata": {"labels": {"evals": None}}})
        late.apply(evalrun("unseen"))
        eventually(lambda: not in_late.jobs())
        late.patch("namespace", late.namespace, {"metadata": {"labels": labels}})
        late.apply(evalrun("third"))
        eventually(in_late.jobs)
        in_late.runner().finish()
        in_late.wait("run", "Succeeded")
        in_late.wait("unseen", "Starting")
        eventually(lambda: operator.store.run(in_late.key()).status.phase == "Succeeded")
        assert "phase" not in other.get("evalrun", "run")["status"] and not other.list("jobs")


@pytest.mark.slow
def test_a_new_namespace_of_an_old_name_inherits_nothing_until_an_administrator_adopts_it(
    api, team, tmp_path, evalplane
):
    labels, values = labelled()
    first = team("a", **labels)
    name = first.namespace
    with operator_of(api, tmp_path, **values) as operator:
        operator.store.record(of_0_2_0 := ended(namespace=name))
        operator.start_in_pod()
        key = finish(operator, first)
        both = sorted(["run", of_0_2_0.metadata.name])
        assert stored_names(operator, first, token_of(first, "viewer", reader_role(first))) == both
        assert scores(operator, first)
        remove(first)

        second = team("a")
        token = token_of(second, "viewer", reader_role(second))
        assert "does not handle the namespace" in read(operator, second, token).text
        second.patch("namespace", name, {"metadata": {"labels": labels}})
        second.apply(evalslo())

        def inherits_nothing():
            assert stored_names(operator, second, token) == []
            assert read(operator, second, token, f"runs/{key.uid}/benchmarks/gsm8k/outcome").text == "end\n"
            assert not scores(operator, second)

        inherits_nothing()
        assert second.wait("evalslo", "maths", lambda slo: slo["status"]["state"])["status"]["state"] == "NoData"
        operator.kill()
        operator.start_in_pod()
        inherits_nothing()

        eventually(operator.served_ports)
        evalplane.env |= {"EVALPLANE_OPERATOR": f"{api.namespace}/evalplane"}
        assert read(operator, second, token, "folders").status_code == 403
        second.apply(evalrun("own"))
        runner = operator.seeing(second).runner("own")
        assert "has runs under way, such as own" in one_error(evalplane("namespaces", "adopt", name, status=2))
        runner.finish()
        operator.seeing(second).wait("own", "Succeeded")
        eventually(lambda: not second.list("jobs"))
        own = f"{name}_{second.get('namespace', name)['metadata']['uid']}"
        listed = evalplane.json("namespaces", "ls")
        assert [(each["folder"], each["inUse"], each["runs"]) for each in listed] == [(name, False, 2), (own, True, 1)]

        told = " ".join(evalplane("namespaces", "adopt", name).stderr.split())
        assert "has adopted 2 runs" in told and f"--folder {own}" in told
        assert f"they are in {own}" in str(evalplane.json("doctor", "-n", name))
        assert "nothing to adopt" in evalplane("namespaces", "adopt", name).stderr
        assert stored_names(operator, second, token) == both
        second.wait("evalslo", "maths", lambda slo: slo["status"]["total"] == 2)

        assert own in evalplane("namespaces", "remove", name, status=2).stdout
        assert stored_names(operator, second, token) == both
        assert "Runs removed: 3" in evalplane("namespaces", "remove", name, "--yes").stderr
        assert stored_names(operator, second, token) == []
        assert not [each for each in operator.store.objects.sizes("") if name in each]
