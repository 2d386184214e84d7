import json

import pytest

from evalplane.serving.key_guard import RequireKey
from evalplane.serving.swapping import NotSwappableError, layout
from tests.support.model_plans import plan_for, write_files

TENSORS = {"lm_head.weight": [4, 2], "model.layers.0.mlp.up_proj.weight": [8, 2]}


def checkpoint(folder, values=b"0", tensors=TENSORS, config=None, files=None, **model):
    config = json.dumps({"tie_word_embeddings": False} | (config or {}))
    write_files(folder, {"config.json": config, "tokenizer.json": "{}"} | (files or {}))
    header = json.dumps({name: {"dtype": "BF16", "shape": shape} for name, shape in tensors.items()}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + values)
    return plan_for(source=str(folder), **model)


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"values": b"1", "files": {"trainer_state.json": "{}", "optimizer.pt": "1", "README.md": "new"}}, True),
        ({"tensors": {"lm_head.weight": [4, 2]}}, False),
        ({"tensors": TENSORS | {"lm_head.weight": [5, 2]}}, False),
        ({"config": {"rope_theta": 1}}, False),
        ({"files": {"tokenizer.json": "[]"}}, False),
        ({"files": {"chat_template.jinja": "new"}}, False),
    ],
)
def test_checkpoints_are_swapped_only_if_nothing_but_their_values_differs(tmp_path, change, same):
    assert (layout(checkpoint(tmp_path / "1")) == layout(checkpoint(tmp_path / "2", **change))) == same


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"config": {"tie_word_embeddings": True}}, "untied"),
        ({"files": {"config.json": "{}"}}, "untied"),
        ({"files": {"config.json": "{"}}, "damaged"),
        ({"files": {"model-2.safetensors": "half"}}, "not safetensors"),
        ({"config": {"quantization_config": {"bits": 4}}}, "quantized"),
        ({"server": {"command": ["another-server"]}}, "only a vLLM"),
    ],
)
def test_what_cannot_be_swapped_says_why(tmp_path, change, why):
    with pytest.raises(NotSwappableError, match=why):
        layout(checkpoint(tmp_path, **change))


@pytest.mark.parametrize(
    ("request_line", "key", "status"),
    [
        ("GET /health", None, 200),
        ("POST /collective_rpc", "right", 200),
        ("POST /collective_rpc", "wrong", 401),
        ("POST /adapters", None, 401),
    ],
)
async def test_the_routes_that_change_a_server_need_its_key(monkeypatch, request_line, key, status):
    monkeypatch.setenv("VLLM_API_KEY", "right")
    sent = []

    async def send(message):
        sent.append(message)

    async def app(_scope, _receive, send):
        await send({"status": 200})

    method, path = request_line.split()
    headers = [(b"authorization", f"Bearer {key}".encode())] if key else []
    await RequireKey(app)({"type": "http", "method": method, "path": path, "headers": headers}, None, send)
    assert sent[0]["status"] == status
