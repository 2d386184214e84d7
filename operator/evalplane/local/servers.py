"""A model's replicas, as child processes on this machine."""

import asyncio
import contextlib
import logging
import os
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import aiohttp

from evalplane.api.base import seconds
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import register_secret
from evalplane.api.scratch import temporary_folder
from evalplane.api.status import ModelIdentity
from evalplane.api.user_folders import cache_folder
from evalplane.local.children import ChildProcess, cancel
from evalplane.planning.plan import Plan
from evalplane.planning.restarts import ExitDiagnosis, give_up, pause_after
from evalplane.serving import launch
from evalplane.serving.diagnosis import diagnose, load_timeout
from evalplane.serving.engines import choose_engine, engine_command, gpus_for
from evalplane.serving.identity import server_environment
from evalplane.serving.prepare import prepare

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
# Every answer is stored by the time a server is stopped, so it has nothing to finish.
_GRACE_SECONDS = 5


@dataclass(eq=False, repr=False)
class LocalServers:
    plan: Plan
    identity: ModelIdentity
    _: KW_ONLY
    key: str
    credential: str | None
    log: Callable[[int], Path]
    on_change: Callable[[list[str]], None]
    """Gets the ready URLs."""
    confirm_weights: Callable[[str], None] | None = None
    """Compares a fingerprint with an earlier process's."""
    env: Mapping[str, str] | None = None
    fingerprint: str | None = None
    """Of the model's files, which must stay as they are. By default, as they are first found."""
    command: Callable[[launch.ServerPaths, int], launch.ServerCommand] | None = None
    """How a replica is started on a port, if not as for the plan alone."""

    def __post_init__(self) -> None:
        self.environment = server_environment(self.plan) | dict(self.env or {})
        register_secret(self.key)  # another server may print it, and its log goes to the store
        self._ready: dict[int, str] = {}
        self._ports: dict[int, int] = {}
        self._exits: Counter[int] = Counter()
        self._has_loaded = False
        self._preparing = asyncio.Lock()
        self._held: dict[int, tuple[int, float]] = {}
        self._released_gpu_seconds = 0.0

    @property
    def gpu_seconds(self) -> float:
        return self._released_gpu_seconds + sum(gpus * (time.monotonic() - t) for gpus, t in self._held.values())

    async def serve(self) -> None:
        """Keep the replicas running until this is cancelled. Raises a Fault once none is left."""
        model = self.plan.model
        if (engine := await asyncio.to_thread(choose_engine, model)) != self.plan.engine:
            raise InputError(
                f"This model's answers came from {self.plan.engine}, and this machine now has {engine}. Start a new "
                "run that names the model's source."
            )
        gpus = await asyncio.to_thread(gpus_for, self.plan)
        with temporary_folder() as scratch:
            site = launch.ServerPaths(scratch=Path(scratch), cache=cache_folder())
            replicas = [
                asyncio.create_task(self._keep(index, site, gpus[index * model.gpus :][: model.gpus]))
                for index in range(model.replicas)
            ]
            try:
                for lost, replica in enumerate(asyncio.as_completed(replicas), 1):
                    fault = await replica
                    if lost == len(replicas):
                        raise fault
                    logger.warning("Going on without a replica. %s", fault.message)
            finally:
                await cancel(*replicas)

    def switch_to(self, other: "LocalServers") -> None:
        """A replica that starts from now on gets the other's model."""
        self.plan, self.identity, self.fingerprint = other.plan, other.identity, other.fingerprint

    async def _keep(self, index: int, site: launch.ServerPaths, gpus: list[str]) -> Fault:
        """Replace a replica until that is no longer worth it, and return why."""
        while True:
            last = await self._run_once(index, site, gpus)
            self._exits[index] += 1
            if fault := give_up(last, self._exits[index], self.plan.model.serving.max_restarts):
                return fault
            logger.warning("Replacing replica %d. %s", index, last.fault.message.partition(" Its log")[0])
            await asyncio.sleep(pause_after(self._exits[index]))

    async def _run_once(self, index: int, site: launch.ServerPaths, gpus: list[str]) -> ExitDiagnosis:
        await self.prepare(site)
        self._ports[index] = port = _free_port(taken=set(self._ports.values()))
        with self._holding(index, len(gpus)):
            child = await self._start(index, site, port, gpus)
            try:
                return await self._follow(child, index, site, f"http://{site.host}:{port}")
            finally:
                if self._ready.pop(index, None):
                    self._announce()
                await child.stop(_GRACE_SECONDS)

    async def _follow(self, child: ChildProcess, index: int, site: launch.ServerPaths, address: str) -> ExitDiagnosis:
        model, secrets = self.plan.model, [self.credential]
        try:
            async with asyncio.timeout(seconds(model.serving.load_timeout)):
                loaded = await self._becomes_healthy(child, address + model.serving.health_path)
        except TimeoutError:
            return ExitDiagnosis(load_timeout(model, child.log_tail(), secrets), recurs=not self._has_loaded)
        if loaded:
            await self.prepare(site)  # a trainer may have written the next checkpoint during the load
            self._has_loaded = True
            self._ready[index] = f"{address}/v1"
            self._announce()
        fault, recurs = diagnose(await child.wait(), child.log_tail(), loaded=loaded, secrets=secrets)
        return ExitDiagnosis(fault, recurs and not self._has_loaded)  # what has loaded once can load again

    async def prepare(self, site: launch.ServerPaths) -> str:
        """Fetch the model's files, and return their fingerprint."""
        async with self._preparing:
            # Not the loop's own threads, for which it waits when it closes: a download can take hours.
            thread = ThreadPoolExecutor(1)
            work = thread.submit(prepare, self.plan, self.identity, site, self.credential, self.environment)
            thread.shutdown(wait=False)
            found = await asyncio.wrap_future(work)
        if self.fingerprint is None and self.confirm_weights:
            self.confirm_weights(found)
        self.fingerprint = self.fingerprint or found
        if found != self.fingerprint:
            raise Fault(Reason.WEIGHTS_CHANGED, "spec.model: the weights have changed since the run began.")
        return found

    async def _start(self, index: int, site: launch.ServerPaths, port: int, gpus: list[str]) -> ChildProcess:
        how = self.command(site, port) if self.command else launch.launch(self.plan, self.identity, site, port)
        env = self.environment | how.env | dict.fromkeys(how.key_variables, self.key)
        if self.credential:
            env |= dict.fromkeys(how.token_variables, self.credential)
        if gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
            if "HIP_VISIBLE_DEVICES" in env:  # vLLM on ROCm wants the two to agree
                env["HIP_VISIBLE_DEVICES"] = env["CUDA_VISIBLE_DEVICES"]
        elif (replicas := self.plan.model.replicas) > 1:
            env.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // replicas)))
            env.setdefault("VLLM_CPU_OMP_THREADS_BIND", "nobind")  # or each would take the same cores
        argv = [launch.expand(word, env) for word in [*(how.command or engine_command(self.plan)), *how.args]]
        try:
            return await ChildProcess.start(argv, log=self.log(index), env=env)
        except OSError as error:
            raise InputError(f"spec.model.server.command: cannot run {error.filename}: {error.strerror}.") from error

    async def _becomes_healthy(self, child: ChildProcess, url: str) -> bool:
        headers = {"Authorization": f"Bearer {self.key}"}
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(total=5)) as session:
            while child.running:
                with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                    async with session.get(url, allow_redirects=False) as reply:
                        if reply.status == 200:
                            return True
                await asyncio.sleep(_POLL_SECONDS)
        return False

    def _announce(self) -> None:
        self.on_change([url for _, url in sorted(self._ready.items())])

    @contextlib.contextmanager
    def _holding(self, index: int, gpus: int) -> Iterator[None]:
        self._held[index] = (gpus, time.monotonic())
        try:
            yield
        finally:
            self._released_gpu_seconds += gpus * (time.monotonic() - self._held.pop(index)[1])


def _free_port(taken: set[int]) -> int:
    """A server binds its port only after loading, so the kernel may offer that one again."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := int(probe.getsockname()[1])) not in taken:
                return port
