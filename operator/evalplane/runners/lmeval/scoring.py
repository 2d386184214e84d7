"""Scores answers as they arrive, with the task's own filters and `process_results`."""

import math
import random
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from lm_eval.api.instance import Instance

from evalplane.api.answers import Answer, Choices, Generate, Reply
from evalplane.api.errors import Fault, Reason
from evalplane.api.samples import Sample
from evalplane.runners.lmeval.aggregation import Aggregator
from evalplane.runners.lmeval.alarms import alarms_on_cpu_time
from evalplane.runners.lmeval.asking import ProblemRepeat
from evalplane.runners.lmeval.reasoning import credited_text

SLOW_FILTER_SECONDS = 0.02
"""Some filters build large tables on every call. Those get all the answers that arrive in ten times that long."""


class SampleScorer:
    def __init__(self, tally: Aggregator, seed: int, several_tasks: bool) -> None:
        self.tally = tally
        self.seed = seed
        self.several_tasks = several_tasks
        self.filter_seconds: dict[str, float] = {}
        """For each task, the quickest that its filters have been."""

    def samples(self, attempts: Iterable[ProblemRepeat]) -> Iterator[Sample]:
        waiting: list[ProblemRepeat] = []
        since = time.monotonic()
        for attempt in attempts:
            if not all(isinstance(reply, Answer) for reply in _replies(attempt)):
                yield Sample.of(_replies(attempt), **self._described(attempt))
                continue
            waiting.append(attempt)
            cost = self.filter_seconds.get(attempt.problem.task.task_name, 0)
            if cost < SLOW_FILTER_SECONDS or time.monotonic() - since > 10 * cost:
                yield from self._marked(waiting)
                waiting, since = [], time.monotonic()
        yield from self._marked(waiting)

    def _marked(self, attempts: list[ProblemRepeat]) -> Iterator[Sample]:
        by_task: dict[str, list[ProblemRepeat]] = {}
        for attempt in attempts:
            by_task.setdefault(attempt.problem.task.task_name, []).append(attempt)
        for name, batch in by_task.items():
            instances = [_instances(attempt) for attempt in batch]
            started = time.thread_time()
            with _errors_naming(batch[0].problem.id if len(batch) == 1 else name):
                for ensemble in batch[0].problem.task._filters:
                    ensemble.apply([instance for group in instances for instance in group])
            self.filter_seconds[name] = min(time.thread_time() - started, self.filter_seconds.get(name, math.inf))
            for attempt, group in zip(batch, instances, strict=True):
                with _errors_naming(attempt.problem.id), alarms_on_cpu_time():
                    sample = self._scored(attempt, group)
                yield sample

    def _scored(self, attempt: ProblemRepeat, instances: list[Instance]) -> Sample:
        problem = attempt.problem
        if problem.task.config.process_results:
            # Some scorers draw on the global stream, and a score must not depend on the order of arrival.
            random.seed(f"{self.seed}/{problem.id}")
        scores: dict[str, float] = {}
        for name in instances[0].filtered_resps:
            results = problem.task.process_results(problem.doc, [one.filtered_resps[name] for one in instances])
            for metric, value in results.items():
                scores |= self.tally.add(problem, attempt.repeat, f"{metric},{name}", value)
        answers = _answers(attempt)
        fields = self._described(attempt)
        if problem.generates:
            extracted = {name: str(text) for name, text in instances[0].filtered_resps.items()}
            request = attempt.questions[0].request
            return Sample.of(answers, request, **fields, scores=scores, answer=answers[0].text, extracted=extracted)
        logprobs = [value for answer in answers for value in answer.logprobs or ()]
        greedy = [value for answer in answers for value in answer.greedy or ()]
        choices = fields["choices"][: _offered(attempt)]
        likeliest = choices[max(range(len(choices)), key=logprobs.__getitem__)] if len(choices) > 1 else None
        sample = Sample.of(answers, **fields, scores=scores, answer=likeliest, logprobs=logprobs, greedy=greedy)
        # A log-likelihood request ends at its token limit by design.
        return sample.model_copy(update={"truncated": False}) if sample.truncated else sample

    def _described(self, attempt: ProblemRepeat) -> dict[str, Any]:
        problem, request = attempt.problem, attempt.questions[0].request
        task, doc = problem.task, problem.doc
        categories = (doc.get("category"), doc.get("subject"), task.task_name if self.several_tasks else None)
        fields = {
            "id": problem.id,
            "repeat": attempt.repeat,
            "category": next((name.strip() for name in categories if isinstance(name, str) and name.strip()), None),
            "prompt": request.prompt,
            "row_digest": problem.row_digest,
        }
        if isinstance(request, Choices) and request.rolling:
            return fields | {"prompt": request.continuations[0], "choices": []}
        target = task.doc_to_target(doc)
        if problem.generates:
            return fields | {"target": None if target is None else str(target)}
        if getattr(task, "multiple_input", 0):
            choices, target = task.doc_to_choice(doc), task.doc_to_text(doc)
        else:
            choices = [continuation for _, continuation in problem.arguments]
        choices = [str(choice).strip() for choice in choices]
        named = choices[target] if isinstance(target, int) and 0 <= target < len(choices) else target
        return fields | {"choices": choices, "target": str(named).strip()}


def rehearsed(attempt: ProblemRepeat) -> ProblemRepeat:
    """Put an answer that is code through its task's scorer, and keep nothing. Any thread may call this."""
    task, doc = attempt.problem.task, attempt.problem.doc
    if getattr(task, "UNSAFE_CODE", False) and _answers(attempt) == _replies(attempt):
        instances = _instances(attempt)
        with _errors_naming(attempt.problem.id):
            for ensemble in task._filters:
                ensemble.apply(instances)
                task.process_results(doc, [one.filtered_resps[ensemble.name] for one in instances])
    return attempt


def _replies(attempt: ProblemRepeat) -> list[Reply]:
    return [reply for _, reply in sorted((attempt.replies or {}).items())]


def _answers(attempt: ProblemRepeat) -> list[Answer]:
    return [reply for reply in _replies(attempt) if isinstance(reply, Answer)]


def _offered(attempt: ProblemRepeat) -> int:
    """How many of the log-likelihoods are of the choices: mutual information asks for each again with no prompt."""
    arguments = attempt.problem.arguments
    return sum(bool(argument[0]) == bool(arguments[0][0]) for argument in arguments)


def _instances(attempt: ProblemRepeat) -> list[Instance]:
    """lm-eval's requests for this attempt, holding their responses in the form that its models return."""
    problem = attempt.problem
    responses: list[Any] = []
    for question, answer in zip(attempt.questions, _answers(attempt), strict=True):
        if isinstance(request := question.request, Generate):
            responses.append(credited_text(request, answer))
        elif request.rolling:
            responses += answer.logprobs or ()
        else:
            responses += zip(answer.logprobs or (), answer.greedy or (), strict=True)
    each = len(responses) // len(problem.arguments)
    metadata = (problem.task.task_name, problem.index, each)
    return [
        Instance(problem.kind, problem.doc, arguments, index, metadata, responses[index * each : (index + 1) * each])
        for index, arguments in enumerate(problem.arguments)
    ]


@contextmanager
def _errors_naming(place: str) -> Iterator[None]:
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        message = f"{place}: the task's scorer failed: {type(error).__name__}: {str(error)[:500]}"
        raise Fault(Reason.HARNESS_FAILED, message) from error
