"""The routes of `evalplane usage`. A caller gets the namespaces whose EvalRuns they may get, and no word of others."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web

from evalplane.api.errors import Fault
from evalplane.api.redaction import redact
from evalplane.collector.access import AccessChecker
from evalplane.planning import store_api
from evalplane.store.runs import Store


def add_usage_routes(app: web.Application, store: Store, access: AccessChecker) -> None:
    async def of_one(request: web.Request) -> web.Response:
        namespace = request.match_info["namespace"]
        await access.require(request.headers.get(store_api.TOKEN_HEADER, ""), "get", namespace)
        return await _reply(store, [namespace])

    async def of_all(request: web.Request) -> web.Response:
        """The namespace in the path plays no part."""
        token, allowed = request.headers.get(store_api.TOKEN_HEADER, ""), []
        await access.identify(token)
        try:
            stored = await asyncio.to_thread(store.namespaces)
        except Fault as fault:
            raise web.HTTPServiceUnavailable(text=redact(fault.message)) from None
        for namespace in stored:
            with suppress(web.HTTPForbidden):
                await access.require(token, "get", namespace)
                allowed.append(namespace)
        return await _reply(store, allowed)

    prefix = store_api.PREFIX + "/{namespace:[a-z0-9][-a-z0-9]*}"
    app.router.add_get(f"{prefix}/usage", of_one)
    app.router.add_get(f"{prefix}/all/usage", of_all)


async def _reply(store: Store, namespaces: Iterable[str]) -> web.Response:
    try:
        months = [month for each in namespaces for month in await asyncio.to_thread(store.monthly_usage, each)]
    except Fault as fault:
        raise web.HTTPServiceUnavailable(text=redact(fault.message)) from None
    lines = [*(month.encode() for month in months), store_api.END, b""]
    return web.Response(body=b"\n".join(lines), content_type="application/jsonl")
