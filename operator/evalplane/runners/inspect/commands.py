"""Inspect's `local` sandbox confines nothing. This takes its place, and runs each command in evalplane's."""

import asyncio
import errno
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
)

from evalplane.api.answers import Unanswered
from evalplane.api.errors import Fault, Reason
from evalplane.runners.inspect.transcripts import running
from evalplane.runners.sandbox import Finished, Limits, Sandbox, usable_cores

SANDBOX: ContextVar[Sandbox] = ContextVar("sandbox")
DEFAULT_SECONDS = 600
_COMMANDS_PER_CORE = 4
_THREADS = ThreadPoolExecutor(_COMMANDS_PER_CORE * usable_cores(), "command")
# The sandbox gives a program no input, and mixes its two outputs.
_REDIRECTED = 'exec <"$1" 2>"$2"; cd "$3" || exit; shift 3; exec "$@"'


class ConfinedEnvironment(SandboxEnvironment):  # type: ignore[misc]
    """A sample's folder, which lasts from one command to the next. No process does."""

    def __init__(self) -> None:
        super().__init__()
        self._sandbox = SANDBOX.get()
        self._cleanup = ExitStack()
        self._root = self._cleanup.enter_context(self._sandbox.folder()).resolve()
        self._home, self._tmp = self._root / "home", self._root / "tmp"
        self._home.mkdir()
        self._tmp.mkdir()
        self._moved: dict[str, str] = {}

    @classmethod
    async def sample_init(cls, *_: Any, **__: Any) -> dict[str, Any]:
        return {"default": cls()}

    @classmethod
    async def sample_cleanup(cls, task_name: str, config: Any, environments: dict[str, Any], interrupted: bool) -> None:
        for environment in environments.values():
            await asyncio.to_thread(environment.as_type(cls)._cleanup.close)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> Any:
        if user is not None:
            raise SandboxUserUnsupportedError(f"evalplane's sandbox cannot run a command as {user!r}.")
        argv = [self._moved.get(word, word) for word in cmd]
        if argv[:2] == ["bash", "--login"]:  # It may not read /etc/profile.
            del argv[1]
        limits = Limits(seconds=timeout or DEFAULT_SECONDS, output=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE)
        run = partial(self._run, argv, _as_bytes(input or b""), self._home / (cwd or ""), env or {}, limits)
        try:
            done, errors = await asyncio.get_running_loop().run_in_executor(_THREADS, run)
        except Fault as fault:
            running().fail(fault)
        if done.starved or done.killed:
            problem = "A command was killed or had no CPU, perhaps because the machine is overloaded."
            running().transcript().fail(Unanswered(Reason.SANDBOX_UNAVAILABLE, problem))
        if done.timed_out:
            message = f"Command timed out after {limits.seconds:g} seconds"
            raise SandboxTimeoutError(message, truncated_output=done.output, reason="command")
        if done.exceeded == "output":
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, done.output)
        errors += f"The command was stopped at the limit on {done.exceeded}.\n" if done.exceeded else ""
        return ExecResult(done.code == 0, done.code, done.output, errors)

    async def write_file(self, file: str, contents: str | bytes) -> None:
        path = self._inside(file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o700)  # In the sandbox, chmod has no effect.
        path.write_bytes(_as_bytes(contents))

    async def read_file(self, file: str, text: bool = True) -> str | bytes:
        path = self._inside(file)
        if path.stat().st_size > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return path.read_bytes().decode() if text else path.read_bytes()

    def _inside(self, file: str) -> Path:
        """The runner opens these files, and a model may have named them. Commands can make no symbolic link."""
        path = (self._home / file).resolve()
        if path.is_relative_to(self._root):
            return path
        if Path(file).parent == Path("/tmp") and path.parent == Path("/tmp"):  # where Inspect puts a sample's setup
            self._moved[file] = str(self._tmp / path.name)
            return self._tmp / path.name
        raise PermissionError(errno.EACCES, "Permission denied", file)

    def _run(
        self, argv: list[str], given: bytes, cwd: Path, env: dict[str, str], limits: Limits
    ) -> tuple[Finished, str]:
        with (
            NamedTemporaryFile(dir=self._root, delete=False) as source,  # The command may remove them itself.
            NamedTemporaryFile(dir=self._root, delete=False) as errors,
        ):
            source.write(given)
            source.flush()
            done = self._sandbox.run(
                ["/bin/sh", "-c", _REDIRECTED, "sh", source.name, errors.name, cwd, *argv],
                folder=self._root,
                env={"HOME": str(self._home), "TMPDIR": str(self._tmp), **env},
                limits=limits,
            )
            return done, errors.read(limits.output).decode(errors="replace")


def _as_bytes(contents: str | bytes) -> bytes:
    return contents.encode(errors="replace") if isinstance(contents, str) else contents
