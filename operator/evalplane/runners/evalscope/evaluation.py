"""One benchmark, from its suites to its scores."""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import evalscope

from evalplane.api.answers import Answer, Generate, Question, Reply, Request
from evalplane.api.base import digest
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.judge import Judgment
from evalplane.api.redaction import redact
from evalplane.api.samples import Sample, SampleError
from evalplane.api.status import Unscorable
from evalplane.data import punkt
from evalplane.data.ids import ids_of
from evalplane.runners.contract import Description, Model, Score, Workspace
from evalplane.runners.episodes import side_by_side
from evalplane.runners.evalscope import ifbench
from evalplane.runners.evalscope.aggregation import Aggregator
from evalplane.runners.evalscope.options import read_options
from evalplane.runners.evalscope.problems import (
    Problem,
    as_messages,
    fingerprint,
    problems_of,
    request_for,
    shown,
    turn_request,
)
from evalplane.runners.evalscope.replay import Asked, ReplayedModel
from evalplane.runners.evalscope.scoring import mark_replayed, rehearsed_keys
from evalplane.runners.evalscope.suite_data import load_suite
from evalplane.runners.evalscope.suites import asks_judge, takes_turns
from evalplane.runners.subset import take_sample

log = logging.getLogger(__name__)


@dataclass
class _Attempt:
    """One repeat of one problem, with all that has been said so far."""

    problem: Problem
    repeat: int
    steps: list[tuple[Request, Reply]] = field(default_factory=list)
    judge: ReplayedModel = field(default_factory=ReplayedModel)
    judged: list[str] = field(default_factory=list)
    """A hash of each question that the judge has answered."""


class ScopeEvaluation:
    def __init__(self, workspace: Workspace) -> None:
        options, recorded = read_options(workspace), workspace.spec.recorded
        try:
            adapters = {name: load_suite(name, options, workspace) for name in options.suites}
            checkers = ifbench.prepare(workspace) if ifbench.NAME in adapters else None
        except ImportError as error:
            raise InputError(
                f"{workspace.name}: the suite needs a package that evalscope's environment lacks: {error}",
                Reason.RUNNER_UNAVAILABLE,
            ) from error
        suites = {name: problems_of(adapter) for name, adapter in adapters.items()}
        for name in (name for name, problems in suites.items() if not problems):
            raise InputError(f"{workspace.name}: {name} has no problems. Check its subsets.", Reason.INVALID_DATA)
        tokenizer = punkt.provide(workspace) if any("BLEU" in a.metric_list for a in adapters.values()) else None
        whole = [problem for problems in suites.values() for problem in problems]
        taken = [(row, problem) for row, problem in enumerate(whole) if problem.within(options.limit)]
        limit = max((problem.index + 1 for _, problem in taken), default=0) if len(taken) < len(whole) else None
        if size := workspace.spec.sample:
            named = {metric.key.partition("/")[0] for metric in workspace.spec.metrics}
            needed = {name: [problem.id for problem in suites[name]] for name in suites if name in named}
            taken = take_sample(taken, size, lambda each: each[1].id, needed)
        obstacles = {row: checkers and checkers.obstacle(problem.sample.metadata or {}) for row, problem in taken}
        self._several = len(suites) > 1
        self._tally = Aggregator(adapters, options.repeats)
        self._asked = [
            (problem, Question(request_for(problem, repeat, options), problem.id, repeat, (row, len(whole)), ids))
            for row, problem in taken
            if not obstacles[row]
            for ids in [ids_of(problem.sample.metadata or {}, recorded.id_field if recorded else None)]
            for repeat in range(options.repeats)
        ]
        first = request_for(whole[0], 0, options)
        if options.repeats > 1 and first.temperature == 0:
            log.warning("At temperature 0, repeats give much the same answer. Set generation.temperature.")
        self._options, self._judge = options, workspace.judge
        self._is_recorded = bool(workspace.model and workspace.model.recorded)
        is_judged = any(asks_judge(adapter.benchmark_meta, options) for adapter in adapters.values())
        self._takes_turns = any(takes_turns(adapter.benchmark_meta) for adapter in adapters.values())
        self._is_plain = not (is_judged or self._takes_turns)
        keys = self._expected_keys(suites) if self._is_plain else None
        # A suite whose own code decides its keys may also weigh its subsets as it likes.
        means = [key for key in keys or () if key.endswith(":mean")]
        self.description = Description(
            harness=f"evalscope {evalscope.__version__}",
            definition={
                "suites": {name: [options.suites[name], fingerprint(suites[name])] for name in suites},
                "sampling": options.sampling,
                "seed": options.seed,
                "punkt": tokenizer,
                **({ifbench.NAME: checkers.definition} if checkers else {}),
                **({"judge": self._judge.definition} if is_judged and self._judge else {}),
            },
            total=len(self._asked),
            metric_keys=keys,
            seeds={"data": options.seed} | ({} if first.seed is None else {"generation": first.seed}),
            limit=limit,
            sample=size and len(taken),
            available=len(whole),
            repeats=options.repeats,
            unscorable=[Unscorable(id=problem.id, reason=why) for row, problem in taken if (why := obstacles[row])],
            streams=self._is_plain,
            takes_rounds=self._is_plain,
            judge_calls=len(self._asked) if is_judged else None,  # Some suites make several for one answer.
            mean_keys=means,
            lower_keys=list(filter(self._tally.is_lower_better, means)),
        )

    def samples(self, model: Model) -> Iterator[Sample] | AsyncIterator[Sample]:
        return self._each_in_one_step(model) if self._is_plain else self._each_in_steps(model)

    def _each_in_one_step(self, model: Model) -> Iterator[Sample]:
        for position, reply in model.ask([question for _, question in self._asked]):
            problem, question = self._asked[position]
            yield self._sample(_Attempt(problem, question.repeat, [(question.request, reply)]))

    async def _each_in_steps(self, model: Model) -> AsyncIterator[Sample]:
        attempts = [_Attempt(problem, question.repeat) for problem, question in self._asked]
        if self._is_recorded and not self._takes_turns:
            for position, reply in model.ask([question for _, question in self._asked]):
                attempts[position].steps.append((self._asked[position][1].request, reply))
        async with model.hold():
            async for sample in side_by_side(partial(self._finished, each, model) for each in attempts):
                yield sample

    async def _finished(self, attempt: _Attempt, model: Model) -> Sample:
        problem, repeat = attempt.problem, attempt.repeat
        while True:
            try:
                return self._sample(attempt)
            except Asked as error:
                asked = error
            if asked.model is not attempt.judge:
                request = turn_request(problem, repeat, self._options, asked)
                attempt.steps.append((request, await model.generate(Question(request, problem.id, repeat))))
                continue
            assert self._judge is not None
            request = Generate(as_messages(asked.messages), max_tokens=self._judge.spec.max_tokens, seed=repeat)
            if isinstance(verdict := await self._judge.converse(Question(request, problem.id, repeat)), Answer):
                attempt.judged.append(digest(request.prompt, 16))
                attempt.judge.answers.append(verdict.model_copy(update={"text": verdict.final_text}))
            else:
                attempt.steps.append((request, verdict))

    def scores(self) -> Mapping[str, Score]:
        return self._tally.scores()

    def _expected_keys(self, suites: Mapping[str, list[Problem]]) -> list[str] | None:
        keys = {suite: rehearsed_keys(problems[0]) for suite, problems in suites.items()}
        if None in keys.values():
            return None
        return [name for suite in keys for key in keys[suite] or () for name in self._tally.names(suite, key)]

    def _sample(self, attempt: _Attempt) -> Sample:
        """Raises Asked while the suite needs another answer."""
        problem, steps = attempt.problem, attempt.steps
        answers = [(request, reply) for request, reply in steps if isinstance(reply, Answer)]
        if len(answers) < len(steps):
            return self._described(attempt)
        texts = [answer.model_copy(update={"text": answer.text_to_score(request)}) for request, answer in answers]
        try:
            marked = mark_replayed(problem, ReplayedModel(texts), attempt.judge)
        except Fault as fault:
            error = SampleError(reason=fault.reason.value, message=redact(fault.message))
            return self._described(attempt).model_copy(update={"error": error})
        sample = self._described(attempt)
        sample.scores = self._tally.add(problem, attempt.repeat, marked)
        sample.extracted = {"answer": marked.score.score.extracted_prediction or ""}
        return sample

    def _described(self, attempt: _Attempt) -> Sample:
        problem, target = attempt.problem, attempt.problem.sample.target
        known: dict[str, Any] = {
            "id": problem.id,
            "repeat": attempt.repeat,
            "category": f"{problem.adapter.name}/{problem.subset}" if self._several else problem.subset,
            "choices": problem.sample.choices,
            "target": target if isinstance(target, str) else "\n".join(target),
            "tools": problem.tools,
        }
        if not attempt.steps:  # The suite failed before its first question.
            return Sample(**known)
        (first, _), (last, reply) = attempt.steps[0], attempt.steps[-1]
        sample = Sample.of([each for _, each in attempt.steps], first, prompt=shown(first.prompt), **known)
        if isinstance(reply, Answer):
            sample.answer = reply.text
            turns = [] if isinstance(history := shown(last.prompt), str) else history[len(first.prompt) :]
            sample.trace = [*turns, reply.traced] if turns or reply.tool_calls else None
        if self._judge and attempt.judge.answers:
            identity = self._judge.spec.identity
            sample.judgments = [
                Judgment(
                    metric=problem.adapter.name,
                    verdict=each.text,
                    judge=identity,
                    prompt_hash=key,
                    cached=bool(each.cached),
                )
                for each, key in zip(attempt.judge.answers, attempt.judged, strict=True)
            ]
        return sample
