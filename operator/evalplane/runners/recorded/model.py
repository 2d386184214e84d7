"""A model that answers from a file."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from evalplane.api.answers import Answer, Choices, Question, Reply, Unanswered
from evalplane.api.data import RecordedColumns, RecordedSpec
from evalplane.api.errors import InputError, Reason
from evalplane.api.judged import RUNNERS
from evalplane.api.samples import Sample
from evalplane.data.cells import as_json
from evalplane.data.ids import ID_COLUMNS
from evalplane.data.logs.conversations import LOG_COLUMNS, conversations
from evalplane.data.sources import read_source
from evalplane.data.table import RowTable, bad_data, error_in
from evalplane.runners.contract import Workspace
from evalplane.runners.judge.items import SAFETY_COLUMNS
from evalplane.runners.judge.rows import answers_are_rows, match_like_rows, parse_options
from evalplane.runners.judge.traces import final_answer
from evalplane.runners.recorded.calls import move_calls_into_traces
from evalplane.runners.recorded.columns import ANSWER_COLUMNS, answer_field, nested
from evalplane.runners.recorded.evidence import COLUMNS as EVIDENCE_COLUMNS
from evalplane.runners.recorded.evidence import Evidence
from evalplane.runners.recorded.matching import QUESTION_COLUMNS, Key, Matches, RowMatcher

_COLUMNS = (
    *ID_COLUMNS,
    *QUESTION_COLUMNS,
    *EVIDENCE_COLUMNS,
    *("prompt", "repeat", "benchmark", "reasoning", "finish_reason", "logprobs", "greedy", "error"),
)
_NOT_CHOSEN = -1000.0
"""The log-likelihood given to the other choices when a row only names one."""


class RecordedModel:
    def __init__(self, spec: RecordedSpec, workspace: Workspace) -> None:
        usual = workspace.spec.recorded or RecordedColumns()
        named = _spellings(spec.answer_field) or (*ANSWER_COLUMNS, *_spellings(usual.answer_field))
        expected = (*_COLUMNS, *named, *_spellings(usual.id_field))
        table = read_source(spec, workspace, expected, keep_whole=LOG_COLUMNS)
        if workspace.spec.runner == "bfcl" and not spec.answer_field:
            move_calls_into_traces(table)
        if (field := usual.answer_field) and any(nested(row, field) is not None for row in table.rows):
            spec = spec.model_copy(update={"answer_field": spec.answer_field or field})
        self._are_the_rows = answers_are_rows(workspace)
        self.table = table = table if spec.answer_field else self._as_conversations(table, workspace)
        known = set(_COLUMNS)
        if workspace.spec.runner in RUNNERS:
            spec = match_like_rows(spec, table, workspace)
            known.update(SAFETY_COLUMNS, *SAFETY_COLUMNS.values())
            known.update(parse_options(workspace.spec.arguments).columns.values())
        columns = table.columns()
        has_answers = bool(spec.answer_field) or any(name in columns for name in (*ANSWER_COLUMNS, "logprobs"))
        self.evidence = Evidence(
            table, needed=workspace.spec.runner in ("judge", "bfcl") or not has_answers, has_answers=has_answers
        )
        self.answers_in_trace = not has_answers and self.evidence.trace_column is not None
        self.field = "answer" if self.answers_in_trace else answer_field(table, spec.answer_field, known)
        rows, sampled = _own_rows(table, workspace.name), bool(workspace.spec.sample)
        self.matcher = RowMatcher(table, rows, spec.match, sampled=sampled, id_field=usual.id_field)
        self.matched: Matches = {}

    def _as_conversations(self, table: RowTable, workspace: Workspace) -> RowTable:
        is_log = self._are_the_rows and parse_options(workspace.spec.arguments).conversations
        found = conversations(table, is_log=is_log)
        for row in () if found is table or self._are_the_rows else found.rows:  # A benchmark's samples meet them by it.
            row.setdefault("question", next(one["content"] for one in row["trace"][::-1] if one["role"] == "user"))
        return found

    def with_columns(self, sample: Sample) -> Sample:
        """The sample, with its row's other columns. Those of the benchmark's own row win."""
        if self._are_the_rows or (index := self.matched.get((sample.id, sample.repeat))) is None:
            return sample
        row, read = self.table.rows[index], {*_COLUMNS, self.field.partition(".")[0], "finishReason"}
        if "resps" in row or {"benchmark", "scores"} <= row.keys():  # The rest of a harness's log is its own results.
            row = row["columns"] if isinstance(row.get("columns"), dict) else {}
        others = {name: as_json(cell) for name, cell in row.items() if name not in read and cell not in (None, "")}
        sample.columns = others | (sample.columns or {}) or None
        return sample

    def ask(self, questions: Sequence[Question], *, last: bool = True) -> Iterator[tuple[int, Reply]]:
        firsts: dict[Key, Question] = {}
        for question in questions:
            firsts.setdefault((question.sample, question.repeat), question)
        if firsts:
            self.matched = self.matcher.match(firsts) | self.matched
        # A sample's log-likelihoods are one list, which its questions use up in order.
        used: Counter[Key] = Counter()
        for position, question in enumerate(questions):
            key = (question.sample, question.repeat)
            if (index := self.matched.get(key)) is None:
                repeat = f", repeat {question.repeat}" if question.repeat else ""
                yield position, _missing(f"{self.table.origin}: no row for {key[0]}{repeat}, by {self.matcher.by}.")
            elif error := error_in(self.table.rows[index]):
                yield position, _missing(f"{self.table.place(index)}: it records an error: {error[:500]}")
            elif isinstance(question.request, Choices):
                yield position, self._likelihoods(index, question.request.continuations, used[key])
                used[key] += len(question.request.continuations)
            else:
                yield position, self._text(index)

    async def generate(self, question: Question) -> Reply:
        raise InputError(
            "model.recorded: this runner converses with the model, and a file holds no reply for each turn. "
            "Score recorded traces with the judge runner, or give a model to ask."
        )

    def hold(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def _text(self, index: int) -> Reply:
        row, place = self.table.rows[index], self.table.place(index)
        text, trace = nested(row, self.field), self.evidence.trace(index)
        if self.answers_in_trace:
            if not trace or all(message["role"] != "assistant" for message in trace):
                return _missing(f"{place}: {self.evidence.trace_column!r} has no assistant message.")
            text = final_answer(trace)
        elif text is None or (self.table.untyped and text == ""):
            return _missing(f"{place}: {self.field!r} has no value.")
        if isinstance(text, dict | list):
            raise bad_data(place, f"{self.field!r} is not text. Name the text inside it with recorded.answerField.")
        reasoning, finish_reason = row.get("reasoning"), row.get("finishReason", row.get("finish_reason"))
        answer = Answer(
            text=str(text),
            contexts=self.evidence.contexts(index),
            trace=trace,
            reasoning=str(reasoning) if reasoning else None,
            finish_reason=_finish_reason(finish_reason),
        )
        if answer.defect:
            return _missing(f"{place}: {answer.defect}. To score the row as it is, remove its finish reason.")
        return answer

    def _likelihoods(self, index: int, continuations: Sequence[str], start: int) -> Reply:
        row, place, end = self.table.rows[index], self.table.place(index), start + len(continuations)
        if logprobs := row.get("logprobs"):
            numbers = isinstance(logprobs, list) and all(isinstance(value, int | float) for value in logprobs)
            if not numbers or len(logprobs) < end or not all(map(math.isfinite, logprobs)):
                raise bad_data(place, f"'logprobs' must be a list with a number for each of the {end} choices.")
            greedy = row.get("greedy")
            if not isinstance(greedy, list) or len(greedy) != len(logprobs):
                if len(logprobs) == 1:
                    return _missing(f"{place}: 'greedy' must say whether the model would write the continuation.")
                greedy = [value == max(logprobs) for value in logprobs]
            return Answer(logprobs=logprobs[start:end], greedy=[bool(value) for value in greedy[start:end]])
        reply = self._text(index)
        if isinstance(reply, Unanswered):
            return reply
        chosen = [choice.strip() == reply.final_text.strip() for choice in continuations]
        if len(chosen) < 2 or not any(chosen):
            return _missing(f"{place}: the answer is none of the choices, and the row has no 'logprobs'.")
        return Answer(logprobs=[0.0 if one else _NOT_CHOSEN for one in chosen], greedy=chosen)


def _spellings(field: str | None) -> tuple[str, ...]:
    """The columns that a field with dots may mean."""
    return (field, field.partition(".")[0]) if field else ()


def _own_rows(table: RowTable, benchmark: str) -> list[int]:
    rows = dict(enumerate(table.rows))
    # An export holds all of a run's benchmarks, and two may share a suite.
    rows = {index: row for index, row in rows.items() if row.get("benchmark") == benchmark} or rows
    # lm-eval logs each document once for each filter, with the same `resps`.
    first = table.rows[0]
    return [index for index, row in rows.items() if "resps" not in row or row.get("filter") == first.get("filter")]


def _finish_reason(cell: object) -> str | None:
    """Programs also log an SDK's enum, such as FinishReason.STOP, or a word for a reason that they were not told."""
    reason = str(cell or "").rpartition(".")[2]
    return None if reason.lower() in ("", "nan", "unknown") else reason


def _missing(message: str) -> Unanswered:
    return Unanswered(Reason.ANSWER_MISSING, message)
