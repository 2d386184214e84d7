"""Ends a run whose model spends every token on reasoning, before the rest of it is paid for."""

from evalplane.api.answers import Answer, Generate, Question
from evalplane.api.errors import Fault, Reason
from evalplane.api.generation import ReasoningMarkers
from evalplane.worker.replies import split_reasoning

ANSWERS = 20
PROBLEMS = 8
"""The repeats of a few hard problems say little about the others."""


class FirstAnswers:
    """Follows the answers, stored or new, until one has text."""

    def __init__(self, markers: ReasoningMarkers | None = None) -> None:
        self._markers = markers
        self._has_text = False
        self._cut = 0
        self._problems: set[str] = set()
        self._limit = 0

    def add(self, question: Question, answer: Answer) -> None:
        if self._has_text:
            return
        request = question.request
        answer = split_reasoning(answer, self._markers)
        # A few tokens of white space are no reasoning.
        has_text = answer.tool_calls or answer.text_to_score(request).strip() or _only_spaces(answer)
        if has_text or not isinstance(request, Generate):
            self._has_text = True
        elif answer.truncated:
            self._cut += 1
            self._problems.add(question.sample)
            self._limit = max(self._limit, request.max_tokens)

    def check(self) -> None:
        """Call this while there is still something to pay for."""
        if not self._has_text and self._cut >= ANSWERS and len(self._problems) >= PROBLEMS:
            raise Fault(
                Reason.NO_ANSWERS,
                f"The first {ANSWERS} answers all reached the limit of {self._limit:,} token{'s' * (self._limit > 1)} "
                "while the model was reasoning, so the run was stopped. Raise generation.maxTokens, "
                f"as in --set generation.maxTokens={max(16384, 4 * self._limit)}, or turn reasoning off. "
                "To score such answers all the same, set allowUnanswered to true.",
            )


def _only_spaces(answer: Answer) -> bool:
    return answer.text.isspace() and not answer.reasoning
