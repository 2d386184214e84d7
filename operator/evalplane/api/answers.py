"""What a model is asked, and what it answers. A request's fields are its key in the answer cache."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import GetPydanticSchema

from evalplane.api.base import Record, digest
from evalplane.api.errors import Reason
from evalplane.api.finish_reasons import FinishKind, finish_of
from evalplane.api.messages import Message, Tool, ToolCall, has_image, plain_text
from evalplane.api.reasoning import answer_span, open_marker, without_reasoning

Messages = Sequence[Message | Mapping[str, Any]]
Prompt = str | Messages
Feature = Literal["tools", "images", "response_schema", "reasoning_effort"]
"""What a request may need beyond text, and a provider may lack."""
TOOL_MODES = ("auto", "none", "required")
_AS_GIVEN = GetPydanticSchema(lambda _, schema_of: schema_of(list[Any]))  # A service's own keys must come back to it.


def prompt_text(prompt: Prompt) -> str:
    return prompt if isinstance(prompt, str) else "\n".join(plain_text(message.get("content")) for message in prompt)


class ServiceContext(TypedDict):
    """What a service's templates use beside the prompt."""

    row: dict[str, Any]
    conversation: NotRequired[str]
    """Only keeps the requests of one conversation apart from those of another, in the cache."""
    session: NotRequired[str]
    """That of the conversation's earlier answers. A request with none begins a new session."""


@dataclass(frozen=True, slots=True)
class Generate:
    """Continue a text, or reply to messages through the chat template."""

    prompt: Prompt
    max_tokens: int
    temperature: float = 0.0
    top_p: float | None = None
    stop: tuple[str, ...] = ()
    seed: int | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] | None = None
    """More fields for the request's body, such as top_k."""
    tools: Sequence[Tool] | None = None
    tool_choice: str | None = None
    """auto, none, required, or the name of the tool that must be called."""
    response_schema: Mapping[str, Any] | None = None
    """A JSON Schema that the answer's text must keep to."""
    context: ServiceContext | None = None

    def __post_init__(self) -> None:
        if self.tool_choice is not None:
            names = [tool["name"] for tool in self.tools or ()]
            if not names or self.tool_choice not in (*TOOL_MODES, *names):
                allowed = f"{', '.join(TOOL_MODES)} or a tool's name"
                raise ValueError(f"tool_choice is {self.tool_choice!r}. It needs tools, and must be {allowed}.")
        for name in ("temperature", "top_p"):  # 0 and 0.0 are one request, and must have one key
            if isinstance(value := getattr(self, name), int):
                object.__setattr__(self, name, float(value))

    @property
    def features(self) -> set[Feature]:
        needed: set[Feature] = set()
        if self.tools:
            needed.add("tools")
        if self.response_schema is not None:
            needed.add("response_schema")
        if not isinstance(self.prompt, str) and any(map(has_image, self.prompt)):
            needed.add("images")
        return needed

    @property
    def starts_in_thought(self) -> bool:
        """The opening tag of a think block may be in the prompt, and then the answer will not show it."""
        arguments = self.chat_template_kwargs or {}
        ending = self.prompt if isinstance(self.prompt, str) else plain_text(self.prompt[-1].get("content"))
        return bool(arguments.get("enable_thinking") or arguments.get("thinking") or open_marker(ending))


@dataclass(frozen=True, slots=True)
class Choices:
    """The log-likelihood of each continuation after one prompt."""

    prompt: Prompt
    continuations: tuple[str, ...]
    chat_template_kwargs: Mapping[str, Any] | None = None
    rolling: bool = False
    """The prompt is empty and the one continuation is a whole document, to be scored in windows if it is long."""


Request = Generate | Choices


@dataclass(frozen=True, slots=True)
class Question:
    """A request on behalf of a sample. A sample may need several."""

    request: Request
    sample: str
    repeat: int = 0
    place: tuple[int, int] | None = None
    """The problem's position in the whole data, and the data's size: recorded answers may come in that order."""
    ids: tuple[tuple[str, str], ...] = ()
    """The problem's values in columns such as question_id, by which recorded answers may name it."""

    @property
    def key(self) -> str:
        # Unset fields are left out, so that adding a field later does not orphan stored answers.
        request = self.request
        fields = {name: value for name in request.__slots__ if (value := getattr(request, name)) is not None}
        if isinstance(prompt := request.prompt, str):  # Writing it as JSON would cost far more than hashing it.
            fields["prompt"] = hashlib.sha256(prompt.encode(errors="surrogatepass")).hexdigest()
        return digest([fields, self.repeat])


class Answer(Record):
    text: str = ""
    reasoning: str | None = None
    """Reasoning that the server split off from the text."""
    contexts: list[str] | None = None
    """The passages that a RAG system retrieved."""
    trace: list[dict[str, Any]] | None = None
    """An agent's messages, in OpenAI's format."""
    finish_reason: str | None = None
    logprobs: list[float] | None = None
    """For Choices, one for each continuation."""
    greedy: list[bool] | None = None
    """For Choices, whether greedy decoding would write that continuation."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    latency_ms: float | None = None
    """Never stored with the answer, so it is absent when the answer comes from the cache."""
    cached: bool | None = None
    model: str | None = None
    """The model that the server's reply named."""
    system_fingerprint: str | None = None
    """The server's own mark of its configuration."""
    omitted_fields: list[str] | None = None
    """Fields of the request that the service refuses, so that the answer was got without them."""
    tool_calls: Annotated[list[ToolCall], _AS_GIVEN] | None = None
    """In OpenAI's format."""
    session: str | None = None
    """The session id that a service was sent."""

    @property
    def message(self) -> Message:
        """This answer as a turn of the conversation, without its reasoning."""
        if self.tool_calls:
            return {"role": "assistant", "content": self.final_text or None, "tool_calls": self.tool_calls}
        return {"role": "assistant", "content": self.final_text}

    @property
    def traced(self) -> dict[str, Any]:
        """This answer as a sample's trace keeps it: `message`, with its reasoning."""
        inline = self.text.rpartition(self.final_text)[0] if self.final_text else self.text
        return {**self.message, **({"reasoning": thought} if (thought := self.reasoning or inline.strip()) else {})}

    @property
    def size(self) -> int:
        """About how many bytes it takes to store."""
        if self.tool_calls or self.trace or self.contexts:
            return len(self.encode())
        return 500 + len(self.text) + len(self.reasoning or "")

    @property
    def finish(self) -> FinishKind:
        return finish_of(self.finish_reason)

    @property
    def truncated(self) -> bool:
        return self.finish is FinishKind.TRUNCATED

    @property
    def defect(self) -> str | None:
        """Why this is no answer, and may be neither scored nor stored."""
        finish = self.finish
        if finish is FinishKind.FILTERED:
            return f"a content filter withheld the answer (finish reason {self.finish_reason!r:.80})"
        if finish is FinishKind.UNKNOWN:
            return f"the finish reason {self.finish_reason!r:.80} is not that of a whole answer"
        if finish is FinishKind.TOOL_CALLS and not (self.final_text.strip() or self.tool_calls or self.trace):
            return "the model called a tool and wrote no answer"
        # 0.2.0, whose answers name no model, gave the probability 1 to a choice that merged into its question.
        # Newer answers are not checked: their sum may rightly exceed 1, where one choice repeats or begins another.
        if self.logprobs and not self.model and max(self.logprobs) == 0 and sum(map(math.exp, self.logprobs)) > 1.001:
            return "the probabilities of its choices add up to more than 1"
        return None

    @property
    def blank(self) -> bool:
        """Nothing at all came back. A model may answer so, but so does a server that is out of order."""
        return not (
            self.text.strip() or self.reasoning or self.logprobs or self.tool_calls or self.trace or self.truncated
        )

    @property
    def final_text(self) -> str:
        """The text that may earn credit: what follows the last block of reasoning, and nothing of an unclosed one."""
        return without_reasoning(self.text)

    @property
    def reasoned(self) -> bool:
        return bool(self.reasoning or answer_span(self.text))

    def text_to_score(self, request: Request) -> str:
        """`final_text`, or nothing if the request asked for reasoning and the token limit came before its end.

        Plain tags such as <reasoning> stay where the prompt has them: they are then the answer's format.
        """
        in_thought = (
            self.truncated and not self.reasoned and isinstance(request, Generate) and request.starts_in_thought
        )
        return "" if in_thought else without_reasoning(self.text, prompt_text(request.prompt))


@dataclass(frozen=True, slots=True)
class Unanswered:
    """A question that got no answer. It is never cached and never scored."""

    reason: Reason
    message: str
    status: int | None = field(default=None, compare=False)
    """The HTTP status, where the service refused the request and evalplane cannot tell why."""


Reply = Answer | Unanswered
