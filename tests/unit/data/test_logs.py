"""Message logs and spans, as one row for each conversation."""

import json
from pathlib import Path

import pytest

from evalplane.api.errors import InputError
from evalplane.data.logs.conversations import LOG_COLUMNS, conversations
from evalplane.data.rows import read_table
from evalplane.data.table import RowTable
from tests.support.spans import CITY, ORDER, TOOLS, WEATHER

SPANS = Path(__file__).parent / "spans"
USE = {"type": "tool_use", "id": "call_1", "name": "weather", "input": {"city": "Oslo"}}
RESULT = {"type": "tool_result", "tool_use_id": "call_1", "content": [{"type": "text", "text": "rain"}]}
BLOCKS = [
    WEATHER[1],
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, USE]},
    {"role": "user", "content": [RESULT]},
    {"role": "assistant", "content": [{"type": "text", "text": "Yes."}]},
]
ANTHROPIC = {"system": [{"type": "text", "text": "Be brief."}], "tools": [{"name": "weather", "input_schema": CITY}]}
RESPONSES = {"instructions": "Be brief.", "tools": [{"type": "function", "name": "weather", "parameters": CITY}]}
ITEM = {"type": "function_call", "id": "fc", "call_id": "call_1", "name": "weather", "arguments": '{"city": "Oslo"}'}
OUTPUT = {"type": "function_call_output", "call_id": "call_1", "output": "rain"}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}


def read(rows, **keywords):
    return conversations(RowTable("log", rows=rows, numbers=list(range(1, len(rows) + 1))), **keywords).rows


def call(messages, **columns):
    return {"request": {"messages": messages[:-1]}, "response": {"choices": [{"message": messages[-1]}]}} | columns


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def spans(name):
    return read_table(SPANS / name, keep_whole=LOG_COLUMNS).rows


LOGS = {
    "chat": [
        {"request": {"messages": WEATHER[:n], "tools": TOOLS}, "response": {"choices": [{"message": WEATHER[n]}]}}
        for n in (2, 4)
    ],
    "anthropic": [{"request": ANTHROPIC | {"messages": BLOCKS[:n]}, "response": BLOCKS[n]} for n in (1, 3)],
    "anthropic transcript": [ANTHROPIC | {"messages": BLOCKS}],
    "answer as text": [ANTHROPIC | {"messages": BLOCKS[:3], "response": "Yes."}],
    "responses": [
        RESPONSES | {"input": WEATHER[1]["content"], "response": {"id": "r", "output": [{"type": "reasoning"}, ITEM]}},
        RESPONSES | {"input": [OUTPUT], "previous_response_id": "r", "response": {"output": [SAID]}},
    ],
}


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize("name", LOGS)
def test_each_format_gives_one_conversation_with_its_tool_call(name, as_csv):
    rows = [LOGS[name][0] | {"thumbs": "up"}, *LOGS[name][1:]]
    if as_csv:
        rows = [{key: cell if isinstance(cell, str) else json.dumps(cell) for key, cell in r.items()} for r in rows]
    assert read(rows) == [{"thumbs": "up", "tools": TOOLS, "trace": WEATHER}]


def test_calls_join_in_any_order_and_users_who_said_the_same_stay_apart():
    first, second = chat("Hi", "Hello"), chat("Hi", "Hello", "Refund?", "No")
    rows = [call(second, user_id="b"), call(first, user_id="a", thumbs="down"), call(first, user_id="b", plan="pro")]
    assert read(rows) == [
        {"user_id": "b", "plan": "pro", "trace": second},
        {"user_id": "a", "thumbs": "down", "trace": first},
    ]
    assert [row["trace"] for row in read([call(first), call(first), call(second)])] == [first, second]


def test_a_failed_call_is_an_error_unless_its_session_tried_again():
    whole = chat("Hi", "Hello", "Refund?", "No")
    failed = {"request": {"messages": whole[:3]}, "response": {"error": {"message": "overloaded"}}, "session_id": "s"}
    assert [row["error"] for row in read([call(whole[:2], session_id="s"), failed])] == ["overloaded"]
    assert read([failed, call(whole, session_id="s")]) == [{"session_id": "s", "trace": whole}]
    assert "no reply" in read([call(ORDER), failed | {"response": None}])[1]["error"]


@pytest.mark.parametrize("as_cell", [lambda body: body, json.dumps], ids=["jsonl", "csv"])
@pytest.mark.parametrize(
    ("response", "error"),
    [
        ({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "Overloaded"),
        ({"object": "response", "status": "failed", "error": {"message": "Broke"}, "output": [SAID]}, "Broke"),
        ({"object": "response", "status": "cancelled", "error": None, "output": [SAID]}, "the response is cancelled"),
        ({"object": "response", "status": "completed", "error": None, "output": [SAID]}, None),
    ],
)
def test_a_services_error_is_never_the_answer(response, error, as_cell):
    row = {"request": {"messages": chat("Refund?")}, "response": as_cell(response)}
    assert read([call(ORDER), row])[1].get("error") == error


def test_a_model_may_answer_with_an_error_of_its_own():
    said = '{"error": "no such order"}'
    assert read([{"messages": chat("Order 7?"), "response": said}], is_log=True) == [{"trace": chat("Order 7?", said)}]


def test_plain_messages_are_a_log_only_when_said_to_be():
    rows = [{"messages": chat("Hi", "Hello")}, {"messages": chat("Hi", "Hello", "Refund?", "No", "Thanks")}]
    assert read(rows) == rows
    assert read(rows, is_log=True) == [{"trace": chat("Hi", "Hello", "Refund?", "No")}]
    asking = [{"messages": [*BLOCKS, *chat("And tomorrow?")]}]
    assert read(asking) == asking


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (call([{"role": "robot", "content": ""}, *ORDER]), "log, line 2: 'robot' is no role"),
        ({"request": {"messages": "Hi"}, "response": {"text": "Hello"}}, "line 2: the response is not one of"),
        ({"note": "restarted"}, "line 2: the messages are not a list"),
    ],
)
def test_a_row_that_cannot_be_read_is_named(row, problem):
    with pytest.raises(InputError, match=problem):
        read([call(ORDER), row])


@pytest.mark.parametrize("name", ["genai.otlp.json", "openinference-anthropic.console.json"])
def test_spans_in_any_order_and_sent_twice_give_each_conversation_once(name):
    order, weather = read(spans(name)[::-1] * 2)
    assert (weather["trace"], weather["tools"], order["trace"]) == (WEATHER, TOOLS, ORDER)
    assert (order["thumbs"], order["stars"], order["model"], len(order["trace_id"])) == ("down", 2, "scripted", 32)
    assert "thumbs" not in weather


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("genai-hidden.otlp.json", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        ("openinference-redacted.otlp.json", "OPENINFERENCE_HIDE_OUTPUT_TEXT"),
    ],
)
def test_spans_without_content_name_the_setting(name, setting, caplog):
    with pytest.raises(InputError, match=setting):
        read(spans(name))
    assert [row["trace"] for row in read(spans(name) + spans("genai.otlp.json"))] == [WEATHER, ORDER]
    assert setting in caplog.text


def test_spans_of_no_model_and_broken_ones_are_refused():
    with pytest.raises(InputError, match="no span is a call of a model"):
        read(spans("genai.otlp.json")[-1:])
    with pytest.raises(InputError, match="line 5: this is no span"):
        read([*spans("genai.otlp.json"), {"resourceSpans": 3}])
