"""Answering a model's tool calls, from the row's own results or from Python functions.

What the model got wrong is told to it, and it may try again. What a function got wrong raises FunctionError.
"""

import asyncio
import copy
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from evalplane.api.agent import TOOL_TIMEOUT, AgentSettings
from evalplane.api.answers import Answer, Messages
from evalplane.api.base import digest, seconds
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import InputError, suggest
from evalplane.api.images import url_of
from evalplane.api.messages import Tool
from evalplane.api.scorers import IN_MEMORY, split_function
from evalplane.api.service import as_text
from evalplane.data.table import bad_data
from evalplane.runners.contract import Workspace
from evalplane.runners.episodes import EPISODES_AT_ONCE, as_tools
from evalplane.runners.functions import FunctionError, RemoteFunction, UserFunction, load_function, public_functions
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.schemas import schema_problem
from evalplane.runners.judge.tool_results import ResultLookup
from evalplane.runners.judge.traces import TracedCall, expected_calls


class Toolbox:
    """A benchmark's functions."""

    def __init__(self, workspace: Workspace, items: Sequence[Item]) -> None:
        spec, self._recall = workspace.spec, workspace.recall
        settings = spec.agent or AgentSettings()
        self._timeout = settings.tool_timeout or TOOL_TIMEOUT
        self._threads = ThreadPoolExecutor(EPISODES_AT_ONCE, "tool")
        scorers = {metric.python for metric in spec.metrics}
        self.functions = {
            name: function
            for each in settings.tools or ()
            for name, function in _load(each, workspace).items()
            if f"{each}:{name}" not in scorers  # The model must not be handed the function that scores it.
        }
        self.code = _code_digest(spec, settings.tools) if settings.tools else None
        try:
            lacks_tools = any(item.tools is None for item in items)
            self._described = [function.as_tool() for function in self.functions.values() if lacks_tools]
        except FunctionError as error:
            raise InputError(f"agent.tools: {error}") from None

    def offered(self, item: Item) -> list[Tool]:
        """The row's tools. A row that lists none gets all the functions."""
        return self._described if item.tools is None else as_tools(item.tools)

    def check_answerable(self, item: Item) -> None:
        """A misspelt function or result would make every call of its tool fail, and the model take the blame."""
        names, known = [tool["name"] for tool in self.offered(item)], {each.name for each in item.results}
        # A recorded trace may well show a call of a tool that there never was.
        listed = item.tool_results if item.rows and item.rows.has("tool_results") else None
        if name := next((each.name for each in listed or () if each.name not in names), None):
            raise bad_data(
                item.place, f"it has a result of {name!r}, which is none of its tools.{suggest(name, names)}"
            )
        if self.functions and (name := next((n for n in names if n not in known and n not in self.functions), None)):
            problem = f"its tool {name!r} has no function, and no result in tool_results."
            raise bad_data(item.place, problem + suggest(name, self.functions))

    def check_expected(self, item: Item) -> None:
        """No model that keeps to the schema could match "7" where it asks for a number."""
        declared = {tool["name"]: tool["parameters"].get("properties", {}) for tool in self.offered(item)}
        for call in expected_calls(item.expected_tool_calls):
            parts = declared.get(call.name, {}).items()
            types = {name: {"type": each["type"]} for name, each in parts if isinstance(each, dict) and "type" in each}
            if problem := schema_problem(call.arguments, {"properties": types}):
                fix = "Write the argument in the type that the tool declares."
                raise bad_data(item.place, f"the expected call to {call.name!r} does not fit it: {problem}. {fix}")

    async def run(self, call: TracedCall, context: Mapping[str, Any], place: object) -> dict[str, Any]:
        """What `UserFunction.use` returns. It is stored, so a function that reads the clock changes no later step."""

        async def obtain() -> Answer:
            work = partial(self.functions[call.name].use, call.arguments or {}, copy.deepcopy(context))
            try:
                outcome = await asyncio.wait_for(
                    asyncio.wrap_future(self._threads.submit(work)), seconds(self._timeout)
                )
            except TimeoutError:
                raise FunctionError(f"{call.name} did not return in {self._timeout} (agent.toolTimeout).") from None
            return Answer(text=json.dumps(outcome))

        stored = await (self._recall(digest([self.code, context, place]), obtain) if self._recall else obtain())
        return dict(json.loads(stored.text))


class EpisodeTools:
    """The tools of one episode, with its state."""

    def __init__(self, toolbox: Toolbox, item: Item, repeat: int) -> None:
        self.offered = toolbox.offered(item)
        self.state: dict[str, Any] = item.initial_state or {}
        self._toolbox, self._item, self._repeat = toolbox, item, repeat
        self._results = ResultLookup(item.results)
        self.can_answer = bool(item.results or toolbox.functions)

    async def answer(self, call: TracedCall, messages: Messages) -> Any:
        """The content of the tool's message. `messages` are all that came before it."""
        schemas = {tool["name"]: tool["parameters"] for tool in self.offered}
        if call.name not in schemas:
            return f"Error: there is no tool {call.name!r}. The tools are {', '.join(schemas)}."
        if call.arguments is None:
            return "Error: the arguments are not a JSON object."
        if found := self._results.take(call):
            return _content(found.result)
        if call.name not in self._toolbox.functions:
            return f"Error: {call.name} has no result for these arguments."
        schema = schemas[call.name]
        if problem := schema_problem(call.arguments, schema):
            return f"Error: {problem}."
        context = {"state": self.state, "row": self._item.columns, "declared": list(schema.get("properties", ()))}
        outcome = await self._toolbox.run(call, context, [self._item.problem, self._repeat, messages])
        self.state = outcome.get("state", self.state)
        return _content(outcome["result"])


def _content(result: Any) -> str | Sequence[Any]:
    """A list of a message's parts stays one, so that it can show images."""
    listed = result if isinstance(result, list) else [result]
    are_parts = all(isinstance(each, dict) and (url_of(each) or each.get("type") == "text") for each in listed)
    return listed if listed and are_parts else as_text(result)


def _code_digest(spec: BenchmarkSpec, tools: Sequence[str]) -> str:
    """Without the scorers' own files, so that a new scorer finds the stored results."""
    others = {split_function(metric.python)[0] for metric in spec.metrics if metric.python}
    others -= {reference.partition(":")[0] for reference in tools}
    files = {path: text for path, text in (spec.files or {}).items() if path.endswith(".py") and path not in others}
    return digest([tools, {path: text.replace("\r\n", "\n") for path, text in files.items()}])


def _load(reference: str, workspace: Workspace) -> dict[str, UserFunction]:
    if not workspace.spec.declares_code:
        fix = "If you trust it, set runsCode: true (runs_code in a pack)."
        raise InputError(f"agent.tools: {reference} is the benchmark's own Python. {fix}")
    file, name = (reference, "") if reference.endswith(".py") else split_function(reference)
    if file.startswith(IN_MEMORY):
        return {name: RemoteFunction(name)}
    if file not in (workspace.spec.files or {}):
        raise InputError(
            f"agent.tools: write FILE.py or FILE.py:FUNCTION, with a file of the benchmark's, not {reference!r}."
        )
    if not (names := [name] if name else public_functions(workspace.files / file)):
        raise InputError(f"agent.tools: {file} defines no function whose name starts with a letter.")
    return {each: load_function(workspace.files / file, each) for each in names}
