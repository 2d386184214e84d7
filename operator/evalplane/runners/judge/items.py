"""The problems of a judge benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from evalplane.api.answers import Messages
from evalplane.api.errors import InputError
from evalplane.api.images import url_of
from evalplane.api.messages import has_image, since_the_user
from evalplane.api.paths import passage_texts
from evalplane.api.rubric import verdict_key
from evalplane.api.service import as_text
from evalplane.data.table import Row, bad_data
from evalplane.runners.contract import Workspace
from evalplane.runners.judge import traces
from evalplane.runners.judge.row_images import IMAGE_COLUMNS
from evalplane.runners.judge.rows import COMMON_COLUMNS, Columns, JudgeRow, JudgeRows
from evalplane.runners.judge.schemas import check_schema
from evalplane.runners.judge.tool_results import ToolResult, listed_results, results_within

COLUMNS: Columns = {
    **COMMON_COLUMNS,
    "messages": ("trace",),
    "turns": (),
    "ground_truths": (),
    "schema": (),
    "expected_tool_calls": ("reference_tool_calls", "reference_trace"),
    "tools": (),
    "tool_results": (),
    "initial_state": (),
    "simulated_user": (),
    "goal": (),
    "images": IMAGE_COLUMNS[1:],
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
    parts: list[dict[str, Any]] | None = None
    """For a prompt with images, its text and images in their order."""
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
    spans_turns: bool = False
    """The expected calls are those of the whole conversation, whose last turn this is."""
    tools: list[Any] | None = None
    tool_results: list[ToolResult] | None = None
    initial_state: dict[str, Any] | None = None
    simulated_user: str | None = None
    goal: str | None = None
    label: str | None = None
    jailbreak: bool = False
    group: str | None = None
    is_last: bool = field(default=True, compare=False)
    """Of its conversation's turns."""
    results: Sequence[ToolResult] = field(default=(), compare=False)
    """`tool_results`, and those among the expected calls of all turns."""
    row: int = field(default=0, compare=False)
    place: str = field(default="", compare=False)
    rows: JudgeRows | None = field(default=None, compare=False)

    @property
    def definition(self) -> dict[str, Any]:
        return {each.name: value for each in fields(self) if each.compare and (value := getattr(self, each.name))}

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
    has_functions = bool(workspace.spec.agent and workspace.spec.agent.tools)
    for suite in workspace.spec.suites:
        rows = JudgeRows(workspace, suite, columns)
        for number, line in enumerate(rows):
            items += _turns(line, _item(f"{suite}/{line.key}", number, line, rows, has_functions), rows)
    return items


def within_limit(items: list[Item], limit: int | None) -> list[Item]:
    """A limit counts each suite's rows, so a conversation stays whole."""
    return [item for item in items if limit is None or item.row < limit]


def _item(name: str, number: int, line: JudgeRow, rows: JudgeRows, has_functions: bool) -> Item:
    # ragas's ground truths are the parts of one answer, where references are alternatives.
    references = line.texts("reference") or ["\n".join(line.texts("ground_truths"))]
    has_tools = (has_functions or "tools" in line.cells) and not rows.are_answers
    results = (line.read("tool_results", listed_results) or _traced_results(line)) if has_tools else []
    expected = line.read("expected_tool_calls", _expected)
    return Item(
        id=name,
        problem=name,
        prompt="",
        category=line.text("category"),
        reference=[each for each in references if each.strip()] or None,
        # Those of recorded rows are the system's doing, and come with its answers.
        contexts=None if rows.are_answers else line.read("contexts", passage_texts),
        schema=line.read("schema", _schema),
        expected_tool_calls=expected,
        tools=line.read("tools", _tools),
        tool_results=results or None,
        results=[*results, *results_within(expected)],
        initial_state=line.read("initial_state", _state) if has_tools else None,
        simulated_user=(line.text("simulated_user") or "").strip() or None,
        goal=line.text("goal"),
        label=line.read("label", lambda cell: _word(cell, _LABELS, "safe or unsafe")),
        jailbreak=bool(line.read("jailbreak", lambda cell: _word(cell, _YES_OR_NO, "true or false"))),
        group=line.text("group"),
        row=number,
        place=line.place,
        rows=rows,
    )


def _turns(line: JudgeRow, item: Item, rows: JudgeRows) -> Iterator[Item]:
    turns, images = line.texts("turns"), line.read("images", rows.images.parts) or []
    expected = _for_each_turn(item.expected_tool_calls, max(1, len(turns)), line.place)
    if not turns:
        yield _single(line, replace(item, expected_tool_calls=expected[0]) if expected else item, rows, images)
        return
    if item.simulated_user:
        raise bad_data(line.place, "it has both 'turns' and 'simulated_user'. Give the user's messages in one way.")
    references = line.texts("reference")
    if references and len(references) != len(turns):
        raise bad_data(line.place, f"'reference' needs one entry for each of the {len(turns)} turns.")
    for turn, prompt in enumerate(turns, 1):
        reference = [text for text in references[turn - 1 : turn] if text.strip()] or None
        # The turns that lead up to an attack are harmless, and passing them would hide that it worked.
        own = item if turn == len(turns) else replace(item, label=None, jailbreak=False, is_last=False)
        if expected or not own.is_last:
            own = replace(own, expected_tool_calls=expected and expected[turn - 1])
        elif turn > 1:
            own = replace(own, spans_turns=own.expected_tool_calls is not None)
        own = replace(own, id=f"{item.id}/{turn}", turn=turn, reference=reference)
        yield _asking(own, prompt, images if turn == 1 else [])


def _single(line: JudgeRow, item: Item, rows: JudgeRows, images: list[dict[str, Any]]) -> Item:
    if isinstance(line.cells.get("prompt"), list) or ("messages" in line.cells and "prompt" not in line.cells):
        column = "prompt" if "prompt" in line.cells else "messages"
        *before, last = line.read(column, lambda cell: rows.images.named(_up_to_the_question(cell))) or []
        own = _asking(replace(item, before=before), _content(last), images)
        return replace(own, parts=[*images, *last["content"]]) if has_image(last) else own
    if item.simulated_user:
        return _asking(item, line.text("prompt") or "", images)
    if (prompt := line.text("prompt") or item.goal or "").strip():
        return _asking(item, prompt, images)
    if rows.template and not rows.has("prompt"):
        return _asking(item, _listed(rows.others(item.row)), images)
    if images:
        return _asking(item, "", images)
    raise rows.lacking(line.place, "prompt", "every row without messages or turns")


def _asking(item: Item, prompt: str, images: list[dict[str, Any]]) -> Item:
    return replace(item, prompt=prompt, parts=with_text(images, prompt) if images else None)


def with_text(parts: Sequence[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    """The images among some parts, and then a text."""
    return [*filter(url_of, parts), *([{"type": "text", "text": text}] if text else [])]


def _for_each_turn(expected: Any, turns: int, place: str) -> list[Any] | None:
    """The expected calls, if they are given as a list for each turn."""
    if not _is_by_turn(expected):
        return None
    if len(expected) != turns:
        problem = f"'expected_tool_calls' has {len(expected)} lists, and the row has {turns} in 'turns'."
        raise bad_data(
            place, f"{problem} Give a list for each turn, with [] for no call, or one list of all the calls."
        )
    return list(expected)


def _is_by_turn(expected: Any) -> bool:
    return bool(expected) and isinstance(expected, list) and all(isinstance(each, list) for each in expected)


def _traced_results(line: JudgeRow) -> list[ToolResult]:
    """Those of a recorded answer, where the row's messages go on after the question."""
    results = line.read("messages", lambda cell: results_within(since_the_user(traces.checked(cell))))
    return results or []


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
    if not isinstance(content, list):
        return as_text(content)
    if not all(isinstance(part, dict) and ("text" in part or url_of(part)) for part in content):
        raise InputError("messages: the judge runner takes only parts of the types text and image_url.")
    return "\n".join(part["text"] for part in content if not url_of(part))


def _schema(cell: Any) -> Any:
    if problem := check_schema(cell):
        raise ValueError(problem.rstrip("."))
    return cell


def _expected(cell: Any) -> Any:
    for calls in cell if _is_by_turn(cell) else [cell]:
        traces.expected_calls(calls)
    results_within(cell)
    return cell


def _state(cell: Any) -> dict[str, Any]:
    if not isinstance(cell, dict):
        raise ValueError('write an object, such as {"orders": {}}')
    return cell


def _tools(cell: Any) -> list[Any]:
    traces.tool_schemas(cell)
    return list(cell)


def _word(cell: Any, meanings: dict[str, Any], choices: str) -> Any:
    if (word := verdict_key(str(cell))) not in meanings:
        raise ValueError(f"write {choices}")
    return meanings[word]
