"""Turns lm-eval's requests into the model client's, with the parameters that its `local-completions` model sends."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from evalplane.api.answers import Choices, Generate, Prompt, Request
from evalplane.api.errors import InputError
from evalplane.api.generation import named_or
from evalplane.runners.lmeval.built_in import mmmu
from evalplane.runners.lmeval.options import Options
from evalplane.runners.lmeval.problems import Problem

STOCK_SEED = 1234
STOCK_MAX_TOKENS = 256
STOCK_CHAT_STOPS = 4
_RESERVED = {"model", "prompt", "messages", "stream", "n", "echo"}


def requests_for(problem: Problem, repeat: int, options: Options) -> list[tuple[Request, int]]:
    """The requests of one sample, each with the number of its draw."""
    template_arguments = options.generation.chat_template_kwargs if options.chat else None
    if problem.kind == "loglikelihood_rolling":
        return [(Choices("", (text,), rolling=True), 0) for (text,) in problem.arguments]
    if not problem.generates:
        return [
            (Choices(prompt, tuple(str(pair[1]) for pair in pairs), template_arguments if prompt else None), 0)
            for prompt, pairs in groupby(problem.arguments, key=lambda pair: pair[0])
        ]
    # A task may itself vote over several draws. They get seeds of their own, or a server would repeat one answer.
    votes = problem.task.config.repeats
    return [
        (_generate(problem, prompt, settings, draw, options), draw)
        for prompt, settings in problem.arguments
        for draw in range(repeat * votes, (repeat + 1) * votes)
    ]


def _generate(problem: Problem, prompt: Prompt, settings: Mapping[str, Any], draw: int, options: Options) -> Generate:
    named, extra = options.generation, dict(settings)
    extra.pop("do_sample", None)
    if reserved := _RESERVED & extra.keys():
        raise InputError(f"{problem.task.task_name}: generation_kwargs: {min(reserved)} cannot be set here.")
    until = extra.pop("stop", extra.pop("until", None)) or []
    stop = [until] if isinstance(until, str) else until
    max_tokens = extra.pop("max_tokens", extra.pop("max_gen_toks", STOCK_MAX_TOKENS))
    template_arguments = {**extra.pop("chat_template_kwargs", {}), **(named.chat_template_kwargs or {})}
    return Generate(
        mmmu.with_images(prompt, problem.doc) if problem.task.config.dataset_path == mmmu.DATA else prompt,
        max_tokens=int(named_or(named.max_tokens, max_tokens)),
        temperature=float(named_or(named.temperature, extra.pop("temperature", 0))),
        top_p=named_or(named.top_p, extra.pop("top_p", None)),
        stop=tuple(map(str, named_or(named.stop, stop[:STOCK_CHAT_STOPS] if options.chat else stop))),
        seed=int(named_or(named.seed, extra.pop("seed", STOCK_SEED))) + draw,
        chat_template_kwargs=template_arguments if options.chat and template_arguments else None,
        extra=extra or None,
    )
