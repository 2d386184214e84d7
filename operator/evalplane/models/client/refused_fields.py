"""Which field of a request a service refuses, and what can be done about it."""

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from evalplane.api.answers import Answer
from evalplane.models.client.failures import RejectedError

OPTIONAL = frozenset(
    {"stop", "seed", "temperature", "top_p", "top_k", "min_p"}
    | {"repetition_penalty", "presence_penalty", "frequency_penalty"}
)
"""A request without one of these still asks the same question."""

TASK_BEGINS_ANSWER = "The task begins the model's answer, which this service does not allow. Take gen_prefix out of it."
_NEEDS_TOOLS = "The benchmark offers tools. Start vLLM with --enable-auto-tool-choice and --tool-call-parser."
_ADVICE = {
    "tools": _NEEDS_TOOLS,
    "tool_choice": _NEEDS_TOOLS,
    "max_tokens": "Change generation.maxTokens.",
    "temperature": "Change generation.temperature.",
    "top_p": "Change generation.topP.",
    "reasoning_effort": "Change or remove endpoint.reasoningEffort.",
    "chat_template_kwargs": "Remove generation.chatTemplateKwargs.",
    "continue_final_message": TASK_BEGINS_ANSWER,
    "add_generation_prompt": TASK_BEGINS_ANSWER,
}
_NO_SETTINGS = ("prompt", "messages", "response_format")
_NOT_TAKEN = re.compile(
    r"unsupported|not (be )?(support|allow|permit|accept|recogni|enabled|available)|n't (support|allow|accept)"
    r"|unknown|unrecogni|unexpected|extra[ _](input|field|forbidden)|deprecated|\bonly\b.*\b(supported|allowed|be set)"
    r"|cannot both",
    re.IGNORECASE,
)


class RefusedFields:
    """Learns which settings a service does not take."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    async def ask(self, fields: dict[str, Any], send: Callable[[dict[str, Any]], Awaitable[Answer]]) -> Answer:
        """Send the fields, and again without each one that is refused. The answer says which were left out."""
        omitted = self.names.intersection(fields)
        while True:
            kept = {name: value for name, value in fields.items() if name not in omitted} if omitted else fields
            try:
                answer = await send(kept)
            except RejectedError as refusal:
                if not (field := refused_field(refusal, kept)):
                    raise
                if not can_omit(field, refusal):
                    raise with_advice(refusal, field) from None
                omitted.add(field)
            else:
                if omitted:
                    self.names |= omitted  # Only an answer proves that these were the cause.
                    answer.omitted_fields = sorted(omitted)
                return answer


def refused_field(refusal: RejectedError, sent: Iterable[str]) -> str | None:
    """Of the fields that were sent, the one that the refusal names first."""
    if refusal.cause or refusal.status not in (400, 422):
        return None
    fields = [field for field in sent if field not in _NO_SETTINGS]
    if refusal.param in fields:
        return refusal.param
    places = {field: found.start() for field in fields if (found := _spellings(field).search(refusal.said))}
    if "both" in refusal.said and {"temperature", "top_p"} <= places.keys():
        return "top_p"
    return min(places, key=places.__getitem__, default=None)


def can_omit(field: str, refusal: RejectedError) -> bool:
    """A value that is out of range is the user's to change. Stop strings are applied here, sent or not."""
    complaint = f"{refusal.code} {refusal.said}"
    return field in ("stop", "seed") or (field in OPTIONAL and bool(_NOT_TAKEN.search(complaint)))


def with_advice(refusal: RejectedError, field: str) -> RejectedError:
    """The refusal, whose message also names the setting behind the field."""
    advice = _ADVICE.get(field, f"Change or remove {field} in the harness's generation arguments.")
    refusal.args = (f"{str(refusal).rstrip('.')}. {advice}",)
    return refusal


def _spellings(field: str) -> re.Pattern[str]:
    """Gateways answer with the name that their own API has, such as topP or stop_sequences."""
    name = "max_(?:output|completion)?_tokens" if field == "max_tokens" else re.escape(field)
    return re.compile(rf"\b{name.replace('_', '[_-]?')}(_?sequences)?\b", re.IGNORECASE)
