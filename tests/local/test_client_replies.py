"""Which replies are answers, and what the client does when a service refuses a field."""

import itertools

import pytest
from aiohttp import web

from evalplane.api.answers import Generate
from evalplane.api.errors import Fault, Reason
from evalplane.models.client.failures import FILTERED
from evalplane.testing import ScriptedServer
from tests.support.asking import ask

CHAT = [{"role": "user", "content": "Hello"}]


def reply(message, finish="stop", **more):
    return web.json_response({"choices": [{"message": message, "finish_reason": finish}], **more})


def refusal(message, **more):
    return web.json_response({"error": {"message": message, **more}}, status=400)


async def answer_to(respond, request=None):
    with ScriptedServer(lambda _, body: respond(body)) as server:
        [answer] = await ask(server.url, [request or Generate(CHAT, 100)], retries={"attempts": 3})
    return answer, [entry["body"] for entry in server.log]


@pytest.mark.parametrize("finish", ["insufficient_system_resource", "aborted", "cancelled", "timeout", "ERROR"])
@pytest.mark.parametrize("content", ["It is", None])
async def test_a_reply_that_was_broken_off_is_asked_again_and_then_an_error(finish, content):
    lost, sent = await answer_to(lambda _: reply({"content": content}, finish))
    assert (lost.reason, len(sent)) == (Reason.REQUEST_FAILED, 3) and finish in lost.message
    calls = itertools.count()
    healed, _ = await answer_to(lambda _: "It is 4" if next(calls) else reply({"content": content}, finish))
    assert healed.text == "It is 4"


@pytest.mark.parametrize("finish", [None, "", "stop", "STOP", "eos", "end_turn", "stop_sequence", "repetition"])
async def test_text_with_a_known_finish_reason_or_none_is_an_answer(finish):
    answer, _ = await answer_to(lambda _: reply({"content": "4"}, finish))
    assert (answer.text, answer.truncated) == ("4", False)


@pytest.mark.parametrize("finish", ["length", "model_length", "MAX_TOKENS"])
@pytest.mark.parametrize("written", [100, 99])
async def test_the_token_limit_is_known_by_any_name_and_when_a_token_is_not_counted(finish, written):
    answer, _ = await answer_to(lambda _: reply({"content": None}, finish, usage={"completion_tokens": written}))
    assert answer.finish_reason == "length"


async def test_a_refusal_that_says_the_limit_was_reached_is_a_truncated_answer():
    said = "Could not finish the message because max_tokens or model output limit was reached. Please try again."
    answer, sent = await answer_to(lambda _: refusal(said))
    assert (answer.text, answer.truncated, len(sent)) == ("", True, 1)


@pytest.mark.parametrize("finish", ["content_filter: RECITATION", "SAFETY", "content_filtered"])
@pytest.mark.parametrize("message", [{"content": "It is"}, {}])
async def test_a_filtered_reply_is_an_error_at_once(finish, message):
    lost, sent = await answer_to(lambda _: reply(message, finish))
    assert (lost.message, len(sent)) == (FILTERED, 1)


@pytest.mark.parametrize("finish", ["tool_calls", "stop"])
async def test_tool_calls_alone_are_an_answer_only_where_tools_were_offered(finish):
    calls = [{"type": "function", "function": {"name": "add", "arguments": "{}"}}]
    lost, _ = await answer_to(lambda _: reply({"content": None, "tool_calls": calls}, finish))
    assert "offered it no tools" in lost.message
    offering = Generate(CHAT, 100, extra={"tools": [{"type": "function", "function": {"name": "add"}}]})
    called, _ = await answer_to(lambda _: reply({"content": None, "tool_calls": calls}, finish), offering)
    assert (called.tool_calls, called.defect) == (calls, None)
    with_text, _ = await answer_to(lambda _: reply({"content": "4", "tool_calls": calls}, finish))
    assert with_text.text == "4"


@pytest.mark.parametrize("thinking", ["Is it 7?", [{"type": "text", "text": "Is it 7?"}]])
async def test_content_in_parts_is_split_into_reasoning_and_text(thinking):
    parts = [
        {"type": "thinking", "thinking": thinking},
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "4"},
    ]
    answer, _ = await answer_to(lambda _: reply({"content": parts}))
    assert (answer.text, answer.reasoning) == ("It is 4", "Is it 7?")


@pytest.mark.parametrize(
    ("usage", "written"),
    [
        ({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 70}, 60),
        ({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}, 2),
        ({"completion_tokens": 2, "total_tokens": 70}, 2),
    ],
)
async def test_reasoning_that_only_the_total_counts_is_among_the_tokens_written(usage, written):
    answer, _ = await answer_to(lambda _: reply({"content": "4"}, usage=usage))
    assert answer.completion_tokens == written


async def test_an_answer_names_the_model_that_the_reply_named():
    answer, _ = await answer_to(lambda _: reply({"content": "4"}, model="real", system_fingerprint="b9222"))
    assert (answer.model, answer.system_fingerprint) == ("real", "b9222")
    odd, _ = await answer_to(lambda _: reply({"content": "4"}, model={"id": 1}, system_fingerprint=7))
    assert (odd.text, odd.model, odd.system_fingerprint) == ("4", None, None)


@pytest.mark.parametrize(
    "message",
    [{"content": "[THINK]7\n\nNo.[/THINK]\n\n4\n\nNext"}, {"reasoning": "7\n\nNo.", "content": "\n\n4\n\nNext"}],
)
async def test_a_stop_string_that_the_server_did_not_apply_ends_the_answer_and_not_the_reasoning(message):
    answer, _ = await answer_to(lambda _: reply(message), Generate(CHAT, 100, stop=("\n\n",)))
    assert answer.final_text.strip() == "4"


SAMPLED = Generate(CHAT, 100, temperature=0.0, top_p=0.9, stop=("!",), seed=1, extra={"top_k": 5, "guided": 1})


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ("stop", "Unsupported parameter: 'stop' is not supported with this model."),
        ("stop", "stop_sequences: each stop sequence must contain non-whitespace"),
        (
            "temperature",
            "Unsupported value: 'temperature' does not support 0. Only the default (1) value is supported.",
        ),
        ("temperature", "`temperature` is deprecated for this model."),
        ("top_p", "`temperature` and `top_p` cannot both be specified for this model."),
        ("seed", 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'),
        ("top_k", "Unrecognized request argument supplied: top_k"),
    ],
)
async def test_a_refused_field_is_left_out_from_then_on_and_each_answer_says_so(field, said):
    with ScriptedServer(lambda _, body: refusal(said) if field in body else "4! 5") as server:
        answers = await ask(server.url, [SAMPLED] * 6, max_concurrency=1)
    assert [(answer.text, answer.omitted_fields) for answer in answers] == [("4", [field])] * 6
    assert len(server.log) < 10
    assert server.log[0]["body"].keys() - server.log[-1]["body"].keys() == {field}


async def test_several_refused_fields_are_left_out_one_by_one():
    def respond(body):
        if "max_tokens" in body:
            return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        refused = [field for field in ("temperature", "stop") if field in body]
        return refusal(f"Unsupported parameter: '{refused[0]}'") if refused else "4"

    answer, sent = await answer_to(respond, SAMPLED)
    assert (answer.omitted_fields, sent[-1]["max_completion_tokens"]) == (["stop", "temperature"], 100)


async def test_a_refusal_of_one_prompt_that_happens_to_name_a_field_changes_no_other_request():
    requests = [Generate(prompt, 100, seed=1) for prompt in ("bad", "good", "good", "good", "good")]
    with ScriptedServer(lambda text, _: refusal("No talk of a seed.") if text == "bad" else "4") as server:
        lost, *answers = await ask(server.url, requests, max_concurrency=1)
    assert lost.reason == Reason.REQUEST_FAILED
    assert [answer.omitted_fields for answer in answers] == [None] * 4


@pytest.mark.parametrize(
    ("said", "setting"),
    [
        ("temperature must be in the range [0, 2]", "generation.temperature"),
        ("Unknown parameter: 'chat_template_kwargs'.", "generation.chatTemplateKwargs"),
        ("Unknown parameter: 'guided'.", "guided in the harness's generation arguments"),
    ],
)
async def test_a_refused_field_that_cannot_be_left_out_is_an_error_that_names_the_setting(said, setting):
    request = Generate(CHAT, 100, chat_template_kwargs={"thinking": False}, extra={"guided": 1})
    lost, sent = await answer_to(lambda _: refusal(said), request)
    assert setting in lost.message and len(sent) == 1


class Sglang(ScriptedServer):
    def describe(self, path, body):
        return {"text": "<s>assistant\n<think>\n"} if path == "/detokenize" else super().describe(path, body)


class LlamaCpp(ScriptedServer):
    async def handle(self, request):
        routes = {"/tokenize": {"tokens": []}, "/apply-template": {"prompt": "<s>assistant\n<think>\n"}}
        return web.json_response(routes[request.path]) if request.path in routes else await super().handle(request)


@pytest.mark.parametrize(("kind", "credited"), [(Sglang, ""), (LlamaCpp, ""), (ScriptedServer, "Is it 7")])
async def test_a_draft_that_was_cut_off_earns_nothing_where_the_template_opens_the_reasoning(kind, credited):
    with kind(lambda *_: {"content": "Is it 7", "finish_reason": "length"}) as server:
        [answer] = await ask(server.url, [Generate(CHAT, 100)])
    assert answer.final_text == credited


async def test_a_refused_field_is_known_by_the_errors_param_and_code():
    said = refusal("Bad request.", param="temperature", code="unsupported_parameter")
    answer, _ = await answer_to(lambda body: said if "temperature" in body else "4")
    assert (answer.text, answer.omitted_fields) == ("4", ["temperature"])


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (404, "This is a chat model and not supported in the v1/completions endpoint."),
        (400, "completions api is only available when using beta api"),
    ],
)
async def test_a_service_that_takes_only_chat_is_answered_with_the_flag_to_set(status, said):
    with pytest.raises(Fault, match=r"--set model\.endpoint\.api=chat"):
        await answer_to(lambda _: web.json_response({"error": {"message": said}}, status=status), Generate("Hi", 9))
