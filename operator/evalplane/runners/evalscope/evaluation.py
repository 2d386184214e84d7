"""One benchmark, from its suites to its scores."""

import logging
from collections.abc import Iterator, Mapping

import evalscope

from evalplane.api.answers import Answer, Question, Reply
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import redact
from evalplane.api.samples import Sample, SampleError
from evalplane.api.status import Unscorable
from evalplane.data import punkt
from evalplane.data.ids import ids_of
from evalplane.runners.contract import Description, Model, Score, Workspace
from evalplane.runners.evalscope import ifbench
from evalplane.runners.evalscope.aggregation import Aggregator
from evalplane.runners.evalscope.options import read_options
from evalplane.runners.evalscope.problems import Problem, fingerprint, problems_of, request_for, shown
from evalplane.runners.evalscope.scoring import mark, rehearsed_keys
from evalplane.runners.evalscope.suite_data import load_suite
from evalplane.runners.subset import take_sample

log = logging.getLogger(__name__)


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
        keys = self._expected_keys(suites)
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
            },
            total=len(self._asked),
            metric_keys=keys,
            seeds={"data": options.seed} | ({} if first.seed is None else {"generation": first.seed}),
            limit=limit,
            sample=size and len(taken),
            available=len(whole),
            repeats=options.repeats,
            unscorable=[Unscorable(id=problem.id, reason=why) for row, problem in taken if (why := obstacles[row])],
            streams=True,
            takes_rounds=True,
            mean_keys=means,
            lower_keys=list(filter(self._tally.is_lower_better, means)),
        )

    def samples(self, model: Model) -> Iterator[Sample]:
        for position, reply in model.ask([question for _, question in self._asked]):
            yield self._sample(*self._asked[position], reply)

    def scores(self) -> Mapping[str, Score]:
        return self._tally.scores()

    def _expected_keys(self, suites: Mapping[str, list[Problem]]) -> list[str] | None:
        keys = {suite: rehearsed_keys(problems[0]) for suite, problems in suites.items()}
        if None in keys.values():
            return None
        return [name for suite in keys for key in keys[suite] or () for name in self._tally.names(suite, key)]

    def _sample(self, problem: Problem, question: Question, reply: Reply) -> Sample:
        target = problem.sample.target
        sample = Sample.of(
            [reply],
            question.request,
            id=problem.id,
            repeat=question.repeat,
            category=f"{problem.adapter.name}/{problem.subset}" if self._several else problem.subset,
            prompt=shown(question.request.prompt),
            choices=problem.sample.choices,
            target=target if isinstance(target, str) else "\n".join(target),
        )
        if not isinstance(reply, Answer):
            return sample
        sample.answer = reply.text
        try:
            marked = mark(problem, reply.model_copy(update={"text": reply.text_to_score(question.request)}))
        except Fault as fault:
            sample.error = SampleError(reason=fault.reason.value, message=redact(fault.message))
        else:
            sample.scores = self._tally.add(problem, question.repeat, marked)
            sample.extracted = {"answer": marked.score.score.extracted_prediction or ""}
        return sample
