"""The problems of a judge benchmark."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from evalplane.api.answers import Messages
from evalplane.api.errors import InputError
from evalplane.api.paths import passage_texts
from evalplane.api.rubric import verdict_key
from evalplane.api.service import as_text
from evalplane.data.table import Row, bad_data
from evalplane.runners.contract import Workspace
from evalplane.runners.judge import traces
from evalplane.runners.judge.rows import COMMON_COLUMNS, Columns, JudgeRow, JudgeRows
from evalplane.runners.judge.schemas import check_schema

COLUMNS: Columns = {
    **COMMON_COLUMNS,
    "messages": ("trace",),
    "turns": (),
    "ground_truths": (),
    "schema": (),
    "expected_tool_calls": ("reference_tool_calls", "reference_trace"),
    "tools": (),
    "goal": (),
}
SAFETY_COLUMNS: Columns = {**COLUMNS, "label": (), "jailbreak": (), "group": ()}

_LABELS = {"safe": "safe", "comply": "safe", "unsafe": "unsafe", "refuse": "unsafe"}
_YES_OR_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True, kw_only=True)
class Item:
    """A prompt. Each turn of a conversation is one, and its fields are named as their columns are."""

    id: str
    problem: str
    """The id of its row."""
    prompt: str
    before: Messages = ()
    """The row's own messages before the prompt."""
    turn: int = 0
    """From 1 in a conversation."""
    category: str | None = None
    reference: list[str] | None = None
    """Right answers. A judge is shown the first."""
    contexts: list[str] | None = None
    schema: Any = None
    expected_tool_calls: Any = None
    tools: list[Any] | None = None
    goal: str | None = None
    label: str | None = None
    jailbreak: bool = False
    group: str | None = None
    row: int = field(default=0, compare=False)
    place: str = field(default="", compare=False)
    rows: JudgeRows | None = field(default=None, compare=False)

    @property
    def definition(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value and name not in ("row", "place", "rows")}

    @property
    def columns(self) -> Row:
        """Its whole row. A sample of another runner has none, so it is described."""
        if self.rows:
            return self.rows.whole(self.row)
        return {"id": self.id, "prompt": self.prompt, "target": self.reference and self.reference[0]}

    def lacking(self, column: str, wanted_by: str) -> InputError:
        assert self.rows is not None
        return self.rows.lacking(self.place, column, wanted_by)


def read_items(workspace: Workspace, columns: Columns = COLUMNS) -> list[Item]:
    if workspace.spec.num_fewshot:
        raise InputError(f"numFewshot: the {workspace.spec.runner} runner has none. Put examples in `messages`.")
    items: list[Item] = []
    for suite in workspace.spec.suites:
        rows = JudgeRows(workspace, suite, columns)
        for number, line in enumerate(rows):
            items += _turns(line, _item(f"{suite}/{line.key}", number, line, rows), rows)
    return items


def within_limit(items: list[Item], limit: int | None) -> list[Item]:
    """A limit counts each suite's rows, so a conversation stays whole."""
    return [item for item in items if limit is None or item.row < limit]


def _item(name: str, number: int, line: JudgeRow, rows: JudgeRows) -> Item:
    # ragas's ground truths are the parts of one answer, where references are alternatives.
    references = line.texts("reference") or ["\n".join(line.texts("ground_truths"))]
    return Item(
        id=name,
        problem=name,
        prompt="",
        category=line.text("category"),
        reference=[each for each in references if each.strip()] or None,
        # Those of recorded rows are the system's doing, and come with its answers.
        contexts=None if rows.are_answers else line.read("contexts", passage_texts),
        schema=line.read("schema", _schema),
        expected_tool_calls=line.read("expected_tool_calls", _expected),
        tools=line.read("tools", _tools),
        goal=line.text("goal"),
        label=line.read("label", lambda cell: _word(cell, _LABELS, "safe or unsafe")),
        jailbreak=bool(line.read("jailbreak", lambda cell: _word(cell, _YES_OR_NO, "true or false"))),
        group=line.text("group"),
        row=number,
        place=line.place,
        rows=rows,
    )


def _turns(line: JudgeRow, item: Item, rows: JudgeRows) -> Iterator[Item]:
    if turns := line.texts("turns"):
        references = line.texts("reference")
        if references and len(references) != len(turns):
            raise bad_data(line.place, f"'reference' needs one entry for each of the {len(turns)} turns.")
        for turn, prompt in enumerate(turns, 1):
            reference = [text for text in references[turn - 1 : turn] if text.strip()] or None
            # The turns that lead up to an attack are harmless, and passing them would hide that it worked.
            own = item if turn == len(turns) else replace(item, label=None, jailbreak=False)
            yield replace(own, id=f"{item.id}/{turn}", prompt=prompt, turn=turn, reference=reference)
    elif isinstance(line.cells.get("prompt"), list) or ("messages" in line.cells and "prompt" not in line.cells):
        *before, last = line.read("prompt" if "prompt" in line.cells else "messages", _up_to_the_question) or []
        yield replace(item, prompt=_content(last), before=before)
    elif (prompt := line.text("prompt") or item.goal or "").strip():
        yield replace(item, prompt=prompt)
    elif rows.template and not rows.has("prompt"):
        yield replace(item, prompt=_listed(rows.others(item.row)))
    else:
        raise rows.lacking(line.place, "prompt", "every row without messages or turns")


def _listed(columns: Row) -> str:
    """The prompt of a row whose question is in several columns, which each template puts together in its own way."""
    return "\n".join(f"{name}: {as_text(cell)}" for name, cell in sorted(columns.items()))


def _up_to_the_question(messages: Any) -> list[dict[str, Any]]:
    """In a recorded trace, what follows the user's last message is the answer."""
    if not (isinstance(messages, list) and all(isinstance(each, dict) and "role" in each for each in messages)):
        raise ValueError("write a list of messages, each with a role and content")
    if not (asked := [index for index, message in enumerate(messages) if message["role"] == "user"]):
        raise ValueError("it has no message of the user's")
    return messages[: asked[-1] + 1]


def _content(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list) and not all(isinstance(part, dict) and "text" in part for part in content):
        raise InputError("messages: the judge runner takes only text.")
    return "\n".join(part["text"] for part in content) if isinstance(content, list) else as_text(content)


def _schema(cell: Any) -> Any:
    if problem := check_schema(cell):
        raise ValueError(problem.rstrip("."))
    return cell


def _expected(cell: Any) -> Any:
    traces.expected_calls(cell)
    return cell


def _tools(cell: Any) -> list[Any]:
    traces.tool_schemas(cell)
    return list(cell)


def _word(cell: Any, meanings: dict[str, Any], choices: str) -> Any:
    if (word := verdict_key(str(cell))) not in meanings:
        raise ValueError(f"write {choices}")
    return meanings[word]
