"""What happens to each reply on its way from the cache to the harness."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from evalplane.api.answers import Answer, Generate, Question, Reply
from evalplane.api.generation import ReasoningMarkers
from evalplane.runners.contract import Model
from evalplane.runners.served_log import ServedLog


@dataclass(frozen=True)
class HarnessModel:
    """Its answers are noted in `log`, and split by generation.reasoningMarkers. The cache keeps them whole."""

    model: Model
    log: ServedLog
    markers: ReasoningMarkers | None

    def ask(self, questions: Sequence[Question], *, last: bool = True) -> Iterator[tuple[int, Reply]]:
        for position, reply in self.model.ask(questions, last=last):
            yield position, self._read(questions[position], reply)

    async def generate(self, question: Question) -> Reply:
        return self._read(question, await self.model.generate(question))

    def hold(self) -> AbstractAsyncContextManager[None]:
        return self.model.hold()

    def _read(self, question: Question, reply: Reply) -> Reply:
        if not isinstance(reply, Answer):
            return reply
        self.log.note(reply)
        return split_reasoning(reply, self.markers) if isinstance(question.request, Generate) else reply


def split_reasoning(answer: Answer, markers: ReasoningMarkers | None) -> Answer:
    """The answer is what follows the last end, up to any start that is left open."""
    if markers is None or answer.reasoning:
        return answer
    reasoning, end, text = answer.text.rpartition(markers.end)
    if markers.start:
        text, start, unclosed = text.partition(markers.start)
        if not (start or end):
            return answer
        reasoning += end + start + unclosed
    elif end:
        reasoning += end
    else:
        reasoning, text = text, ""
    return answer.model_copy(update={"reasoning": reasoning or None, "text": text.lstrip()})
