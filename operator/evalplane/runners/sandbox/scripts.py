"""Runs a Python script in the sandbox, and tells the script's own failures from the machine's."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evalplane.api.errors import Fault, Reason
from evalplane.runners.sandbox.messages import Finished, Limits
from evalplane.runners.sandbox.pool import Sandbox


def run_script(
    sandbox: Sandbox,
    arguments: Sequence[str | Path],
    files: Mapping[str, str],
    limits: Limits,
    *,
    read: Iterable[Path] = (),
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Run Python in a folder that holds `files`. Raises Fault where the outcome would say nothing about the model.

    The script prints the line `started` before it touches what the model wrote. The output is what follows that.
    """

    def attempt() -> Finished:
        with sandbox.folder() as folder:
            for name, text in files.items():
                (folder / name).write_bytes(text.encode(errors="replace"))
            variables = {"PYTHONHASHSEED": "0", **(env or {})}
            return sandbox.run([sys.executable, *arguments], folder=folder, read=read, env=variables, limits=limits)

    finished = attempt()
    # The kernel may have killed it to make room for another. One that is killed twice brings it on itself.
    if finished.killed or finished.starved:
        finished = attempt()
    if finished.starved:
        raise Fault(
            Reason.SANDBOX_UNAVAILABLE,
            f"A program got {finished.cpu_seconds:.1f} s of CPU in {finished.seconds:.0f} s, so it has no verdict. "
            "The machine is overloaded: run it again with more CPU.",
        )
    _, started, output = finished.output.partition("started\n")
    if not started:
        problem = f"status {finished.code}, {finished.exceeded or 'no'} limit reached: {finished.output[-500:]}"
        raise Fault(Reason.SANDBOX_UNAVAILABLE, f"Python did not start in the sandbox: {problem}")
    return replace(finished, output=output)
