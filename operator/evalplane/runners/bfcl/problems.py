"""Which of BFCL's problems a run takes, and how each is put to the model."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from bfcl_eval.constants.enums import ModelStyle
from bfcl_eval.constants.type_mappings import GORILLA_TO_OPENAPI
from bfcl_eval.model_handler.utils import convert_to_tool
from bfcl_eval.utils import add_language_specific_hint_to_function_doc, load_dataset_entry, load_ground_truth_entry

from evalplane.api.answers import Messages, Question
from evalplane.api.errors import suggest
from evalplane.api.generation import Generation
from evalplane.runners.bfcl.harness import VERSION
from evalplane.runners.contract import Description, Workspace
from evalplane.runners.episodes import chat_question
from evalplane.runners.flags import FlagParser
from evalplane.runners.subset import take_sample

ACCURACY = "accuracy"
REVISION = 1
"""Part of a benchmark's version. Raise it when a change in this package can change a prompt or a verdict."""


@dataclass(frozen=True)
class BfclProblem:
    id: str
    category: str
    entry: Mapping[str, Any]
    """As the authors' checkers take it."""
    truth: Any
    """None where any call, or none, is right."""
    position: int

    def tools(self, functions: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """In OpenAI's form, with the authors' note on the programming language."""
        entry = {"id": self.entry["id"], "function": deepcopy(functions)}
        (hinted,) = add_language_specific_hint_to_function_doc([entry])
        return list(convert_to_tool(hinted["function"], GORILLA_TO_OPENAPI, ModelStyle.OPENAI_COMPLETIONS))

    def opening(self, settings: Generation) -> Messages:
        """A system prompt goes before the problem's own, since most templates take only one."""
        messages = self.entry["question"][0]
        if not settings.system_prompt:
            return list(messages)
        own = [message["content"] for message in messages[:1] if message["role"] == "system"]
        return [{"role": "system", "content": "\n\n".join([settings.system_prompt, *own])}, *messages[len(own) :]]


class Selection:
    def __init__(self, workspace: Workspace, categories: Sequence[str]) -> None:
        spec = workspace.spec
        self.settings = Generation(max_tokens=8192).overridden_by(workspace.generation)
        self.repeats = self.settings.repeats or 1
        chosen = _chosen(spec.arguments, categories)
        whole = [(category, entry, truth) for category in chosen for entry, truth in _read(category)]
        problems = [
            BfclProblem(f"{spec.suites[0]}/{entry['id']}", category, entry, truth, position)
            for position, (category, entry, truth) in enumerate(whole)
        ]
        self.problems = take_sample(problems[: spec.limit], spec.sample, lambda problem: problem.id)
        self._available = len(problems)
        self.description = Description(
            harness=f"bfcl-eval {VERSION}",
            definition={"categories": chosen, "revision": REVISION},
            total=len(self.problems) * self.repeats,
            metric_keys=[ACCURACY],
            seeds={"generation": self.settings.seed or 0},
            limit=spec.limit if len(self.problems) < len(problems) else None,
            sample=spec.sample and len(self.problems),
            available=len(problems),
            repeats=self.repeats,
            streams=True,
            mean_keys=[ACCURACY],
        )

    def first_questions(self) -> list[tuple[BfclProblem, Question]]:
        asked = []
        for problem in self.problems:
            opening, tools = problem.opening(self.settings), problem.tools(problem.entry["function"])
            for repeat in range(self.repeats):
                question = chat_question(self.settings, opening, problem.id, repeat, tools=tools)
                asked.append((problem, replace(question, place=(problem.position, self._available))))
        return asked


def _chosen(arguments: Sequence[str], categories: Sequence[str]) -> list[str]:
    parser = FlagParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--categories", type=lambda text: [name.strip() for name in text.split(",")])
    named = parser.parse_args(arguments).categories or categories
    for name in set(named).difference(categories):
        parser.error(f"--categories: there is no category {name!r}.{suggest(name, categories, 16)}".rstrip("."))
    return [name for name in categories if name in named]


def _read(category: str) -> list[tuple[Any, Any]]:
    """Questions and answers pair by their order: a few of their ids differ."""
    entries = load_dataset_entry(category, include_language_specific_hint=False)
    if "relevance" in category:
        return [(entry, None) for entry in entries]
    return list(zip(entries, (row["ground_truth"] for row in load_ground_truth_entry(category)), strict=True))
