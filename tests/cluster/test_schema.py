"""The API server's schema and CEL rules agree with the pydantic models that a laptop checks with."""

import json

import pytest

from evalplane.api.benchmark import Benchmark
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.packs import built_in_packs, load_pack
from evalplane.api.run import EvalRun
from evalplane.api.slo import EvalSLO
from evalplane.api.suite import EvalSuite
from tests.support.slos import evalslo

ENDPOINT = {"url": "http://llm:8000/v1", "model": "chat"}
SECRET = {"secretKeyRef": {"name": "hub", "key": "token"}}
KINDS = {"EvalRun": EvalRun, "Benchmark": Benchmark, "EvalSLO": EvalSLO, "EvalSuite": EvalSuite}


def manifest(kind, spec):
    return {"apiVersion": "evalplane.dev/v1alpha1", "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def run(**spec):
    return manifest("EvalRun", {"model": {"source": "hf://org/name"}, "benchmarks": [{"name": "gsm8k"}]} | spec)


def weights(**model):
    return run(model={"source": "hf://org/name"} | model)


def service(*headers, **fields):
    spec = {"url": "http://rag/ask", "request": {"q": "{{prompt}}"}, "answerPath": "a", "headers": list(headers)}
    return run(model={"service": spec | fields})


def endpoint(**fields):
    return run(model={"endpoint": {"url": "https://llm.example.com/v1", "model": "m"} | fields})


def pod(**settings):
    return run(pods={"server": settings})


def benchmark(**spec):
    return manifest("Benchmark", {"runner": "lm-eval", "suites": ["gsm8k"]} | spec)


def sweep(source="pvc://runs/sft/checkpoint-*", template=None, **fields):
    template = {"benchmarks": [{"name": "gsm8k"}], **(template or {})}
    return manifest("EvalSuite", {"template": template, "checkpoints": {"sources": [source], **fields}})


def grid(**fields):
    return manifest("EvalSuite", {"template": run()["spec"], "grid": fields})


REFUSED = [
    (grid(prompt=[{"name": "a", "text": ""}]), "a prompt needs a text"),
    (manifest("EvalSuite", sweep()["spec"] | {"grid": {}}), "a sweep has no grid"),
    (run(model={"python": {"function": "chat"}}), "set exactly one of path"),
    (sweep(template={"model": {"source": "hf://a/b"}}), "exactly one of template.model, models, checkpoints"),
    (sweep(template={"baseline": {"lastPassed": True}}), "a checkpoint has no earlier run"),
    (sweep("pvc://runs/../*"), "a path cannot hold .."),
    (sweep(model={"name": "one"}), "checkpoints cannot share name"),
    (run(model={}), "set exactly one of source"),
    (weights(endpoint=ENDPOINT), "set exactly one of source"),
    (run(model={"endpoint": ENDPOINT, "adapter": "hf://a/b"}), "adapter applies only with source"),
    (run(model={"endpoint": ENDPOINT, "server": {}}), "server applies only with source"),
    (run(model={"endpoint": ENDPOINT, "credentialsRef": "env:A"}), "credentialsRef applies only with source"),
    (run(model={"endpoint": ENDPOINT, "replicas": 2}), "replicas applies only with source"),
    (weights(adapterRevision="1"), "adapterRevision applies only with adapter"),
    (weights(source="hf://org/name@main", revision="main"), "give the revision once"),
    (weights(source="pvc://claim/../etc"), "a path cannot hold .."),
    (weights(adapter="s3://bucket/a/.."), "a path cannot hold .."),
    (weights(source="gs://bucket/name"), "source"),
    (weights(replicas=0), "replicas"),
    (weights(gpus="2"), "gpus"),
    (weights(replicaz=2), "replicaz"),
    (weights(credentialsRef="the-key-itself"), "credentialsRef"),
    (weights(server={"args": ["--api-key=1"]}), "args cannot hold a key"),
    (weights(server={"loadTimeout": "0s"}), "loadTimeout"),
    (weights(server={"sharedMemory": "lots"}), "sharedMemory"),
    (run(model={"endpoint": ENDPOINT | {"url": "file:///etc/passwd"}}), "url"),
    (run(model={"endpoint": ENDPOINT | {"url": "https://me:pw@llm/v1"}}), "url"),
    (service(url="http://rag/ask?x=1&api_key=k"), "url cannot hold a credential"),
    (service(answerPath="a[b"), "answerPath"),
    (service({"name": "X-Api-Key", "value": "k"}), "use credentialsRef"),
    (service({"name": "content-length", "value": "1"}), "are set by the client"),
    (service({"name": "A", "value": "a\nb"}), "value"),
    (run(model={"recorded": {}}), "set exactly one of path"),
    (run(model={"recorded": {"url": "https://host/a.jsonl"}}), "url needs sha256"),
    (run(benchmarks=[]), "benchmarks"),
    (run(benchmarks=[{"name": "a"}, {"name": "a"}]), "benchmark"),
    (run(benchmarks=[{"name": "GSM8K"}]), "name"),
    (run(benchmarks=[{"name": "a", "limit": 0}]), "limit"),
    (run(benchmarks=[{"name": "a", "batchSize": 0}]), "batchSize is a positive number"),
    (run(benchmarks=[{"name": "a", "batchSize": "many"}]), "batchSize"),
    (run(generation={"topP": 0}), "topP"),
    (endpoint(batch=True), "batch needs one of the providers"),
    (endpoint(headers=[{"name": "api-key", "value": "1"}]), "a credential cannot be written in the manifest"),
    (run(maxErrorRate=1), "maxErrorRate"),
    (run(deadline="soon"), "deadline"),
    (pod(securityContext={"privileged": True}), "securityContext"),
    (pod(priorityClassName="system-node-critical"), "priority classes are for the cluster's own pods"),
    (pod(resources={"limits": {"cpu": -1}}), "cpu"),
    (pod(env=[{"name": "A"}]), "set exactly one of value"),
    (pod(env=[{"name": "A", "valueFrom": {}}]), "set exactly one of secretKeyRef"),
    (pod(env=[{"name": "EVALPLANE_RUN", "value": "1"}]), "are reserved"),
    (pod(env=[{"name": "HF_TOKEN", "value": "1"}]), "a credential cannot be written in the manifest"),
    (evalslo(objective=90), "for 90%, write 0.9"),
    (evalslo(objective=0), "above 0 and below 1"),
    (evalslo(selector={}), "set at least one of suite"),
    (run(gate={"slos": [{"name": "a", "approval": {"by": "a", "reason": "b", "until": "soon"}}]}), "until"),
    (benchmark(suites=[]), "suites"),
    (benchmark(batchSize=-1), "batchSize is a positive number"),
    (benchmark(metrics=[{"key": "a", "primary": True}, {"key": "b", "primary": True}]), "at most one metric"),
    (benchmark(metrics=[{"key": "a", "name": "n"}, {"key": "b", "name": "n"}]), "a name of its own"),
    (benchmark(metrics=[{"key": "a"}, {"key": "a"}]), "key"),
    (benchmark(metrics=[{"key": "a", "direction": "up"}]), "direction"),
    (benchmark(metrics=[{"key": "a", "lifecycle": "deprecated"}]), "needs a successor"),
    (benchmark(metrics=[{"key": "a", "ratio": True, "target": 80}]), "such as 0.8 for 80%"),
    (benchmark(metrics=[{"key": "a", "range": {"min": 1, "max": 5}, "minimum": 0.5}]), "lie within range"),
    (benchmark(changePolicy="daily"), "changePolicy"),
    (benchmark(files={"../task.yaml": ""}), "a name in files"),
    (benchmark(files={"a//b": ""}), "a name in files"),
    (benchmark(binaryFiles={"/a": ""}), "a name in binaryFiles"),
    (benchmark(data={"path": "a", "pvc": {"name": "b", "path": "c"}}), "set exactly one of path"),
]

ACCEPTED = [
    grid(system=[{"name": "none", "text": ""}], prompt=[{"name": "a", "text": "{{prompt}}"}]),
    benchmark(metrics=[{"key": "a", "python": "a.py:fn"}, {"key": "b", "jsonSchema": {"type": "object"}}]),
    endpoint(provider="openai", batch=True, reasoningEffort="low", query={"a": "1"}, extraBody={"seed": None}),
    sweep(model={"gpus": 2, "server": {"args": ["--max-model-len=4096"]}}),
    weights(source="hf://org/name@refs/pr/1", adapter="pvc://claim/a..b", gpus=0, credentialsRef="secret:hub/token"),
    weights(server={"image": "llama", "args": ["--api-key", "$(API_KEY)"], "sharedMemory": "8Gi"}, replicas=256),
    run(model={"endpoint": ENDPOINT | {"url": "http://[fd00::1]:8000/v1"}, "replicas": 1}, deadline="1h30m"),
    run(model={"recorded": {"configMap": {"name": "answers", "key": "a.jsonl"}}}, maxErrorRate=0.01),
    service({"name": "Authorization", "credentialsRef": "secret:a/b", "prefix": "Bearer "}, tracePath="$.a[*].b[-1]"),
    run(model={"run": "earlier", "replicas": 2}, benchmarks=[{"name": "acme.a", "batchSize": "auto"}]),
    run(generation={"temperature": 0, "stop": [], "chatTemplateKwargs": {"enable_thinking": False, "a": {"b": 1}}}),
    pod(resources={"limits": {"cpu": 2, "memory": "1Gi"}}, env=[{"name": "HF_TOKEN", "valueFrom": SECRET}]),
    benchmark(metrics=[{"key": "a", "ratio": True, "range": {"min": 0, "max": 1}, "minimum": 0.5, "target": 1}]),
    benchmark(changePolicy="frozen", metrics=[{"key": "a", "direction": "lower", "minimum": 3, "target": 0}]),
    run(gate={"health": [{"metric": "a"}]}),
    benchmark(batchSize=8, files={"tasks/a.yaml": ""}, metrics=[{"key": "a", "primary": True}, {"key": "b"}]),
    *(load_pack(folder).document() for folder in built_in_packs().values()),
]


def try_out(control_plane, document):
    command = "create", "--dry-run=server", "--filename=-"
    return control_plane.kubectl(*command, input=json.dumps(document), check=False)


@pytest.mark.parametrize(("document", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_the_api_server_refuses_what_a_laptop_refuses(control_plane, document, words):
    with pytest.raises(InputError, match=words):
        validate(KINDS[document["kind"]], document, "x.yaml")
    refusal = try_out(control_plane, document)
    assert refusal.returncode and words in refusal.stderr


@pytest.mark.parametrize("document", ACCEPTED)
def test_the_api_server_accepts_what_a_laptop_accepts(control_plane, document):
    validate(KINDS[document["kind"]], document, "x.yaml")
    assert try_out(control_plane, document).stderr == ""


def test_only_suspend_can_change(api):
    original = run(deadline="1h", generation={"chatTemplateKwargs": {"enable_thinking": True}})
    api.apply(original)
    for suspend in (True, False, None):
        api.patch("evalrun", "x", {"spec": {"suspend": suspend}})
    changes = [
        {"model": {"replicas": 2}},
        {"benchmarks": [{"name": "mmlu"}]},
        {"deadline": None},
        {"queue": "new"},
        {"generation": {"chatTemplateKwargs": {"enable_thinking": False}}},
    ]
    for change in changes:
        patch = json.dumps({"spec": change})
        refusal = api.kubectl("patch", "evalrun", "x", "--type=merge", "--patch", patch, check=False).stderr
        assert f"{next(iter(change))} cannot change" in refusal
    assert api.get("evalrun", "x")["spec"] == original["spec"]


def test_a_request_template_is_kept_whole_and_cannot_change(api):
    original = service(request={"q": "{{prompt}}", "options": [{"k": 3, "filter": None}]})
    api.kubectl("create", "--filename=-", input=json.dumps(original))
    assert api.get("evalrun", "x")["spec"] == original["spec"]
    patch = json.dumps({"spec": {"model": {"service": {"request": {"q": "Say {{prompt}}"}}}}})
    assert (
        "model cannot change" in api.kubectl("patch", "evalrun", "x", "--type=merge", "-p", patch, check=False).stderr
    )


def test_a_new_run_is_not_taken_for_ready_and_kubectl_shows_and_explains_it(api):
    api.apply(run())
    assert api.get("evalrun", "x")["status"]["observedGeneration"] == -1
    status = {"model": "sft", "phase": "Running", "progress": {"summary": "3/8"}, "score": "0.5"}
    api.patch("evalrun", "x", {"status": status}, subresource="status")
    heading, row = (line.split() for line in api.kubectl("get", "evalplane").stdout.splitlines())
    assert heading[:5] == ["NAME", "MODEL", "PHASE", "PROGRESS", "SCORE"] and heading[-1] == "AGE"
    assert row[1:5] == ["sft", "Running", "3/8", "0.5"]
    assert "Servers that share the requests" in api.kubectl("explain", "evalrun.spec.model.replicas").stdout
