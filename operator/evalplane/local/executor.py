"""Runs a plan as processes: the collector in this one, and a child for each runner and each replica."""

import asyncio
import itertools
import os
import secrets
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aiohttp import web

from evalplane.api.base import now, seconds
from evalplane.api.errors import Fault, Reason
from evalplane.api.run import EvalRun
from evalplane.api.status import Failure
from evalplane.collector.live import LiveRun
from evalplane.collector.runner_routes import make_app
from evalplane.collector.service import Collector
from evalplane.local.children import ChildProcess, cancel
from evalplane.local.environments import Interpreter
from evalplane.local.inputs import LocalInputs
from evalplane.local.lease import ServerLease
from evalplane.local.pool import ServerPool
from evalplane.local.race import LocalRace
from evalplane.local.recorder import RunRecorder
from evalplane.local.servers import LocalServers
from evalplane.local.slos import with_budgets
from evalplane.planning import environment, restarts
from evalplane.planning.plan import Plan
from evalplane.planning.protocol import Stage, WeightsFingerprint
from evalplane.planning.race_entry import FINISH
from evalplane.planning.state import server_demand, stages, wanted_runners
from evalplane.planning.status import SUSPENDED, compute_status
from evalplane.store.runs import Store

STORE_PATIENCE_SECONDS = 10
_TICK_SECONDS = 0.5


@dataclass(eq=False)
class LocalExecutor:
    """The plan and the model's identity must already be in the store."""

    store: Store
    run: EvalRun
    plan: Plan
    inputs: LocalInputs
    folder: Path
    data_dir: Path | None
    interpreters: Mapping[str, Interpreter]
    pool: ServerPool | None = None
    """With one, the run takes its turn on the pool's servers."""
    race: LocalRace | None = None
    """Without one, a run that was in a race goes to its end."""

    def __post_init__(self) -> None:
        self._recorder = RunRecorder(self.store, self.folder / "logs")
        self._woken = asyncio.Event()
        self._interrupted = False
        self._servers: LocalServers | ServerLease | None = None
        self._serving: asyncio.Task[None] | None = None
        self._runners: dict[str, asyncio.Task[None]] = {}
        self._with_runner: set[str] = set()
        """The benchmarks that have a runner's process now."""
        self._gpu_seconds_before = self.run.status.gpu_seconds or 0
        self._collector = Collector(
            self.store,
            secrets.token_bytes(32),
            wake=lambda *_: self._woken.set(),
            store_patience=STORE_PATIENCE_SECONDS,
        )
        self._server_key = self.pool.key if self.pool else self._collector.server_key(self.plan.key)

    async def execute(self, on_status: Callable[[EvalRun], None]) -> EvalRun:
        """Run until the run ends or `suspend` is called, and return it with its status."""
        live = await self._collector.open(self.plan)
        server = web.AppRunner(make_app(self._collector), access_log=None, shutdown_timeout=0.01)
        await server.setup()
        await web.TCPSite(server, "127.0.0.1", 0).start()
        env = self._runner_environment(f"http://127.0.0.1:{server.addresses[0][1]}")
        try:
            await self._follow(live, env, on_status)
        finally:
            if self.race:
                self.race.leave(self.plan.model.display_name)
            await cancel(self._serving, *self._runners.values())
            if isinstance(self._servers, ServerLease):
                await self._servers.close()
            await server.cleanup()
            self._collector.close(self.plan.key)
            await self._collector.drain()
        self._update(live)
        self.run = await asyncio.to_thread(self._recorder.close, self.run)
        on_status(self.run)
        return self.run

    async def _follow(self, live: LiveRun, env: dict[str, str], on_status: Callable[[EvalRun], None]) -> None:
        deadline, started = self.plan.spec.deadline, time.monotonic()
        while True:
            self._woken.clear()
            if deadline and time.monotonic() - started > seconds(deadline):
                live.fail(Failure.of(Fault(Reason.DEADLINE_EXCEEDED, f"The run passed its deadline of {deadline}.")))
            if self.plan.race:
                await self._follow_race(live)
            self._update(live)
            if self.run.status.finished or self._interrupted:
                return
            await self._match_runners(live, env)
            await self._match_demand(live)
            on_status(self.run)
            await asyncio.to_thread(self._recorder.note, self.run)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _TICK_SECONDS)

    def _update(self, live: LiveRun) -> None:
        gpu_seconds = self._gpu_seconds_before + (self._servers.gpu_seconds if self._servers else 0)
        held = SUSPENDED if self._interrupted else None
        state = with_budgets(self.store, self.plan, live.state)
        status = compute_status(self.run, self.plan, state, now=now(), held=held, gpu_seconds=gpu_seconds)
        self.run = self.run.model_copy(update={"status": status})

    def suspend(self) -> None:
        """Call it on the loop that `execute` runs on."""
        self._interrupted = True
        self._woken.set()

    async def _follow_race(self, live: LiveRun) -> None:
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, self._woken.set)
        direction = self.race.report(self.plan.model.display_name, live.standing, wake) if self.race else FINISH
        with suppress(Fault):  # The collector decides when trouble with the store ends a run.
            await self._collector.direct(live, direction)

    async def _match_runners(self, live: LiveRun, env: dict[str, str]) -> None:
        wanted = wanted_runners(self.plan, live.state)
        for name in wanted:
            if name not in self._runners:
                running = self._keep_running(live, name, env)
                self._runners[name] = _start(live, running, Reason.RUNNER_CRASHED, f"{name}: the runner")
        await cancel(*map(self._runners.pop, self._runners.keys() - {*wanted, *live.outcomes}))

    async def _match_demand(self, live: LiveRun) -> None:
        wanted = server_demand(self.plan, live.state, running=self._serving is not None, now=time.time()).wanted
        if wanted and self._serving is None:
            self._serving = _start(live, self._serve(live), Reason.MODEL_LOAD_FAILED, "The model's server")
        elif self._serving and not wanted:
            await cancel(self._serving)
            self._serving = None

    async def _serve(self, live: LiveRun) -> None:
        self._servers = self._servers or self._make_servers(live)
        await self._servers.serve()

    def _make_servers(self, live: LiveRun) -> LocalServers | ServerLease:
        identity = live.identity
        assert identity is not None

        def confirm(fingerprint: str) -> None:
            self.store.confirm_weights(self.plan, identity, WeightsFingerprint(fingerprint=fingerprint))

        def is_in_use() -> bool:
            return any(report.servers and name in self._with_runner for name, report in live.state.reports.items())

        def is_done() -> bool:
            is_racing = live.state.direction.up_to is not None  # Between rounds it counts as scoring.
            return not is_racing and stages(self.plan, live.state) <= {Stage.SCORING}

        own = LocalServers(
            self.plan,
            identity,
            key=self._server_key,
            credential=self.inputs.credential,
            log=lambda index: self._recorder.log(f"server-{index}"),
            on_change=live.set_servers,
            confirm_weights=confirm,
            env=self.inputs.server_env,
        )
        return ServerLease(self.pool, own, is_in_use=is_in_use, is_done=is_done) if self.pool else own

    async def _keep_running(self, live: LiveRun, name: str, env: dict[str, str]) -> None:
        """A runner that dies is started again, and goes on from the stored answers."""
        interpreter = self.interpreters[self.plan.benchmark(name).spec.runner]
        # -P keeps the user's folder off the import path.
        command = [interpreter.python, "-P", "-m", "evalplane.runners", name]
        report = self.folder / f"termination-{name}.json"
        report.touch()
        env = env | interpreter.env | {environment.TERMINATION_LOG: str(report)}
        for exits in itertools.count(1):
            child = await ChildProcess.start(command, log=self._recorder.log(f"runner-{name}"), env=env)
            self._with_runner.add(name)
            try:
                code = await child.wait()
            finally:
                await child.stop()
                self._with_runner.remove(name)
            if name in live.outcomes:
                return
            how = restarts.exited(code, child.log_tail()[-1500:])
            last = restarts.diagnose_runner(name, report.read_text(encoding="utf-8"), how)
            if fault := restarts.give_up(last, exits, restarts.RUNNER_RESTARTS):
                raise fault
            await asyncio.sleep(restarts.pause_after(exits))

    def _runner_environment(self, collector_url: str) -> dict[str, str]:
        inputs, temporary = self.folder / "inputs", self.folder / "tmp"
        temporary.mkdir()
        for name, content in self.inputs.files.items():
            (inputs / name).parent.mkdir(parents=True, exist_ok=True)
            (inputs / name).write_bytes(content)
        return {
            **os.environ,
            **self.inputs.runner_env,
            "TMPDIR": str(temporary),
            environment.COLLECTOR_URL: collector_url,
            environment.RUN_TOKEN: self._collector.token(self.plan.key),
            environment.SERVER_KEY: self._server_key,
            environment.MODEL_CREDENTIAL: self.inputs.credential or "",
            environment.DATA_DIR: str(self.data_dir or ""),
            environment.INPUTS: str(inputs),
        }


def _start(live: LiveRun, work: Coroutine[None, None, None], reason: Reason, subject: str) -> asyncio.Task[None]:
    """Work in the background. Whatever it raises fails the run, which would otherwise wait for it forever."""

    def report(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            unforeseen = Fault(reason, f"{subject} cannot start: {type(error).__name__}: {error}.")
            live.fail(Failure.of(error if isinstance(error, Fault) else unforeseen))

    task = asyncio.create_task(work)
    task.add_done_callback(report)
    return task
