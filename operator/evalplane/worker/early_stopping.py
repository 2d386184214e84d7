"""Early stopping: samples in one seeded random order, until the gate is sure of them."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager

from evalplane.api.answers import Question, Reply
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import InputError
from evalplane.api.gate import Gate
from evalplane.api.samples import Sample
from evalplane.api.verdict import RuleResult
from evalplane.planning.plan import Plan, PlannedBenchmark
from evalplane.runners.async_samples import samples_of
from evalplane.runners.contract import Description, Evaluation, Model
from evalplane.runners.result_builder import ResultBuilder
from evalplane.runners.subset import in_random_order
from evalplane.scoring.fitness import baseline_problem
from evalplane.scoring.paired import PairedDifferences
from evalplane.scoring.rules import cannot_fail, concerns, passing_z, samples_needed
from evalplane.scoring.scales import known_scale
from evalplane.scoring.score_table import ScoredResult
from evalplane.worker.early_passing import EarlyPass, why_not_early
from evalplane.worker.rule_watches import RuleWatch, rules_on, watches_for


class EarlyStopper:
    """What a gate can tell of one benchmark before it is fully scored. `base` must be of the same version.

    Passing early needs `tally`, to which the caller adds each sample.
    """

    def __init__(
        self,
        plan: Plan,
        benchmark: PlannedBenchmark,
        about: Description,
        base: ScoredResult | None,
        tally: ResultBuilder | None = None,
    ) -> None:
        self.failure: RuleResult | None = None
        self.passed: list[RuleResult] = []
        """The benchmark's rules, once all are surely met."""
        self._early_pass: EarlyPass | None = None
        self.warnings: list[str] = []
        self._about = about
        self._recorded = plan.model.recorded is not None
        self._seed = (benchmark.spec.generation and benchmark.spec.generation.seed) or 0
        self._watches: list[RuleWatch] = []
        if gate := plan.spec.gate:
            _refuse_what_cannot_fail(gate, benchmark.name, base)
            self.warnings += _out_of_reach(gate, benchmark.name, benchmark.spec, about, base)
        if gate and gate.stops_early and gate.required:
            self._watches = watches_for(gate, benchmark.name, benchmark.spec, about, base, len(plan.benchmarks))
            if not about.streams and any(concerns(rule, benchmark.name) for rule in gate.required):
                field = "earlyPass" if gate.early_pass else "earlyStop"
                raise InputError(
                    f"spec.gate.{field}: the {benchmark.spec.runner} runner does not score samples as they arrive, "
                    f"so it cannot stop early. Remove {field}."
                )
            if not self._watches and any(concerns(rule, benchmark.name) for rule in gate.required):
                self.warnings.append(
                    f"{benchmark.name} will run to its end: stopping early needs a rule on a declared ratio that is "
                    "the plain mean of its samples, and for maxRegression a fit baseline."
                )
            if self._watches and gate.early_pass and tally:
                if why := why_not_early(gate, benchmark, self._watches):
                    self.warnings.append(f"{benchmark.name} cannot pass early, since {why}.")
                else:
                    self._early_pass = EarlyPass(gate, self._watches, tally, about, base)

    @property
    def may_stop(self) -> bool:
        return bool(self._watches)

    def samples(self, evaluation: Evaluation, model: Model) -> Iterator[Sample]:
        """Every sample, or those up to the one with which a rule has surely failed, or all are surely met."""
        if not self.may_stop:
            yield from samples_of(evaluation, model)
            return
        # Recorded answers cost nothing, and may be matched by their order.
        shuffled = ShuffledEvaluation(model, self._seed, reorder_questions=not self._recorded)
        shuffled.expect(self._about.problems, self._about.repeats)
        for samples in shuffled.problems(samples_of(evaluation, shuffled)):
            yield from samples
            self.failure = next(filter(None, (watch.failure(samples) for watch in self._watches)), None)
            if self._early_pass and not self.failure:
                self.passed = self._early_pass.passed(samples)
            if self.failure or self.passed:
                return


class ShuffledEvaluation:
    """A Model that asks in a random order, and hands problems on in that order too.

    Wrong answers often take longer than right ones, so the order of arrival flatters a model.
    """

    def __init__(self, model: Model, seed: int, *, reorder_questions: bool) -> None:
        self._model = model
        self._seed = seed
        self._reorder_questions = reorder_questions
        self._order: deque[str] = deque()
        self._repeats: dict[str, set[int]] = defaultdict(set)

    def expect(self, problems: Sequence[str], repeats: int) -> None:
        """For a runner that asks one question at a time, and starts its problems in this order itself."""
        self._order.extend(in_random_order(problems, self._seed))
        self._repeats.update({problem: set(range(repeats)) for problem in problems})

    def ask(self, questions: Sequence[Question], *, last: bool = True) -> Iterator[tuple[int, Reply]]:
        order = in_random_order((question.sample for question in questions), self._seed)
        ranks = {problem: rank for rank, problem in enumerate(order)}
        if not self._repeats:
            self._order.extend(order)
            for question in questions:
                self._repeats[question.sample].add(question.repeat)
        positions = list(range(len(questions)))
        if self._reorder_questions:
            positions.sort(key=lambda position: ranks[questions[position].sample])
        for index, reply in self._model.ask([questions[position] for position in positions], last=last):
            yield positions[index], reply

    async def generate(self, question: Question) -> Reply:
        if not self._repeats:
            raise InputError(
                "spec.gate.earlyStop: the runner asks one question at a time, so its samples cannot be put in a "
                "random order. Remove earlyStop and earlyPass."
            )
        return await self._model.generate(question)

    def hold(self) -> AbstractAsyncContextManager[None]:
        return self._model.hold()

    def problems(self, samples: Iterator[Sample]) -> Iterator[list[Sample]]:
        """Each problem's samples, once every problem before it is complete."""
        early: dict[str, list[Sample]] = defaultdict(list)
        for sample in samples:
            early[sample.id].append(sample)
            while self._order and len(early.get(self._order[0], ())) >= len(self._repeats[self._order[0]]):
                yield early.pop(self._order.popleft())
        yield from early.values()


def _refuse_what_cannot_fail(gate: Gate, name: str, base: ScoredResult | None) -> None:
    """The baseline shows a metric's scale where the benchmark does not declare it."""
    for index, rule in enumerate(gate.required):
        metric = base.result.metric(rule.metric) if base and concerns(rule, name) else None
        if metric and (problem := cannot_fail(rule, metric.name, metric.direction, known_scale(metric))):
            raise InputError(f"spec.gate.required[{index}]: {problem}")


def _out_of_reach(
    gate: Gate, name: str, spec: BenchmarkSpec, about: Description, base: ScoredResult | None
) -> Iterator[str]:
    """Warnings for the margins that even a copy of the baseline could not pass."""
    for _, rule, metric in rules_on(gate, name, spec, about, base):
        if base and rule.max_regression is not None and (problem := baseline_problem(rule, metric, base)):
            yield f"{name} {metric.name}: maxRegression cannot pass: {problem}"
            continue
        count = about.total // about.repeats
        if rule.category is not None and base:
            count = min(count, len(base.sheet.within(rule.category).categories))
        same = PairedDifferences(max(1, count), 0, 0, flips=True)
        if rule.max_regression is not None and same.z(-rule.amount.value) < passing_z(gate):
            needed = samples_needed(same, rule.amount.value, passing_z(gate))
            yield (
                f"{name} {metric.name}: maxRegression {rule.max_regression} is out of reach with {count:,} problems, "
                "unless the model is better than the baseline."
                + (f" An equal model needs {needed:,} or more." if needed else "")
            )
