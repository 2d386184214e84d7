"""Which Python runs which runner. A harness that cannot share evalplane's environment gets one of its own.

Such an environment holds libraries only. Each run lends it this very copy of evalplane, so it never goes stale.
"""

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import logging
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass, field
from pathlib import Path

from evalplane.api.errors import InputError, Reason
from evalplane.api.redaction import redact
from evalplane.api.user_folders import cache_folder

log = logging.getLogger(__name__)

APART = {"evalscope": "evalscope", "inspect": "inspect-ai"}
"""Runners whose libraries conflict with those of another, each with its harness's package."""
ADDED = {"bfcl": "bfcl-eval"}
"""Runners whose harness is installed without its dependencies, and then put on the path of evalplane's own Python."""

_HARNESSES = APART | ADDED
_PACKAGE = Path(__file__).parents[1]
_PROBE = """
import importlib.metadata, sys
import evalplane.worker.run_benchmark
for name, _, wanted in (pin.partition("==") for pin in sys.argv[1:]):
    if (found := importlib.metadata.version(name)) != wanted:
        sys.exit(f"it has {name} {found}, not {wanted}")
"""


@dataclass(frozen=True)
class Interpreter:
    python: str
    env: dict[str, str] = field(default_factory=dict)


def interpreter_for(runner: str, folder: Path) -> Interpreter:
    """`folder` is a temporary one that lasts as long as the run."""
    variable = f"EVALPLANE_{runner.upper().replace('-', '_')}_PYTHON"
    pins = [_pin(runner)] if runner in _HARNESSES else []
    if named := os.environ.get(variable):
        interpreter = _lent(str(Path(named).expanduser()), folder)
        if problem := _failure([interpreter.python, "-P", "-c", _PROBE, *pins], interpreter.env):
            raise InputError(
                f"{variable}: {named} cannot run the {runner} runner: {problem.splitlines()[-1]}. "
                f"Install evalplane[{runner}] for it, or unset the variable.",
                Reason.RUNNER_UNAVAILABLE,
            )
        return interpreter
    if not pins or _installed(_HARNESSES[runner]) == pins:
        return Interpreter(sys.executable)
    try:
        python = prepared(runner)
    except OSError as error:
        fix = f"Install evalplane[{runner}] in a virtual environment of its own, and set {variable} to its python."
        if runner in ADDED:
            fix = f"Install its harness with: pip install --no-deps -r {_lock_file(runner)}"
        message = f"Cannot make an environment for {runner}: {str(error).rstrip('.')}.\n{fix}"
        raise InputError(message, Reason.RUNNER_UNAVAILABLE) from None
    if runner in ADDED:
        return Interpreter(sys.executable, _on_path(libraries_of(python)))
    return _lent(str(python), folder)


def libraries_of(python: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(python.parents[1])}))


def prepared(runner: str) -> Path:
    """The Python of the runner's cached environment, which has the libraries of its image. Raises OSError."""
    lock = _lock_file(runner)
    key = hashlib.sha256(lock.read_bytes() + f"{sys.base_prefix} {sys.version}".encode()).hexdigest()[:12]
    cache = cache_folder() / "environments"
    folder = cache / f"{runner}-{key}"
    python, complete = folder / "bin" / "python", folder / "complete"
    if complete.exists():
        return python
    log.info("%s needs an environment of its own. Making it, this once, in %s.", runner, folder)
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{folder.name}.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not complete.exists():
            venv.create(folder, clear=True, symlinks=True)
            _install(lock, python)
            complete.touch()
    return python


def _install(lock: Path, python: Path) -> None:
    """uv is much faster, but only pip reads pip's settings, such as a company's index."""
    wanted = ["--quiet", "--no-deps", "--requirement", str(lock)]
    problem: str | None = "neither uv nor pip is installed"
    if uv := shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])):
        problem = _failure([uv, "pip", "install", "--python", str(python), *wanted], {})
    if problem and importlib.util.find_spec("pip"):
        problem = _failure(
            [sys.executable, "-m", "pip", "--python", str(python), "install", "--no-compile", *wanted], {}
        )
    if problem:
        raise OSError(problem)


def _failure(command: list[str], env: dict[str, str]) -> str | None:
    """The last words of a command that fails."""
    try:
        done = subprocess.run(
            command, env=os.environ | env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        return error.strerror
    return redact(done.stderr.strip())[-600:] or f"exit status {done.returncode}" if done.returncode else None


def _lock_file(runner: str) -> Path:
    # A wheel carries it inside the package, and a checkout keeps it with the image.
    carried = _PACKAGE / "_locks" / f"{runner}.lock"
    with_image = f"evalkit/{runner}.lock" if runner in ADDED else f"{runner}/requirements.lock"
    return carried if carried.exists() else _PACKAGE.parents[1] / "runner-images" / with_image


def _pin(runner: str) -> str:
    return next(word for word in _lock_file(runner).read_text().split() if word.startswith(f"{_HARNESSES[runner]}=="))


def _installed(package: str) -> list[str]:
    return [f"{package}=={found.version}" for found in importlib.metadata.distributions(name=package)][:1]


def _lent(python: str, folder: Path) -> Interpreter:
    """Put evalplane and its entry points on another Python's path, without the libraries that lie beside it."""
    path = folder / "lent"
    if not path.exists():
        own = importlib.metadata.distribution("evalplane")
        record = path / f"evalplane-{own.version}.dist-info"
        record.mkdir(parents=True)
        for name in "METADATA", "entry_points.txt":
            (record / name).write_text(own.read_text(name) or "")
        (path / "evalplane").symlink_to(_PACKAGE)
    return Interpreter(python, _on_path(path))


def _on_path(folder: Path) -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}
