"""Who a caller is, and who may use a namespace's part of the store: whoever may do the same to its EvalRuns."""

import ssl
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web

from evalplane.api.base import GROUP
from evalplane.planning.store_api import SELF_REVIEWS

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_CREDENTIAL_ID = "authentication.kubernetes.io/credential-id"


class Caller(NamedTuple):
    name: str
    credential_id: str | None
    """By this, the API server's audit log tells who made a service account's token."""


class AccessChecker:
    """Asks the API server as the caller, which needs no permission of the operator's own."""

    def __init__(self, api_server: str, tls: ssl.SSLContext) -> None:
        """`tls` must hold no client certificate, or the API server would judge its owner and not the caller."""
        self._server = api_server
        self._tls = tls

    async def require(self, token: str, verb: str, namespace: str) -> None:
        """Whoever may create runs may label them. The shared page's account has the verb `label` without that."""
        verbs = ("label", "create") if verb == "label" else (verb,)
        for each in verbs:
            attributes = {"group": GROUP, "resource": "evalruns", "verb": each, "namespace": namespace}
            if (await self._review(token, _REVIEWS, {"spec": {"resourceAttributes": attributes}}))["allowed"]:
                return
        raise web.HTTPForbidden(text=f"This needs permission to {verbs[-1]} evalruns in the namespace {namespace}.")

    async def require_url(self, token: str, path: str) -> None:
        attributes = {"verb": "get", "path": path}
        if not (await self._review(token, _REVIEWS, {"spec": {"nonResourceAttributes": attributes}}))["allowed"]:
            raise web.HTTPForbidden(text=f"This needs permission to get the non-resource URL {path}.")

    async def identify(self, token: str) -> Caller:
        user = (await self._review(token, SELF_REVIEWS, {}))["userInfo"]
        return Caller(user["username"], next(iter(user.get("extra", {}).get(_CREDENTIAL_ID, ())), None))

    async def _review(self, token: str, path: str, review: object) -> Any:
        if not (token and token.isascii() and token.isprintable()):
            raise web.HTTPUnauthorized(text="This needs a Kubernetes token.")
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(20)) as session,
                session.post(
                    self._server + path, json=review, headers={"Authorization": f"Bearer {token}"}, ssl=self._tls
                ) as reply,
            ):
                if reply.status == web.HTTPUnauthorized.status_code:
                    raise web.HTTPUnauthorized(text="The API server does not accept the token.")
                reply.raise_for_status()
                return (await reply.json())["status"]
        except (aiohttp.ClientError, TimeoutError):
            raise web.HTTPServiceUnavailable(text="The operator cannot check access with the API server.") from None
