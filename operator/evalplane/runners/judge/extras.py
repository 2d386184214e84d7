"""Judged metrics and a team's own scorers, on top of a benchmark that another runner scores by rule."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from evalplane.api.errors import InputError
from evalplane.api.judged import added_keys
from evalplane.api.messages import has_image, plain_text
from evalplane.api.samples import Sample
from evalplane.api.service import as_text
from evalplane.runners.async_samples import samples_of
from evalplane.runners.contract import Evaluation, Model, Score, Workspace
from evalplane.runners.judge.baseline_answers import BaselineAnswers
from evalplane.runners.judge.catalogue import judged_measures
from evalplane.runners.judge.checks import check_measures
from evalplane.runners.judge.grading import Grader
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.scorer import ScorerInput

_NEED_A_SYSTEM = ("context_recall", "context_precision", "goal_reached")


class WithExtras:
    def __init__(self, inner: Evaluation, workspace: Workspace) -> None:
        about, keys = inner.description, added_keys(workspace.spec)
        for key in keys:
            if key in _NEED_A_SYSTEM:
                raise InputError(f"extraMetrics: {key} needs passages or a trace, which only the judge runner keeps.")
            if key in (about.metric_keys or ()):
                raise InputError(f"extraMetrics: the benchmark already has a metric {key!r}.")
        self._inner = inner
        self._grader = grader = Grader(workspace, [*check_measures(workspace), *judged_measures(workspace)], keys)
        self._baseline = workspace.baseline if grader.wanting("rival") else None
        self._unjudged = 0
        is_measured = workspace.judge or any(metric.scorer for metric in workspace.spec.metrics)
        calls = about.total * grader.calls(Item(id="", problem="", prompt=""))
        self.description = replace(
            about,
            definition={**about.definition, "extras": grader.definition} if is_measured else about.definition,
            method=about.method and {**about.method, "extras": grader.definition} if is_measured else about.method,
            metric_keys=about.metric_keys and [*about.metric_keys, *keys],
            mean_keys=[*about.mean_keys, *grader.mean_keys],
            skipped=grader.skipped,
            judge_calls=calls if grader.is_judged else None,
        )

    def samples(self, model: Model) -> Iterator[Sample]:
        rivals = BaselineAnswers(self._baseline()) if self._baseline else None
        answers = ((sample, self._case(sample, rivals)) for sample in samples_of(self._inner, model))
        for sample in self._grader.graded(answers):
            self._unjudged += sample.error is not None
            yield sample

    def scores(self) -> Mapping[str, Score]:
        scores = dict(self._inner.scores())
        # The harness counted the samples that the judge then failed on, and these are errors.
        for key in self._inner.description.mean_keys if self._unjudged else ():
            if key in scores and (value := self._grader.mean_of(key)) is not None:
                scores[key] = replace(scores[key], value=value, interval=None)
        return scores | self._grader.scores()

    def _case(self, sample: Sample, rivals: BaselineAnswers | None) -> ScorerInput | None:
        if sample.error:
            return None
        *before, last = [{"content": sample.prompt}] if isinstance(sample.prompt, str) else sample.prompt
        prompt, reference = as_text(last["content"]), [sample.target] if sample.target else None
        parts: Any = last["content"] if has_image(last) else None
        prompt = plain_text(parts) if parts else prompt
        item = Item(id=sample.id, problem=sample.id, prompt=prompt, parts=parts, reference=reference)
        # An answer is faithful to what it was given, as a summary is to its article.
        contexts = [prompt] if self._grader.wanting("contexts") else None
        case = ScorerInput(item, sample.final_text, before, contexts, sample.trace, steps=sample.trace)
        return rivals.facing(case, sample.repeat) if rivals else case
