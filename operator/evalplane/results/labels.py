"""Giving and reading labels, and what several people's labels of one answer come to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

from evalplane.api.base import Record, now
from evalplane.api.errors import InputError
from evalplane.api.labels import RIGHT_OR_WRONG, Label, LabelChoice, answer_digest
from evalplane.api.rubric import RubricSpec
from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.results.reader import ResultsSource


@runtime_checkable
class LabelSource(Protocol):
    def labels(self, run: EvalRun, benchmark: str) -> list[Label]: ...


@runtime_checkable
class _LabelSink(Protocol):
    def put_label(self, run: EvalRun, benchmark: str, label: Label) -> None: ...


@runtime_checkable
class _NamesAuthor(Protocol):
    def label_author(self) -> str | None: ...


class VerdictScale(Record):
    rubric: str | None = None
    """None for right or wrong."""
    criteria: str | None = None
    verdicts: list[str]
    """Best first."""
    descriptions: dict[str, str] | None = None


class ResultLabels(Record):
    scales: list[VerdictScale]
    labels: list[Label]
    author: str | None = None
    """The name in the viewer's own labels."""


class LabelIndex:
    """The labels of one result, by sample."""

    def __init__(self, source: object, run: EvalRun, benchmark: str) -> None:
        self._labels: dict[tuple[str, int], list[Label]] = defaultdict(list)
        stored = source.labels(run, benchmark) if isinstance(source, LabelSource) else ()
        for label in sorted(stored, key=lambda each: each.by):
            self._labels[label.id, label.repeat].append(label)

    def of(self, sample: Sample) -> list[Label]:
        given = self._labels.get((sample.id, sample.repeat), ())
        return [label for label in given if label.answer_digest == answer_digest(sample)]

    def added_to(self, sample: Sample) -> Sample:
        """As columns, which `samples` filters by and copies like any other."""
        if not (labels := self.of(sample)):
            return sample
        columns = {
            "labelled": agreed_verdict(labels) or "disputed",
            "labelled_by": ", ".join(label.by for label in labels),
            "label_note": "\n".join(label.note for label in labels if label.note) or None,
        }
        return sample.model_copy(update={"columns": (sample.columns or {}) | columns})


def agreed_verdict(labels: Iterable[Label]) -> str | None:
    """That which more people gave than any other."""
    counted = Counter(label.verdict for label in labels).most_common(2)
    is_tie = len(counted) > 1 and counted[0][1] == counted[1][1]
    return counted[0][0] if counted and not is_tie else None


def rubrics_of(source: ResultsSource, run: EvalRun, benchmark: str) -> dict[str | None, RubricSpec]:
    """Those that the run was graded by, as they were then, and under None right or wrong."""
    plan = source.frozen_plan(run)
    named = (plan.benchmark(benchmark).rubrics if plan else None) or {}
    return dict[str | None, RubricSpec]([*named.items(), (None, RIGHT_OR_WRONG)])


def _author(source: ResultsSource, viewer: str | None) -> str | None:
    """A cluster's store goes by the token, and not by a login on the viewer's machine."""
    return (source.label_author() if isinstance(source, _NamesAuthor) else None) or viewer


def result_labels(
    source: ResultsSource, run: EvalRun, benchmark: str, samples: Iterable[Sample], viewer: str | None
) -> ResultLabels:
    index = LabelIndex(source, run, benchmark)
    scales = [
        VerdictScale(
            rubric=name, criteria=name and each.criteria, verdicts=list(each.scores), descriptions=each.descriptions
        )
        for name, each in rubrics_of(source, run, benchmark).items()
    ]
    labels = [label for sample in samples for label in index.of(sample)]
    return ResultLabels(scales=scales, labels=labels, author=_author(source, viewer))


def give_label(
    source: ResultsSource, run: EvalRun, benchmark: str, repeats: Sequence[Sample], choice: LabelChoice, by: str | None
) -> Label:
    """`repeats` are the samples of the chosen problem."""
    if not (by and isinstance(source, _LabelSink)):
        raise InputError("These results are read-only.")
    sample = next((each for each in repeats if each.repeat == choice.repeat), None)
    if sample is None or (sample.answer is None and not sample.trace):
        raise InputError(f"{run.metadata.name} has no answer to {choice.id!r} that could be labelled.")
    if (rubric := rubrics_of(source, run, benchmark).get(choice.rubric)) is None:
        raise InputError(f"{benchmark} was not graded by a rubric {choice.rubric!r}.")
    if choice.verdict is not None and choice.verdict not in rubric.scores:
        raise InputError(f"{choice.verdict!r} is not one of {', '.join(rubric.scores)}.")
    label = Label(**dict(choice), by=_author(source, by), time=now(), answer_digest=answer_digest(sample))
    source.put_label(run, benchmark, label)
    return label
