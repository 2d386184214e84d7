"""`evalplane sweep` over eight adapters on real vLLM, beside a loop that starts vLLM and runs `lm_eval` for each."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from itertools import combinations
from statistics import mean

import psutil

from evalplane.serving.engines import VLLM_PYTHON
from tests.performance.against_stock import WITHOUT_TORCH
from tests.performance.figures import Figure, at_least, at_most
from tests.performance.processes import timed
from tests.support import real_vllm, small_model
from tests.support.beside_stock import SUBJECT, largest_gap
from tests.support.stock import Stock

STEPS = range(100, 900, 100)
QUESTIONS = 16
LAYERS = ["q_proj", "v_proj"]
BLOCKS = ["--block-size", "32"]
STARTED = "Application startup complete"
WALL, CPU, SERVER = "Wall time", "CPU time", "vLLM's CPU time"


def measure(bench):
    real_vllm.python()
    out = write_adapters(bench.folder())
    with _cost() as ours:
        evalplane, runs = sweep(bench, out)
    samples = [_samples(evalplane, run) for run in runs]
    log = max((evalplane("logs", run).stdout for run in runs), key=lambda text: text.count(STARTED))
    yield Figure(f"Server starts for {len(STEPS)} adapters", log.count(STARTED), at_most(1), unit="")
    assert STARTED in log, log

    with _cost() as theirs:
        cold, starts = zip(*(_cold_start(bench, out / f"checkpoint-{step}") for step in STEPS), strict=True)
    detail = f"over every choice of {QUESTIONS} questions, for each adapter"
    gap = max(map(largest_gap, samples, cold))
    yield Figure("Largest difference from a cold start's log-probability", gap, at_most(0.001), detail, unit="")
    apart = min(largest_gap(samples[one], cold[other]) for one, other in combinations(range(len(STEPS)), 2))
    yield Figure("The same between the two closest adapters", apart, at_least(0.1), "they really differ", unit="")
    for kind in WALL, CPU:
        detail = f"{ours[kind]:.0f} s against {theirs[kind]:.0f} s"
        yield Figure(f"{kind} for the sweep, against the loop", ours[kind] / theirs[kind], at_most(0.25), detail)
    inference = ours[SERVER] - mean(starts)
    detail = (
        f"{inference:.0f} s of inference, {mean(starts):.0f} s to start vLLM, {ours[CPU] - ours[SERVER]:.0f} s else"
    )
    yield Figure("The sweep's CPU time, against its inference alone", ours[CPU] / inference, None, detail)


def write_adapters(out):
    import transformers

    for step in STEPS:
        network = transformers.AutoModelForCausalLM.from_pretrained(small_model.folder(), dtype="float32")
        small_model.write_adapter(network, out / f"checkpoint-{step}", seed=step, layers=LAYERS)
    return out


def sweep(bench, out):
    """The command, and the names of its runs by step."""
    evalplane, (env, args) = bench.evalplane(), real_vllm.launch_settings()
    evalplane.env |= env | {VLLM_PYTHON: real_vllm.python()}
    pack = evalplane.pack("task", runner="lm-eval", suites=[SUBJECT], numFewshot=0, limit=QUESTIONS)
    server = {"engine": "vllm", "args": [*args, "--max-model-len", str(real_vllm.CONTEXT)]}
    flags = ["-m", out / "checkpoint-*", "--set", f"model.server={json.dumps(server)}", "-o", "json"]
    suite = json.loads(evalplane("sweep", pack, *flags, timeout=None).stdout)
    return evalplane, [checkpoint["run"] for checkpoint in suite["status"]["checkpoints"]]


def _samples(evalplane, run):
    return sorted(evalplane.json("samples", run), key=lambda row: int(row["id"].rpartition("/")[2]))


def _cold_start(bench, adapter):
    """One turn of the loop. Returns the rows of stock's log of samples, and the CPU seconds of the server's start."""
    lora = ["--enable-lora", "--max-lora-rank", "8", "--lora-target-modules", *LAYERS]
    stock = Stock(bench.folder())
    (stock.folder / "sitecustomize.py").write_text(WITHOUT_TORCH)
    with real_vllm.server(stock.folder, *BLOCKS, *lora, "--lora-modules", f"adapter={adapter}") as vllm:
        start = vllm.cpu_seconds()
        flags = ["--num_fewshot", 0, "--limit", QUESTIONS, "--batch_size", 8, "--log_samples"]
        command = stock.command(SUBJECT, vllm.url, *flags, model="adapter", concurrency=4, tokenizer="remote")
        timed(command, stock.folder, stock.env | vllm.env | {"PYTHONPATH": str(stock.folder), "TQDM_DISABLE": "1"})
    return sorted(stock.samples(SUBJECT), key=lambda row: row["doc_id"]), start


@contextmanager
def _cost():
    """Processes are read while they live, since nobody gets the time of an engine that is killed with its server."""
    by_process, spent, ended = {}, {}, threading.Event()

    def watch():
        while not ended.wait(0.2):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if words := " ".join(process.cmdline()):  # A zombie has none.
                        is_server = "vllm.entrypoints" in words or words.startswith("VLLM::")
                        by_process[process] = is_server, sum(process.cpu_times()[:2])

    started, watcher = time.monotonic(), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield spent
    finally:
        ended.set()
        watcher.join()
    spent[WALL], spent[CPU] = time.monotonic() - started, sum(seconds for _, seconds in by_process.values())
    spent[SERVER] = sum(seconds for is_server, seconds in by_process.values() if is_server)
