"""The parts of OpenAI's and vLLM's replies that the client reads. A reply that does not fit them is asked again."""

from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat, RootModel, model_validator

from evalplane.api.finish_reasons import FinishKind, finish_of

_Label = Annotated[str | None, BeforeValidator(lambda value: (isinstance(value, str) and value[:200]) or None)]
"""A name that is only recorded. An odd one does not spoil the reply."""


class ResponseBody(BaseModel):
    @property
    def tokens_written(self) -> int | None:
        return None


class JsonBody(RootModel[Any], ResponseBody):
    """Any JSON."""


class TokenUsage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None

    @property
    def tokens_written(self) -> int | None:
        """Some services count reasoning in the total only."""
        if self.total_tokens is None or not self.prompt_tokens:
            return self.completion_tokens
        return max(self.completion_tokens or 0, self.total_tokens - self.prompt_tokens)


class ResponsePart(BaseModel):
    """A piece of a message whose content is a list."""

    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    thinking: "str | list[ResponsePart] | None" = Field(
        None, validation_alias=AliasChoices("thinking", "reasoning", "summary")
    )

    @property
    def is_reasoning(self) -> bool:
        return self.type in ("thinking", "reasoning", "reasoning_text")

    @property
    def words(self) -> str:
        inner = "".join(part.words for part in self.thinking) if isinstance(self.thinking, list) else self.thinking
        return self.text or self.refusal or inner or ""


class ResponseMessage(BaseModel):
    content: str | list[ResponsePart] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[object] | None = None
    function_call: dict[str, Any] | None = None


class CompletionChoice(BaseModel):
    """One choice of a chat or a text completion."""

    text: str | None = None
    message: ResponseMessage | None = None
    finish_reason: str | None = None

    @property
    def content(self) -> str | None:
        if not self.message:
            return self.text
        content = self.message.refusal or self.message.content
        if not isinstance(content, list):
            return content
        texts = [part.words for part in content if part.type in ("text", "output_text", "refusal")]
        return "".join(texts) if texts else None

    @property
    def reasoning(self) -> str | None:
        if not (message := self.message):
            return None
        if isinstance(message.content, list) and (parts := [part for part in message.content if part.is_reasoning]):
            return "".join(part.words for part in parts)
        return message.reasoning_content if message.reasoning is None else message.reasoning

    @property
    def tool_calls(self) -> list[Any] | None:
        if self.message and self.message.function_call:
            return [{"type": "function", "function": self.message.function_call}]
        return (self.message and self.message.tool_calls) or None

    @model_validator(mode="after")
    def _shows_what_was_written(self) -> Self:
        if self.content or self.tool_calls:
            return self
        if (finish := finish_of(self.finish_reason)) in (FinishKind.FILTERED, FinishKind.UNKNOWN):
            return self
        # A model may well write nothing, but then the reply must show that it did so.
        wrote_elsewhere = self.message and (self.reasoning or finish is FinishKind.TRUNCATED)
        if not self.finish_reason or (self.content is None and not wrote_elsewhere):
            raise ValueError("there is no text")
        return self


class Logprobs(BaseModel):
    tokens: list[str] = Field(default_factory=list)
    token_logprobs: list[FiniteFloat | None] = Field(default_factory=list)
    top_logprobs: list[dict[str, float] | None] | None = None
    text_offset: list[int] | None = None


class LogprobChoice(BaseModel):
    logprobs: Logprobs | None = None


Choice = TypeVar("Choice", CompletionChoice, LogprobChoice)


class OpenAIResponse(ResponseBody, Generic[Choice]):
    choices: list[Choice] = Field(min_length=1)
    usage: TokenUsage | None = None
    model: _Label = None
    system_fingerprint: _Label = None

    @property
    def tokens_written(self) -> int | None:
        return self.usage.completion_tokens if self.usage else None


Generation = OpenAIResponse[CompletionChoice]
Scoring = OpenAIResponse[LogprobChoice]


class TokenizeResponse(ResponseBody):
    tokens: list[int]
    max_model_len: int | None = None


class DetokenizeResponse(ResponseBody):
    prompt: str = Field(validation_alias=AliasChoices("prompt", "text", "content"))
    """As vLLM, SGLang and llama.cpp name it."""


class TokenizerInfo(ResponseBody):
    bos_token: str | None = None
    eos_token: str | None = None


class ModelCard(BaseModel):
    id: str
    max_model_len: int | None = None


class ModelList(ResponseBody):
    data: list[ModelCard]
