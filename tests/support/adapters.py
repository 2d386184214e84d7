"""Adapters' files with no tensors behind their headers, for servers that are scripted."""

import json


def write_adapter(folder, version, rank=8, layers=("self_attn.q_proj",), **config):
    """Adapters of different `version` have different weights."""
    folder.mkdir(parents=True, exist_ok=True)
    header = json.dumps({f"base_model.model.{layer}.lora_A.weight": {} for layer in layers}).encode()
    (folder / "adapter_config.json").write_text(json.dumps({"r": rank, **config}))
    (folder / "adapter_model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"%d" % version)
    return folder
