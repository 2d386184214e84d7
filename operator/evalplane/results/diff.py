"""What differs between two runs of a benchmark, since a comparison says most when only one thing does."""

from collections.abc import Iterable, Iterator

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.api.status import BenchmarkResult
from evalplane.planning.plan import Plan
from evalplane.results.confidential import withheld
from evalplane.scoring.score_table import ScoreTable

ROW_ORDER = "the order of the rows"
_A_ROW_A_LINE = (".jsonl", ".ndjson", ".csv", ".tsv")


class BenchmarkRun:
    """One run of a benchmark: its numbers, and hashes of what was asked."""

    def __init__(self, run: EvalRun, plan: Plan | None, result: BenchmarkResult, samples: Iterable[Sample]) -> None:
        self.result, self.sheet = result, ScoreTable()
        self.prompts: dict[str, int] = {}
        self.targets: dict[str, int] = {}
        benchmark = plan.benchmark(result.benchmark) if plan else None
        # The other side may be an exported file.
        for sample in map(withheld, samples) if benchmark and benchmark.spec.is_confidential else samples:
            self.sheet.add(sample)
            self.prompts[sample.id], self.targets[sample.id] = hash(str(sample.prompt)), hash(sample.target)
        model = plan.model if plan else run.spec.model
        identity = run.status.provenance and run.status.provenance.model
        known = identity and identity.weights and identity.model_dump(exclude={"scope"})
        place = model.model_dump(include={"source", "adapter", "recorded", "python", "revision", "server"})
        self.model = (
            known or place,
            model.endpoint
            and (model.endpoint.url, model.endpoint.model, model.endpoint.plugin, model.endpoint.additions),
            model.service and model.service.behaviour,
            model.external and model.name,
        )
        self.judge = (result.judge and result.judge.identity, benchmark and benchmark.spec.judge_samples)
        self.spec = benchmark.spec if benchmark else None
        self.rubrics = benchmark and benchmark.rubrics
        self.generation = benchmark.spec.generation if benchmark else run.spec.generation


def only_reordered(base: BenchmarkRun, candidate: BenchmarkRun) -> bool:
    """The versions differ by the order of the rows alone, and each id has kept its problem, so samples still pair."""
    if not (base.spec and candidate.spec and base.result.harness == candidate.result.harness):
        return False
    return (
        _rows_moved(base, candidate)
        and _in_any_order(base.spec) == _in_any_order(candidate.spec)
        and (base.prompts, base.targets, base.judge) == (candidate.prompts, candidate.targets, candidate.judge)
        and base.rubrics == candidate.rubrics
    )


def changes(base: BenchmarkRun, candidate: BenchmarkRun) -> Iterator[str]:
    if base.judge != candidate.judge:
        yield "judge"
    if base.model != candidate.model:
        yield "model"
    if base.generation != candidate.generation:
        yield "generation settings"
    if base.result.version == candidate.result.version:
        return
    shared = base.prompts.keys() & candidate.prompts.keys()
    other_problems = base.result.subset == candidate.result.subset and base.prompts.keys() != candidate.prompts.keys()
    causes = {
        ROW_ORDER: _rows_moved(base, candidate),
        "harness": base.result.harness != candidate.result.harness,
        "rubric": base.rubrics != candidate.rubrics,
        "data": bool(shared and other_problems)
        or any(base.targets[each] != candidate.targets[each] for each in shared),
        "prompt": any(base.prompts[each] != candidate.prompts[each] for each in shared),
    }
    yield from [cause for cause, differs in causes.items() if differs] or ["scoring"] * (base.judge == candidate.judge)


def _rows_moved(base: BenchmarkRun, candidate: BenchmarkRun) -> bool:
    """By the pack's own files, or else by problems that changed places where the place is the id."""
    old, new = ((each.spec and each.spec.files) or {} for each in (base, candidate))
    if any(old[name] != new[name] and _rows(name, old[name]) == _rows(name, new[name]) for name in old.keys() & new):
        return True
    before, after = (
        [(each.prompts[id], each.targets[id]) for id in sorted(each.prompts)] for each in (base, candidate)
    )
    return before != after and sorted(before) == sorted(after)


def _in_any_order(spec: BenchmarkSpec) -> object:
    files = {name: _rows(name, text) for name, text in (spec.files or {}).items()}
    return spec.without_governance().model_dump(exclude={"files", "generation", "pass_at"}), files


def _rows(name: str, text: str) -> list[str]:
    return sorted(filter(None, text.splitlines())) if name.lower().endswith(_A_ROW_A_LINE) else [text]
