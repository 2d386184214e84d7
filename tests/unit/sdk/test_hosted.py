"""What the flags for hosted models come to. Nothing here sends a request."""

import pytest

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import InputError
from evalplane.api.judge import EmbeddingsSpec, JudgeSpec
from evalplane.local.resume import differences
from evalplane.planning.environment import runner_credentials
from evalplane.planning.plan import CatalogEntry, make_plan
from evalplane.sdk.compose import RunArguments, compose
from evalplane.serving.identity import identify

URL = "http://127.0.0.1/v1"
CATALOGUE = {"b": CatalogEntry(BenchmarkSpec(runner="judge", suites=["b"]), "test")}


def composed(*assignments, **flags):
    [(run, _)], _ = compose(RunArguments(["b"], assignments=assignments, **{"model": "m", "name": "r"} | flags))
    return run


def planned(**endpoint):
    fields = [(f"model.endpoint.{name}", value) for name, value in endpoint.items()]
    return make_plan(composed(*fields, endpoint=URL, revision="1"), CATALOGUE)


def test_the_flags_set_their_fields_and_a_provider_brings_its_address_and_key():
    flags = {"reasoning_effort": "low", "max_tokens": 900, "temperature": 0, "repeats": 3, "batch": True}
    spec = composed(provider="anthropic", judge="j", judge_provider="gemini", **flags).spec
    assert spec.generation.document() == {"maxTokens": 900, "temperature": 0, "repeats": 3}
    endpoint = spec.model.endpoint
    assert (endpoint.url, endpoint.credentials_ref) == ("https://api.anthropic.com", "env:ANTHROPIC_API_KEY")
    assert (endpoint.reasoning_effort, endpoint.batch, spec.judge.credentials_ref) == (
        "low",
        True,
        "env:GEMINI_API_KEY",
    )


@pytest.mark.parametrize("flags", [{"endpoint": URL}, {"cluster": True}])
def test_the_makers_key_goes_to_no_other_address_and_to_no_cluster(flags):
    assert composed(provider="openai", **flags).spec.model.endpoint.credentials_ref is None


@pytest.mark.parametrize(
    ("flags", "field", "said"),
    [
        ({"provider": "azure"}, None, "--endpoint: give the address"),
        ({"provider": "antropic"}, None, "Did you mean 'anthropic'"),
        ({"reasoning_effort": "low"}, None, "are for an endpoint"),
        ({"provider": "gemini", "batch": True}, None, "batch needs one of the providers"),
        ({"provider": "openai", "reasoning_effort": "huge"}, None, "reasoningEffort"),
        ({"provider": "openai"}, "api=completions", "only a chat route"),
        ({"endpoint": URL}, "query.api_key=x", "cannot hold a credential"),
        ({"endpoint": URL}, "headers=[{name: api-key, value: x}]", "use credentialsRef"),
        ({"endpoint": URL}, "extraBody.stream=true", "which evalplane writes"),
        ({"endpoint": URL}, "extraBody.options.num_predict=9", "use maxTokens"),
    ],
)
def test_what_cannot_work_is_refused(flags, field, said):
    with pytest.raises(InputError, match=said):
        composed(*[f"model.endpoint.{field}"] * bool(field), **flags)


def test_an_api_version_stays_text():
    run = composed("model.endpoint.query.api-version=2024-10-21", provider="azure", endpoint=URL)
    assert run.spec.model.endpoint.query == {"api-version": "2024-10-21"}


CHANGES = [
    {},
    {"query": {"api-version": "1"}},
    {"extraBody": {"top_k": 1}},
    {"extraBody": {"top_k": None}},
    {"headers": [{"name": "X-Tenant", "value": "a"}]},
]
WITH_KEY = {"headers": [{"name": "X-Key", "credentialsRef": "env:KEY"}]}


def test_whatever_can_change_an_answer_is_in_the_identity():
    of_writers = [*CHANGES, {"provider": "openai"}, {"reasoningEffort": "low"}, {"reasoningEffort": "high"}]
    plans = [planned(**each) for each in of_writers]
    assert len({identify(plan).scope for plan in plans}) == len(plans)
    assert all(plan.requires and differences(plans[0], plan) for plan in plans[1:])
    assert len({JudgeSpec(model="j", endpoint=URL, **each).identity for each in of_writers}) == len(plans)
    assert len({str(EmbeddingsSpec(model="e", endpoint=URL, **each).identity) for each in CHANGES}) == len(CHANGES)


def test_a_key_and_a_batch_change_no_identity():
    plain, other = planned(provider="openai"), planned(provider="openai", batch=True, **WITH_KEY)
    assert identify(plain) == identify(other) and not differences(plain, planned(provider="openai", batch=True))
    assert plain.benchmarks[0].spec.generation.chat


def test_each_headers_key_has_a_variable_of_its_own():
    judge = {"model": "j", "endpoint": URL, "embeddings": {"model": "e", "endpoint": URL, **WITH_KEY}, **WITH_KEY}
    run = composed(("judge", judge), ("model.endpoint.headers", WITH_KEY["headers"]), endpoint=URL)
    catalogue = {"b": CatalogEntry(BenchmarkSpec(runner="judge", suites=["b"], metrics=[{"key": "faithfulness"}]), "")}
    assert len({each.variable for each in runner_credentials(make_plan(run, catalogue))}) == 3
