"""Random stores of a few models, and the marks that `evalplane compare` gives to a pair of their runs."""

import json
import random

from hypothesis import strategies as st

from tests.support.in_process import invoke
from tests.support.showcase import Shelf

DIRECTIONS = {"right": "higher", "harm": "lower"}

_RUN = st.fixed_dictionaries(
    {
        "model": st.sampled_from(["p", "q", "r"]),
        "benchmarks": st.sampled_from(["a", "b", "ab", "ab"]),
        "levels": st.tuples(st.sampled_from([0.2, 0.5, 0.65, 0.8]), st.sampled_from([0.2, 0.35, 0.8])),
        "baseline": st.none() | st.integers(0, 4),
        "oddity": st.sampled_from([None, None, None, "errors", "graded", "limit", "version"]),
        "seed": st.integers(0, 99),
    }
)
STORES = st.lists(_RUN, min_size=3, max_size=5)


def stocked(folder, runs):
    shelf = Shelf(folder)
    for name in "ab":
        shelf.publish(name, metrics=[{"key": key, "direction": way} for key, way in DIRECTIONS.items()])
    for index, run in enumerate(runs):
        fields = {"limit": {"limit": 40}, "version": {"definition": 2}}.get(run["oddity"], {})
        results = {name: {"marks": _samples(name, run)} | fields for name in run["benchmarks"]}
        baseline = None if run["baseline"] is None else f"run-{run['baseline']}"
        shelf.add(f"run-{index}", results, model={"name": run["model"]}, baseline=baseline)
    return shelf


def _samples(benchmark, run):
    """Most problems are as hard for one model as for another, so that pairing matters."""
    hardness, luck, samples = random.Random(benchmark), random.Random(run["seed"]), []
    for index in range(40):
        shared = hardness.random()
        level = luck.random() if luck.random() < 0.1 else shared
        right, harm = (float(level < share) for share in run["levels"])
        scores = {"right": right * (0.75 if run["oddity"] == "graded" else 1), "harm": harm}
        samples.append(None if run["oddity"] == "errors" and index % 9 == 0 else {"mark": right, "scores": scores})
    return samples


def compared(shelf, base, run, benchmark):
    """By metric: the delta that the command prints, and `better`, `worse` or None."""
    printed = invoke("compare", base, run, "--benchmark", benchmark, "-o", "json", "--store", shelf.store.location)
    [found] = json.loads(printed)["benchmarks"]
    marks = {}
    for metric in (each for each in found["metrics"] if each["name"] in DIRECTIONS):
        delta = metric["delta"]
        better = (delta["value"] > 0) == (DIRECTIONS[metric["name"]] == "higher")
        marks[metric["name"]] = delta, None if delta["pValue"] > 0.05 else "better" if better else "worse"
    return marks
