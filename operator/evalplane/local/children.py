"""Child processes that cannot outlive this one, however it ends."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

# The watcher leads the child's process group and holds the far end of a pipe from us. The kernel closes that pipe
# even after `kill -9`, and the watcher then kills the whole group. While it lives the group's id cannot be reused.
_WATCHER = "trap '' HUP INT TERM; echo; read -r _; kill -s KILL 0"
_TAIL_BYTES = 64 * 1024


@dataclass(eq=False)
class ChildProcess:
    """A process and all that it starts, in a process group of their own, which Ctrl-C does not reach."""

    process: asyncio.subprocess.Process
    watcher: asyncio.subprocess.Process
    log: Path
    log_start: int

    @classmethod
    async def start(
        cls, argv: Sequence[str], *, log: Path, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> Self:
        """Run `argv`, appending its output to `log`. `env` replaces our own. Raises OSError if it cannot start."""
        log.parent.mkdir(parents=True, exist_ok=True)
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        watcher = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", _WATCHER, stdin=pipe, stdout=pipe, stderr=nothing, env={}, process_group=0
        )
        try:
            assert watcher.stdout is not None
            await watcher.stdout.readline()  # from here on, a signal to the group leaves the watcher standing
            with log.open("ab") as output:
                log_start = output.tell()
                process = await asyncio.create_subprocess_exec(
                    *argv, stdin=nothing, stdout=output, stderr=output, env=env, cwd=cwd, process_group=watcher.pid
                )
        except BaseException:
            await _end_group(watcher)
            raise
        return cls(process, watcher, log, log_start)

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process.returncode is None

    async def wait(self) -> int:
        """Wait for it to exit and kill what it left behind. A negative code is the signal that ended it."""
        code = await self.process.wait()
        await _end_group(self.watcher)
        return code

    async def stop(self, grace: float = 10) -> int:
        """Ask the group to end, and kill it after `grace` seconds or when this call is cancelled."""
        try:
            if self.running:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.watcher.pid, signal.SIGTERM)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.process.wait(), grace)
        finally:
            await _end_group(self.watcher)
        return await self.process.wait()

    def log_tail(self) -> str:
        """The end of what this process wrote, without what an earlier one left in the same file."""
        with self.log.open("rb") as file:
            file.seek(max(self.log_start, self.log.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace")


async def cancel(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancel tasks, and wait while they stop their children."""
    for task in filter(None, tasks):
        task.cancel()
    await asyncio.gather(*filter(None, tasks), return_exceptions=True)


async def _end_group(watcher: asyncio.subprocess.Process) -> None:
    assert watcher.stdin is not None
    watcher.stdin.close()
    await watcher.wait()
