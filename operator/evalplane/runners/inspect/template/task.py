from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


@task
def questions():
    return Task(
        dataset=json_dataset("questions.jsonl"),
        solver=[use_tools(bash(timeout=30)), generate()],
        scorer=includes(),
        sandbox="local",
        message_limit=20,
    )
