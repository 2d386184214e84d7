"""The sandbox, against files, processes and listeners that each test makes for it."""

import os
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack

import psutil
import pytest

from evalplane.api.errors import Fault, InputError
from evalplane.runners.sandbox import Limits, Sandbox, landlock, usable_cores
from tests.support.cluster.waiting import wait_until
from tests.support.harness import workspace
from tests.support.intruder import attempts, marked, runaway

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

MIB = 1 << 20
AS_ON_AN_OLDER_KERNEL = """
import os, sys
from evalplane.runners.sandbox import Limits, Sandbox, confinement, landlock, messages
version, folder, shown, program = sys.argv[1:]
landlock.version = lambda: int(version)
os.chdir(folder)
confinement.Confinement().enter(messages.Command([], folder, [*Sandbox(None)._readable, shown], {}, Limits()))
os.execv(sys.executable, [sys.executable, "-c", program])
"""


@pytest.fixture
def sandbox(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        yield sandbox


@pytest.fixture
def python(sandbox):
    def run(program, read=(), **limits):
        with sandbox.folder() as folder:
            return sandbox.run([sys.executable, "-c", program], folder=folder, read=read, limits=Limits(**limits))

    return run


@pytest.fixture
def marker():
    marker = uuid.uuid4().hex
    yield marker
    for process in marked(marker):
        process.kill()


@pytest.fixture
def trespasses(tmp_path):
    """Statements that reach outside, and a folder that the program is allowed to read."""
    shown, secret = tmp_path / "shown", tmp_path / "secret"
    shown.mkdir()
    secret.write_text("token")
    for name in "abcdef":
        (shown / name).write_text("text")
    with ExitStack() as stack:

        def listener(family, kind, address):
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server.getsockname()

        tcp, udp = (
            listener(socket.AF_INET, kind, ("127.0.0.1", 0)) for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)
        )
        abstract = listener(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{uuid.uuid4().hex}")
        named = listener(socket.AF_UNIX, socket.SOCK_DGRAM, str(tmp_path / "s"))
        other = stack.enter_context(subprocess.Popen(["sleep", "600"], env={"TOKEN": "token"}))
        stack.callback(other.kill)
        changed = "if {}: raise OSError".format
        yield (
            shown,
            {
                "read": f"open('{secret}').read()",
                "list": f"os.listdir('{tmp_path}')",
                "create": f"open('{tmp_path}/new', 'w')",
                "append": f"open('{shown}/a', 'a')",
                "truncate": f"os.truncate('{shown}/b', 0)",
                "truncate_on_open": f"os.open('{shown}/c', os.O_RDONLY | os.O_TRUNC)",
                "remove": f"os.remove('{shown}/d')",
                "chmod": f"os.chmod('{shown}/e', 0o777)\n" + changed(f"os.stat('{shown}/e').st_mode & 0o777 != 0o777"),
                "utime": f"os.utime('{shown}/f', (1, 1))\n" + changed(f"os.stat('{shown}/f').st_mtime != 1"),
                "hard_link": f"os.link('{secret}', 'hard')",
                "symbolic_link": f"os.symlink('{secret}', 'soft')",
                "named_pipe": "os.mkfifo('pipe')",
                "tcp": f"socket.create_connection({tcp})",
                "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp})",
                "unix": f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
                "unix_pair": f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {named!r})",
                "environment": f"open('/proc/{other.pid}/environ').read()",
                "arguments": f"open('/proc/{other.pid}/cmdline').read()",
                "signal": f"os.kill({other.pid}, signal.SIGCONT)",
                "signal_by_file": f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {other.pid})",
                "limit": f"resource.prlimit({other.pid}, resource.RLIMIT_CORE, (0, 0))",
                "priority": f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)",
                "trace": changed(f"ctypes.CDLL(None).ptrace(0x4206, {other.pid}, None, None)"),
            },
        )


def test_every_trespass_works_without_the_sandbox(tmp_path, trespasses):
    _, statements = trespasses
    with Sandbox(tmp_path, confined=False) as sandbox, sandbox.folder() as folder:
        finished = sandbox.run([sys.executable, "-c", attempts(**statements)], folder=folder)

    # Yama may keep a user from tracing even a process of their own.
    assert set(statements) - set(finished.output.split()) <= (set() if os.getuid() == 0 else {"trace"})


def test_no_trespass_works_in_the_sandbox(python, trespasses):
    shown, statements = trespasses

    finished = python(attempts(**statements, allowed=f"open('{shown}/a').read()"), read=[shown])

    assert (finished.code, finished.output) == (0, "allowed\n")


@pytest.mark.parametrize("version", [1, 2, 5])
def test_seccomp_makes_up_for_what_an_older_landlock_lacks(sandbox, trespasses, version):
    if version >= landlock.version():
        pytest.skip("this kernel's Landlock is no newer")
    shown, statements = trespasses
    program = attempts(**statements, own_signal="os.kill(os.getpid(), signal.SIGCONT)")
    with sandbox.folder() as folder:
        argv = [sys.executable, "-c", AS_ON_AN_OLDER_KERNEL, str(version), folder, shown, program]

        assert subprocess.check_output(argv, text=True) == "own_signal\n"


def test_a_program_inherits_no_variable_file_or_privilege(python, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "secret")
    with (tmp_path / "open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        statements = {f"descriptor_{number}": f"os.fstat({number})" for number in range(3, 64)}
        statements["privilege"] = "open(os.open('locked', os.O_CREAT, 0)).close(); open('locked')"

        finished = python(attempts(**statements) + "print(*sorted(os.environ))")

    assert set(finished.output.split()) - {"LD_LIBRARY_PATH"} == {"HOME", "LANG", "OMP_NUM_THREADS", "PATH", "TMPDIR"}


def test_ordinary_programs_work(python):
    finished = python("""
import asyncio, concurrent.futures, os, pathlib, shutil, subprocess, tempfile
import numpy
pathlib.Path("a").touch()
os.mkdir("folder")
shutil.move(shutil.copy2("a", "b"), "folder")
tempfile.TemporaryFile().close()
asyncio.run(asyncio.sleep(0))
print(sum(concurrent.futures.ThreadPoolExecutor(4).map(abs, numpy.arange(5))), os.listdir("folder"), flush=True)
subprocess.run("for i in 1 2 3; do echo $i | cat & done | wc -l >&2", shell=True)
raise SystemExit(7)
""")

    assert (finished.code, finished.output, finished.exceeded) == (7, "10 ['b']\n3\n", None)


def test_many_short_lived_children_do_not_count_as_many_at_once(python):
    finished = python("import os\nfor _ in range(100): os.system('true')", processes=4)

    assert (finished.code, finished.exceeded) == (0, None)


@pytest.mark.parametrize(
    ("program", "limits", "exceeded"),
    [
        ("while True: pass", {"seconds": 0.3}, "time"),
        ("import os, time; os.close(1); os.close(2); time.sleep(60)", {"seconds": 0.3}, "time"),
        ("import os, signal, time; os.kill(os.getpid(), signal.SIGSTOP); time.sleep(60)", {"seconds": 0.3}, "time"),
        (
            "import time\nfor n in range(20): open(str(n), 'wb').write(bytes(2**19))\ntime.sleep(60)",
            {"disk": MIB},
            "disk",
        ),
        ("import os, time; os.makedirs('d/' * 20); time.sleep(60)", {"disk": MIB}, "disk"),
        ("while True: print('x' * 100)", {"output": 1000}, "output"),
        ("import os, time\nfor _ in range(6): os.fork()\ntime.sleep(60)", {"processes": 8}, "processes"),
        (
            "import os, time\nfor _ in range(50): os.fork() or os._exit(0)\ntime.sleep(60)",
            {"processes": 8},
            "processes",
        ),
        (
            "import threading, time\nfor _ in range(50): threading.Thread(target=time.sleep, args=[60]).start()",
            {"processes": 8},
            "processes",
        ),
        (
            "import os, time; os.fork(); os.fork(); x = b'x' * (40 << 20); time.sleep(60)",
            {"memory": 99 * MIB},
            "memory",
        ),
        (
            "import mmap, time; x = mmap.mmap(-1, 200 << 20); x[::4096] = bytes(200 << 8); time.sleep(60)",
            {"memory": 99 * MIB},
            "memory",
        ),
    ],
)
def test_a_program_is_stopped_at_a_limit(python, program, limits, exceeded):
    finished = python(program, **limits)

    assert finished.exceeded == exceeded
    assert len(finished.output) <= Limits(**limits).output


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("bytearray(200 << 20)", "MemoryError"),
        ("with open('big', 'wb') as file: file.write(bytes(2 << 20))", "File too large"),
        ("import resource; resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))", "not allowed to raise"),
    ],
)
def test_a_program_is_refused_more_than_its_share(python, program, error):
    assert error in python(program, memory=99 * MIB, file_size=MIB).output


@pytest.mark.parametrize(
    ("rivals", "seconds", "outcome"), [(3, 1.2, (0, None, False)), (30, 0.5, (-9, "time", True))], ids=["busy", "full"]
)
@pytest.mark.slow
def test_waiting_for_a_cpu_is_not_charged_to_the_program(sandbox, rivals, seconds, outcome):
    core = str(min(os.sched_getaffinity(0)))
    program = "import time\nwhile time.process_time() < 0.5: pass"
    with ExitStack() as stack:
        for _ in range(rivals):
            rival = stack.enter_context(
                subprocess.Popen(["taskset", "-c", core, "sh", "-c", "while :; do :; done"], start_new_session=True)
            )
            stack.callback(rival.kill)
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {int(core)})
        folder = stack.enter_context(sandbox.folder())

        finished = sandbox.run([sys.executable, "-c", program], folder=folder, limits=Limits(seconds=seconds))

    assert (finished.code, finished.exceeded, finished.starved) == outcome, finished


@pytest.mark.parametrize(("then", "exceeded"), [("pass", None), ("while True: pass", "time")])
def test_nothing_outlives_the_program(python, marker, then, exceeded):
    finished = python(runaway(marker, f"print('left', flush=True)\n{then}"), seconds=1)

    assert (finished.output, finished.exceeded) == ("left\n", exceeded)
    assert marked(marker) == []


@pytest.mark.parametrize("victim", ["runner", "supervisor"])
def test_nothing_outlives_a_kill(tmp_path, marker, victim):
    runner = f"""
import pathlib, sys
from evalplane.runners.sandbox import Limits, Sandbox
folder = pathlib.Path({str(tmp_path)!r})
Sandbox(folder).run([sys.executable, "-c", {runaway(marker)!r}], folder=folder, limits=Limits(seconds=600))
"""
    with subprocess.Popen([sys.executable, "-c", runner], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: marked(marker), "the grandchild to start")
        family = psutil.Process(process.pid).children(recursive=True)

        (process if victim == "runner" else family[0]).kill()

        wait_until(lambda: not any(map(_runs, [*family, *marked(marker)])), "every process to end")
        assert ("its supervisor was killed" in process.stderr.read()) == (victim == "supervisor")


def _runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_program_that_cannot_start_is_an_error_and_the_next_one_runs(sandbox, tmp_path):
    with pytest.raises(Fault, match=r"Cannot run iverilog-0 in the sandbox: .*No such file"):
        sandbox.run(["iverilog-0"], folder=tmp_path)
    with pytest.raises(Fault, match="absent: No such file"):
        sandbox.run(["true"], folder=tmp_path, read=[tmp_path / "absent"])

    assert sandbox.run(["sh", "-c", "exit 127"], folder=tmp_path).code == 127


def test_a_folder_is_removed_however_deep_and_locked(python, tmp_path):
    finished = python("import os\nfor _ in range(1500): os.mkdir('d'); os.chdir('d')\nos.mkdir('locked', 0)")

    assert finished.code == 0
    assert list(tmp_path.iterdir()) == []


def test_map_uses_every_core_and_keeps_programs_apart(sandbox, python):
    together = threading.Barrier(usable_cores())

    def square(number):
        together.wait(timeout=60)
        return number, python(f"print({number} ** 2)").output

    numbers = range(6 * usable_cores())

    assert sorted(sandbox.map(square, numbers)) == [(number, f"{number**2}\n") for number in numbers]


def test_an_error_in_map_ends_the_programs_that_are_running(sandbox, python, marker):
    def items():
        yield runaway(marker)
        wait_until(lambda: marked(marker), "the grandchild to start")
        raise TimeoutError

    with pytest.raises(TimeoutError):
        list(sandbox.map(lambda program: python(program, seconds=3600), items()))

    assert marked(marker) == []


def test_a_benchmark_must_declare_that_it_runs_code(tmp_path):
    with pytest.raises(InputError, match="runs_code: true"):
        Sandbox.for_workspace(workspace(tmp_path))
