"""The operator's store, reached through the API server's service proxy."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from evalplane.api.base import GROUP, Record
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import register_secret
from evalplane.kube.client import KubeClient, KubeRequestError, is_name, lines, path_of
from evalplane.planning.store_api import (
    END,
    FAILED,
    PLAIN_PORT,
    PREFIX,
    SELF_REVIEWS,
    TLS_PORT,
    TOKEN_HEADER,
    USER_HEADER,
    LogText,
    OperatorReport,
)

R = TypeVar("R", bound=Record)

_CRD = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/evalruns.{GROUP}"
_SHORTEST_TOKEN_SECONDS = 600


class OperatorAddress(NamedTuple):
    namespace: str
    service: str


def user_name(api: KubeClient) -> str:
    """Who the kubeconfig's user is to the API server."""
    return str(api.call("POST", SELF_REVIEWS, json={})["status"]["userInfo"]["username"])


class RemoteStore:
    def __init__(self, api: KubeClient) -> None:
        self._api = api
        self._held: tuple[str, float] | None = None
        self._borrower: dict[str, str] = {}

    @cached_property
    def operator(self) -> OperatorAddress:
        """It is sent a token, so only the user or whoever owns the CRD can say where it is."""
        place = os.environ.get("EVALPLANE_OPERATOR", "")
        if not place:
            with suppress(KubeRequestError):
                place = self._api.call("GET", _CRD)["metadata"].get("annotations", {}).get(f"{GROUP}/operator", "")
        namespace, _, service = place.partition("/")
        if not (is_name(namespace) and is_name(service)):
            message = "Cannot tell where the operator is. Install it, or set EVALPLANE_OPERATOR to NAMESPACE/SERVICE."
            raise InputError(message, Reason.CLUSTER_UNAVAILABLE)
        return OperatorAddress(namespace, service)

    @cached_property
    def uses_tls(self) -> bool:
        """The API server says so, and nothing is tried and fallen back from. The chart of 0.2.0 lets nobody ask."""
        try:
            service = self._api.call("GET", path_of("Service", *self.operator))
        except KubeRequestError as refusal:
            if refusal.code not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            return False
        return any(port.get("name") == TLS_PORT for port in service["spec"]["ports"])

    def records(self, kind: type[R], namespace: str, route: str, body: Record | None = None) -> Iterator[R]:
        """The reply of one of the routes in collector/store_routes.py. With a body, it is a POST."""
        place, service = self.operator
        port = f"https:{service}:{TLS_PORT}" if self.uses_tls else f"{service}:{PLAIN_PORT}"
        proxy = path_of("Service", place, f"{port}/proxy")
        request = {"headers": {TOKEN_HEADER: self._token, **self._borrower}, "content": body.encode() if body else None}
        try:
            with self._api.stream(
                "POST" if body else "GET", f"{proxy}{PREFIX}/{namespace}/{route}", **request
            ) as reply:
                for line in lines(reply):
                    if line == END:
                        return
                    if line.startswith(FAILED):
                        raise Fault(Reason.STORE_FAILED, line.removeprefix(FAILED).decode())
                    yield kind.decode(line)
        except Fault as fault:
            vars(self).pop("uses_tls", None)  # A page outlives the upgrade that turns TLS on.
            if f'services "{service}" not found' in fault.message:
                message = f"There is no Service {place}/{service}. Install the chart, or correct EVALPLANE_OPERATOR."
                raise InputError(message, Reason.CLUSTER_UNAVAILABLE) from None
            if fault.reason != Reason.CLUSTER_UNAVAILABLE:
                raise
            message = f"The operator in {self.operator.namespace}, which holds the store, is away. {fault.message}"
            raise Fault(fault.reason, message) from None
        raise Fault(Reason.STORE_FAILED, "The operator's reply was cut short. Try again.")

    def handles(self, namespace: str) -> bool:
        """Whether the operator takes up that namespace's resources."""
        try:
            [report] = self.records(OperatorReport, self.operator.namespace, "report")
        except InputError:  # Someone who is no administrator is told by a refusal.
            try:
                list(self.records(LogText, namespace, "runs/none/logs"))
            except InputError as error:
                if "does not handle" not in error.message:
                    raise
                return False
            return True
        return namespace in report.namespaces

    @property
    def sends_own_token(self) -> bool:
        """Whether a call would show the operator the user's own login, for want of a token that is meant for it."""
        return not os.environ.get("EVALPLANE_TOKEN", "").strip() and self._token == self._api.context.token

    @property
    def exposes_own_token(self) -> bool:
        """Whether that login would cross the cluster's network in plain HTTP."""
        return self.sends_own_token and not self.uses_tls

    @property
    def _token(self) -> str:
        """`evalplane ui` outlives a borrowed token."""
        if self._held is None or time.time() - self._held[1] > _SHORTEST_TOKEN_SECONDS / 2:
            self._held = self._new_token(), time.time()
        return self._held[0]

    def _new_token(self) -> str:
        """An administrator's own token is worth too much to send, and a certificate cannot be: both borrow one."""
        token = os.environ.get("EVALPLANE_TOKEN", "").strip() or self._borrowed_token() or self._api.context.token
        if not token:
            raise InputError(
                "The operator's store needs a token, and this kubeconfig has none. Set EVALPLANE_TOKEN to the output "
                "of `kubectl create token ACCOUNT`, for a service account that may get evalruns.",
                Reason.NOT_ALLOWED,
            )
        register_secret(token)
        return token

    def _borrowed_token(self) -> str | None:
        path = path_of("ServiceAccount", self.operator.namespace, f"{self.operator.service}-cli/token")
        try:
            reply = self._api.call("POST", path, json={"spec": {"expirationSeconds": _SHORTEST_TOKEN_SECONDS}})
        except KubeRequestError:
            return None
        with suppress(KubeRequestError):
            self._borrower = {USER_HEADER: quote(user_name(self._api), safe="@:/")}
        return str(reply["status"]["token"])
