"""The rule of a race: how often it picks wrongly, and what it asks."""

import csv
import lzma

import numpy as np
import pytest

from evalplane.scoring.race import alpha_after, judge_race, round_ends
from tests.support import needs

ALPHA = alpha_after(0, 0.05)
FIELDS = {
    "all": (0, 1),
    "under 55%": (0, 0.55),
    "under 44%": (0, 0.44),
    "39 to 44%": (0.39, 0.44),
    "27 to 31%": (0.27, 0.31),
}


def race(table, seed, *, tolerance=0.01, doubling=False):
    """The winner's row, and the share of all answers that were asked, with the winner's whole run."""
    shuffled = table[:, np.random.default_rng(seed).permutation(table.shape[1])]
    progress = judge_race(dict(enumerate(shuffled)), table.shape[1], tolerance, ALPHA, doubling=doubling)
    (winner,) = progress.survivors
    return winner, (sum(drop.after for drop in progress.drops.values()) + table.shape[1]) / table.size


def right_on(*shares, problems=2000):
    """Models that are right on exactly these shares of the problems, each on others."""
    random = np.random.default_rng(0)
    return np.array([random.permutation(problems) < share * problems for share in shares], dtype=float)


@pytest.mark.parametrize("doubling", [False, True], ids=["short", "doubling"])
@pytest.mark.parametrize("orders", [5, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("field", "size"), list(zip(FIELDS, (20, 18, 15, 6, 5), strict=True)))
def test_the_pick_among_real_models_is_within_a_point_of_the_best(
    field, size, orders, doubling, record_testsuite_property
):
    with lzma.open(needs.data("racing/mmlu-pro-correct.csv.xz"), "rt") as file:
        table = np.array([row[2:] for row in list(csv.reader(file))[1:]], dtype=float).T
    low, high = FIELDS[field]
    table = table[(low < table.mean(1)) & (table.mean(1) < high)]
    assert len(table) == size
    winners, costs = zip(*(race(table, seed, doubling=doubling) for seed in range(orders)), strict=True)
    right = np.mean(table.mean(1)[list(winners)] >= table.mean(1).max() - 0.01)
    record_testsuite_property(
        f"race {field} {orders} {doubling=}", f"right {right:.1%}, asked {np.mean(costs):.1%}, at most {max(costs):.1%}"
    )
    assert right >= 0.95
    assert field != "under 55%" or doubling or np.mean(costs) <= 0.18


def test_rivals_just_beyond_the_tolerance_seldom_win():
    table = right_on(*[0.469] * 4, 0.5, problems=1000)
    assert sum(race(table, seed, tolerance=0.03)[0] != 4 for seed in range(200)) <= 10


def test_equal_models_end_the_race_early_only_with_a_tolerance():
    table = right_on(0.5)[[0, 0]]
    assert race(table, 0, tolerance=0.05)[1] < 0.6
    assert race(table, 0, tolerance=0)[1] == 1


def test_it_waits_for_the_slowest_and_ignores_how_far_others_have_gone():
    good, poor, close = right_on(0.8, 0.2, 0.79).tolist()
    waiting = judge_race({"good": good, "poor": poor[:99], "close": close}, 2000, 0.01, ALPHA, doubling=False)
    assert (waiting.up_to, waiting.drops) == (100, {})
    for lead in (100, 2000):
        scores = {"good": good[:lead], "poor": poor[:100], "close": close[:100]}
        found = judge_race(scores, 2000, 0.01, ALPHA, doubling=False)
        assert (found.survivors, found.up_to, found.drops) == (["good", "close"], 200, {"poor": (100, "good")})


@pytest.mark.parametrize("other", [0.0, 1.0])
def test_an_unknown_score_neither_drops_a_model_nor_drops_its_rival(other):
    found = judge_race({"erring": [None] * 500, "other": [other] * 500}, 5000, 0, ALPHA, doubling=False)
    assert (found.survivors, found.up_to) == (["erring", "other"], 600)


def test_rounds_are_short_or_double():
    assert list(round_ends(11_954, doubling=True)) == [400, 800, 1600, 3200, 6400, 11_954]
    assert list(round_ends(1319, doubling=False)) == [*range(100, 1200, 100), 1210, 1319]
    assert list(round_ends(40, doubling=False)) == [40]


def test_the_shares_of_alpha_add_up_to_it():
    assert 0.0499 < sum(alpha_after(removals, 0.05) for removals in range(1000)) <= 0.05
