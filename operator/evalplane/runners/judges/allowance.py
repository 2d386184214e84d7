"""A runner's part of the run's budget."""

import asyncio
from collections.abc import Awaitable, Callable

from evalplane.api.errors import Fault, Reason
from evalplane.api.judge import Budget
from evalplane.planning.spending import Claim, Spend

CALLS_AHEAD = 16


class Allowance:
    """A call in flight counts at the most that it could cost, so the budget is never passed."""

    def __init__(self, budget: Budget | None, claim: Callable[[Claim], Awaitable[Spend]], *, alone: bool) -> None:
        """A runner that is `alone` claims ahead. Among several, that could starve another of what is never used."""
        self._budget = budget
        self._claim = claim
        self._ahead = CALLS_AHEAD if alone else 0
        self._held = self._granted = Spend()
        self._in_flight = 0
        self._settled = asyncio.Event()
        self._turn = asyncio.Lock()

    async def admit(self, worst: Spend) -> None:
        async with self._turn:
            while self._budget and not (needed := self._held.plus(worst)).within(self._granted):
                self._settled.clear()
                could_free_some = self._in_flight > 0
                self._granted = await self._claim(Claim(least=needed, most=needed.plus(worst, self._ahead)))
                if not needed.within(self._granted):
                    if not could_free_some:
                        raise _exceeded(self._budget)
                    await self._settled.wait()
            self._held = self._held.plus(worst)
            self._in_flight += 1

    def settle(self, worst: Spend, spent: Spend) -> None:
        self._held = self._held.plus(worst, -1).plus(spent)
        self._in_flight -= 1
        self._settled.set()

    async def give_back(self) -> None:
        """Keep only what was spent."""
        if self._budget and self._granted != self._held:
            self._granted = await self._claim(Claim(least=self._held, most=self._held))


def _exceeded(budget: Budget) -> Fault:
    limits = ", ".join(f"{name} {limit:g}" for name, limit in budget if limit is not None)
    return Fault(
        Reason.BUDGET_EXCEEDED,
        f"The next call to the judge could pass the budget ({limits}). The answers and verdicts so far are stored. "
        "To go on, raise spec.budget: on a laptop with the same --name, on a cluster in a new run whose model.run "
        "names this one.",
    )
