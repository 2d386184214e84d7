"""Which of vLLM's parsers read a model's tool calls and reasoning. The chat template tells, also of a fine-tune."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

TEMPLATE_FILES = ("chat_template.jinja", "chat_template.json", "tokenizer_config.json")

_TOOL_PARSERS = {
    "<|channel|>": "openai",
    "<seed:tool_call>": "seed_oss",
    "<minimax:tool_call>": "minimax_m2",
    "<|tool_calls_section_begin|>": "kimi_k2",
    "<|tool_call_start|>": "lfm2",
    "<start_function_call>": "functiongemma",
    "<|tool_call>": "gemma4",
    "<|tool_call|>": "granite",
    "<function_calls>": "olmo3",
    "[TOOL_CALLS]": "mistral",
    "<arg_key>": "glm45",
    "<function=": "qwen3_xml",
    "<tool_call>": "hermes",
    '"parameters": dictionary': "llama3_json",
}
"""By a text in the template. The first that is found counts, since several formats share <tool_call>."""
_REASONING_PARSERS = {"hermes": "qwen3", "qwen3_xml": "qwen3", "glm45": "glm45", "minimax_m2": "minimax_m2"}


def parser_settings(template: str) -> dict[str, object]:
    """For vLLM's --config. Empty for an unknown format, so that vLLM refuses tools and no call is scored as prose."""
    parser = next((name for marker, name in _TOOL_PARSERS.items() if marker in template), None)
    if parser is None or not re.search(r"\btools\b", template):
        return {}
    settings: dict[str, object] = {"enable-auto-tool-choice": True, "tool-call-parser": parser}
    # Only where the template opens or closes the reasoning. Any other model's whole answer could be taken for it.
    if parser in _REASONING_PARSERS and "<think>" in template.rpartition("add_generation_prompt")[2]:
        settings["reasoning-parser"] = _REASONING_PARSERS[parser]
    return settings


def given_template(args: Sequence[str]) -> str | None:
    """That of --chat-template, which is a file or the text itself."""
    words = [word for arg in args for word in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    places = [place for place, word in enumerate(words[:-1]) if word.replace("_", "-") == "--chat-template"]
    if not places:
        return None
    with suppress(OSError, ValueError):
        return Path(words[places[-1] + 1]).read_text()
    return words[places[-1] + 1]


def own_template(folder: Path) -> str:
    """Empty if it has none. Of several, the one for tools."""
    for path in (folder / name for name in TEMPLATE_FILES):
        with suppress(OSError, ValueError, LookupError, TypeError):
            found = path.read_text() if path.suffix == ".jinja" else json.loads(path.read_bytes())["chat_template"]
            if isinstance(found, list):
                named = {each["name"]: each["template"] for each in found}
                found = named.get("tool_use") or named["default"]
            return str(found)
    return ""
