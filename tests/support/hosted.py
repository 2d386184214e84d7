"""A server for each hosted API. It holds each request, and each of its own replies, to the types of the maker's SDK."""

import base64
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from urllib.parse import quote

from aiohttp import MultipartReader, web

from evalplane.testing import ScriptedServer
from tests.support.makers_sdks import misfit, sdk

KEY = "a-made-up-key"
AWS_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up", "AWS_SESSION_TOKEN": "t0ken"}
SIGNATURE = base64.b64encode(b"signed thoughts").decode()
READ, WRITTEN, THOUGHT = 11, 3, 61
"""Tokens of each reply. Some APIs count the cached part of a prompt apart, and Gemini the thoughts."""


@dataclass
class Said:
    """What the model says, in no API's format. `end` is whole, cut, filtered or broken."""

    text: str = ""
    calls: tuple[tuple[str, dict], ...] = ()
    end: str = "whole"


class HostedServer(ScriptedServer):
    """`answer(body)` gives a text, a Said or a whole response. `model` is the one name that it serves."""

    model = "m"
    ends = {}

    def __init__(self, answer=lambda _: "4"):
        super().__init__(answer)
        self.misfits = []

    def __exit__(self, *error):
        super().__exit__()
        assert not self.misfits, self.misfits

    @property
    def bodies(self):
        return [entry["body"] for entry in self.log]

    async def handle(self, request):
        try:
            if not await self.admits(request):
                return web.json_response({"error": {"message": "The key is wrong."}}, status=self.wrong_key)
            return await self.route(request)
        except (AssertionError, ValueError) as problem:
            self.misfits.append(problem)
            return web.json_response({"error": {"message": "It does not fit the SDK."}}, status=400)

    wrong_key = 401

    async def admits(self, request):
        return request.headers.get("Authorization") == f"Bearer {KEY}"

    async def route(self, request):
        if request.rel_url.raw_path not in self.paths:
            return web.json_response({"error": {"message": "There is no such route."}}, status=404)
        body = await request.json()
        self.log.append({"body": body, "headers": request.headers, "query": dict(request.query), "path": request.path})
        return self.respond(body)

    def respond(self, body):
        if refusal := self.check(body):
            return refusal
        said = self.answer(body)
        if isinstance(said, web.Response):
            return said
        said = Said(said) if isinstance(said, str) else said
        reply = self.reply(said, self.ends["calls" if said.calls else said.end], body)
        if said.end != "broken":  # The SDKs know no such reason.
            self.parse(reply)
        return web.json_response(reply)


def _fits(body, module, name):
    assert not (problem := misfit(body, getattr(sdk(module), name))), problem


class BatchingServer(HostedServer):
    """A batch is worked on when it is first polled, unless the server is `holding` it."""

    def __init__(self, *answer):
        super().__init__(*answer)
        self.batches, self.holding, self.replies_to_lose, self.cancelling, self.polls = {}, False, 0, False, 0

    @property
    def sizes(self):
        return [len(batch["requests"]) for batch in self.batches.values()]

    def create(self, request, requests, **more):
        self.batches[name := f"batch_{len(self.batches)}"] = {"requests": requests, "time": time.time(), **more}
        if self.replies_to_lose:
            self.replies_to_lose -= 1
            request.transport.close()
        return web.json_response(self.describe_batch(name))

    def poll(self, name):
        if name not in self.batches:
            return web.json_response({"error": {"message": "There is no such batch."}}, status=404)
        self.polls += 1
        if not self.holding and "results" not in (batch := self.batches[name]):
            done = list(batch["requests"].items())[: 1 if self.cancelling else None]
            batch |= {"results": {id: self.respond(body) for id, body in reversed(done)}, "cancelled": self.cancelling}
        return web.json_response(self.describe_batch(name))

    def page(self, after):
        """Of one batch, so that a client must turn the pages."""
        names = list(reversed(self.batches))
        rest = names[names.index(after) + 1 :] if after else names
        return web.json_response({"data": list(map(self.describe_batch, rest[:1])), "has_more": len(rest) > 1})


def _lines(rows):
    return web.Response(text="".join(json.dumps(row) + "\n" for row in rows))


class OpenAIServer(BatchingServer):
    provider = "openai"
    paths = ["/v1/chat/completions"]
    ends = {"whole": "stop", "calls": "tool_calls", "cut": "length", "filtered": "content_filter", "broken": "aborted"}

    def __init__(self, *answer):
        super().__init__(*answer)
        self.files = []

    def check(self, body):
        _fits(body, "openai.types.chat.completion_create_params", "CompletionCreateParamsNonStreaming")

    def reply(self, said, end, _):
        calls = [
            {"id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for n, (name, arguments) in enumerate(said.calls)
        ]
        message = {"role": "assistant", "content": said.text, "tool_calls": calls or None}
        usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN + THOUGHT}
        usage |= {"total_tokens": sum(usage.values()), "completion_tokens_details": {"reasoning_tokens": THOUGHT}}
        choices = [{"index": 0, "message": message, "finish_reason": end}]
        return {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": choices, "usage": usage}

    def parse(self, reply):
        sdk("openai.types.chat").ChatCompletion.model_validate(reply)

    def ask_with_sdk(self):
        with sdk("openai").OpenAI(base_url=self.url, api_key=KEY) as client:
            return client.chat.completions.create(model="m", messages=_HELLO).choices[0].message.content

    async def route(self, request):
        match request.method, *request.path.split("/")[1:]:
            case "POST", "v1", "files":
                form = {
                    part.name: await part.text() async for part in MultipartReader(request.headers, request.content)
                }
                assert form.keys() == {"file", "purpose"} and form["purpose"] == "batch"
                self.files.append(list(map(json.loads, form["file"].splitlines())))
                return web.json_response({"id": f"file-{len(self.files) - 1}"})
            case "POST", "v1", "batches":
                _fits(body := await request.json(), "openai.types", "BatchCreateParams")
                rows = self.files[int(body["input_file_id"].removeprefix("file-"))]
                assert {(row["method"], row["url"]) for row in rows} == {("POST", body["endpoint"])}
                assert body["endpoint"] in self.paths
                return self.create(request, {row["custom_id"]: row["body"] for row in rows}, given=body)
            case "GET", "v1", "batches":
                return self.page(request.query.get("after"))
            case "GET", "v1", "batches", name:
                return self.poll(name)
            case "GET", "v1", "files", file, "content":
                name, kind = file.split("-")
                return _lines(
                    {"custom_id": id, "response": {"status_code": each.status, "body": json.loads(each.body)}}
                    for id, each in self.batches[name]["results"].items()
                    if (each.status == 200) == (kind == "output")
                )
        return await super().route(request)

    def describe_batch(self, name):
        batch = self.batches[name]
        about = batch["given"] | {"id": name, "object": "batch", "created_at": int(batch["time"])}
        about["status"] = "in_progress"
        if "results" in batch:
            about["status"] = "cancelled" if batch["cancelled"] else "completed"
            about |= {"output_file_id": f"{name}-output", "error_file_id": f"{name}-errors"}
        sdk("openai.types").Batch.model_validate(about)
        return about


class AzureServer(OpenAIServer):
    provider = "azure"
    paths = ["/openai/deployments/m/chat/completions", "/openai/v1/chat/completions"]

    async def admits(self, request):
        assert ("deployments" in request.path) == ("api-version" in request.query)
        return request.headers.get("api-key") == KEY

    def ask_with_sdk(self):
        with sdk("openai").AzureOpenAI(azure_endpoint=self.root, api_key=KEY, api_version="2024-10-21") as client:
            return client.chat.completions.create(model="m", messages=_HELLO).choices[0].message.content


class ResponsesServer(OpenAIServer):
    provider = "openai-responses"
    paths = ["/v1/responses"]
    ends = {"whole": None, "calls": None, "cut": "max_output_tokens", "filtered": "content_filter", "broken": "steered"}

    def check(self, body):
        _fits(body, "openai.types.responses.response_create_params", "ResponseCreateParamsNonStreaming")

    def reply(self, said, end, _):
        summary = [{"type": "summary_text", "text": "Hm."}]
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        output = [{"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE}]
        output += [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}]
        output += [
            {"type": "function_call", "call_id": f"call_{n}", "name": name, "arguments": json.dumps(arguments)}
            for n, (name, arguments) in enumerate(said.calls)
        ]
        usage = {"input_tokens": READ, "output_tokens": WRITTEN + THOUGHT, "total_tokens": READ + WRITTEN + THOUGHT}
        usage["input_tokens_details"] = {"cached_tokens": 4, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": THOUGHT}
        reply = {"id": "1", "object": "response", "created_at": 0, "model": "m", "output": output, "usage": usage}
        reply |= {"status": "incomplete", "incomplete_details": {"reason": end}} if end else {"status": "completed"}
        return reply | {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}

    def parse(self, reply):
        sdk("openai.types.responses").Response.model_validate(reply)

    def ask_with_sdk(self):
        with sdk("openai").OpenAI(base_url=self.url, api_key=KEY) as client:
            return client.responses.create(model="m", input="Hello").output_text


class AnthropicServer(BatchingServer):
    provider = "anthropic"
    paths = ["/v1/messages"]
    ends = {"whole": "end_turn", "calls": "tool_use", "cut": "max_tokens", "filtered": "refusal", "broken": None}

    async def admits(self, request):
        assert request.headers.get("anthropic-version") in ("2023-06-01", "2026-10-21")
        return await super().admits(request)

    def check(self, body):
        """The SDK has no sampling settings, as the newest models have none."""
        if sampling := body.keys() & {"temperature", "top_p", "top_k"}:
            error = {"type": "invalid_request_error", "message": f"`{min(sampling)}` is deprecated for this model."}
            return web.json_response({"type": "error", "error": error}, status=400)
        return _fits(body, "anthropic.types.message_create_params", "MessageCreateParamsNonStreaming")

    def reply(self, said, end, _):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}, {"type": "text", "text": said.text}]
        content += [
            {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": arguments}
            for n, (name, arguments) in enumerate(said.calls)
        ]
        usage = {"input_tokens": READ - 4, "cache_read_input_tokens": 4, "output_tokens": WRITTEN + THOUGHT}
        reply = {"id": "1", "type": "message", "role": "assistant", "model": "m"}
        return reply | {"content": content, "stop_reason": end, "usage": usage}

    def parse(self, reply):
        sdk("anthropic.types").Message.model_validate(reply)

    def ask_with_sdk(self):
        with sdk("anthropic").Anthropic(base_url=self.root, api_key=KEY) as client:
            return client.messages.create(model="m", max_tokens=64, messages=_HELLO).content[-1].text

    async def route(self, request):
        match request.method, *request.path.split("/")[1:]:
            case "POST", "v1", "messages", "batches":
                _fits(body := await request.json(), "anthropic.types.messages", "BatchCreateParams")
                assert all(len(row["custom_id"]) <= 64 for row in body["requests"])
                return self.create(request, {row["custom_id"]: row["params"] for row in body["requests"]})
            case "GET", "v1", "messages", "batches":
                return self.page(request.query.get("after_id"))
            case "GET", "v1", "messages", "batches", name:
                return self.poll(name)
            case "GET", "v1", "messages", "batches", name, "results":
                return _lines(self.result(*each) for each in self.batches[name]["results"].items())
        return await super().route(request)

    def result(self, id, response):
        body, result = json.loads(response.body), {"type": "succeeded"}
        if response.status == 200:
            result["message"] = body
        else:
            error = body["error"] | {"type": "invalid_request_error" if response.status == 400 else "api_error"}
            result = {"type": "errored", "error": {"type": "error", "error": error}}
        row = {"custom_id": id, "result": result}
        sdk("anthropic.types.messages").MessageBatchIndividualResponse.model_validate(row)
        return row

    def describe_batch(self, name):
        batch = self.batches[name]
        created = datetime.fromtimestamp(batch["time"], UTC).isoformat().replace("+00:00", "Z")
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        counts["succeeded" if "results" in batch else "processing"] = len(batch["requests"])
        about = {"id": name, "type": "message_batch", "created_at": created, "expires_at": created}
        about |= {"request_counts": counts, "processing_status": "ended" if "results" in batch else "in_progress"}
        about["cancel_initiated_at"] = created if batch.get("cancelled") else None
        sdk("anthropic.types.messages").MessageBatch.model_validate(about)
        return about


class GeminiServer(HostedServer):
    provider = "gemini"
    paths = ["/v1/models/m:generateContent", "/v1beta/models/m:generateContent"]
    ends = {"whole": "STOP", "calls": "STOP", "cut": "MAX_TOKENS", "filtered": "RECITATION", "broken": "OTHER"}

    async def admits(self, request):
        return request.headers.get("x-goog-api-key") == KEY

    def check(self, body):
        types = sdk("google.genai.types")
        kinds = {"contents": types.Content, "systemInstruction": types.Content, "tools": types.Tool}
        kinds |= {"generationConfig": types.GenerationConfig, "toolConfig": types.ToolConfig}
        assert body.keys() <= kinds.keys(), body.keys()
        for name, value in body.items():
            for each in value if isinstance(value, list) else [value]:
                kinds[name].model_validate_json(json.dumps(each))

    def reply(self, said, end, _):
        parts = [{"text": "Hm.", "thought": True}, {"text": said.text}]
        parts += [
            {"functionCall": {"name": name, "args": arguments}} | ({} if n else {"thoughtSignature": SIGNATURE})
            for n, (name, arguments) in enumerate(said.calls)
        ]
        usage = {"promptTokenCount": READ, "candidatesTokenCount": WRITTEN, "thoughtsTokenCount": THOUGHT}
        candidates = [{"content": {"role": "model", "parts": parts}, "finishReason": end}]
        return {"candidates": candidates, "usageMetadata": usage, "modelVersion": "m"}

    def parse(self, reply):
        sdk("google.genai.types").GenerateContentResponse.model_validate_json(json.dumps(reply))

    def ask_with_sdk(self):
        with sdk("google.genai").Client(vertexai=False, api_key=KEY, http_options={"base_url": self.root}) as client:
            return client.models.generate_content(model="m", contents="Hello").text


@cache
def _converse():
    return sdk("botocore.session").Session().get_service_model("bedrock-runtime").operation_model("Converse")


class BedrockServer(HostedServer):
    provider = "bedrock"
    model = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/m-v1:0"
    paths = [f"/model/{quote(model, safe='')}/converse"]
    ends = {"whole": "end_turn", "calls": "tool_use", "cut": "max_tokens", "filtered": "guardrail_intervened"}
    ends |= {"broken": "malformed_model_output"}
    wrong_key = 403

    async def admits(self, request):
        """A key, or the signature of the request as it arrived."""
        given = request.headers.get("Authorization", "")
        if not given.startswith("AWS4"):
            return await super().admits(request)
        names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        url, headers = self.root + request.raw_path, {name: request.headers[name] for name in names}
        arrived = sdk("botocore.awsrequest").AWSRequest("POST", url, headers, await request.read())
        arrived.context["timestamp"] = headers["x-amz-date"]
        credentials = sdk("botocore.credentials").Credentials(*AWS_CREDENTIALS.values())
        auth = sdk("botocore.auth").SigV4Auth(credentials, "bedrock", "eu-west-1")
        signature = auth.signature(auth.string_to_sign(arrived, auth.canonical_request(arrived)), arrived)
        return given.endswith(signature) and headers["x-amz-security-token"] == credentials.token

    def check(self, body):
        self._validate(body | {"modelId": self.model}, _converse().input_shape)

    def reply(self, said, end, _):
        content = [
            {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": SIGNATURE}}},
            {"text": said.text},
        ]
        content += [
            {"toolUse": {"toolUseId": f"use_{n}", "name": name, "input": arguments}}
            for n, (name, arguments) in enumerate(said.calls)
        ]
        usage = {"inputTokens": READ - 4, "cacheReadInputTokens": 4, "outputTokens": WRITTEN + THOUGHT}
        usage["totalTokens"] = sum(usage.values())
        output = {"message": {"role": "assistant", "content": content}}
        return {"output": output, "stopReason": end, "usage": usage, "metrics": {"latencyMs": 1}}

    def parse(self, reply):
        self._validate(reply, _converse().output_shape)

    def _validate(self, value, shape):
        report = sdk("botocore.validate").ParamValidator().validate(value, shape)
        assert not report.has_errors(), report.generate_report()

    def ask_with_sdk(self):
        keys = {name.lower(): value for name, value in AWS_CREDENTIALS.items()}
        session = sdk("botocore.session").Session()
        client = session.create_client("bedrock-runtime", "eu-west-1", endpoint_url=self.root, **keys)
        reply = client.converse(modelId=self.model, messages=[{"role": "user", "content": [{"text": "Hello"}]}])
        return reply["output"]["message"]["content"][-1]["text"]


class OllamaServer(HostedServer):
    provider = "ollama"
    paths = ["/api/chat", "/api/generate"]
    ends = {"whole": "stop", "calls": "stop", "cut": "length", "broken": ""}

    def check(self, body):
        """The SDK lacks truncate and shift, which the test of real Ollama covers."""
        types = sdk("ollama._types")
        kind = types.ChatRequest if "messages" in body else types.GenerateRequest
        known = {name: value for name, value in body.items() if name not in ("truncate", "shift")}
        kind.model_validate(known, extra="forbid")
        types.Options.model_validate(body.get("options", {}), extra="forbid")
        for message in body.get("messages", ()):
            images = [{"value": image} for image in message.get("images", ())]
            types.Message.model_validate(message | {"images": images}, extra="forbid")

    def reply(self, said, end, body):
        reply = {"model": "m", "done": bool(end), "prompt_eval_count": READ, "eval_count": WRITTEN + THOUGHT}
        reply |= {"done_reason": end} if end else {}
        if "prompt" in body:
            return reply | {"response": said.text, "thinking": "Hm."}
        calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in said.calls]
        return reply | {"message": {"role": "assistant", "content": said.text, "thinking": "Hm.", "tool_calls": calls}}

    def parse(self, reply):
        types = sdk("ollama._types")
        (types.ChatResponse if "message" in reply else types.GenerateResponse).model_validate(reply, extra="forbid")

    def ask_with_sdk(self):
        client = sdk("ollama").Client(self.root, headers={"Authorization": f"Bearer {KEY}"})
        return client.chat("m", _HELLO).message.content


_HELLO = [{"role": "user", "content": "Hello"}]
SERVERS = [OpenAIServer, ResponsesServer, AzureServer, AnthropicServer, GeminiServer, BedrockServer, OllamaServer]
