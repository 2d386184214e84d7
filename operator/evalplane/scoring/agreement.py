"""How well a judge's scores agree with people's, from the table that counts each pair of them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from evalplane.scoring.intervals import RESAMPLES, Interval, widened, wilson
from evalplane.scoring.scales import RATIO

Counts = NDArray[np.float64]
"""People's levels down, the judge's across, both ascending."""


def estimate(statistic: Callable[[Counts], float], pairs: Sequence[tuple[float, float]]) -> tuple[float, Interval]:
    """A statistic of (people's, judge's) scores, with its bootstrap interval."""
    levels, places = np.unique(np.array(pairs), return_inverse=True)
    table = np.zeros((len(levels), len(levels)))
    np.add.at(table, tuple(places.reshape(-1, 2).T), 1)
    random, shares = np.random.default_rng(0), table.ravel() / len(pairs)
    draws = (random.multinomial(len(pairs), shares).reshape(table.shape).astype(float) for _ in range(RESAMPLES))
    low, high = np.quantile([statistic(draw) for draw in draws], [0.025, 0.975])
    value = statistic(table)
    return value, (min(float(low), value), max(float(high), value))


def kappa(table: Counts) -> float:
    """Cohen's: agreement beyond chance. 0 where both sides gave one level only."""
    # Whole counts are exact, where shares would leave a rounding error in place of 0.
    total, chance = float(table.sum()), float(table.sum(1) @ table.sum(0))
    return (total * float(np.trace(table)) - chance) / (total**2 - chance) if chance < total**2 else 0.0


def spearman(table: Counts) -> float:
    """With tied ranks averaged. 0 where either side gave one level only."""
    down, across = table.sum(1), table.sum(0)
    theirs, its = (counts.cumsum() - counts / 2 - table.sum() / 2 for counts in (down, across))
    spread = float(np.sqrt((down @ theirs**2) * (across @ its**2)))
    return float(theirs @ table @ its) / spread if spread else 0.0


def concordance(table: Counts) -> float:
    """Of two answers that people scored differently, the chance that the judge orders them alike. A tie counts half."""
    worse = table.cumsum(0) - table
    pairs = float(table.sum(1) @ worse.sum(1))
    return float((table * (worse.cumsum(1) - worse / 2)).sum()) / pairs if pairs else 0.5


def concordance_interval(table: Counts) -> Interval:
    """For two or more levels of people's, and any number of scores, of which a bootstrap could not take thousands.

    Wilson's interval, at the count that gives DeLong's variance. It is widened, since the answers outside people's
    commonest level may be few.
    """
    value, levels, total = concordance(table), table.sum(1), table.sum()
    worse, better = table.cumsum(0) - table, table.sum(0) - table.cumsum(0)
    # For an answer in each cell: the others that it is ordered alike with, and all that it is paired with.
    alike = worse.cumsum(1) - worse / 2 + better.sum(1, keepdims=True) - better.cumsum(1) + better / 2
    paired = (total - levels)[:, None]
    variance = float((table * (alike - value * paired) ** 2).sum() / (levels @ (total - levels) / 2) ** 2)
    fewest = int(total - levels.max())
    return widened(wilson(value, value * (1 - value) / variance if variance else fewest), value, fewest, RATIO)
