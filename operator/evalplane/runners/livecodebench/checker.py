"""Finds the program in a reply, and runs each test as a process of its own.

The authors' checker runs a program inside its own process, with a stand-in for stdin that fails some right ones.
"""

import json
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

from evalplane.runners.livecodebench.problems import Test
from evalplane.runners.sandbox import Limits, Sandbox
from evalplane.runners.sandbox.scripts import run_script

_MEMORY = 4 << 30
_SHOWN = 300

# The expected output stays outside the sandbox. The imports are those that the authors put before each program.
_DRIVER = """
def main():
    import json, os, sys

    modules = "string re datetime collections heapq bisect copy math random statistics itertools functools operator"
    modules = [*modules.split(), "io", "sys", "json"]
    names = vars(sys.modules["__main__"])
    del names["main"]
    for module in (*modules, "builtins", "typing"):
        exec(f"from {module} import *", names)
    exec(f"import {', '.join(modules)}", names)
    sys.setrecursionlimit(50000)
    sys.set_int_max_str_digits(50000)
    names["random"].seed(0)
    with open("program.py", encoding="utf-8") as file:
        source = file.read()
    method, report, nowhere = sys.argv.pop(), os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(os.open("input.txt", os.O_RDONLY), 0)
    arguments = [json.loads(line) for line in sys.stdin.read().split("\\n")] if method else None
    os.write(report, b"started\\n")
    for descriptor in (1, 2) if method else (2,):
        os.dup2(nowhere, descriptor)
    try:
        if method:
            names["__name__"] = "solution"
        exec(compile(source, "program.py", "exec"), names)
        if method:
            function = getattr(names["Solution"](), method) if "Solution" in names else names[method]
            with open(report, "w", closefd=False) as file:
                json.dump(function(*arguments), file, default=lambda array: array.tolist())
    except SystemExit:
        pass
    except BaseException as error:
        os.write(report, f"\\n{type(error).__name__}: {error}"[:300].encode(errors="replace"))
        os._exit(1)

main()
"""


def extract(text: str) -> str:
    """What stands between the last two lines that hold a fence."""
    lines = text.split("\n")
    fences = [number for number, line in enumerate(lines) if "```" in line]
    return "\n".join(lines[fences[-2] + 1 : fences[-1]]) if len(fences) > 1 else ""


def first_failure(
    program: str, tests: Sequence[Test], method: str | None, sandbox: Sandbox, seconds: int
) -> tuple[str, str] | None:
    """Its kind, and what went wrong."""
    for number, test in enumerate(tests, 1):
        limits = Limits(seconds=seconds, memory=_MEMORY, output=(1 << 20) + 4 * len(test.output))
        files = {"program.py": program, "input.txt": test.input}
        finished = run_script(sandbox, ["-c", _DRIVER, method or ""], files, limits)
        which = f"Test {number} of {len(tests)}"
        if finished.exceeded:
            return "timeout" if finished.timed_out else "resource_limit", f"{which}: the limit on {finished.exceeded}"
        if finished.code:
            return "runtime_error", f"{which}: status {finished.code}: {finished.output[-_SHOWN:].strip()}"
        if not (_same_value if method else _same_lines)(finished.output, test.output):
            return "wrong_answer", f"{which}: expected {test.output[:_SHOWN]!r}, and got {finished.output[:_SHOWN]!r}"
    return None


def _same_value(output: str, expected: str) -> bool:
    try:
        return bool(json.loads(output) == json.loads(expected))
    except (ValueError, RecursionError):
        return False


def _same_lines(output: str, expected: str) -> bool:
    ours, theirs = ([line.strip() for line in text.strip().split("\n")] for text in (output, expected))
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _same_line(line: str, expected: str) -> bool:
    """Numbers are compared as exact decimals, with no tolerance."""
    try:
        return line == expected or list(map(Decimal, line.split())) == list(map(Decimal, expected.split()))
    except InvalidOperation:
        return False
