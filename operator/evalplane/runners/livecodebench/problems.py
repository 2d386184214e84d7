"""LiveCodeBench's rows. The tests take gigabytes, so a problem keeps only its place in the file."""

import base64
import hashlib
import io
import json
import pickle
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, NoReturn

from evalplane.api.errors import InputError, Reason
from evalplane.data.sources import label, locate
from evalplane.data.table import Row, bad_data
from evalplane.data.upstream import LIVECODEBENCH
from evalplane.runners.contract import Workspace

_UNREADABLE = (ValueError, TypeError, AttributeError, EOFError, zlib.error, pickle.UnpicklingError)


@dataclass(frozen=True)
class Window:
    """Both days are inside it."""

    start: date
    end: date


@dataclass(frozen=True)
class Test:
    input: str
    output: str


@dataclass(frozen=True)
class ContestProblem:
    key: str
    statement: str
    starter_code: str
    method: str | None
    """The one to call. Without it, the program reads its standard input."""
    difficulty: str | None
    digest: str
    path: Path
    offset: int

    def tests(self) -> list[Test]:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return _tests(json.loads(file.readline()))


def read_problems(workspace: Workspace, window: Window) -> list[ContestProblem]:
    problems: dict[str, ContestProblem] = {}
    for path, origin in _files(workspace, window):
        for place, problem in _read(path, origin, window):
            if problems.setdefault(problem.key, problem) is not problem:
                raise bad_data(place, f"the question_id {problem.key!r} is given twice.")
    if not problems:
        message = f"extraArgs: no problem is from {window.start} to {window.end}. Change --start-date or --end-date."
        raise InputError(message, Reason.INVALID_DATA)
    return [problems[key] for key in sorted(problems)]


def _files(workspace: Workspace, window: Window) -> Iterator[tuple[Path, str]]:
    if source := workspace.spec.data:
        if (path := locate(source, workspace)).suffix != ".jsonl" or not path.is_file():
            raise bad_data(label(source), "the livecodebench runner reads one file of JSON lines, named .jsonl.")
        yield path, label(source)
        return
    for path in (file.path(workspace) for file, before in LIVECODEBENCH.items() if window.start < before):
        yield path, str(path)


def _read(path: Path, origin: str, window: Window) -> Iterator[tuple[str, ContestProblem]]:
    offset = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            place = f"{origin}, line {number}"
            try:
                if line.strip() and (problem := _problem(line, window, path, offset)):
                    yield place, problem
            except KeyError as error:
                raise bad_data(place, f"it has no {error}.") from None
            except _UNREADABLE as error:
                raise bad_data(place, f"it is not in LiveCodeBench's format: {error}.") from None
            offset += len(line)


def _problem(line: bytes, window: Window, path: Path, offset: int) -> ContestProblem | None:
    row = json.loads(line)
    if not window.start <= datetime.fromisoformat(row["contest_date"]).date() <= window.end:
        return None
    # Read here, so that tests which cannot be run cost no model call.
    tests, method = _tests(row), _parsed(row.get("metadata") or {}).get("func_name")
    statement, starter_code = row["question_content"], row.get("starter_code") or ""
    digest = hashlib.sha256(json.dumps([statement, starter_code, method]).encode())
    for test in tests:
        digest.update(f"{len(test.input)} {len(test.output)} {test.input}{test.output}".encode())
        for text in (*test.input.split("\n"), test.output) if method else ():
            json.loads(text)
    key = str(row["question_id"])
    return ContestProblem(key, statement, starter_code, method, row.get("difficulty"), digest.hexdigest(), path, offset)


def _tests(row: Row) -> list[Test]:
    cells = [row["tests"]] if "tests" in row else [row["public_test_cases"], row["private_test_cases"]]
    tests = [Test(test["input"], test["output"]) for cell in cells for test in _parsed(cell)]
    if not tests or not all(isinstance(text, str) for test in tests for text in (test.input, test.output)):
        raise ValueError("a problem needs tests, each with its input and output as text")
    return tests


def _parsed(cell: Any) -> Any:
    """The hidden tests are JSON, in a pickle, compressed, in base64."""
    if isinstance(cell, str) and not cell.lstrip().startswith(("[", "{")):
        cell = _TextUnpickler(io.BytesIO(zlib.decompress(base64.b64decode(cell)))).load()
    return json.loads(cell) if isinstance(cell, str) else cell


class _TextUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"its tests are a pickle that would run {module}.{name}")
