"""A model that answers from a file."""

import json
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from evalplane.api.answers import Answer, Choices, Prompt, Question, Reply, Unanswered
from evalplane.api.data import RecordedSpec
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.judged import RUNNERS
from evalplane.runners.contract import Workspace
from evalplane.runners.data.rows import read_table
from evalplane.runners.data.sources import label, locate
from evalplane.runners.data.table import Row, bad_data, error_in
from evalplane.runners.judge.rows import match_like_rows
from evalplane.runners.judge.traces import final_answer
from evalplane.runners.recorded_evidence import COLUMNS as EVIDENCE_COLUMNS
from evalplane.runners.recorded_evidence import Evidence

ANSWER_COLUMNS = ("answer", "response", "completion", "output")
QUESTION_COLUMNS = ("user_input", "question")
_COLUMNS = ("id", "prompt", "repeat", "benchmark", "reasoning", "finish_reason", "logprobs", "greedy")
_NOT_CHOSEN = -1000.0
"""The log-likelihood given to the other choices when a row only names one."""

Key = tuple[str, int]
"""A sample's id and a repeat."""


class RecordedModel:
    def __init__(self, spec: RecordedSpec, workspace: Workspace) -> None:
        named = (spec.answer_field, spec.answer_field.partition(".")[0]) if spec.answer_field else ANSWER_COLUMNS
        expected = (*_COLUMNS, *QUESTION_COLUMNS, *EVIDENCE_COLUMNS, "error", *named)
        self.table = table = read_table(
            locate(spec, workspace), expected, label(spec), keep_whole=("trace", "messages")
        )
        self.indexes = list(range(len(table.rows)))
        if workspace.spec.runner in RUNNERS:
            spec = match_like_rows(spec, table, workspace)
        # An export holds all of a run's benchmarks, and two may share a suite.
        if own := [index for index in self.indexes if table.rows[index].get("benchmark") == workspace.name]:
            self.indexes = own
        columns = table.columns()
        has_answers = bool(spec.answer_field) or any(name in columns for name in (*ANSWER_COLUMNS, "logprobs"))
        self.evidence = Evidence(
            table, needed=workspace.spec.runner == "judge" or not has_answers, has_answers=has_answers
        )
        self.answers_in_trace = not has_answers and self.evidence.trace_column is not None
        self.field = "answer" if self.answers_in_trace else self._answer_field(spec.answer_field, columns)
        self.prompt_column = next((name for name in ("prompt", *QUESTION_COLUMNS) if name in columns), "prompt")
        self.match = spec.match or next((name for name in ("id", "prompt") if name in columns), "order")
        if self.match != "order" and (self.prompt_column if self.match == "prompt" else self.match) not in columns:
            raise bad_data(table.origin, f"it has no column {self.match!r} to match by.{suggest(self.match, columns)}")
        self.order_is_a_guess = spec.match is None
        self.matched: dict[Key, int] = {}

    def ask(self, questions: Sequence[Question], *, last: bool = True) -> Iterator[tuple[int, Reply]]:
        # The later turns of a conversation come in later calls. Order can only place those of the first.
        if questions and (not self.matched or self.match != "order"):
            match = {"id": self._by_id, "prompt": self._by_prompt, "order": self._by_order}[self.match]
            if self.match == "order" and self.order_is_a_guess and self.prompt_column in QUESTION_COLUMNS:
                match = self._by_question
            firsts: dict[Key, Question] = {}
            for question in questions:
                firsts.setdefault((question.sample, question.repeat), question)
            found = {key: index for key, index in match(firsts).items() if index is not None}
            self.matched = found | self.matched
        # A sample's log-likelihoods are one list, which its questions use up in order.
        used: Counter[Key] = Counter()
        for position, question in enumerate(questions):
            key = (question.sample, question.repeat)
            if (index := self.matched.get(key)) is None:
                repeat = f", repeat {question.repeat}" if question.repeat else ""
                yield position, _missing(f"{self.table.origin}: no row for {key[0]}{repeat}, by {self.match}.")
            elif error := error_in(self.table.rows[index]):
                yield position, _missing(f"{self.table.place(index)}: it records an error: {error[:500]}")
            elif isinstance(question.request, Choices):
                yield position, self._likelihoods(index, question.request.continuations, used[key])
                used[key] += len(question.request.continuations)
            else:
                yield position, self._text(index)

    def _answer_field(self, named: str | None, columns: list[str]) -> str:
        table = self.table
        if named:
            if all(_nested(row, named) is None for row in table.rows):
                raise bad_data(table.origin, f"no row has {named!r}.{suggest(named, _paths(table.rows[0]), most=20)}")
            return named
        found = [name for name in ANSWER_COLUMNS if name in columns]
        if len(found) > 1:
            # Beside a response, `answer` is often the right answer, and would score 100%.
            raise bad_data(table.origin, f"it has {' and '.join(found)}. Name the model's with recorded.answerField.")
        if not found and "logprobs" not in columns:
            options = suggest("answer", _paths(table.rows[0]), most=20)
            raise bad_data(table.origin, f"it has no answer column. Name one with recorded.answerField.{options}")
        return found[0] if found else "answer"

    def _keyed(self, column: str, key_of: Callable[[Any], Hashable]) -> dict[tuple[Hashable, int], int]:
        table = self.table
        found: dict[tuple[Hashable, int], int] = {}
        for index in self.indexes:
            row = table.rows[index]
            if row.get(column) in (None, ""):
                raise bad_data(table.place(index), f"{column!r} has no value.")
            if not (repeat := str(row.get("repeat") or 0).strip()).isdecimal():
                raise bad_data(table.place(index), "'repeat' is a whole number, from 0.")
            if (earlier := found.setdefault((key_of(row[column]), int(repeat)), index)) != index:
                where = f"{table.unit} {table.numbers[earlier]}"
                raise bad_data(table.place(index), f"its {column} is also on {where}. Remove one, or number 'repeat'.")
        return found

    def _by_id(self, questions: dict[Key, Question]) -> dict[Key, int | None]:
        suites = {sample.partition("/")[0] for sample, _ in questions}
        # With one suite, an item's own key is enough.
        prefix = f"{min(suites)}/" if len(suites) == 1 else ""
        rows = self._keyed("id", lambda value: str(value).strip().removeprefix(prefix))
        return {key: rows.get((key[0].removeprefix(prefix), key[1])) for key in questions}

    def _by_prompt(self, questions: dict[Key, Question]) -> dict[Key, int | None]:
        rows = self._keyed(self.prompt_column, _prompt_key)
        return {
            key: next((rows[form, key[1]] for form in _forms(one.request.prompt) if (form, key[1]) in rows), None)
            for key, one in questions.items()
        }

    def _by_question(self, questions: dict[Key, Question]) -> dict[Key, int | None]:
        """A question may be the whole prompt, or only a part of it, and two rows may share one."""
        by_prompt: dict[Key, int | None] = {}
        with suppress(InputError):
            by_prompt = self._by_prompt(questions)
        found = sum(index is not None for index in by_prompt.values())
        if found < len(questions):
            try:
                return self._by_order(questions)
            except InputError:
                if not found:
                    raise
        self.match = "prompt"
        return by_prompt

    def _by_order(self, questions: dict[Key, Question]) -> dict[Key, int | None]:
        """Rows follow the problems, with a problem's repeats together. One row too few would shift all the rest."""
        keys = sorted(questions, key=lambda key: (questions[key].place or (0, 0), key[1]))
        repeats = max(repeat for _, repeat in keys) + 1
        places = {key: questions[key].place or (rank // repeats, 0) for rank, key in enumerate(keys)}
        positions = {key: row * repeats + key[1] for key, (row, _) in places.items()}
        limited = len(keys) < places[keys[0]][1] * repeats
        if len(self.indexes) == len(keys):
            positions = {key: rank for rank, key in enumerate(keys)}
        elif not (limited and len(self.indexes) > max(positions.values())):
            problem = (
                f"it has {len(self.indexes):,} rows for {len(keys):,} samples, so they cannot be matched in order."
            )
            raise bad_data(self.table.origin, f"{problem} Give one row for each, or an id column.")
        for key, position in positions.items():
            self._check_question(self.indexes[position], questions[key])
        return {key: self.indexes[position] for key, position in positions.items()}

    def _check_question(self, index: int, question: Question) -> None:
        row, prompt = self.table.rows[index], question.request.prompt
        text = row.get("question", row.get("user_input"))
        if self.order_is_a_guess and isinstance(text, str):
            asked = prompt if isinstance(prompt, str) else " ".join(str(message["content"]) for message in prompt)
            if "".join(text.split()) not in "".join(asked.split()):
                fix = "Put the rows in the benchmark's order, give them ids, or set recorded.match: order."
                raise bad_data(self.table.place(index), f"its question is not that of {question.sample}. {fix}")

    def _text(self, index: int) -> Reply:
        row, place = self.table.rows[index], self.table.place(index)
        text, trace = _nested(row, self.field), self.evidence.trace(index)
        if self.answers_in_trace:
            if not trace or all(message["role"] != "assistant" for message in trace):
                return _missing(f"{place}: {self.evidence.trace_column!r} has no assistant message.")
            text = final_answer(trace)
        elif text is None or (self.table.untyped and text == ""):
            return _missing(f"{place}: {self.field!r} has no value.")
        if isinstance(text, dict | list):
            raise bad_data(place, f"{self.field!r} is not text. Name the text inside it with recorded.answerField.")
        reasoning, finish_reason = row.get("reasoning"), row.get("finishReason", row.get("finish_reason"))
        return Answer(
            text=str(text),
            contexts=self.evidence.contexts(index),
            trace=trace,
            reasoning=str(reasoning) if reasoning else None,
            finish_reason=str(finish_reason) if finish_reason else None,
        )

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


def _missing(message: str) -> Unanswered:
    return Unanswered(Reason.ANSWER_MISSING, message)


def _prompt_key(prompt: Any) -> str:
    return prompt.replace("\r\n", "\n").strip() if isinstance(prompt, str) else json.dumps(prompt, sort_keys=True)


def _forms(prompt: Prompt) -> Iterator[str]:
    """How a row may give a prompt: whole, or as the text of its only message beside the system's."""
    yield _prompt_key(prompt)
    if not isinstance(prompt, str) and len(turns := [one for one in prompt if one.get("role") != "system"]) == 1:
        yield _prompt_key(turns[0].get("content"))


def _nested(row: Row, path: str) -> Any:
    if path in row:
        return row[path]
    value: Any = row
    for name in path.split("."):
        if isinstance(value, list):
            value = {str(position): item for position, item in enumerate(value)}
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _paths(row: Row) -> Iterator[str]:
    for name, value in row.items():
        yield from (f"{name}.{inner}" for inner in _paths(value)) if isinstance(value, dict) else [name]
