"""MMLU-Pro, with its authors' prompt for chat models and all three of their patterns. lm-eval has only the first."""

import re
from collections.abc import Callable
from functools import cache
from string import ascii_uppercase

from evalplane.data.table import Row
from evalplane.data.upstream import MMLU_PRO
from evalplane.runners.contract import Workspace
from evalplane.runners.lmeval.built_in.config import Config, accuracy, filters, task

DATA = "evalplane/mmlu-pro"
CATEGORIES = (
    *("biology", "business", "chemistry", "computer science", "economics", "engineering", "health", "history"),
    *("law", "math", "other", "philosophy", "physics", "psychology"),
)
_INSTRUCTION = (
    "The following are multiple choice questions (with answers) about {}. Think step by step and then output the "
    'answer in the format of "The answer is (X)" at the end.'
)
_STATED = (re.compile(r"answer is \(?([A-J])"), re.compile(r"(?m)^.*[aA]nswer:\s*([A-J])"))
_LONE_LETTER = re.compile(r"\b[A-J]\b")


def reader(workspace: Workspace) -> Callable[[str, str], list[Row]]:
    @cache
    def whole(split: str) -> list[Row]:
        columns = ("question_id", "question", "options", "answer", "category", *["cot_content"] * (split != "test"))
        rows = MMLU_PRO[split].rows(workspace)
        return [{"id": row["question_id"]} | {name: row[name] for name in columns} for row in rows]

    return lambda category, split: [row for row in whole(split) if row["category"] == category]


def _question(doc: Row) -> str:
    options = (option for option in doc["options"] if option != "N/A")
    listed = "".join(f"{letter}. {option}\n" for letter, option in zip(ascii_uppercase, options, strict=False))
    return f"Question: {doc['question']}\nOptions: {listed}Answer:"


def _prompt(doc: Row) -> str:
    return f"{_question(doc)} Let's think step by step."


def _working(doc: Row) -> str:
    return str(doc["cot_content"]).removeprefix("A: ")


def _target(doc: Row) -> str:
    return str(doc["answer"])


def letter(reply: str, doc: Row) -> str | None:
    stated = next(filter(None, (pattern.search(reply) for pattern in _STATED)), None)
    return stated[1] if stated else next(reversed(_LONE_LETTER.findall(reply)), None)


def _of_category(category: str) -> Config:
    return task(
        f"mmlu-pro-{category.replace(' ', '-')}",
        DATA,
        "accuracy",
        version=1,
        dataset_name=category,
        description=f"{_INSTRUCTION.format(category)}\n\n",
        doc_to_text=_prompt,
        doc_to_target=_target,
        fewshot_split="validation",
        fewshot_config={"sampler": "first_n", "doc_to_text": _question, "doc_to_target": _working},
        generation_kwargs={"until": ["Question:"], "temperature": 0.0},
        filter_list=filters(letter=letter),
        process_results=accuracy(_target),
    )


_TASKS = list(map(_of_category, CATEGORIES))
CONFIGS = [*_TASKS, {"group": "mmlu-pro", "task": [each["task"] for each in _TASKS]}]
