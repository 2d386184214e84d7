"""The collector's HTTP routes. The token names the run, so no route can reach another run or namespace."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from aiohttp import web
from pydantic import ValidationError

from evalplane import __version__
from evalplane.api.answers import Answer
from evalplane.api.base import Record
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.images import Image
from evalplane.api.samples import ATTEMPT_PATTERN, Outcome
from evalplane.api.status import Failure, ModelIdentity
from evalplane.collector.live import LiveRun
from evalplane.collector.service import Collector
from evalplane.planning import protocol
from evalplane.planning.plan import RunKey, features
from evalplane.planning.protocol import AnswerBatch, AnswerKeys, HeartbeatRequest, ReplicaReport, WeightsFingerprint
from evalplane.planning.spending import BudgetRequest
from evalplane.planning.trust import has_only_an_address
from evalplane.store.answers import AnswerCache

MAX_BODY_BYTES = 64 * 2**20

Handler = Callable[[Collector, LiveRun, web.Request], Awaitable[Record | bytes | None]]


def make_app(collector: Collector) -> web.Application:
    app = web.Application(client_max_size=MAX_BODY_BYTES)
    chunk = f"{{attempt:{ATTEMPT_PATTERN}}}/{{index:[0-9]{{1,8}}}}"
    routes: list[tuple[str, str, Handler]] = [
        ("GET", "/plan", _plan),
        ("GET", "/identity", _identity),
        ("POST", "/identity", _settle),
        ("POST", "/weights", _weights),
        ("POST", "/failure", _fail),
        ("POST", "/answers", _store),
        ("POST", "/answers/lookup", _look_up),
        ("POST", "/benchmarks/{benchmark}/verdicts", _store),
        ("POST", "/benchmarks/{benchmark}/verdicts/lookup", _look_up),
        ("GET", "/batches", _batches),
        ("PUT", "/batches", _put_batch),
        ("PUT", f"/claims/{{attempt:{ATTEMPT_PATTERN}}}", _claim),
        ("POST", "/benchmarks/{benchmark}/report", _report),
        ("PUT", f"/benchmarks/{{benchmark}}/samples/{chunk}", _samples),
        ("PUT", "/images", _image),
        ("PUT", "/benchmarks/{benchmark}/outcome", _finish),
        ("GET", "/race/rounds/{done:[0-9]{1,10}}", _next_round),
        ("PUT", "/race/standing", _stand),
        ("GET", "/benchmarks/{benchmark}/baseline", _baseline),
        ("GET", f"/benchmarks/{{benchmark}}/baseline/{chunk}", _baseline_samples),
        ("GET", "/evaluation-set/{its}", _evaluation_outcome),
        ("GET", f"/evaluation-set/{{its}}/{chunk}", _evaluation_samples),
    ]
    for method, path, handler in routes:
        app.router.add_route(method, protocol.PREFIX + path, _guarded(collector, handler))
    app.router.add_post(protocol.PREFIX + "/replicas/{replica}/report", partial(_report_replica, collector))
    return app


def _guarded(collector: Collector, handler: Handler) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        run = _admit(collector, request)
        try:
            reply = await handler(collector, run, request)
        except ValidationError as error:
            raise web.HTTPBadRequest(text=f"The collector cannot read this {error.title}.") from None
        except Fault as fault:
            refusal = web.HTTPServiceUnavailable if fault.reason == Reason.STORE_FAILED else web.HTTPConflict
            raise refusal(text=fault.message, headers={protocol.REASON_HEADER: fault.reason.value}) from None
        if reply is None:
            return web.Response(status=204)
        if isinstance(reply, bytes):
            return web.Response(body=reply)
        # A new field defaults to None, so that a runner from before an upgrade is sent none that it lacks.
        return web.json_response(text=reply.model_dump_json(exclude_none=True, exclude_unset=True))

    return handle


async def _report_replica(collector: Collector, request: web.Request) -> web.Response:
    """A warm server's token gets those of the runs that use it. The operator opens a pool, and never a caller."""
    if (pool := collector.pools.get(_caller(collector, request))) is None:
        raise web.HTTPServiceUnavailable(text="The operator knows of no such warm server.")
    try:
        report = ReplicaReport.decode(await request.read())
    except ValidationError as error:
        raise web.HTTPBadRequest(text=f"The collector cannot read this {error.title}.") from None
    return web.json_response(body=(await pool.hear(request.match_info["replica"], report)).encode())


def _caller(collector: Collector, request: web.Request) -> RunKey:
    key = collector.owner_of(request.headers.get("Authorization", "").removeprefix("Bearer "))
    if key is None:
        raise web.HTTPUnauthorized(text="The collector does not know this token.")
    return key


def _admit(collector: Collector, request: web.Request) -> LiveRun:
    key = _caller(collector, request)
    run = collector.get(key)
    if run is None and collector.has_ended(key):
        raise web.HTTPGone(text="The run has ended, or is suspended.")
    if run is None:
        raise web.HTTPServiceUnavailable(text="The collector is starting.")
    benchmark = request.match_info.get("benchmark")
    if benchmark is not None and all(benchmark != planned.name for planned in run.plan.benchmarks):
        raise web.HTTPNotFound(text="The run has no such benchmark.")
    return run


def _cache(collector: Collector, run: LiveRun, request: web.Request) -> AnswerCache:
    if collector.get(run.plan.key) is not run:  # It was closed while the request's body arrived.
        raise web.HTTPServiceUnavailable(text="The run is closing.")
    judged = request.match_info.get("benchmark")
    if cache := collector.verdicts(run, judged) if judged else collector.answers(run):
        return cache
    raise web.HTTPBadRequest(text="It has no judge." if judged else "The model's identity is not settled yet.")


async def _plan(_: Collector, run: LiveRun, request: web.Request) -> Record:
    """The check is made here, since a runner that is too old would not know to make it."""
    required, offered = set(run.plan.requires or ()), request.headers.get(protocol.FEATURES_HEADER, "").split(",")
    if unknown := sorted(required - features()):
        problem = f"which evalplane {__version__} lacks. Upgrade it to {run.plan.evalplane}, which planned the run."
    elif unknown := sorted(required.difference(offered)):
        problem = f"which a runner's evalplane is too old for. Rebuild the runner's image with evalplane {__version__}."
    else:
        return run.plan if protocol.FEATURES_HEADER in request.headers else run.plan.for_runner()
    failure = Failure.of(InputError(f"The run needs {', '.join(unknown)}, {problem}", Reason.RUNNER_UNAVAILABLE))
    run.fail(failure)
    raise web.HTTPGone(text=failure.message)


async def _identity(_: Collector, run: LiveRun, __: web.Request) -> Record | None:
    return run.identity


async def _settle(collector: Collector, run: LiveRun, request: web.Request) -> Record | None:
    proposal = ModelIdentity.decode(await request.read())
    if run.identity is None:
        if proposal.scope.startswith("run-") and proposal.scope != run.plan.own_scope:
            raise web.HTTPForbidden(text="Those answers belong to another run.")
        run.settle(await collector.storing(run, collector.store.put_identity, run.plan.key, proposal))
    return run.identity


async def _weights(collector: Collector, run: LiveRun, request: web.Request) -> None:
    found = WeightsFingerprint.decode(await request.read())
    await collector.storing(run, collector.store.confirm_weights, run.plan, _identity_of(run), found)


def _identity_of(run: LiveRun) -> ModelIdentity:
    if run.identity is None:
        raise web.HTTPBadRequest(text="The model's identity is not settled yet.")
    return run.identity


async def _fail(_: Collector, run: LiveRun, request: web.Request) -> None:
    run.fail(Failure.decode(await request.read()))


async def _look_up(collector: Collector, run: LiveRun, request: web.Request) -> Record:
    await _check_authors(collector, run, request, {})
    keys = AnswerKeys.decode(await request.read()).keys
    return AnswerBatch(answers=await collector.storing(run, _cache(collector, run, request).look_up, keys))


async def _store(collector: Collector, run: LiveRun, request: web.Request) -> Record:
    answers = AnswerBatch.decode(await request.read()).answers
    await _check_authors(collector, run, request, answers)
    return AnswerBatch(answers=await collector.storing(run, _cache(collector, run, request).add, answers))


async def _check_authors(collector: Collector, run: LiveRun, request: web.Request, new: Mapping[str, Answer]) -> None:
    """Fail the run rather than put one model's answers beside another's."""
    if "benchmark" in request.match_info or not has_only_an_address(run.plan):  # Verdicts are the judge's.
        return
    if not run.authorship.has_recalled:
        run.authorship.recall(await collector.storing(run, _cache(collector, run, request).models))
    if fault := run.authorship.admit(new.values()):
        run.fail(Failure.of(fault))
        raise fault


async def _batches(collector: Collector, run: LiveRun, _: web.Request) -> Record:
    found = await collector.storing(run, collector.store.batches, run.plan.namespace, _identity_of(run).scope)
    return protocol.SubmittedBatches(batches=found)


async def _put_batch(collector: Collector, run: LiveRun, request: web.Request) -> None:
    batch = protocol.SubmittedBatch.decode(await request.read())
    await collector.storing(run, collector.store.put_batch, run.plan.namespace, _identity_of(run).scope, batch)


async def _claim(collector: Collector, run: LiveRun, request: web.Request) -> Record:
    return await collector.grant(run, request.match_info["attempt"], BudgetRequest.decode(await request.read()))


async def _report(_: Collector, run: LiveRun, request: web.Request) -> Record:
    return await run.hear(request.match_info["benchmark"], HeartbeatRequest.decode(await request.read()))


async def _samples(collector: Collector, run: LiveRun, request: web.Request) -> None:
    benchmark, attempt, index = (request.match_info[name] for name in ("benchmark", "attempt", "index"))
    chunk = await request.read()
    if benchmark not in run.outcomes:
        await collector.storing(run, collector.store.put_samples, run.plan.key, benchmark, attempt, int(index), chunk)


async def _image(collector: Collector, run: LiveRun, request: web.Request) -> None:
    """The name is worked out here, so that no run can put other bytes under that of another run's image."""
    try:
        image = await asyncio.to_thread(Image.of, await request.read())
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"The collector cannot take this image: {error}.") from None
    await collector.storing(run, collector.store.images.put, run.plan.key, image)


async def _finish(collector: Collector, run: LiveRun, request: web.Request) -> None:
    benchmark, outcome = request.match_info["benchmark"], Outcome.decode(await request.read())

    async def finish() -> None:
        run.finish(benchmark, await collector.storing(run, collector.store.finish, run.plan.key, benchmark, outcome))

    # A runner that hangs up must not leave an outcome that is stored but unannounced.
    await asyncio.shield(finish())


async def _next_round(_: Collector, run: LiveRun, request: web.Request) -> Record | None:
    return await run.next_round(int(request.match_info["done"]))


async def _stand(collector: Collector, run: LiveRun, request: web.Request) -> None:
    standing = protocol.RaceStanding.decode(await request.read())
    if run.plan.race is None or standing.benchmark != run.plan.race.benchmark:
        raise web.HTTPBadRequest(text="The run is not raced on that benchmark.")
    await asyncio.shield(collector.stand(run, standing))


async def _baseline(collector: Collector, run: LiveRun, request: web.Request) -> Record | None:
    key = run.plan.baseline_key
    return key and await collector.storing(run, collector.store.outcome, key, request.match_info["benchmark"])


async def _baseline_samples(collector: Collector, run: LiveRun, request: web.Request) -> bytes | None:
    benchmark, attempt, index = (request.match_info[name] for name in ("benchmark", "attempt", "index"))
    key = run.plan.baseline_key
    return key and await collector.storing(run, collector.store.chunk, key, benchmark, attempt, int(index))


def _evaluation_set(run: LiveRun, request: web.Request) -> tuple[RunKey, str]:
    known, benchmark = run.plan.evaluation_set, request.match_info["its"]
    if known is None or benchmark not in known.benchmarks:
        raise web.HTTPNotFound(text="The run's evaluation set has no such benchmark.")
    return RunKey(run.plan.namespace, known.uid), benchmark


async def _evaluation_outcome(collector: Collector, run: LiveRun, request: web.Request) -> Record | None:
    return await collector.storing(run, collector.store.outcome, *_evaluation_set(run, request))


async def _evaluation_samples(collector: Collector, run: LiveRun, request: web.Request) -> bytes | None:
    attempt, index = request.match_info["attempt"], int(request.match_info["index"])
    return await collector.storing(run, collector.store.chunk, *_evaluation_set(run, request), attempt, index)
