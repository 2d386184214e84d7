"""One benchmark, from its suites to its scores."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from lm_eval.api.task import ConfigurableTask

from evalplane.api.answers import Generate, Question
from evalplane.api.samples import Sample
from evalplane.data.ids import ids_of
from evalplane.data.table import bad_data
from evalplane.runners.contract import Description, Model, Score, Workspace
from evalplane.runners.lmeval import definition, harness
from evalplane.runners.lmeval.aggregation import Aggregator
from evalplane.runners.lmeval.asking import ProblemRepeat, answered, in_asking_order
from evalplane.runners.lmeval.code_eval import CodeEval
from evalplane.runners.lmeval.fenced_code import adapt_to_chat
from evalplane.runners.lmeval.options import Options, read_options
from evalplane.runners.lmeval.problems import Problem, build_problems
from evalplane.runners.lmeval.requests import requests_for
from evalplane.runners.lmeval.scoring import SampleScorer, rehearsed
from evalplane.runners.lmeval.suites import explained, load_suites, name_of
from evalplane.runners.subset import take_sample

log = logging.getLogger(__name__)


class LmEvaluation:
    def __init__(self, workspace: Workspace) -> None:
        self.options = options = read_options(workspace)
        self.suites = suites = load_suites(workspace, options)
        self.tally = Aggregator(suites, [metric.key for metric in workspace.spec.metrics])
        tasks: dict[str, dict[str, object]] = {}
        problems: list[tuple[int, Problem]] = []
        whole = longest = 0
        for name, task in suites.tasks.items():
            with explained(name):
                docs = task.eval_docs
                docs = docs if isinstance(docs, list) else list(docs)
            if not docs:
                raise bad_data(name, "it has no documents.")
            tasks[name] = definition.task_definition(task, docs)
            if options.chat:
                adapt_to_chat(task)
            built = build_problems(task, docs, options)
            problems += [(whole + problem.index, problem) for problem in built]
            whole, longest = whole + len(docs), max(longest, len(built))
            _release_data(task)
        limit = longest if len(problems) < whole else None
        # A sample is taken from the built problems, so that each has the examples that it has in a full run.
        if size := workspace.spec.sample:
            problems = take_sample(problems, size, lambda each: each[1].id, self.tally.needed(p for _, p in problems))
        id_field = workspace.spec.recorded.id_field if workspace.spec.recorded else None
        with explained(f"{workspace.name}: generation_kwargs"):
            attempts = [one for row, problem in problems for one in _attempts(problem, (row, whole), options, id_field)]
        self.attempts = in_asking_order(attempts)
        first = next((r for a in attempts if isinstance(r := a.questions[0].request, Generate)), None)
        repeats = (options.generation.repeats or 1) if first else 1
        if first and repeats > 1 and first.temperature == 0:
            log.warning("At temperature 0, repeats give much the same answer. Set generation.temperature.")
        method = {
            "suites": [definition.structure(node) for node in sorted(suites.roots, key=name_of)],
            "tasks": {name: its | {"data": None} for name, its in tasks.items()},
            "code": definition.code_digests(workspace.files),
            "flags": {name: repr(value) for name, value in options.flags.items() if name != "seed"},
            "seeds": options.seeds,
            **suites.checkers.definition,
        }
        self.description = Description(
            harness=f"lm-eval {harness.VERSION}",
            definition=method | {"tasks": tasks},
            method=method,
            total=len(attempts),
            metric_keys=self.tally.expected_keys(),
            seeds=options.seeds | ({"generation": first.seed} if first and first.seed is not None else {}),
            limit=limit,
            sample=size and len(problems),
            available=whole,
            repeats=repeats,
            streams=True,
            takes_rounds=True,
            mean_keys=self.tally.mean_keys(),
            lower_keys=self.tally.lower_keys(),
        )

    def samples(self, model: Model) -> Iterator[Sample]:
        requests = (attempt.questions[0].request for attempt in self.attempts)
        may_reason = self.options.chat and any(isinstance(request, Generate) and request.stop for request in requests)
        marker = SampleScorer(self.tally, self.options.seeds["python"], several_tasks=len(self.suites.tasks) > 1)
        attempts = answered(self.attempts, model, may_reason=may_reason)
        code_eval = self.suites.checkers.code_eval
        return _with_code(marker, attempts, code_eval) if code_eval else marker.samples(attempts)

    def scores(self) -> Mapping[str, Score]:
        return self.tally.scores()


def _with_code(marker: SampleScorer, attempts: Iterator[ProblemRepeat], code_eval: CodeEval) -> Iterator[Sample]:
    """Programs run on every core first, so that the marking, which is one at a time, finds their verdicts ready."""
    with code_eval.sandbox as sandbox:
        for sample in marker.samples(sandbox.map(rehearsed, attempts)):
            if outcome := code_eval.take_outcome():
                sample.extracted = {**(sample.extracted or {}), "sandbox": outcome}
            yield sample


def _attempts(
    problem: Problem, place: tuple[int, int], options: Options, id_field: str | None
) -> Iterator[ProblemRepeat]:
    ids = ids_of(problem.doc, id_field)
    # Log-likelihoods do not vary, so they are asked once.
    for repeat in range((options.generation.repeats or 1) if problem.generates else 1):
        requests = requests_for(problem, repeat, options)
        yield ProblemRepeat(
            problem, repeat, tuple(Question(request, problem.id, draw, place, ids) for request, draw in requests)
        )


def _release_data(task: Any) -> None:
    """The prompts are built, and a plain task scores from its documents alone."""
    if type(task) is ConfigurableTask:
        task.dataset = task.task_docs = task.sampler = None
