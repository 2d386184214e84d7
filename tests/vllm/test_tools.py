"""A tool call through the vLLM that evalplane starts, with the parser that it picks. It tests the wire alone."""

import json
import shutil

import pytest

from evalplane.serving.engines import VLLM_PYTHON
from tests.support import real_vllm, small_model
from tests.support.judging import values, write_rows

pytestmark = pytest.mark.slow

# The small model's own template drops tools. The example turns show it the form of a call.
TEMPLATE = """{% if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
WEATHER = """
def weather(city: str):
    return f"It is raining in {city}."
"""


def example(city):
    call = {"id": city, "type": "function", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
    return [{"role": "user", "content": f"Weather in {city}?"}, {"role": "assistant", "tool_calls": [call]}]


def test_a_call_is_parsed_and_answered_and_its_result_is_sent_back(evalplane):
    evalplane.env |= real_vllm.LOOPBACK_ENV | real_vllm.launch_settings()[0] | {VLLM_PYTHON: real_vllm.python()}
    folder = shutil.copytree(small_model.folder(), evalplane.folder / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    (evalplane.folder / "tools.py").write_text(WEATHER)
    messages = [*example("Paris"), *example("Rome"), *example("Berlin"), example("Oslo")[0]]
    rows = [{"messages": messages, "expected_tool_calls": [{"name": "weather", "arguments": {"city": "Oslo"}}]}]
    server = {"engine": "vllm", "args": [*real_vllm.launch_settings()[1], "--max-model-len", "1024"]}

    run = evalplane.json(
        *("run", write_rows(evalplane.folder / "weather.jsonl", rows), "-m", folder, "--name", "tools"),
        *("--set", f"model.server={json.dumps(server)}", "--max-tokens", 40),
        *("--tools", "tools.py", "--max-steps", 2, "--score", "trajectory_superset"),
    )

    (sample,) = evalplane.json("samples", "tools")
    called, answered, after, *_ = sample["trace"]
    assert values(run) == {"trajectory_superset": 1}
    assert answered == {
        "role": "tool",
        "tool_call_id": called["tool_calls"][0]["id"],
        "content": "It is raining in Oslo.",
    }
    assert after["role"] == "assistant"
