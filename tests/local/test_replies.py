"""Whole runs against services whose replies are not what they seem."""

import pytest
from aiohttp import web

from evalplane.testing.scripted_server import ScriptedServer, error
from tests.support.command import adds, primary
from tests.support.judging import JudgeServer, judge_pack, result, verdict


def run(evalplane, server, *more, pack=None, status=0):
    pack = pack or evalplane.pack(limit=20)
    return evalplane.json("run", pack, "-m", "m", "--endpoint", server.url, *more, status=status)


def reply(text, **more):
    choice = {"text": text, "message": {"content": text}, "finish_reason": "stop"}
    return web.json_response({"choices": [choice], **more})


@pytest.mark.slow
def test_blank_answers_of_an_outage_are_asked_again_and_a_good_run_is_quiet(evalplane):
    with ScriptedServer(lambda *_: "") as server:
        assert primary(run(evalplane, server, "--revision", "1", "--name", "outage"))["value"] == 0
        server.answer = adds
        server.reset()
        rescored = evalplane.json("run", evalplane.pack(limit=20), "-m", "run:outage")
        assert (primary(rescored)["value"], server.log) == (0, [])
        healed = run(evalplane, server, "--revision", "1")
    assert (primary(healed)["value"], result(healed).get("warnings")) == (0.75, None)
    assert healed["status"]["provenance"]["served"] == {"models": ["m"], "systemFingerprints": ["scripted"]}


def test_the_provenance_has_the_model_that_answered_and_the_fields_that_it_and_the_judge_refused(evalplane):
    def model(_, body):
        return error(400, 'Unknown name "seed": Cannot find field.') if "seed" in body else reply("Paris", model="real")

    def judge(_, body):
        if "temperature" in body:
            return error(400, "Unsupported value: only the default (1) is supported.", "temperature")
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 600}
        return reply(f"<reasoning>Hm.</reasoning>{verdict('good')}", model="judge-2026-01-01", usage=usage)

    pack = judge_pack(evalplane, [{"prompt": "What is the capital of France?"}])
    with ScriptedServer(model) as server, JudgeServer(judge) as judging:
        done = run(evalplane, server, *judging.flags, pack=pack)
    provenance = done["status"]["provenance"]
    assert provenance["served"] == {"models": ["real"], "omittedFields": ["seed"]}
    assert provenance["judgeServed"] == {"models": ["judge-2026-01-01"], "omittedFields": ["temperature"]}
    assert result(done)["judge"]["completionTokens"] == 500
    wanted = ["name 'real', not 'm'", "model's service refuses seed", "judge's service refuses temperature"]
    assert [part in warning for part, warning in zip(wanted, result(done)["warnings"], strict=False)] == [True] * 3


def test_reasoning_in_markers_that_the_run_names_earns_no_credit(evalplane):
    markers = ("--set", "generation.reasoningMarkers={start: BEGIN, end: DONE}")
    with ScriptedServer(lambda prompt, _: f"BEGIN 7 DONE {adds(prompt)}") as server:
        assert primary(run(evalplane, server, *markers, "--name", "n"))["value"] == 0.75
    assert evalplane.json("samples", "n")[0]["reasoning"] == "BEGIN 7 DONE"
