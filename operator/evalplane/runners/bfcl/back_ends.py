"""A script for the sandbox. It runs an episode's calls on BFCL's simulated back ends, which `eval` them.

It reads episode.json. Given the reference calls it prints the checker's verdict, and else the last step's results.
"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker
from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_utils import execute_multi_turn_func_call


def outcome(entry: dict[str, Any], category: str, turns: list[list[list[str]]], truth: Any) -> Any:
    if truth is not None:
        verdict = multi_turn_checker(turns, truth, entry, category, "model")
        return [verdict.get("error_type"), verdict.get("error_message")]
    calls = [call for turn in turns for step in turn for call in step]
    results, _ = execute_multi_turn_func_call(
        calls, entry["initial_config"], entry["involved_classes"], "model", entry["id"], "long_context" in category
    )
    return results[-len(turns[-1][-1]) :]


if __name__ == "__main__":
    episode = json.loads(Path("episode.json").read_bytes())
    print("started", flush=True)
    with redirect_stdout(sys.stderr):
        found = outcome(**episode)
    print(f"\n{json.dumps(found)}")
