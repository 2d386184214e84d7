"""examples/trainer_callback.py, in a real Trainer."""

import asyncio
import runpy

import pytest

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.command import adds


@pytest.mark.slow
def test_each_checkpoint_is_scored_and_training_does_not_wait(evalplane, offline_wandb, as_the_command, tmp_path):
    needs.module("accelerate")
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    trained = False

    async def only_after_training(prompt, body):
        while not trained:
            await asyncio.sleep(0.05)
        return adds(prompt)

    with ScriptedServer(only_after_training) as server:
        callback = runpy.run_path(str(needs.ROOT / "examples/trainer_callback.py"))["EvalplaneCallback"]
        scoring = callback([evalplane.pack()], endpoint=server.url, store=evalplane.store, log_to="wandb")
        Trainer(
            GPT2LMHeadModel(GPT2Config(vocab_size=8, n_positions=4, n_embd=4, n_layer=1, n_head=1)),
            TrainingArguments(tmp_path / "sft", max_steps=4, save_steps=2, report_to="none", use_cpu=True),
            train_dataset=[{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 8,
            callbacks=[scoring],
        ).train()
        trained = True
        runs = [result.run for result in scoring.wait()]
    assert [run.spec.model.endpoint.model for run in runs] == sorted(map(str, tmp_path.glob("sft/checkpoint-*")))
    metric = runs[0].status.results[0].primary
    assert offline_wandb.curves(f"evalplane/sums/{metric.name}") == [("sft", [(2, metric.value), (4, metric.value)])]
