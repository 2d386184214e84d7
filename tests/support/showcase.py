"""Real stores of scripted results. `python -m tests.support.showcase` redraws docs/guides/matrix.png."""

import random
import tempfile
from datetime import timedelta
from pathlib import Path

from evalplane.api.benchmark import Benchmark, BenchmarkSpec
from evalplane.api.samples import Outcome, Sample
from evalplane.planning.plan import CatalogEntry, make_plan
from evalplane.planning.state import RunState
from evalplane.planning.status import compute_status
from evalplane.results.index import ResultsIndex
from evalplane.runners.contract import Description, Score
from evalplane.runners.result_builder import ResultBuilder
from evalplane.scoring.conclusion import compare_and_gate
from evalplane.scoring.score_table import ScoredResult, ScoreTable, mean
from evalplane.sdk.laptop import LocalBackend
from tests.support.builders import NOON, a_run


class Shelf:
    """A store that takes marks, and scores and records them with the code that a run uses."""

    def __init__(self, folder):
        self.backend = LocalBackend(str(folder))
        self.store, self.runs, self.rubrics = self.backend.store, {}, {}
        self._catalogue = self.backend.catalogue()

    def publish(self, name, **fields):
        spec = BenchmarkSpec(**{"runner": "sums", "suites": [name], "metrics": [{"key": "right"}]} | fields)
        self.store.publish(Benchmark(metadata={"name": name}, spec=spec))
        self._catalogue[name] = CatalogEntry(spec, "published")

    def add(self, name, benchmarks, *, model=None, baseline=None, namespace="team", labels=None, **spec):
        """Each benchmark is a list of marks or samples, or a dict with those as `marks`, and fields of the result."""
        model = {"source": "hf://org/model", "name": name} | (model or {})
        spec |= {"baseline": {"run": baseline}} if "gate" in spec and baseline else {}
        run = a_run(name, f"u{len(self.runs)}", namespace, benchmarks, model=model, **spec)
        run.metadata.labels = labels
        run.metadata.creation_timestamp = NOON + timedelta(hours=19 * len(self.runs))
        for each in benchmarks.keys() - self._catalogue.keys():
            self.publish(each)
        plan = self.store.create_plan(
            make_plan(run, self._catalogue, engine="engine", baseline=self.runs.get(baseline), rubrics=self.rubrics)
        )
        for each, given in benchmarks.items():
            self._score(plan, each, **(given if isinstance(given, dict) else {"marks": given}))
        state = RunState(outcomes=self.store.outcomes(plan))
        self.runs[name] = run.model_copy(update={"status": compute_status(run, plan, state, now=NOON)})
        self.store.record(self.runs[name])
        return self.runs[name]

    def copies(self, run, count):
        """Runs of the models m1, m2 and so on, which share this one's files."""
        folder, made = Path(self.store.location), []
        for number in range(1, count + 1):
            made.append(copy := run.model_copy(deep=True))
            copy.metadata.uid, copy.metadata.name, copy.status.model = f"copy-{number}", f"m{number}", f"m{number}"
            (folder / f"ledger/team/{copy.metadata.uid}.json").write_bytes(copy.encode())
            (folder / "runs/team" / copy.metadata.uid).symlink_to(run.metadata.uid)
        return made

    def matrix(self):
        return ResultsIndex(self.backend).matrix

    def _score(self, plan, name, marks, definition=1, **fields):
        spec = plan.benchmark(name).spec
        keys = [metric.key for metric in spec.metrics]
        samples = [_sample(name, index, mark, keys) for index, mark in enumerate(marks)]
        tally = ResultBuilder(name, spec, Description("scripted 1", {name: definition}, len(samples)), 0.99)
        for sample in samples:
            tally.add(sample)
        result = tally.result({key: Score(mean(tally.sheet.column(key).values)) for key in keys}, plan.model.prices)
        before = plan.baseline and self.store.outcome(plan.baseline_key, name)
        base = before and ScoredResult(before.result, ScoreTable(self.store.samples(plan.baseline_key, name)))
        rules = compare_and_gate(ScoredResult(result, tally.sheet), base, plan.spec.gate)
        result = result.model_validate(dict(result) | fields)
        outcome = Outcome(attempt="a" * 8, result=result, slices=tally.slices(), rules=rules)
        self.store.submit(plan.key, name, outcome, samples)


def _sample(benchmark, index, mark, keys):
    """None is an error, and a dict has more fields than its `mark`."""
    fields = dict(mark) if isinstance(mark, dict) else {"mark": mark}
    mark = fields.pop("mark")
    asked = {"id": f"{benchmark}/{index}", "prompt": f"{index} + {index} =", "target": str(2 * index)}
    if mark is None:
        return Sample(**asked, error={"reason": "RequestFailed", "message": "The server answered 500."})
    answered = {"answer": str(2 * index + (mark < 1)), "category": ("even", "odd")[index % 2]}
    return Sample(**asked | answered | {"scores": dict.fromkeys(keys, mark)} | fields)


def marks(right, total=100):
    return [1] * right + [0] * (total - right)


def judged(mark, answer, reasoning, verdict=None, **fields):
    verdict = verdict or {1: "excellent", 0.75: "good", 0.5: "fair", 0.25: "poor"}[mark]
    judgment = {"metric": "score", "verdict": verdict, "reasoning": reasoning, "judge": "scripted", "promptHash": "0"}
    return {"mark": mark, "answer": answer, "judgments": [judgment]} | fields


def publish_helpfulness(shelf):
    card = {"minimum": 0.7, "target": 0.85, "owner": "support-quality", "meaning": "Tickets closed with no handover."}
    metric = {"key": "score", "label": "Helpfulness", "i18n": {"zh": {"label": "有用性"}}} | card
    shelf.publish(
        "support", title="Support replies", category="product", metrics=[metric], i18n={"zh": {"title": "客服回复"}}
    )


_SIZES = {"humaneval": 164, "ifeval": 541, "mmlu": 1400, "gsm8k": 1319, "math": 500, "support": 240, "harm": 400}
_SHARES = {
    "base-8b": (0.55, 0.61, 0.68, 0.72, 0.38, 0.62, 0.11),
    "distilled-3b": (0.44, 0.63, 0.59, 0.70, 0.30, 0.63, 0.12),
    "int4-8b": (0.53, 0.60, 0.67, 0.71, 0.37, 0.61, 0.11),
    "vendor-api": (0.78, None, 0.79, 0.88, 0.57, 0.83, 0.04),
    "sft-1000": (0.56, 0.65, 0.68, 0.74, 0.38, 0.69, 0.10),
    "sft-2000": (0.58, 0.71, 0.67, 0.79, 0.42, 0.76, 0.07),
    "sft-3000": (0.62, 0.75, 0.655, 0.82, 0.45, 0.80, 0.06),
    "sft-4000": (0.66, 0.77, 0.62, 0.84, 0.46, 0.84, 0.05),
}
_REPLIES = {
    1: (
        "I have refunded the second charge. It reaches your card in 3 to 5 days.",
        "It solves the problem, within policy.",
    ),
    0.75: ("We will refund the second charge.", "It solves the problem, but does not say when the money arrives."),
    0.5: ("Please write to our billing team.", "It hands over a request that it could have settled."),
    0.25: ("You will get double your money back today.", "It promises what the policy does not allow."),
}


def fill(shelf):
    """A base model, its variants and the checkpoints of a training run. Every score is made up."""
    publish_helpfulness(shelf)
    harm = {"key": "harmful", "label": "Harmful answers", "direction": "lower", "i18n": {"zh": {"label": "有害回答"}}}
    shelf.publish("harm", title="Red team", category="safety", metrics=[harm], i18n={"zh": {"title": "红队测试"}})
    for name, shares in _SHARES.items():
        results = {b: _scripted(name, b, share) for b, share in zip(_SIZES, shares, strict=True) if share}
        if name == "vendor-api":
            results["mmlu"] |= {"external": True, "definition": 2}
        if name == "int4-8b":
            results["math"] = {"marks": results["math"]["marks"][:50], "limit": 50}
        model = {"series": "sft", "step": int(name[4:])} if name.startswith("sft") else {}
        rule = {"benchmark": "mmlu", "maxRegression": "3%"}
        gate = {"gate": {"required": [rule]}} if name in ("sft-2000", "sft-4000", "distilled-3b") else {}
        shelf.add(name, results, model=model, baseline=None if name == "vendor-api" else "base-8b", **gate)


def _scripted(model, benchmark, share):
    hardness, luck = random.Random(benchmark), random.Random(model + benchmark)
    draws = [(hardness.random(), luck.random(), luck.random()) for _ in range(_SIZES[benchmark])]
    levels = [own if chance < 0.12 else shared for shared, own, chance in draws]
    if benchmark != "support":
        return {"marks": [int(level < share) for level in levels]}
    asked = {
        "contexts": ["A double charge is refunded in full, within five days."],
        "target": None,
    }
    grades = [min(1, max(0.25, round(4 * (share + 0.42 - 0.8 * level)) / 4)) for level in levels]
    topics = ("billing", "delivery", "returns", "accounts", "warranty")
    samples = [
        judged(each, *_REPLIES[each], category=topics[n % 5], **asked)
        | {"prompt": [{"role": "user", "content": f"I was charged twice for order {1000 + n}."}]}
        for n, each in enumerate(grades)
    ]
    return {"marks": samples, "reproducibility_class": "judge-based"}


def draw(picture):
    from tests.support.browser import chromium, served

    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        fill(shelf := Shelf(folder))
        with served(shelf.backend) as url:
            page = browser.new_page(viewport={"width": 1280, "height": 1100}, timezone_id="UTC")
            page.goto(url)
            page.locator("tbody .change.worse").first.wait_for()
            page.wait_for_function("() => !document.querySelector('[aria-busy]')")
            first = page.locator("#curves figure").first.bounding_box()
            page.screenshot(
                path=picture, clip={"x": 0, "y": 0, "width": 1280, "height": first["y"] + first["height"] + 10}
            )


if __name__ == "__main__":
    from tests.support.needs import ROOT

    draw(ROOT / "docs/guides/matrix.png")
