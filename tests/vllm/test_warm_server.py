"""Each way in which a running vLLM, given other weights, answers wrongly with status 200.

The model is tiny and random, and what it should answer comes from transformers and peft.
"""

import asyncio
import shutil
from contextlib import AsyncExitStack

import httpx
import psutil
import pytest

from evalplane.api.errors import Fault
from evalplane.local.pool import open_pool
from evalplane.serving import sharing, swapping
from evalplane.serving.engines import VLLM_PYTHON
from tests.support import real_vllm, small_model
from tests.support.pooled import PooledRun

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PROMPT = list(range(100, 240))
"""Longer than a block of the prefix cache."""
SWAP = {"pool": {"swapWeights": True}}


@pytest.fixture
def pool(monkeypatch):
    for name, value in (real_vllm.launch_settings()[0] | {VLLM_PYTHON: real_vllm.python()}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("VLLM_CPU_KVCACHE_SPACE", "1")
    with open_pool() as pool:
        yield pool


@pytest.fixture
def run(pool, tmp_path):
    def run(source, adapter=None, **model):
        model |= {"adapter": str(adapter)} if adapter else {}
        server = {"engine": "vllm", "args": real_vllm.launch_settings()[1]}
        return PooledRun(pool, tmp_path, source=str(source), server=server, **model)

    return run


def write_model(folder, seed, *, tied=False, without=None):
    import torch
    import transformers

    torch.manual_seed(seed)
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        **sizes, vocab_size=49152, max_position_embeddings=512, initializer_range=0.1, tie_word_embeddings=tied
    )
    network = transformers.LlamaForCausalLM(config).eval()
    kept = {name: tensor for name, tensor in network.state_dict().items() if not (without and without in name)}
    network.save_pretrained(folder, state_dict=kept)
    for file in small_model.folder().glob("tokenizer*.json"):
        shutil.copy(file, folder)
    return network


def write_adapter(base, folder, seed, layers=("q_proj", "v_proj")):
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    return small_model.write_adapter(network, folder, seed, list(layers))


async def check(run, network):
    """The next token's log-probability, which reads the prefix cache, and then the prompt's own, which do not."""
    import torch

    with torch.no_grad():
        expected = network(torch.tensor([PROMPT])).logits[0].log_softmax(-1)
    next_token, echo = [expected[-1].max().item()], expected[range(len(PROMPT) - 1), PROMPT[1:]].tolist()
    assert await run.logprobs(prompt=PROMPT) == pytest.approx(next_token, abs=real_vllm.ROUNDING)
    echoed = await run.logprobs(prompt=PROMPT, echo=True)
    assert echoed[1:] == pytest.approx(echo + next_token, abs=real_vllm.ROUNDING)


async def statuses_without_the_key(run, *routes):
    async with httpx.AsyncClient(base_url=(await run.ready())[0].removesuffix("/v1"), trust_env=False) as client:
        return {(await client.post(route, json={})).status_code for route in routes}


async def test_adapters_keep_their_own_weights_whatever_becomes_of_their_files_and_the_server(
    pool, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(sharing, "ADAPTERS_IN_A_BATCH", 2)
    monkeypatch.setattr(sharing, "ADAPTERS_IN_MEMORY", 2)  # so that vLLM reads the third from its path again
    base, latest = tmp_path / "base", tmp_path / "latest"
    write_model(base, 0)
    async with AsyncExitStack() as stack:
        pairs = []
        for seed, layers in enumerate([("q_proj", "v_proj"), ("q_proj", "v_proj"), ("v_proj",)]):
            network = write_adapter(base, latest, seed, layers)  # over the last one
            pairs.append((await stack.enter_async_context(run(base, latest)), network))
            await check(*pairs[-1])
        shutil.rmtree(latest)
        await asyncio.gather(*(check(*pair) for pair in pairs))
        first, _ = pairs[0]
        assert await statuses_without_the_key(first, "/adapters", "/invocations", "/tokenize") == {401}

        write_adapter(small_model.folder(), tmp_path / "of-another-base", 0)
        async with run(base, tmp_path / "of-another-base") as misfit:
            with pytest.raises(Fault, match="made for a base with a hidden size of 576"):
                await misfit.ready()
        await asyncio.gather(*(check(*pair) for pair in pairs))

        (lost,) = first.urls
        port = str(httpx.URL(lost).port)
        next(child for child in psutil.Process().children() if port in child.cmdline()).kill()
        for each, network in pairs:
            await each.ready(other_than=lost)
            await check(each, network)
    assert pool.starts == 1


async def test_an_adapter_on_the_output_head_changes_no_other_models_answers(pool, run, tmp_path):
    network = write_model(base := tmp_path / "base", 0)
    layers = {"first": ("q_proj", "lm_head"), "second": ("v_proj", "lm_head")}
    adapted = [write_adapter(base, tmp_path / name, seed, layers[name]) for seed, name in enumerate(layers)]
    async with run(base, tmp_path / "first") as first, run(base, tmp_path / "second") as second:
        await asyncio.gather(*map(check, (first, second), adapted))
        async with run(base) as plain:
            await first.pause()
            await second.pause()
            await check(plain, network)
    assert pool.starts == 2


async def test_swapped_weights_answer_as_a_new_server_does_and_never_fill_in_for_missing_layers(pool, run, tmp_path):
    for seed, starts in enumerate([1, 2, 2, 2]):  # The second start checks the first swap.
        network = write_model(tmp_path / str(seed), seed)
        async with run(tmp_path / str(seed), **SWAP) as checkpoint:
            await check(checkpoint, network)  # The prefix cache held this prompt, from the last weights.
            assert await statuses_without_the_key(checkpoint, "/collective_rpc", "/sleep") == {401}
        assert pool.starts == starts

    write_model(tmp_path / "partial", 9, without="layers.1.")
    async with run(tmp_path / "partial", **SWAP) as partial:
        with pytest.raises(Fault, match="not initialized from checkpoint"):
            await partial.ready()


@pytest.mark.parametrize("noticed", ["in config.json", "by the trial"])
async def test_tied_embeddings_get_a_new_server(pool, run, tmp_path, monkeypatch, caplog, noticed):
    if noticed == "by the trial":
        if not real_vllm.is_own_build():
            pytest.skip("only the CPU engine is known to keep a tied head's old weights")
        monkeypatch.setattr(swapping, "layout", lambda _: "the same")
    for seed in range(2):
        network = write_model(tmp_path / str(seed), seed, tied=True)
        async with run(tmp_path / str(seed), **SWAP) as checkpoint:
            await check(checkpoint, network)
    assert pool.starts == 2
    assert ("untied" if noticed == "in config.json" else "did not answer as a new server does") in caplog.text
