"""The process that runs one sandboxed command at a time: a JSON line in, a JSON line out.

It has one thread and no credential, so forking it is quick and safe. When its input closes, as it does however the
runner ends, it kills what is running and leaves.
"""

import json
import os
import select
import signal
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import cache
from typing import NoReturn

from evalplane.runners.sandbox.confinement import Confinement
from evalplane.runners.sandbox.messages import Command, Finished, Limit, Limits
from evalplane.runners.sandbox.process_tree import ProcessGroup, ProcessTree

_TICK_SECONDS = 0.05
_TICKS_FOR_DISK = 5
_MOST_STRETCH = 10
"""However busy the machine, a program ends after this many times its limit."""
_CHUNK = 1 << 16
_LEAST_BYTES = 64 << 10
"""What each entry counts for at least, which also bounds their number and the time that counting them takes."""


class Supervisor:
    def __init__(self, confined: bool) -> None:
        self._confinement = cache(Confinement) if confined else None
        self._runner = os.getppid()
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        for line in sys.stdin:
            fields = json.loads(line)
            try:
                reply = asdict(self._run(Command(**fields | {"limits": Limits(**fields["limits"])})))
            except OSError as error:
                reply = {"error": _explain(error)}
            print(json.dumps(reply), flush=True)

    def _run(self, command: Command) -> Finished:
        confinement = self._confinement() if self._confinement else None
        with ExitStack() as stack:
            (output, child_output), (errors, child_errors), (child_gate, gate) = os.pipe(), os.pipe(), os.pipe()
            for descriptor in (output, errors, gate):
                stack.callback(os.close, descriptor)
            if (pid := os.fork()) == 0:
                os.close(gate)
                _become(command, confinement, child_output, child_errors, child_gate)
            for descriptor in (child_output, child_errors, child_gate):
                os.close(descriptor)
            os.set_blocking(output, False)
            started, used, written, family = time.monotonic(), _cpu_seconds(), bytearray(), ProcessGroup(pid)
            try:
                family = ProcessTree(pid) if confinement else family
                os.write(gate, b"!")
                exceeded = self._watch(family, command, output, written)
            finally:
                code = family.end()
            if problem := os.read(errors, _CHUNK):
                raise OSError(problem.decode())
            with suppress(BlockingIOError):
                while len(written) <= command.limits.output and (chunk := os.read(output, _CHUNK)):
                    written += chunk
        if len(written) > command.limits.output:
            exceeded = "output"
        text = written[: command.limits.output].decode(errors="replace")
        seconds, cpu_seconds = time.monotonic() - started, _cpu_seconds() - used
        starved = exceeded == "time" and cpu_seconds < command.limits.seconds <= seconds / _MOST_STRETCH
        return Finished(code, text, exceeded, seconds, cpu_seconds, starved)

    def _watch(self, family: ProcessGroup, command: Command, output: int, written: bytearray) -> Limit | None:
        sources = [sys.stdin.fileno(), self._woken, output]
        limits, meter = command.limits, _Meter(family, command)
        while True:
            busy = family.follow()
            if family.code is not None:
                return None
            if family.outnumbers(limits.processes):
                return "processes"
            ready = select.select(sources, [], [], 0 if busy else _TICK_SECONDS)[0]
            # A fork of the runner may hold our input open after the runner itself has gone.
            if sys.stdin.fileno() in ready or os.getppid() != self._runner:
                raise SystemExit
            if self._woken in ready:
                os.read(self._woken, _CHUNK)
            if output in ready:
                written += (chunk := os.read(output, _CHUNK))
                if not chunk:
                    sources.remove(output)
            if len(written) > limits.output:
                return "output"
            if exceeded := meter.exceeded():
                return exceeded


class _Meter:
    """The limits that no event announces, and that are therefore measured at intervals."""

    def __init__(self, family: ProcessGroup, command: Command) -> None:
        self._family = family
        self._command = command
        self._started = self._measured = time.monotonic()
        self._ticks = 0
        self._waited = 0.0

    def exceeded(self) -> Limit | None:
        limits, now = self._command.limits, time.monotonic()
        if now - self._measured < _TICK_SECONDS:
            return None
        self._measured = now
        self._ticks += 1
        self._waited += self._family.delay()
        if self._family.memory() > limits.memory:
            return "memory"
        if self._ticks % _TICKS_FOR_DISK == 0 and is_overfull(self._command.folder, limits.disk):
            return "disk"
        allowed = min(limits.seconds + self._waited, limits.seconds * _MOST_STRETCH)
        return "time" if now - self._started > allowed else None


def is_overfull(folder: str, most: int) -> bool:
    waiting = [folder]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if (most := most - max(entry.stat(follow_symlinks=False).st_size, _LEAST_BYTES)) < 0:
                    return True
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
    return False


def _become(command: Command, confinement: Confinement | None, output: int, errors: int, gate: int) -> NoReturn:
    """In the new process. `errors` closes as the program starts, so the program cannot claim that it did not."""
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.chdir(command.folder)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        if os.read(gate, 1):
            if confinement:
                confinement.enter(command)
            os.execvpe(command.argv[0], command.argv, command.env)
    except Exception as error:
        os.write(errors, _explain(error).encode(errors="replace"))
    finally:
        os._exit(127)


def _cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
