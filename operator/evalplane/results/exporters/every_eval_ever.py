"""Runs as records of Every Eval Ever, in the folders of its data store: one for each benchmark of a run."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from evalplane import __version__
from evalplane.api.base import now, resource_name
from evalplane.api.errors import InputError
from evalplane.api.model import WeightsSource
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.results.exporters.curves import model_name
from evalplane.results.exporters.files import FileExporter, incomplete, write_file
from evalplane.results.formatting import in_view
from evalplane.results.reader import ResultsSource

SCHEMA_VERSION = "0.3.0"
_CHOICES = {
    "relationship": ("other", "first_party", "third_party", "collaborative"),
    "availability": ("unknown", "open_weights", "closed_weights"),
}
"""Facts that the schema requires and a run does not hold. The first is the default."""


class EveryEvalEverExporter(FileExporter):
    option_names = ("path", "organization", *_CHOICES, "model")
    default_path = "every-eval-ever"
    overwrites = False

    def __init__(self, options: Mapping[str, str], credential: str | None = None) -> None:
        super().__init__({name: choices[0] for name, choices in _CHOICES.items()} | dict(options), credential)
        for name, choices in _CHOICES.items():
            if self.options[name] not in choices:
                raise InputError(f"the {name} of every-eval-ever is one of {', '.join(choices)}.")

    def left_out(self, run: EvalRun) -> Mapping[str, str]:
        return incomplete(run)

    def export(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> list[str]:
        for run in runs:
            developer, _, model = self._model_id(run).rpartition("/")
            folder = "/".join(resource_name(part)[:100] or "unknown" for part in (developer, model))
            for result in (each for each in run.status.results if each.benchmark not in incomplete(run)):
                path = self.path_for(run) / "data" / result.benchmark / folder / f"{run.metadata.uid}.json"
                write_file(path, json.dumps(self._record(run, result), indent=2, ensure_ascii=False) + "\n")
        return [str(self.path_for(run)) for run in runs]

    def _model_id(self, run: EvalRun) -> str:
        model = run.spec.model
        weights = WeightsSource.parse(model.adapter or model.source or "")
        return self.options.get("model") or (weights.root if weights.scheme == "hf" else model_name(run))

    def _record(self, run: EvalRun, result: BenchmarkResult) -> dict[str, Any]:
        """Its time is the run's, so that a second export writes the same bytes."""
        time, model = str(int((run.status.finished_at or now()).timestamp())), self._model_id(run)
        details = {
            "deployment_type": "self_deployed" if run.spec.model.source else "unknown",
            "model_availability": self.options["availability"],
        }
        details |= {} if run.spec.model.step is None else {"step": str(run.spec.model.step)}
        return {
            "schema_version": SCHEMA_VERSION,
            "evaluation_id": f"{result.benchmark}/{model.replace('/', '_')}/{time}",
            "evaluation_timestamp": time,
            "retrieved_timestamp": time,
            "source_metadata": {
                "source_type": "evaluation_run",
                "source_organization_name": self.options.get("organization", "unknown"),
                "evaluator_relationship": self.options["relationship"],
            },
            "eval_library": {
                "name": "evalplane",
                "version": (run.status.provenance and run.status.provenance.evalplane) or __version__,
                "additional_details": {"harness": result.harness},
            },
            "model_info": {"name": model_name(run), "id": model, "additional_details": details},
            "evaluation_results": [_score(result, each) for each in in_view(result) if each.direction != "neutral"],
        }


def _score(result: BenchmarkResult, metric: MetricResult) -> dict[str, Any]:
    scale = {"score_type": "continuous", "metric_unit": "proportion", "min_score": 0, "max_score": 1}
    uncertainty: dict[str, Any] = {"num_samples": result.samples} if result.samples else {}
    if metric.low is not None and metric.high is not None:
        uncertainty["confidence_interval"] = {"lower": metric.low, "upper": metric.high, "confidence_level": 0.95}
    return {
        "evaluation_result_id": f"{result.benchmark}/{metric.name}",
        "evaluation_name": result.benchmark,
        "source_data": {
            "dataset_name": result.benchmark,
            "source_type": "other",
            "additional_details": {"version": result.version},
        },
        "metric_config": {"metric_name": metric.name, "lower_is_better": metric.direction == "lower"}
        | (scale if metric.ratio else {}),
        "score_details": {"score": metric.value, "uncertainty": uncertainty, "details": {"errors": str(result.errors)}},
    }
