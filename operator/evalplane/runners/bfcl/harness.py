"""Imports bfcl-eval without its dependencies, which are torch, an old NumPy and every provider's client."""

import importlib
import os
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import ModuleType, SimpleNamespace

from evalplane.api.errors import InputError, Reason

VERSION = "2026.3.23"
MODEL = "evalplane"
"""The name under which the checkers look up how the model was asked."""

_REPLACED: dict[str, dict[str, object]] = {
    # Tools are offered as to OpenAI's models, with underscores for the dots in their names.
    "constants.model_config": {"MODEL_CONFIG_MAPPING": {MODEL: SimpleNamespace(underscore_to_dot=True)}},
    # These read calls that a model wrote as source code.
    "model_handler.parser.java_parser": {"parse_java_function_call": None},
    "model_handler.parser.js_parser": {"parse_javascript_function_call": None},
}


def import_harness(scratch: Path) -> None:
    try:
        found = version("bfcl-eval")
    except PackageNotFoundError:
        found = "not installed"
    if found != VERSION:
        fix = f"pip install --no-deps bfcl-eval=={VERSION} mpmath tenacity"
        raise InputError(f"bfcl-eval is {found}. Install it with: {fix}", Reason.RUNNER_UNAVAILABLE)
    for name, contents in _REPLACED.items():
        module = sys.modules[f"bfcl_eval.{name}"] = ModuleType(f"bfcl_eval.{name}")
        vars(module).update(contents)
    os.environ["BFCL_PROJECT_ROOT"] = str(scratch)  # Where it makes folders as it is imported.
    importlib.import_module("bfcl_eval.model_handler.utils")
