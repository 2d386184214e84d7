"""The plan that a command gets before it creates a run: the operator's, or else its own."""

from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml

from evalplane.api.benchmark import Benchmark
from evalplane.api.errors import InputError
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.planning.store_api import PREFIX, TOKEN_HEADER
from evalplane.sdk.cluster.backend import ClusterBackend
from tests.support.cluster.lab import resource
from tests.support.cluster.operator import WEIGHTS, evalrun
from tests.support.polling import HTTP


def backend_of(operator, monkeypatch):
    """With no node, the operator is no pod that the API server could proxy to, so its store is reached directly."""
    token = yaml.safe_load(Path(operator.api.kubeconfig).read_text())["users"][0]["user"]["token"]
    monkeypatch.setenv("EVALPLANE_TOKEN", token)
    monkeypatch.setenv("EVALPLANE_OPERATOR", f"{operator.home.namespace}/evalplane")

    @contextmanager
    def stream(method, path, **options):
        url = f"http://127.0.0.1:{operator.reading_port}{path.partition('/proxy')[2]}"
        yield HTTP.request(method, url, **options).raise_for_status()

    backend = ClusterBackend()
    backend.store._api = SimpleNamespace(stream=stream, call=backend._api.call)
    return backend


def plan(backend, given=None, **fields):
    return backend.plan(EvalRun.model_validate(evalrun(**fields)), given or ManifestSet())


def test_a_dry_run_gets_the_operators_defaults_and_refusals(api, operator, monkeypatch):
    images = {"operator": "operator.test/operator:1", "runners": {"lm-eval": "operator.test/lm-eval:1"}}
    operator.start(images=images | {"vllm": "operator.test/vllm:1"}, allowedServerImages=["operator.test/*"])
    backend = backend_of(operator, monkeypatch)

    for model, words in [
        ({"source": "/checkpoints/step-1"}, "a pod cannot see the folder"),
        ({"source": "hf://org/model", "credentialsRef": "env:HF_TOKEN"}, "env: is for a laptop"),
        (WEIGHTS | {"server": {"image": "other.test/server:1"}}, "is not allowed on this cluster"),
        ({"run": "absent"}, "there is no run named 'absent'"),
    ]:
        with pytest.raises(InputError, match=words):
            plan(backend, model=model)
    with pytest.raises(InputError, match="Did you mean 'gsm8k'"):
        plan(backend, benchmarks=["gsm8"])

    own = Benchmark.model_validate(resource("Benchmark", "own", runner="lm-eval", suites=["own"]))
    given = ManifestSet(benchmarks={"own": (own, Path("own.yaml"))})
    planned = plan(backend, given, model=WEIGHTS, benchmarks=["gsm8k", "own"])
    assert planned.engine == "operator.test/vllm:1"
    assert [each.origin for each in planned.benchmarks] == ["built-in", "own.yaml"]
    assert backend.catalogue()["gsm8k"].origin == "built-in"
    (task,) = plan(backend, benchmarks=["lm-eval:arc_easy"]).benchmarks
    assert (task.name, task.spec.suites) == ("lm-eval.arc-easy", ["arc_easy"])
    assert api.list("evalruns") == operator.store.ledger() == []

    api.apply(EvalRun.model_validate(evalrun("task", benchmarks=["lm-eval:arc_easy"])).as_written())
    assert operator.wait("task", "Starting")["status"]["provenance"]["benchmarks"] == [task.resolved.document()]
    assert len(operator.pods("task")) == 1

    api.apply(evalrun("base", suspend=True))
    operator.wait("base", "Suspended")
    assert plan(backend, baseline={"run": "base"}).baseline is None
    api.apply(evalrun())
    frozen = operator.wait("run", "Starting")["status"]["provenance"]["benchmarks"]
    assert [each.resolved.document() for each in plan(backend).benchmarks] == frozen

    route = f"http://127.0.0.1:{operator.reading_port}{PREFIX}/{api.namespace}/plan"
    api.kubectl("create", "serviceaccount", "nobody")
    token = api.kubectl("create", "token", "nobody").stdout.strip()
    assert HTTP.post(route, headers={TOKEN_HEADER: token}).status_code == httpx.codes.FORBIDDEN


def test_the_users_own_token_is_told_from_one_that_is_meant_for_the_operator(api, monkeypatch):
    monkeypatch.setenv("EVALPLANE_OPERATOR", f"{api.namespace}/evalplane")
    assert ClusterBackend().store.sends_own_token
    api.kubectl("create", "serviceaccount", "evalplane-cli")
    assert not ClusterBackend().store.sends_own_token


def test_with_no_operator_to_ask_a_dry_run_plans_by_itself_and_says_so(api, caplog):
    assert plan(ClusterBackend()).benchmarks[0].origin == "built-in"
    assert "The operator gave no plan" in caplog.text
