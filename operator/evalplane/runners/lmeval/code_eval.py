"""Replaces the hub's `code_eval` metric, which is downloaded at import and runs the model's code unconfined."""

import importlib.util
import math
import secrets
import sys
import threading
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from evalplane.api.base import digest
from evalplane.runners.contract import Workspace
from evalplane.runners.sandbox import Limits, Sandbox
from evalplane.runners.sandbox.scripts import run_script

PASSED = "passed"
REVISION = 1
"""Part of a benchmark's version. Raise it when a change here can change a verdict."""

# An exit status of 0 proves nothing, since a program can exit before its tests. Some tests draw random inputs.
_DRIVER = """
import os, random, sys

def main(mark, report, first, write, leave):
    with open("program.py", "rb") as file:
        source = file.read()
    for descriptor in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    random.seed(0)
    write(report, b"started\\n")
    try:
        exec(compile(source.decode(), "program.py", "exec"), {})
        verdict = mark
    except BaseException as error:
        verdict = f"{type(error).__name__}: {error}"[:300]
    if os.getpid() == first:
        write(report, verdict.encode(errors="replace"))
    leave(0)

main(sys.argv.pop(), os.dup(1), os.getpid(), os.write, os._exit)
"""


class CodeEval:
    """A program is run once, however many repeats give it."""

    def __init__(self, workspace: Workspace) -> None:
        self.sandbox = Sandbox.for_workspace(workspace)
        self._outcomes: dict[str, str] = {}
        self._thread = threading.local()

    def compute(
        self,
        *,
        references: Sequence[str],
        predictions: Sequence[Sequence[str]],
        k: Sequence[int] = (1, 10, 100),
        timeout: float = 3.0,
        num_workers: int | None = None,
    ) -> tuple[dict[str, float], dict[int, list[tuple[int, dict[str, object]]]]]:
        """The hub metric's arguments and results: each problem has one test and a list of candidates."""
        outcomes = [
            [self._outcome(f"{candidate}\n{test}", timeout) for candidate in candidates]
            for test, candidates in zip(references, predictions, strict=True)
        ]
        self._thread.latest = outcomes
        scores = {
            f"pass@{tries}": fmean(_pass_at(tries, each) for each in outcomes)
            for tries in k
            if all(len(each) >= tries for each in outcomes)
        }
        details = {
            problem: [
                (n, {"task_id": problem, "completion_id": n, "passed": outcome == PASSED, "result": outcome})
                for n, outcome in enumerate(each)
            ]
            for problem, each in enumerate(outcomes)
        }
        return scores, details

    def take_outcome(self) -> str | None:
        """How the programs of this thread's last `compute` ended."""
        latest = vars(self._thread).pop("latest", [])
        return "; ".join(dict.fromkeys(outcome for each in latest for outcome in each)) or None

    def _outcome(self, program: str, timeout: float) -> str:
        if (key := digest([program, timeout])) not in self._outcomes:
            self._outcomes.setdefault(key, self._run(program, timeout))
        return self._outcomes[key]

    def _run(self, program: str, timeout: float) -> str:
        mark = secrets.token_hex()
        finished = run_script(self.sandbox, ["-c", _DRIVER, mark], {"program.py": program}, Limits(seconds=timeout))
        verdict = finished.output
        if finished.exceeded:
            return "timed out" if finished.timed_out else f"stopped at the limit on {finished.exceeded}"
        if verdict == mark:
            return PASSED
        return f"failed: {verdict[:300].removesuffix(': ') or f'it ended early, with status {finished.code}'}"


def _pass_at(tries: int, outcomes: Sequence[str]) -> float:
    """The unbiased estimate."""
    return 1 - math.comb(len(outcomes) - outcomes.count(PASSED), tries) / math.comb(len(outcomes), tries)


class Metrics:
    """Answers `evaluate.load("code_eval")` from here on, for stock tasks and a pack's own alike."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.code_eval: CodeEval | None = None
        # Tasks load the metric as they are imported, so one imported for another benchmark would use that one's.
        for name, module in list(sys.modules.items()):
            if name.startswith("lm_eval.tasks.") and CodeEval in map(type, vars(module).values()):
                del sys.modules[name]
        if "evaluate" not in sys.modules:
            _import_evaluate_lazily()
        sys.modules["evaluate"].load = self._load  # type: ignore[attr-defined]

    def _load(self, path: str, *arguments: Any, **options: Any) -> Any:
        if path.rpartition("/")[2] != "code_eval":
            return sys.modules["evaluate"].loading.load(path, *arguments, **options)
        self.code_eval = self.code_eval or CodeEval(self._workspace)
        return self.code_eval


def _import_evaluate_lazily() -> None:
    """The package takes seconds to import, and these tasks want only its `load`."""
    spec = importlib.util.find_spec("evaluate")
    assert spec is not None
    module: Any = importlib.util.module_from_spec(spec)

    def finish(name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        load = module.load
        del module.__getattr__
        module.__loader__.exec_module(module)
        module.load = load
        return getattr(module, name)

    module.__getattr__ = finish
    sys.modules["evaluate"] = module
