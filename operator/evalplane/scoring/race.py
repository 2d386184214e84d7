"""The rule of a race: who is surely behind, and when the leader is surely within a tolerance of the best.

For each ordered pair, it bets that the first's lead on the whole benchmark is more than 0, and more than minus the
tolerance. A wrong pick needs one of the others to win such a bet against the best, which each does with a chance of
at most alpha / (candidates - 1), however often one looks (Ville's inequality).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SHORT_ROUND = 100
FIRST_LONG_ROUND = 400
_STAKES = np.array([0.025, 0.05, 0.1, 0.2, 0.4])

_Array = NDArray[np.float64]


class Drop(NamedTuple):
    after: int
    """Problems."""
    rival: str


@dataclass
class RaceProgress:
    survivors: list[str]
    drops: dict[str, Drop] = field(default_factory=dict)
    up_to: int | None = None
    """The problems that each survivor must have answered for the next look. None once a single one is left."""


def round_ends(total: int, *, doubling: bool) -> Iterator[int]:
    """Short rounds grow by a tenth, which asks a little more and waits far less often for a round's slowest answer."""
    end = FIRST_LONG_ROUND if doubling else SHORT_ROUND
    while end < total:
        yield end
        end += end if doubling else max(SHORT_ROUND, end // 10)
    yield total


def alpha_after(removals: int, alpha: float) -> float:
    """The share of alpha for a race that is judged again without so many candidates. All shares add up to alpha.

    Each removal may make another candidate the best, and so gives the others one more chance of a wrong win.
    """
    return alpha * (0.2 / (removals * (removals + 1)) if removals else 0.8)


def judge_race(
    scores: Mapping[str, Sequence[float | None]], total: int, tolerance: float, alpha: float, *, doubling: bool
) -> RaceProgress:
    """Each candidate's scores are from 0 to 1, higher is better, and follow one random order of `total` problems.

    None is a score that is not known, and counts against whoever would gain by it. The rounds are judged from the
    first each time, so the outcome depends neither on who has gone how far beyond them, nor on any earlier call.
    """
    names = list(scores)
    values = [np.array(scores[name], dtype=float) for name in names]
    bets = _Bets(len(names), total, tolerance, alpha)
    left, start = list(range(len(names))), 0
    drops: dict[str, Drop] = {}
    for end in round_ends(total, doubling=doubling):
        if len(left) < 2:
            break
        if any(len(values[each]) < end for each in left):
            return RaceProgress([names[each] for each in left], drops, end)
        bets.place(left, np.array([values[each][start:end] for each in left]), start)
        ranked = sorted(left, key=lambda each: -_mean(values[each][:end]))
        rivals = bets.losers(ranked, last=end == total)
        drops |= {names[loser]: Drop(end, names[rival]) for loser, rival in rivals.items()}
        left, start = [each for each in left if each not in rivals], end
    return RaceProgress([names[each] for each in left], drops)


class _Bets:
    """Each array is by candidate, then by rival."""

    def __init__(self, count: int, total: int, tolerance: float, alpha: float) -> None:
        self._total = total
        self._margins = np.array([0, -tolerance])
        self._goal = np.log(len(_STAKES) * max(1, count - 1) / alpha)
        self._leads = np.zeros((count, count))
        self._log_wealth = np.zeros((count, count, len(self._margins), len(_STAKES)))
        self._won = np.zeros((count, count, len(self._margins)), dtype=bool)

    def place(self, left: list[int], scores: _Array, start: int) -> None:
        """Bet on one round, which has a row of scores for each that is left."""
        at_worst, at_best = np.nan_to_num(scores, nan=0), np.nan_to_num(scores, nan=1)
        unasked = self._total - start - np.arange(scores.shape[1])
        for own, each in zip(at_worst, left, strict=True):
            leads = own - at_best
            before = self._leads[each, left, None] + leads.cumsum(1) - leads
            # The mean lead on the problems still to come, if the lead on all were just the margin.
            expected = np.clip((self._total * self._margins[:, None] - before[:, None]) / unasked, -1, 1)
            gains = leads[:, None] - expected
            self._log_wealth[each, left] += np.log1p(gains[:, :, None] * _STAKES[:, None]).sum(-1)
            self._leads[each, left] += leads.sum(1)
        self._won |= np.logaddexp.reduce(self._log_wealth, axis=-1) >= self._goal

    def losers(self, ranked: list[int], *, last: bool) -> dict[int, int]:
        """Those that leave now, each with the rival that it leaves for. `ranked` has the leader first."""
        ahead, near = self._won[..., 0], self._won[..., 1]
        beaten = {each: rival for each in ranked[1:] for rival in reversed(ranked) if ahead[rival, each]}
        rest = [each for each in ranked if each not in beaten]
        for each in rest:
            others = [other for other in rest if other != each]
            if last or near[each, others].all():
                return beaten | dict.fromkeys(others, each)
        return beaten


def _mean(scores: _Array) -> float:
    known = scores[~np.isnan(scores)]
    return float(known.mean()) if len(known) else 0
