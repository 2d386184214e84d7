"""The runner's side of the sandbox: it hands commands to supervisors, one for each command that is running."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Self, TypeVar

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.runners.sandbox.cores import usable_cores
from evalplane.runners.sandbox.messages import Command, Finished, Limits

if TYPE_CHECKING:  # Supervisors import this package, and start without pydantic.
    from evalplane.runners.contract import Workspace

Item = TypeVar("Item")
Result = TypeVar("Result")

_DEFAULT_LIMITS = Limits()
_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv[1]); from evalplane.runners.sandbox.supervisor import Supervisor; "
    "Supervisor(sys.argv[2] == 'True').serve()"
)
# Parts of a prefix and never all of it: /usr/src and a virtual environment's top folder can hold credentials.
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_SYSTEM_FILES = (
    *("/etc/ld.so.cache", "/etc/localtime", "/dev/zero", "/dev/random", "/dev/urandom"),
    *("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
)


class Sandbox:
    def __init__(self, scratch: Path, *, confined: bool = True) -> None:
        self._scratch = scratch
        self._confined = confined
        prefixes = ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)
        wanted = [*(Path(prefix, name) for prefix in prefixes for name in _PROGRAM_FOLDERS), *map(Path, _SYSTEM_FILES)]
        self._readable = sorted({str(path.resolve()) for path in wanted if path.exists()})
        # Some builds of Python find their own library only through this.
        self._loader = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        self._lock = threading.Lock()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: list[subprocess.Popen[bytes]] = []
        self._closed = False

    @classmethod
    def for_workspace(cls, workspace: "Workspace") -> Self:
        """Call this while loading, so that a run that cannot be scored costs no model call."""
        if not workspace.spec.declares_code:
            raise InputError(
                "This benchmark runs the model's code, and must say so: set runs_code: true in its pack, "
                "or runsCode: true in its Benchmark.",
                Reason.NOT_ALLOWED,
            )
        if not workspace.unsandboxed and (problem := why_unavailable(workspace.scratch)):
            raise Fault(
                Reason.SANDBOX_UNAVAILABLE,
                f"{problem} The sandbox needs Linux 5.13 or later with Landlock on, libseccomp, and ptrace of a "
                "process's own children. To run generated code without it, with all the access that the runner has, "
                "set spec.allowUnsandboxed: true (--set allowUnsandboxed=true).",
            )
        return cls(workspace.scratch, confined=not workspace.unsandboxed)

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        folder: Path,
        read: Iterable[Path] = (),
        env: Mapping[str, str] | None = None,
        limits: Limits = _DEFAULT_LIMITS,
    ) -> Finished:
        """Run a program that can write only in `folder`, and read only that, `read` and installed software.

        When this returns, nothing that the program started is left. Raises Fault if the program did not start.
        """
        home = str(folder.absolute())
        defaults = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": home,
            "TMPDIR": home,
            # Numerical libraries would start a thread for each of the node's cores.
            "OMP_NUM_THREADS": "1",
        }
        readable = [*self._readable, *(str(path.absolute()) for path in read)]
        command = Command(list(map(str, argv)), home, readable, {**defaults, **self._loader, **(env or {})}, limits)
        try:
            reply = json.loads(self._exchange(json.dumps(asdict(command)).encode()))
        except (OSError, ValueError):
            reply = {"error": "its supervisor was killed or could not start, perhaps for lack of memory"}
        if "error" in reply:
            raise Fault(Reason.SANDBOX_UNAVAILABLE, f"Cannot run {argv[0]} in the sandbox: {reply['error']}.")
        return Finished(**reply)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder, removed afterwards."""
        path = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            yield path
        finally:
            # Unlike shutil.rmtree, these cope with a tree of any depth and any modes.
            script = 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'
            subprocess.run(["/bin/sh", "-c", script, path], stderr=subprocess.DEVNULL, check=False)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Apply a function that calls `run` on every usable core, and yield its results as they are ready.

        An error or an interruption closes the sandbox, so that nobody waits for a program that no longer matters.
        """
        done: SimpleQueue[Future[Result]] = SimpleQueue()
        cores, pending = usable_cores(), 0
        with ThreadPoolExecutor(cores, "sandbox") as threads:
            try:
                for item in items:
                    threads.submit(function, item).add_done_callback(done.put)
                    pending += 1
                    while pending > 2 * cores or not done.empty():
                        pending -= 1
                        yield done.get().result()
                for _ in range(pending):
                    yield done.get().result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self.close()
                raise

    def close(self) -> None:
        """Kill whatever is running. Later calls of `run` fail."""
        with self._lock:
            self._closed = True
        for supervisor in self._all:
            assert supervisor.stdin is not None
            with suppress(OSError):
                supervisor.stdin.close()
        for supervisor in self._all:
            assert supervisor.stdout is not None
            supervisor.stdout.close()
            supervisor.wait()

    def __enter__(self) -> Self:
        """A sandbox that was closed opens again, as for each round of a race."""
        if self._closed:
            self._idle, self._all, self._closed = [], [], False
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, request: bytes) -> bytes:
        with self._lock:
            if self._closed:
                raise Fault(Reason.SANDBOX_UNAVAILABLE, "The sandbox is closed.")
            supervisor = self._idle.pop() if self._idle else self._start()
        assert supervisor.stdin is not None and supervisor.stdout is not None
        supervisor.stdin.write(request + b"\n")
        supervisor.stdin.flush()
        if reply := supervisor.stdout.readline():
            self._idle.append(supervisor)
        return reply

    def _start(self) -> subprocess.Popen[bytes]:
        argv = [sys.executable, "-I", "-S", "-c", _SUPERVISOR, str(Path(__file__).parents[3]), str(self._confined)]
        pipe = subprocess.PIPE
        self._all.append(subprocess.Popen(argv, stdin=pipe, stdout=pipe, env=self._loader, start_new_session=True))
        return self._all[-1]


def why_unavailable(scratch: Path) -> str | None:
    """Why the sandbox does not work here, found by trying it."""
    with Sandbox(scratch) as sandbox, sandbox.folder() as folder:
        try:
            trial = sandbox.run([sys.executable, "-I", "-c", "import json"], folder=folder)
        except Fault as fault:
            return fault.message
    return f"Python ends with status {trial.code} in the sandbox: {trial.output[-500:]!r}." if trial.code else None
