"""Scores each checkpoint that a Hugging Face Trainer saves, while training goes on.

scoring = EvalplaneCallback(["gsm8k"], sample=500, log_to="wandb")
Trainer(..., callbacks=[scoring]).train()
results = scoring.wait()
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from transformers import TrainerCallback

import evalplane


class EvalplaneCallback(TrainerCallback):
    def __init__(self, benchmarks, *, folder=None, **keywords):
        """`keywords` go to evalplane.run. `folder` is output_dir as a cluster sees it, such as pvc://training/sft."""
        self._benchmarks, self._folder, self._keywords = benchmarks, folder, keywords
        self._queue = ThreadPoolExecutor(1)  # One checkpoint at a time, so that they do not compete for a GPU.
        self._results = []

    def on_save(self, args, state, control, **kwargs):
        if not state.is_world_process_zero:
            return
        output = Path(args.output_dir).resolve()
        fields = {"model.series": output.name, "model.step": state.global_step} | self._keywords.get("set", {})
        keywords = self._keywords | {"model": f"{self._folder or output}/checkpoint-{state.global_step}", "set": fields}
        self._results.append(self._queue.submit(evalplane.run, self._benchmarks, progress=False, **keywords))

    def wait(self):
        """Each checkpoint's result, or the error that it raised. Call it before the program ends."""
        return [each.exception() or each.result() for each in self._results]
