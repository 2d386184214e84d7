"""Which problems of a benchmark tell most, for a report that cannot hold them all."""

from collections.abc import Sequence
from itertools import zip_longest

from evalplane.results.matrix.detail import CellDetail
from evalplane.scoring.score_table import ScoreTable


def reading_order(sheets: Sequence[ScoreTable], details: Sequence[CellDetail]) -> list[str]:
    """Every problem of these results, once. Lists take turns, so that each has its beginning in any first part.

    First come the problems whose scores differ between runs, on any metric and either way, with the errors and the
    flawed answers. Then come the other misses, and then the rest.
    """
    lists = [
        (name, [detail.problems[place].id for place in places])
        for detail in details
        for name, places in detail.lists.items()
    ]
    changed = [ids for other in sheets[1:] for ids in _changed(sheets[0], other)]
    tiers = (
        [*changed, *(ids for name, ids in lists if name != "missed")],
        [ids for name, ids in lists if name == "missed"],
        [list(sheet.categories) for sheet in sheets],
    )
    return list(dict.fromkeys(id for tier in tiers for turn in zip_longest(*tier) for id in turn if id is not None))


def _changed(one: ScoreTable, other: ScoreTable) -> list[list[str]]:
    """For each metric those that fell and those that rose, the furthest first, as the page lists them."""
    lists = []
    for key in (key for key in one.scores if key in other.scores):
        before, after = one.column(key).means, other.column(key).means
        moves = {id: after[id] - score for id, score in before.items() if after.get(id, score) != score}
        ordered = sorted(moves, key={id: -abs(move) for id, move in moves.items()}.__getitem__)
        lists += [[id for id in ordered if moves[id] < 0], [id for id in ordered if moves[id] > 0]]
    return lists
