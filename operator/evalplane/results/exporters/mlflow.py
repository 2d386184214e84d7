"""Scores by step in an MLflow tracking server. Its REST API is used directly, so that the address guard applies."""

import asyncio
import os
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.net.guard import check_url, guarded_session
from evalplane.results.exporters.contract import Exporter
from evalplane.results.exporters.curves import PREFIX, TrackerRun, model_name, tracked_values
from evalplane.results.reader import ResultsSource

_KEY_TAG = f"{PREFIX}.key"
_METRICS_A_REQUEST = 1000
_TIMEOUT = aiohttp.ClientTimeout(total=30)


class MlflowExporter(Exporter):
    option_names = ("url", "experiment", "runId")

    def __init__(self, options: Mapping[str, str], credential: str | None = None) -> None:
        super().__init__(options, credential)
        url = options.get("url") or os.environ.get("MLFLOW_TRACKING_URI", "")
        if not url.startswith(("http://", "https://")):
            raise InputError(
                "mlflow needs the http(s) address of a tracking server, in its option url or in MLFLOW_TRACKING_URI. "
                "`mlflow server` serves a database or a folder."
            )
        self._url = str(check_url(url)).rstrip("/")
        self._trainers_run = options.get("runId") or os.environ.get("MLFLOW_RUN_ID")

    def export(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> list[str]:
        with ThreadPoolExecutor(1) as thread:  # The caller's thread may be running a loop, as a notebook's is.
            return thread.submit(asyncio.run, self._export(runs)).result()

    async def _export(self, runs: Sequence[EvalRun]) -> list[str]:
        async with guarded_session(headers=self._authorization()) as self._session:
            return [await self._log(run) for run in runs]

    async def _log(self, run: EvalRun) -> str:
        if self._trainers_run:
            info = (await self._call("GET", "runs/get", run_id=self._trainers_run))["run"]["info"]
        else:
            info = await self._own_run(run)
        # The server drops a point that it already has at the same time. A run's creation outlasts a resume.
        created = run.metadata.creation_timestamp
        when = {"step": run.spec.model.step or 0, "timestamp": int(created.timestamp() * 1000) if created else 0}
        values = tracked_values(run, in_trainers_run=bool(self._trainers_run))
        metrics = [{"key": key, "value": value, **when} for key, value in values.items()]
        for start in range(0, len(metrics), _METRICS_A_REQUEST):
            batch = metrics[start : start + _METRICS_A_REQUEST]
            await self._call("POST", "runs/log-batch", run_id=info["run_id"], metrics=batch)
        if not self._trainers_run:
            await self._call("POST", "runs/update", run_id=info["run_id"], status="FINISHED", end_time=_now())
        return f"{self._url}/#/experiments/{info['experiment_id']}/runs/{info['run_id']}"

    async def _own_run(self, run: EvalRun) -> Any:
        """Two machines may each make the run of one series at once. The later one gives way."""
        own, experiment = TrackerRun.of(run), await self._experiment()
        if found := await self._oldest(experiment, own):
            return found
        tags = {_KEY_TAG: own.key} | ({} if run.spec.model.step is not None else {f"{PREFIX}.model": model_name(run)})
        listed = [{"key": key, "value": value} for key, value in tags.items()]
        fields: dict[str, Any] = {"run_name": own.name, "start_time": _now(), "tags": listed}
        made = (await self._call("POST", "runs/create", experiment_id=experiment, **fields))["run"]["info"]
        oldest = await self._oldest(experiment, own) or made
        if oldest["run_id"] != made["run_id"]:
            await self._call("POST", "runs/delete", run_id=made["run_id"])
        return oldest

    async def _oldest(self, experiment: str, own: TrackerRun) -> Any:
        query: dict[str, Any] = {
            "filter": f"tags.`{_KEY_TAG}` = '{own.key}'",
            "order_by": ["attributes.start_time ASC"],
        }
        reply = await self._call("POST", "runs/search", experiment_ids=[experiment], max_results=1, **query)
        return next((each["info"] for each in reply.get("runs", ())), None)

    async def _experiment(self) -> str:
        """Its id. One that is missing is made."""
        name = self.options.get("experiment") or os.environ.get("MLFLOW_EXPERIMENT_NAME")
        if not name and (given := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            return given
        find = partial(self._call, "GET", "experiments/get-by-name", experiment_name=name or PREFIX)
        if not (found := await find(unless="RESOURCE_DOES_NOT_EXIST")):
            await self._call("POST", "experiments/create", unless="RESOURCE_ALREADY_EXISTS", name=name or PREFIX)
            found = await find()
        return str(found["experiment"]["experiment_id"])

    async def _call(self, method: str, route: str, *, unless: str = "", **fields: Any) -> Any:
        """The reply, or None for the error code `unless`."""
        arguments: Any = {"params" if method == "GET" else "json": fields}
        body = None
        try:
            url = f"{self._url}/api/2.0/mlflow/{route}"
            async with self._session.request(method, url, timeout=_TIMEOUT, **arguments) as reply:
                with suppress(ValueError):
                    body = await reply.json(content_type=None)
        except (aiohttp.ClientError, TimeoutError) as error:
            why = str(error) or f"no reply in {_TIMEOUT.total:g} seconds"
            raise Fault(Reason.ENDPOINT_UNREACHABLE, f"MLflow at {self._url} cannot be reached: {why}.") from None
        if reply.ok and isinstance(body, dict):
            return body
        said = body if isinstance(body, dict) else {}
        if said.get("error_code") == unless:
            return None
        fix = "Check the credential." if reply.status in (401, 403) else "Check that it is a tracking server's address."
        message = f"MLflow at {self._url} answered {route} with {reply.status}. {said.get('message') or fix}"
        raise Fault(Reason.REQUEST_FAILED, message)

    def _authorization(self) -> dict[str, str]:
        """As MLflow's own client finds it, unless there is a credential: a token, or USER:PASSWORD."""
        user, password = (os.environ.get(f"MLFLOW_TRACKING_{part}") for part in ("USERNAME", "PASSWORD"))
        ambient = f"{user}:{password}" if user and password else os.environ.get("MLFLOW_TRACKING_TOKEN")
        if not (secret := self.credential or ambient):
            return {}
        basic = f"Basic {b64encode(secret.encode()).decode()}"
        return {"Authorization": basic if ":" in secret else f"Bearer {secret}"}


def _now() -> int:
    return time.time_ns() // 10**6
