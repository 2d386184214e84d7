"""Builds each document's prompt with the task's own code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval.api.task import ConfigurableTask

from evalplane.api.errors import InputError
from evalplane.data.table import Row, bad_data
from evalplane.runners.lmeval.definition import row_digest
from evalplane.runners.lmeval.options import Options
from evalplane.runners.lmeval.suites import explained
from evalplane.runners.lmeval.task_data import Rows

_KEY_COLUMNS = ("id", "task_id", "unique_id", "key")


@dataclass(frozen=True, slots=True)
class Problem:
    task: Any
    index: int
    """Its place among the task's documents."""
    id: str
    doc: Row
    kind: str
    """lm-eval's request type."""
    arguments: tuple[tuple[Any, ...], ...]
    """Those of each of lm-eval's requests for this document."""
    row_digest: str | None = None

    @property
    def generates(self) -> bool:
        return self.kind == "generate_until"


def build_problems(task: Any, docs: Sequence[Row], options: Options) -> list[Problem]:
    """The problems within the limit. They are built in order, since one random stream picks all their examples."""
    name, limit = task.task_name, options.limit or len(docs)
    count = math.ceil(len(docs) * limit) if limit < 1 else int(limit)
    _check_examples(task)
    chat = {"apply_chat_template": options.chat, "chat_template": _as_messages if options.chat else None}
    problems: list[Problem] = []
    for index, (key, doc) in enumerate(zip(_keys(docs), docs[:count], strict=False)):
        place = docs.place(index) if isinstance(docs, Rows) else None
        with explained(place or f"{name}, document {index}"):
            context = task.fewshot_context(
                doc,
                num_fewshot=task.config.num_fewshot,
                system_instruction=options.system_prompt,
                fewshot_as_multiturn=options.chat and options.flags.get("fewshot_as_multiturn", True),
                gen_prefix=task.doc_to_prefix(doc),
                **chat,
            )
            built = task.construct_requests(doc=doc, ctx=context, metadata=(name, index, task.config.repeats), **chat)
            requests = sorted(built, key=lambda request: request.idx) if isinstance(built, list) else [built]
            if place:
                _check_target(task, doc, place)
        if len({request.request_type for request in requests}) != 1:
            raise InputError(f"{name}, document {index}: it needs requests of exactly one type.")
        arguments = tuple(request.args for request in requests)
        # Each request has its own copy of the generation settings, and one will do.
        if problems and requests[0].request_type == "generate_until":
            shared = problems[-1].arguments[0][1]
            arguments = tuple((prompt, shared if own == shared else own) for prompt, own in arguments)
        kind = requests[0].request_type
        problems.append(Problem(task, index, f"{name}/{key}", doc, kind, arguments, row_digest(task, doc, index)))
    return problems


def _as_messages(messages: list[dict[str, str]], add_generation_prompt: bool = True) -> list[dict[str, str]]:
    """The model's server applies the chat template."""
    return messages


def _keys(docs: Sequence[Row]) -> list[str]:
    """The documents' own keys if they tell all apart, and otherwise their positions."""
    for column in _KEY_COLUMNS:
        keys = [str(doc[column]) for doc in docs if isinstance(doc.get(column), str | int)]
        if len(set(keys)) == len(docs):
            return keys
    return [str(index) for index in range(len(docs))]


def _check_examples(task: Any) -> None:
    wanted = task.config.num_fewshot
    if type(task) is ConfigurableTask and wanted > (held := len(task.sampler.df if hasattr(task, "sampler") else ())):
        raise InputError(f"{task.task_name}: numFewshot is {wanted}, and the task has {held} examples to draw on.")


def _check_target(task: Any, doc: Row, place: str) -> None:
    """lm-eval marks every answer wrong when the right one is not among the choices."""
    if task.OUTPUT_TYPE != "multiple_choice" or task.config.process_results or task.multiple_input:
        return
    choices, target = task.doc_to_choice(doc), task.doc_to_target(doc)
    if not all(isinstance(choice, str) and choice for choice in choices):
        raise bad_data(place, "each choice must be text, and none may be empty.")
    for right in target if isinstance(target, list) else [target]:
        if right not in (range(len(choices)) if isinstance(right, int) else choices):
            raise bad_data(place, f"the answer {right!r} is neither one of {choices} nor a position in them, from 0.")
