"""From RUNNER:FILE.py, a file that defines a harness's task, to a Benchmark that carries the file."""

import ast
import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evalplane.api.base import API_VERSION, user_path
from evalplane.api.benchmark import FILE_PATTERN, MAX_FILE_BYTES, Benchmark
from evalplane.api.documents import decode, read_bytes, validate
from evalplane.api.errors import InputError
from evalplane.api.manifests import ManifestSet
from evalplane.api.tasks import benchmark_name


def is_task_file(text: str) -> bool:
    """Whether it is RUNNER:FILE.py, or RUNNER:FILE.py@TASK for one of the file's tasks."""
    runner, _, rest = text.partition(":")
    return runner.replace("-", "").isalnum() and (rest.endswith(".py") or ".py@" in rest)


def add_task_file(text: str, given: ManifestSet) -> str:
    """Add the Benchmark, and return its name. Its suite is the file's name, with the task's if one is given."""
    runner, _, rest = text.partition(":")
    file, at, task = (rest, "", "") if rest.endswith(".py") else rest.rpartition("@")
    path = user_path(file)
    spec = {
        "runner": runner,
        "suites": [f"{path.name}{at}{task}"],
        **_files(path, file),
        "runsCode": True,
    }
    name = benchmark_name(f"{runner}:{'_'.join(f'{path.stem}{at}{task}'.replace(':', ' ').split())}")
    document = {"apiVersion": API_VERSION, "kind": "Benchmark", "metadata": {"name": name}, "spec": spec}
    return given.add_benchmark(validate(Benchmark, document, text), path)


def _files(path: Path, file: str) -> dict[str, dict[str, str]]:
    """The task's file, and those in or below its folder that it imports or names in a string."""
    code, data, waiting = {}, {}, [path]
    for each in waiting:
        name = each.relative_to(path.parent).as_posix()
        if each.suffix == ".py":
            code[name] = decode(read_bytes(each, MAX_FILE_BYTES), file if each == path else str(each))
            waiting += sorted(set(_named_files(path.parent, _names_in(code[name]), each.parent)).difference(waiting))
        elif each.stat().st_size * 4 / 3 > MAX_FILE_BYTES:
            raise InputError(
                f"{file}: it names {name}, which is over the {MAX_FILE_BYTES * 3 // 4:,} bytes that can travel with "
                "a task. Name it by its absolute path or, on a cluster, by its path on a volume."
            )
        else:
            data[name] = base64.b64encode(read_bytes(each, MAX_FILE_BYTES)).decode()
    return {"files": code, **({"binaryFiles": data} if data else {})}


def _names_in(source: str) -> set[str]:
    """What may be a relative path in it. A syntax error is the runner's to report."""
    names: set[str] = set()
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                names.add(node.value.removeprefix("./"))
            elif isinstance(node, ast.alias | ast.ImportFrom):
                module = (node.name if isinstance(node, ast.alias) else node.module or "").replace(".", "/")
                names |= {f"{module}.py", f"{module}/__init__.py", module}
    return {name for name in names if re.fullmatch(FILE_PATTERN, name) and name.isprintable()}


def _named_files(folder: Path, names: set[str], *others: Path) -> Iterator[Path]:
    """A folder that is named is looked in too, as for Path(__file__).parent / "data" / "rows.jsonl"."""
    for path in (base / name for base in {folder, *others} for name in names):
        with suppress(OSError):  # Most strings are no path, and some are too long for one.
            if path.is_file():
                yield path
            elif path.is_dir() and not path.is_symlink():
                yield from _named_files(path, names)
