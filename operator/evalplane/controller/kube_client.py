"""A thin client of the Kubernetes API."""

import dataclasses
import json
import os
import ssl
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import aiohttp
import kopf
from yarl import URL

from evalplane import __version__
from evalplane.api.base import GROUP, VERSION
from evalplane.api.errors import InputError

Body = dict[str, Any]

_LOGIN_SECONDS = 60
"""The kubelet replaces a service account's token well before it expires."""


class ResourceKind(NamedTuple):
    group: str
    version: str
    plural: str

    @property
    def root(self) -> str:
        return f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"

    def path(self, namespace: str | None, *rest: str) -> str:
        return "/".join([self.root, *(["namespaces", namespace] if namespace else []), self.plural, *rest])


RUNS = ResourceKind(GROUP, VERSION, "evalruns")
SUITES = ResourceKind(GROUP, VERSION, "evalsuites")
SLOS = ResourceKind(GROUP, VERSION, "evalslos")
BENCHMARKS = ResourceKind(GROUP, VERSION, "benchmarks")
RUBRICS = ResourceKind(GROUP, VERSION, "rubrics")
JOBS = ResourceKind("batch", "v1", "jobs")
PODS = ResourceKind("", "v1", "pods")
EVENTS = ResourceKind("", "v1", "events")
SECRETS = ResourceKind("", "v1", "secrets")
NETWORK_POLICIES = ResourceKind("networking.k8s.io", "v1", "networkpolicies")


class ApiError(Exception):
    """A call that did not succeed. The status is 0 if nothing answered."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def passing(self) -> bool:
        """Whether the trouble is the API server's own, and says nothing about the request."""
        return self.status in (0, 401, 429, 502, 503, 504)


def _log_in() -> kopf.ConnectionInfo:
    settings = kopf.OperatorSettings()
    if login := kopf.login_with_kubeconfig(settings=settings):
        return login
    if login := kopf.login_with_service_account(settings=settings):
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        return dataclasses.replace(login, server=str(URL.build(scheme="https", host=host, port=port)))
    raise InputError("There is no service account token here, and no kubeconfig. Set KUBECONFIG.")


class AsyncKubeClient:
    def __init__(self) -> None:
        self._login, self._logged_in = _log_in(), time.monotonic()
        self.server = self._login.server.rstrip("/")
        self.before_write: Callable[[], None] = lambda: None
        """It may raise an ApiError, to keep the write from being sent."""

    async def __aenter__(self) -> Self:
        self._session = self.new_session()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def anonymous_tls(self) -> ssl.SSLContext:
        """Trusts the API server, and shows it no certificate."""
        return dataclasses.replace(
            self._login, certificate_path=None, certificate_data=None, private_key_path=None, private_key_data=None
        ).as_ssl_context()

    def new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._login.as_ssl_context(), limit=0),
            headers={"User-Agent": f"evalplane/{__version__}"},
            timeout=aiohttp.ClientTimeout(total=40, sock_connect=5),
            middlewares=[self._authorize, *middlewares],
        )

    async def _authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if time.monotonic() - self._logged_in > _LOGIN_SECONDS:
            self._login, self._logged_in = _log_in(), time.monotonic()
        request.headers.update(self._login.as_http_headers())
        return await send(request)

    async def call(self, method: str, path: str, *, guarded: bool = True, **options: Any) -> bytes:
        if guarded and method != "GET":
            self.before_write()
        try:
            async with self._session.request(method, self.server + path, **options) as response:
                content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"The API server does not answer: {str(error) or type(error).__name__}") from None
        if response.status >= 300:
            is_status = response.content_type == "application/json"
            raise ApiError(
                response.status, json.loads(content).get("message", "") if is_status else str(response.reason)
            )
        return content

    async def get(self, resource: ResourceKind, namespace: str | None, name: str) -> Body | None:
        return await self._unless(404, "GET", resource.path(namespace, name))

    async def create(self, resource: ResourceKind, body: Body, **params: str) -> Body | None:
        """The new object, or None if its name is taken."""
        return await self._unless(409, "POST", resource.path(body["metadata"]["namespace"]), json=body, params=params)

    async def replace_field(
        self, resource: ResourceKind, namespace: str, name: str, version: int, field: str, value: Body
    ) -> Body:
        """Set the spec or the status. An object that has changed since `version`, or been made anew, gives a 409."""
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": str(version)},
            {"op": "add", "path": f"/{field}", "value": value},
        ]
        path = resource.path(namespace, name, *(["status"] if field == "status" else []))
        reply = await self.call("PATCH", path, json=patch, headers={"Content-Type": "application/json-patch+json"})
        return dict(json.loads(reply))

    async def delete(self, resource: ResourceKind, namespace: str, name: str) -> None:
        await self._unless(404, "DELETE", resource.path(namespace, name), json={"propagationPolicy": "Background"})

    async def log(self, namespace: str, pod: str, container: str, lines: int) -> str:
        """The end of a container's log, or nothing if the pod or its node has gone."""
        query = {"container": container, "tailLines": str(lines)}
        try:
            return (await self.call("GET", PODS.path(namespace, pod, "log"), params=query)).decode(errors="replace")
        except ApiError:
            return ""

    async def _unless(self, status: int, method: str, path: str, **options: Any) -> Body | None:
        try:
            return dict(json.loads(await self.call(method, path, **options)))
        except ApiError as error:
            if error.status != status:
                raise
        return None
