"""Several requests of a user, whose calls change simulated back ends. Their state is checked after each turn."""

import asyncio
import importlib
import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import bfcl_eval
from bfcl_eval.constants.default_prompts import DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC, MAXIMUM_STEP_LIMIT
from bfcl_eval.constants.executable_backend_config import CLASS_FILE_PATH_MAPPING
from bfcl_eval.model_handler.utils import convert_to_function_call

from evalplane.api.answers import Answer, Question, Reply
from evalplane.api.samples import Sample
from evalplane.runners.bfcl import back_ends
from evalplane.runners.bfcl.problems import ACCURACY, BfclProblem, Selection
from evalplane.runners.contract import Model, Score, Workspace
from evalplane.runners.episodes import Episode, as_tools, side_by_side
from evalplane.runners.judge.traces import tool_calls
from evalplane.runners.sandbox import Limits, Sandbox, usable_cores
from evalplane.runners.sandbox.scripts import run_script
from evalplane.runners.subset import in_random_order

_CATEGORIES = ("multi_turn_base", "multi_turn_miss_func", "multi_turn_miss_param", "multi_turn_long_context")
_LIMITS = Limits(seconds=10, output=16 << 20)
_LIBRARIES = Path(bfcl_eval.__file__).parents[1]
_NO_CALL = "?"
"""Stands in for a call whose names would be read as code. The back ends answer it with a syntax error."""

Turns = list[list[list[str]]]
"""The calls of each step of each turn, as Python."""


class _BackEndsStoppedError(Exception):
    """The model's calls ran into a limit of the sandbox, or ended the process."""


class MultiTurn:
    def __init__(self, workspace: Workspace) -> None:
        self._sandbox = Sandbox.for_workspace(workspace)
        self._selection = Selection(workspace, _CATEGORIES)
        self._recorded = bool(workspace.model and workspace.model.recorded)
        self._values: list[float] = []
        asked_singly = [] if self._recorded else [problem.id for problem in self._selection.problems]
        self.description = replace(self._selection.description, problems=asked_singly)
        # So a missing library costs no model call, and the sandbox, which cannot write bytecode, finds it compiled.
        for name in {name for problem in self._selection.problems for name in problem.entry["involved_classes"]}:
            importlib.import_module(CLASS_FILE_PATH_MAPPING[name])

    def samples(self, model: Model) -> Iterator[Sample] | AsyncIterator[Sample]:
        return self._recorded_samples(model) if self._recorded else self._live_samples(model)

    def scores(self) -> Mapping[str, Score]:
        return {ACCURACY: Score(fmean(self._values))}

    def _recorded_samples(self, model: Model) -> Iterator[Sample]:
        def scored(attempt: tuple[BfclProblem, Question, Reply]) -> Sample:
            problem, question, reply = attempt
            known = {"id": problem.id, "repeat": question.repeat, "prompt": question.request.prompt}
            said = {"answer": reply.text, "trace": reply.trace} if isinstance(reply, Answer) else {}
            return self._scored(problem, Sample.of([reply], None, **known, **said))

        asked = self._selection.first_questions()
        replies = model.ask([question for _, question in asked])
        with self._sandbox as sandbox:
            yield from sandbox.map(scored, ((*asked[position], reply) for position, reply in replies))

    async def _live_samples(self, model: Model) -> AsyncIterator[Sample]:
        async def play(problem: BfclProblem, repeat: int) -> Sample:
            settings = self._selection.settings
            episode = Episode(model, settings, problem.id, repeat, problem.opening(settings))
            async with model.hold():
                limit = await self._converse(problem, episode)
            return await asyncio.to_thread(self._scored, problem, episode.sample(limit_reached=limit))

        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(usable_cores(), "sandbox"))
        problems = {problem.id: problem for problem in self._selection.problems}
        order = in_random_order(problems, self._selection.settings.seed or 0)
        episodes = (partial(play, problems[id], repeat) for id in order for repeat in range(self._selection.repeats))
        with self._sandbox:
            async for sample in side_by_side(episodes):
                yield sample

    async def _converse(self, problem: BfclProblem, episode: Episode) -> str | None:
        """Ask each turn until the model stops calling. Returns the limit that ended the episode, if one did."""
        functions, withheld = list(problem.entry["function"]), problem.entry.get("missed_function", {})
        for turn, messages in enumerate(problem.entry["question"]):
            if str(turn) in withheld:
                functions += withheld[str(turn)]
                messages = [{"role": "user", "content": DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC}]
            episode.tools = as_tools(problem.tools(functions))
            for message in messages if turn else ():
                episode.add(message)
            for _ in range(MAXIMUM_STEP_LIMIT + 1):  # As the authors count.
                if not isinstance(reply := await episode.step(), Answer):
                    return None
                if not _calls(reply.traced):
                    if reply.tool_calls:  # A server would refuse a history with arguments that are not JSON.
                        episode.messages[-1] = {"role": "assistant", "content": _as_text(reply)}
                    break
                try:
                    results = await asyncio.to_thread(self._run, problem, _turns(episode.trace), None)
                except _BackEndsStoppedError:
                    return "sandbox"
                for call, result in zip(reply.tool_calls or (), results, strict=True):
                    episode.add_result(call, result)
            else:
                return "steps"
        return None

    def _scored(self, problem: BfclProblem, sample: Sample) -> Sample:
        sample.category, sample.target = problem.category, json.dumps(problem.truth, ensure_ascii=False)
        if sample.error:
            return sample
        turns = _turns(sample.trace or [])
        if sample.limit_reached == "sandbox":
            sample.failure = "resource_limit"
        elif len(turns) != len(problem.truth):
            sample.failure, sample.log = "multi_turn:force_terminated", f"{len(turns)} of {len(problem.truth)} turns"
        else:
            try:
                sample.failure, sample.log = self._run(problem, turns, problem.truth)
            except _BackEndsStoppedError:
                sample.failure = "resource_limit"
        sample.scores = {ACCURACY: float(sample.failure is None)}
        self._values.append(sample.scores[ACCURACY])
        return sample

    def _run(self, problem: BfclProblem, turns: Turns, truth: Any) -> Any:
        """Each run starts from the first call. The back ends are deterministic, so no process outlives a step."""
        entry = {name: problem.entry[name] for name in ("id", "initial_config", "involved_classes")}
        episode = json.dumps({"entry": entry, "category": problem.category, "turns": turns, "truth": truth})
        script, env = Path(back_ends.__file__).resolve(), {"PYTHONPATH": str(_LIBRARIES)}
        finished = run_script(
            self._sandbox, ["-P", script], {"episode.json": episode}, _LIMITS, read=[script, _LIBRARIES], env=env
        )
        if finished.code or finished.exceeded:
            raise _BackEndsStoppedError
        return json.loads(finished.output.rstrip().rpartition("\n")[2])


def _turns(trace: Sequence[Mapping[str, Any]]) -> Turns:
    """A user's message starts the next turn, unless the trace is only repeating the prompt."""
    turns: Turns = []
    for message in trace:
        if message["role"] == ("user" if turns else "assistant"):
            turns.append([])
        if calls := _calls(message):
            turns[-1].append(calls)
    return turns


def _calls(message: Mapping[str, Any]) -> list[str]:
    """As the authors have it, a step with any arguments that are no JSON object has no calls."""
    calls = tool_calls([message])
    if any(call.arguments is None for call in calls):
        return []
    return [
        convert_to_function_call({call.name: call.arguments})[0]
        if all(map(str.isidentifier, [call.name, *(call.arguments or ())]))
        else _NO_CALL
        for call in calls
    ]


def _as_text(reply: Answer) -> str:
    calls = (f"{call['function']['name']}({call['function']['arguments']})" for call in reply.tool_calls or ())
    return "\n".join([reply.final_text, *calls]).strip()
