"""What happened in each sample's epoch, noted apart from Inspect, since a task may catch an error and go on."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from inspect_ai.hooks import Hooks, hooks
from inspect_ai.log._samples import sample_active

from evalplane.api.answers import Answer, Generate, Unanswered
from evalplane.api.errors import Fault, InputError
from evalplane.runners.contract import Model


@dataclass
class Transcript:
    id: str
    repeat: int
    answers: list[Answer] = field(default_factory=list)
    """Those of the model under test."""
    messages: list[dict[str, Any]] = field(default_factory=list)
    """All that it was sent and wrote."""
    opening: Generate | None = None
    asked: Counter[str] = field(default_factory=Counter)
    """How often each request was made."""
    failure: Unanswered | None = None
    out_of_steps: bool = False
    asked_judge: bool = False
    logged: Any = None
    """Inspect's own record, once the sample has ended."""
    _conversation: int = 0
    _first_message: Mapping[str, Any] | None = None

    def add(self, request: Generate, answer: Answer) -> None:
        """A request that goes on from the last one adds only its new messages."""
        sent = [dict(message) for message in request.prompt if isinstance(message, Mapping)]
        goes_on = len(sent) >= self._conversation and sent[0] == self._first_message
        self.messages += [*sent[self._conversation if goes_on else 0 :], answer.traced]
        self._conversation, self._first_message = len(sent) + 1, sent[0]
        self.opening = self.opening or request
        self.answers.append(answer)

    def fail(self, failure: Unanswered) -> NoReturn:
        """End the sample as an error, whatever the task does with the exception."""
        self.failure = self.failure or failure
        sample_active().interrupt("error")
        raise RuntimeError(failure.message)


@dataclass
class RunningTasks:
    model: Model
    names: Mapping[str, str]
    """Each task's name here, by Inspect's."""
    ended: asyncio.Queue[Transcript | Fault | None] = field(default_factory=asyncio.Queue)
    under_way: dict[tuple[str, int], Transcript] = field(default_factory=dict)

    def transcript(self) -> Transcript:
        """That of the sample whose solver, tool or scorer is calling."""
        active = sample_active()
        key = f"{self.names[active.task]}/{active.sample.id}", active.epoch - 1
        return self.under_way.setdefault(key, Transcript(*key))

    def fail(self, fault: Fault) -> NoReturn:
        """End the run."""
        self.ended.put_nowait(fault)
        self.transcript().fail(Unanswered(fault.reason, fault.message))


RUNNING: ContextVar[RunningTasks] = ContextVar("running")


def running() -> RunningTasks:
    if sample_active() is None:
        raise InputError("The task asks a model outside any sample, as while it loads. Ask in a solver or a scorer.")
    return RUNNING.get()


class _SampleEnds(Hooks):  # type: ignore[misc]
    async def on_sample_end(self, data: Any) -> None:
        if tasks := RUNNING.get(None):
            transcript = tasks.transcript()
            transcript.logged = data.sample
            tasks.ended.put_nowait(tasks.under_way.pop((transcript.id, transcript.repeat)))


hooks("evalplane", "Hands each sample to the run.")(_SampleEnds)
