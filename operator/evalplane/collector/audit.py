"""The record of who read, labelled or pruned samples: one line of the log for each call, at any log level."""

import logging
from collections.abc import Mapping

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from evalplane.collector.access import AccessChecker
from evalplane.planning import store_api

log = logging.getLogger("evalplane.audit")
log.setLevel(logging.INFO)

_NO_SAMPLES = ("/runs", "/plan", "/outcome", "/budget", "/usage", "/label-author")
"""The ends of the store's routes that are left out. A new route is recorded until it is listed here."""


def record(user: str, request: web.Request, status: int, details: Mapping[str, object]) -> None:
    entry = {**details, "user": user, "method": request.method, "path": request.path, "status": status}
    log.info("%s: %s %s", user, request.method, request.path, extra={"audit": entry})


def of_store(access: AccessChecker) -> Middleware:
    """A caller whom the API server cannot name is not served."""

    @web.middleware
    async def recording(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info.route.resource
        if route is None or route.canonical.endswith(_NO_SAMPLES):
            return await handler(request)
        caller = await access.identify(request.headers.get(store_api.TOKEN_HEADER, ""))
        details: dict[str, object] = dict(request.match_info)
        details |= {"credentialId": caller.credential_id} if caller.credential_id else {}
        if claimed := request.headers.get(store_api.USER_HEADER):
            details["claimedUser"] = claimed[:256]
        status = web.HTTPOk.status_code  # A reader who hangs up has had a part of the reply.
        try:
            reply = await handler(request)
            if route.canonical.endswith("/prune"):
                details["request"] = (await request.read())[:256].decode(errors="replace")
            return reply
        except web.HTTPException as refusal:
            status = refusal.status
            raise
        finally:
            record(caller.name, request, status, details)

    return recording
