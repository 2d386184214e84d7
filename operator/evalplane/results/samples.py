"""Choosing among a run's samples."""

import logging
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from evalplane.api.errors import InputError, lacks_run, suggest
from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.planning.plan import Plan
from evalplane.results.labels import LabelIndex
from evalplane.results.matrix.builder import natural
from evalplane.results.reader import ResultsReader, result_of
from evalplane.scoring.sample_stats import has_passes, is_pass

log = logging.getLogger(__name__)


class SampleRow(NamedTuple):
    benchmark: str
    sample: Sample
    score: float | None
    """On the benchmark's primary metric."""


def select_samples(
    reader: ResultsReader, run: EvalRun, benchmark: str | None = None, *, failed: bool = False, only: str | None = None
) -> Iterator[SampleRow]:
    """A run's samples, one benchmark after another, in the order of their ids, with their labels as columns.

    `failed` keeps the errors and the misses on the primary metric, and `only` the samples with that id. A benchmark
    that the run does not have raises InputError at once.
    """
    return (row for name in select_benchmarks(run, benchmark) for row in _rows(reader, run, name, failed, only))


def select_benchmarks(run: EvalRun, wanted: str | None) -> list[str]:
    names = [ref.name for ref in run.spec.benchmarks]
    if wanted is not None and wanted not in names:
        raise InputError(f"--benchmark: {run.metadata.name} has no {wanted!r}.{suggest(wanted, names, 32)}")
    return names if wanted is None else [wanted]


def require_stored(plan_of: Callable[[EvalRun], Plan | None], run: EvalRun) -> None:
    """For a run of which nothing was found. An EvalRun can outlast what the store had of it."""
    if run.status.results and run.status.provenance and plan_of(run) is None:
        raise lacks_run(run.metadata.name)


def _rows(reader: ResultsReader, run: EvalRun, benchmark: str, failed: bool, only: str | None) -> Iterator[SampleRow]:
    result = result_of(run, benchmark)
    primary = result.headline if result else None
    if failed and primary and not has_passes(primary):
        why = "is neutral" if primary.ratio else "is not a ratio from 0 to 1"
        log.warning("%s: %s %s, so no score is a miss. Only errors are listed.", benchmark, primary.name, why)
    samples = iter(reader.source.samples(run, benchmark))
    if (first := next(samples, None)) is None:
        require_stored(reader.source.frozen_plan, run)
        return
    labels = LabelIndex(reader.source, run, benchmark)
    chosen = (labels.added_to(sample) for sample in chain([first], samples) if only in (None, sample.id))
    for sample in sorted(chosen, key=lambda each: (natural(each.id), each.repeat)):
        score = sample.scores.get(primary.key) if primary else next(iter(sample.scores.values()), None)
        missed = score is not None and (has_passes(primary) and not is_pass(primary, score) if primary else score < 1)
        if not failed or sample.error or missed:
            yield SampleRow(benchmark, sample, score)
