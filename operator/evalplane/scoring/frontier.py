"""The choices that no other beats on both cost and quality."""

from collections.abc import Sequence


def frontier(points: Sequence[tuple[float, float]]) -> list[bool]:
    """For each (cost, quality), whether every other point that is better in one is worse in the other."""
    return [
        not any(other != (cost, quality) and other[0] <= cost and other[1] >= quality for other in points)
        for cost, quality in points
    ]
