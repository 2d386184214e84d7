"""`sweep` and `rescore` take their parameters from `run`, on the command line and in Python."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

T = TypeVar("T")

RESCORE_PARAMETERS = (
    *("input", "expect", "sheet", "encoding", "score", "rubric", "file", "files", "name", "limit", "sample"),
    *("judge", "judge_endpoint", "judge_credentials", "judge_provider", "baseline", "gate", "set", "assignments"),
    *("data_dir", "dry_run", "check", "summary", "junit", "log_to", "output", "store", "cluster", "namespace"),
    *("progress", "on_status"),
)
"""Those of `run` that say nothing of the model, or of how it is asked."""


def all_but(function: Callable[..., Any], names: Collection[str]) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in names]


def with_parameters_of(original: Callable[..., Any], *without: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """For a function that ends in **keywords: it gets all other parameters of the original there, by name.

    A parameter of its own replaces the original's of that name. Those `without` which it does keep their defaults.
    """
    inherited = inspect.signature(original).parameters

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        own = inspect.signature(function)
        *named, _ = own.parameters.values()
        others = [each for name, each in inherited.items() if name not in (*own.parameters, *without)]
        signature = own.replace(parameters=[*named, *(each.replace(kind=each.KEYWORD_ONLY) for each in others)])
        defaults = {name: each.default for name, each in inherited.items() if name not in own.parameters}

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> T:
            return function(**defaults | signature.bind(*args, **kwargs).arguments)

        vars(call)["__signature__"] = signature
        call.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
        return call

    return decorate
