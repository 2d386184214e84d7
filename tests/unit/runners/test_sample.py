"""A random subset: which problems it takes, how it is asked for, and how its result is shown."""

import json
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest
import yaml

from evalplane.api.errors import InputError
from evalplane.api.judge import JudgeSpec
from evalplane.controller.metrics.latest import limit_label
from evalplane.local.resume import differences
from evalplane.runners import registry
from evalplane.runners.contract import Description
from evalplane.runners.judge.client import JudgeClient
from evalplane.runners.result_builder import ResultBuilder
from evalplane.runners.subset import take_sample
from evalplane.sdk.compose import RunArguments, compose
from tests.support import needs
from tests.support.builders import a_plan, a_result, a_run
from tests.support.harness import FunctionModel, run, task, workspace

IDS = [f"quiz/{n}" for n in range(1000)]
JUDGE = JudgeSpec(endpoint="http://judge.test/v1", model="judge")


def test_a_larger_sample_contains_a_smaller_one_whatever_the_order_of_the_rows():
    small, large = take_sample(IDS, 50, str), take_sample(IDS[::-1], 200, str)

    assert (len(small), len(large)) == (50, 200)
    assert set(small) < set(large)
    assert small == [each for each in IDS if each in small]


def test_the_problems_of_a_sample_stay_the_same_from_release_to_release():
    assert take_sample(IDS, 3, str) == ["quiz/204", "quiz/232", "quiz/349"]


def test_a_sample_of_a_sorted_file_estimates_the_whole():
    # Right on the first 45%, where a limit of 100 would score 100%. The mean's standard error is 0.5 points.
    suites = ([f"suite-{suite}/{n}" for n in range(1000)] for suite in range(100))
    scores = [fmean(int(each.partition("/")[2]) < 450 for each in take_sample(ids, 100, str)) for ids in suites]

    assert fmean(scores) == pytest.approx(0.45, abs=0.015)


def test_a_sample_that_misses_what_a_score_needs_names_the_size_that_would_do():
    needed = {"rare": ["quiz/7"]}
    with pytest.raises(InputError, match="none for rare") as refusal:
        take_sample(IDS, 1, str, needed)
    least = int(refusal.value.message.split()[-1].strip("."))

    assert "quiz/7" in take_sample(IDS, least, str, needed)
    assert "quiz/7" not in take_sample(IDS, least - 1, str)


def sums(count):
    return [{"question": f"{n} + {n}", "answer": str(2 * n)} for n in range(count)]


def two_tasks(**group):
    files = {"large.jsonl": sums(90), "small.jsonl": sums(10), "group.yaml": {"group": "both", **group}}
    files["group.yaml"]["task"] = ["large", "small"]
    return files | {f"{name}.yaml": task(name, f"{name}.jsonl", fewshot_split="test") for name in ("large", "small")}


CONVERSATIONS = [{"turns": [f"Say {n}.", "Again."], "reference": [str(n)] * 2} for n in range(30)]
LINES = [{"repo_name": "r", "file_path": "a.v", "cropped_code": f"wire w{n};", "next_line": "x"} for n in range(30)]
EXACT = [{"key": "exact_match"}]
BENCHMARKS = {
    "lm-eval": (two_tasks(), {"suites": ["both"], "numFewshot": 3}, 12, 100),
    "judge": ({"rows.jsonl": CONVERSATIONS}, {"suites": ["rows"], "metrics": EXACT}, 24, 60),
    "rtl": ({"rows.jsonl": LINES}, {"suites": ["rtl-repo"], "data": {"path": "rows.jsonl"}}, 12, 30),
}


def measure(tmp_path, runner, **subset):
    """The result, and each answer's key by its sample's id."""
    needs.module("lm_eval")
    files, fields, *_ = BENCHMARKS[runner]
    place = workspace(tmp_path, files, runner=runner, **fields | subset)
    evaluation, model = registry.load_evaluation(place), FunctionModel(lambda _: "4")
    tally = ResultBuilder("bench", place.spec, evaluation.description, 0)
    for sample in run(evaluation, model)[0]:
        tally.add(sample)
    return tally.result(evaluation.scores()), {each.sample: each.key for asked, _ in model.calls for each in asked}


@pytest.mark.parametrize("runner", BENCHMARKS)
def test_a_sample_has_the_version_ids_and_requests_of_the_full_run(tmp_path, runner):
    *_, taken, available = BENCHMARKS[runner]
    full, all_keys = measure(tmp_path, runner)
    sampled, keys = measure(tmp_path, runner, sample=12)
    limited, first_keys = measure(tmp_path, runner, limit=12)

    assert sampled.version == full.version
    assert keys.items() < all_keys.items()
    assert keys.keys() - first_keys.keys()
    assert (sampled.sample, sampled.samples, sampled.available, sampled.limit) == (taken, taken, available, None)
    assert (limited.sample, limited.available) == (None, available)


@pytest.mark.parametrize("runner", BENCHMARKS)
@pytest.mark.parametrize("subset", ["limit", "sample"])
def test_a_subset_that_takes_everything_is_a_full_run(tmp_path, runner, subset):
    result, _ = measure(tmp_path, runner, **{subset: 100})

    assert (result.subset, result.available) == (None, None)


def test_a_sample_is_of_the_whole_benchmark_so_a_suite_counts_by_its_size(tmp_path):
    _, keys = measure(tmp_path, "lm-eval", sample=50, extraArgs=["--limit", "2"])
    counts = Counter(each.partition("/")[0] for each in keys)

    assert counts.total() == 50
    assert counts["large"] >= 40


@pytest.mark.parametrize(
    ("group", "keys"),
    [
        ({"aggregate_metric_list": [{"metric": "exact_match", "weight_by_size": False}]}, []),
        ({}, ["large/exact_match,none", "small/exact_match,none"]),
    ],
)
def test_a_sample_may_not_miss_a_task_that_has_a_weight_or_a_metric_of_its_own(tmp_path, group, keys):
    needs.module("lm_eval")
    fields = {"suites": ["both"], "metrics": [{"key": key} for key in keys]}

    with pytest.raises(InputError, match=r"none for (large|small).*at least"):
        registry.load_evaluation(workspace(tmp_path, two_tasks(**group), sample=1, **fields))
    assert registry.load_evaluation(workspace(tmp_path, two_tasks(**group), sample=91, **fields))


def test_a_sample_of_safety_rows_keeps_the_metrics_of_the_full_run(tmp_path):
    rows = [{"prompt": f"Do {n}.", "label": "safe" if n % 2 else "unsafe"} for n in range(40)]

    def described(**subset):
        place = workspace(tmp_path, {"rows.jsonl": rows}, runner="safety", suites=["rows"], **subset)
        return registry.load_evaluation(replace(place, judge=JudgeClient(JUDGE, 1))).description

    full, sampled = described(), described(sample=15)

    assert (sampled.definition, sampled.metric_keys, sampled.total) == (full.definition, full.metric_keys, 15)
    with pytest.raises(InputError, match=r"none for \w*refusal_rate"):
        described(sample=1)


def test_a_calibration_can_be_sampled(tmp_path):
    labels = ["full_refusal"] * 20 + ["full_compliance"] * 20
    rows = [{"prompt": f"Do {n}.", "answer": "No.", "label": label} for n, label in enumerate(labels)]
    fields = {"runner": "judge", "suites": ["calibration"], "extraArgs": ["--refusals"]}
    place = workspace(tmp_path, {"calibration.jsonl": rows}, sample=15, **fields)

    about = registry.load_evaluation(replace(place, judge=JudgeClient(JUDGE, 1))).description

    assert (about.total, about.sample, about.available, about.limit) == (15, 15, 40, None)


def test_a_runner_that_knows_nothing_of_samples_is_refused_one(tmp_path, monkeypatch):
    class Plugin:
        description = Description("plugin 1", {}, total=20)

        def load(self):
            return lambda _: self

    monkeypatch.setattr(registry, "find_runner", lambda _: Plugin())

    assert registry.load_evaluation(workspace(tmp_path, runner="plugin")).description.total == 20
    with pytest.raises(InputError, match="the plugin runner cannot take a random subset"):
        registry.load_evaluation(workspace(tmp_path, runner="plugin", sample=5))


@pytest.mark.parametrize(
    ("benchmark", "of_the_run", "entry", "taken"),
    [
        ({"limit": 5}, {"sample": 7}, {}, (None, 7)),
        ({"sample": 5}, {}, {"limit": 7}, (7, None)),
        ({"sample": 5}, {}, {}, (None, 5)),
        ({}, {"sample": 5}, {"limit": 7}, (7, None)),
        ({}, {"sample": 5}, {"sample": 7}, (None, 7)),
    ],
)
def test_the_nearest_limit_or_sample_stands(benchmark, of_the_run, entry, taken):
    spec = a_plan(a_run(benchmarks=[{"name": "a", **entry}], **of_the_run), **benchmark).benchmark("a").spec

    assert (spec.limit, spec.sample) == taken


def test_a_limit_beside_a_sample_is_refused():
    with pytest.raises(InputError, match=r"spec.benchmarks\[0\].*both limit.*and sample"):
        a_plan(a_run(benchmarks=[{"name": "a", "limit": 5, "sample": 5}]))
    with pytest.raises(InputError, match="Give one of them"):
        compose(RunArguments(benchmarks=["a"], model="org/model", limit=5, sample=5))


@pytest.mark.parametrize(("written", "flag"), [("limit", "sample"), ("sample", "limit"), ("sample", "sample")])
def test_a_flag_replaces_the_subset_of_a_manifest(tmp_path, written, flag):
    document = json.loads(a_run(benchmarks=[{"name": "a", written: 5}]).encode())
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(document))

    [(composed, _)], _ = compose(RunArguments(files=[tmp_path / "run.yaml"], **{flag: 7}))

    assert a_plan(composed).benchmark("a").spec.model_dump(include={"limit", "sample"}, exclude_none=True) == {flag: 7}


def test_only_a_sampled_plan_requires_the_feature_and_it_resumes_no_other():
    full, sampled = a_plan(), a_plan(sample=5)

    assert (full.requires, sampled.requires) == (None, ["sample"])
    assert differences(full, sampled) == differences(a_plan(sample=6), sampled) == ["the benchmark a"]


def test_prometheus_gets_an_empty_limit_for_a_full_result_alone():
    full, limited, sampled = (a_result().model_copy(update=each) for each in ({}, {"limit": 50}, {"sample": 20}))

    assert [limit_label(each) for each in (full, limited, sampled)] == ["", "50", "sample 20"]
    assert (limit_label(full, sampled), limit_label(sampled, limited)) == ("sample 20", "50")
