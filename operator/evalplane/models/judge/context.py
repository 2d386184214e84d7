"""What a judge needs of the runner that it works in."""

from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from evalplane.collector.client import CollectorClient
from evalplane.models.cache import ReplyCache


@dataclass(frozen=True)
class JudgeContext:
    """The collector, and the event loop that talks to it."""

    link: CollectorClient
    benchmark: str
    attempt: str
    start: Callable[[Coroutine[Any, Any, Any]], Future[Any]]


class VerdictCache(ReplyCache):
    def __init__(self, link: CollectorClient, benchmark: str) -> None:
        super().__init__(partial(link.look_up_verdicts, benchmark), partial(link.store_verdicts, benchmark))
