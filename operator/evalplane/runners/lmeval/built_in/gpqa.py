"""GPQA Diamond, asked as OpenAI's simple-evals asks it."""

import re
from collections.abc import Callable

from evalplane.api.base import digest
from evalplane.data.table import Row
from evalplane.data.upstream import GPQA, UpstreamReader
from evalplane.runners.contract import Workspace
from evalplane.runners.lmeval.built_in.config import accuracy, filters, task

DATA = "evalplane/gpqa"
_RIGHT = "Correct Answer"
_CHOICES = (_RIGHT, "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3")
_INSTRUCTION = (
    "Answer the following multiple choice question. The last line of your response should be of the following format: "
    "'Answer: $LETTER' (without quotes) where LETTER is one of ABCD. Think step by step before answering."
)
_AS_ASKED = re.compile(r"(?i:answer)[ \t]*:[ \t]*\$?([A-D])\b")
_DECORATED = re.compile(r"(?:(?i:answer)[* \t]*(?::|is\b:?)|\\boxed)(?:[\s*$({]|\\text(?:bf)?)*([A-D])\b")


def reader(workspace: Workspace) -> Callable[[str, str], list[Row]]:
    def read(subset: str, split: str) -> list[Row]:
        rows = UpstreamReader.of(GPQA, workspace).rows(subset, split)
        return [{"id": row["Record ID"]} | {name: row[name] for name in ("Question", *_CHOICES)} for row in rows]

    return read


def _order(doc: Row) -> dict[str, str]:
    """Each letter's column. The order follows from the question alone, so every model sees the same one."""
    return dict(zip("ABCD", sorted(_CHOICES, key=lambda name: digest([doc["Question"], name])), strict=True))


def _prompt(doc: Row) -> str:
    choices = "\n".join(f"{letter}) {str(doc[name]).strip()}" for letter, name in _order(doc).items())
    return f"{_INSTRUCTION}\n\n{doc['Question'].strip()}\n\n{choices}"


def _target(doc: Row) -> str:
    return next(letter for letter, name in _order(doc).items() if name == _RIGHT)


def as_asked(reply: str, doc: Row) -> str | None:
    return found[1] if (found := _AS_ASKED.search(reply)) else None


def lenient(reply: str, doc: Row) -> str | None:
    """The last answer that is stated, also in bold, in brackets or in a box."""
    return next(reversed(_DECORATED.findall(reply)), None)


CONFIGS = [
    task(
        "gpqa-diamond",
        DATA,
        "accuracy",
        version=1,
        dataset_name="diamond",
        num_fewshot=0,
        doc_to_text=_prompt,
        doc_to_target=_target,
        filter_list=filters(strict=as_asked, lenient=lenient),
        process_results=accuracy(_target),
    )
]
