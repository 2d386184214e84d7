"""An OpenAI-compatible model server in vLLM's formats, with exact answers, fixed slots and faults on demand.

    with ScriptedServer(slots=8, latency=0.05, fail_share=0.2) as server:
        ...  # ask server.url; call server.set(...); read server.log and server.stats()

    python -m evalplane.testing --port 8000 --slots 8    # any field of ScriptedSettings is a flag

Over HTTP: GET /scripted/log and /scripted/stats, POST /scripted/reset, and POST /scripted/settings with the fields
to change. It is one file that needs only aiohttp and ignores unknown flags, so that it can stand in for vLLM in a pod.

It must not be more forgiving than vLLM: tests/vllm/test_contract.py sends both the same requests.
"""

import argparse
import asyncio
import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
import math
import os
import random
import re
import resource
import signal
import ssl
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from aiohttp import web

Json = dict[str, Any]
ScriptedReply = str | Json | web.Response | None


@dataclasses.dataclass
class ScriptedSettings:
    """How the server behaves. A share is a chance from 0 to 1, drawn for each request."""

    model: str = ""  # the served names, comma-separated; empty answers to any name
    api_key: str = ""
    context: int = 32768
    gold: str = ""  # GSM8K's test.jsonl: 45% of answers are right, and 20% more are right but lack the "####"
    slots: int = 1024
    order: str = "fair"  # in which waiting requests get a slot; or "random", or "lifo"
    latency: float = 0.0  # the mean, in seconds
    sigma: float = 0.5
    seed: int = 0  # of latencies and faults; answers depend on the request alone
    load_seconds: float = 0.0  # before the port opens
    log_bodies: bool = True
    fail_share: float = 0.0
    fail_status: int = 500
    throttle_share: float = 0.0  # answered with 429
    throttle_above: int = 0  # 429 when this many requests are in the server
    retry_after: str = "1"  # empty sends no header
    hang_share: float = 0.0
    cut_share: float = 0.0
    ignore_echo: bool = False  # as llama.cpp does
    ignore_token_ids: bool = False  # logprob_token_ids, as older vLLMs do
    no_tokenize: bool = False
    redirect: str = ""
    exit_after: int = 0  # answers; then exit 0, as vLLM does when its engine dies


# The tokenizer. An id spells its own bytes, so replicas agree without sharing a vocabulary.

BOS, EOS = "<s>", "</s>"
SPECIAL = {1: BOS, 2: EOS}
SPECIAL_IDS = {text: number for number, text in SPECIAL.items()}
FIRST_ID = 16
split = re.compile(r" ?[A-Za-z]{1,5}| ?[0-9]{1,3}|</?s>|.", re.DOTALL).findall
CHAT_TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


@functools.cache
def token_id(text: str) -> int:
    return SPECIAL_IDS.get(text) or FIRST_ID + int.from_bytes(text.encode())


@functools.cache
def token_text(number: int) -> str:
    return SPECIAL.get(number) or (number - FIRST_ID).to_bytes(6).lstrip(b"\0").decode() or "\0"


def encode(text: str) -> list[int]:
    return list(map(token_id, split(text)))


def decode(tokens: Iterable[int]) -> str:
    return "".join(map(token_text, tokens))


def render_chat(body: Json) -> str:
    text = "".join(f"{BOS}{message['role']}\n{message['content']}{EOS}\n" for message in body["messages"])
    if body.get("continue_final_message"):
        return text.removesuffix(f"{EOS}\n")
    thought = "<think>\n" if (body.get("chat_template_kwargs") or {}).get("open_thought") else ""
    return text + (f"{BOS}assistant\n{thought}" if body.get("add_generation_prompt", True) else "")


# The language model. Its state is a hash of every token so far, and it always favours the four letters.

LETTERS = [token_id(text) for text in (" A", " B", " C", " D")]
MODULUS = 2**61 - 1


def digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest())


def advance(state: int, token: int) -> int:
    return (state * 0x1F3D5B79A1C2E35 + token) % MODULUS


def ranked(state: int) -> list[int]:
    first = state >> 20 & 3
    return LETTERS[first:] + LETTERS[:first]


def logprob(state: int, token: int) -> float:
    if token in LETTERS:
        return -(0.75 + (LETTERS.index(token) - (state >> 20)) % 4 * 0.75 + state % 509 / 1024)
    return -(5 + (state ^ token) % 1021 / 256)


def score(model: str | None, prompt: Sequence[int], body: Json, echo: object) -> tuple[str, Json, int]:
    """The text and `logprobs` of a completion that asks for log-probabilities; it goes on greedily."""
    name: Callable[[int], str]
    name = (lambda token: f"token_id:{token}") if body.get("return_tokens_as_token_ids") else token_text
    state, tokens = digest(model), list(prompt)
    start, end = 0 if echo else len(prompt), len(prompt) + min(body.get("max_tokens", 16), 16)
    values, tops, offsets, offset = [], [], [], 0
    for position in range(end):
        if position >= len(prompt):
            tokens.append(ranked(state)[0])
        token = tokens[position]
        if position >= start:
            others = (position >= len(prompt) and body.get("logprob_token_ids")) or ranked(state)[: body["logprobs"]]
            top = {name(other): logprob(state, other) for other in (*others, token)}
            values.append(top[name(token)] if position else None)
            tops.append(top if position else None)
            offsets.append(offset)
            offset += len(token_text(token))
        state = advance(state, token)
    shown = tokens[start:]
    found = {"tokens": list(map(name, shown)), "token_logprobs": values, "top_logprobs": tops, "text_offset": offsets}
    return decode(shown), found, end - len(prompt)


@functools.cache
def gold_answers(path: str) -> dict[str, str]:
    rows = map(json.loads, Path(path).read_text().splitlines()) if path else ()
    return {row["question"].strip(): row["answer"].rpartition("#### ")[2] for row in rows}


def scripted_answer(prompt: str, body: Json, gold: str = "") -> str:
    """What the server says by default. It runs on into a next question, so a client must send its stop strings."""
    number = digest(body.get("model"), prompt, body.get("seed"))
    question = prompt.rpartition("Question: ")[2].rpartition("\nAnswer:")[0].strip()
    right, roll = gold_answers(gold).get(question), number % 100
    value = right if right and roll < 65 else number // 100 % 1000
    ending = f"The answer is {value}" if 45 <= roll < 65 else f"That gives {value}.\n#### {value}"
    return f" Step by step. {ending}\n\nQuestion: What is 123456 and 1?"


def shorten(text: str, stop: str | list[str] | None, max_tokens: int) -> tuple[str, str, int]:
    for string in [stop] if isinstance(stop, str) else stop or ():
        text = text.partition(string)[0]
    pieces = split(text)
    if len(pieces) > max_tokens:
        return "".join(pieces[:max_tokens]), "length", max_tokens
    return text, "stop", len(pieces)


def error(status: int, message: str, param: str | None = None, headers: dict[str, str] | None = None) -> web.Response:
    kind = {400: "BadRequestError", 404: "NotFoundError"}.get(status, "InternalServerError")
    kind = "Bad Request" if param and param.startswith("body.") else kind
    found = {"message": message, "type": kind, "param": param, "code": status}
    return web.json_response({"error": found}, status=status, headers=headers)


class _RefusedError(Exception):
    def __init__(self, response: web.Response) -> None:
        self.response = response


# What vLLM refuses. A mistake of type names its field as body.FIELD.

ROUTES = {
    "/v1/completions": "POST",
    "/v1/chat/completions": "POST",
    "/tokenize": "POST",
    "/detokenize": "POST",
    "/tokenizer_info": "GET",
    "/v1/models": "GET",
    "/health": "GET",
    "/v1/load_lora_adapter": "POST",
    "/v1/unload_lora_adapter": "POST",
}
NUMBER = (int, float)
TYPES: dict[str, type | tuple[type, ...]] = {
    "max_tokens": int,
    "max_completion_tokens": int,
    "seed": int,
    "n": int,
    "temperature": NUMBER,
    "top_p": NUMBER,
}
# By field: what it may be, vLLM's words if it is not, and the error's `param`.
RANGES: dict[str, tuple[Callable[[Any], bool], str, str | None]] = {
    "max_tokens": (lambda n: n >= 1, "max_tokens must be at least 1, got {}.", "max_tokens"),
    "max_completion_tokens": (lambda n: n >= 1, "max_tokens must be at least 1, got {}.", "max_tokens"),
    "temperature": (lambda t: 0 <= t <= 2, "temperature must be in [0, 2], got {}.", "temperature"),
    "top_p": (lambda p: 0 < p <= 1, "top_p must be in (0, 1], got {}.", "top_p"),
    "top_k": (lambda k: k >= -1, "top_k must be 0 (disable), or at least 1, got {}.", None),
    "seed": (lambda n: -(2**63) <= n < 2**63, "1 validation error: {} is out of range", "body.seed"),
}


def refuse_if(condition: object, message: str, param: str | None = None) -> None:
    if condition:
        raise _RefusedError(error(400, message, param))


def check_sampling(body: Json) -> None:
    given = {name: value for name, value in body.items() if value is not None}
    if given.get("echo") and given.get("max_tokens") == 0:
        del given["max_tokens"]
    for name, value in given.items():
        refuse_if(not isinstance(value, TYPES.get(name, object)), "1 validation error: not a number", f"body.{name}")
        if name in RANGES:
            allowed, message, param = RANGES[name]
            refuse_if(not allowed(value), message.format(value), param)
    stop = [given["stop"]] if isinstance(given.get("stop"), str) else given.get("stop", [])
    refuse_if(len(stop) > 4, f"List should have at most 4 items after validation, not {len(stop)}", "body.stop")
    refuse_if("" in stop, "stop cannot contain an empty string.")
    refuse_if(given.get("n", 1) > 1 and given.get("temperature") == 0, "n must be 1 when using greedy sampling.")


def check_completion(body: Json) -> None:
    prompt, named = body.get("prompt"), body.get("logprob_token_ids")
    refuse_if(prompt == [], "You must pass at least one prompt")
    refuse_if(not prompt, "Either prompt or prompt_embeds must be provided and non-empty.", "prompt")
    if named:
        param = "logprob_token_ids"
        refuse_if(body.get("logprobs") is None, "when using `logprob_token_ids`, `logprobs` must be set.", param)
        refuse_if(len(named) > 128, "Requested logprob_token_ids is greater than max allowed: 128", param)
    else:
        too_many = (body.get("logprobs") or 0) > 20
        refuse_if(too_many, "Requested sample logprobs is greater than max allowed: 20", "logprobs")


def check_chat(body: Json) -> None:
    messages = body.get("messages")
    refuse_if(not isinstance(messages, list), "1 validation error: Input should be a valid list", "body.messages")
    refuse_if(not messages, "Cannot apply chat template to an empty conversation.")
    both = body.get("continue_final_message") and body.get("add_generation_prompt", True)
    refuse_if(both, "continue_final_message and add_generation_prompt are not compatible.")
    too_many = body.get("logprobs") and (body.get("top_logprobs") or 0) > 20
    refuse_if(too_many, "Requested sample logprobs is greater than max allowed: 20", "logprobs")


def utilisation(log: Sequence[Json], slots: int, start: float | None = None, end: float | None = None) -> float:
    """The share of slot time in use, by default from the first arrival to the last."""
    start = min(entry["arrival"] for entry in log) if start is None else start
    end = max(entry["arrival"] for entry in log) if end is None else end
    spans = ((entry["start"], entry["finish"] or end) for entry in log if entry["start"])
    busy: float = sum(max(0, min(finish, end) - max(begin, start)) for begin, finish in spans)
    return busy / (slots * (end - start)) if end > start else 0.0


class ScriptedServer:
    """Serves from a thread for as long as its `with` block lasts. Give a client its `url`.

    Args:
        answer: Called as `answer(prompt, body)`, plain or async. It gives the text, or a dict of a chat message's
            fields (and `finish_reason`), or a whole `aiohttp.web.Response`. `prompt` is always text: token ids are
            decoded and messages are rendered. By default, an answer is a made-up number that depends on the request.
        host: The address to listen on.
        port: With 0, any that is free.
        tls: The files of a certificate and its key, to serve HTTPS.
        **settings: Fields of ScriptedSettings. An unknown one raises TypeError.
    """

    def __init__(
        self,
        answer: Callable[[str, Json], ScriptedReply | Awaitable[ScriptedReply]] | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        tls: tuple[str | Path, str | Path] | None = None,
        **settings: Any,
    ) -> None:
        self.settings = ScriptedSettings(**settings)
        self.answer = answer or (lambda prompt, body: scripted_answer(prompt, body, self.settings.gold))
        self.host, self.port = host, port
        self.tls = None
        if tls:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(*tls)
        self.random = random.Random(self.settings.seed)
        self.waiting: deque[asyncio.Future[None]] = deque()
        self.running = self.inside = self.answered = 0
        self.adapters: dict[str, str] = {}  # the folder of each, by its name
        self.reset()

    @property
    def root(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.host}:{self.port}"

    @property
    def url(self) -> str:
        """The endpoint for a run, once the server has started."""
        return f"{self.root}/v1"

    def set(self, **settings: Any) -> None:
        """Change fields of ScriptedSettings while the server runs."""
        self.settings = dataclasses.replace(self.settings, **settings)

    def reset(self) -> None:
        """Forget the requests so far."""
        self.log: list[Json] = []  # one entry for each completion or chat request, in order of arrival
        self.tokenize_calls = self.peak = 0

    def stats(self) -> Json:
        """Counts and times of the requests so far, such as `requests`, `answered` and `peak`."""
        log = list(self.log)
        return {
            "requests": len(log),
            "answered": sum(entry["status"] == 200 for entry in log),
            "tokenize_calls": self.tokenize_calls,
            "inside": self.inside,
            "peak": self.peak,
            "first_arrival": log[0]["arrival"] if log else None,
            "last_arrival": log[-1]["arrival"] if log else None,
            "last_finish": max((entry["finish"] for entry in log if entry["finish"]), default=None),
            "utilisation": utilisation(log, self.settings.slots) if log else None,
        }

    def __enter__(self) -> Self:
        ready = threading.Event()
        self.thread = threading.Thread(target=lambda: asyncio.run(self.serve(ready.set)), daemon=True)
        self.thread.start()
        if not ready.wait(30 + self.settings.load_seconds):
            raise RuntimeError("the scripted server did not start")
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Drops every connection, as a lost pod does."""
        with contextlib.suppress(RuntimeError):  # it has already exited by itself
            self.loop.call_soon_threadsafe(self.stopping.set)
        self.thread.join()

    async def serve(self, on_ready: Callable[[], object]) -> None:
        self.loop, self.stopping = asyncio.get_running_loop(), asyncio.Event()
        await asyncio.sleep(self.settings.load_seconds)
        server = web.Server(self.handle, handler_cancellation=True, access_log=None)
        listener = await self.loop.create_server(server, self.host, self.port, backlog=4096, ssl=self.tls)
        self.port = listener.sockets[0].getsockname()[1]
        on_ready()
        await self.stopping.wait()
        listener.close()
        await asyncio.sleep(0.01)  # connections that were just accepted have no transport to close until then
        for connection in server.connections:
            connection.force_close()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        path, settings = request.path, self.settings
        raw = await request.content.read()
        try:
            body = json.loads(raw) if raw else {}
        except json.JSONDecodeError as problem:
            return error(400, "1 validation error: JSON decode error", f"body.{problem.pos}")
        if path.startswith("/scripted/"):
            return self.control(path.removeprefix("/scripted/"), body)
        if settings.redirect:
            return web.Response(status=307, headers={"Location": settings.redirect})
        key = settings.api_key
        if key and path.startswith("/v1") and request.headers.get("Authorization") != f"Bearer {key}":
            return web.json_response({"error": "Unauthorized"}, status=401)
        if path not in ROUTES or (settings.no_tokenize and "tokenize" in path):
            return web.json_response({"detail": "Not Found"}, status=404)
        if request.method != ROUTES[path]:
            return web.json_response({"detail": "Method Not Allowed"}, status=405)
        if path.endswith("/completions"):
            return await self.logged(request, body)
        if path.endswith("_lora_adapter"):
            return self.change_adapters(body["lora_name"], body.get("lora_path"))
        try:
            return web.Response() if path == "/health" else web.json_response(self.describe(path, body))
        except _RefusedError as refusal:
            return refusal.response

    def control(self, verb: str, body: Json) -> web.Response:
        if verb == "settings":
            self.set(**body)
        elif verb == "reset":
            self.reset()
        return web.json_response(self.log if verb == "log" else self.stats())

    def change_adapters(self, name: str, folder: str | None) -> web.Response:
        """Load an adapter, or with no folder unload it."""
        if folder is None:
            return web.Response() if self.adapters.pop(name, None) else error(404, f"'{name}' cannot be found.")
        if name in self.adapters:
            return error(400, f"The lora adapter '{name}' has already been loaded.")
        if not (config := Path(folder, "adapter_config.json")).exists():
            return error(404, f"Loading lora {name} failed: No adapter found for {folder}")
        if json.loads(config.read_bytes()).get("use_dora"):
            return error(500, "vLLM does not yet support DoRA.")
        self.adapters[name] = folder
        return web.Response()

    def weights(self, model: str | None) -> str | None:
        """What log-probabilities depend on: the name, or an adapter's files, which vLLM too may read at any time."""
        if model not in self.adapters:
            return model
        return str(digest(*(file.read_bytes() for file in sorted(Path(self.adapters[model]).glob("adapter_*")))))

    def describe(self, path: str, body: Json) -> Json:
        settings = self.settings
        if path == "/v1/models":
            about = {"object": "model", "created": 0, "owned_by": "vllm", "max_model_len": settings.context}
            names = (settings.model or "scripted").split(",")
            cards = [{"id": name, "root": name, **about} for name in names]
            cards += [{"id": name, "root": folder, "parent": names[0]} for name, folder in self.adapters.items()]
            return {"object": "list", "data": cards}
        if path == "/tokenizer_info":
            return {"bos_token": BOS, "eos_token": EOS, "chat_template": CHAT_TEMPLATE}
        self.check_model(body)
        if path == "/detokenize":
            refuse_if("tokens" not in body, "1 validation error: Field required", "body.tokens")
            return {"prompt": decode(body["tokens"])}
        self.tokenize_calls += 1
        if "messages" in body:
            check_chat(body)
        refuse_if(not {"prompt", "messages"} & body.keys(), "2 validation errors: Field required", "body.prompt")
        tokens = encode(render_chat(body) if "messages" in body else body["prompt"])
        return {"tokens": tokens, "count": len(tokens), "max_model_len": settings.context}

    def check_model(self, body: Json) -> None:
        names = [*self.settings.model.split(","), *self.adapters]
        if self.settings.model and (model := body.get("model")) and model not in names:
            raise _RefusedError(error(404, f"The model `{model}` does not exist.", "model"))

    async def logged(self, request: web.BaseRequest, body: Json) -> web.Response:
        entry: Json = {"path": request.path, "arrival": time.time(), "start": None, "finish": None, "status": None}
        if self.settings.log_bodies:
            entry |= {"body": body, "prompts": []}
        self.log.append(entry)
        self.inside += 1
        self.peak = max(self.peak, self.inside)
        try:
            response = await self.complete(request, body, entry)
        except _RefusedError as refusal:
            response = refusal.response
        finally:
            self.inside -= 1
        entry["status"] = response.status
        if response.status == 200 and self.chance(self.settings.cut_share):
            assert isinstance(response.body, bytes) and request.transport
            entry["status"] = "cut"
            head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(response.body)}\r\n\r\n"
            request.transport.write(head.encode() + response.body[: len(response.body) // 2])
            request.transport.close()
        self.answered += entry["status"] == 200
        if 0 < self.settings.exit_after <= self.answered:
            self.stopping.set()
        return response

    def chance(self, share: float) -> bool:
        return share > 0 and self.random.random() < share

    async def misbehave(self) -> None:
        settings = self.settings
        if self.chance(settings.throttle_share) or 0 < settings.throttle_above < self.inside:
            headers = {"Retry-After": settings.retry_after} if settings.retry_after else None
            raise _RefusedError(error(429, "Rate limit reached.", headers=headers))
        if self.chance(settings.fail_share):
            raise _RefusedError(error(settings.fail_status, "Scripted failure."))
        if self.chance(settings.hang_share):
            await asyncio.Future()

    async def complete(self, request: web.BaseRequest, body: Json, entry: Json) -> web.Response:
        await self.misbehave()
        model, chat = body.get("model"), "chat" in request.path
        if self.settings.ignore_token_ids:
            body = {name: value for name, value in body.items() if name != "logprob_token_ids"}
        check_sampling(body)
        (check_chat if chat else check_completion)(body)
        self.check_model(body)
        limit = (chat and body.get("max_completion_tokens")) or body.get("max_tokens", None if chat else 16)
        given = render_chat(body) if chat else body["prompt"]
        batch = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        texts = [prompt if isinstance(prompt, str) else decode(prompt) for prompt in batch]
        sizes = [self.size(prompt, limit or 0) for prompt in batch]
        rooms = [self.room(size, limit) for size in sizes]
        if "prompts" in entry:
            entry["prompts"] = texts
        await self.occupy_slot(entry, len(batch))
        choices, spent = [], 0
        for index, (prompt, text, room) in enumerate(zip(batch, texts, rooms, strict=True)):
            if body.get("logprobs") is not None and not chat:
                echo = body.get("echo") and not self.settings.ignore_echo
                tokens = encode(prompt) if isinstance(prompt, str) else prompt
                said, found, count = score(self.weights(model), tokens, body, echo)
                choice = {"text": said, "logprobs": found, "finish_reason": "length"}
            else:
                choice, count = await self.generate(text, body, room, chat)
            choices.append({"index": index, **choice})
            spent += count
        usage = {"prompt_tokens": sum(sizes), "completion_tokens": spent, "total_tokens": sum(sizes) + spent}
        kind = "chat.completion" if chat else "text_completion"
        reply = {"id": "cmpl-0", "object": kind, "created": 0, "model": model, "choices": choices, "usage": usage}
        return web.json_response(reply | {"system_fingerprint": "scripted"})

    def size(self, prompt: str | list[int], max_tokens: int) -> int:
        if not isinstance(prompt, str):
            return len(prompt)
        # Splitting a long text would be most of a request's cost, so one that is sure to fit is only estimated.
        return len(prompt) // 4 if 1000 < len(prompt) < self.settings.context - max_tokens else len(split(prompt))

    def room(self, size: int, max_tokens: int | None) -> int:
        """The tokens that may be generated. As in vLLM, a limit that overflows only with the prompt shrinks."""
        context = self.settings.context
        if max_tokens and max_tokens > context:
            message = f"max_tokens={max_tokens} cannot be greater than max_model_len={context}."
            raise _RefusedError(error(400, message, "max_tokens"))
        refuse_if(size == context, "max_tokens must be at least 1, got 0.", "max_tokens")
        if size > context:
            message = f"This model's maximum context length is {context} tokens. However, your prompt has {size}."
            raise _RefusedError(error(400, message, "input_tokens"))
        return min(context if max_tokens is None else max_tokens, context - size)

    async def generate(self, prompt: str, body: Json, room: int, chat: bool) -> tuple[Json, int]:
        said = self.answer(prompt, body)
        if inspect.isawaitable(said):
            said = await said
        if isinstance(said, web.Response):
            raise _RefusedError(said)
        fields: Json = dict(said) if isinstance(said, dict) else {"content": said}
        text, finish, count = shorten(fields.get("content") or "", body.get("stop"), room)
        if "finish_reason" in fields:
            finish = fields.pop("finish_reason")
            count = room if finish == "length" else count
        if not chat:
            return {"text": text, "logprobs": None, "finish_reason": finish}, count
        content = None if fields.get("content") is None else text
        return {"message": {"role": "assistant", **fields, "content": content}, "finish_reason": finish}, count

    async def occupy_slot(self, entry: Json, prompts: int) -> None:
        turn = self.loop.create_future()
        self.waiting.append(turn)
        self.admit()
        try:
            await turn
            entry["start"] = time.time()
            mean, sigma = self.settings.latency, self.settings.sigma
            if mean:
                mu = math.log(mean) - sigma**2 / 2
                await asyncio.sleep(sum(self.random.lognormvariate(mu, sigma) for _ in range(prompts)))
        finally:
            entry["finish"] = time.time()
            if not turn.cancelled():
                self.running -= 1
                self.admit()

    def admit(self) -> None:
        while self.waiting and self.running < self.settings.slots:
            if self.settings.order == "random":
                self.waiting.rotate(self.random.randrange(len(self.waiting)))
            turn = self.waiting.pop() if self.settings.order == "lifo" else self.waiting.popleft()
            if not turn.cancelled():
                self.running += 1
                turn.set_result(None)


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--served-model-name", nargs="+", default=[])
    parser.add_argument("--lora-modules", nargs="+", default=[])
    for field in dataclasses.fields(ScriptedSettings):
        flags = ["--" + field.name.replace("_", "-"), *(["--max-model-len"] if field.name == "context" else [])]
        kind: Json = {"action": argparse.BooleanOptionalAction} if field.type is bool else {"type": field.type}
        parser.add_argument(*flags, default=field.default, **kind)
    parser.set_defaults(api_key=os.environ.get("VLLM_API_KEY", ""))
    options = vars(parser.parse_known_args()[0])
    adapters = dict(module.partition("=")[::2] for module in options.pop("lora_modules"))
    options["model"] = ",".join(options.pop("served_model_name")) or options["model"]
    server = ScriptedServer(**options)
    server.adapters = adapters
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    asyncio.run(server.serve(lambda: print(server.url, flush=True)))


if __name__ == "__main__":
    main()
