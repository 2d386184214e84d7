"""Checkpoints laid out as Hugging Face's Trainer writes them, with weights of a few bytes."""

import json

import numpy
from safetensors.numpy import save


def weights(seed=0):
    return save({"layer.weight": numpy.full(64, seed, dtype=numpy.float32)})


def write_checkpoint(folder, *, step=None, steps=10**6, base=None, seed=0):
    """With `base` it is a LoRA adapter, and with `step` it has a trainer_state.json, which comes last."""
    folder.mkdir(parents=True, exist_ok=True)
    kind = "" if base is None else "adapter_"
    config = {"model_type": "llama"} if base is None else {"r": 8, "base_model_name_or_path": str(base)}
    (folder / f"{kind}config.json").write_text(json.dumps(config))
    (folder / f"{kind}model.safetensors").write_bytes(weights(seed))
    if step is not None:
        (folder / "trainer_state.json").write_text(json.dumps({"global_step": step, "max_steps": steps}))
    return folder
