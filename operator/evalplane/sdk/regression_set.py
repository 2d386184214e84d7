"""Adds samples to a file of rows, as questions that `evalplane run FILE` asks again."""

import codecs
import fcntl
import json
import logging
import os
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from evalplane.api.answers import prompt_text
from evalplane.api.documents import decode, read_bytes
from evalplane.api.errors import InputError
from evalplane.api.samples import Sample
from evalplane.api.service import as_text
from evalplane.data.cells import structured
from evalplane.data.csv_writer import csv_text, with_more_rows
from evalplane.data.delimited import read_delimited
from evalplane.data.rows import MAX_BYTES, read_table
from evalplane.data.table import Row, RowTable, bad_data, plain
from evalplane.results.confidential import WITHHELD
from evalplane.sdk.file_benchmark import EXPECT_NAMES, INPUT_NAMES, KNOWN_NAMES, find_column

log = logging.getLogger(__name__)

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
_TAKEN = {*KNOWN_NAMES, "id", "question_id", "type", "category", "contexts", "source", "previous_answer", "request"}
"""A sample's own column of such a name, as a feedback `label`, would be mistaken for part of the test."""


class Appended(NamedTuple):
    """How many samples were added to a file, and how many it had already."""

    added: int
    duplicates: int


@dataclass(frozen=True)
class _Columns:
    """What a file calls its columns."""

    present: Sequence[str]
    question: str
    expected: str | None

    def spelt(self, name: str) -> str:
        names = ("category", "type") if name == "category" else (plain(name),)
        return next((own for each in names for own in self.present if plain(own) == each), name)


def append_samples(
    path: Path,
    samples: Iterable[tuple[str, Sample]],
    *,
    input: str | None = None,
    expect: str | None = None,
    encoding: str | None = None,
) -> Appended:
    """`samples` come with their run's name. The file is replaced whole, or not at all."""
    if path.suffix.lower() not in _SEPARATORS:
        raise InputError(f"--append-to {path}: rows can be added to a file that ends in {', '.join(_SEPARATORS)}.")
    chosen = list(samples)
    if any(sample.prompt == "" or prompt_text(sample.prompt).startswith(WITHHELD) for _, sample in chosen):
        raise InputError("--append-to: some samples are confidential, or have no prompt. Choose a benchmark with -b.")
    with _locked(path):
        raw = read_bytes(path, MAX_BYTES) if path.exists() else b""
        text = decode(raw, str(path), encoding, "Save it as UTF-8, or name its encoding with --encoding.")
        known = [*filter(None, (input, expect)), *KNOWN_NAMES]
        table = _table(path, text, known, encoding)
        columns = _columns(table, input, expect)
        seen = {_key(_asked(row, columns)) for row in _as_spelt(table)}
        rows = []
        for run, sample in chosen:
            if (key := _key(sample.prompt)) not in seen:
                seen.add(key)
                rows.append(_row(run, sample, columns))
        if rows:
            # Excel reads a file as Unicode only by its byte-order mark.
            is_marked = raw.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            whole = _extended(path, text, known, rows).replace("\n", "\r\n" if b"\r\n" in raw else "\n")
            _replace(path, whole, encoding or ("utf-8-sig" if is_marked else "utf-8"), known, len(table.rows + rows))
    if lacking := sum((columns.expected or "expected") not in row for row in rows):
        log.warning(
            "%s: %d of the new rows have no expected answer. Add those, or run it with --rubric.", path, lacking
        )
    return Appended(len(rows), len(chosen) - len(rows))


def _table(path: Path, text: str, known: Sequence[str], encoding: str | None) -> RowTable:
    if not text.strip():
        return RowTable(str(path))
    if not _SEPARATORS[path.suffix.lower()]:
        return read_table(path, known, keep_whole=known, encoding=encoding)
    return read_delimited(text, str(path), known)  # It may have only a header.


def _as_spelt(table: RowTable) -> Iterator[Row]:
    return ({table.respelt.get(name, name): cell for name, cell in row.items()} for row in table.rows)


def _columns(table: RowTable, input: str | None, expect: str | None) -> _Columns:
    if not (present := table.header or [table.respelt.get(name, name) for name in table.columns()]):
        return _Columns([], input or "question", expect)
    expected = find_column("--expect", expect, EXPECT_NAMES, [name for name in present if name != input], table)
    question = find_column("--input", input, INPUT_NAMES, [name for name in present if name != expected], table)
    if question is None and {"messages", "turns"}.isdisjoint(map(plain, present)):
        problem = "no column has a usual name for the questions. Name one with --input."
        raise bad_data(table.origin, f"{problem} It has {', '.join(present[:20])}.")
    return _Columns(present, question or "question", expected)


def _asked(row: Row, columns: _Columns) -> Any:
    for name in (columns.question, columns.spelt("messages")):
        if (cell := row.get(name)) not in (None, ""):
            try:
                value = structured(cell)
            except ValueError:
                return cell
            match value:
                case [{"role": _}, *others] if all(isinstance(each, dict) for each in others):
                    return value
            return cell
    return ""


def _key(prompt: Any) -> tuple[str, ...]:
    """What the user said, apart from case and spacing. Replies and system prompts differ from day to day."""
    said = [each.get("content") for each in prompt if each.get("role") == "user"] if type(prompt) is list else [prompt]
    return tuple(" ".join(unicodedata.normalize("NFKC", as_text(each)).casefold().split()) for each in said)


def _row(run: str, sample: Sample, columns: _Columns) -> Row:
    if sample.choices is not None:
        raise InputError(f"--append-to: {sample.id} was scored by its choices' likelihood, which a row cannot repeat.")
    match sample.prompt:
        case (str() as question) | [{"role": "user", "content": str() as question}]:
            row: Row = {columns.question: question}
        case messages:
            row = {columns.spelt("messages"): messages}
    row[columns.expected or "expected"] = sample.target
    asked = prompt_text(sample.prompt)  # A bare model's prompt has the passages in it.
    contexts = [passage for passage in sample.contexts or () if passage not in asked]
    others: Row = {"category": sample.category, "contexts": contexts or None}
    for name, cell in (sample.columns or {}).items():
        others[f"source_{name}" if plain(name) in _TAKEN or columns.spelt(name) in row else name] = cell
    others |= {"previous_answer": sample.answer, "source": f"{run} {sample.id}"}
    row |= {columns.spelt(name): cell for name, cell in others.items()}
    return {name: cell for name, cell in row.items() if cell is not None}


def _extended(path: Path, text: str, known: Sequence[str], rows: Sequence[Row]) -> str:
    if separator := _SEPARATORS[path.suffix.lower()]:
        return with_more_rows(text, known, rows) if text.strip() else csv_text(rows, separator)
    start = text.removesuffix("\n") + "\n" if text.strip() else ""
    return start + "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _replace(path: Path, text: str, encoding: str, known: Sequence[str], total: int) -> None:
    """Only by a file that reads back with all its rows."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, path.name)
        try:
            draft.write_bytes(text.encode(encoding))
        except UnicodeEncodeError:
            raise InputError(f"{path}: {encoding} lacks a character of the new rows. Save it as UTF-8.") from None
        try:
            is_whole = len(read_table(draft, known, keep_whole=known, encoding=encoding).rows) == total
        except InputError:
            is_whole = False
        if not is_whole:
            raise InputError(f"{path}: rows cannot be added at its end. Save it as plain CSV, or one object a line.")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The folder is locked, since the file is replaced."""
    try:
        (folder := path.resolve().parent).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}.") from None
