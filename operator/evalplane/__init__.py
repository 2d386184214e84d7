"""Evaluate language models on Kubernetes or on a laptop.

The names here are the Python interface. Each is loaded on first use, since every runner and the sandbox import this.
"""

import importlib
from typing import TYPE_CHECKING, Any

from evalplane import _moved

if TYPE_CHECKING:
    from evalplane.api.errors import Fault, InputError
    from evalplane.sdk.client import Client
    from evalplane.sdk.evaluate import arun, rescore, run, sweep
    from evalplane.sdk.handle import RunHandle
    from evalplane.sdk.result import RunResult, SweepResult

__version__ = "0.3.0"
__all__ = ["Client", "Fault", "InputError", "RunHandle", "RunResult", "SweepResult", "arun", "rescore", "run", "sweep"]

_HOMES = {
    "Client": "sdk.client",
    "Fault": "api.errors",
    "InputError": "api.errors",
    "RunHandle": "sdk.handle",
    "RunResult": "sdk.result",
    "SweepResult": "sdk.result",
    "arun": "sdk.evaluate",
    "rescore": "sdk.evaluate",
    "run": "sdk.evaluate",
    "sweep": "sdk.evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_moved.install()
