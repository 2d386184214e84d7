"""One paid call to a provider: paced, within the budget, counted, and with a schema where that works."""

import asyncio
import inspect
import json
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from typing import Any

from evalplane.api.base import seconds
from evalplane.api.errors import Fault
from evalplane.api.judge import JudgeSpec, JudgeUsage
from evalplane.models.judge.budget import BudgetLimiter
from evalplane.models.judge.provider import Completion, JudgeError, JudgePrompt, Provider, SchemaRefused
from evalplane.planning.spending import Spend

PROVIDER_TRIES = 3
"""For a provider that raises something of its own. The built-in one retries in the model client."""
BUDGETED_CALLS_AT_ONCE = 32
"""Each holds its worst cost of the budget, and loses it when the runner is stopped, though it may not be sent yet."""
_TEMPLATE_TOKENS = 64


class ProviderCaller:
    def __init__(self, spec: JudgeSpec, provider: Provider, allowance: BudgetLimiter, usage: JudgeUsage) -> None:
        self._spec = spec
        self._provider = provider
        self._allowance = allowance
        self._usage = usage
        self._paces_itself = provider.capabilities.concurrency is None
        concurrency = provider.capabilities.concurrency or (BUDGETED_CALLS_AT_ONCE if allowance.is_limited else None)
        self._slots = asyncio.Semaphore(spec.max_concurrency or concurrency) if concurrency else nullcontext()
        self._next_turn = 0.0
        self._with_schema = provider.capabilities.json_schema and spec.json_schema != "never"
        self._on_trial = self._with_schema and spec.json_schema == "auto"
        self._trial = asyncio.Lock()

    async def call(self, prompt: JudgePrompt, schema: Mapping[str, Any] | None) -> Completion:
        # No token is shorter than a byte.
        most_read = sum(len(str(each["content"]).encode(errors="replace")) for each in prompt.messages)
        most_read += sum(len(json.dumps(calls)) for each in prompt.messages if (calls := each.get("tool_calls")))
        most_read += len(json.dumps(prompt.tools)) if prompt.tools else 0
        worst = self._spend(most_read + _TEMPLATE_TOKENS, prompt.max_tokens)
        async with self._slots:
            await self._allowance.admit(worst)
            spent = Spend()
            try:
                reply = await (self._in_the_best_mode(prompt, schema) if schema else self._send(prompt, None))
            except (asyncio.CancelledError, JudgeError):  # It may have been paid for all the same.
                spent = worst
                raise
            else:
                self._count(reply)
                unknown = reply.prompt_tokens is None or reply.completion_tokens is None
                spent = worst if unknown else self._spend(reply.prompt_tokens or 0, reply.completion_tokens or 0)
            finally:
                self._allowance.settle(worst, spent)
        return reply

    async def close(self) -> None:
        if close := getattr(self._provider, "close", None):
            await close()

    async def _in_the_best_mode(self, prompt: JudgePrompt, schema: Mapping[str, Any]) -> Completion:
        async with self._trial:  # Until one call shows whether schemas work at all, the others wait.
            if self._on_trial:
                reply, self._with_schema = await self._with_or_without(prompt, schema)
                self._on_trial = False
                return reply
        return (await self._with_or_without(prompt, schema))[0]

    async def _with_or_without(self, prompt: JudgePrompt, schema: Mapping[str, Any]) -> tuple[Completion, bool]:
        """The reply, and whether the schema was taken. A service may take one schema and refuse another."""
        if self._with_schema:
            with suppress(SchemaRefused) if self._spec.json_schema == "auto" else nullcontext():
                return await self._send(prompt, schema), True
        return await self._send(prompt, None), False

    async def _send(self, prompt: JudgePrompt, schema: Mapping[str, Any] | None) -> Completion:
        method = getattr(self._provider, "generate_schema" if schema else "generate")
        for attempt in range(PROVIDER_TRIES):
            await asyncio.sleep(attempt)
            try:
                reply = await self._paced(method, prompt, *([schema] if schema else []))
            except (Fault, JudgeError):
                raise
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
            else:
                return Completion(reply) if isinstance(reply, str) else reply
        raise JudgeError(f"The judge's provider failed {PROVIDER_TRIES} times, last with {problem}")

    async def _paced(self, method: Callable[..., Any], *arguments: Any) -> Completion | str:
        spec = self._spec
        if spec.requests_per_minute and not self._paces_itself:
            turn = max(self._next_turn, time.monotonic())
            self._next_turn = turn + 60 / spec.requests_per_minute
            await asyncio.sleep(turn - time.monotonic())
        limit = seconds(spec.request_timeout) if spec.request_timeout and not self._paces_itself else None
        work = method(*arguments) if inspect.iscoroutinefunction(method) else asyncio.to_thread(method, *arguments)
        reply: Completion | str = await asyncio.wait_for(work, limit)
        return reply

    def _spend(self, read: int, written: int) -> Spend:
        prices = self._spec.prices
        cost = (read * prices.input + written * prices.output) / 1e6 if prices else 0
        return Spend(calls=1, tokens=read + written, cost=cost)

    def _count(self, reply: Completion) -> None:
        usage = self._usage
        usage.calls += 1
        usage.prompt_tokens += reply.prompt_tokens or 0
        usage.completion_tokens += reply.completion_tokens or 0
        if self._spec.prices:
            known = usage.cost is not None and None not in (reply.prompt_tokens, reply.completion_tokens)
            usage.cost = self._spend(usage.prompt_tokens, usage.completion_tokens).cost if known else None
