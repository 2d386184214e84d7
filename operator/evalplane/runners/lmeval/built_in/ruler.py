"""RULER, from lm-eval's generators. The stock tasks ignore the mirror, and give no sample a score of its own."""

import importlib
import json
import random
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.api.model import WeightsSource
from evalplane.api.redaction import redact
from evalplane.data import punkt
from evalplane.data.rows import read_table
from evalplane.data.table import Row
from evalplane.data.upstream import RULER_ESSAYS, RULER_HOTPOT, RULER_SQUAD, PinnedReader
from evalplane.runners.contract import Workspace
from evalplane.runners.lmeval.built_in.config import task
from evalplane.runners.lmeval.options import read_options

DATA = "evalplane/ruler"
SEED = 42
SHORTEST, LONGEST, MOST_SAMPLES = 4096, 2**20, 500
_DEFAULTS = {"tokenizer": None, "max_seq_lengths": [4096, 8192, 16384], "num_samples": 100}
_NEEDLES: dict[str, tuple[str, str, str, dict[str, int]]] = {
    "niah_single_1": ("repeat", "words", "numbers", {}),
    "niah_single_2": ("essay", "words", "numbers", {}),
    "niah_single_3": ("essay", "words", "uuids", {}),
    "niah_multikey_1": ("essay", "words", "numbers", {"num_needle_k": 4}),
    "niah_multikey_2": ("needle", "words", "numbers", {}),
    "niah_multikey_3": ("needle", "uuids", "uuids", {}),
    "niah_multivalue": ("essay", "words", "numbers", {"num_needle_v": 4}),
    "niah_multiquery": ("essay", "words", "numbers", {"num_needle_q": 4}),
}
"""Each task's haystack, keys and values, and how many of them it has."""
TASKS = (*_NEEDLES, "vt", "cwe", "fwe", "qa_squad", "qa_hotpot")


def reader(workspace: Workspace) -> Callable[[str, str], list[Row]]:
    settings = _settings(workspace)
    tokenizer = _tokenizer(settings["tokenizer"] or _name_of_model(workspace), workspace)

    def read(name: str, split: str) -> list[Row]:
        generate, rows = _generator(name, tokenizer, workspace), []
        for length in settings["max_seq_lengths"]:
            random.seed(SEED)
            np.random.seed(SEED)
            with redirect_stdout(StringIO()), redirect_stderr(StringIO()):  # They print their progress.
                rows += generate(max_seq_length=length, num_samples=settings["num_samples"])
        # With the lengths in turn, a limit takes some of each.
        return list(map(_doc, sorted(rows, key=lambda row: row["index"])))

    return read


def _doc(row: Row) -> Row:
    example = f"{row['input_example']}\n" if "input_example" in row else ""
    return {
        "id": f"{row['max_length']}-{row['index']}",
        "category": str(row["max_length"]),
        "prompt": f"{example}{row['input']} {row['gen_prefix']}",
        "outputs": row["outputs"],
    }


def _settings(workspace: Workspace) -> dict[str, Any]:
    settings: dict[str, Any] = _DEFAULTS | read_options(workspace).flags.get("metadata", {})
    lengths, count = settings["max_seq_lengths"], settings["num_samples"]
    if unknown := min(settings.keys() - _DEFAULTS.keys(), default=None):
        problem = f"RULER has no setting {unknown!r}.{suggest(unknown, _DEFAULTS)}"
    elif not (lengths and isinstance(lengths, list) and all(n in range(SHORTEST, LONGEST + 1) for n in lengths)):
        problem = f"max_seq_lengths is a list of whole numbers from {SHORTEST} to {LONGEST}."
    elif count not in range(1, MOST_SAMPLES + 1):
        problem = f"num_samples is a whole number from 1 to {MOST_SAMPLES}."
    else:
        return settings | {"max_seq_lengths": sorted(set(map(int, lengths))), "num_samples": int(count)}
    raise InputError(f"{workspace.name}: extraArgs: --metadata: {problem}")


def _name_of_model(workspace: Workspace) -> str | None:
    model = workspace.model
    if model and model.source and (weights := WeightsSource.parse(model.source)).scheme in ("hf", "folder"):
        return weights.root
    return model.endpoint.model if model and model.endpoint else None


def _tokenizer(name: str | None, workspace: Workspace) -> Callable[[str], Any]:
    """As much of a transformers tokenizer as the generators use. `name` is a hub name, a folder or a tokenizer.json."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    fix = "RULER sizes its prompts with the model's tokenizer. Name one in extraArgs: --metadata tokenizer=NAME."
    if not name:
        raise InputError(fix, Reason.DATA_UNAVAILABLE)
    roots = filter(None, (workspace.files, workspace.data_dir, Path()))
    places = (path for root in roots for path in (root / str(name), root / str(name) / "tokenizer.json"))
    try:
        file = next(filter(Path.is_file, places), None) or hf_hub_download(name, "tokenizer.json")
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # Both libraries raise errors of many kinds.
        cause = redact(str(error).strip().partition("\n")[0]).rstrip(".")
        raise Fault(Reason.DATA_UNAVAILABLE, f"Cannot load the tokenizer of {name}: {cause}. {fix}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: SimpleNamespace(input_ids=tokenizer.encode(text).ids)


def _generator(name: str, tokenizer: Any, workspace: Workspace) -> Callable[..., list[Row]]:
    if name in _NEEDLES:
        punkt.provide(workspace)
        stock, (haystack, keys, values, counts) = _stock("prepare_niah"), _NEEDLES[name]
        text = _essays(RULER_ESSAYS.path(workspace)) if haystack == "essay" else stock.get_haystack(haystack)
        kinds = {"type_haystack": haystack, "type_needle_k": keys, "type_needle_v": values}
        return partial(
            stock.generate_samples, text, tokenizer, template=_stock("niah_utils").TEMPLATE, **kinds, **counts
        )
    if name == "vt":
        random.seed(SEED)
        np.random.seed(SEED)
        generate = partial(_stock("vt_utils").sys_vartrack_w_noise_random, tokenizer)
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            return partial(generate, icl_example=generate(num_samples=1, max_seq_length=500, incremental=5)[0])
    if name == "cwe":
        _stock("cwe_utils").RNG.seed(SEED)
        return partial(_stock("cwe_utils").sys_word_pair_random, tokenizer=tokenizer)
    if name == "fwe":
        return partial(_stock("fwe_utils").sys_kwext, tokenizer)
    stock = _stock("qa_utils")
    if name == "qa_squad":
        read, raw = stock.read_squad, PinnedReader.of(RULER_SQUAD, workspace).read("dev-v2.0.json")
    else:
        read, raw = stock.read_hotpotqa, RULER_HOTPOT.path(workspace).read_bytes()
    with patch.object(stock, "download_json", lambda _: json.loads(raw)):
        questions, documents = read.__wrapped__()
    return partial(stock.generate_samples, tokenizer, documents, questions)


@cache
def _essays(path: Path) -> list[str]:
    return " ".join(row["text"] for row in read_table(path).rows).split()


def _stock(module: str) -> Any:
    """The generators import transformers only to load a tokenizer, and they are given one."""
    stand_in: Any = SimpleNamespace(AutoTokenizer=None)
    sys.modules.setdefault("transformers", stand_in)
    try:
        importlib.import_module("lm_eval.tasks.ruler.common_utils")
    finally:
        if sys.modules["transformers"] is stand_in:
            del sys.modules["transformers"]
    return importlib.import_module(f"lm_eval.tasks.ruler.{module}")


def _found(doc: Row, reply: str) -> list[bool]:
    return [reference.lower() in reply.lower() for reference in doc["outputs"]]


def _share(doc: Row, results: Sequence[str]) -> dict[str, float]:
    return {"recall": sum(_found(doc, results[0])) / len(doc["outputs"])}


def _any(doc: Row, results: Sequence[str]) -> dict[str, float]:
    return {"recall": float(any(_found(doc, results[0])))}


_TASKS = [
    task(
        f"ruler-{name.replace('_', '-')}",
        DATA,
        "recall",
        version=1,
        dataset_name=name,
        num_fewshot=0,
        doc_to_text="prompt",
        doc_to_target="{{outputs | join(', ')}}",
        process_results=_any if name.startswith("qa_") else _share,
    )
    for name in TASKS
]
CONFIGS = [*_TASKS, {"group": "ruler-all", "task": [each["task"] for each in _TASKS]}]
