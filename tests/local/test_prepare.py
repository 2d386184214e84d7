"""A server pod's first step, with the real collector and a real S3 server."""

import json
import os

import numpy
import pytest
import yaml
from aiohttp.test_utils import TestServer as Listener
from safetensors.numpy import save_file

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.collector.runner_routes import make_app
from evalplane.collector.service import Collector
from evalplane.planning import environment
from evalplane.serving import launch, prepare
from evalplane.serving.identity import identify
from evalplane.serving.weights import s3
from evalplane.store.runs import Store
from tests.support.hub import TOKEN, hub  # noqa: F401
from tests.support.in_process import invoke
from tests.support.model_plans import plan_for, write_files

# ruff: noqa: F811
CHECKPOINT = {"config.json": "{}", "model.safetensors": "the first weights"}
OTHER_SERVER = {"image": "another", "args": ["$(MODEL_PATH)"]}


@pytest.fixture
def pod(tmp_path):
    (tmp_path / "scratch").mkdir()
    return launch.ServerPaths(scratch=tmp_path / "scratch", cache=tmp_path / "cache", volumes=tmp_path / "pvc")


@pytest.fixture
def upload(bucket, monkeypatch):
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)

    def upload(prefix, files):
        for name, content in files.items():
            bucket.store().put(f"{prefix}/{name}", content.encode())
        return f"{bucket.url}/{prefix}"

    return upload


@pytest.fixture
async def open_run(tmp_path, monkeypatch):
    collector = Collector(Store(str(tmp_path / "store")), b"secret", wake=lambda *_: None)

    async def open_run(**model):
        plan = plan_for(**model)
        collector.store.put_identity(plan.key, identify(plan))
        monkeypatch.setenv(environment.RUN_TOKEN, collector.token(plan.key))
        return await collector.open(plan)

    async with Listener(make_app(collector)) as server:
        monkeypatch.setenv(environment.COLLECTOR_URL, str(server.make_url("")))
        monkeypatch.setenv(environment.TERMINATION_LOG, str(tmp_path / "termination-log"))
        yield open_run


def prepared(site, token=None, **model):
    plan = plan_for(**model)
    identity = identify(plan, token)
    return prepare.prepare(plan, identity, site, token, os.environ), launch.launch(plan, identity, site)


def contents(path, tmp_path):
    folder = tmp_path / path
    return {file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("*") if file.is_file()}


async def test_a_replica_that_finds_other_weights_fails_the_run(pod, open_run):
    checkpoint = write_files(pod.volumes / "models" / "sft", CHECKPOINT)
    run = await open_run(source="pvc://models/sft")
    assert [await prepare.main(pod), await prepare.main(pod), run.state.failure] == [0, 0, None]
    write_files(checkpoint, {"model.safetensors": "the later weights"})
    assert await prepare.main(pod) == prepare.EXIT_WOULD_RECUR
    assert run.state.failure.reason == Reason.WEIGHTS_CHANGED


def test_a_revision_that_is_a_digest_is_checked_on_a_volume_and_in_s3(pod, upload):
    checkpoint = write_files(pod.volumes / "models" / "sft", CHECKPOINT)
    stated = {"revision": invoke("digest", checkpoint).strip(), "server": OTHER_SERVER}
    prepared(pod, source="pvc://models/sft", **stated)
    prepared(pod, source=upload("sft", CHECKPOINT), **stated)
    with pytest.raises(InputError, match="the digest cannot be checked"):
        prepared(pod, source=upload("sft", CHECKPOINT), revision=stated["revision"])

    write_files(checkpoint, later := {"model.safetensors": "the later weights"})
    for source in "pvc://models/sft", upload("sft", later):
        with pytest.raises(Fault, match="and the revision says dirHash:"):
            prepared(pod, source=source, **stated)


async def test_a_wrong_path_fails_the_run_with_the_near_matches(pod, open_run, tmp_path):
    write_files(pod.volumes / "models" / "sft-4000", CHECKPOINT)
    run = await open_run(source="pvc://models/sft-400")
    assert await prepare.main(pod) == prepare.EXIT_WOULD_RECUR
    assert (run.state.failure.reason, run.state.failure.bad_input) == (Reason.MODEL_NOT_FOUND, True)
    assert "Did you mean 'sft-4000'?" in run.state.failure.message
    assert json.loads((tmp_path / "termination-log").read_text()) == run.state.failure.document()


async def test_a_hub_that_is_away_costs_a_replica_and_not_the_run(pod, open_run, hub, monkeypatch):
    hub.push("acme/llm", CHECKPOINT)
    run = await open_run(source="hf://acme/llm", server=OTHER_SERVER)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # an outage is retried for 20 seconds
    assert await prepare.main(pod) == prepare.EXIT_MAY_PASS
    assert run.state.failure is None


@pytest.mark.parametrize(("config", "rank"), [({"r": 4}, 8), ({"r": 16, "rank_pattern": {"q_proj": 48}}, 64)])
def test_vllm_is_given_room_for_the_adapters_rank(pod, config, rank):
    write_files(pod.volumes / "models", {**CHECKPOINT, "lora/adapter_config.json": json.dumps(config)})
    prepared(pod, source="pvc://models", adapter="pvc://models/lora")
    assert pod.settings_file.read_text() == f"max-lora-rank: {rank}\n"


@pytest.mark.parametrize(
    ("layers", "gpus", "settings"),
    [
        (["self_attn.q_proj", "mlp.up_proj"], 1, {"lora-target-modules": ["q_proj", "up_proj"]}),
        (["self_attn.q_proj", "lm_head"], 0, {"max-num-seqs": 1}),
        (["self_attn.q_proj", "lm_head"], 1, {}),
        (["self_attn.q_proj", "mlp.experts.0.up_proj"], 1, {}),
    ],
)
def test_vllm_is_told_an_adapters_layers_only_when_it_knows_them_all_by_name(pod, layers, gpus, settings):
    write_files(pod.volumes / "models", {**CHECKPOINT, "lora/adapter_config.json": '{"r": 8}'})
    tensors = {f"base_model.model.{layer}.lora_A.weight": numpy.zeros(1) for layer in layers}
    save_file(tensors, pod.volumes / "models/lora/adapter_model.safetensors")
    prepared(pod, source="pvc://models", adapter="pvc://models/lora", gpus=gpus, server={"engine": "vllm"})
    assert yaml.safe_load(pod.settings_file.read_text()) == {"max-lora-rank": 8} | settings


@pytest.mark.parametrize(("config", "words"), [("{}", "not a LoRA adapter"), ('{"r": 600}', "ranks up to 512")])
def test_an_adapter_that_cannot_be_served_is_refused(pod, config, words):
    write_files(pod.volumes / "models", {**CHECKPOINT, "lora/adapter_config.json": config})
    with pytest.raises(InputError, match=words):
        prepared(pod, source="pvc://models", adapter="pvc://models/lora")


def test_a_hub_adapter_is_fetched_at_the_commit_that_was_settled(pod, hub, tmp_path):
    adapter = {"adapter_config.json": '{"r": 8}', "adapter_model.safetensors": "first"}
    hub.push("acme/llm", CHECKPOINT)
    hub.push("acme/lora", {**adapter, "checkpoint-5/optimizer.pt": "large"}, access="private")
    plan = plan_for(source="hf://acme/llm", adapter="hf://acme/lora")
    identity = identify(plan, TOKEN)
    hub.push("acme/lora", {**adapter, "adapter_model.safetensors": "second"})
    prepare.prepare(plan, identity, pod, TOKEN, os.environ)
    args = launch.launch(plan, identity, pod).args
    assert contents(args[args.index("--lora-modules") + 1].removeprefix("model="), tmp_path) == adapter


def test_another_server_gets_only_the_gguf_that_it_names(pod, hub, tmp_path):
    hub.push("acme/llm", {"q4.gguf": "small", "q8.gguf": "large"})
    _, how = prepared(pod, source="hf://acme/llm", server={"image": "llama.cpp", "args": ["$(MODEL_PATH)/q4.gguf"]})
    assert contents(how.env["MODEL_PATH"], tmp_path) == {"q4.gguf": "small"}


def test_s3_weights_are_copied_for_another_server_and_again_once_overwritten(pod, upload, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "_RANGE_BYTES", 5)
    upload("sft-2", {"other.bin": "a neighbour whose name starts alike"})
    fingerprints = set()
    for files in (CHECKPOINT, {**CHECKPOINT, "model.safetensors": "the later weights"}):
        found, how = prepared(pod, source=upload("sft", files), server=OTHER_SERVER)
        assert contents(how.env["MODEL_PATH"], tmp_path) == files
        fingerprints.add(found)
    assert len(fingerprints) == 2


def test_one_object_keeps_its_name(pod, upload, tmp_path):
    _, how = prepared(pod, source=upload("gguf", {"q4.gguf": "small"}) + "/q4.gguf", server=OTHER_SERVER)
    file = tmp_path / how.env["MODEL_PATH"]
    assert (file.name, file.read_text()) == ("q4.gguf", "small")


def test_for_vllm_only_the_adapter_is_copied(pod, upload):
    prepared(pod, source=upload("sft", CHECKPOINT), adapter=upload("lora", {"adapter_config.json": '{"r": 32}'}))
    assert [file.name for file in pod.cache.rglob("*") if file.is_file()] == ["adapter_config.json"]


def test_an_overwrite_during_the_download_leaves_no_blend(pod, upload, bucket):
    objects = s3.S3Weights(launch.WeightsSource.parse(upload("sft", CHECKPOINT)), "source", bucket.env)
    upload("sft", {"model.safetensors": "the later weights"})
    with pytest.raises(Fault) as caught:
        objects.fetch(pod.cache, None)
    assert caught.value.reason == Reason.WEIGHTS_CHANGED
    assert list(pod.cache.iterdir()) == []


def test_what_is_wrong_with_a_bucket_is_bad_input(pod, upload, bucket, monkeypatch):
    pickled = upload("old", {"pytorch_model.bin": "x"})
    for source, words in [
        (pickled, "only .safetensors"),
        (f"{bucket.url}/no", "no objects"),
        ("s3://no-such", "bucket"),
    ]:
        with pytest.raises(InputError, match=words):
            prepared(pod, source=source)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-key")
    with pytest.raises(InputError, match="access was refused"):
        prepared(pod, source=pickled)


@pytest.mark.parametrize("place", ["pvc", "hf", "s3"])
def test_an_adapter_for_a_base_of_another_width_is_refused(pod, place, request):
    base = CHECKPOINT | {"config.json": json.dumps({"text_config": {"hidden_size": 16}})}
    if place == "s3":
        source = request.getfixturevalue("upload")("base", base)
    elif place == "hf":
        request.getfixturevalue("hub").push("org/base", base)
        source = "hf://org/base"
    else:
        write_files(pod.volumes / "models" / "base", base)
        source = "pvc://models/base"
    for width in 8, 16:
        folder = write_files(pod.volumes / "models" / str(width), {"adapter_config.json": '{"r": 4}'})
        tensors = {"model.layers.0.self_attn.q_proj.lora_A.weight": numpy.zeros((4, width))}
        save_file(tensors, folder / "adapter_model.safetensors")

    prepared(pod, source=source, adapter="pvc://models/16")
    with pytest.raises(InputError, match=r"hidden size of 8, and spec\.model\.source has 16"):
        prepared(pod, source=source, adapter="pvc://models/8")
