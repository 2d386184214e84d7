"""A baseline on other rows: the shared ones pair, and those that are gone count against the run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalplane.api.gate import Gate
from evalplane.scoring.conclusion import compare_and_gate
from tests.support.sides import judge, side

BASE = {f"row {number}": float(number % 5 != 0) for number in range(200)}


def rows(marks, method="exact", about=None, **more):
    """`marks` are by the row's content. Ids are positions, so they shift when a row is put in."""
    fields, about = [{"row_digest": row} for row in marks], {"method": {"scorer": method}} | (about or {})
    return side(list(marks.values()), version=[method, list(marks)], fields=fields, about=about, **more)


def without(marks, gone):
    return {row: mark for row, mark in marks.items() if row not in gone}


def verdict_of(candidate, base=None, **rule):
    _, gate = judge(candidate, base or rows(BASE), **rule or {"maxRegression": 0.03})
    return gate.rules[0]


@pytest.mark.parametrize(
    ("marks", "said"), [({"new": 0, "newer": 0} | BASE, "2 added"), (dict(reversed(BASE.items())), "in another order")]
)
def test_rows_that_were_added_or_moved_leave_the_others_paired(marks, said):
    candidate = rows(marks)
    [rule] = compare_and_gate(candidate, rows(BASE), Gate(required=[{"maxRegression": 0.03}]))
    delta = candidate.result.primary.delta
    assert (rule.verdict, delta.value, delta.pairs, delta.regressed) == ("Passed", 0, 200, 0)
    assert all(said in text and "200 that both have" in text for text in (rule.message, candidate.result.warnings[0]))


def test_easy_rows_that_were_added_hide_no_loss_and_a_threshold_sees_them_all():
    broken = BASE | {f"row {number}": 0 for number in range(40)}
    candidate = rows({f"easy {number}": 1 for number in range(400)} | broken)
    assert candidate.result.primary.value > rows(BASE).result.primary.value
    assert verdict_of(candidate).verdict == "Failed"
    assert verdict_of(candidate, threshold=0.85).verdict == "Passed"


@pytest.mark.parametrize("edited", [False, True])
def test_removing_or_editing_the_rows_that_broke_does_not_pass(edited):
    broke = [f"row {number}" for number in range(1, 40) if number % 5]
    marks = {row + "!" * (row in broke): mark for row, mark in BASE.items()} if edited else without(BASE, broke)
    candidate = rows(marks)
    rule = verdict_of(candidate)
    assert (rule.verdict, rule.missing) == ("Inconclusive", "Baseline")
    assert f"32 {'changed' if edited else 'removed'}" in rule.message
    compare_and_gate(candidate, rows(BASE), None)
    assert "and 27 more, on which its right was 1." in candidate.result.warnings[0]


def test_a_removal_that_cannot_break_the_margin_passes_and_is_named():
    candidate = rows(without(BASE, ["row 7"]))
    [rule] = compare_and_gate(candidate, rows(BASE), Gate(required=[{"maxRegression": 0.05}]))
    assert (rule.verdict, "1 removed" in rule.message) == ("Passed", True)
    assert "The baseline also had 7, on which its right was 1." in candidate.result.warnings[0]


@given(st.sets(st.integers(0, 199), max_size=30), st.sets(st.integers(0, 199), max_size=30), st.booleans())
def test_a_run_that_passes_without_some_rows_would_pass_whatever_it_scored_on_them(broke, removed, lower):
    marks = BASE | {f"row {number}": float(lower) for number in broke}
    gone, way = {f"row {number}" for number in removed}, {"direction": "lower" if lower else "higher"}
    base, rule = rows(BASE, **way), {"maxRegression": 0.1}
    at_worst = verdict_of(rows(marks | dict.fromkeys(gone, float(lower)), **way), base, **rule)
    assert (verdict_of(rows(without(marks, gone), **way), base, **rule).verdict == "Passed") == (
        at_worst.verdict == "Passed"
    )


@pytest.mark.parametrize(
    ("candidate", "said"),
    [
        (rows(BASE | {"new": 1}, method="contains"), "such as a metric, a scorer"),
        (rows(BASE | {"new": 1}, about={"sample": 201, "available": 300}), "no limit or sample"),
        (rows(BASE | {"new": 1}, about={"method": None}), "does not record"),
        (rows({f"other {row}": mark for row, mark in BASE.items()}), "No row is the same"),
    ],
)
def test_nothing_pairs_when_more_than_rows_may_differ(candidate, said):
    [rule] = compare_and_gate(candidate, rows(BASE), Gate(required=[{"maxRegression": 0.5}]))
    assert (rule.verdict, rule.missing, candidate.result.primary.delta) == ("Inconclusive", "Baseline", None)
    assert said in candidate.result.warnings[-1]


def test_a_total_that_is_no_mean_is_not_compared_over_other_rows():
    runs = rows(BASE | {"new": 1}), rows(BASE)
    for each in runs:
        each.result.primary.value = 0.5
    [rule] = compare_and_gate(*runs, Gate(required=[{"maxRegression": 0.5}]))
    assert (rule.verdict, rule.missing, runs[0].result.primary.delta) == ("Inconclusive", "Baseline", None)


def test_a_score_with_no_worst_value_passes_with_rows_added_and_never_with_rows_gone():
    ratings = {row: 3 + 2 * mark for row, mark in BASE.items()}
    verdicts = [
        verdict_of(rows(marks), rows(ratings), maxRegression=0.5).verdict
        for marks in (ratings | {"new": 1}, without(ratings, ["row 1"]))
    ]
    assert verdicts == ["Passed", "Inconclusive"]
