"""The decisions of a suite with checkpoints, with the test in the part of the cluster and of the lister."""

import dataclasses

import pytest

from evalplane.api.checkpoints import BestCheckpoint, Checkpoint
from evalplane.api.errors import Reason
from evalplane.api.status import Failure
from evalplane.api.suite import EvalSuiteStatus
from evalplane.collector.task_client import CheckpointListing
from evalplane.controller.runs.waits import Wait
from evalplane.controller.suites.decision import CheckpointRanking, ListerObservation
from evalplane.planning.checkpoints import arrange
from tests.support.suites import HOUR, World, template

SOURCE = "pvc://out/sft/checkpoint-"


class Sweep(World):
    """`files` has each step's fields, as the lister would find them. The highest step that passes is the best."""

    def __init__(self, *steps, run=None, suite=None, **checkpoints):
        self.files, self.obstacle, self.failure, self.rankings = {step: {} for step in steps}, None, None, 0
        self.decision = None
        checkpoints = {"sources": [f"{SOURCE}*"]} | checkpoints
        super().__init__(template=template(**run or {}), checkpoints=checkpoints, **suite or {})

    def write(self, *steps, **fields):
        self.files |= dict.fromkeys(steps, fields)
        self.wait()

    def observe(self):
        seen, search = super().observe(), self.decision and self.decision.search
        if search and search == self.suite.status.search:
            found = [
                Checkpoint(name="", source=f"{SOURCE}{step}", **{"version": "v1"} | fields)
                for step, fields in self.files.items()
            ]
            listing = CheckpointListing(checkpoints=arrange(self.suite.spec.checkpoints, found), failure=self.failure)
            lister = ListerObservation(search, None if self.obstacle else listing, self.obstacle)
            seen = dataclasses.replace(seen, lister=lister)
        return seen

    def decide(self, seen):
        if (decision := super().decide(seen)).rank and not decision.create:
            self.rankings += 1
            passed = [each for each in decision.status.checkpoints if each.verdict == "Passed"]
            best = [BestCheckpoint(model=c.name, run=c.run, benchmark="sums", metric="m", value=1) for c in passed]
            ranking = CheckpointRanking(decision.rank, best[-1] if best else None)
            decision = super().decide(dataclasses.replace(seen, ranking=ranking))
        self.decision = self.decision if decision.create else decision
        return decision

    @property
    def steps(self):
        return [run["spec"]["model"]["step"] for run in self.made]

    @property
    def states(self):
        return {each.step: each.state for each in self.suite.status.checkpoints}

    def reasons(self):
        return [event.reason for event in self.events]


def test_each_whole_checkpoint_gets_one_run_in_the_order_of_training_however_little_history_is_kept():
    sweep = Sweep(1000, 500, suite={"historyLimit": 0})
    sweep.write(1500, state="Writing", version="v0")
    assert sweep.steps == [500] and sweep.reading == ("InProgress", None)
    model = {"source": f"{SOURCE}500", "revision": "v1", "name": "checkpoint-500", "series": "sft", "step": 500}
    assert sweep.made[0]["spec"] == template(model)
    sweep.finish()
    sweep.finish()
    assert sweep.steps == [500, 1000] and sweep.reading == ("Current", "Passed")

    sweep.write(1500)
    sweep.finish("Failed")
    assert sweep.kept == [1] and sweep.suite.status.best.model == "checkpoint-1000"
    sweep.members.clear()
    writes = sweep.writes
    sweep.wait(HOUR)
    assert (sweep.steps, sweep.writes, sweep.rankings) == ([500, 1000, 1500], writes, 3)
    assert sweep.reading == ("Current", "Passed") and "The best is checkpoint-1000" in sweep.ready.message


def test_a_run_whose_making_was_never_written_down_is_not_made_again():
    sweep = Sweep(1, 2)
    sweep.finish()
    sweep.suite = dataclasses.replace(sweep.suite, status=EvalSuiteStatus())
    sweep.wait(10)
    assert sweep.steps == [1, 2] and sweep.states == {1: "Scored", 2: "Running"}


def test_bad_checkpoints_do_not_end_the_sweep_and_a_request_tries_only_failed_runs_again():
    sweep = Sweep(1, 3, 4)
    sweep.write(2, state="Damaged", message="It lacks config.json.")
    sweep.finish(None)
    del sweep.members[sweep.name(-1)]
    sweep.wait()
    sweep.finish()
    assert sweep.states == {1: "Failed", 2: "Damaged", 3: "Failed", 4: "Scored"}
    assert sweep.reading == ("Current", "Passed") and sweep.reasons().count("CheckpointFailed") == 3
    assert "1 damaged, 1 scored, 2 failed" in sweep.ready.message and "evalplane trigger" in sweep.ready.message

    sweep.request("again")
    sweep.finish()
    sweep.finish()
    assert sweep.steps == [1, 3, 4, 1, 3] and len({sweep.name(index) for index in range(5)}) == 5


def test_a_trainer_may_delete_old_checkpoints_and_overwrite_one():
    sweep = Sweep(1, 2, 3)
    del sweep.files[2]
    sweep.finish()
    sweep.write(1, state="Damaged", version="half deleted")
    assert sweep.states == {1: "Scored", 2: "Skipped", 3: "Running"}
    assert sweep.suite.status.best is None and "cannot be the pick" in sweep.suite.status.checkpoints[0].message
    del sweep.files[1]
    sweep.write(3, version="v2")
    assert sweep.states == {1: "Scored", 2: "Skipped", 3: "Running"}
    assert sweep.steps == [1, 3, 3] and sweep.kept == [0, 2]


def test_falling_behind_is_said_and_can_be_ended_by_skipping_to_the_newest():
    sweep = Sweep(1, 2)
    assert "FallingBehind" not in sweep.reasons()
    sweep.write(3)
    assert sweep.events[-1].reason == "FallingBehind" and "2 checkpoints wait" in sweep.events[-1].message
    sweep.apply(checkpoints={"sources": [f"{SOURCE}*"], "skipToNewest": True})
    sweep.write(4)
    sweep.finish()
    assert sweep.states == {1: "Scored", 2: "Skipped", 3: "Skipped", 4: "Running"}


def test_adapters_ask_for_a_warm_server_and_go_four_at_a_time():
    sweep = Sweep(model={"gpus": 2})
    sweep.write(*range(6), base="hf://org/base")
    assert sweep.steps == [0, 1, 2, 3]
    model = sweep.made[0]["spec"]["model"]
    assert (model["source"], model["adapter"], model["pool"], model["gpus"]) == ("hf://org/base", f"{SOURCE}0", {}, 2)
    assert Sweep(1, 2, 3, parallelism=2).steps == [1, 2]


def test_a_changed_template_scores_all_again_and_another_source_only_its_own():
    sweep = Sweep(1, run={"baseline": {"model": {"source": "hf://org/base"}}})
    sweep.finish()
    sweep.files[2] = {}
    sweep.apply(checkpoints={"sources": [f"{SOURCE}*", "pvc://out/dpo/checkpoint-*"]})
    sweep.finish()
    assert sweep.steps == [1, 2] and "Nothing matches pvc://out/dpo/checkpoint-*." in sweep.ready.message
    assert sweep.made[0]["metadata"]["labels"] == sweep.made[1]["metadata"]["labels"]
    sweep.apply(template=template(sample=10))
    assert sweep.steps == [1, 2, 1] and sweep.suite.status.best is None


@pytest.mark.parametrize(("watch", "at_first"), [(None, "InProgress"), (False, "Failed")])
def test_a_pattern_that_matches_nothing_is_named(watch, at_first):
    sweep = Sweep(watch=watch)
    assert sweep.reading == (at_first, None) and sweep.reasons() == ["NoCheckpoints"]
    assert f"Nothing matches {SOURCE}*." in sweep.ready.message
    sweep.wait(HOUR)
    assert sweep.reading == ("Failed", None)
    sweep.write(1)
    assert sweep.steps == ([] if watch is False else [1])
    sweep.request("look again")
    assert sweep.steps == [1] and bool(sweep.decision.search) == (watch is None)


def test_a_suite_whose_checkpoints_all_fail_the_gate_is_blocked():
    sweep = Sweep(1)
    sweep.finish("Failed")
    assert (sweep.reading, sweep.ready.reason) == (("Failed", "Failed"), "GateFailed")


def test_what_keeps_the_lister_from_looking_shows_and_loses_no_score():
    sweep = Sweep(1)
    sweep.finish()
    sweep.obstacle = Wait(Reason.VOLUME_NOT_READY, "No claim.", sweep.now.timestamp())
    sweep.wait()
    assert (sweep.reading[0], sweep.ready.reason) == ("InProgress", "VolumeNotReady")
    sweep.obstacle, sweep.failure = None, Failure(reason="Unauthorized", message="Refused.", bad_input=True)
    sweep.wait()
    assert (sweep.reading[0], sweep.ready.reason) == ("Failed", "Unauthorized")
    sweep.failure = None
    sweep.wait()
    assert sweep.reading == ("Current", "Passed") and sweep.steps == [1]


@pytest.mark.parametrize(("reason", "reading"), [(Reason.QUEUED, "InProgress"), (Reason.POD_REFUSED, "Failed")])
def test_a_lister_in_a_queue_does_not_time_out(reason, reading):
    sweep = Sweep(1)
    sweep.finish()
    sweep.obstacle = Wait(reason, "No room.", sweep.now.timestamp() - 7200)
    sweep.wait()
    assert (sweep.reading[0], sweep.ready.reason) == (reading, reason)


def test_a_suspended_sweep_has_no_lister_and_makes_no_run():
    sweep = Sweep(1, 2)
    sweep.apply(suspend=True)
    sweep.finish()
    assert (sweep.steps, sweep.decision.search, sweep.ready.reason) == ([1], None, "Suspended")
    sweep.apply(suspend=False)
    assert sweep.steps == [1, 2]


def test_an_endpoints_models_need_no_lister_and_a_folder_is_refused():
    sweep = Sweep(sources=["step-1", "step-2"], model={"endpoint": {"url": "http://llm.test/v1"}})
    assert sweep.steps == [1, 2] and sweep.decision.search is None
    sweep = Sweep(sources=["out/checkpoint-*"])
    assert sweep.ready.reason == "InvalidSpec" and "sources[0]: a pod cannot see the folder" in sweep.ready.message
