"""The CPU server, with a real model, against transformers' own forward pass and generation."""

import asyncio
import copy
import json
import shutil
import subprocess
import sys

import httpx
import pytest
import pytest_asyncio
from aiohttp.test_utils import TestServer as Listener

from evalplane.serving.cpu.__main__ import parser
from tests.support import small_model

pytestmark = pytest.mark.asyncio(loop_scope="module")

CONTEXT = 640
PROMPT = "The capital of France is"
QUESTION = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]


def load(*flags):
    from evalplane.serving.cpu.loading import load

    return load(parser().parse_args(map(str, flags)))


@pytest.fixture(scope="module")
def tokenizer():
    folder = small_model.folder()
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def reference():
    folder = small_model.folder()
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder, dtype="float32")


@pytest.fixture(scope="module")
def model():
    return load(small_model.folder(), "--served-model-name", "small", "--max-model-len", CONTEXT)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(model):
    from evalplane.serving.cpu.engine import Engine
    from evalplane.serving.cpu.server import Routes

    engine = Engine(model.forward, max_sequences=4)
    running = asyncio.create_task(engine.run())
    async with (
        Listener(Routes(model, engine, "sesame").app()) as server,
        httpx.AsyncClient(
            base_url=str(server.make_url("")), headers={"Authorization": "Bearer sesame"}, timeout=120, trust_env=False
        ) as client,
    ):
        client.engine = engine
        yield client
    running.cancel()


async def post(client, path, **body):
    return (await client.post(path, json=body)).raise_for_status().json()


async def complete(client, **body):
    return (await post(client, "/v1/completions", **{"model": "small", "prompt": PROMPT, **body}))["choices"][0]


def direct_logprobs(network, tokens):
    import torch

    with torch.inference_mode():
        return network(torch.tensor([tokens])).logits[0].log_softmax(-1)


def direct_answer(network, tokens, count, **settings):
    import torch

    return network.generate(torch.tensor([tokens]), max_new_tokens=count, do_sample=False, **settings)[0, len(tokens) :]


def answer_together(model, prompts, count):
    from evalplane.serving.cpu.engine import Engine
    from evalplane.serving.cpu.protocol import Sampling
    from evalplane.serving.cpu.sequence import Sequence

    sequences = [Sequence(model, prompt, Sampling(temperature=0), count) for prompt in prompts]
    while waiting := [sequence for sequence in sequences if not sequence.finish_reason]:
        Engine(model.forward, 4)._step(waiting)
    return [sequence.answer for sequence in sequences]


async def test_log_likelihoods_match_a_direct_forward_pass_across_chunks(client, model, reference, tokenizer):
    long = tokenizer.encode(" ".join(f"{n} plus one is {n + 1}." for n in range(60)))[: model.forward.chunk + 20]
    prompts = [tokenizer.encode(PROMPT), long]
    assert len(long) > model.forward.chunk
    reply = await post(client, "/v1/completions", prompt=prompts, echo=True, logprobs=1, max_tokens=1, temperature=0)
    for tokens, choice in zip(prompts, reply["choices"], strict=True):
        rows, got = direct_logprobs(reference, tokens), choice["logprobs"]
        expected = [float(rows[at, token]) for at, token in enumerate(tokens[1:])] + [float(rows[-1].max())]
        assert got["token_logprobs"][0] is got["top_logprobs"][0] is None
        assert got["token_logprobs"][1:] == pytest.approx(expected, abs=1e-3)
        best = [max(top.values()) for top in got["top_logprobs"][1:]]
        assert best == pytest.approx(rows.max(-1).values.tolist(), abs=1e-3)
    assert reply["usage"]["prompt_tokens"] == sum(map(len, prompts))


async def test_an_echo_with_no_new_tokens_is_the_prompt_alone(client):
    choice = await complete(client, echo=True, logprobs=0, max_tokens=0)
    assert choice["text"] == PROMPT
    assert choice["logprobs"]["tokens"] == ["The", " capital", " of", " France", " is"]
    assert choice["logprobs"]["text_offset"] == [0, 3, 11, 14, 21]


async def test_the_likeliest_next_tokens_can_be_named_by_id(client, reference, tokenizer):
    row = direct_logprobs(reference, tokenizer.encode(PROMPT))[-1]
    asked = {"max_tokens": 1, "temperature": 0, "logprobs": 20, "return_tokens_as_token_ids": True}
    for extra, tokens in [({}, row.topk(20).indices), ({"logprob_token_ids": [7, 9]}, [row.argmax(), 7, 9])]:
        choice = await complete(client, **asked, **extra)
        expected = {f"token_id:{int(token)}": float(row[token]) for token in tokens}
        assert choice["logprobs"]["top_logprobs"] == [pytest.approx(expected, abs=1e-3)]


@pytest.mark.parametrize("settings", [{}, {"repetition_penalty": 3.0}])
async def test_a_greedy_answer_is_what_transformers_generates(client, reference, tokenizer, settings):
    choice = await complete(client, max_tokens=6, temperature=0, **settings)
    assert choice["text"] == tokenizer.decode(direct_answer(reference, tokenizer.encode(PROMPT), 6, **settings))
    assert choice["finish_reason"] == "length"


async def test_an_answer_ends_before_a_stop_string_inside_a_token(client):
    choice = await complete(client, temperature=0, stop=["never", "ris"])
    assert (choice["text"], choice["finish_reason"], choice["stop_reason"]) == (" Pa", "stop", "ris")


async def test_a_seeded_answer_does_not_depend_on_its_neighbours(client):
    settings = {"max_tokens": 6, "temperature": 1.2, "top_p": 0.95}
    alone = await complete(client, seed=1, **settings)
    neighbours = [complete(client, prompt="Once upon a time " * n, max_tokens=n) for n in (2, 3, 7, 4)]
    crowd = await asyncio.gather(*neighbours, *(complete(client, seed=seed, **settings) for seed in (1, 2, 3)))
    assert crowd[4]["text"] == alone["text"]
    assert len({choice["text"] for choice in crowd[4:]}) == 3


@pytest.mark.parametrize("narrowing", [{"top_p": 0.001}, {"top_k": 1}, {"min_p": 1}])
async def test_sampling_narrowed_to_one_token_is_greedy(client, narrowing):
    assert (await complete(client, max_tokens=1, temperature=3, seed=5, **narrowing))["text"] == " Paris"
    assert (await complete(client, max_tokens=1, temperature=3, seed=5))["text"] != " Paris"


async def test_a_chat_ends_at_the_end_of_the_turn(client):
    reply = await post(client, "/v1/chat/completions", messages=QUESTION, temperature=0)
    (choice,) = reply["choices"]
    assert "Paris" in choice["message"]["content"]
    assert "<|im_end|>" not in choice["message"]["content"]
    assert choice["finish_reason"] == "stop"
    assert reply["usage"]["prompt_tokens"] == (await post(client, "/tokenize", messages=QUESTION))["count"]


async def test_template_arguments_reach_the_template(client, model, monkeypatch):
    monkeypatch.setattr(model.tokenizer, "chat_template", "{{ messages[0].content }}{{ '!' if loud }}")
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    tokens = (await post(client, "/tokenize", messages=parts, chat_template_kwargs={"loud": True}))["tokens"]
    assert await post(client, "/detokenize", tokens=tokens) == {"prompt": "Hello!"}


async def test_the_model_and_its_tokenizer_are_described(client, tokenizer):
    (card,) = (await client.get("/v1/models")).json()["data"]
    assert (card["id"], card["max_model_len"]) == ("small", CONTEXT)
    tokens = tokenizer.encode(PROMPT)
    assert await post(client, "/tokenize", prompt=PROMPT) == {"tokens": tokens, "count": 5, "max_model_len": CONTEXT}
    assert (await client.get("/tokenizer_info")).json()["eos_token"] == "<|im_end|>"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"prompt": [5] * (CONTEXT + 1)}, 400, f"maximum context length is {CONTEXT}"),
        ({"prompt": [5] * CONTEXT}, 400, f"maximum model length of {CONTEXT}"),
        ({"max_tokens": CONTEXT + 1}, 400, "cannot be greater than max_model_len"),
        ({"max_tokens": 0}, 400, "at least 1"),
        ({"prompt": ""}, 400, "cannot be empty"),
        ({"prompt": [10**9]}, 400, "out of vocabulary"),
        ({"allowed_token_ids": [10**9]}, 400, "out of vocabulary"),
        ({"temperature": -1}, 400, "temperature"),
        ({"stream": True}, 400, "does not support `stream`"),
        ({"model": "other"}, 404, "does not exist"),
    ],
)
async def test_a_request_that_cannot_be_answered_is_refused(client, body, status, words):
    reply = await client.post("/v1/completions", json={"prompt": PROMPT, **body})
    assert reply.status_code == reply.json()["error"]["code"] == status
    assert words in reply.json()["error"]["message"]


async def test_the_token_limit_shrinks_to_what_the_context_leaves(model):
    from evalplane.serving.cpu.prompts import room_to_answer

    assert room_to_answer(model, [5] * (CONTEXT - 2), 100) == 2


async def test_the_key_guards_answers_but_not_health(client):
    wrong = {"Authorization": "Bearer guess"}
    assert (await client.post("/v1/completions", json={"prompt": PROMPT}, headers=wrong)).status_code == 401
    assert (await client.get("/health", headers=wrong)).status_code == 200


async def test_a_request_whose_client_leaves_is_dropped(client):
    request = asyncio.create_task(complete(client, max_tokens=600, ignore_eos=True))
    async with asyncio.timeout(120):
        while not client.engine._queue:
            await asyncio.sleep(0.01)
        (sequence,) = client.engine._queue
        request.cancel()
        while client.engine._queue:
            await asyncio.sleep(0.01)
    assert sequence.finish_reason is None


@pytest.mark.slow
async def test_an_adapter_changes_the_answer_to_what_peft_gives(reference, tokenizer, tmp_path):
    tokens = tokenizer.encode("Once upon a time")
    adapted = small_model.write_adapter(copy.deepcopy(reference), tmp_path)
    model = load(small_model.folder(), "--lora-modules", f"tuned={tmp_path}")
    (answer,) = answer_together(model, [tokens], 6)
    assert model.name == "tuned"
    assert answer == direct_answer(adapted, tokens, 6).tolist() != direct_answer(reference, tokens, 6).tolist()


def tiny_model(folder, architecture, **config):
    source = small_model.folder()
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.5}
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, vocab_size=300, **sizes, **config))
    network.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(source / name, folder / name)
    return network.eval()


@pytest.mark.parametrize(
    ("architecture", "config", "forward"),
    [
        ("llama", {"intermediate_size": 64, "num_key_value_heads": 2}, "Packed"),
        ("qwen3", {"intermediate_size": 64, "num_key_value_heads": 1}, "Packed"),
        ("gpt2", {}, "Packed"),
        ("gpt_neox", {"intermediate_size": 64}, "Packed"),
        ("mistral", {"intermediate_size": 64, "num_key_value_heads": 2, "sliding_window": 6}, "OneByOne"),
        ("bloom", {}, "OneByOne"),
    ],
)
async def test_other_architectures_answer_as_transformers_does(tmp_path, architecture, config, forward):
    network = tiny_model(tmp_path, architecture, **config)
    model = load(tmp_path)
    prompts = [list(range(20, 32)), [40, 41, 42]]
    assert type(model.forward).__name__ == forward
    assert answer_together(model, prompts, 6) == [direct_answer(network, prompt, 6).tolist() for prompt in prompts]


async def test_missing_weights_are_not_made_up(tmp_path):
    network = tiny_model(tmp_path, "llama", intermediate_size=64)
    small_model.write_adapter(network, tmp_path / "adapter")
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 3}))
    with pytest.raises(ValueError, match="lacks 9 of the model's weights"):
        load(tmp_path)
    tiny_model(tmp_path / "deeper", "llama", intermediate_size=64)
    (tmp_path / "adapter" / "adapter_config.json").write_text(
        (tmp_path / "adapter" / "adapter_config.json").read_text().replace("v_proj", "k_proj")
    )
    with pytest.raises(UserWarning, match="missing adapter keys"):
        load(tmp_path / "deeper", "--lora-modules", f"tuned={tmp_path / 'adapter'}")


async def test_a_flag_that_would_change_answers_is_refused_and_a_gpu_flag_is_not():
    command = [sys.executable, "-m", "evalplane.serving.cpu", "m", "--enforce-eager", "--quantization", "fp8"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith("unrecognized arguments: --quantization fp8\n")
