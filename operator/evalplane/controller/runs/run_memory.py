"""What the operator remembers of a run from one look to the next."""

import time
from dataclasses import dataclass, field

from evalplane.api.errors import Reason
from evalplane.api.run import EvalRun
from evalplane.controller.runs.gpu_seconds import GpuMeter
from evalplane.controller.runs.history import History
from evalplane.controller.runs.waits import Wait
from evalplane.planning.plan import Plan, RunKey


@dataclass
class RunMemory:
    """What is remembered of a run until it has ended and that is in the ledger. A restart may lose all of it."""

    run: EvalRun
    meter: GpuMeter
    deaf_until: float
    plan: Plan | None = None
    recorded: bool = False
    written: float = 0
    obstacle: Wait | None = None
    waiting_since: float | None = None
    logs: dict[str, str] = field(default_factory=dict)
    pool: RunKey | None = None
    """The warm server that it last used."""
    private: bool = False
    """Whether it is known to need servers of its own."""
    makes_room: bool = False
    """Whether it has given up its pods until its next turn in a race, since another run waits for room."""
    warnings: tuple[str, ...] = ()
    history: History = field(default_factory=dict)
    has_secret: bool = False
    """Whether its Secret is known to have been made."""
    has_policy: bool = False
    """Whether its NetworkPolicy is known to be there, though the server's Job was refused."""
    may_have_policy: bool = False
    """Whether a NetworkPolicy of its own may have been made since it last deleted one."""
    evicted: set[str] = field(default_factory=set)
    """The UIDs of the pods whose eviction has been announced."""
    gpu_recorded: tuple[float, int] = (0, 0)
    """When the ledger was last given the run's GPU seconds, and how many."""

    def meet(self, reason: Reason, message: str, patience: float | None = None) -> Wait:
        since = self.obstacle.since if self.obstacle and self.obstacle.reason == reason else time.time()
        self.obstacle = Wait(reason, message, since, patience)
        return self.obstacle

    def leave_pool(self, why: str) -> None:
        self.private, self.warnings = True, (f"The run has a server of its own, because {why}.",)
        self.history = {}  # The pool's crashes are not its own server's.
