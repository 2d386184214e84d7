"""Keeping the text of a confidential benchmark out of all that is written to be shared."""

from collections.abc import Iterator, Sequence

from evalplane.api.base import digest
from evalplane.api.images import Image
from evalplane.api.labels import Label
from evalplane.api.run import EvalRun
from evalplane.api.samples import NO_MATCH, Outcome, Sample, SampleError
from evalplane.planning.plan import CatalogEntry, Plan, PlannedBenchmark
from evalplane.results.labels import LabelSource
from evalplane.results.reader import ImageSource, ResultsSource

WITHHELD = "[withheld]"
_KEPT = {
    *("id", "repeat", "category", "scores", "logprobs", "greedy", "failure", "finish_reason", "truncated", "cached"),
    *("latency_ms", "prompt_tokens", "completion_tokens", "row_digest", "limit_reached"),
}
"""Any other field is left out, also one that is added later. An answer or a verdict may well quote the question."""


def withheld(sample: Sample) -> Sample:
    """With all that scores and gates need. A hash stands for the problem, since copies of one count once."""
    if isinstance(sample.prompt, str) and sample.prompt.startswith(WITHHELD):
        return sample
    problem = [sample.prompt, sample.choices, sample.target]
    return Sample(
        **sample.model_dump(include=_KEPT),
        prompt=f"{WITHHELD} {digest(problem, 12)}" if sample.prompt or sample.choices else "",
        answer=None if sample.answer is None else "" if sample.unanswered else WITHHELD,
        extracted=sample.extracted
        and {key: text if text.strip() in ("", NO_MATCH) else WITHHELD for key, text in sample.extracted.items()},
        error=sample.error and SampleError(reason=sample.error.reason, message=WITHHELD),
    )


class SharedSource:
    """A ResultsSource for exporters and reports. What is confidential in one of `runs` is so in its baseline too."""

    def __init__(self, source: ResultsSource, runs: Sequence[EvalRun] = ()) -> None:
        self._source, self._runs = source, runs
        self._confidential: dict[str | None, set[str]] = {}

    def runs(self) -> list[EvalRun]:
        return self._source.runs()

    def get(self, name: str) -> EvalRun:
        return self._source.get(name)

    def outcome(self, run: EvalRun, benchmark: str) -> Outcome | None:
        return self._source.outcome(run, benchmark)

    def catalogue(self) -> dict[str, CatalogEntry]:
        return self._source.catalogue()

    def samples(self, run: EvalRun, benchmark: str) -> Iterator[Sample]:
        samples = self._source.samples(run, benchmark)
        return map(withheld, samples) if self.withholds(run, benchmark) else samples

    def image(self, run: EvalRun, name: str) -> Image | None:
        """A sample whose text is withheld names none."""
        return self._source.image(run, name) if isinstance(self._source, ImageSource) else None

    def labels(self, run: EvalRun, benchmark: str) -> list[Label]:
        """A note may well quote the question."""
        if isinstance(self._source, LabelSource) and not self.withholds(run, benchmark):
            return self._source.labels(run, benchmark)
        return []

    def frozen_plan(self, run: EvalRun) -> Plan | None:
        plan = self._source.frozen_plan(run)
        return plan and plan.model_copy(update={"benchmarks": list(map(_without_files, plan.benchmarks))})

    def withholds(self, run: EvalRun, benchmark: str) -> bool:
        return any(benchmark in self._confidential_in(each) for each in (run, *self._runs))

    def _confidential_in(self, run: EvalRun) -> set[str]:
        if (uid := run.metadata.uid) not in self._confidential:
            planned = plan.benchmarks if (plan := self._source.frozen_plan(run)) else ()
            self._confidential[uid] = {each.name for each in planned if each.spec.is_confidential}
        return self._confidential[uid]


def _without_files(benchmark: PlannedBenchmark) -> PlannedBenchmark:
    """A pack's rows travel in its spec."""
    if not benchmark.spec.is_confidential:
        return benchmark
    spec = benchmark.spec.model_copy(update={"files": None, "binary_files": None})
    return benchmark.model_copy(update={"spec": spec})
