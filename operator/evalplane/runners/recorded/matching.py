"""Which recorded row answers which sample: by an id, by the prompt, or in order."""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from evalplane.api.answers import Prompt, Question
from evalplane.api.errors import InputError, suggest
from evalplane.data.ids import ID_COLUMNS, id_text, out_of_order
from evalplane.data.table import RowTable, bad_data

QUESTION_COLUMNS = ("user_input", "question")

Key = tuple[str, int]
"""A sample's id and a repeat."""
Questions = Mapping[Key, Question]
Matches = dict[Key, int]
"""The index of each sample's row."""
Method = Callable[[Questions], Matches]

_IN_ORDER = "If the rows are in the benchmark's order, add --set model.recorded.match=order."
_OF_THE_SAMPLE = "For the first, use --limit and no --sample. For the sample, add --set model.recorded.match=order."


class RowMatcher:
    """The first questions settle the method. The later turns of a conversation come in later calls."""

    def __init__(
        self,
        table: RowTable,
        indexes: Sequence[int],
        chosen: str | None,
        *,
        sampled: bool = False,
        id_field: str | None = None,
    ) -> None:
        self._table, self._indexes, self._chosen, self._sampled = table, indexes, chosen, sampled
        columns = table.columns()
        self._key_column = next((name for name in ("id", id_field) if name in columns), None)
        self._id_field = id_field if id_field in columns else None
        self._id_columns = [self._key_column] if self._key_column else [name for name in ID_COLUMNS if name in columns]
        self._prompt_column = next((name for name in ("prompt", *QUESTION_COLUMNS) if name in columns), "")
        if (chosen == "id" and not self._id_columns) or (chosen == "prompt" and not self._prompt_column):
            raise bad_data(table.origin, f"it has no column {chosen!r} to match by.{suggest(chosen, columns)}")
        self._method: Method | None = None
        self._repeats = 1
        self.by = "order"
        """What rows are matched by, for messages."""

    def match(self, questions: Questions) -> Matches:
        if self._method:
            return self._method(questions)
        self._repeats = max(repeat for _, repeat in questions) + 1
        if self._chosen == "order":
            return self._in_order(questions)
        if self._chosen == "id" or (not self._chosen and self._key_column):
            return self._by_best_id(questions)
        if self._chosen == "prompt" or (self._prompt_column == "prompt" and not self._id_columns):
            return self._use("prompt", self._by_prompt, questions)
        # A question may be the whole prompt, or only a part of it, and two rows may share one.
        by_prompt: Matches = {}
        with suppress(InputError):
            by_prompt = self._by_prompt(questions) if self._prompt_column else {}
        if len(by_prompt) < len(questions):
            try:
                return self._by_best_id(questions) if self._id_columns else self._in_order(questions)
            except InputError:
                if not by_prompt:
                    raise
        return self._use("prompt", self._by_prompt, questions)

    def _use(self, by: str, method: Method, questions: Questions) -> Matches:
        self.by, self._method = by, method
        return method(questions)

    def _by_best_id(self, questions: Questions) -> Matches:
        """By `id` or the column that the benchmark names, or else by the column of ids that serves the most samples."""
        if (column := self._id_field) and all(column in dict(question.ids) for question in questions.values()):
            return self._use(column, partial(self._by_own_id, column), questions)
        if column := self._key_column:
            return self._use(column, partial(self._by_key, column), questions)
        tried: list[tuple[str, Method, Matches]] = []
        refusals: list[InputError] = []
        for column, method in self._id_methods(questions):
            try:
                tried.append((column, method, method(questions)))
            except InputError as refusal:
                refusals.append(refusal)
        if not tried:
            raise refusals[0]
        column, method, best = max(tried, key=lambda each: len(each[2]))
        if not best:
            problem = f"no {column} in it is that of a sample, such as {next(iter(questions))[0]}."
            raise refusals[0] if refusals else bad_data(self._table.origin, f"{problem} {_IN_ORDER}")
        if rival := next((name for name, _, found in tried if len(found) == len(best) and found != best), None):
            problem = f"{column} and {rival} name other samples" if rival != column else f"{column} may be a position"
            raise bad_data(self._table.origin, f"{problem}. Put the samples' ids in a column `id`. {_IN_ORDER}")
        self._check_questions(best, questions)
        return self._use(column, method, questions)

    def _id_methods(self, questions: Questions) -> Iterator[tuple[str, Method]]:
        for column in self._id_columns:
            if any(column in dict(question.ids) for question in questions.values()):
                yield column, partial(self._by_own_id, column)
                continue
            # In lm-eval's logs, which have `resps`, doc_id is always the position in the task's data.
            if column == "doc_id" and len(_suites(questions)) == 1:
                yield column, partial(self._by_position, column)
            if column != "doc_id" or "resps" not in self._table.rows[0]:
                yield column, partial(self._by_key, column)

    def _by_own_id(self, column: str, questions: Questions) -> Matches:
        """The benchmark's rows have this column too."""
        ids = {key: dict(question.ids).get(column, "") for key, question in questions.items()}
        if len({(text, repeat) for (_, repeat), text in ids.items()}) < len(ids):
            raise bad_data(self._table.origin, f"the benchmark's problems share a {column}. {_IN_ORDER}")
        return _look_up(self._keyed(column, id_text), ids)

    def _by_position(self, column: str, questions: Questions) -> Matches:
        return self._by_text(column, {key: str(one.place[0]) for key, one in questions.items() if one.place}, questions)

    def _by_key(self, column: str, questions: Questions) -> Matches:
        suites = _suites(questions)
        # With one suite, an item's own key is enough.
        prefix = f"{min(suites)}/" if len(suites) == 1 else ""
        return self._by_text(
            column, {key: id_text(key[0].removeprefix(prefix)) for key in questions}, questions, prefix
        )

    def _by_text(self, column: str, ids: Mapping[Key, str], questions: Questions, prefix: str = "") -> Matches:
        rows = self._keyed(column, lambda value: id_text(id_text(value).removeprefix(prefix)))
        places = {key: one.place for key, one in questions.items() if one.place}
        are_positions = places and all(ids[key] == str(position) for key, (position, _) in places.items())
        if are_positions and ("0", 0) not in rows and (str(next(iter(places.values()))[1]), 0) in rows:
            problem = f"its {column} counts from 1, and the benchmark's problems are known by their position, from 0."
            raise bad_data(self._table.origin, f"{problem} {_IN_ORDER}")
        return _look_up(rows, ids)

    def _by_prompt(self, questions: Questions) -> Matches:
        rows = self._keyed(self._prompt_column, _prompt_key)
        forms = ((key, (form, key[1])) for key, one in questions.items() for form in _forms(one.request.prompt))
        return {key: rows[form] for key, form in forms if form in rows}

    def _keyed(self, column: str, key_of: Callable[[Any], str]) -> dict[Key, int]:
        table = self._table
        keys: dict[int, str] = {}
        for index in self._indexes:
            if (value := table.rows[index].get(column)) in (None, ""):
                raise bad_data(table.place(index), f"{column!r} has no value.")
            keys[index] = key_of(value)
        # Harnesses write a row for each repeat without numbering them.
        unnumbered = "repeat" not in table.columns() and set(Counter(keys.values()).values()) == {self._repeats}
        seen: dict[str, int] = defaultdict(int)
        found: dict[Key, int] = {}
        for index, key in keys.items():
            if not (repeat := id_text(seen[key] if unnumbered else table.rows[index].get("repeat") or 0)).isdecimal():
                raise bad_data(table.place(index), "'repeat' is a whole number, from 0.")
            seen[key] += 1
            if (earlier := found.setdefault((key, int(repeat)), index)) != index:
                where = f"{table.unit} {table.numbers[earlier]}"
                raise bad_data(table.place(index), f"its {column} is also on {where}. Remove one, or number 'repeat'.")
        return found

    def _in_order(self, questions: Questions) -> Matches:
        """Rows follow the problems, with a problem's repeats together. One row too few would shift all the rest."""
        indexes, repeats = self._indexes, self._repeats
        is_unchecked = self._chosen is None and not self._prompt_column
        if is_unchecked and (column := out_of_order([self._table.rows[index] for index in indexes])):
            problem = f"its rows are not in the order of {column!r}. If that holds the samples' ids, name it `id`."
            raise bad_data(self._table.origin, f"{problem} {_IN_ORDER}")
        keys = sorted(questions, key=lambda key: (questions[key].place or (0, 0), key[1]))
        places = {key: questions[key].place or (rank // repeats, 0) for rank, key in enumerate(keys)}
        positions = {key: row * repeats + key[1] for key, (row, _) in places.items()}
        limited = len(keys) < places[keys[0]][1] * repeats
        if len(indexes) == len(keys):
            if self._sampled and limited and is_unchecked:
                problem = "it has no ids, so its rows may answer the first problems or those of the random sample."
                raise bad_data(self._table.origin, f"{problem} {_OF_THE_SAMPLE}")
            positions = {key: rank for rank, key in enumerate(keys)}
        elif not (limited and len(indexes) > max(positions.values())):
            problem = f"it has {len(indexes):,} rows for {len(keys):,} samples, so they cannot be matched in order."
            raise bad_data(self._table.origin, f"{problem} Give one row for each, or an id column.")
        found = {key: indexes[position] for key, position in positions.items()}
        self._check_questions(found, questions)
        self._method = lambda _: {}  # Order can only place the first turns.
        return found

    def _check_questions(self, found: Matches, questions: Questions) -> None:
        for key, index in found.items() if self._chosen is None else ():
            row, prompt = self._table.rows[index], questions[key].request.prompt
            if isinstance(text := row.get("question", row.get("user_input")), str):
                asked = prompt if isinstance(prompt, str) else " ".join(str(message["content"]) for message in prompt)
                if _letters(text) not in _letters(asked):
                    fix = "Correct the rows' ids or order, or trust them with --set model.recorded.match=id or order."
                    raise bad_data(self._table.place(index), f"its question is not that of {key[0]}. {fix}")


def _letters(text: str) -> str:
    return "".join(unicodedata.normalize("NFKD", text).split())


def _suites(questions: Questions) -> set[str]:
    return {sample.partition("/")[0] for sample, _ in questions}


def _look_up(rows: Mapping[Key, int], ids: Mapping[Key, str]) -> Matches:
    return {key: rows[text, key[1]] for key, text in ids.items() if (text, key[1]) in rows}


def _prompt_key(prompt: Any) -> str:
    return prompt.replace("\r\n", "\n").strip() if isinstance(prompt, str) else json.dumps(prompt, sort_keys=True)


def _forms(prompt: Prompt) -> Iterator[str]:
    """How a row may give a prompt, the surest last: as the text of its only message beside the system's, or whole."""
    if not isinstance(prompt, str) and len(turns := [one for one in prompt if one.get("role") != "system"]) == 1:
        yield _prompt_key(turns[0].get("content"))
    yield _prompt_key(prompt)
