"""Asking for the turns of a conversation, with tools and images, and keeping it as a sample.

    episode = Episode(model, workspace.generation, "suite/7", repeat, [{"role": "user", "content": "..."}], tools)
    async with model.hold():
        while isinstance(reply := await episode.step(), Answer) and reply.tool_calls:
            for call in reply.tool_calls:
                episode.add_result(call, await run(call))
    yield episode.sample(scores=...)

A harness that keeps the messages itself calls `model.generate(chat_question(...))` for each step. Either way a step is
durable before it is returned, so an episode that is run again asks only for the steps that it had not reached.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar, cast

from evalplane.api.answers import Answer, Generate, Messages, Question, Reply, ServiceContext, Unanswered
from evalplane.api.errors import InputError, Reason
from evalplane.api.generation import Generation
from evalplane.api.images import check_size, image_urls
from evalplane.api.messages import ImagePart, Message, TextPart, Tool, ToolCall, since_the_user
from evalplane.api.samples import Sample
from evalplane.runners.contract import Model

MAX_TOKENS = 1024
EPISODES_AT_ONCE = 1024
"""More than a server has slots, since an episode asks for nothing while its tools run."""

T = TypeVar("T")


def chat_question(
    settings: Generation,
    messages: Messages,
    sample: str,
    repeat: int = 0,
    *,
    tools: Sequence[Mapping[str, Any]] | None = None,
    tool_choice: str | None = None,
    extra: Mapping[str, Any] | None = None,
    context: ServiceContext | None = None,
) -> Question:
    """One turn. Its Answer has `text`, `reasoning` and `tool_calls`, and as `message` the turn to send back.

    Each repeat has its own seed and its own stored answer. The messages are sent as they are: `settings.system_prompt`
    is the caller's to add. A harness's defaults go under the run's: `defaults.overridden_by(workspace.generation)`.
    """
    for url in image_urls(messages):
        try:
            check_size(len(url.partition(",")[2].rstrip("=")) * 3 // 4)
        except ValueError as error:
            raise InputError(
                f"The sample {sample} has an image that cannot be sent: {error}.", Reason.INVALID_DATA
            ) from None
    request = Generate(
        prompt=list(messages),
        max_tokens=settings.max_tokens or MAX_TOKENS,
        temperature=settings.temperature or 0.0,
        top_p=settings.top_p,
        stop=tuple(settings.stop or ()),
        seed=(settings.seed or 0) + repeat,
        chat_template_kwargs=settings.chat_template_kwargs,
        extra=extra or None,
        context=context,
        tools=as_tools(tools) if tools else None,
        tool_choice=tool_choice if tools else None,
    )
    return Question(request, sample, repeat)


def as_tools(tools: Sequence[Mapping[str, Any]]) -> list[Tool]:
    """From OpenAI's form, with or without the wrapping `function`, or from Anthropic's or MCP's."""
    found = []
    for tool in (each.get("function") or each for each in tools):
        schema = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
        named = {key: tool[key] for key in ("name", "description", "strict") if tool.get(key) is not None}
        found.append(cast(Tool, named | {"parameters": schema or {"type": "object", "properties": {}}}))
    return found


class Episode:
    """One repeat of one problem. `messages` is what the model is sent, and `trace` all that followed the opening."""

    def __init__(
        self,
        model: Model,
        settings: Generation,
        sample: str,
        repeat: int,
        opening: Messages,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self._model, self._settings, self._id, self._repeat = model, settings, sample, repeat
        self._opening = [dict(each) for each in opening]
        self.tools = as_tools(tools) if tools else None
        """They may be replaced between steps."""
        self.messages: list[Mapping[str, Any]] = list(opening)
        self.trace: list[dict[str, Any]] = []
        self.replies: list[Reply] = []
        self._unfinished = False

    async def step(self, tool_choice: str | None = None, context: ServiceContext | None = None) -> Reply:
        """Ask for the model's next turn, and add it. After an Unanswered, the sample is an error."""
        question = chat_question(
            self._settings,
            self.messages,
            self._id,
            self._repeat,
            tools=self.tools,
            tool_choice=tool_choice,
            context=context,
        )
        self.replies.append(reply := await self._model.generate(question))
        if isinstance(reply, Answer):
            self._unfinished = bool(reply.final_text and not reply.text_to_score(question.request))
            self.messages.append(_to_send_back(reply.message))
            self.trace += since_the_user(reply.trace or ()) or [reply.traced]
        return reply

    def add(self, message: Mapping[str, Any]) -> None:
        """Another's turn, such as the user's."""
        self.messages.append(message)
        self.trace.append(dict(message))

    def add_result(self, call: ToolCall, content: str | Sequence[TextPart | ImagePart]) -> None:
        self.add({"role": "tool", "tool_call_id": call["id"], "content": content})

    def fail(self, reason: Reason, message: str) -> None:
        """Something other than the model broke, such as a tool. The sample is an error."""
        self.replies.append(Unanswered(reason, message))

    @property
    def failed(self) -> bool:
        return any(isinstance(reply, Unanswered) for reply in self.replies)

    def sample(self, **fields: Any) -> Sample:
        """With the transcript, and the tokens of all steps. After a failure it has that error, and no scores."""
        last = self.replies[-1]
        answer: dict[str, Any] = {"answer": last.text} if isinstance(last, Answer) else {}
        known: dict[str, Any] = {"id": self._id, "repeat": self._repeat, "prompt": self._opening, "tools": self.tools}
        fields = known | {"trace": self.trace or None} | answer | fields
        if self.failed:
            fields["scores"] = {}
        sample = Sample.of(self.replies, **fields)
        sample.unfinished_reasoning = self._unfinished or None
        return sample


def _to_send_back(message: Message) -> Mapping[str, Any]:
    """A server refuses a conversation in which a call's arguments are no JSON object, and the model must go on."""

    def readable(call: ToolCall) -> Mapping[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(json.loads(call["function"]["arguments"]), dict):
                return call
        return {**call, "function": {**call["function"], "arguments": "{}"}}

    return {**message, "tool_calls": list(map(readable, calls))} if (calls := message.get("tool_calls")) else message


async def side_by_side(
    episodes: Iterable[Callable[[], Awaitable[T]]], at_once: int = EPISODES_AT_ONCE
) -> AsyncIterator[T]:
    """Each one's result, as it ends. They start in the order given, and none waits for another."""
    waiting, running = iter(episodes), set[asyncio.Future[T]]()
    ended: asyncio.Queue[asyncio.Future[T]] = asyncio.Queue()
    try:
        while True:
            for start in islice(waiting, at_once - len(running)):
                running.add(begun := asyncio.ensure_future(start()))
                begun.add_done_callback(ended.put_nowait)
            if not running:
                return
            running.remove(task := await ended.get())
            yield task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
