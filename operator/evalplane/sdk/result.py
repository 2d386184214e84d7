"""What the Python interface returns. Each displays as the command prints it, and can become a DataFrame."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from evalplane.api.base import user_path
from evalplane.api.checkpoints import BestCheckpoint
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.grid import grid_of
from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.api.suite import EvalSuite
from evalplane.api.verdict import Verdict
from evalplane.data.csv_writer import csv_text
from evalplane.planning.plan import Plan
from evalplane.results.compare import RunComparison
from evalplane.results.confidential import SharedSource, withheld
from evalplane.results.exporters.files import write_file
from evalplane.results.exporters.markdown import markdown
from evalplane.results.formatting import in_view
from evalplane.results.grid import GridComparison, compare_grid
from evalplane.results.matrix.records import Matrix
from evalplane.results.production import DriftReport, FeedbackReport
from evalplane.results.reader import ResultsReader
from evalplane.results.sample_fields import flat, narrow
from evalplane.results.samples import SampleRow, select_samples
from evalplane.sdk.exit_status import sweep_status, worst_status
from evalplane.sdk.regression_set import Appended, append_samples
from evalplane.views import matrix as matrix_views
from evalplane.views import runs as run_views
from evalplane.views import verdicts as verdict_views
from evalplane.views.console import OutputFormat, data_text, text_of
from evalplane.views.grid import show_grid
from evalplane.views.production import show_drift, show_feedback
from evalplane.views.sweep import show_sweep

if TYPE_CHECKING:
    from pathlib import Path

    import pandas

    from evalplane.api.manifests import ManifestSet
    from evalplane.sdk.backend import Backend

Row = dict[str, Any]

_SCORE_COLUMNS = ("run", "model", "step", "benchmark", "metric", "value", "low", "high", "delta", "p_value")
_COMPARISON_COLUMNS = ("benchmark", "metric", "base", "candidate", "delta", "low", "high", "p_value")
_SAMPLE_FIELDS = tuple(name for name in Sample.model_fields if name != "scores")


class RunResult:
    """What came of a run. A manifest with several runs, such as an EvalSuite, gives one result for them all.

    Attributes:
        runs: Each EvalRun, with its whole status.
        plans: After a dry run, what each run would do. Otherwise empty.
    """

    def __init__(
        self, reader: ResultsReader, runs: Sequence[EvalRun], *, plans: Sequence[Plan] = (), output: str = "table"
    ) -> None:
        self._reader = reader
        self._output = OutputFormat(output)
        self.runs = [reader.restore(run) for run in runs]
        self.plans = list(plans)
        self._inputs: tuple[Backend, ManifestSet, Path | None] | None = None

    @cached_property
    def _grid(self) -> GridComparison | None:
        return compare_grid(self._reader, self.runs) if grid_of(self.runs) and not self.plans else None

    @property
    def run(self) -> EvalRun:
        """The EvalRun. Raises InputError if there are several."""
        if len(self.runs) > 1:
            raise InputError(f"This result has {len(self.runs)} runs. Take one from its `runs`.")
        return self.runs[0]

    @property
    def name(self) -> str:
        """The run's name. Raises InputError if there are several."""
        return self.run.metadata.name

    @property
    def verdict(self) -> str | None:
        """`Passed`, `Failed` or `Inconclusive`, and of several the worst. None with no gate, or with no scores."""
        verdicts = [run.status.verdict for run in self.runs]
        worst = next(each for each in (Verdict.FAILED, Verdict.INCONCLUSIVE, None, Verdict.PASSED) if each in verdicts)
        return worst.value if worst else None

    @property
    def exit_status(self) -> int:
        """As of `evalplane run`: 0 done, 1 gate failed, 2 bad input, 3 run failed, 4 inconclusive, 130 unfinished."""
        return 0 if self.plans else worst_status(self.runs)

    def raise_for_status(self) -> None:
        """Raise if a run broke. A gate's verdict raises nothing.

        Raises:
            InputError: A run's spec or data was at fault.
            Fault: Something else was, such as the model's server. Its `reason` says what.
        """
        failures = [run.status.failure for run in self.runs if run.status.failure]
        if failure := max(failures, key=lambda each: each.bad_input, default=None):
            # A newer operator may give a reason that this version does not know.
            reason = next((each for each in Reason if each == failure.reason), Reason.HARNESS_FAILED)
            raise InputError(failure.message, reason) if failure.bad_input else Fault(reason, failure.message)

    def calls(self) -> list[Row]:
        """After a dry run, what each benchmark would ask the model. This loads the benchmarks and their data.

        Returns:
            For each, a dict with run, benchmark, calls, and the number `missing` from the cache. prompt_tokens,
            completion_tokens and cost are estimates for those. `is_all` is false if later turns would add to them.

        Raises:
            InputError: This was no dry run, or a benchmark cannot be loaded here.
        """
        from evalplane.sdk.dry_run import estimate_calls

        if self._inputs is None:
            raise InputError("Only a dry run of `run` or `rescore` counts its calls.")
        backend, given, data_dir = self._inputs
        with ThreadPoolExecutor(1) as thread:  # A runner may start an event loop, and this thread may have one.
            counting = (each for plan in self.plans for each in estimate_calls(backend, plan, given, data_dir))
            found = thread.submit(lambda: list(counting)).result()
        if problem := next((each for each in found if isinstance(each, str)), None):
            raise InputError(problem)
        return [vars(each) for each in found]

    def scores(self) -> list[Row]:
        """The rows of `to_pandas`, as dicts."""
        in_grid = self._grid.deltas if self._grid else {}
        rows = (
            (
                *(run.metadata.name, run.status.model or run.spec.model.display_name, run.spec.model.step),
                *(result.benchmark, metric.name, metric.value, metric.low, metric.high),
                *((delta.value, delta.p_value) if delta else (None, None)),
            )
            for run in self.runs
            for result in run.status.results
            for metric in in_view(result)
            for delta in [metric.delta or in_grid.get((run.metadata.name, result.benchmark, metric.name))]
        )
        return [dict(zip(_SCORE_COLUMNS, row, strict=True)) for row in rows]

    def to_pandas(self) -> "pandas.DataFrame":
        """The scores, with a row for each metric of each benchmark.

        Returns:
            The columns run, model, step, benchmark, metric, value, low, high, delta and p_value. `low` and `high` are
            the 95% interval. `delta` and `p_value` are of the change from the baseline, and missing without one.
            In a grid with no baseline they are from the first run, and allow for the number of comparisons.

        Raises:
            ImportError: pandas is not installed.
        """
        return _score_frame(self.scores())

    def samples(
        self,
        benchmark: str | None = None,
        *,
        failed: bool = False,
        where: str | None = None,
        sort: str | None = None,
        limit: int | None = None,
    ) -> "SampleIterator":
        """The samples, in the order of their ids. They are read from the store when first needed.

        Args:
            benchmark: Only this benchmark's.
            failed: Only errors, and misses on the primary metric.
            where: Only those that meet a condition, such as `score<0.5 or thumbs=="down"`.
            sort: Fields to order them by, with commas between. `-score` puts the highest first.
            limit: At most this many.

        Returns:
            An iterator of samples, which has `to_pandas`, `to_csv` and `append_to` too.

        Raises:
            InputError: A run has no such benchmark or field, or this was a dry run.
        """
        if self.plans:
            raise InputError("A dry run has no samples.")
        found = [(run.metadata.name, select_samples(self._reader, run, benchmark, failed=failed)) for run in self.runs]
        named = ((name, row) for name, rows in found for row in rows)
        if not (where or sort) and limit is None:
            return SampleIterator(named, self._is_confidential)
        listed = list(named)
        chosen = narrow([row for _, row in listed], where, sort, limit)
        return SampleIterator((listed[index] for index in chosen), self._is_confidential)

    def _is_confidential(self, name: str, benchmark: str) -> bool:
        source = SharedSource(self._reader.source)
        return any(source.withholds(run, benchmark) for run in self.runs if run.metadata.name == name)

    def __repr__(self) -> str:
        if self._output != OutputFormat.TABLE:
            documents = [run.document() for run in self.runs]
            return data_text(documents[0] if len(documents) == 1 else documents, self._output).rstrip()
        if self._grid:
            return text_of(show_grid, self._grid)
        plans = (text_of(run_views.show_plan, plan) for plan in self.plans)
        return "\n\n".join(plans if self.plans else (text_of(run_views.show_state, run) for run in self.runs))

    def _repr_html_(self) -> str | None:
        from markdown_it import MarkdownIt

        if self.plans or self._grid or self._output != OutputFormat.TABLE:
            return None
        body = MarkdownIt("commonmark", {"html": False}).enable("table").render(markdown(self.runs))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'  # A $ in a message starts no formula.


class SweepResult(RunResult):
    """What came of a sweep. Its `runs` are the checkpoints', in the order of training, and so are its scores.

    Attributes:
        suite: The EvalSuite. Its `status.checkpoints` say what became of each checkpoint.
    """

    def __init__(
        self,
        reader: ResultsReader,
        suite: EvalSuite,
        runs: Sequence[EvalRun],
        *,
        plans: Sequence[Plan] = (),
        output: str = "table",
    ) -> None:
        super().__init__(reader, runs, plans=plans, output=output)
        self.suite = suite

    @property
    def best(self) -> BestCheckpoint | None:
        """The pick, with its `model`, `step`, `run`, `value` and `ties`. None if no checkpoint passes the gate."""
        return self.suite.status.best

    @property
    def verdict(self) -> str | None:
        """That of the pick, or else the best that any checkpoint got. None with no gate, or with no scores."""
        return self.suite.status.verdict and self.suite.status.verdict.value

    @property
    def exit_status(self) -> int:
        """As of `evalplane sweep`: 0 if there is a pick, 130 with checkpoints left to do, else the runs' worst."""
        return 0 if self.plans else sweep_status(self.suite, self.runs)

    def __repr__(self) -> str:
        if self._output != OutputFormat.TABLE:
            return data_text(self.suite.document(), self._output).rstrip()
        return super().__repr__() if self.plans else text_of(lambda suite: show_sweep(suite, self.runs), self.suite)

    def _repr_html_(self) -> None:
        """A notebook shows the text, which has the curve."""


class SampleIterator(Iterator[Sample]):
    """A run's samples, each with its `id`, `prompt`, `answer`, `target` and `scores`. It can be read once."""

    def __init__(self, rows: Iterator[tuple[str, SampleRow]], is_confidential: Callable[[str, str], bool]) -> None:
        self._rows = rows
        self._is_confidential = cache(is_confidential)

    def _shared(self) -> Iterator[tuple[str, SampleRow]]:
        """The rest of the rows, as a file may have them."""
        for name, row in self._rows:
            yield name, row._replace(sample=withheld(row.sample)) if self._is_confidential(name, row.benchmark) else row

    def __next__(self) -> Sample:
        return next(self._rows)[1].sample

    def to_pandas(self) -> "pandas.DataFrame":
        """The samples that have not been read yet, a row each.

        Returns:
            The columns run, benchmark and score, which is on the primary metric; one for each of a sample's fields;
            and `scores.KEY` for each metric.

        Raises:
            ImportError: pandas is not installed.
        """
        rows = [
            {"run": name, "benchmark": benchmark, "score": score}
            | sample.model_dump(exclude={"scores"}, by_alias=False)
            | {f"scores.{key}": value for key, value in sample.scores.items()}
            for name, (benchmark, sample, score) in self._rows
        ]
        columns = dict.fromkeys(("run", "benchmark", "score", *_SAMPLE_FIELDS, *(key for row in rows for key in row)))
        return _frame(rows, columns)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the samples that have not been read yet, as `evalplane samples -o csv` prints them.

        Raises:
            InputError: The file cannot be written.
        """
        write_file(user_path(os.fspath(path)), csv_text([flat(row) for _, row in self._shared()]))

    def append_to(
        self,
        path: str | os.PathLike[str],
        *,
        input: str | None = None,
        expect: str | None = None,
        encoding: str | None = None,
    ) -> Appended:
        """Add the samples that have not been read yet to a file of questions, unless it has them already.

        Args:
            path: A JSONL, CSV or TSV file, which need not exist.
            input: Its column of questions, if that has no usual name.
            expect: The same, for the expected answers.
            encoding: Its encoding, if it is not Unicode.

        Returns:
            The numbers `added` and `duplicates`.

        Raises:
            InputError: The file cannot be read or written. It is then left as it was.
        """
        samples = ((name, row.sample) for name, row in self._shared())
        return append_samples(user_path(os.fspath(path)), samples, input=input, expect=expect, encoding=encoding)


class ResultList(list[RunResult]):
    """A result for each stored run, oldest first."""

    def to_pandas(self) -> "pandas.DataFrame":
        """The scores of all, with the columns of `RunResult.to_pandas`. Raises ImportError without pandas."""
        return _score_frame([row for result in self for row in result.scores()])

    def __repr__(self) -> str:
        return text_of(run_views.show_runs, [result.run for result in self])


class ComparisonResult(RunComparison):
    """How two runs differ. Each of `benchmarks` has `metrics`, and the ids that `improved` and `regressed`."""

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each metric that both runs have.

        Returns:
            The columns benchmark, metric, base, candidate, delta, low, high and p_value. `low` and `high` are the 95%
            interval of `delta`.

        Raises:
            ImportError: pandas is not installed.
        """
        rows = [
            (each.benchmark, m.name, m.base, m.candidate, m.delta.value, m.delta.low, m.delta.high, m.delta.p_value)
            for each in self.benchmarks
            for m in each.metrics
        ]
        return _frame(rows, _COMPARISON_COLUMNS)

    def __repr__(self) -> str:
        return text_of(verdict_views.show_run_comparison, self)

    __str__ = __repr__


class DriftResult(DriftReport):
    """Whether an evaluation set looks like production. Its `document()` is what `evalplane drift -o json` prints."""

    def __repr__(self) -> str:
        return text_of(show_drift, self)

    __str__ = __repr__


class FeedbackResult(FeedbackReport):
    """How well metrics agree with users. Its `document()` is what `evalplane feedback -o json` prints."""

    def __repr__(self) -> str:
        return text_of(show_feedback, self)

    __str__ = __repr__


class MatrixResult(Matrix):
    """Models by benchmarks. Each of `models` has `cells`, by benchmark."""

    def to_pandas(self) -> "pandas.DataFrame":
        """The scores, with a row for each model and a column for each benchmark. Raises ImportError without pandas."""
        rows = [{name: cell.value for name, cell in row.cells.items()} for row in self.models]
        return _frame(rows, [each.name for each in self.benchmarks], index=[row.name for row in self.models])

    def __repr__(self) -> str:
        return text_of(matrix_views.show, self) or "There are no scores here."

    __str__ = __repr__


def _score_frame(rows: Sequence[Row]) -> "pandas.DataFrame":
    """The types do not depend on whether a run had a step or a baseline."""
    return _frame(rows, _SCORE_COLUMNS).astype({"step": "Int64"} | dict.fromkeys(_SCORE_COLUMNS[5:], "float64"))


def _frame(rows: Sequence[object], columns: Iterable[str], index: Sequence[str] | None = None) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_pandas() needs pandas: pip install pandas") from error
    return pandas.DataFrame(rows, columns=list(columns), index=index)
