"""The users' way to the store. Each route names the verb that its caller must have on the namespace's EvalRuns."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice

from aiohttp import web
from pydantic import ValidationError

from evalplane.api.base import Record
from evalplane.api.errors import Fault, InputError
from evalplane.api.images import NAME_PATTERN
from evalplane.api.labels import Label
from evalplane.api.redaction import redact
from evalplane.api.samples import Outcome
from evalplane.api.slo import EvalSLO
from evalplane.collector.access import AccessChecker
from evalplane.collector.service import Collector
from evalplane.planning import store_api
from evalplane.planning.plan import RunKey
from evalplane.planning.store_api import LabelAuthor, LogText, PlanReply, PlanRequest, PruneRequest, SubmittedScores
from evalplane.store.runs import Store
from evalplane.store.slo_tracker import measure

_RECORDS_A_WRITE = 200
# These parts become paths in the store, so none can hold a slash or start with a dot.
_NAMESPACE = store_api.PREFIX + "/{namespace:[a-z0-9][-a-z0-9]*}"
_RUN = "/runs/{uid:[a-z0-9][-a-z0-9]*}"
_BENCHMARK = _RUN + "/benchmarks/{benchmark:[a-z0-9][-a-z0-9.]*}"


OnScores = Callable[[RunKey, str, Outcome], object]
Preview = Callable[[PlanRequest], Awaitable[PlanReply]]


@dataclass(frozen=True)
class StoreRequest:
    store: Store
    path: Mapping[str, str]
    body: bytes
    unfinished: Collection[RunKey]
    on_scores: OnScores
    slos: Collection[EvalSLO] = ()
    author: str | None = None
    """Of a label: whoever owns the token, unless that is the shared page."""

    @property
    def namespace(self) -> str:
        return self.path["namespace"]

    @property
    def key(self) -> RunKey:
        return RunKey(self.namespace, self.path["uid"])


Handler = Callable[[StoreRequest], Iterable[Record | None]]


def _logs(call: StoreRequest) -> list[LogText]:
    return [LogText(name=name, text=text) for name, text in call.store.logs(call.key).items()]


def _prune(call: StoreRequest) -> Iterable[Record]:
    asked = PruneRequest.model_validate_json(call.body)
    slos = [*call.slos, *(slo.within(call.namespace) for slo in asked.slos)]
    return call.store.prune(
        asked.before, namespace=call.namespace, keep=call.unfinished, slos=slos, dry_run=asked.dry_run
    )


def _budget(call: StoreRequest) -> Iterable[Record]:
    return measure(call.store, [EvalSLO.model_validate_json(call.body).within(call.namespace)])


def _submit(call: StoreRequest) -> Iterable[Record]:
    scores, name = SubmittedScores.model_validate_json(call.body), call.path["benchmark"]
    plan, result = call.store.plan(call.key), scores.outcome.result
    # A run with runners of its own gets its scores from them alone.
    if not (plan and plan.model.external and call.key in call.unfinished and name in (b.name for b in plan.benchmarks)):
        raise InputError("The run does not wait for these scores.")
    if not (result and result.external and result.benchmark == name):
        raise InputError("The scores are not marked external, or are another benchmark's.")
    call.store.submit(call.key, name, scores.outcome, scores.samples)
    call.on_scores(call.key, name, scores.outcome)
    return []


def _label(call: StoreRequest) -> Iterable[Record]:
    label, name = Label.decode(call.body), call.path["benchmark"]
    if not call.store.outcome(call.key, name):
        raise InputError(f"The run has no result of {name} to label.")
    call.store.labels.put(call.key, name, label.model_copy(update={"by": call.author or label.by}))
    return []


_ROUTES: list[tuple[str, str, str, Handler]] = [
    ("GET", "/runs", "get", lambda call: call.store.ledger(call.namespace)),
    ("GET", f"{_RUN}/plan", "get", lambda call: [call.store.plan(call.key)]),
    ("GET", f"{_RUN}/logs", "get", _logs),
    ("GET", f"{_BENCHMARK}/samples", "get", lambda call: call.store.samples(call.key, call.path["benchmark"])),
    ("GET", f"{_BENCHMARK}/outcome", "get", lambda call: [call.store.outcome(call.key, call.path["benchmark"])]),
    ("GET", f"{_RUN}/images/{{name:{NAME_PATTERN}}}", "get", lambda c: [c.store.images.get(c.key, c.path["name"])]),
    ("GET", f"{_BENCHMARK}/labels", "get", lambda call: call.store.labels.of(call.key, call.path["benchmark"])),
    ("POST", f"{_BENCHMARK}/labels", "label", _label),
    ("GET", "/label-author", "label", lambda call: [LabelAuthor(name=call.author)]),
    ("POST", f"{_BENCHMARK}/scores", "create", _submit),
    ("POST", "/budget", "get", _budget),
    ("POST", "/prune", "delete", _prune),
]


def make_app(
    collector: Collector,
    access: AccessChecker,
    unfinished: Callable[[], Collection[RunKey]],
    slos: Callable[[], Collection[EvalSLO]] = tuple,
    preview: Preview | None = None,
    page_account: str | None = None,
) -> web.Application:
    """`unfinished` gives the runs that may yet go on, whose answers must stay. So must the windows of the `slos`."""

    def guarded(verb: str, handler: Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            token = request.headers.get(store_api.TOKEN_HEADER, "")
            await access.require(token, verb, request.match_info["namespace"])
            caller = (await access.identify(token)).name if verb == "label" else None
            author = None if caller == page_account else caller
            in_loop: Callable[..., object] = asyncio.get_running_loop().call_soon_threadsafe
            on_scores = partial(in_loop, collector.announce)
            body = await request.read()
            call = StoreRequest(collector.store, request.match_info, body, unfinished(), on_scores, slos(), author)
            blocks = _blocks(handler, call)
            reply = web.StreamResponse(headers={"Content-Type": "application/jsonl"})
            await reply.prepare(request)
            while block := await asyncio.to_thread(next, blocks, b""):
                await reply.write(block)
            return reply

        return handle

    app = web.Application(client_max_size=store_api.MAX_SCORES_BYTES)
    for method, path, verb, handler in _ROUTES:
        app.router.add_route(method, _NAMESPACE + path, guarded(verb, handler))
    if preview:
        app.router.add_post(f"{_NAMESPACE}/plan", partial(_plan, access, preview))
    return app


async def _plan(access: AccessChecker, preview: Preview, request: web.Request) -> web.Response:
    """It tells no more than its caller could learn by creating the run and reading its plan."""
    namespace = request.match_info["namespace"]
    for verb in ("create", "get"):
        await access.require(request.headers.get(store_api.TOKEN_HEADER, ""), verb, namespace)
    try:
        asked = PlanRequest.model_validate_json(await request.read())
        asked.run.metadata.namespace = namespace
        reply = await preview(asked)
    except ValidationError as error:
        raise web.HTTPBadRequest(text=f"The operator cannot read this {error.title}.") from None
    except Fault as fault:
        raise web.HTTPServiceUnavailable(text=redact(fault.message)) from None
    return web.Response(body=b"%s\n%s\n" % (reply.encode(), store_api.END), content_type="application/jsonl")


def _blocks(handler: Handler, call: StoreRequest) -> Iterator[bytes]:
    """The reply in pieces, so that a long one is never held whole."""
    try:
        lines = (record.encode() + b"\n" for record in handler(call) if record is not None)
        while block := b"".join(islice(lines, _RECORDS_A_WRITE)):
            yield block
    except ValidationError as error:
        yield store_api.FAILED + f"The operator cannot read this {error.title}.\n".encode()
    except Fault as fault:
        yield store_api.FAILED + " ".join(redact(fault.message).split()).encode() + b"\n"
    else:
        yield store_api.END + b"\n"
