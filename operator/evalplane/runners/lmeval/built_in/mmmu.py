"""MMMU's validation set, scored by lm-eval's copy of the authors' parser, but without their guess."""

import ast
import io
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from string import ascii_uppercase
from types import SimpleNamespace
from typing import Any

import PIL.Image
from lm_eval.tasks.mmmu import utils as authors

from evalplane.api.answers import Prompt
from evalplane.api.errors import InputError
from evalplane.api.images import MAX_IMAGE_BYTES, Image
from evalplane.api.samples import NO_MATCH
from evalplane.data.cells import structured
from evalplane.data.sources import read_source
from evalplane.data.table import Row, bad_data
from evalplane.data.upstream import MMMU
from evalplane.runners.contract import Workspace
from evalplane.runners.lmeval.built_in.config import filters, task

log = logging.getLogger(__name__)

DATA = "evalplane/mmmu"
_MARK = re.compile(r"(<image [1-7]>)")
_IN_AN_OUTPUT_FILE = ("id", "question_type", "answer", "response")

# The parser draws a letter at random where it finds none.
authors.random = SimpleNamespace(choice=lambda _: None)


def reader(workspace: Workspace) -> Callable[[str, str], list[Row]]:
    if workspace.generation.chat is False:
        raise InputError("generation.chat: MMMU's prompts hold images, which only a chat takes. Turn it on.")
    return lambda *_: _from_output_file(workspace) or [_doc(row) for file in MMMU for row in file.rows(workspace)]


def _doc(row: Row) -> Row:
    try:
        files = {f"<image {n}>": cell["bytes"] for n in range(1, 8) if (cell := row.get(f"image_{n}"))}
        images = {mark: Image.of(_within_the_limit(content)).part for mark, content in files.items()}
    except (OSError, ValueError) as error:
        raise bad_data(f"mmmu, {row['id']}", f"an image cannot be sent: {error}.") from None
    # The hub has a list as its text.
    answer = ast.literal_eval(row["answer"]) if row["answer"].startswith("['") else row["answer"]
    return _known(row["id"], ast.literal_eval(row["options"]), answer) | {"question": row["question"], "images": images}


def _within_the_limit(content: bytes) -> bytes:
    """The data is pinned, so nobody else could scale an image down."""
    while len(content) > MAX_IMAGE_BYTES:
        picture = PIL.Image.open(io.BytesIO(content))
        picture.convert("RGBA" if picture.has_transparency_data else "RGB").reduce(2).save(file := io.BytesIO(), "PNG")
        content = file.getvalue()
    return content


def _known(key: str, options: Iterable[str], answer: str | list[str]) -> Row:
    subject = key.partition("_")[2].rpartition("_")[0]
    return {"id": key, "subject": subject, "question": "", "options": list(options), "answer": answer, "images": {}}


def _from_output_file(workspace: Workspace) -> list[Row]:
    """The authors' output.json has each problem's choices and key, which are all that scoring takes."""
    if not (recorded := workspace.model and workspace.model.recorded):
        return []
    table = read_source(recorded, workspace, _IN_AN_OUTPUT_FILE)
    if not {*_IN_AN_OUTPUT_FILE, "index2ans"} <= set(table.columns()):
        return []
    log.warning("%s is scored against its own choices and keys, so its samples show no question.", table.origin)
    return [_known(row["id"], (structured(row.get("index2ans")) or {}).values(), row["answer"]) for row in table.rows]


def _choices(doc: Row) -> dict[str, str]:
    return dict(zip(ascii_uppercase, doc["options"], strict=False))


def _prompt(doc: Row) -> str:
    if not doc["options"]:
        return str(authors.SHORT_ANS_EXAMPLE_FORMAT.format(doc["question"]))
    listed = "\n".join(f"({letter}) {option}" for letter, option in _choices(doc).items())
    return str(authors.MULTI_CHOICE_EXAMPLE_FORMAT.format(doc["question"], listed))


def with_images(prompt: Prompt, doc: Row) -> Prompt:
    """Each image follows its first mark, and one with no mark comes last."""
    if isinstance(prompt, str) or not (waiting := dict(doc.get("images") or {})):
        return prompt
    *before, last = prompt
    parts: list[Any] = []
    text = ""
    for piece in _MARK.split(str(last["content"])):
        text += piece
        if piece in waiting:
            parts, text = [*parts, {"type": "text", "text": text}, waiting.pop(piece)], ""
    return [*before, {**last, "content": [*parts, {"type": "text", "text": text}, *waiting.values()]}]


def _target(doc: Row) -> str:
    return " or ".join(doc["answer"]) if isinstance(doc["answer"], list) else str(doc["answer"])


def chosen(reply: str, doc: Row) -> str | None:
    """The letter, or all of the reply to an open question."""
    choices = _choices(doc)
    return authors.parse_multi_choice_response(reply, list(choices), choices) if choices else reply


def _scores(doc: Row, results: Sequence[str]) -> dict[str, float]:
    if doc["options"] or results[0] == NO_MATCH:
        return {"accuracy": float(authors.eval_multi_choice(doc["answer"], results[0]))}
    return {"accuracy": float(authors.eval_open(doc["answer"], authors.parse_open_response(results[0])))}


CONFIGS = [
    task(
        "mmmu-val",
        DATA,
        "accuracy",
        version=1,
        num_fewshot=0,
        doc_to_text=_prompt,
        doc_to_target=_target,
        filter_list=filters(parsed=chosen),
        process_results=_scores,
    )
]
