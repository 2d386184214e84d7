"""A simulated suite: check the references, ask the model, and simulate each answer as it arrives."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from statistics import fmean

from evalplane.api.answers import Answer
from evalplane.api.base import digest
from evalplane.api.errors import InputError, Reason
from evalplane.api.generation import Generation
from evalplane.api.samples import Sample, SampleError
from evalplane.api.status import Unscorable
from evalplane.runners.contract import Description, Model, Score, Workspace
from evalplane.runners.rtl.options import Options
from evalplane.runners.rtl.problem import FailureType, Problem, RtlSuite, SimulationResult
from evalplane.runners.rtl.requests import ProblemRepeat, RequestBuilder, choose
from evalplane.runners.rtl.simulator import SimulationError, find_icarus, own_simulator
from evalplane.runners.sandbox import Sandbox
from evalplane.runners.subset import take_sample
from evalplane.scoring.intervals import mean_interval

log = logging.getLogger(__name__)

HARNESS = "evalkit 1"
"""Raise the number with any change to extraction or to a verdict: it is part of every version."""
FUNCTION, SYNTAX, UPSTREAM = "function", "syntax", "function_upstream"
HEADROOM = 4
"""A reference may take this many times the limit, and a design this many times what the reference took."""
_LOG_CHARACTERS = 2000
_BROKEN_TESTS = "Its tests do not start here."


class SimulationEvaluation:
    def __init__(self, suite: RtlSuite, workspace: Workspace, options: Options) -> None:
        everything = choose(suite.problems, options.problems)
        self._suite = suite
        self._taken = take_sample(everything[: workspace.spec.limit], workspace.spec.sample, lambda each: each.key)
        self._seconds = options.timeout or suite.seconds
        self._asker = RequestBuilder(workspace.spec.suites[0], everything, _with_defaults(workspace.generation, suite))
        self._sandbox = sandbox = Sandbox.for_workspace(workspace)
        self._simulator = simulator = (
            own_simulator(options, sandbox) if options.compile else find_icarus(options.icarus or suite.icarus, sandbox)
        )
        self._reference_seconds: dict[str, float] = {}
        self._scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self._flaws: Counter[str] = Counter()
        self._keys = [FUNCTION, SYNTAX, UPSTREAM] if suite.has_upstream else [FUNCTION, SYNTAX]
        self._unscorable = self._check_references()
        self.description = Description(
            harness=", ".join([HARNESS, simulator.version, *suite.tools]),
            # Which problems are unscorable follows from these. It is left out, since it also depends on the limit.
            definition={
                "problems": digest([asdict(problem) for problem in everything]),
                "commands": [simulator.compile, simulator.simulate],
                "seconds": self._seconds,
            },
            total=len(self._reference_seconds) * self._asker.repeats,
            metric_keys=self._keys,
            seeds={"generation": self._asker.seed},
            limit=workspace.spec.limit if len(self._taken) < len(everything) else None,
            sample=workspace.spec.sample and len(self._taken),
            available=len(everything),
            repeats=self._asker.repeats,
            pass_at=options.pass_at,
            unscorable=self._unscorable,
            streams=True,
            takes_rounds=True,
            mean_keys=[FUNCTION, SYNTAX],
        )

    def samples(self, model: Model) -> Iterator[Sample]:
        scorable = [problem for problem in self._taken if problem.key in self._reference_seconds]
        # The slowest go first, so that no core is left waiting for one at the end.
        scorable.sort(key=lambda problem: -self._reference_seconds[problem.key])
        with self._sandbox as sandbox:
            for sample in sandbox.map(self._mark, self._asker.attempts(scorable, model)):
                for key, value in sample.scores.items():
                    self._scores[key][sample.id].append(value)
                self._flaws.update([sample.failure] if sample.failure else [])
                yield sample
        log.info("Failures: %s.", ", ".join(f"{count} {flaw}" for flaw, count in self._flaws.most_common()) or "none")

    def scores(self) -> Mapping[str, Score]:
        scores = {
            key: Score(fmean(value for repeats in by_problem.values() for value in repeats))
            for key, by_problem in self._scores.items()
        }
        if UPSTREAM in scores:
            rates = [fmean(repeats) for repeats in self._scores[UPSTREAM].values()]
            rates = [int(rate * 100) / 100 for rate in rates] if self._suite.whole_percents else rates
            value = fmean([*rates, *(0 for _ in self._unscorable)])
            failed = [[0.0] * self._asker.repeats for _ in self._unscorable]
            low, high = mean_interval([*self._scores[UPSTREAM].values(), *failed]) or (value, value)
            scores[UPSTREAM] = Score(value, (min(low, value), max(high, value)))
        return scores

    def _check_references(self) -> list[Unscorable]:
        """Done while loading, when no model has been started. Notes how long each scorable problem takes."""
        reasons = {}
        # Suites tend to end with their longest simulations.
        for problem, verdict in self._sandbox.map(self._try_reference, reversed(self._taken)):
            if problem.obstacle or verdict.flaw:
                reasons[problem.key] = problem.obstacle or f"Its reference fails here: {verdict.flaw}."
                example = f"{problem.key}: {reasons[problem.key]}\n{_excerpt(verdict.log)}".strip()
                log.warning("Unscorable: %s", example)
            else:
                self._reference_seconds[problem.key] = verdict.seconds
        if not self._reference_seconds:
            self._sandbox.close()
            raise InputError(f"No problem can be scored with {self._simulator.version}. {example}", Reason.INVALID_DATA)
        return [
            Unscorable(id=self._asker.id(one), reason=reasons[one.key]) for one in self._taken if one.key in reasons
        ]

    def _try_reference(self, problem: Problem) -> tuple[Problem, SimulationResult]:
        if problem.obstacle or problem.reference is None:
            return problem, SimulationResult(None)
        try:
            return problem, problem.check(problem.reference, self._simulator, HEADROOM * self._seconds)
        except SimulationError as fault:
            # Tests that cannot start are the problem's fault. A stalled machine must not shrink the benchmark.
            if fault.reason != Reason.HARNESS_FAILED:
                raise
            return replace(problem, obstacle=_BROKEN_TESTS), SimulationResult(None, fault.message)

    def _mark(self, attempt: ProblemRepeat[Problem]) -> Sample:
        problem, reply = attempt.problem, attempt.reply
        if not isinstance(reply, Answer):
            return attempt.sample()
        design = problem.extract(reply.text_to_score(attempt.question.request))
        seconds = max(self._seconds, HEADROOM * self._reference_seconds[problem.key])
        try:
            has_code = any(code.strip() for code in design.values())
            verdict = (
                problem.check(design, self._simulator, seconds) if has_code else SimulationResult(FailureType.NO_CODE)
            )
        except SimulationError as fault:
            return attempt.sample(extracted=design, error=SampleError(reason=fault.reason.value, message=fault.message))
        scores = {FUNCTION: not verdict.flaw, SYNTAX: verdict.compiled, UPSTREAM: verdict.passes_upstream}
        return attempt.sample(
            extracted=design,
            scores={key: float(scores[key]) for key in self._keys},
            failure=verdict.flaw,
            log=_excerpt(verdict.log) if verdict.flaw else None,
        )


def _with_defaults(given: Generation, suite: RtlSuite) -> Generation:
    defaults = Generation(chat=True, max_tokens=suite.max_tokens)
    # Greedy repeats would all be alike. These are VerilogEval's settings for sampling.
    if (given.repeats or 1) > 1 and given.temperature is None:
        defaults = defaults.overridden_by(Generation(temperature=0.85, top_p=0.95))
    return defaults.overridden_by(given)


def _excerpt(text: str) -> str:
    half = _LOG_CHARACTERS // 2
    return text if len(text) <= _LOG_CHARACTERS else f"{text[:half]}\n…\n{text[-half:]}"
