"""Stands where a ModelClient would, in a run that may only use stored answers."""

from collections.abc import AsyncIterable, Callable

from evalplane.api.answers import Question, Reply, Request, Unanswered
from evalplane.api.errors import Reason

NOT_STORED = Unanswered(
    Reason.ANSWER_MISSING,
    "No answer is stored for this request, and the run may not ask the model. The question, the prompt or a generation "
    "setting is new, or the earlier run got no answer. To ask for what is missing, use `evalplane run -m run:NAME`.",
)


class NoClient:
    async def generate(self, request: Request, on_turn: Callable[[], None] | None = None) -> Reply:
        return NOT_STORED

    async def answer(self, questions: AsyncIterable[Question], deliver: Callable[[Question, Reply], None]) -> None:
        async for question in questions:
            deliver(question, NOT_STORED)
