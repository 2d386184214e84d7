"""The correlation between the changes of two series, with an interval that their habits do not flatter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

FEWEST_POINTS = 8

_Series = NDArray[np.float64]
_NEARLY_ONE = 1 - 1e-12
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Correlation:
    value: float
    error: float
    """The standard error of Fisher's z."""
    freedom: float

    @classmethod
    def of(cls, first: Sequence[float], second: Sequence[float], days: Sequence[int]) -> Self | None:
        """From changes in order of time, and the days that each took. None if either has only a trend."""
        trend = _trend(days)
        x, y = (_without(trend, np.divide(changes, days)) for changes in (first, second))
        if x is None or y is None:
            return None
        free = len(x) + 1 - trend.shape[1]  # Each term of the trend, beyond the mean, takes a point.
        inflation = _inflation(x, y)
        error = math.sqrt(inflation * max(1 / (free - 3), _jackknife(x, y)))
        return cls(float(np.clip(x @ y, -1, 1)), error, max(1, free / inflation - 2))

    def interval(self, alpha: float) -> tuple[float, float]:
        centre = math.atanh(max(-_NEARLY_ONE, min(_NEARLY_ONE, self.value)))
        reach = float(stdtrit(self.freedom, 1 - alpha / 2)) * self.error
        return min(self.value, math.tanh(centre - reach)), max(self.value, math.tanh(centre + reach))


def _trend(days: Sequence[int]) -> _Series:
    """What the changes per day of any two growing series have in common: a slow curve, and the length of a month."""
    middles = (2 * np.cumsum(days) - days) / sum(days) - 1
    curve = np.polynomial.legendre.legvander(middles, min(5, 2 + len(days) // 16))
    return np.column_stack([curve, np.divide(1, days)] if len(set(days)) > 1 else [curve])


def _without(trend: _Series, rates: _Series) -> _Series | None:
    """Scaled to length 1."""
    if not rates.any():
        return None
    values = rates / np.abs(rates).max()
    rest: _Series = values - trend @ np.linalg.lstsq(trend, values, rcond=None)[0]
    length = float(np.linalg.norm(rest))
    return rest / length if length > _ROUNDING else None


def _jackknife(x: _Series, y: _Series) -> float:
    """The variance of Fisher's z, from leaving out each point. It is large when one incident makes the correlation."""
    count = len(x)
    share = count / (count - 1)
    spread = np.maximum(1 - share * x * x, 0) * np.maximum(1 - share * y * y, 0)
    values = np.where(spread > _ROUNDING, (x @ y - share * x * y) / np.sqrt(np.maximum(spread, _ROUNDING)), 0)
    return float((count - 1) * np.arctanh(np.clip(values, -_NEARLY_ONE, _NEARLY_ONE)).var())


def _inflation(x: _Series, y: _Series) -> float:
    """Bartlett's factor. Successive changes are not independent: noise in one score is in two of them."""
    products = [float(x[lag:] @ x[:-lag]) * float(y[lag:] @ y[:-lag]) for lag in range(1, len(x) // 4 + 1)]
    # A short series understates its long memory, so the first lag is also taken to die away slowly.
    return max(1.0, 1 + 2 * sum(products), (1 + products[0]) / (1 - products[0]))
