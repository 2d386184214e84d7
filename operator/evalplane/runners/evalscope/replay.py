"""Runs a suite's own code for one sample, though that code asks its models as it goes, and blocks until they reply.

The code is run with the answers that are known. When it asks for one more, it is left, the question is put through
evalplane's client, and the code is run again from its start. So no thread waits, and every answer is stored first.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

from evalscope.api.model import GenerateConfig, ModelOutput
from evalscope.api.tool.utils import parse_tool_call
from evalscope.metrics import LLMJudge

from evalplane.api.answers import Answer


class Asked(BaseException):
    """A question with no answer yet. Suites catch every Exception, and score it as a wrong answer."""

    def __init__(self, model: "ReplayedModel", messages: Sequence[Any], tools: Sequence[Any] | None, config: Any):
        self.model, self.messages, self.tools, self.config = model, list(messages), tools, config


@dataclass
class ReplayedModel:
    """Stands in for evalscope's model, or its judge."""

    answers: list[Answer] = field(default_factory=list)
    """Without their reasoning, in the order that they were asked for."""
    name: str = "model"
    config: Any = field(default_factory=GenerateConfig)
    _given: int = 0

    def generate(self, input: Sequence[Any], tools: Sequence[Any] | None = None, config: Any = None) -> Any:
        if self._given == len(self.answers):
            raise Asked(self, input, tools, config)
        answer = self.answers[self._given]
        self._given += 1
        stop = "max_tokens" if answer.truncated else "tool_calls" if answer.tool_calls else "stop"
        output = ModelOutput.from_content(self.name, answer.text, stop)
        calls = ((call["id"], call["function"]) for call in answer.tool_calls or ())
        output.message.tool_calls = [parse_tool_call(id, f["name"], f["arguments"], tools) for id, f in calls] or None
        return output


@contextmanager
def replaying(seed: str, model: ReplayedModel, judge: ReplayedModel) -> Iterator[None]:
    """One run of a sample's code. It must not await, since the judge is the whole process's meanwhile."""
    model._given = judge._given = 0
    random.seed(seed)  # Some suites draw the order in which a judge sees two answers.
    with (
        patch.object(LLMJudge, "_init_server_adapter", lambda _: None),
        patch.object(LLMJudge, "generate", lambda _, messages: judge.generate(messages)),
    ):
        yield
