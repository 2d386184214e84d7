"""A judge benchmark's rows, under the names that its columns go by."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from evalplane.api.base import digest
from evalplane.api.categories import category_key
from evalplane.api.data import DataSource, RecordedSpec
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.judged import RUNNERS
from evalplane.api.service import as_text
from evalplane.data import simpleqa
from evalplane.data.cells import as_json, structured
from evalplane.data.ids import ids_of, restore_whole_ids
from evalplane.data.logs.conversations import LOG_COLUMNS, conversations
from evalplane.data.rows import SUFFIXES
from evalplane.data.sources import locate, read_source
from evalplane.data.table import Row, RowTable, bad_data, plain
from evalplane.runners.contract import Workspace
from evalplane.runners.flags import FlagParser
from evalplane.runners.judge.row_images import RowImages, holds_images
from evalplane.runners.judge.templates import PromptTemplate
from evalplane.runners.recorded.columns import ANSWER_COLUMNS

T = TypeVar("T")
Columns = Mapping[str, Sequence[str]]
"""Each column's own name, and the other names that it goes by."""

COMMON_COLUMNS: Columns = {
    "id": ("question_id",),
    "prompt": ("user_input", "question", "input"),
    "category": ("type",),
    "reference": ("ground_truth", "target"),
    "contexts": ("retrieved_contexts",),
}
_GROUPINGS = {"category", "group"}
"""Columns whose values take the spelling of their first row."""


@dataclass(frozen=True)
class JudgeOptions:
    columns: dict[str, str]
    refusals: bool
    whole_rows: bool = False
    """Every column is part of the version, and tells apart the rows that share a prompt."""
    conversations: bool = False
    """The rows are a production log, in which a later call may contain an earlier one."""


def parse_options(arguments: Sequence[str], columns: Columns | None = None) -> JudgeOptions:
    parser = FlagParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--column", action="append", default=[], nargs="+")
    parser.add_argument("--refusals", action="store_true")
    parser.add_argument("--whole-rows", action="store_true")
    parser.add_argument("--conversations", action="store_true")
    found = parser.parse_args(arguments)
    entries = [" ".join(words) for words in found.column]  # A column's name may have spaces.
    named = dict(entry.partition("=")[::2] for entry in entries)
    for entry in entries:
        if columns and (entry.partition("=")[0] not in columns or "=" not in entry):
            parser.error(f"write --column NAME=YOURS, where NAME is one of {', '.join(columns)}")
    return JudgeOptions(named, found.refusals, found.whole_rows, found.conversations)


@dataclass(frozen=True)
class JudgeRow:
    """One row."""

    key: str
    place: str
    cells: Mapping[str, Any]
    """Those that have a value."""
    untyped: bool

    def text(self, column: str) -> str | None:
        return as_text(self.cells[column]) if column in self.cells else None

    def read(self, column: str, convert: Callable[[Any], T]) -> T | None:
        """A cell that may hold a list or an object. `convert` raises ValueError for one of the wrong shape."""
        try:
            return convert(structured(self.cells[column])) if column in self.cells else None
        except ValueError as error:
            raise bad_data(self.place, f"{column!r} cannot be used: {error}.") from None

    def texts(self, column: str) -> list[str]:
        """One text, or a list of them. A text that only looks like a list or an object stays as it is."""
        cell = self.cells.get(column)
        try:
            value = structured(cell) if self.untyped else cell
        except ValueError:
            value = cell
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            return value
        return [] if cell is None else [as_text(cell)]


class JudgeRows:
    def __init__(self, workspace: Workspace, suite: str, columns: Columns) -> None:
        self.options = parse_options(workspace.spec.arguments, columns)
        source, self.are_answers = _source(workspace, suite)
        spellings = {name: (name, *others) for name, others in columns.items()}
        if suite == simpleqa.SUITE:
            spellings["prompt"] += (simpleqa.QUESTION,)
        self._id_field = workspace.spec.recorded.id_field if workspace.spec.recorded else None
        spellings |= {name: (theirs,) if theirs else () for name, theirs in self.options.columns.items()}
        text = workspace.generation.prompt_template
        self.template = PromptTemplate(text) if text else None
        expected = [each for names in spellings.values() for each in names]
        expected += [name for name in (self.template.names if self.template else ()) if not _among(name, expected)]
        expected += ["request"] * self.options.conversations
        self._table = read_source(source, workspace, expected, keep_whole=(*expected, *LOG_COLUMNS))
        may_be_a_log = not source.answer_field if isinstance(source, RecordedSpec) else self.options.conversations
        if may_be_a_log:
            self._table = conversations(self._table, is_log=self.options.conversations)
        self._present = present = self._table.columns()
        if self.template:
            self.template.check(present, self.origin)
        for theirs in filter(None, self.options.columns.values()):
            if theirs not in present:
                raise bad_data(self.origin, f"it has no column {theirs!r}.{suggest(theirs, present, 20)}")
        if "images" in spellings and "images" not in self.options.columns:
            spellings["images"] = tuple(name for name in spellings["images"] if holds_images(self._table, name))
        if "turns" in spellings and "turns" not in self.options.columns and self._turns_are_a_note(spellings):
            spellings["turns"] = ()
        folders = (locate(source, workspace).parent, workspace.files, workspace.data_dir, Path())
        self.images = RowImages([folder for folder in folders if folder])
        self._spellings = spellings
        # Of a column's spellings, the first is read.
        self._read = {next((each for each in names if each in present), "") for names in spellings.values()}
        if self.are_answers:
            self._read.update(ANSWER_COLUMNS)
        if self.options.conversations:
            self._read.update(("error", "finish_reason"))
        for theirs in spellings.get("id", ()):
            restore_whole_ids(self._table, theirs)

    def _turns_are_a_note(self, spellings: Columns) -> bool:
        """Beside the questions, a column named turns that holds no list may as well say how many there were."""
        questions = {*spellings["prompt"], *spellings.get("messages", ())}
        has_lists = any(as_text(as_json(row.get("turns", ""))).lstrip().startswith("[") for row in self._table.rows)
        return not has_lists and bool(self.template or questions.intersection(self._present))

    @property
    def present(self) -> Sequence[str]:
        """The columns, under the names that the file gives them."""
        return [self._table.respelt.get(name, name) for name in self._present]

    @property
    def origin(self) -> str:
        return self._table.origin

    def __iter__(self) -> Iterator[JudgeRow]:
        """A row with no id is known by its content, so that rows can be added or moved."""
        table, firsts, alike = self._table, dict[str, int](), Counter[str]()
        rows = list(self._cells())
        asked = [self._asked(index, cells) for index, cells in enumerate(rows)]
        copies = Counter(asked)
        for index, cells in enumerate(rows):
            if not (key := as_text(cells.get("id", "")).strip()):
                key = asked[index]
                if self.options.whole_rows and copies[key] > 1:
                    key += f"-{digest([cells.get('reference'), cells.get('category'), self.content(index)], 6)}"
                alike[key] += 1
                key += f"-{alike[key]}" * (alike[key] > 1)
            if (first := firsts.setdefault(key, index)) != index:
                where = f"{table.unit} {table.numbers[first]}"
                raise bad_data(table.place(index), f"its id {key!r} is also on {where}. Give each row its own.")
            yield JudgeRow(key, table.place(index), cells, table.untyped)

    def _cells(self) -> Iterator[Row]:
        table, groups = self._table, dict[tuple[str, str], str]()
        spellings = {name: [each for each in names if each in self._present] for name, names in self._spellings.items()}
        for index in range(len(table.rows)):
            filled = self._filled(index)
            cells = {
                name: filled[found]
                for name, names in spellings.items()
                if names and (found := next((each for each in names if each in filled), None))
            }
            self._check_agreement(table.place(index), filled)
            for name in cells.keys() & _GROUPINGS:
                text = as_text(cells[name]).strip()
                cells[name] = groups.setdefault((name, category_key(text)), text) or None
            yield {name: cell for name, cell in cells.items() if cell is not None}

    def _filled(self, index: int) -> Row:
        row, untyped = self._table.rows[index], self._table.untyped
        return {name: as_json(cell) for name, cell in row.items() if cell is not None and (cell != "" or not untyped)}

    def _asked(self, index: int, cells: Row) -> str:
        parts = [cells.get(name) for name in ("prompt", "messages", "turns")]
        asked = self.content(index) if self.template and not any(parts) else list(map(as_text, parts))
        more = [as_text(cells[name]) for name in ("images", "simulated_user") if name in cells]
        return digest([asked, *more] if more else asked, 10)

    def whole(self, index: int) -> Row:
        """A row under the names that the file gives its columns."""
        return {self._table.respelt.get(name, name): as_json(cell) for name, cell in self._table.rows[index].items()}

    def others(self, index: int) -> Row:
        """A row's filled columns that the runner has no use for."""
        filled = self._filled(index)
        return {self._table.respelt.get(name, name): cell for name, cell in filled.items() if name not in self._read}

    def content(self, index: int) -> dict[str, str]:
        """Those others, the same from a file of any format."""
        return {plain(name): as_text(cell).strip() for name, cell in self.others(index).items()}

    def _check_agreement(self, place: str, row: Row) -> None:
        """Only one of a column's spellings is read, so another may not hold text that this one lacks."""
        for name in ("prompt", "answer"):
            first, *others = [each for each in self._spellings.get(name, ()) if each in row] or [""]
            for other in others:
                read, unread = as_text(row[first]).strip(), as_text(row[other]).strip()
                if unread != read and (name == "answer" or (isinstance(row[first], str) and unread not in read)):
                    fix = f"Join them in one, or choose with `--column {name}={first}` or `--column {name}={other}`"
                    raise bad_data(place, f"{first!r} and {other!r} could both be the {name}. {fix}.")

    def ids(self, index: int) -> tuple[tuple[str, str], ...]:
        return ids_of(self._table.rows[index], self._id_field)

    def has(self, column: str) -> bool:
        return not set(self._spellings[column]).isdisjoint(self._present)

    def lacking(self, place: str, column: str, wanted_by: str) -> InputError:
        """The error for a row, or all rows, without a column."""
        present = self._present
        if self.has(column):
            name = self.options.columns.get(column, column)
            return bad_data(place, f"{name!r} has no value, and {wanted_by} needs one.")
        fix = f"Add it, or name yours with `--column {column}=NAME` in extraArgs. It has {', '.join(present[:20])}."
        return bad_data(self.origin, f"it has no column {column!r}, which {wanted_by} needs. {fix}")


def _among(name: str, names: Sequence[str]) -> bool:
    return plain(name) in map(plain, names)


def match_like_rows(spec: RecordedSpec, table: RowTable, workspace: Workspace) -> RecordedSpec:
    """Let recorded answers spell their columns as the rows may. Those that are the rows go by their order."""
    others = {"id": "question_id", "prompt": "input"} | parse_options(workspace.spec.arguments).columns
    for row in table.rows:
        row |= {name: row[theirs] for name, theirs in others.items() if theirs in row and name not in row}
    return spec.model_copy(update={"match": "order"}) if answers_are_rows(workspace) else spec


def answers_are_rows(workspace: Workspace) -> bool:
    """Whether the benchmark has no rows but the recorded answers."""
    spec = workspace.spec
    return bool(spec.runner in RUNNERS and workspace.model and not _own_rows(workspace, spec.suites[0]))


def _own_rows(workspace: Workspace, suite: str) -> DataSource | None:
    files = (suite + suffix for suffix in SUFFIXES if (workspace.files / (suite + suffix)).is_file())
    own = workspace.spec.data or next((DataSource(path=file) for file in files), None)
    if own is None and suite == simpleqa.SUITE:
        return simpleqa.source(workspace, workspace.model.recorded if workspace.model else None)
    return own


def _source(workspace: Workspace, suite: str) -> tuple[DataSource, bool]:
    """Where the rows are, and whether they are the recorded answers themselves."""
    several = len(workspace.spec.suites) > 1
    if workspace.spec.data and several:
        raise InputError("suites: data holds the rows of one suite. Name one, or give each a file in the pack.")
    if own := _own_rows(workspace, suite):
        return own, False
    if workspace.model and workspace.model.recorded and not several:
        return workspace.model.recorded, True
    message = f"data: name a file of rows, put {suite}.jsonl in the pack, or score recorded rows with --recorded."
    # With no run in sight, as in `bench lint`, the rows may yet come as recorded answers.
    raise InputError(message, Reason.INVALID_DATA if workspace.model else Reason.DATA_UNAVAILABLE)
