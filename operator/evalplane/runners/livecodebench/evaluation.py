"""Asks for a program for each problem in the window, and tests each as it arrives."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from statistics import fmean

from evalplane.api.answers import Answer, Messages, Question, Reply
from evalplane.api.base import digest
from evalplane.api.generation import Generation
from evalplane.api.samples import Sample
from evalplane.runners.contract import Description, Model, Score, Workspace
from evalplane.runners.episodes import chat_question
from evalplane.runners.flags import FlagParser
from evalplane.runners.livecodebench.checker import extract, first_failure
from evalplane.runners.livecodebench.problems import ContestProblem, Window, read_problems
from evalplane.runners.sandbox import Sandbox
from evalplane.runners.subset import take_sample

REVISION = 1
"""Part of a benchmark's version. Raise it with any change to a prompt, to extraction or to a verdict."""
PASSED = "passed"

# The settings and the prompts are the authors', for chat models. They allow 2,000 tokens.
_DEFAULTS = Generation(
    temperature=0.2,
    top_p=0.95,
    max_tokens=16384,
    system_prompt="You are an expert Python programmer. You will be given a question (problem specification) and will "
    "generate a correct Python program that matches the specification and passes all tests.",
)
_WITH_STARTER = (
    "You will use the following starter code to write the solution to the problem and enclose your code within "
    "delimiters."
)
_WITH_STDIN = (
    "Read the inputs from stdin solve the problem and write the answer to stdout (do not directly test on the sample "
    "inputs). Enclose your code within delimiters as follows. Ensure that when the python program runs, it reads the "
    "inputs, runs the algorithm and writes output to STDOUT."
)


class CodeGeneration:
    def __init__(self, workspace: Workspace) -> None:
        spec, settings = workspace.spec, _DEFAULTS.overridden_by(workspace.generation)
        window, self._seconds = _parse(spec.arguments)
        self._sandbox = Sandbox.for_workspace(workspace)
        whole = read_problems(workspace, window)
        taken = take_sample(list(enumerate(whole))[: spec.limit], spec.sample, lambda each: each[1].key)
        repeats = settings.repeats or 1
        self._asked = [
            (problem, replace(question, place=(row, len(whole)), ids=(("question_id", problem.key),)))
            for row, problem in taken
            for repeat in range(repeats)
            for question in [
                chat_question(settings, _messages(problem, settings), f"{spec.suites[0]}/{problem.key}", repeat)
            ]
        ]
        self._values: list[float] = []
        self.description = Description(
            harness=f"livecodebench {REVISION}, {window.start} to {window.end}",
            definition={"problems": digest([[each.key, each.digest] for each in whole]), "seconds": self._seconds},
            total=len(self._asked),
            metric_keys=[PASSED],
            seeds={"generation": settings.seed or 0},
            limit=spec.limit if len(taken) < len(whole) else None,
            sample=spec.sample and len(taken),
            available=len(whole),
            repeats=repeats,
            streams=True,
            takes_rounds=True,
            mean_keys=[PASSED],
        )

    def samples(self, model: Model) -> Iterator[Sample]:
        replies = model.ask([question for _, question in self._asked])
        with self._sandbox as sandbox:
            for sample in sandbox.map(self._scored, ((*self._asked[position], reply) for position, reply in replies)):
                self._values += sample.scores.values()
                yield sample

    def scores(self) -> Mapping[str, Score]:
        return {PASSED: Score(fmean(self._values))}

    def _scored(self, attempt: tuple[ContestProblem, Question, Reply]) -> Sample:
        problem, question, reply = attempt
        known = {"id": question.sample, "repeat": question.repeat, "category": problem.difficulty}
        sample = Sample.of([reply], question.request, prompt=question.request.prompt, **known)
        if not isinstance(reply, Answer):
            return sample
        program = extract(reply.text_to_score(question.request))
        sample.answer, sample.extracted = reply.text, {"code": program}
        if not program.strip():
            sample.failure = "no_code"
        elif failure := first_failure(program, problem.tests(), problem.method, self._sandbox, self._seconds):
            sample.failure, sample.log = failure
        sample.scores = {PASSED: float(sample.failure is None)}
        return sample


def _messages(problem: ContestProblem, settings: Generation) -> Messages:
    form, code = (_WITH_STARTER, problem.starter_code) if problem.starter_code else (_WITH_STDIN, "# YOUR CODE HERE")
    text = (
        f"### Question:\n{problem.statement}\n\n### Format: {form}\n```python\n{code}\n```\n\n"
        "### Answer: (use the provided format with backticks)\n\n"
    )
    system = [{"role": "system", "content": settings.system_prompt}] if settings.system_prompt else []
    return [*system, {"role": "user", "content": text}]


def _parse(arguments: Sequence[str]) -> tuple[Window, int]:
    parser = FlagParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--start-date", type=_day, default=date(2024, 8, 1))
    parser.add_argument("--end-date", type=_day, default=date(2025, 5, 1))
    parser.add_argument("--timeout", type=int, default=6)
    found = parser.parse_args(arguments)
    if found.timeout < 1:
        parser.error("--timeout is the seconds for each test, from 1")
    if found.start_date > found.end_date:
        parser.error(f"--start-date {found.start_date} is after --end-date {found.end_date}")
    return Window(found.start_date, found.end_date), found.timeout


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError("write a day, such as 2025-01-31") from None
