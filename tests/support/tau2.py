"""The authors' recorded τ² conversations, served again as the agent and the customer."""

import json
import lzma

from evalplane.runners.inspect.options import seed_of
from tests.support import needs


class Replay:
    """Tasks may begin alike, so a request's seed tells whose it is."""

    def __init__(self, domain, count=None):
        recorded = json.loads(lzma.decompress(needs.data(f"tau2-bench/gpt-4.1-{domain}.json.xz").read_bytes()))
        episodes = {f"tau2_{domain}/{each['task_id']}": each for each in recorded["simulations"][:count]}
        self.rewards = {name: each["reward_info"]["reward"] for name, each in episodes.items()}
        self._messages = {seed_of(name, 0): each["messages"][1:] for name, each in episodes.items()}

    @property
    def flags(self):
        chosen = [f"--sample-id={name}" for name in self.rewards]
        return ["--set", f"benchmarks[0].extraArgs={json.dumps([*chosen, '--max-steps=100'])}"]

    def agent(self, _prompt, body):
        return self._next("assistant", body)

    def customer(self, _prompt, body):
        return self._next("user", body)

    def _next(self, role, body):
        turns = [message for message in self._messages[body["seed"]] if message["role"] == role]
        done = sum(message["role"] == "assistant" for message in body["messages"])
        if done >= len(turns):
            return "###STOP###"
        calls = [
            {
                "id": c["id"],
                "type": "function",
                "function": {"name": c["name"], "arguments": json.dumps(c["arguments"])},
            }
            for c in turns[done].get("tool_calls") or ()
        ]
        return {
            "content": turns[done]["content"],
            "tool_calls": calls,
            "finish_reason": "tool_calls" if calls else "stop",
        }
