"""`--check`: one request to a run's model and one to its judge. Nothing is stored."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from evalplane.api.answers import Reply, Request, Unanswered
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.judge import JudgeSpec
from evalplane.api.judged import may_call_judge
from evalplane.api.redaction import redact
from evalplane.local.inputs import gather
from evalplane.models.client import ClientConfig, ModelClient
from evalplane.models.client.config import RetryPolicy
from evalplane.models.judge.budget import BudgetLimiter
from evalplane.models.judge.calls import ProviderCaller
from evalplane.models.judge.provider import JudgeError, JudgePrompt, load_provider
from evalplane.planning import environment
from evalplane.planning.plan import Plan
from evalplane.runners.judge.client import JudgeClient
from evalplane.runners.judge.prompts import choice
from evalplane.runners.judge.verdict_parser import VerdictParseError, read_reply
from evalplane.sdk.batch import RunBatch
from evalplane.sdk.dry_run import first_questions
from evalplane.sdk.prepare import Work
from evalplane.worker.run_benchmark import client_config

_IMPATIENT = RetryPolicy(attempts=1, losses=1, throttled=10)


def check(work: Work, data_dir: Path | None, *, cluster: bool) -> Iterator[str]:
    """A sentence for each warning, and each request that worked. Raises Fault at the first that does not."""
    if cluster:
        raise InputError("--check asks from this machine, which says little of a pod. On a cluster, try --limit 1.")
    if not isinstance(work, RunBatch):
        raise InputError("--check: a sweep has many models. Name one of them with -m.")
    tried: list[JudgeSpec] = []  # Runs may share a judge.
    for _, plan in work.plans():
        inputs, judge = gather(plan, work.given), plan.spec.judge
        with _naming(f"The model {plan.model.display_name}"):
            sentence = _try_model(plan, inputs.credential, inputs.runner_env, data_dir)
        yield sentence
        yield from (f"warning: {each}" for each in plan.warnings or ())
        if judge and judge not in tried and any(may_call_judge(each.spec) for each in plan.benchmarks):
            tried.append(judge)
            with _naming(f"The judge {judge.model}"):
                asyncio.run(_try_judge(judge, inputs.runner_env))
            yield f"The judge {judge.model} gave a verdict."


@contextmanager
def _naming(who: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{who}: {error.message}", error.reason) from None
    except Fault as fault:
        raise Fault(fault.reason, f"{who}: {fault.message}") from None


def _try_model(plan: Plan, key: str | None, keys: Mapping[str, str], data_dir: Path | None) -> str:
    """The request is the benchmark's own first, since a service may refuse one of its settings."""
    name, config = plan.model.display_name, client_config(plan, key, keys.get)
    if config is None or plan.model.live is None or plan.spec.stored_only:
        return f"The model {name} was not tried, since the run asks no endpoint or service."
    asked = (first_questions(plan, benchmark, data_dir).by_key.values() for benchmark in plan.benchmarks)
    if (question := next((each for questions in asked for each in questions), None)) is None:
        return f"The model {name} was not tried, since the run has nothing to ask it."
    reply = asyncio.run(_ask(replace(config, retries=_IMPATIENT), plan.model.live.url, question.request))
    if isinstance(reply, Unanswered):
        raise Fault(reply.reason, reply.message)
    if reply.logprobs is not None:
        return f"The model {name} gave log-likelihoods for {question.sample}."
    cut = " It reached the token limit." if reply.truncated else ""
    return redact(f"The model {name} answered {question.sample} with {reply.final_text[:80]!r}.{cut}")


async def _ask(config: ClientConfig, url: str, request: Request) -> Reply:
    async with ModelClient(config) as client:
        client.set_servers([url])
        return await client.generate(request)


async def _try_judge(spec: JudgeSpec, keys: Mapping[str, str]) -> None:
    headers = {name: keys[each.variable] for name, each in environment.judge_header_credentials(spec)[0].items()}
    provider = load_provider(spec.with_credentials(headers), keys.get(environment.JUDGE_CREDENTIAL))
    caller = ProviderCaller(spec, provider, BudgetLimiter(None, _no_claim, alone=True), JudgeClient(spec).usage)
    task = choice("Say whether `text` is a greeting.", {"text": "Hello."}, ["yes", "no"])
    try:
        reply = await caller.call(JudgePrompt(task.messages, spec.max_tokens, spec.temperature or 0, 0), task.schema)
        read_reply(reply.text, task.read, task.data)
    except JudgeError as error:
        raise Fault(error.reason, str(error)) from None
    except VerdictParseError as error:
        problem = "it was cut off at the token limit (judge.maxTokens)" if reply.truncated else error
        raise Fault(Reason.VERDICT_UNREADABLE, f"Its reply could not be read: {problem}.") from None
    finally:
        await caller.close()


async def _no_claim(_request: object) -> NoReturn:
    raise AssertionError("With no budget, nothing is claimed.")
