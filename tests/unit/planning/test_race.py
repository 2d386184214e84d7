"""What each run of a race is told to do."""

import numpy as np
import pytest

from evalplane.api.benchmark import Metric
from evalplane.api.errors import InputError
from evalplane.api.race import Race
from evalplane.api.run import EvalRunSpec
from evalplane.planning.protocol import RaceStanding
from evalplane.planning.race import Entrant, Rounds, decide_race, rounds_for
from evalplane.planning.race_entry import DROP, FINISH, REST, RaceDirection, race_objective

TOTAL = 3000
SHARES = {"poor": 0.2, "best": 0.9, "fair": 0.5, "good": 0.58}
SCORES = {
    name: (np.random.default_rng(seed).permutation(TOTAL) < share * TOTAL).astype(float).tolist()
    for seed, (name, share) in enumerate(SHARES.items())
}


def entrant(name, done, ending=None, **fields):
    fields = {"benchmark": "sums", "metric": "acc", "lower": False, "order": "one", "total": TOTAL} | fields
    return Entrant(name, RaceStanding.model_construct(**fields, scores=SCORES[name][:done]) if done else None, ending)


def play(*, endings=(), doubling=False, at_once=None, **fields):
    """Obey one direction at a time until the race ends. Returns its status, and every direction that was given."""
    done, ended, given = dict.fromkeys(SCORES, 0), {}, []
    while True:
        entrants = [entrant(name, done[name], ended.get(name), **fields) for name in SCORES]
        decision = decide_race(Race(), entrants, Rounds(doubling, at_once))
        given.append(decision.directions)
        if not decision.directions:
            return decision.status, given
        name, direction = next(
            (name, each)
            for name, each in decision.directions.items()
            if each.drop or (each.up_to or 0) > done[name] or each == FINISH
        )
        if direction.drop:
            ended[name] = "Dropped"
        elif direction == FINISH:
            done[name], ended[name] = TOTAL, dict(endings).get(name, "Passed")
        else:
            done[name] = direction.up_to


def test_the_losers_rest_until_the_winner_has_passed():
    status, given = play()
    assert (status.winner, status.benchmark, status.problems) == ("best", "sums", TOTAL)
    poor = status.entries[0]
    assert (poor.state, poor.problems, poor.dropped_after, poor.dropped_for) == ("Dropped", 100, 100, "best")
    last = given.index({"best": FINISH, "poor": REST, "fair": REST, "good": REST})
    assert given[last + 1] == dict.fromkeys(("poor", "fair", "good"), DROP)


@pytest.mark.parametrize("ending", ["Blocked", "Failed"])
def test_those_that_were_dropped_for_a_winner_that_does_not_pass_race_on(ending):
    status, _ = play(endings={"best": ending})
    assert [each.state for each in status.entries] == ["Dropped", ending, "Dropped", "Won"]
    assert status.entries[2].dropped_for == "good" and 100 < status.entries[2].problems < TOTAL


def test_there_is_no_winner_if_the_gate_blocks_all():
    status, _ = play(endings=dict.fromkeys(SCORES, "Blocked"))
    assert status.winner is None and {each.state for each in status.entries} == {"Blocked"}


def test_the_lowest_wins_where_less_is_better():
    status, _ = play(lower=True)
    assert status.winner == "poor" and status.entries[0].score == pytest.approx(0.2)


def test_runs_that_load_a_model_take_long_rounds_in_turn_and_hold_nothing_meanwhile():
    status, given = play(doubling=True, at_once=2)
    round_one = RaceDirection(400, stand_by=False)
    assert given[0] == {"poor": round_one, "best": round_one, "fair": REST, "good": REST}
    assert status.winner == "best"


def test_a_run_that_cannot_start_holds_nobody_up():
    decision = decide_race(Race(), [entrant("best", 0, "Failed"), entrant("poor", 0)], Rounds())
    assert decision.directions == {"poor": FINISH}


def test_a_run_that_ended_as_dropped_is_asked_for_again_once_its_rival_is_gone():
    entrants = [entrant("fair", 100, "Dropped"), entrant("good", 200)]
    assert decide_race(Race(), entrants, Rounds()).needed_again == ["fair"]


@pytest.mark.parametrize("raced", [0, 100])
def test_a_run_that_was_scored_outside_the_race_is_not_asked_for_again(raced):
    decision = decide_race(Race(), [entrant("fair", raced, "Passed"), entrant("good", 0), entrant("poor", 0)], Rounds())
    assert (decision.needed_again, [each.model for each in decision.status.entries]) == ([], ["good", "poor"])


def test_runs_with_other_problems_are_not_compared():
    with pytest.raises(InputError, match="same problems"):
        decide_race(Race(), [entrant("fair", 100), entrant("good", 100, order="another")], Rounds())


ADAPTER = {"source": "hf://a/base", "adapter": "hf://a/lora", "pool": {}}
SERVED = {"url": "http://localhost/v1", "model": "a"}


@pytest.mark.parametrize(
    ("models", "rounds"),
    [
        ([{"endpoint": SERVED}] * 2, Rounds(doubling=False)),
        ([{"endpoint": SERVED | {"requestsPerMinute": 60}}] * 2, Rounds(doubling=False, at_once=1)),
        ([ADAPTER] * 2, Rounds(doubling=False)),
        ([ADAPTER, ADAPTER | {"source": "hf://a/other"}], Rounds(doubling=True, at_once=2)),
        ([ADAPTER | {"pool": None}] * 2, Rounds(doubling=True, at_once=2)),
        ([{"source": "hf://a/one"}, {"source": "hf://a/two"}], Rounds(doubling=True, at_once=2)),
    ],
)
def test_rounds_go_by_what_a_switch_costs(models, rounds):
    assert rounds_for([EvalRunSpec(model=model, benchmarks=[{"name": "sums"}]) for model in models], 2) == rounds


METRICS = {
    "sums": [Metric(key="acc"), Metric(key="length", ratio=False), Metric(key="yes", direction="neutral")],
    "prose": [Metric(key="fluent")],
}


def objective(optimize, model=None):
    spec = {"model": model or {"source": "hf://a/b"}, "benchmarks": [{"name": name} for name in METRICS]}
    return race_objective(EvalRunSpec(**spec, gate=optimize and {"optimize": [optimize]}), METRICS)


@pytest.mark.parametrize("optimize", [{"benchmark": "prose"}, {"metric": "fluent"}])
def test_several_benchmarks_race_on_what_optimize_names(optimize):
    assert objective(optimize).benchmark == "prose"


def test_without_optimize_the_race_is_on_the_first_benchmark_as_the_pick_is():
    assert objective(None).benchmark == "sums"


@pytest.mark.parametrize(
    ("optimize", "message"),
    [
        ({"direction": "maximize"}, "say which of sums, prose"),
        ({"metric": "latency_p95"}, "not a score that each problem earns"),
        ({"metric": "length"}, "not a ratio"),
        ({"metric": "yes"}, "neutral"),
        ({"metric": "acc_pass_at_4"}, "not the plain mean"),
    ],
)
def test_what_cannot_be_raced_on_is_refused(optimize, message):
    with pytest.raises(InputError, match=message):
        objective(optimize)


@pytest.mark.parametrize("within", ["100%", 1, -0.01, "5ms"])
def test_the_tolerance_is_a_share(within):
    with pytest.raises(ValueError, match="such as 1%"):
        Race(within=within)
