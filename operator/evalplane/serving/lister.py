"""The program of the pod that lists a suite's checkpoints: `python -m evalplane.serving.lister SEARCH`.

The operator cannot mount a namespace's volumes or read its Secrets, so this looks on its behalf.
"""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path

from evalplane.api.base import seconds
from evalplane.api.checkpoints import CheckpointsSpec, CheckpointState
from evalplane.api.errors import Fault, Reason
from evalplane.api.model import WeightsSource
from evalplane.api.status import Failure
from evalplane.collector.task_client import CheckpointListing, ListerClient
from evalplane.serving import launch
from evalplane.serving.checkpoints import CheckpointFinder

LONGEST_PAUSE_SECONDS = 10


def claims(spec: CheckpointsSpec) -> dict[str, Path]:
    """The claims that hold the checkpoints, each with the folder at which the pod mounts it."""
    sources = map(WeightsSource.parse, spec.sources)
    return {source.root: Path(f"{launch.POD.volumes}/{source.root}") for source in sources if source.scheme == "pvc"}


async def keep_listing(client: ListerClient, search: str, finder: CheckpointFinder, spec: CheckpointsSpec) -> None:
    """Each listing is whole, and is sent even if nothing has changed, since the operator may have restarted.

    Without `watch`, this ends once no checkpoint is being written. It waits no more than twice the settle time.
    """
    settle_time = seconds(spec.settle_time)
    pause = min(settle_time, LONGEST_PAUSE_SECONDS)
    watch_until = time.time() + 2 * settle_time if spec.watch is False else float("inf")
    while True:
        try:
            listing = CheckpointListing(checkpoints=await asyncio.to_thread(finder.find, watching=True))
        except Fault as fault:
            listing = CheckpointListing(failure=Failure.of(fault))
        is_settled = all(each.state != CheckpointState.WRITING for each in listing.checkpoints)
        is_last = spec.watch is False and (is_settled or time.time() > watch_until)
        if is_last or spec.watch is not False:
            await client.put_listing(search, listing)
        if listing.failure:  # The pod that replaces this one reads the Secret and mounts the volumes anew.
            await asyncio.sleep(3 * pause)
        if is_last or listing.failure:
            return
        await asyncio.sleep(pause)


async def main(search: str) -> int:
    try:
        async with ListerClient.from_environment() as client:
            spec = await client.wanted(search)
            await keep_listing(client, search, CheckpointFinder(spec, os.environ, claims(spec)), spec)
    except Fault as fault:
        print(fault.message, file=sys.stderr)
        return 0 if fault.reason == Reason.TERMINATED else 1
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # A container's first process gets no default handler.
    sys.exit(asyncio.run(main(sys.argv[1])))
