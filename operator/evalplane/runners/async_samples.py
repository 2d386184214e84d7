"""Reading an evaluation's samples, whether it yields them plainly or asynchronously."""

import asyncio
from collections.abc import AsyncIterable, Iterator
from typing import TypeVar

from evalplane.api.errors import Fault
from evalplane.api.samples import Sample
from evalplane.runners.contract import Evaluation, Model

T = TypeVar("T")


def samples_of(evaluation: Evaluation, model: Model) -> Iterator[Sample]:
    samples = evaluation.samples(model)
    return on_this_thread(samples, model) if isinstance(samples, AsyncIterable) else samples


def on_this_thread(samples: AsyncIterable[T], model: Model) -> Iterator[T]:
    """The loop is not the network's, so a tool that blocks holds up no request that is under way."""
    ready: asyncio.Queue[T | None] = asyncio.Queue()

    async def read_all() -> None:  # in one task, which a TaskGroup around a yield needs
        async for sample in samples:
            ready.put_nowait(sample)
            await asyncio.sleep(0)

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        reading = loop.create_task(read_all())
        reading.add_done_callback(lambda _: ready.put_nowait(None))
        while (sample := loop.run_until_complete(ready.get())) is not None:
            yield sample
        try:
            reading.result()
        except ExceptionGroup as group:
            error: Exception = group.subgroup(Fault) or group
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise error from error.__cause__
    list(model.ask([]))  # No question follows, so the model is released.
