"""The labels that people gave a run's answers on the page, as the rows of a calibration."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from evalplane.api.answers import prompt_text
from evalplane.api.errors import InputError
from evalplane.api.rubric import RubricSpec
from evalplane.api.run import EvalRun
from evalplane.data.table import Row
from evalplane.results.confidential import SharedSource
from evalplane.results.labels import LabelIndex, agreed_verdict, rubrics_of
from evalplane.results.matrix.builder import natural
from evalplane.results.reader import ResultsSource
from evalplane.results.samples import select_benchmarks

log = logging.getLogger(__name__)

RIGHT_OR_WRONG_NAME = "right-or-wrong"


class LabelledSet(NamedTuple):
    benchmark: str
    rubric_name: str
    rubric: RubricSpec
    rows: list[Row]


def labelled_set(source: ResultsSource, run: EvalRun, benchmark: str | None, rubric: str | None) -> LabelledSet:
    """`benchmark` and `rubric` choose among several sets."""
    name = run.metadata.name
    sets = [found for each in select_benchmarks(run, benchmark) for found in _sets(source, run, each)]
    if not sets:
        raise InputError(f"{name} has no labels that people agree on. Give some in `evalplane ui`.")
    chosen = [each for each in sets if rubric in (None, each.rubric_name)]
    if len(chosen) != 1:
        offered = "; ".join(f"-b {each.benchmark} --rubric {each.rubric_name}" for each in sets)
        raise InputError(f"Choose which of the labels of {name} to use: {offered}.")
    if SharedSource(source).withholds(run, chosen[0].benchmark):
        raise InputError(f"{chosen[0].benchmark} is confidential, so its samples are not copied to a calibration.")
    return chosen[0]


def _sets(source: ResultsSource, run: EvalRun, benchmark: str) -> Iterator[LabelledSet]:
    index = LabelIndex(source, run, benchmark)
    labelled = [(sample, labels) for sample in source.samples(run, benchmark) if (labels := index.of(sample))]
    labelled.sort(key=lambda each: (natural(each[0].id), each[0].repeat))
    for name, rubric in rubrics_of(source, run, benchmark).items():
        rows = []
        for sample, labels in labelled:
            if not (given := [label for label in labels if label.rubric == name]):
                continue
            if (verdict := agreed_verdict(given)) is None:
                log.warning("%s is left out, since its labels are tied.", sample.id)
                continue
            row = {"id": f"{sample.id}/{sample.repeat}", "prompt": prompt_text(sample.prompt), "label": verdict}
            known: Row = {"reference": sample.target, "contexts": sample.contexts, "category": sample.category}
            rows.append(row | {"answer": sample.final_text} | {key: cell for key, cell in known.items() if cell})
        if rows:
            yield LabelledSet(benchmark, name or RIGHT_OR_WRONG_NAME, rubric, rows)
