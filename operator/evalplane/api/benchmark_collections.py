"""Collections: names such as @reasoning, each for a few built-in benchmarks that belong together."""

from collections.abc import Sequence

from evalplane.api.errors import InputError, Reason, suggest

COLLECTIONS = {
    "@reasoning": ("aime-2025", "gpqa-diamond", "mmlu-pro"),
    "@agents": ("bfcl", "bfcl-multi-turn", "tau2"),
    "@chat": ("ifeval", "ifbench", "truthfulqa", "simpleqa"),
    "@code": ("humaneval", "livecodebench"),
}


def entry_for(name: str, given: Sequence[str]) -> dict[str, object]:
    """A run's entry for a benchmark. By itself ifeval is asked as in the stock harness, with no chat template."""
    in_chat = name == "ifeval" and "@chat" in map(str.lower, given)
    return {"name": name, "generation": {"chat": True}} if in_chat else {"name": name}


def with_members(names: Sequence[str]) -> list[str]:
    """With each collection's members in its place, but for those that are named already."""
    found: list[str] = []
    for name in names:
        if not name.startswith("@"):
            found.append(name)
        elif members := COLLECTIONS.get(name.lower()):
            found += [member for member in members if member not in (*names, *found)]
        else:
            message = f"There is no collection {name!r}.{suggest(name, COLLECTIONS)}"
            raise InputError(message, Reason.BENCHMARK_NOT_FOUND)
    return found
