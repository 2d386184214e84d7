"""What runners spend on a judge, and how a run's budget is shared among them."""

from typing import Self

from evalplane.api.base import Record
from evalplane.api.judge import Budget

_ROUNDING = 1e-9


class Spend(Record):
    calls: int = 0
    tokens: int = 0
    cost: float = 0

    def plus(self, other: "Spend", times: int = 1) -> Self:
        return type(self)(**{name: value + times * getattr(other, name) for name, value in self})

    def within(self, limits: "Budget | Spend") -> bool:
        return all(limit is None or getattr(self, name) <= limit + _ROUNDING for name, limit in limits)


class Claim(Record):
    """The total that a runner needs for what it has spent and has in flight, and the total that it would like."""

    least: Spend
    most: Spend


class Spending(Record):
    """What each attempt has been granted. One that was killed keeps its grant, since it may have spent it."""

    grants: dict[str, Spend] = {}

    def granting(self, attempt: str, claim: Claim, budget: Budget) -> "Spending":
        others = Spend()
        for grant in (grant for name, grant in self.grants.items() if name != attempt):
            others = others.plus(grant)
        held = self.grants.get(attempt, Spend())
        fitting = (each for each in (claim.most, claim.least) if each.within(held) or others.plus(each).within(budget))
        return Spending(grants=self.grants | {attempt: next(fitting, held)})
