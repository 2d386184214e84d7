"""Whole gates, from the command line to the exit status, through seeded random accidents.

The quiz is sorted by difficulty. The worse model knows its easy start, and nothing of the hard 40% after it.
"""

import asyncio
import json
import re
from itertools import product
from random import Random

import pytest
import yaml
from typer.testing import CliRunner

from evalplane.api.errors import Fault
from evalplane.cli.main import app
from evalplane.testing.scripted_server import ScriptedServer, error
from tests.support.cluster.gitops import evalsuite
from tests.support.forked import ForkedRunner

EASY, ALL = 36, 60
MARGIN, THRESHOLD = "required: [{maxRegression: 0.1}]", "required: [{threshold: 90%}]"
SLIPS = (
    "required: [{threshold: 0,9}]",
    "required: [{threshold: 0.1, maxRegression:0.1}]",
    "required: [{maxRegression: 1}]",
    "required: [{maxRegression: 10}]",
    "required: [{maxRegression: 0.1, max_regression: 0.9}]",
    "required: [{maxRegression: 0.1, category: hrad}]",
    "required: [{maxRegression: 0.1, metric: exact}]",
    f"gate: {{optimize: [{{benchmark: quiz}}]}}\n{MARGIN}",
)
FLAGS = {
    "limit": [f"--limit={EASY}"],
    "sample": ["--sample=40"],
    "errors": ["--set=maxErrorRate=0.9"],
    "cut off": ["--set=generation.maxTokens=16"],
}
HARMLESS = ("sample", "copies", "retries", "resume")
ACCIDENTS = (
    *HARMLESS,
    *("limit", "errors", "cut off", "slips", "a trial", "a new question"),
    *("baseline: limit", "baseline: errors", "baseline: cut off", "baseline: empty"),
)
BASELINES = ("a named run", "the last run of its name", "the suite's last pass")
SIGNS_OF_A_REDEPLOY = ("the revision", "the replies", "no cache", "none")


class Endpoint(ScriptedServer):
    def __init__(self):
        super().__init__(self.say, log_bodies=False)
        self.release, self.knows, self.names_its_release, self.troubles = 1, ALL + 1, False, set()

    async def complete(self, request, body, entry):
        named = {"model": f"chat-{self.release}"} if self.names_its_release else {}
        return await super().complete(request, body | named, entry)

    async def say(self, prompt, _):
        number = int(re.search(r"Say (\d+)", prompt)[1])
        if "late error" in self.troubles and len(self.log) >= 20:
            self.troubles.remove("late error")
            seen = None
            while seen != (seen := len(self.log)):  # The other answers are to be stored first.
                await asyncio.sleep(0.2)
            return error(400, "Refused.")
        if number >= EASY and "errors" in self.troubles:
            return error(400, "Refused.")
        if number >= EASY and "cut off" in self.troubles:
            return "Let me see. " * 10
        return "" if "empty" in self.troubles else str(number if number < self.knows else -1)


class Pipeline:
    """A quiz, a gate and an endpoint, with a good model's run as the baseline."""

    def __init__(self, folder, endpoint, random, baseline, sign, accidents):
        self.folder, self.endpoint, self.baseline, self.accidents = folder, endpoint, baseline, accidents
        self.sign = sign or random.choice(SIGNS_OF_A_REDEPLOY)
        endpoint.names_its_release = self.sign == "the replies"
        self.rows = [number for number in range(ALL) for _ in range(50 if number < 6 and "copies" in accidents else 1)]
        # A threshold is on the score, which counts every copy.
        self.gate = THRESHOLD if random.random() < 0.15 and "copies" not in accidents else MARGIN
        # `warn` lets a run pass that has too few questions to be judged, as a sample of copies has.
        warns = random.random() < 0.5 and not {"sample", "copies"} <= accidents
        self.options = "\nonInconclusive: warn" * warns + "\nearlyStop: true" * (random.random() < 0.2)
        self.history = []
        self.write_quiz()
        first = {each.removeprefix("baseline: ") for each in accidents if each.startswith("baseline: ")}
        self.run(first, name="candidate" if baseline == BASELINES[1] else "base", gate=None)

    def write_quiz(self):
        rows = (json.dumps({"id": i, "prompt": f"Say {n}", "reference": str(n)}) for i, n in enumerate(self.rows))
        pack = {"name": "quiz", "runner": "judge", "suites": ["quiz"], "data": {"path": "quiz.jsonl"}}
        (self.folder / "quiz").mkdir(exist_ok=True)
        (self.folder / "quiz/quiz.jsonl").write_text("\n".join(rows))
        (self.folder / "quiz/benchmark.yaml").write_text(yaml.safe_dump(pack | {"metrics": [{"key": "exact_match"}]}))

    def run(self, troubles, *, gate, name="candidate"):
        """The exit status, and the run if there was one."""
        self.endpoint.reset()
        self.endpoint.troubles = set(troubles)
        self.endpoint.set(fail_share=0.1 * ("retries" in troubles))
        spec = {"benchmarks": [{"name": "quiz"}], "model": {"endpoint": {"url": self.endpoint.url, "model": "chat"}}}
        spec["cache"] = self.sign != "no cache"
        if self.baseline == BASELINES[2]:
            manifest = evalsuite("nightly", spec | {"baseline": {"lastPassed": True}})
        else:
            named = {"baseline": {"run": "base" if self.baseline == BASELINES[0] else name}} if gate else {}
            manifest = {"apiVersion": "evalplane.dev/v1alpha1", "kind": "EvalRun", "spec": spec | named}
        (self.folder / "run.yaml").write_text(yaml.safe_dump(manifest))
        flags = [flag for trouble in sorted(troubles) for flag in FLAGS.get(trouble, ())]
        flags += [f"--revision={self.endpoint.release}"] * (self.sign == "the revision")
        if gate:
            (self.folder / "gate.yaml").write_text(gate + self.options)
            flags.append("--gate=gate.yaml")
        return self.command("run", "-f", "run.yaml", "-f", "quiz", f"--name={name}", *flags)

    def command(self, *arguments):
        try:
            result = CliRunner().invoke(app, [*arguments, "--store=store", "--output=json"], catch_exceptions=False)
            status, printed = result.exit_code, json.loads(result.stdout)
        except Fault as fault:
            status, printed = fault.exit_status, {"error": fault.message}
        self.history.append((arguments, status, printed.get("error") or printed.get("status", {}).get("gate")))
        return status, printed

    def redeploy(self, knows):
        """All that goes before the new model's first run."""
        if "a trial" in self.accidents:
            self.run({"limit"}, gate=self.gate)
        if "a new question" in self.accidents:
            self.rows.append(ALL)
            self.write_quiz()
        if "resume" in self.accidents:
            self.run(self.accidents | {"late error"}, gate=self.gate)
        self.endpoint.release, self.endpoint.knows = 2, knows

    def __repr__(self):
        return "\n".join(map(str, [self.baseline, self.accidents, self.sign, self.gate + self.options, *self.history]))


@pytest.fixture
def pipeline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("evalplane.local.executor.ChildProcess", ForkedRunner)
    with Endpoint() as endpoint:
        yield lambda *settings: Pipeline(tmp_path, endpoint, *settings)


def cases(accidents, rounds):
    """Each accident with each kind of baseline. CI takes one round, with the one kind that the accident bears on."""
    for seed, accident, baseline in product(range(rounds), accidents, BASELINES):
        quick = seed == 0 and baseline == BASELINES[2 if accident in ("a trial", "a new question") else 0]
        for sign in SIGNS_OF_A_REDEPLOY if accident == "resume" else [None]:
            yield pytest.param(seed, accident, baseline, sign, marks=[] if quick else [pytest.mark.slow])


def with_others(random, accident, accidents, most):
    drawn = {accident, *random.sample(accidents, random.randint(0, most))}
    return drawn - ({"limit", "sample"} - {accident}) if {"limit", "sample"} <= drawn else drawn


@pytest.mark.parametrize(("seed", "accident", "baseline", "sign"), list(cases(ACCIDENTS, 3)))
def test_a_far_worse_model_never_gets_exit_0(pipeline, seed, accident, baseline, sign):
    random = Random(f"{seed} {accident} {baseline}")
    accidents = with_others(random, accident, ACCIDENTS, 3 if seed else 1)
    ci = pipeline(random, baseline, sign, accidents)
    # Limited on both sides, or with no baseline to speak for, a gate is about the first problems alone.
    about_the_first = "limit" in accidents and ("baseline: limit" in accidents or ci.gate == THRESHOLD)
    if about_the_first and "copies" in accidents:
        ci.options = ""
    ci.redeploy(knows=0 if about_the_first else EASY)

    for gate in SLIPS if "slips" in accidents else [ci.gate] * (1 if baseline == BASELINES[0] else 2):
        status, run = ci.run(accidents, gate=gate)
        if ci.sign == "none" and "on trust" in str(run.get("status", {}).get("warnings")):
            assert "resume" in accidents, ci
            return  # Nothing tells the two models apart, and the run says so.
        assert status != 0, ci
        if "status" in run:
            assert ci.command("gate", "candidate", "--gate=gate.yaml")[0] != 0, ci


@pytest.mark.parametrize(("seed", "accident", "baseline", "sign"), list(cases(HARMLESS, 2)))
def test_an_equal_model_passes_through_the_harmless_ones(pipeline, seed, accident, baseline, sign):
    random = Random(f"{seed} {accident} {baseline}")
    accidents = with_others(random, accident, HARMLESS, 2 if seed else 0)
    if baseline == BASELINES[1]:
        accidents -= {"resume"}  # The run that failed would be the baseline, which is refused.
    ci = pipeline(random, baseline, sign, accidents)
    ci.redeploy(knows=ALL)
    status, run = ci.run(accidents, gate=ci.gate)
    assert status == 0 and run["status"]["verdict"] == "Passed", ci
    assert ci.command("gate", "candidate", "--gate=gate.yaml")[0] == 0, ci


def test_other_settings_and_a_limit_warn_and_leave_the_verdict(pipeline):
    ci = pipeline(Random(0), BASELINES[0], None, {"baseline: limit"})
    status, run = ci.run({"limit", "cut off"}, gate=MARGIN)
    limit, settings = run["status"]["warnings"]
    assert status == 0 and "the first 36 of 60 problems" in limit and "maxTokens (unset to 16)" in settings
