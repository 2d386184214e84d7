import re
from pathlib import Path

import pytest

from evalplane.api.errors import InputError
from evalplane.api.status import ModelIdentity
from evalplane.serving import launch
from evalplane.serving.cpu.__main__ import parser
from tests.support.model_plans import plan_for

IDENTITY = ModelIdentity(scope="model-1", weights="c0ffee")
LAPTOP = launch.ServerPaths(scratch=Path("/tmp/run"), cache=Path("/tmp/cache"))


def launched(site=launch.POD, **model):
    return launch.launch(plan_for(**model), IDENTITY, site)


def value(how, flag):
    """As argparse reads it: the last one counts."""
    return [how.args[at + 1] for at, word in enumerate(how.args) if word == flag][-1]


def test_a_hub_model_is_pinned_and_its_secrets_stay_out_of_the_arguments():
    how = launched(source="hf://acme/llm@main", gpus=4, server={"args": ["--max-model-len", "4096"]})
    assert (how.command, how.args[0]) == (None, "acme/llm")
    wanted = {
        "--revision": "c0ffee",
        "--served-model-name": "model",
        "--tensor-parallel-size": "4",
        "--generation-config": "vllm",
        "--max-model-len": "4096",
        "--host": "$(EVALPLANE_POD_IP)",
    }
    assert {flag: value(how, flag) for flag in wanted} == wanted
    assert (how.key_variables, how.token_variables) == (("VLLM_API_KEY",), ("HF_TOKEN",))
    assert "--api-key" not in how.args


def test_a_runs_arguments_override_the_defaults():
    how = launched(source="pvc://models/sft", server={"args": ["--generation-config", "auto"]})
    assert value(how, "--generation-config") == "auto"


@pytest.mark.parametrize(
    ("engine", "gpus", "on_cpu"), [("vllm 1.0+cpu", 1, True), ("an image", 0, True), ("vllm 1.0+rocm7", 1, False)]
)
def test_vllm_on_a_cpu_gets_settings_that_fit_one(engine, gpus, on_cpu):
    how = launched(engine=engine, source="hf://acme/llm", gpus=gpus, server={"engine": "vllm"})
    assert ("--kv-cache-memory-bytes" in how.args, "--enforce-eager" in how.args) == (on_cpu, on_cpu)
    assert ("TORCH_COMPILE_DISABLE" in how.env) == on_cpu


@pytest.mark.parametrize("server", [{"image": "vllm-rocm"}, {"command": ["vllm", "serve"]}])
def test_an_image_or_command_that_is_said_to_be_vllm_gets_its_arguments(server):
    other, vllm = (launched(source="hf://acme/llm", server=server | more) for more in ({}, {"engine": "vllm"}))
    assert (other.args, vllm.args[0], value(vllm, "--revision")) == ([], "acme/llm", "c0ffee")
    assert other.command == vllm.command == server.get("command")


def test_only_the_adapter_answers_to_the_name_in_requests():
    model = {"source": "pvc://models/base", "adapter": "pvc://tuning/a/b"}
    how, mounts = launched(**model), launch.claims(plan_for(**model).model)
    assert how.args[0] == f"{mounts['models']}/base"
    assert value(how, "--lora-modules") == f"model={mounts['tuning']}/a/b"
    assert value(how, "--served-model-name") != "model"
    assert value(how, "--config") == str(launch.POD.settings_file)
    assert "--enable-lora" in how.args


def test_vllm_streams_from_s3_in_a_pod_and_reads_a_copy_on_a_laptop():
    how = launched(source="s3://models/sft/9")
    assert (how.args[0], how.env["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"]) == ("s3://models/sft/9", "0")
    how = launched(LAPTOP, source="s3://models/sft/9")
    assert (how.args[0], value(how, "--host")) == ("/tmp/run/model/9", "127.0.0.1")


def test_the_cpu_server_understands_its_arguments():
    how = launched(LAPTOP, engine="transformers 5 on the CPU", source="hf://acme/llm", adapter="/lora", gpus=2)
    options = parser().parse_args(how.args)
    assert (options.model, options.revision, options.lora_modules) == ("acme/llm", "c0ffee", "model=/lora")


def test_another_server_gets_only_its_own_arguments():
    args = ["-m", "$(MODEL_PATH)", "--alias=$(MODEL_NAME)", "$(HOST):$(PORT)", "$$(PORT)", "$(UNKNOWN)"]
    how = launched(source="pvc://models/q8.gguf", server={"image": "llama.cpp", "args": args})
    assert how.args == args
    expanded = ["-m", "/mnt/pvc/models/q8.gguf", "--alias=model", "$(EVALPLANE_POD_IP):8000", "$(PORT)", "$(UNKNOWN)"]
    assert [launch.expand(word, how.env) for word in args] == expanded


@pytest.mark.parametrize(
    ("args", "patterns"),
    [
        (["-m", "$(MODEL_PATH)/q4.gguf"], ["q4.gguf"]),
        (["--model=$(MODEL_PATH)/q8/m-00001-of-00003.gguf"], ["q8/m-*-of-00003.gguf"]),
        (["$(MODEL_PATH)/q4.gguf", "$(MODEL_PATH)"], None),
        ([], None),
    ],
)
def test_only_the_gguf_files_that_are_named_are_wanted(args, patterns):
    model = plan_for(source="hf://acme/llm", server={"image": "llama.cpp", "args": args}).model
    assert launch.files_named(model, "MODEL_PATH") == patterns


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"server": {"args": ["--seed=1", "--revision=main"]}}, "args[1]: --revision cannot be set"),
        ({"server": {"args": ["--served_model_name", "x"]}}, "use spec.model.name"),
        ({"server": {"image": "llama.cpp"}, "adapter": "hf://acme/lora"}, "pass $(ADAPTER_PATH)"),
    ],
)
def test_a_server_that_would_serve_another_model_is_refused(model, words):
    with pytest.raises(InputError, match=re.escape(words)):
        launched(source="hf://acme/llm", **model)
