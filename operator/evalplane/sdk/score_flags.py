"""What `--score` means: the metrics of a benchmark, and the files that they need."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from evalplane.api.base import user_path
from evalplane.api.benchmark import MAX_FILE_BYTES
from evalplane.api.documents import decode, read_bytes, read_yaml
from evalplane.api.errors import InputError
from evalplane.api.scorers import split_function
from evalplane.sdk.functions import Functions, reference_to

_BY_REFERENCE = (
    "exact_match",
    "contains",
    "regex",
    "number",
    "choice",
    "token_f1",
    "rouge",
    "bleu",
    "answer_correctness",
)
_TOLERANCE = re.compile(r"(\d+\.?\d*|\.\d+)([eE]-?\d{1,2})?(?P<percent>%?)")


class OwnMetrics:
    """Collects metrics, as a Benchmark's manifest writes them. Functions in memory are put in `functions`."""

    def __init__(self, functions: Functions) -> None:
        self.metrics: list[dict[str, Any]] = []
        self.files: dict[str, str] = {}
        self._functions = functions

    @property
    def keys(self) -> list[str]:
        return [metric["key"] for metric in self.metrics]

    @property
    def needing_a_reference(self) -> str | None:
        by_answer = {"python", "pattern"}
        keys = (each["key"] for each in self.metrics if by_answer.isdisjoint(each))
        return next((key for key in keys if key.startswith(_BY_REFERENCE)), None)

    def any_starts_with(self, starts: tuple[str, ...]) -> bool:
        return any(key.startswith(starts) for key in self.keys)

    def add(self, scorers: Any) -> None:
        """A text, a function, a list of these, or a dict that gives each its key."""
        if isinstance(scorers, Mapping):
            named = list(scorers.items())
        else:
            listed = [scorers] if isinstance(scorers, str) or callable(scorers) else scorers
            named = [(None, part) for each in listed for part in (_split(each) if isinstance(each, str) else [each])]
        for key, scorer in named:
            metric = self._of_text(scorer) if isinstance(scorer, str) else self._of_function(scorer)
            if len(metric) == 1 and key:  # One of the runner's own keeps its key.
                metric["name"] = key
            elif key or metric["key"] in self.keys:
                metric["key"] = key or f"{metric['key']}_{len(self.metrics) + 1}"
            self.metrics.append(metric)

    def tools(self, given: Any) -> list[str]:
        """As agent.tools names them, from files, FILE.py:FUNCTION or functions. Their code joins the scorers'."""
        named = []
        for each in [given] if isinstance(given, str | os.PathLike) or callable(given) else given:
            if callable(each):
                named.append(reference_to(each, self._functions))
                continue
            file, name = (text, "") if (text := os.fspath(each)).endswith(".py") else split_function(text)
            if not file.endswith(".py"):
                raise InputError(f"--tools {text}: write FILE.py for all its functions, or FILE.py:FUNCTION.")
            named.append(self._of_file(file, name)["python"].removesuffix(":"))
        return named

    def _of_text(self, text: str) -> dict[str, Any]:
        name, _, setting = text.partition(":")
        if name == "regex" and setting:
            return {"key": name, "pattern": setting}
        if split_function(text)[0].endswith(".py"):
            return self._of_file(*split_function(text))
        if name == "number" and (amount := _TOLERANCE.fullmatch(setting)):
            share = {"relativeTolerance": float(f"{float(setting.rstrip('%')) / 100:.15g}")}
            return {"key": name} | (share if amount["percent"] else {"tolerance": float(setting)})
        if name == "choice" and "|" in setting:
            return {"key": name, "choices": [label.strip() for label in setting.split("|")]}
        if name == "json" and setting:
            return {"key": name, "jsonSchema": _schema(user_path(setting.removeprefix("@")))}
        if setting or name.endswith(".py"):
            forms = "regex:PATTERN, number:0.5, number:1%, 'choice:yes|no', json:SCHEMA.json or FILE.py:FUNCTION"
            raise InputError(f"--score {text}: write a metric's key, or one of {forms}.")
        if name in self.keys:
            raise InputError(f"--score: {name} is named twice.")
        return {"key": name}

    def _of_function(self, function: Callable[..., Any]) -> dict[str, Any]:
        if not callable(function):
            raise InputError(f"score: give a metric's key or a function, and not {function!r:.60}.")
        file, name = split_function(reference := reference_to(function, self._functions))
        return {"key": name, "python": reference} if name in self._functions else self._of_file(file, name)

    def _of_file(self, file: str, name: str) -> dict[str, Any]:
        path = user_path(file)
        for relative, text in _with_its_modules(path):
            if self.files.setdefault(relative, text) != text:
                raise InputError(f"Two different files are named {relative}. Rename one.")
        return {"key": name, "python": f"{path.name}:{name}"}


def _split(text: str) -> list[str]:
    """At commas, but a pattern may hold some, and so takes the rest of the text."""
    before, *pattern = re.split(r"(?:^|,)\s*(?=regex:)", text, maxsplit=1)
    return [part.strip() for part in before.split(",") if part.strip()] + pattern


def _schema(path: Path) -> dict[str, Any]:
    match read_yaml(path, MAX_FILE_BYTES):
        case [dict() as schema]:
            return schema
    raise InputError(f'{path}: write one JSON schema, such as {{"type": "object"}}.')


class _ModulesBeside(ModuleFinder):
    def find_module(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().find_module(*arguments, **keywords)
        except AttributeError as error:  # It trips over a folder with no __init__.py, such as one of data.
            raise ImportError from error


def _with_its_modules(path: Path) -> Iterator[tuple[str, str]]:
    """A Python file and those beside it that it imports, by their paths from its folder. Nothing is run."""
    yield path.name, _source(path)
    folder = path.parent.absolute()
    finder = _ModulesBeside(path=[str(folder)])
    try:
        finder.run_script(str(path))
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: not valid Python: {error.msg}.") from None
    for module in finder.modules.values():
        if (file := getattr(module, "__file__", None)) and file.endswith(".py"):
            yield Path(file).absolute().relative_to(folder).as_posix(), _source(Path(file))


def _source(path: Path) -> str:
    return decode(read_bytes(path, MAX_FILE_BYTES), str(path))
