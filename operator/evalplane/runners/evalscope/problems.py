"""A suite's problems, and the requests that evalscope's OpenAI client would send for them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from evalscope.api.dataset.dataset import resolve_dataset_limit
from evalscope.models.utils.openai import openai_chat_messages, openai_chat_tools

from evalplane.api.answers import Generate, Messages, Prompt
from evalplane.api.errors import InputError
from evalplane.api.generation import named_or
from evalplane.api.messages import Tool
from evalplane.runners.episodes import as_tools
from evalplane.runners.evalscope.options import Options
from evalplane.runners.evalscope.replay import Asked

# The stock client sets no limit, and this is the one that evalscope sets for a model that it loads itself.
MAX_TOKENS = 2048


@dataclass(frozen=True, slots=True)
class Problem:
    adapter: Any
    subset: str
    index: int
    """Its position in the subset."""
    sample: Any
    messages: Messages
    tools: list[Tool] | None = None

    @property
    def id(self) -> str:
        return f"{self.adapter.name}/{self.subset}/{self.index}"

    def within(self, limit: float | None) -> bool:
        return not limit or self.index < resolve_dataset_limit(limit, len(self.adapter.test_dataset[self.subset]))


def problems_of(adapter: Any) -> list[Problem]:
    problems = []
    for subset, samples in adapter.test_dataset.items():
        for index, sample in enumerate(samples):
            problems.append(Problem(adapter, subset, index, sample, as_messages(sample.input), _tools(sample.tools)))
    return problems


def as_messages(messages: Sequence[Any]) -> Messages:
    converted: Messages = openai_chat_messages(messages, reasoning_format="reasoning_field")
    return converted


def _tools(tools: Sequence[Any] | None) -> list[Tool] | None:
    return as_tools(openai_chat_tools(tools)) if tools else None


def fingerprint(problems: list[Problem]) -> str:
    """Of every prompt, and of all that its answer is scored against."""
    total = hashlib.sha256()
    for problem in problems:
        sample = problem.sample
        parts = [problem.id, problem.messages, sample.choices, sample.target, sample.metadata]
        parts += problem.tools or ()
        total.update(json.dumps(parts, default=str).encode())
    return total.hexdigest()


def request_for(problem: Problem, repeat: int, options: Options) -> Generate:
    named, extra = options.generation, dict(options.sampling)
    temperature = float(named_or(named.temperature, extra.pop("temperature", 0)))
    # The stock client sends no seed. A sampled answer needs one to be repeatable, and repeats need one each.
    seed = named_or(named.seed, extra.pop("seed", options.seed if temperature or options.repeats > 1 else None))
    template_arguments = {**extra.pop("chat_template_kwargs", {}), **(named.chat_template_kwargs or {})}
    return Generate(
        _prompt(problem, options),
        max_tokens=named_or(named.max_tokens, extra.pop("max_tokens", MAX_TOKENS)),
        temperature=temperature,
        top_p=named_or(named.top_p, extra.pop("top_p", None)),
        stop=tuple(named_or(named.stop, extra.pop("stop", ()))),
        seed=None if seed is None else seed + repeat,
        chat_template_kwargs=template_arguments if template_arguments and named.chat is not False else None,
        extra=extra or None,
        tools=problem.tools,
    )


def turn_request(problem: Problem, repeat: int, options: Options, asked: Asked) -> Generate:
    """A suite may sample each turn in its own way, unless the benchmark or the run says how."""
    own = asked.config.model_dump(include={"temperature", "max_tokens"}, exclude_none=True) if asked.config else {}
    turn = replace(problem, messages=as_messages(asked.messages), tools=_tools(asked.tools))
    return request_for(turn, repeat, replace(options, sampling={**own, **options.sampling}))


def _prompt(problem: Problem, options: Options) -> Prompt:
    messages, system = problem.messages, options.generation.system_prompt
    if system is not None:
        messages = [message for message in messages if message["role"] != "system"]
        messages = [{"role": "system", "content": system}, *messages] if system else messages
    if options.generation.chat is not False:
        return messages
    parts = (part for message in messages if isinstance(message["content"], list) for part in message["content"])
    if problem.tools or any(part["type"] != "text" for part in parts):
        raise InputError(f"generation.chat: the prompts of {problem.adapter.name} are not plain text. Turn chat on.")
    return "\n\n".join(_text(message["content"]) for message in messages)


def shown(prompt: Prompt) -> str | list[dict[str, Any]]:
    """A prompt for a sample's record, with pictures and sound left out."""
    if isinstance(prompt, str):
        return prompt
    return [{**message, "content": _text(message.get("content") or "")} for message in prompt]


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", f"[{part['type']}]") for part in content)
