"""`sweep --watch` beside a real training job, with real weights on the CPU server."""

import json
import subprocess
import sys

import pytest

from evalplane import Client
from tests.support import needs, training
from tests.support.cluster.waiting import wait_until


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_checkpoint_is_scored_once_across_a_kill_and_the_curve_reaches_both_trackers(
    evalplane, mlflow_server, offline_wandb
):
    for module in ("torch", "transformers", "accelerate"):
        needs.module(module)
    trackers = ["--log-to", mlflow_server.log_to, "--log-to", offline_wandb.log_to]
    command = ["sweep", evalplane.pack(limit=training.COUNT), "-m", "sft/checkpoint-*", "--watch", *trackers]
    client = Client(evalplane.store)

    def has(step, phase):
        assert sweep.poll() is None, sweep.stderr.read()
        return any((each.run.spec.model.step, each.run.status.phase) == (step, phase) for each in client.list())

    def train_on():
        trainer.stdin.write(b"\n")
        trainer.stdin.flush()

    program = [sys.executable, "-P", training.__file__, evalplane.folder / "sft"]
    with subprocess.Popen(program, stdin=subprocess.PIPE) as trainer:
        with evalplane.start(*command) as sweep:
            try:
                train_on()
                wait_until(lambda: has(30, "Succeeded"), "the second checkpoint's score", 400, interval=0.5)
                train_on()
                wait_until(lambda: has(45, "Running"), "the third checkpoint's run", 200, interval=0.2)
            finally:
                sweep.kill()
        before = {each.run.spec.model.step: each.run.metadata.uid for each in client.list()}
        assert list(before) == [30, 45]
        with evalplane.start(*command, "-o", "json") as sweep:
            try:
                wait_until(lambda: has(45, "Succeeded"), "the third checkpoint's score", 400, interval=0.5)
                trainer.stdin.close()
                shown, notices = sweep.communicate(timeout=400)
            finally:
                sweep.kill()
    assert (trainer.returncode, sweep.returncode) == (0, 0), notices

    runs = [each.run for each in client.list()]
    assert sorted((run.spec.model.step, run.status.phase) for run in runs) == [
        (s, "Succeeded") for s in (15, 30, 45, 60)
    ]
    assert set(before.values()) < {run.metadata.uid for run in runs}
    curve = sorted((run.spec.model.step, run.status.results[0].primary.value) for run in runs)
    print(curve, notices)
    assert curve[0][1] < curve[-1][1]
    assert json.loads(shown)["status"]["best"]["step"] == max(curve, key=lambda point: point[1])[0]
    assert mlflow_server.curves("evalplane/sums/right") == [("sft", curve)]
    [(name, points)] = offline_wandb.curves("evalplane/sums/right")
    assert (name, sorted(points)) == ("sft", curve) and points != curve
