"""A store with runs in every state, a grid and a raced sweep. `python -m` of it redraws a picture of the manual."""

import tempfile

from evalplane.api.checkpoints import Checkpoint
from evalplane.api.grid import GRID_LABEL, GRID_PLACE_LABEL
from evalplane.api.race import RaceStatus
from evalplane.api.slo import EvalSLO
from evalplane.api.status import Failure, Phase, Progress
from evalplane.api.suite import EvalSuite, EvalSuiteStatus
from evalplane.planning.checkpoints import with_run
from evalplane.planning.plan import RunKey
from evalplane.planning.state import RunState
from evalplane.planning.status import PhaseReason, compute_status
from evalplane.results.reader import ResultsReader
from evalplane.scoring.pick import pick
from tests.support.builders import NOON, a_run
from tests.support.needs import ROOT
from tests.support.showcase import Shelf, marks

MARKUP = '</script><img src=x onerror="document.title=1"><b>bold</b>'
ENDPOINT = "http://inference.internal.example:8000/v1"
RULES = [
    {"benchmark": "sums", "maxRegression": "2%", "reason": "Invoices must add up."},
    {"benchmark": "sums", "category": "odd", "maxRegression": "2%"},
    {"benchmark": "manners", "maxRegression": "3%", "reason": MARKUP},
    {"benchmark": "manners", "threshold": "80%"},
    {"benchmark": "sums", "metric": "latency_p95", "threshold": "3s"},
]
SLO = EvalSLO(
    metadata={"name": "right-sums", "namespace": "team"},
    spec={"selector": {"model": "base"}, "events": "samples", "threshold": 1, "objective": 0.7, "window": "36500d"},
)


def timed(its_marks, milliseconds=400, tokens=30, **fields):
    usage = {"prompt_tokens": 200, "completion_tokens": tokens}
    return [{"mark": mark, "latency_ms": milliseconds + n, **usage, **fields} for n, mark in enumerate(its_marks)]


def add_runs(shelf, rules=RULES):
    shelf.add("base", {"sums": timed(marks(160, 200)), "manners": marks(170, 200)})
    results = {"sums": timed(marks(130, 200)), "manners": [0] * 7 + marks(168, 193)}
    model = {"source": "hf://org/tuned", "prices": {"input": 0.5, "output": 1.5}}
    shelf.add("tuned", results, baseline="base", model=model, gate={"required": rules}, generation={"temperature": 0.7})
    shelf.add("unsure", {"manners": results["manners"]}, baseline="base", gate={"required": RULES[2:3]})
    message = f"{ENDPOINT} did not answer: cannot connect to inference.internal.example:8000. {MARKUP}"
    broken = add_unscored(shelf, "broken", failure=Failure(reason="EndpointUnreachable", message=message))
    shelf.store.put_log(RunKey.of(broken), "runner-sums", f"\x1b[31mPOST {ENDPOINT}/completions\x1b[0m\n{MARKUP}\n")
    add_unscored(shelf, "waiting", held=PhaseReason(Phase.QUEUED, "Queued", "It waits for a GPU."), done=120)


def add_unscored(shelf, name, done=0, **state):
    run = a_run(name, f"u-{name}", benchmarks=["sums"], model={"endpoint": {"url": ENDPOINT, "model": name}})
    status = compute_status(run, None, RunState(), now=NOON, **state)
    status.progress = Progress(done=done, total=200, summary=f"{done}/200") if done else None
    shelf.store.record(run := run.model_copy(update={"status": status}))
    shelf.runs[name] = run
    return run


def add_grid(shelf):
    """Its runs began in another order than that of its rows."""
    variants = {2: ("small (Think.)", 78, 900, 300), 1: ("small (Be brief.)", 60, 200, 20)}
    variants |= {3: ("large (Be brief.)", 84, 500, 20), 4: (f"large ({MARKUP})", 82, 1900, 320)}
    for place, (model, right, milliseconds, tokens) in variants.items():
        samples = timed(marks(right), milliseconds, tokens, **({"answer": MARKUP} if place == 4 else {}))
        prices = {"input": 1, "output": 4} if place > 2 else {"input": 0.2, "output": 0.6}
        labels = {GRID_LABEL: "prompts", GRID_PLACE_LABEL: f"{place}-of-4"}
        shelf.add(f"prompts-{place}", {"quiz": samples}, model={"name": model, "prices": prices}, labels=labels)


def add_sweep(shelf):
    checkpoints, entries, whole = [], [], []
    for step, right, answered in (500, 20, 50), (1000, 165, 200), (1500, 178, 200), (2000, 180, 200), (2500, 70, 100):
        name, dropped = f"checkpoint-{step}", answered < 200
        results = {"sums": {"marks": marks(right, answered), "partial": dropped or None}}
        run = shelf.add(f"sft-{step}", results, model={"name": name, "series": "sft", "step": step}, baseline="base")
        checkpoints.append(with_run(Checkpoint(name=name, source=f"/out/{name}", series="sft", step=step), run))
        entry = {"model": name, "problems": answered, "state": "Won" if step == 2000 else "Dropped"}
        entries.append(entry | ({} if step == 2000 else {"droppedAfter": answered, "droppedFor": "checkpoint-2000"}))
        whole += [] if dropped else [run]
    race = RaceStatus(benchmark="sums", metric="right", problems=200, winner="checkpoint-2000", entries=entries)
    status = EvalSuiteStatus(
        checkpoints=checkpoints, race=race, best=pick(whole, ResultsReader(shelf.backend).scored_result)
    )
    spec = {
        "checkpoints": {"sources": ["/out/checkpoint-*"]},
        "race": {},
        "template": {"benchmarks": [{"name": "sums"}]},
    }
    suite = EvalSuite(metadata={"name": "sft", "namespace": "team"}, spec=spec, status=status)
    shelf.store.record_sweep(suite)


def fill(shelf):
    add_runs(shelf)
    add_grid(shelf)
    add_sweep(shelf)
    return shelf


def draw(picture):
    from tests.support.browser import chromium, served

    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        add_runs(shelf := Shelf(folder), [RULES[0], RULES[2] | {"reason": "Customers read every reply."}, RULES[3]])
        with served(shelf.backend) as url:
            page = browser.new_page(viewport={"width": 1100, "height": 1000}, timezone_id="UTC")
            page.goto(f"{url}#view=run&id={shelf.runs['tuned'].metadata.uid}")
            rules = page.locator("#rules").bounding_box()
            page.screenshot(
                path=picture, clip={"x": 0, "y": 0, "width": 1100, "height": rules["y"] + rules["height"] + 14}
            )


if __name__ == "__main__":
    draw(ROOT / "docs/guides/run-page.png")
