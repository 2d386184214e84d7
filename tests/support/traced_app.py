"""An application that real instrumentation libraries trace. It runs in their environment, not in evalplane's.

Usage: traced_app.py URL FOLDER. It writes FOLDER/NAME.otlp.json and .console.json for each library.
The files in tests/unit/data/spans are some of those.
"""

import io
import json
import os
import sys
from pathlib import Path

import anthropic
import httpx2
import openai
from google.protobuf.json_format import MessageToJson
from openinference.instrumentation.anthropic import AnthropicInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInferenceInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor as GenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

URL, FOLDER = sys.argv[1], Path(sys.argv[2])
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def ask_openai(tracer):
    """A conversation with a tool call and no span around it, then one inside a span that has the user's thumbs."""
    create = openai.OpenAI(base_url=URL, api_key="none").chat.completions.create
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is it raining in Oslo?"}]
    said = create(model="scripted", messages=messages, tools=tools).choices[0].message
    messages += [said.model_dump(), {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "rain"}]
    create(model="scripted", messages=messages, tools=tools)
    with tracer.start_as_current_span("POST /chat", attributes={"thumbs": "down", "stars": 2}):
        list(create(model="scripted", messages=[{"role": "user", "content": "Where is my order?"}], stream=True))


def ask_anthropic(tracer):
    """The same. The scripted server lacks this API, so a transport gives the replies."""
    call = {"type": "tool_use", "id": "call_1", "name": "weather", "input": {"city": "Oslo"}}
    replies = [[call], [{"type": "text", "text": "Yes."}], [{"type": "text", "text": "I do not know."}]]

    def reply(request):
        content, usage = replies.pop(0), {"input_tokens": 1, "output_tokens": 1}
        head = {"id": f"msg_{len(replies)}", "type": "message", "role": "assistant", "model": "scripted"}
        reason = "tool_use" if content == [call] else "end_turn"
        return httpx2.Response(200, json=head | {"content": content, "stop_reason": reason, "usage": usage})

    http = httpx2.Client(transport=httpx2.MockTransport(reply))
    create = anthropic.Anthropic(base_url=URL, api_key="none", http_client=http).messages.create
    asked = {"model": "scripted", "max_tokens": 9, "system": "Be brief."}
    asked["tools"] = [{"name": "weather", "input_schema": CITY}]
    messages = [{"role": "user", "content": "Is it raining in Oslo?"}]
    messages.append({"role": "assistant", "content": create(**asked, messages=messages).content})
    messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": "rain"}]})
    create(**asked, messages=messages)
    with tracer.start_as_current_span("POST /chat", attributes={"thumbs": "down", "stars": 2}):
        create(model="scripted", max_tokens=9, messages=[{"role": "user", "content": "Where is my order?"}])


def record(name, instrumentor, ask, **environment):
    os.environ.update(environment)
    provider, kept, console = TracerProvider(), InMemorySpanExporter(), io.StringIO()
    for exporter in (kept, ConsoleSpanExporter(out=console)):
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor.instrument(tracer_provider=provider, raise_exception_on_conflict=True)
    ask(provider.get_tracer("shop"))
    instrumentor.uninstrument()
    for variable in environment:
        del os.environ[variable]
    batches = [encode_spans([span]) for span in kept.get_finished_spans()]
    lines = (json.dumps(json.loads(MessageToJson(batch))) + "\n" for batch in batches)
    (FOLDER / f"{name}.otlp.json").write_text("".join(lines))
    (FOLDER / f"{name}.console.json").write_text(console.getvalue())


record("genai-hidden", GenAIInstrumentor(), ask_openai)
record("genai", GenAIInstrumentor(), ask_openai, **{CAPTURE: "SPAN_ONLY"})
record("openinference", OpenInferenceInstrumentor(), ask_openai)
record("openinference-anthropic", AnthropicInstrumentor(), ask_anthropic)
record("openinference-hidden", OpenInferenceInstrumentor(), ask_openai, OPENINFERENCE_HIDE_INPUTS="true")
record("openinference-redacted", OpenInferenceInstrumentor(), ask_openai, OPENINFERENCE_HIDE_OUTPUT_TEXT="true")
