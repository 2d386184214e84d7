"""The page's data. Each module here has `ROUTES`, and `in_report`, which yields the documents that a report holds."""

import pkgutil
from importlib import import_module
from types import ModuleType


def modules() -> list[ModuleType]:
    return [import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
