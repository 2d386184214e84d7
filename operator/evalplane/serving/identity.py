"""Which model a run asks, and so which stored answers it may use. Settled once, before the cache is checked."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from evalplane.api.base import digest
from evalplane.api.errors import InputError
from evalplane.api.model import WeightsSource
from evalplane.api.status import ModelIdentity
from evalplane.planning.plan import Plan
from evalplane.serving.weights import folder

SOURCE = "spec.model.source"
ADAPTER = "spec.model.adapter"


class _Known(NamedTuple):
    """A version of some weights. `place` is set where the version alone does not tell them from all others."""

    version: str
    place: str | None = None


def identify(plan: Plan, credential: str | None = None) -> ModelIdentity:
    """Asks the hub or reads a folder, as the source requires. Volumes and buckets are not touched."""
    if plan.identity:
        return plan.identity
    model = plan.model
    if model.source:
        return _of_source(plan, model.source, credential)
    if model.endpoint and model.revision:
        facts: list[object] = [model.endpoint.url.rstrip("/"), model.endpoint.model, model.endpoint.api, model.revision]
        if model.endpoint.plugin:
            facts.append(model.endpoint.plugin)
        if model.endpoint.additions:
            facts.append(model.endpoint.additions)
        return ModelIdentity(scope=_scope(plan, facts), weights=model.revision)
    if model.service and model.revision:
        return ModelIdentity(scope=_scope(plan, [model.service.behaviour, model.revision]), weights=model.revision)
    if model.python and model.revision:
        return ModelIdentity(scope=_scope(plan, [model.python.document(), model.revision]), weights=model.revision)
    return ModelIdentity(scope=plan.own_scope)


def server_environment(plan: Plan) -> dict[str, str]:
    """This process's environment, with the plain values that the run sets for its servers."""
    return {**os.environ, **{name: value for name, value in _server_variables(plan) if isinstance(value, str)}}


def server_facts(plan: Plan) -> list[object]:
    """All about the server that can change an answer. It takes settings from its environment too."""
    server = plan.model.serving
    facts: list[object] = [plan.engine, server.image, server.command, server.args, dict(_server_variables(plan))]
    # An image or a command gets other arguments when it is said to be vLLM.
    return [*facts, server.engine] if server.engine and (server.image or server.command) else facts


def _server_variables(plan: Plan) -> list[tuple[str, object]]:
    settings = plan.spec.pods.server if plan.spec.pods else None
    variables = (settings.env if settings else None) or []
    return [(each.name, each.value_from.document() if each.value_from else each.value) for each in variables]


def _of_source(plan: Plan, source: str, token: str | None) -> ModelIdentity:
    model, env = plan.model, server_environment(plan)
    weights = _known(source, model.revision, SOURCE, token, env)
    adapter = _known(model.adapter, model.adapter_revision, ADAPTER, token, env) if model.adapter else None
    facts = [weights, adapter, *server_facts(plan)]
    return ModelIdentity(
        scope=_scope(plan, facts) if weights and (adapter or not model.adapter) else plan.own_scope,
        weights=weights.version if weights else None,
        adapter=adapter.version if adapter else None,
        engine=plan.engine,
    )


def _known(text: str, stated: str | None, field: str, token: str | None, env: Mapping[str, str]) -> _Known | None:
    source = WeightsSource.parse(text)
    if source.scheme == "folder":
        # Also when a revision is stated, since the folder may have been overwritten after the statement.
        return _Known(folder.fingerprint(Path(source.root), field))
    if source.scheme == "hf":
        if source.revision and stated:
            raise InputError(f"{field}: give the revision once, after the @ or in its own field.")
        from evalplane.serving.weights.hub import HubRepository  # slow to import

        commit = HubRepository(source.root, field, token, env).commit(source.revision or stated)
        return _Known(commit, f"hf://{source.root}")
    return _Known(stated, f"{source.scheme}://{source.root}/{source.path}") if stated else None


def _scope(plan: Plan, facts: object) -> str:
    return f"model-{digest(facts)}" if plan.spec.cache else plan.own_scope
