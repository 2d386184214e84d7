"""A user's own Python function, as a scorer or as the model. It runs unconfined, as a pack's own Python does."""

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
from typing import Any, Protocol

from evalplane.api.answers import Messages
from evalplane.api.errors import InputError, suggest
from evalplane.api.service import transcript

SOCKET = "EVALPLANE_FUNCTIONS_SOCKET"
"""The variable that tells a runner where the process which started the run serves its functions."""


class FunctionError(Exception):
    """A function raised, or returned what cannot be used. The message names it, and its line."""


class UserFunction(Protocol):
    def score(self, answer: str, row: Mapping[str, Any]) -> float: ...

    def answer(self, messages: Messages) -> str: ...

    def is_async(self) -> bool: ...


class LoadedFunction:
    """A function in this process."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._name = name

    def score(self, answer: str, row: Mapping[str, Any]) -> float:
        value = self._call(answer, dict(row))
        number = value.item() if getattr(value, "shape", None) == () else value  # one of numpy's or torch's
        if not (isinstance(number, int | float) and math.isfinite(number)):
            raise FunctionError(f"{self._name} returned {value!r:.80}, and a score is a number, True or False.")
        return float(number)

    def answer(self, messages: Messages) -> str:
        """A first parameter that is named `messages` gets them. Any other gets their text."""
        takes_messages = False
        with suppress(ValueError):  # Some built-in functions have no signature.
            takes_messages = next(iter(inspect.signature(self._function).parameters), None) == "messages"
        value = self._call([dict(each) for each in messages] if takes_messages else transcript(messages))
        if not isinstance(value, str | int | float):
            raise FunctionError(f"{self._name} returned {value!r:.80}, and an answer is text.")
        return str(value)

    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self._function)

    def _call(self, *arguments: Any) -> Any:
        try:
            with _exit_as_error():
                value = self._function(*arguments)
            is_async = inspect.iscoroutine(value)
            return asyncio.run_coroutine_threadsafe(_awaited(value), _loop()).result() if is_async else value
        except Exception as error:
            code = getattr(inspect.unwrap(self._function), "__code__", None)
            raise FunctionError(f"{self._name} raised {_with_line(error, code and code.co_filename)}") from error


class RemoteFunction:
    """One in the process that started the run, which `local.functions` serves."""

    def __init__(self, name: str) -> None:
        self._name = name

    def score(self, answer: str, row: Mapping[str, Any]) -> float:
        return float(self._call("score", answer, row))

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
