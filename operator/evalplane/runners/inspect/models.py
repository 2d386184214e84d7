"""Inspect's models, as evalplane's model under test and its judge."""

import asyncio
from dataclasses import replace
from typing import Any

from inspect_ai._util.registry import RegistryInfo, registry_tag
from inspect_ai.log._samples import sample_active
from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessageAssistant,
    GenerateConfig,
    Model,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    messages_to_openai,
)
from inspect_ai.model._call_tools import parse_tool_call
from inspect_ai.util._json import json_schema_dump

from evalplane.api.answers import Answer, Generate, Question, Reply, Unanswered
from evalplane.api.errors import Fault, InputError
from evalplane.api.generation import Generation, named_or
from evalplane.runners.contract import Workspace
from evalplane.runners.episodes import chat_question
from evalplane.runners.inspect import internals
from evalplane.runners.inspect.options import Options, seed_of
from evalplane.runners.inspect.transcripts import Transcript, running

DEFAULTS = Generation(max_tokens=4096, temperature=1.0)
"""For what a task leaves open, where Inspect would send nothing. The temperature is that of OpenAI's API."""
_EXTRA = ("top_k", "frequency_penalty", "presence_penalty", "logit_bias", "parallel_tool_calls", "reasoning_effort")
_UNLIMITED = 1_000_000


def route_models(workspace: Workspace, options: Options) -> Any:
    """The model under test. From now on, any other that a task asks for is the judge."""
    tested = Model(ModelUnderTest(workspace, options.max_steps), GenerateConfig())

    def player(role: str) -> Any:
        if role in options.model_roles:
            return tested
        fix = f"For the model under test to play it, add --model-role {role}=model to extraArgs."
        return Model(Judge(workspace, f"the role {role!r}", fix), GenerateConfig())

    internals.replace_providers(lambda name: Judge(workspace, f"a model of its own, {name!r}"))
    internals.cast_roles(player)
    return tested


class _Routed(ModelAPI):  # type: ignore[misc]
    """Inspect neither retries nor limits its calls: the client does both."""

    def __init__(self, name: str, workspace: Workspace) -> None:
        super().__init__(name)
        registry_tag(object, self, RegistryInfo(type="modelapi", name="evalplane"))
        self._workspace = workspace

    def max_connections(self) -> int:
        return _UNLIMITED

    async def generate(self, input: list[Any], tools: list[Any], tool_choice: Any, config: Any) -> Any:
        transcript = running().transcript()
        if transcript.failure:
            transcript.fail(transcript.failure)
        messages = await messages_to_openai(input)
        try:
            question = _question(transcript, self._settings(config), messages, tools, tool_choice, config)
            reply = await self._ask(question, transcript)
        except Fault as fault:
            running().fail(fault)
        if isinstance(reply, Unanswered):
            transcript.fail(reply)
        return _output(self.model_name, reply, reply.text_to_score(question.request), tools)

    def _settings(self, config: Any) -> Generation:
        raise NotImplementedError

    async def _ask(self, question: Question, transcript: Transcript) -> Reply:
        raise NotImplementedError


class ModelUnderTest(_Routed):
    def __init__(self, workspace: Workspace, max_steps: int | None) -> None:
        super().__init__("model", workspace)
        self._max_steps = max_steps

    def _settings(self, config: Any) -> Generation:
        return DEFAULTS.overridden_by(_settings_in(config)).overridden_by(self._workspace.generation)

    async def _ask(self, question: Question, transcript: Transcript) -> Reply:
        if len(transcript.answers) == self._max_steps:
            # Inspect's own limits are exceptions, which a task may catch. This cancels its solver.
            transcript.out_of_steps = True
            sample_active().interrupt("score")
            await asyncio.sleep(0)
        reply = await running().model.generate(question)
        if isinstance(reply, Answer):
            assert isinstance(question.request, Generate)
            transcript.add(question.request, reply)
        return reply


class Judge(_Routed):
    def __init__(self, workspace: Workspace, part: str, fix: str = "") -> None:
        super().__init__("judge", workspace)
        self._lacking = f"The task asks for {part}, and the run has no judge to play it. Name one with --judge. {fix}"

    def _settings(self, config: Any) -> Generation:
        if (judge := self._workspace.judge) is None:
            raise InputError(self._lacking.strip())
        most = max(judge.spec.max_tokens, config.max_tokens or 0)
        return _settings_in(config).model_copy(update={"max_tokens": most})

    async def _ask(self, question: Question, transcript: Transcript) -> Reply:
        assert self._workspace.judge is not None
        transcript.asked_judge = True
        return await self._workspace.judge.converse(question)


def _settings_in(config: Any) -> Generation:
    own = {name: getattr(config, name) for name in ("temperature", "top_p", "max_tokens", "seed")}
    return Generation.model_construct(**own, stop=config.stop_seqs)


def _question(
    transcript: Transcript, settings: Generation, messages: list[Any], tools: list[Any], choice: Any, config: Any
) -> Question:
    if config.logprobs or config.prompt_logprobs or (config.num_choices or 1) > 1:
        raise InputError("The task asks for log-probabilities or several choices at once, which this runner lacks.")
    if settings.system_prompt:
        messages = [{"role": "system", "content": settings.system_prompt}, *messages]
    extra = {name: value for name in _EXTRA if (value := getattr(config, name)) is not None}
    question = chat_question(
        settings.model_copy(update={"seed": seed_of(transcript.id, named_or(settings.seed, 0))}),
        messages,
        transcript.id,
        transcript.repeat,
        tools=[
            {"name": t.name, "description": t.description, "parameters": json_schema_dump(t.parameters)} for t in tools
        ],
        tool_choice={"auto": None, "any": "required"}.get(choice, choice) if isinstance(choice, str) else choice.name,
        extra=extra | (config.extra_body or {}),
    )
    assert isinstance(question.request, Generate)
    earlier = transcript.asked[key := question.key]
    transcript.asked[key] += 1
    request = replace(
        question.request,
        seed=seed_of(transcript.id, settings.seed or 0, earlier) + transcript.repeat,
        response_schema=config.response_schema and json_schema_dump(config.response_schema.json_schema),
    )
    return replace(question, request=request)


def _output(model: str, answer: Answer, text: str, tools: list[Any]) -> Any:
    """The task sees no reasoning, so none is scored or sent back."""
    calls = [
        parse_tool_call(call["id"], call["function"]["name"], call["function"]["arguments"], tools)
        for call in answer.tool_calls or ()
    ]
    message = ChatMessageAssistant(content=text, tool_calls=calls or None, model=model, source="generate")
    reason = "max_tokens" if answer.truncated else "tool_calls" if calls else "stop"
    read, written = answer.prompt_tokens or 0, answer.completion_tokens or 0
    return ModelOutput(
        model=model,
        choices=[ChatCompletionChoice(message=message, stop_reason=reason)],
        usage=ModelUsage(input_tokens=read, output_tokens=written, total_tokens=read + written),
    )
