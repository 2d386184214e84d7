"""CVDP: rows that carry their own cocotb tests."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, model_validator

from evalplane.data import upstream
from evalplane.data.sources import read_source
from evalplane.data.table import RowTable, bad_data
from evalplane.runners.contract import Workspace
from evalplane.runners.rtl import compose, extraction
from evalplane.runners.rtl.pinned import read_pinned
from evalplane.runners.rtl.problem import Design, Problem, RtlSuite, SimulationResult
from evalplane.runners.rtl.rows import FileName, ProblemRow, checked
from evalplane.runners.rtl.simulator import Simulator

NAME = "cvdp"

_LAYOUT = (
    "You work in a hardware project. Its RTL is in rtl/, the code that verifies it in verif/, and its specifications "
    "and plans in docs/. Each file that you write belongs in one of these."
)
_TASKS = {
    "cid002": "Complete the RTL so that it meets the requirements.",
    "cid003": "Turn the specification into RTL.",
    "cid004": "Change the RTL so that it meets the requirements.",
    "cid005": "Turn the specification into RTL, instantiating the modules that exist.",
    "cid007": "Improve the RTL's lint results, power or performance, as asked.",
    "cid016": "Find the bug in the RTL and fix it.",
}
_NEEDS = {
    **dict.fromkeys(("cid006", "cid008"), "scoring by text similarity"),
    **dict.fromkeys(("cid009", "cid010"), "a judge"),
    **dict.fromkeys(("cid012", "cid013", "cid014"), "a commercial simulator"),
}
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? .*\n", re.MULTILINE)


class _Part(BaseModel):
    prompt: str = ""
    context: dict[FileName, str] = {}


class _Row(ProblemRow):
    categories: list[str] = Field(min_length=1)
    input: _Part
    output: _Part = _Part()
    harness: dict[FileName, str] = {}
    patch: dict[FileName, str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_one_shape(cls, row: dict[str, Any]) -> dict[str, Any]:
        """An agentic row has its input at the top, and no `files` around its harness."""
        harness = row.get("harness", {})
        flat = harness.get("files", harness) if isinstance(harness, dict) else harness
        return ({"input": row} if "prompt" in row else {}) | row | {"harness": flat}


@dataclass(frozen=True, kw_only=True)
class _Problem(Problem):
    context: Mapping[str, str]
    expected: Sequence[str]
    harness: Mapping[str, str]

    def extract(self, text: str) -> Design:
        if len(self.expected) == 1:
            return {self.expected[0]: extraction.first_block(text)}
        return extraction.named_files(text, self.expected)

    def check(self, design: Design, simulator: Simulator, seconds: float) -> SimulationResult:
        return compose.run_tests(self.harness, {**self.context, **design}, simulator, seconds)


def read(workspace: Workspace) -> RtlSuite:
    tools = [compose.cocotb_version()]
    data = workspace.spec.data
    table = read_source(data, workspace) if data else _examples(workspace)
    problems = [_problem(key, row) for key, row, _ in checked(table, _Row)]
    return RtlSuite(problems=problems, seconds=600, max_tokens=4096, icarus=13, tools=tools)


def _examples(workspace: Workspace) -> RowTable:
    table = RowTable(upstream.CVDP.name, "file")
    for number, (name, text) in enumerate(read_pinned(upstream.CVDP, workspace).items(), 1):
        try:
            table.add(json.loads(text), number)
        except ValueError:
            raise bad_data(name, "it is not in upstream's format. Copy it again.") from None
    # What can be scored comes first, so that a small limit leaves something.
    table.rows.sort(key=lambda row: row["categories"][0] in _NEEDS)
    return table


def _problem(key: str, row: _Row) -> _Problem:
    category, context = row.categories[0], row.input.context
    patched = {name: _patched(context.get(name, ""), patch) for name, patch in (row.patch or {}).items()}
    solution = row.output.context or patched
    is_solved = any((row.output.context or row.patch or {}).values())
    need = _NEEDS.get(category) or compose.lacks(row.harness) or (None if solution else "an agent to choose its files")
    shown = "".join(f"The file {name}:\n```\n{text}\n```\n\n" for name, text in context.items())
    return _Problem(
        key=key,
        category=category,
        system=f"{_LAYOUT}\n{_TASKS.get(category, 'Do as the request says.')} Reply with the code alone.",
        prompt=f"{shown}{row.input.prompt}\n\n{_form(list(solution))}\n",
        reference=solution if is_solved else None,
        obstacle=need and f"It needs {need}.",
        context=context,
        expected=list(solution),
        harness=row.harness,
    )


def _form(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"Your reply becomes the whole of {names[0]}, so write that file's text and no JSON."
    return f'Write all of {", ".join(names)}, as JSON of this form: {{"code": [{{"<name>": "<code>"}}]}}'


def _patched(original: str, patch: str) -> str:
    """Applies the hunks of a unified diff, which here come with no header. The reference's test shows a misfit."""
    old, position = original.splitlines(), 0
    new: list[str] = []
    parts = _HUNK.split(patch)[1:]
    for start, count, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        first = int(start) - (count != "0")
        new += old[position:first]
        new += [line[1:] for line in body.splitlines() if not line.startswith(("-", "\\"))]
        position = first + int(count or 1)
    return "\n".join([*new, *old[position:], ""])
