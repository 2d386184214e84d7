"""A user's own Python function, as a scorer, a tool or the model. It runs unconfined, as a pack's own Python does."""

import asyncio
import importlib.util
import inspect
import json
import math
import os
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Protocol, cast, get_type_hints

from pydantic import Field, PydanticUserError, create_model
from pydantic_core import to_jsonable_python

from evalplane.api.answers import Messages
from evalplane.api.errors import InputError, suggest
from evalplane.api.images import Image
from evalplane.api.messages import Tool
from evalplane.api.service import transcript

SOCKET = "EVALPLANE_FUNCTIONS_SOCKET"
"""The variable that tells a runner where the process which started the run serves its functions."""


class FunctionError(Exception):
    """A function raised, or returned what cannot be used. The message names it, and its line."""


class UserFunction(Protocol):
    def score(self, answer: str, row: Mapping[str, Any], more: Mapping[str, Any] | None = None) -> float: ...

    def use(self, arguments: Mapping[str, Any], context: Mapping[str, Any]) -> dict[str, Any]: ...

    def as_tool(self) -> Tool: ...

    def answer(self, messages: Messages) -> str: ...

    def is_async(self) -> bool: ...


class LoadedFunction:
    """A function in this process."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._name = name

    def score(self, answer: str, row: Mapping[str, Any], more: Mapping[str, Any] | None = None) -> float:
        """Of `more`, it gets what it has a parameter for, after its first two."""
        wanted = list(self._parameters)[2:]
        value = self._call(answer, dict(row), **{name: each for name, each in (more or {}).items() if name in wanted})
        number = value.item() if getattr(value, "shape", None) == () else value  # one of numpy's or torch's
        if not (isinstance(number, int | float) and math.isfinite(number)):
            raise FunctionError(f"{self._name} returned {value!r:.80}, and a score is a number, True or False.")
        return float(number)

    def answer(self, messages: Messages) -> str:
        """A first parameter that is named `messages` gets them. Any other gets their text."""
        takes_messages = next(iter(self._parameters), None) == "messages"
        value = self._call([dict(each) for each in messages] if takes_messages else transcript(messages))
        if not isinstance(value, str | int | float):
            raise FunctionError(f"{self._name} returned {value!r:.80}, and an answer is text.")
        return str(value)

    def use(self, arguments: Mapping[str, Any], context: Mapping[str, Any]) -> dict[str, Any]:
        """Call it as a tool. Gives its `result` as JSON holds it, and the `state` if it has changed that.

        `context` has the episode's `state` and `row`, and the names of the arguments that the tool has `declared`.
        """
        parameters, declared = self._parameters, context["declared"]
        own = {name: context[name] for name in self._context_names if name not in declared}
        is_open = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        if unknown := [a for a in arguments if a in own or not (a in declared or a in parameters or is_open)]:
            return {"result": f"Error: {self._name} has no argument {unknown[0]!r}."}
        before = json.dumps(own.get("state"))
        value = self._call(**arguments, **own)
        try:
            result = Image.of(value).part if isinstance(value, bytes) else to_jsonable_python(value)
            state = to_jsonable_python(own.get("state"))
        except ValueError as error:
            raise FunctionError(f"{self._name} gave a result or a state that cannot be stored: {error}.") from None
        return {"result": result} | ({"state": state} if json.dumps(state) != before else {})

    def as_tool(self) -> Tool:
        """From its name, its docstring and its parameters' annotations."""
        try:
            hints = get_type_hints(self._function, include_extras=True) if inspect.isroutine(self._function) else {}
            fields: dict[str, Any] = {
                f"field_{place}": (
                    Annotated[hints.get(name, Any), Field(alias=name)],
                    ... if p.default is p.empty else p.default,
                )
                for place, (name, p) in enumerate(self._parameters.items())
                if name not in self._context_names and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            }
            model = create_model(self._name, **fields)
            schema = model.model_json_schema()
        except (NameError, PydanticUserError) as error:
            fix = "Annotate them with JSON's types, or describe the tool in the rows' `tools`."
            problem = str(error).partition("\n")[0].partition(". ")[0]
            raise FunctionError(f"{self._name} has parameters that cannot be described: {problem}. {fix}") from None
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        return {"name": self._name, "description": inspect.getdoc(self._function) or "", "parameters": schema}

    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self._function)

    @property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        with suppress(ValueError):  # Some built-in functions have no signature.
            return inspect.signature(self._function).parameters
        return {}

    @property
    def _context_names(self) -> list[str]:
        """A `state: str` is the model's to give, as in an address."""
        taken = (each for name, each in self._parameters.items() if name in ("state", "row"))
        return [each.name for each in taken if each.annotation not in (str, int, "str", "int")]

    def _call(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            with _exit_as_error():
                value = self._function(*arguments, **keywords)
            is_async = inspect.iscoroutine(value)
            return asyncio.run_coroutine_threadsafe(_awaited(value), _loop()).result() if is_async else value
        except Exception as error:
            code = getattr(inspect.unwrap(self._function), "__code__", None)
            raise FunctionError(f"{self._name} raised {_with_line(error, code and code.co_filename)}") from error


class RemoteFunction:
    """One in the process that started the run, which `local.functions` serves."""

    def __init__(self, name: str) -> None:
        self._name = name

    def score(self, answer: str, row: Mapping[str, Any], more: Mapping[str, Any] | None = None) -> float:
        return float(self._call("score", answer, row, more))

    def use(self, arguments: Mapping[str, Any], context: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self._call("use", arguments, context))

    def as_tool(self) -> Tool:
        return cast(Tool, self._call("as_tool"))

    def answer(self, messages: Messages) -> str:
        return str(self._call("answer", messages))

    def is_async(self) -> bool:
        return bool(self._call("is_async"))

    def _call(self, method: str, *arguments: Any) -> Any:
        if not (address := os.environ.get(SOCKET)):
            raise not_here(self._name)
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as replies:
            connection.connect(address)
            connection.sendall(f"{json.dumps([self._name, method, arguments])}\n".encode())
            reply = json.loads(replies.readline())
        if "error" in reply:
            raise FunctionError(reply["error"])
        return reply["value"]


def not_here(name: str) -> InputError:
    return InputError(f"{name} was a function in another Python process. Pass it again, or name it as FILE.py:{name}.")


def load_function(path: Path, name: str) -> LoadedFunction:
    """The file is imported once, with its folder first on the path, as a script's is."""
    module = _module(path)
    if not callable(function := getattr(module, name, None)):
        own = (key for key, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__)
        raise InputError(f"{path.name}: it has no function {name!r}.{suggest(name, own)}")
    return LoadedFunction(function, name)


def public_functions(path: Path) -> list[str]:
    """Those that the file itself defines."""
    module = _module(path)
    own = (
        name
        for name, each in vars(module).items()
        if callable(each) and not inspect.isclass(each) and getattr(each, "__module__", None) == module.__name__
    )
    return [name for name in own if not name.startswith("_")]


@cache
def _module(path: Path) -> ModuleType:
    name = path.stem if path.stem not in sys.modules else f"evalplane_function_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not (spec and spec.loader):
        raise InputError(f"{path.name}: a function's file ends in .py.")
    sys.path.insert(0, str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with _exit_as_error():
            spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path.name}: importing it raised {_with_line(error, str(path))}.") from error
    return module


@contextmanager
def _exit_as_error() -> Iterator[None]:
    """sys.exit() would end a thread that others wait for. A subclass is the runner's own, when it is told to stop."""
    try:
        yield
    except SystemExit as error:
        if type(error) is not SystemExit:
            raise
        raise RuntimeError(f"it called sys.exit({error.code!r})").with_traceback(error.__traceback__) from None


async def _awaited(work: Coroutine[Any, Any, Any]) -> Any:
    with _exit_as_error():
        return await work


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all async functions, since a client that they keep belongs to the loop of its first call."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="functions", daemon=True).start()
    return loop


def _with_line(error: Exception, file: str | None) -> str:
    """With the last line of the user's own file that ran, which says more than one deep in a library."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename != __file__]
    own = [each for each in frames if each.filename == file] or ([] if isinstance(error, SyntaxError) else frames)
    place = f", at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    return f"{type(error).__name__}: {error!s:.500}{place}"
