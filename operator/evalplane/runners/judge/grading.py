"""Scoring answers by a set of measures, with the judge at work while the model still answers."""

import queue
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.api.judged import DIRECTIONS, NO_BASELINE, extra_keys
from evalplane.api.redaction import redact
from evalplane.api.samples import Sample, SampleError
from evalplane.models.judge import JudgeError
from evalplane.runners.contract import Score, Workspace
from evalplane.runners.functions import FunctionError
from evalplane.runners.judge import prompts
from evalplane.runners.judge.client import JudgeClient
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.sample_judge import SampleJudge, together
from evalplane.runners.judge.scorer import MetricScorer, ScoredAnswer, ScorerInput, Scores
from evalplane.scoring.intervals import mean_interval
from evalplane.scoring.scales import RATING, RATING_KEYS
from evalplane.scoring.score_table import mean

NO_JUDGE = "No judge is configured. Set spec.judge, or give --judge."
_EVIDENCE = {"contexts": "retrieved passages", "trace": "trace", "rival": "answer of the baseline's to compare with"}

Grading = Callable[[SampleJudge], Coroutine[Any, Any, Scores]]


def in_background(judge: JudgeClient | None, work: Iterable[tuple[Sample, Grading | None]]) -> Iterator[Sample]:
    """Each sample with the scores that its grading adds, as soon as it has them."""
    finished: queue.SimpleQueue[Future[Sample]] = queue.SimpleQueue()
    pending = 0
    for sample, grading in work:
        if judge and grading:
            judge.submit(partial(_heard, sample, grading, judge)).add_done_callback(finished.put)
            pending += 1
        else:
            yield sample
        while not finished.empty():
            pending -= 1
            yield finished.get().result()
    for _ in range(pending):
        yield finished.get().result()


async def _heard(sample: Sample, grading: Grading, judge: JudgeClient) -> Sample:
    hearing = SampleJudge(judge, sample.repeat)
    try:
        sample.scores = sample.scores | await grading(hearing)
    except JudgeError as error:
        failed(sample, error.reason, str(error))
    sample.judgments = sorted(hearing.judgments, key=lambda judgment: judgment.metric) or None
    return sample


def failed(sample: Sample, reason: Reason, message: str) -> Sample:
    sample.scores, sample.error = {}, SampleError(reason=reason.value, message=redact(message))
    return sample


class Grader:
    def __init__(self, workspace: Workspace, known: Sequence[MetricScorer], keys: Sequence[str]) -> None:
        self.keys = list(dict.fromkeys(keys))
        self.skipped: dict[str, str] = {}
        self._judge = workspace.judge
        self._by_key = {key: measure for measure in reversed(known) for key in measure.keys}
        self._marked: list[ScoredAnswer] = []
        for key, rubric in extra_keys(workspace.spec).items():
            if rubric and (key in DIRECTIONS or sum(key in measure.keys for measure in known) > 1):
                raise InputError(f"extraMetrics: {key} is a built-in metric. Rename the Rubric, as in acme.{rubric}.")
        for key in self.keys:
            if key not in self._by_key:
                message = f"metrics: the runner has no metric {key!r}.{suggest(key, self._by_key, 48)}"
                raise InputError(message, Reason.UNKNOWN_METRIC)
            if "rubric" in self._by_key[key].needs and not workspace.spec.rubric:
                raise InputError(f"rubric: name one, since {key} is graded by it. evalplane has no default.")
            if reason := _why_skipped(self._by_key[key], workspace):
                self.skipped[key] = reason
        self.scored = [key for key in self.keys if key not in self.skipped]
        self.measures = list({id(measure): measure for measure in map(self.measure, self.scored)}.values())
        self.is_judged = any(measure.by_judge for measure in self.measures)

    def measure(self, key: str) -> MetricScorer:
        return self._by_key[key]

    def wanting(self, need: str) -> str | None:
        """A metric that will be scored, and needs this."""
        return next((key for key in self.scored if need in self.measure(key).needs), None)

    @property
    def mean_keys(self) -> list[str]:
        return [key for key in self.scored if key not in (self.measure(key).totals or ())]

    @property
    def definition(self) -> dict[str, object]:
        # A baseline has no win rate, and must still be of one version with the runs that are compared with it.
        measures = [self.measure(key) for key in self.keys if self.skipped.get(key) != NO_JUDGE]
        parts = {m.keys[0]: m.definition() if callable(m.definition) else m.definition for m in measures}
        if self._judge and any(measure.by_judge for measure in measures):
            embeddings = self._judge.spec.embeddings if self.wanting("embeddings") else None
            place = embeddings and embeddings.identity
            return {"measures": parts, "judge": [prompts.FRAME, prompts.CLOSING, self._judge.definition, place]}
        return {"measures": parts}

    def calls(self, item: Item) -> int:
        """The most calls that one answer takes, when every reply can be read."""
        judged = [measure for measure in self.measures if measure.by_judge and measure.concerns(item)]
        draws = self._judge.draws if self._judge else 0
        return len({step for measure in judged for step in measure.steps}) + draws * sum(m.verdicts for m in judged)

    def graded(self, answers: Iterable[tuple[Sample, ScorerInput | None]]) -> Iterator[Sample]:
        """A sample with no case has ended in an error."""
        cases: dict[int, tuple[ScorerInput, set[str]]] = {}

        def work() -> Iterator[tuple[Sample, Grading | None]]:
            for sample, case in answers:
                if case:
                    cases[id(sample)] = case, {*sample.scores, *self.scored}
                yield sample, self._by_rules(sample, case) if case else None

        for sample in in_background(self._judge, work()):
            if (known := cases.pop(id(sample), None)) and not sample.error:
                case, wanted = known
                self._marked.append(ScoredAnswer(case.item, case.answer if "bleu" in wanted else "", sample.scores))
                sample.scores = {key: value for key, value in sample.scores.items() if key in wanted}
            yield sample

    def scores(self) -> dict[str, Score]:
        self._marked.sort(key=lambda each: (each.item.id, each.answer))  # They arrived in any order.
        return {key: self._score(key) for key in self.scored}

    def mean_of(self, key: str) -> float | None:
        values = [each.scores[key] for each in self._marked if key in each.scores]
        return mean(values) if values else None

    def _by_rules(self, sample: Sample, case: ScorerInput) -> Grading | None:
        """Adds the scores that need no judge, and returns the work that does."""
        measures = [measure for measure in self.measures if measure.concerns(case.item)]
        needs = {need: measure.keys[0] for measure in measures for need in measure.needs}
        lacks = {need: what for need, what in _EVIDENCE.items() if getattr(case, need) is None}
        lacks |= {} if case.item.reference else {"reference": "reference answer"}
        if need := next((need for need in needs if need in lacks), None):
            failed(sample, Reason.ANSWER_MISSING, f"It has no {lacks[need]}, which {needs[need]} needs.")
            return None
        try:
            for rule in filter(None, (measure.by_rule for measure in measures)):
                sample.scores = sample.scores | rule(case)
        except FunctionError as error:
            failed(sample, Reason.HARNESS_FAILED, f"The scorer {error}")
            return None
        except ValueError as error:
            failed(sample, Reason.INVALID_DATA, f"It cannot be scored: {error}.")
            return None
        judged = []
        for measure in measures:
            if measure.if_unanswered and sample.truncated and sample.unanswered:
                sample.scores = sample.scores | measure.if_unanswered(case)
            elif measure.by_judge:
                judged.append(measure.by_judge)

        async def grading(hearing: SampleJudge) -> Scores:
            parts = await together(by_judge(case, hearing) for by_judge in judged)
            return {key: value for scores in parts for key, value in scores.items()}

        return grading if judged else None

    def _score(self, key: str) -> Score:
        measure = self.measure(key)
        total = (measure.totals or {}).get(key)
        marked = [each for each in self._marked if (measure.concerns(each.item, key) if total else key in each.scores)]
        if not marked:
            raise Fault(Reason.HARNESS_FAILED, f"No sample has a score for {key}: none is of its kind, or all erred.")
        score = total(marked) if total else _mean(key, marked)
        return replace(score, ratio=measure.ratio, direction=DIRECTIONS.get(key))


def _mean(key: str, marked: Sequence[ScoredAnswer]) -> Score:
    """The turns of one conversation are alike, as a problem's repeats are."""
    problems: dict[str, list[float]] = defaultdict(list)
    for each in marked:
        problems[each.item.problem].append(each.scores[key])
    in_turns = any(each.item.turn > 1 for each in marked)
    interval = mean_interval([*problems.values()], RATING if key in RATING_KEYS else None) if in_turns else None
    return Score(mean([each.scores[key] for each in marked]), interval)


def _why_skipped(measure: MetricScorer, workspace: Workspace) -> str | None:
    if measure.by_judge is None:
        return None
    if workspace.judge is None:
        return NO_JUDGE
    if "embeddings" in measure.needs and workspace.judge.spec.embeddings is None:
        return "The judge has no embedding model. Set judge.embeddings."
    if "rival" in measure.needs and workspace.baseline is None:
        return NO_BASELINE
    return None
