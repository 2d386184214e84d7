"""The best checkpoint, and its ties."""

import random

from evalplane.api.status import EvalRunStatus
from evalplane.api.verdict import GateStatus
from evalplane.scoring.pick import pick
from tests.support.builders import a_run
from tests.support.sides import side


def pick_of(marks, blocked=(), partial=(), direction="higher", **spec):
    sides = {name: side(its, direction=direction) for name, its in marks.items()}
    runs = []
    for name, scored in sides.items():
        results = [scored.result.model_copy(update={"partial": name in partial})]
        status = EvalRunStatus(phase="Succeeded", results=results, gate=GateStatus(blocked=name in blocked))
        run = a_run(name, model={"name": name, "source": "hf://a/b"}, **spec)
        runs.append(run.model_copy(update={"status": status}))
    best = pick(runs, lambda run, _: sides[run.metadata.name])
    return best and (best.model, best.ties)


def right(count):
    return [1] * count + [0] * (100 - count)


FIELD = {"poor": right(40), "close": right(78), "best": right(80), "same": right(80)}


def test_the_first_of_the_best_wins_and_those_not_surely_behind_tie():
    assert pick_of(FIELD) == ("best", ["same", "close"])
    assert pick_of({"best": right(80), "behind": right(70)}) == ("best", [])  # Their own intervals overlap.


def test_a_run_that_is_blocked_or_partial_is_neither_the_pick_nor_a_tie():
    assert pick_of(FIELD, blocked=["best"], partial=["same"]) == ("close", [])
    assert pick_of(FIELD, blocked=FIELD) is None


def test_the_metrics_direction_or_the_gates_says_what_is_best():
    assert pick_of(FIELD, direction="lower") == ("poor", [])
    assert pick_of(FIELD, gate={"optimize": [{"direction": "minimize"}]}) == ("poor", [])


def test_models_that_are_equally_good_nearly_always_all_tie():
    draw = random.Random(1)
    fields = ({str(name): [draw.randrange(2) for _ in range(100)] for name in range(10)} for _ in range(20))
    assert sum(len(pick_of(field)[1]) == 9 for field in fields) >= 17
