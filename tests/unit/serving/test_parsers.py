import json

import pytest
import yaml

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.planning.plan import PlannedBenchmark
from evalplane.serving import launch, sharing
from evalplane.serving.identity import identify
from evalplane.serving.parsers import given_template, own_template, parser_settings
from evalplane.serving.prepare import prepare
from tests.support.model_plans import plan_for, write_files

HERMES = "{% if tools %}<tool_call>{% endif %}{% if add_generation_prompt %}assistant{% endif %}"
THINKING = HERMES.replace("assistant", "assistant<think>")


@pytest.mark.parametrize(
    ("template", "tools", "reasoning"),
    [
        (HERMES, "hermes", None),
        (THINKING, "hermes", "qwen3"),
        ("{{ content.split('<think>') }}" + HERMES, "hermes", None),
        (HERMES.replace("<tool_call>", "<tool_call><function=name>"), "qwen3_xml", None),
        (THINKING.replace("<tool_call>", "<tool_call><arg_key>"), "glm45", "glm45"),
        ("{{ tools }}[TOOL_CALLS]", "mistral", None),
        ("<tool_call> but no place for what may be called", None, None),
        ("{{ tools }} in a format of its own", None, None),
    ],
)
def test_the_template_tells_the_parsers(template, tools, reasoning):
    settings = parser_settings(template)
    assert (settings.get("tool-call-parser"), settings.get("reasoning-parser")) == (tools, reasoning)


def test_the_template_is_the_runs_own_or_else_the_one_for_tools(tmp_path):
    several = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": HERMES}]
    write_files(tmp_path, {"tokenizer_config.json": json.dumps({"chat_template": several}), "own.jinja": THINKING})
    assert own_template(tmp_path) == HERMES
    assert given_template([f"--chat-template={tmp_path / 'own.jinja'}"]) == THINKING
    assert given_template(["--chat-template", HERMES]) == HERMES


@pytest.mark.parametrize(("runner", "parsed"), [("judge", True), ("lm-eval", False)])
def test_only_a_run_that_may_send_tools_gets_parsers(tmp_path, runner, parsed):
    files = {"config.json": "{}", "model.safetensors": "weights", "chat_template.jinja": THINKING}
    plan = plan_for(source=str(write_files(tmp_path / "model", files)))
    plan.benchmarks = [PlannedBenchmark(name="b", origin="", spec=BenchmarkSpec(runner=runner, suites=["s"]))]
    site, identity = launch.ServerPaths(tmp_path, tmp_path), identify(plan)

    prepare(plan, identity, site, None, {})

    assert (str(site.settings_file) in launch.launch(plan, identity, site).args) == parsed
    assert sharing.adapter_server(plan, identity, None, site).args.count("--config") == 1
    if parsed:
        expected = {"enable-auto-tool-choice": True, "tool-call-parser": "hermes", "reasoning-parser": "qwen3"}
        assert yaml.safe_load(site.settings_file.read_text()) == expected
