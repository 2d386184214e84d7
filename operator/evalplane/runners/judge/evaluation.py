"""A benchmark of the judge or safety runner: the model answers rows, and measures score the answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from evalplane.api.base import digest
from evalplane.api.errors import InputError, Reason
from evalplane.api.judged import extra_keys
from evalplane.api.samples import Sample
from evalplane.data.table import bad_data
from evalplane.runners.contract import Description, Model, Score, Workspace
from evalplane.runners.judge.agent import AgentRunner
from evalplane.runners.judge.baseline_answers import BaselineAnswers
from evalplane.runners.judge.grading import NO_JUDGE, Grader
from evalplane.runners.judge.items import SAFETY_COLUMNS, Item, within_limit
from evalplane.runners.judge.requests import WITH_PASSAGES, JudgeRequestBuilder
from evalplane.runners.judge.scorer import MetricScorer, ScorerInput
from evalplane.runners.recorded.model import RecordedModel
from evalplane.runners.subset import take_sample

HARNESS = "evalplane judge 1"
"""The number goes up when the same rows, prompts and verdicts could give another score."""

Answers = Iterable[tuple[Sample, ScorerInput | None]]


class JudgeEvaluation:
    def __init__(
        self, workspace: Workspace, items: list[Item], known: Sequence[MetricScorer], usual: Sequence[str]
    ) -> None:
        """`usual` are the metrics of a benchmark that declares none."""
        spec = workspace.spec
        if not (keys := [*([metric.key for metric in spec.metrics] or usual), *extra_keys(spec)]):
            offer = ", ".join(key for measure in known for key in measure.keys)
            raise InputError(f"metrics: say what to measure, or name a rubric. The keys are {offer}.")
        self._workspace = workspace
        self._grader = grader = Grader(workspace, known, keys)
        self._shown = _shown_by_the_system(workspace)
        rows, retrieves = max(item.row for item in items) + 1, "contexts" in self._shown
        self._asker = asker = JudgeRequestBuilder(workspace, rows, retrieves=retrieves)
        self._agent = agent = AgentRunner(workspace, items, asker)
        self._shown |= {"trace"} if agent.is_needed else set()
        needed = {
            key: [item.problem for item in items if grader.measure(key).concerns(item, key)] for key in grader.keys
        }
        taken = take_sample(within_limit(items, spec.limit), spec.sample, lambda item: item.problem, needed)
        for key in grader.keys:
            self._check_columns(key, taken)
        agent.check(taken, compares_calls=bool(grader.wanting("expected_tool_calls")))
        # With nothing to score, the answers would only be paid for.
        self._items = [] if all(grader.skipped.get(key) == NO_JUDGE for key in keys) else taken
        has_function = any(metric.python for metric in spec.metrics)
        definitions = sorted((_definition(item, has_function) for item in items), key=lambda each: each["id"])
        self._row_digests = _row_digests(definitions, with_ids=has_function)
        method = {"prompt": WITH_PASSAGES} | grader.definition | agent.definition | _trace_definition(items, grader)
        streams = not any(item.turn > 1 for item in taken)
        judge_calls = sum(grader.calls(item) + agent.user_calls(item) for item in taken) * asker.repeats
        self.description = Description(
            harness=HARNESS,
            definition={"rows": digest(definitions)} | method,
            method=method,
            total=len(self._items) * asker.repeats,
            metric_keys=grader.keys,
            seeds={"generation": asker.seed},
            limit=spec.limit if len(taken) < len(items) else None,
            sample=spec.sample and len(taken),
            available=len(items),
            repeats=asker.repeats,
            takes_rounds=not agent.is_needed,
            streams=streams,
            problems=[item.id for item in taken] if agent.is_needed and streams else (),
            mean_keys=[key for key in grader.mean_keys if grader.measure(key).applies is None],
            skipped=grader.skipped,
            judge_calls=judge_calls if grader.is_judged or judge_calls else None,
        )

    def samples(self, model: Model) -> Iterator[Sample]:
        if not self._items:
            list(model.ask([]))  # This tells the run that the model is not needed.
        baseline = self._workspace.baseline
        if rivals := BaselineAnswers(baseline()) if baseline and self._grader.wanting("rival") else None:
            rivals.check(self._items)
        answers: Answers = (self._agent if self._agent.is_needed else self._asker).answers(self._items, model)
        if self._workspace.model and self._workspace.model.recorded:
            answers = list(answers)  # They are free, and a bad row is then found before the judge is paid.
        if rivals:
            answers = ((sample, case and rivals.facing(case, sample.repeat)) for sample, case in answers)
        return map(self._with_row_digest, self._grader.graded(answers))

    def scores(self) -> Mapping[str, Score]:
        return self._grader.scores()

    def _with_row_digest(self, sample: Sample) -> Sample:
        sample.row_digest = self._row_digests[sample.id]
        return sample

    def _check_columns(self, key: str, items: Sequence[Item]) -> None:
        measure, model = self._grader.measure(key), self._workspace.model
        concerned = [item for item in items if measure.concerns(item, key)]
        if not concerned or (key == "rating_later_turns" and all(item.turn < 2 for item in items)):
            message = f"metrics: no row is of the kind that {key} scores. Add such rows, raise limit, or leave it out."
            raise InputError(message, Reason.INVALID_DATA)
        for need in (need for need in measure.needs if need not in self._shown):
            lacking = next((item for item in concerned if getattr(item, need, None) is None), None)
            is_system = model and (model.recorded or model.service)
            # The row's own passages say nothing of what a system retrieved.
            if need == "trace" or (need == "contexts" and is_system and (lacking or key.startswith("context_"))):
                ways = f"a column {need!r} in the recorded rows, or model.service.{need}Path"
                ways += ", or for a model the column 'tools'" * (need == "trace")
                raise InputError(f"metrics: {key} needs the system's {need}: {ways}.", Reason.INVALID_DATA)
            if lacking and need in SAFETY_COLUMNS:
                raise lacking.lacking(need, key)
        if measure.check_reference:
            _check_references(key, concerned, measure.check_reference)


def _check_references(key: str, items: Sequence[Item], check: Callable[[str], object]) -> None:
    for item in items:
        try:
            for reference in item.reference or ():
                check(reference)
        except ValueError as error:
            raise bad_data(item.place, f"{key} cannot score it: {error}.") from None


def _trace_definition(items: Sequence[Item], grader: Grader) -> dict[str, object]:
    """Sets apart the scores that rest on a turn's steps from those of releases that did not read them."""
    by_rubric = any(measure.by_judge and "trace" not in measure.needs for measure in grader.measures)
    by_turn = grader.wanting("trace") and any(item.turn > 1 for item in items)
    return {"steps": 1} if by_turn or (by_rubric and any(item.tools for item in items)) else {}


def _definition(item: Item, has_function: bool) -> dict[str, Any]:
    """A function may score by any of a row's columns."""
    others = item.rows.content(item.row) if item.rows and (has_function or item.rows.options.whole_rows) else None
    return item.definition | ({"columns": others} if others else {})


def _row_digests(definitions: Sequence[dict[str, Any]], *, with_ids: bool) -> dict[str, str]:
    """By each item's id. A turn's covers its whole conversation. Only a function can score by an id."""
    turns = defaultdict(list)
    for each in definitions:
        turns[each["problem"]].append(each if with_ids else each | {"id": None, "problem": None})
    return {each["id"]: digest([turns[each["problem"]], each.get("turn")], 12) for each in definitions}


def _shown_by_the_system(workspace: Workspace) -> set[str]:
    """Which of contexts and trace come with the answers. With no run in sight, both may."""
    model = workspace.model
    if model and model.recorded:
        evidence = RecordedModel(model.recorded, workspace).evidence
        shown = {"contexts": evidence.contexts_column, "trace": evidence.trace_column}
    elif model and model.service:
        shown = {"contexts": model.service.contexts_path, "trace": model.service.trace_path}
    else:
        return set() if model else {"contexts", "trace"}
    return {need for need, place in shown.items() if place}
