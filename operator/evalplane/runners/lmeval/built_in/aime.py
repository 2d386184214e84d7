"""AIME, with the answer found as OpenAI's gpt-oss evaluation finds it."""

import re
from collections.abc import Callable

from evalplane.data.table import Row
from evalplane.data.upstream import AIME, UpstreamReader
from evalplane.runners.contract import Workspace
from evalplane.runners.lmeval.built_in.config import accuracy, filters, task

DATA = "evalplane/aime"
_BOX = re.compile(r"(?:boxed|framebox)\{([^}]*)\}")


def reader(workspace: Workspace) -> Callable[[str, str], list[Row]]:
    return UpstreamReader.of(AIME, workspace).rows


def boxed_integer(reply: str, doc: Row) -> str | None:
    """The last box, after its last comma. With no box, the last run of digits."""
    boxes = [box.rpartition(",")[2] for box in _BOX.findall(reply) if box]
    try:
        return str(int((boxes or re.findall(r"\d+", reply))[-1]))
    except (IndexError, ValueError):
        return None


def _target(doc: Row) -> str:
    return str(int(doc["answer"]))


CONFIGS = [
    task(
        f"aime-20{year}",
        DATA,
        "accuracy",
        version=1,
        dataset_name=f"aime{year}",
        num_fewshot=0,
        doc_to_text="prompt",
        doc_to_target=_target,
        filter_list=filters(boxed=boxed_integer),
        process_results=accuracy(_target),
    )
    for year in (24, 25)
]
