"""The files in `.eval_results` of a model's repository, from which the Hugging Face Hub shows its scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from huggingface_hub import EvalResultEntry, eval_result_entries_to_yaml

from evalplane.api.documents import dump_yaml
from evalplane.api.errors import InputError
from evalplane.api.model import WeightsSource
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult
from evalplane.planning.resolve import BUILT_IN
from evalplane.results.exporters.files import FileExporter, incomplete, write_file
from evalplane.results.formatting import number
from evalplane.results.reader import ResultsSource, origin_of

_ON_THE_HUB = {"gsm8k": ("openai/gsm8k", "gsm8k")}
"""The data set and task of each built-in benchmark that the Hub has registered."""


class HubResultsExporter(FileExporter):
    option_names = ("path", "benchmark", "dataset", "task", "scale")
    default_path = "{run}"

    def __init__(self, options: Mapping[str, str], credential: str | None = None) -> None:
        super().__init__(options, credential)
        if options.keys() & {"benchmark", "dataset", "task"} and not options.keys() >= {"dataset", "task"}:
            raise InputError("hf-eval-results needs both dataset and task, as the data set's eval.yaml has them.")
        if options.get("scale", "100") not in ("1", "100"):
            raise InputError("the scale of hf-eval-results is 100 for percentages, or 1 for ratios.")

    def path_for(self, run: EvalRun) -> Path:
        """By default the model's own folder."""
        weights = run.spec.model.adapter or run.spec.model.source
        if "path" not in self.options and weights and WeightsSource.parse(weights).scheme == "folder":
            return Path(weights) if Path(weights).is_dir() else super().path_for(run)
        return super().path_for(run)

    def left_out(self, run: EvalRun) -> Mapping[str, str]:
        unknown = "name its data set on the Hub with the options benchmark, dataset and task."
        names = (result.benchmark for result in run.status.results)
        return {**{name: unknown for name in names if not self._task(run, name)}, **incomplete(run)}

    def export(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> list[str]:
        folders = [self.path_for(run) / ".eval_results" for run in runs]
        if len(set(folders)) < len(folders):
            raise InputError("A folder holds the results of one model. Put {run} in the path.")
        for run, folder in zip(runs, folders, strict=True):
            for result in run.status.results:
                if result.benchmark not in self.left_out(run) and (task := self._task(run, result.benchmark)):
                    entries = eval_result_entries_to_yaml([self._entry(run, result, *task)])
                    write_file(folder / f"evalplane-{result.benchmark}.yaml", dump_yaml(entries))
        return list(map(str, folders))

    def _task(self, run: EvalRun, benchmark: str) -> tuple[str, str] | None:
        only = run.spec.benchmarks[0].name if len(run.spec.benchmarks) == 1 else None
        if "dataset" in self.options and benchmark == self.options.get("benchmark", only):
            return self.options["dataset"], self.options["task"]
        return _ON_THE_HUB.get(benchmark) if origin_of(run, benchmark) == BUILT_IN else None

    def _entry(self, run: EvalRun, result: BenchmarkResult, dataset: str, task: str) -> EvalResultEntry:
        """The format has no field for a metric's name or its interval, so the notes have them."""
        metric, finished = result.primary, run.status.finished_at
        low, high = (number(end, metric.ratio) for end in (metric.low, metric.high))
        facts: list[object] = [metric.name, metric.aggregate, low and f"95% interval {low} to {high}", result.harness]
        facts += [result.samples and f"{result.samples} samples", result.errors and f"{result.errors} errors"]
        return EvalResultEntry(
            dataset_id=dataset,
            task_id=task,
            value=round(metric.value * (int(self.options.get("scale", 100)) if metric.ratio else 1), 6),
            date=finished.isoformat() if finished else None,
            notes=f"evalplane: {', '.join(map(str, filter(None, facts)))}, benchmark version {result.version}",
        )
